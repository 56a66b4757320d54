//! Prometheus metrics, and the server for them.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::problem::Reason;
use crate::cluster::ReleaseName;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Accepting fails when descriptors run out, which takes a moment to pass.
pub const ACCEPT_RETRY: Duration = Duration::from_millis(200);

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    drift: Family<Labels<1>, Counter>,
    drifted: Family<Labels<2>, Gauge>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics =
            Self { registry: Registry::with_prefix("trel"), drift: Family::default(), drifted: Family::default() };
        metrics.registry.register(
            "drift",
            "Changes to managed objects by others, by what trel did",
            metrics.drift.clone(),
        );
        metrics.registry.register("drifted_objects", "Objects whose drift is not repaired", metrics.drifted.clone());
        metrics
    }

    pub fn count_drift(&self, reason: Reason) {
        self.drift.get_or_create(&[("reason", reason.to_string())]).inc();
    }

    /// A release without drift has no series.
    pub fn set_drifted(&self, release: &ReleaseName, objects: usize) {
        let labels = [("namespace", release.namespace.clone()), ("release", release.name.clone())];
        if objects == 0 {
            self.drifted.remove(&labels);
        } else {
            self.drifted.get_or_create(&labels).set(objects as i64);
        }
    }

    /// Returns once it is listening.
    pub async fn serve(self: &Arc<Self>, address: SocketAddr) -> std::io::Result<()> {
        let (listener, metrics) = (TcpListener::bind(address).await?, self.clone());
        tokio::spawn(async move {
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(ACCEPT_RETRY).await;
                    continue;
                };
                let metrics = metrics.clone();
                let service = service_fn(move |request| {
                    std::future::ready(Ok::<_, Infallible>(metrics.respond(request.uri().path())))
                });
                tokio::spawn(
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        Ok(())
    }

    fn respond(&self, path: &str) -> Response<String> {
        let mut response = Response::new(String::new());
        if path == "/metrics" && prometheus_client::encoding::text::encode(response.body_mut(), &self.registry).is_ok()
        {
            response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(CONTENT_TYPE));
        } else {
            *response.status_mut() = StatusCode::NOT_FOUND;
        }
        response
    }
}
