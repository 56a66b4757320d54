//! The push webhook: a signed request has the releases that share its token check their sources at once.
//!
//! Only the leader has the tokens, so a standby passes each connection on to it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::routing::post;
use http::{HeaderMap, StatusCode};

use super::listener::{Limits, serve};
use super::signature::is_authentic;
use crate::operator::inputs::Pushes;
use crate::operator::runtime::{Leadership, Role};

const MAX_BODY_BYTES: usize = 4 << 20;
/// Git hosts wait no longer.
const LIMITS: Limits = Limits { connections: 32, time: Duration::from_secs(10) };

/// Returns once it is listening.
pub async fn serve_hooks(address: SocketAddr, leadership: Arc<Leadership>, pushes: Arc<Pushes>) -> std::io::Result<()> {
    let router = Router::new()
        .route("/hooks/{namespace}", post(take_push))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state((leadership.clone(), pushes));
    let leader = move || match leadership.role() {
        Role::Standby { leader } => leader,
        Role::Starting | Role::Leader { .. } => None,
    };
    serve(address, router, LIMITS, leader).await
}

async fn take_push(
    State((leadership, pushes)): State<(Arc<Leadership>, Arc<Pushes>)>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    let status = if !matches!(leadership.role(), Role::Leader { .. }) {
        StatusCode::SERVICE_UNAVAILABLE
    } else if pushes.announce(&namespace, |token| is_authentic(token, &headers, &body)) {
        StatusCode::ACCEPTED
    } else {
        // The same for a namespace without releases, so that a stranger learns nothing.
        StatusCode::UNAUTHORIZED
    };
    (status, format!("{status}\n"))
}
