//! What a render has asked of another cluster. A worker waits only briefly for a reply. It then goes on without, to
//! find what else will be asked, and the render is made again once the replies are there.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use tokio::runtime::Handle;
use tokio::time::Instant;

use crate::api::Reason;
use crate::connection::Error;
use crate::operator::access::Target;
use crate::operator::report::NotReady;
use crate::sync::locked;

/// How long one run of a render may wait in all.
const PATIENCE: Duration = Duration::from_millis(500);
/// How many questions are left open in one run.
const MAX_OPEN: usize = 32;
/// A chart that looks up random names would never be done.
const MAX_RUNS: usize = 64;

type Reply = Shared<BoxFuture<'static, Arc<dyn Any + Send + Sync>>>;

pub struct Replies {
    /// `None` at home, where a worker waits for each reply.
    target: Option<Arc<Target>>,
    by_question: Mutex<HashMap<String, Reply>>,
    run: Mutex<Run>,
}

#[derive(Default)]
struct Run {
    earlier: usize,
    waited: Duration,
    open: Vec<Reply>,
}

impl Replies {
    pub fn new(target: Option<Arc<Target>>) -> Self {
        Self { target, by_question: Mutex::default(), run: Mutex::default() }
    }

    /// It blocks. The default stands in for a reply that is late, and the render is then worthless.
    pub fn wait<T: Clone + Default + Send + Sync + 'static>(
        &self,
        question: String,
        ask: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let runtime = Handle::current();
        let Some(target) = &self.target else { return runtime.block_on(ask) };
        let erased = ask.map(|reply| Arc::new(reply) as Arc<dyn Any + Send + Sync>);
        let mut by_question = locked(&self.by_question);
        let mut run = locked(&self.run);
        if run.open.len() >= MAX_OPEN && !by_question.contains_key(&question) {
            return Ok(T::default());
        }
        let reply = by_question.entry(question).or_insert_with(|| erased.boxed().shared());
        let patience = if run.open.is_empty() { PATIENCE.saturating_sub(run.waited) } else { Duration::ZERO };
        let start = Instant::now();
        let in_time = runtime.block_on(async {
            tokio::select! {
                biased;
                reply = reply.clone() => Some(reply),
                () = target.until_slow() => None,
                () = tokio::time::sleep(patience) => None,
            }
        });
        run.waited += start.elapsed();
        let Some(in_time) = in_time else {
            run.open.push(reply.clone());
            return Ok(T::default());
        };
        in_time.downcast_ref::<Result<T, Error>>().cloned().unwrap_or(Err(Error::Unreadable))
    }

    /// Whether the render has gone on without a reply.
    pub fn are_missing(&self) -> bool {
        !locked(&self.run).open.is_empty()
    }

    /// Waits for those that were late, before the next run.
    pub async fn catch_up(&self) -> Result<(), NotReady> {
        let Run { earlier, open, .. } = std::mem::take(&mut *locked(&self.run));
        if earlier >= MAX_RUNS {
            let message = format!("the cluster is slow, and the render still has new questions after {MAX_RUNS} tries");
            return Err(NotReady::new(Reason::ApiUnavailable, message));
        }
        locked(&self.run).earlier = earlier + 1;
        join_all(open).await;
        Ok(())
    }
}
