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
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, StatusCode};
use sha2::Sha256;

use super::listener::{Limits, serve};
use crate::operator::inputs::Pushes;
use crate::operator::runtime::{Leadership, Role};

const MAX_BODY_BYTES: usize = 4 << 20;
/// Git hosts wait no longer.
const LIMITS: Limits = Limits { connections: 32, time: Duration::from_secs(10) };

/// Each holds an HMAC-SHA-256 of the body in hex, perhaps after `sha256=`.
const SIGNATURES: [&str; 2] = ["x-hub-signature-256", "x-signature"];
/// GitLab signs nothing, and sends the token itself.
const PLAIN_TOKEN: &str = "x-gitlab-token";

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

/// Every comparison is of two MACs, and takes the same time wherever they differ.
fn is_authentic(token: &[u8], headers: &HeaderMap, body: &[u8]) -> bool {
    let Ok(keyed) = Hmac::<Sha256>::new_from_slice(token) else { return false };
    let mac = |bytes: &[u8]| keyed.clone().chain_update(bytes);
    if let Some(sent) = headers.get(PLAIN_TOKEN) {
        return mac(sent.as_bytes()).verify(&mac(token).finalize().into_bytes()).is_ok();
    }
    let signature = SIGNATURES.iter().find_map(|name| headers.get(*name)?.to_str().ok());
    let signature = signature.and_then(|text| hex::decode(text.strip_prefix("sha256=").unwrap_or(text)).ok());
    signature.is_some_and(|signature| mac(body).verify_slice(&signature).is_ok())
}
