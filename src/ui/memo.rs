//! Runs renders beside the requests that want them, and keeps their results, so that a click repeats none.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::sync::{Shares, locked};
use crate::yaml::{Diagnostic, Result};

const MAX_KEPT: usize = 16;
const LIFE: Duration = Duration::from_secs(600);
pub const LIFE_OF_FAILURE: Duration = Duration::from_secs(15);

/// With the time at which it ended.
type Ended<T> = (Result<Arc<T>>, Instant);

pub struct Job<T>(watch::Receiver<Option<Ended<T>>>);

impl<T> Clone for Job<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Job<T> {
    pub async fn result(mut self) -> Result<Arc<T>> {
        let ended = self.0.wait_for(Option::is_some).await.ok().and_then(|ended| ended.clone());
        ended.map_or_else(|| Err(Diagnostic::error("the render was interrupted")), |(result, _)| result)
    }

    fn has_expired(&self) -> bool {
        let ended = self.0.borrow();
        match &*ended {
            Some((result, at)) => at.elapsed() >= if result.is_ok() { LIFE } else { LIFE_OF_FAILURE },
            // Its task has died.
            None => self.0.has_changed().is_err(),
        }
    }
}

pub struct Memo<T> {
    /// Oldest first.
    jobs: Mutex<VecDeque<(String, Job<T>)>>,
    turns: Arc<Shares>,
    user: String,
}

impl<T: Send + Sync + 'static> Memo<T> {
    pub fn new(turns: &Arc<Shares>, user: &str) -> Self {
        Self { jobs: Mutex::default(), turns: turns.clone(), user: user.to_owned() }
    }

    /// The key must change with whatever the work reads.
    pub fn job(&self, key: String, work: impl Future<Output = Result<T>> + Send + 'static) -> Job<T> {
        let mut jobs = locked(&self.jobs);
        jobs.retain(|(_, job)| !job.has_expired());
        if let Some((_, job)) = jobs.iter().find(|(own, _)| *own == key) {
            return job.clone();
        }
        if jobs.len() == MAX_KEPT {
            jobs.pop_front();
        }
        let (sender, receiver) = watch::channel(None);
        jobs.push_back((key, Job(receiver.clone())));
        let (turns, user) = (self.turns.clone(), self.user.clone());
        tokio::spawn(async move {
            // Work that has begun runs to its end, since its worker would anyway.
            let _turn = tokio::select! {
                turn = turns.take(&user) => turn,
                () = sender.closed() => return,
            };
            let result = work.await.map(Arc::new);
            sender.send_replace(Some((result, Instant::now())));
        });
        Job(receiver)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_key_is_worked_on_once_until_newer_ones_push_it_out() {
        let memo = Memo::new(&Arc::new(Shares::new(1)), "user");
        let get =
            async |key: usize, value| *memo.job(key.to_string(), async move { Ok(value) }).result().await.unwrap();
        assert_eq!([get(0, "first").await, get(0, "second").await], ["first", "first"]);
        for key in 1..=MAX_KEPT {
            get(key, "other").await;
        }
        assert_eq!(get(0, "third").await, "third");
    }
}
