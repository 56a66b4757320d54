//! /metrics, /healthz and /readyz.

use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use http::{StatusCode, header};

use super::listener::{Limits, serve};
use crate::operator::runtime::Leadership;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Generous, since a probe that finds no place gets the pod restarted.
const LIMITS: Limits = Limits { connections: 4096, time: Duration::from_secs(30) };

/// Returns once it is listening.
pub async fn serve_probes(
    address: SocketAddr,
    leadership: Arc<Leadership>,
    metrics: impl Fn() -> String + Clone + Send + Sync + 'static,
) -> std::io::Result<()> {
    let readiness = move || match leadership.readiness() {
        Ok(role) => (StatusCode::OK, format!("{role}\n")),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    };
    let router = Router::new()
        .route("/metrics", get(move || ready(([(header::CONTENT_TYPE, OPENMETRICS)], metrics()))))
        // It does not depend on the API server, whose outage a restart would not mend.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(move || ready(readiness())));
    serve(address, router, LIMITS, || None).await
}
