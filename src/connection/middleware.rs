//! A tower layer that every request passes, so that no caller has to remember to ask before it writes.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Method, Request, Response, StatusCode};
use tower::{BoxError, Service};

pub trait Middleware: Send + Sync + 'static {
    /// Why nothing may be written now, if that is so.
    fn write_fence(&self) -> Option<&'static str>;

    /// Hears of each request but watches. Without a status, no answer came.
    fn answered(&self, method: &Method, status: Option<StatusCode>, took: Duration);
}

/// Only the fence, so that another cluster's outage does not look like trouble with this one.
pub(super) struct Uncounted(pub Arc<dyn Middleware>);

impl Middleware for Uncounted {
    fn write_fence(&self) -> Option<&'static str> {
        self.0.write_fence()
    }

    fn answered(&self, _: &Method, _: Option<StatusCode>, _: Duration) {}
}

pub(super) struct Fenced<S> {
    pub inner: S,
    pub middleware: Arc<dyn Middleware>,
}

/// Reports when it is dropped, so that a request which is given up on counts too.
struct InFlight {
    middleware: Arc<dyn Middleware>,
    method: Method,
    sent: Instant,
    status: Option<StatusCode>,
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.middleware.answered(&self.method, self.status, self.sent.elapsed());
    }
}

impl<S, In, Out> Service<Request<In>> for Fenced<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error = BoxError, Future: Send + 'static>,
    Out: Send + 'static,
{
    type Response = Response<Out>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Out>, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let method = request.method().clone();
        if method != Method::GET
            && let Some(reason) = self.middleware.write_fence()
        {
            return futures::future::err(reason.into()).boxed();
        }
        if request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true")) {
            return self.inner.call(request).boxed();
        }
        let in_flight = InFlight { middleware: self.middleware.clone(), method, sent: Instant::now(), status: None };
        let answer = self.inner.call(request);
        async move {
            let mut in_flight = in_flight;
            let answer = answer.await;
            in_flight.status = answer.as_ref().ok().map(Response::status);
            answer
        }
        .boxed()
    }
}
