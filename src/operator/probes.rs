//! The server for /metrics, /healthz and /readyz.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use super::metrics::Metrics;
use super::role::Standing;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Accepting fails when descriptors run out, which takes a moment to pass.
pub const ACCEPT_RETRY: Duration = Duration::from_millis(200);

/// Returns once it is listening.
pub async fn serve(address: SocketAddr, metrics: Arc<Metrics>, standing: Arc<Standing>) -> std::io::Result<()> {
    let listener = TcpListener::bind(address).await?;
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            };
            let (metrics, standing) = (metrics.clone(), standing.clone());
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(respond(request.uri().path(), &metrics, &standing)))
            });
            tokio::spawn(
                http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    Ok(())
}

fn respond(path: &str, metrics: &Metrics, standing: &Standing) -> Response<String> {
    let (status, text) = match (path, standing.readiness()) {
        ("/metrics", _) => {
            let mut response = Response::new(metrics.text(standing));
            response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(OPENMETRICS));
            return response;
        }
        // It does not depend on the API server, whose outage a restart would not mend.
        ("/healthz", _) => (StatusCode::OK, "ok"),
        ("/readyz", Ok(role)) => (StatusCode::OK, role),
        ("/readyz", Err(why)) => (StatusCode::SERVICE_UNAVAILABLE, why),
        _ => (StatusCode::NOT_FOUND, "not found"),
    };
    let mut response = Response::new(format!("{text}\n"));
    *response.status_mut() = status;
    response
}
