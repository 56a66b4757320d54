//! The one loop: each release and each set has a task, which runs a pass and sleeps until what that pass waits for.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use tokio::sync::{RwLock, RwLockWriteGuard};
use tokio::time::Instant;
use tracing::Instrument;

use super::registry::Feed;
use crate::api::{Kind, Received, ReleaseName};
use crate::operator::access::{Access, Grant};
use crate::operator::report::{Metrics, Stage};

/// What is not Ready is looked at again this often, so that a lost wake-up heals. With nothing new, that makes no request.
const RESYNC: Duration = Duration::from_secs(10);
const AFTER_PANIC: Duration = Duration::from_secs(10);

/// All that is held in memory for one object.
pub trait Controller: Send + Sized + 'static {
    type Object: Kind;
    /// What all objects of the kind share.
    type Shared: Send + Sync + 'static;

    /// How long to gather further changes before a pass.
    const GATHER: Duration = Duration::ZERO;

    fn new(shared: Arc<Self::Shared>, grant: Grant<Self::Object>, first: &Received<Self::Object>) -> Self;

    /// One pass. It never waits for an object to change: it returns, and a watch or a timer brings it back.
    fn reconcile(&mut self, latest: Received<Self::Object>) -> impl Future<Output = Requeue> + Send;

    /// The object is gone, or in another shard.
    fn finish(&self) -> impl Future<Output = ()> + Send;
}

/// What a pass waits for, besides its watches. It is read off the controller's state, so no branch can forget a timer.
#[derive(Debug, Default)]
pub struct Requeue {
    pub timers: Vec<Instant>,
    pub is_ready: bool,
    /// It has left results for one of the next passes to store, which a drain waits for.
    pub has_unsaved: bool,
}

impl Requeue {
    pub fn at(&mut self, times: impl IntoIterator<Item = Instant>) {
        self.timers.extend(times);
    }

    /// The pass has seen the timers that ran out before it `began`. One that ran out meanwhile brings another at once.
    fn next_pass(&self, began: Instant, now: Instant) -> Option<Instant> {
        let timers = self.timers.iter().copied().filter(|time| *time > began);
        timers.chain((!self.is_ready).then_some(now + RESYNC)).min()
    }
}

/// When the wall clock will show that time. `None` if that is out of range.
pub fn instant_of(time: Timestamp) -> Option<Instant> {
    let left = time.duration_since(Timestamp::now());
    let now = Instant::now();
    if left.is_negative() { now.checked_sub(left.unsigned_abs()) } else { now.checked_add(left.unsigned_abs()) }
}

pub struct Runtime {
    access: Arc<Access>,
    metrics: Arc<Metrics>,
    /// Each pass shares this, and a drain takes it whole.
    passes: RwLock<()>,
    count: AtomicU64,
}

impl Runtime {
    pub fn new(access: Arc<Access>, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { access, metrics, passes: RwLock::new(()), count: AtomicU64::new(1) })
    }

    /// Waits for the passes that are under way, and lets no other begin while the result is held.
    pub async fn drain(&self) -> RwLockWriteGuard<'_, ()> {
        self.passes.write().await
    }

    /// Gives an object a task for as long as its feed is open. After a panic it starts over from its stored state.
    pub fn spawn<C: Controller>(self: &Arc<Self>, shared: &Arc<C::Shared>, feed: Feed<C::Object>) {
        let this = self.clone();
        let shared = shared.clone();
        tokio::spawn(async move {
            while AssertUnwindSafe(this.run::<C>(&shared, feed.clone())).catch_unwind().await.is_err() {
                let name = ReleaseName::of(&*feed.borrow().object);
                let noun = C::Object::NOUN;
                tracing::error!("the task of the {noun} {name} failed, which is a bug in trel; starting it again");
                tokio::time::sleep(AFTER_PANIC).await;
            }
        });
    }

    async fn run<C: Controller>(&self, shared: &Arc<C::Shared>, mut feed: Feed<C::Object>) {
        let mut latest = feed.borrow_and_update().clone();
        let mut grant = self.access.grant(&*latest.object);
        let mut controller = Box::new(C::new(shared.clone(), grant.clone(), &latest));
        let mut running = None;
        loop {
            if running.is_none() {
                running = Some(Box::pin(self.passes.read()).await);
            }
            let began = Instant::now();
            // Boxed, so that a sleeping task does not hold the memory of a working one.
            let pass = Box::pin(self.pass(&*latest.object, Box::pin(controller.reconcile(latest.clone()))));
            let requeue = while_watched(feed.clone(), &*latest.object, pass).await;
            running = running.filter(|_| requeue.as_ref().is_some_and(|requeue| requeue.has_unsaved));
            let next = requeue.and_then(|requeue| requeue.next_pass(began, Instant::now()));
            tokio::select! {
                _ = feed.changed() => {}
                () = grant.wake().notified() => {}
                () = tokio::time::sleep_until(next.unwrap_or(began)), if next.is_some() => {}
            }
            if !C::GATHER.is_zero() {
                tokio::time::sleep(C::GATHER).await;
            }
            if feed.has_changed().is_err() {
                break;
            }
            latest = feed.borrow_and_update().clone();
            if latest.object.meta().uid.as_deref() != Some(grant.uid()) {
                grant = self.access.grant(&*latest.object);
                *controller = C::new(shared.clone(), grant.clone(), &latest);
            }
        }
        drop(running);
        let _running = Box::pin(self.passes.read()).await;
        Box::pin(self.pass(&*latest.object, Box::pin(controller.finish()))).await;
    }

    async fn pass<K: Kind, T>(&self, object: &K, work: Pin<Box<impl Future<Output = T>>>) -> T {
        let id = self.count.fetch_add(1, Ordering::Relaxed);
        let generation = object.meta().generation;
        // At the highest level, so that a warning names its release whatever --log-level is.
        let span =
            tracing::error_span!("reconcile", kind = %K::NOUN, object = %ReleaseName::of(object), generation, id);
        let _timer = self.metrics.time(Stage::Reconcile);
        let start = Instant::now();
        let result = work.instrument(span.clone()).await;
        tracing::debug!(parent: &span, seconds = start.elapsed().as_secs_f64(), "reconciled");
        result
    }
}

/// Cuts a pass off if its object leaves the watch: another shard may be at work on it already. Intent is stored before
/// it is acted on, so that is as safe as a crash.
async fn while_watched<K: Kind, T>(mut feed: Feed<K>, object: &K, pass: impl Future<Output = T>) -> Option<T> {
    // A clean-up ends by making its object leave.
    let is_deleted = object.meta().deletion_timestamp.is_some();
    tokio::select! {
        biased;
        () = async { while feed.changed().await.is_ok() {} }, if !is_deleted => None,
        result = pass => Some(result),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_pass_is_at_the_first_timer_that_this_one_has_not_seen() {
        let start = Instant::now();
        let at = |second: u64| start + Duration::from_secs(second);
        for (timers, is_ready, expected, what) in [
            (&[][..], true, None, "at rest"),
            (&[], false, Some(16), "not Ready, and no timer"),
            (&[4, 5], true, None, "timers that it has seen"),
            (&[4, 60, 30], true, Some(30), "the first that is to come"),
            (&[6], true, Some(6), "one that ran out during the pass"),
            (&[60], false, Some(16), "a resync comes first"),
        ] {
            let requeue = Requeue { timers: timers.iter().copied().map(at).collect(), is_ready, ..Requeue::default() };
            assert_eq!(requeue.next_pass(at(5), at(6)), expected.map(at), "{what}");
        }
    }
}
