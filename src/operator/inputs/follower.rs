//! Checks the inputs of a release or a set whenever they may have changed, beside its task.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::attempt::{Attempt, Tools};
use super::pushes::Listener;
use super::schedule::{Check, Schedule};
use crate::api::{Kind, OnFailure, TemplateReleaseSpec, annotation};
use crate::fetch::Fetcher;
use crate::k8s::ObjectId;
use crate::operator::access::{Grant, Queue, Reads};
use crate::operator::report::NotReady;
use crate::operator::runtime::Job;
use crate::sync::holding_until;

/// What a person last asked for.
#[derive(Clone, PartialEq)]
struct Request {
    generation: Option<i64>,
    /// The value of the reconcile annotation.
    token: Option<String>,
}

impl Request {
    fn of(object: &impl Kind) -> Self {
        Self { generation: object.meta().generation, token: object.annotations().get(annotation::RECONCILE).cloned() }
    }
}

struct Running<T> {
    job: Job<T>,
    check: Check,
    reads: Arc<Reads>,
    fetcher: Fetcher,
}

/// `T` is what a check finds.
pub struct Follower<T> {
    /// A request that has yet to be followed, and when it was first seen.
    foreseen: Option<Box<(Request, Instant)>>,
    asked: Option<Request>,
    answered: Option<Request>,
    schedule: Schedule,
    running: Option<Box<Running<T>>>,
    /// What the last full check read from the cluster.
    reads: Option<Arc<Reads>>,
    listener: Option<Arc<Listener>>,
}

impl<T> Default for Follower<T> {
    fn default() -> Self {
        Self {
            foreseen: None,
            asked: None,
            answered: None,
            schedule: Schedule::default(),
            running: None,
            reads: None,
            listener: None,
        }
    }
}

