//! Work that runs beside an object's task, so that a slow server never delays its passes.

use std::sync::Arc;

use tokio::sync::Notify;
use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::api::Reason;
use crate::operator::report::NotReady;
use crate::sync::Task;

/// It is cancelled when this is dropped.
pub struct Job<T> {
    _task: Task,
    receiver: oneshot::Receiver<Result<T, NotReady>>,
    received: Option<Result<T, NotReady>>,
}

/// Wakes the task however the work ends, a panic included.
struct WakeOnDrop(Arc<Notify>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

impl<T: Send + 'static> Job<T> {
    pub fn spawn(wake: &Arc<Notify>, work: impl Future<Output = Result<T, NotReady>> + Send + 'static) -> Self {
        let (sender, receiver) = oneshot::channel();
        let wake = WakeOnDrop(wake.clone());
        let work = Box::pin(work);
        let task = Task::spawn(async move {
            let _wake = wake;
            let sender = sender;
            let _ = sender.send(work.await);
        });
        Self { _task: task, receiver, received: None }
    }

    /// `None` while it runs.
    pub fn result(&mut self) -> Option<Result<T, NotReady>> {
        self.received.take().or_else(|| self.receive())
    }

    /// The same, but it leaves the result to be taken.
    pub fn peek(&mut self) -> Option<&Result<T, NotReady>> {
        self.received = self.result();
        self.received.as_ref()
    }

    fn receive(&mut self) -> Option<Result<T, NotReady>> {
        match self.receiver.try_recv() {
            Ok(result) => Some(result),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Closed) => Some(Err(NotReady::new(Reason::SourceFailed, "the render was interrupted"))),
        }
    }
}
