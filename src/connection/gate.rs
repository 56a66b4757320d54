//! A tower layer that keeps requests from waiting for a cluster that is known to be down.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::StreamExt;
use futures::future::BoxFuture;
use http::Request;
use http_body_util::{BodyExt, StreamBody};
use kube::client::Body;
use tokio::sync::{Notify, watch};
use tower::{BoxError, Service};

use super::dial::{Http, Reply};

/// A cluster is slow while a request has waited this long.
const SLOW: Duration = Duration::from_millis(500);
/// After this long without an answer, it is worth asking whether the server is there at all.
const SUSPICIOUS: Duration = Duration::from_secs(2);
const SHUT: &str = "the cluster is out of reach";

#[derive(Default)]
pub(super) struct Gate {
    is_open: watch::Sender<bool>,
    /// How many requests are slow.
    overdue: watch::Sender<usize>,
    /// Tells whoever keeps the gate that a request has gone badly.
    pub doubt: Notify,
}

/// Counts a request as slow until it is answered or given up.
struct Overdue(Arc<Gate>);

impl Drop for Overdue {
    fn drop(&mut self) {
        self.0.overdue.send_modify(|count| *count -= 1);
    }
}

impl Gate {
    pub async fn until_slow(&self) {
        let _ = self.overdue.subscribe().wait_for(|count| *count > 0).await;
    }

    /// Shutting it fails all requests that are under way, and ends the watches.
    pub fn set_open(&self, is_open: bool) {
        self.is_open.send_replace(is_open);
    }

    async fn until_shut(&self) {
        let _ = self.is_open.subscribe().wait_for(|is_open| !is_open).await;
    }

    /// Runs for as long as a request does.
    async fn watchdog(self: Arc<Self>) -> Infallible {
        tokio::time::sleep(SLOW).await;
        self.overdue.send_modify(|count| *count += 1);
        let _overdue = Overdue(self.clone());
        tokio::time::sleep(SUSPICIOUS - SLOW).await;
        loop {
            self.doubt.notify_one();
            tokio::time::sleep(SUSPICIOUS).await;
        }
    }

    async fn pass(
        self: Arc<Self>,
        answer: impl Future<Output = Result<Reply, BoxError>>,
        is_watch: bool,
    ) -> Result<Reply, BoxError> {
        let mut watchdog = self.clone().watchdog().boxed();
        let answer = tokio::select! {
            biased;
            () = self.until_shut() => return Err(SHUT.into()),
            answer = answer => answer,
            never = &mut watchdog => match never {},
        };
        if !answer.as_ref().is_ok_and(|reply| !matches!(reply.status().as_u16(), 401 | 502..=504)) {
            self.doubt.notify_one();
        }
        if is_watch {
            watchdog = std::future::pending().boxed();
        }
        Ok(answer?.map(|body| {
            // A reply that is cut short must not pass for a whole one.
            let frames = futures::stream::unfold(Some((body, self, watchdog)), |open| async {
                let (mut body, gate, mut watchdog) = open?;
                tokio::select! {
                    frame = body.frame() => Some((frame?, Some((body, gate, watchdog)))),
                    () = gate.until_shut() => Some((Err(SHUT.into()), None)),
                    never = &mut watchdog => match never {},
                }
            });
            StreamBody::new(frames.fuse()).boxed_unsync()
        }))
    }
}

pub(super) struct Gated {
    pub inner: Http,
    pub gate: Arc<Gate>,
}

impl Service<Request<Body>> for Gated {
    type Response = Reply;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Reply, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|part| part == "watch=true"));
        self.gate.clone().pass(self.inner.call(request), is_watch).boxed()
    }
}
