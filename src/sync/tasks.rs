//! Tasks that end with their owner, and fair queues for them.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{AbortHandle, JoinError};

use super::locked;

/// A task that ends when this is dropped.
pub struct Task(AbortHandle);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Runs work that computes for long between its waits, while other threads take over the runtime's other tasks.
pub async fn apart<T>(mut work: Pin<Box<impl Future<Output = T>>>) -> T {
    std::future::poll_fn(|context| tokio::task::block_in_place(|| work.as_mut().poll(context))).await
}

/// Does the work, and drops `held` early if `signal` comes first.
pub async fn holding_until<H, T>(signal: impl Future, held: H, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        result = &mut work => return result,
        _ = signal => drop(held),
    }
    work.await
}

/// Places that all namespaces queue for, of which none can hold or wait for more than its share.
pub struct Shares {
    all: Arc<Semaphore>,
    each: usize,
    by_namespace: Mutex<HashMap<String, Weak<Semaphore>>>,
    /// Whoever waits holds a clone, and so is counted until it gets a place or gives up.
    queue: Arc<()>,
}

/// A place, held until this is dropped.
pub struct Share {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Shares {
    /// A quarter of the places, and at least one of several, is always left for the other namespaces.
    pub fn new(places: usize) -> Self {
        Self::with_limit(places, (places * 3 / 4).max(1))
    }

    pub fn with_limit(places: usize, each: usize) -> Self {
        Self { all: Arc::new(Semaphore::new(places)), each, by_namespace: Mutex::default(), queue: Arc::default() }
    }

    pub fn waiting(&self) -> usize {
        Arc::strong_count(&self.queue) - 1
    }

    pub async fn take(&self, namespace: &str) -> Share {
        let own = self.of(namespace);
        let _waiting = self.queue.clone();
        Share { _permits: [own.acquire_owned().await.ok(), self.all.clone().acquire_owned().await.ok()] }
    }

    /// Whether the namespace would have to wait, behind others.
    pub fn has_backlog(&self, namespace: &str) -> bool {
        if self.waiting() == 0 {
            return false;
        }
        let own = locked(&self.by_namespace).get(namespace).and_then(Weak::upgrade);
        self.all.available_permits() == 0 || own.is_some_and(|own| own.available_permits() == 0)
    }

    fn of(&self, namespace: &str) -> Arc<Semaphore> {
        let mut by_namespace = locked(&self.by_namespace);
        if let Some(own) = by_namespace.get(namespace).and_then(Weak::upgrade) {
            return own;
        }
        // Only before the table grows, so that a turn costs the same however many namespaces wait.
        if by_namespace.len() == by_namespace.capacity() {
            by_namespace.retain(|_, own| own.strong_count() > 0);
        }
        let own = Arc::new(Semaphore::new(self.each));
        by_namespace.insert(namespace.to_owned(), Arc::downgrade(&own));
        own
    }

    /// Runs blocking work in a place. The work keeps it to its end, even if nobody waits for the result any more.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let share = self.take(namespace).await;
        tokio::task::spawn_blocking(move || (work(), share).0).await
    }
}