impl<T: Send + 'static> Follower<T> {
    /// For an object that has just been seen. When thousands come at once, each can then use the answers that others
    /// get while it waits for its first pass.
    pub fn foreseeing(object: &impl Kind) -> Self {
        Self { foreseen: Some(Box::new((Request::of(object), Instant::now()))), ..Self::default() }
    }

    /// Starts over if the spec or the reconcile annotation has changed, and returns whether one has.
    pub fn follow<K: Kind>(&mut self, tools: &Tools, grant: &Grant<K>, object: &K, spec: &TemplateReleaseSpec) -> bool {
        let request = Request::of(object);
        if self.asked.as_ref() == Some(&request) {
            return false;
        }
        let foreseen = self.foreseen.take().filter(|foreseen| foreseen.0 == request);
        self.asked = Some(request);
        self.running = None;
        self.schedule = Schedule::new(foreseen.map_or_else(Instant::now, |foreseen| foreseen.1));
        if spec.webhook.is_none() {
            self.listener = None;
        } else if self.listener.is_none() {
            self.listener = Some(tools.pushes.listen(&grant.name().namespace, grant.wake()));
        }
        true
    }

    /// What a check that has ended found. `has_bases` says whether that has remote bases, which need polling.
    pub fn collect(&mut self, spec: &TemplateReleaseSpec, has_bases: impl FnOnce(&T) -> bool) -> Option<T> {
        let result = self.running.as_mut()?.job.result()?;
        let Running { reads, fetcher, .. } = *self.running.take()?;
        let reads = self.reads.insert(reads);
        self.answered.clone_from(&self.asked);
        let now = Instant::now();
        let found = match result {
            Ok(found) => found,
            Err(cause) => {
                self.schedule.failed(cause, now);
                return None;
            }
        };
        let needs_polling = spec.needs_polling() || has_bases(&found);
        if !needs_polling {
            reads.forget_content();
        }
        let answered = fetcher.oldest_answer().map_or(now, Instant::from_std);
        self.schedule.succeeded(needs_polling.then(|| spec.interval()), answered, now);
        Some(found)
    }

    /// What [`Self::collect`] is about to return.
    pub fn peek(&mut self) -> Option<&T> {
        self.running.as_mut()?.job.peek()?.as_ref().ok()
    }

    /// Takes up pushes and changes to what was read, and returns the objects that changed.
    pub fn notice_changes(&mut self) -> Vec<ObjectId> {
        // Changes wait in their mailbox while a full check runs, and are then compared with what it read.
        if self.is_reading() {
            return Vec::new();
        }
        let changed = self.reads.as_ref().map(|reads| reads.forget_changed()).unwrap_or_default();
        if !changed.is_empty() {
            self.invalidate();
        }
        // A poll that is under way may have asked before the push.
        if self.running.is_none()
            && let Some(time) = self.listener.as_ref().and_then(|listener| listener.take())
        {
            self.schedule.pushed(time);
        }
        changed
    }

    /// Has the servers asked again, since one of them may have changed by this time.
    pub fn doubt(&mut self, time: Instant) {
        self.schedule.pushed(time);
    }

    pub fn is_checking(&self) -> bool {
        self.running.is_some()
    }

    /// Has everything read again.
    pub fn invalidate(&mut self) {
        self.running = None;
        self.schedule.invalidate(Instant::now());
    }

    /// Starts a check, if one is due. The work that `prepare` returns is begun only once it has a place.
    pub fn start<K: Kind, W, F>(
        &mut self,
        tools: &Arc<Tools>,
        grant: &Grant<K>,
        spec: &TemplateReleaseSpec,
        prepare: impl FnOnce(Attempt, Check) -> W,
    ) where
        W: FnOnce() -> F + Send + 'static,
        F: Future<Output = Result<T, NotReady>> + Send + 'static,
    {
        if self.running.is_some() {
            return;
        }
        let now = Instant::now();
        let Some(check) = self.schedule.start(now) else { return };
        let reads = self.reads.clone().filter(|_| check == Check::Poll).unwrap_or_else(|| Arc::new(grant.reads()));
        let fetcher = tools.fetcher.accepting(self.schedule.accepts_since(spec.interval(), now).into_std());
        let is_queued = Arc::<Notify>::default();
        let attempt = Attempt {
            is_queued: is_queued.clone(),
            tools: tools.clone(),
            name: grant.name().clone(),
            prunes: spec.prune.is_enabled(),
            rolls_back: spec.on_failure == Some(OnFailure::Rollback),
            since: self.schedule.accepts_reads_since(spec.interval(), now),
            client: grant.client(spec.service_account()),
            target: grant.target_client(spec.service_account()),
            away: grant.target(),
            owner: grant.owner().clone(),
            rights_away: spec.cluster.as_ref().map(|cluster| json!(cluster).to_string()).unwrap_or_default(),
            account: grant.service_account(spec.service_account()),
            fetcher: fetcher.clone(),
            reads: reads.clone(),
            listener: self.listener.clone(),
        };
        let (tools, namespace) = (tools.clone(), grant.name().namespace.clone());
        let is_remote = spec.needs_polling() || check == Check::Poll;
        let work = prepare(attempt, check);
        let away = grant.target();
        let job = Job::spawn(grant.wake(), async move {
            let Some(target) = away else {
                let _place = tools.checks.take(&namespace, is_remote).await;
                return Box::pin(work()).await;
            };
            let _own = target.take(if is_remote { Queue::RemoteChecks } else { Queue::LocalChecks }, &namespace).await;
            let place = tools.checks.take(&namespace, is_remote).await;
            let is_held_up = futures::future::select(Box::pin(target.until_slow()), Box::pin(is_queued.notified()));
            Box::pin(holding_until(is_held_up, place, work())).await
        });
        self.running = Some(Box::new(Running { job, check, reads, fetcher }));
    }

    pub fn is_reading(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.check == Check::Full)
    }

    /// Whether a full check is due or under way.
    pub fn is_stale(&self) -> bool {
        self.schedule.is_stale()
    }

    /// How the last check went. `None` while there has been none of the current spec.
    pub fn outcome(&self) -> Option<Result<(), NotReady>> {
        let is_answered = self.asked.is_some() && self.answered == self.asked;
        is_answered.then(|| self.schedule.failure().cloned().map_or(Ok(()), Err))
    }

    /// The value of the reconcile annotation at the last check that ended, if one has.
    pub fn handled_token(&self) -> Option<Option<&String>> {
        self.answered.as_ref().map(|request| request.token.as_ref())
    }

    pub fn timer(&self) -> Option<Instant> {
        self.schedule.timer()
    }
}
