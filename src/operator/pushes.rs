//! The push webhook: a signed request has the releases that share its token check their sources at once.
//!
//! A request is checked against tokens that are already in memory, so a stranger causes no read and no fetch. Only the
//! leader has them, so a standby passes each connection on to it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use sha2::Sha256;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use super::role::{Role, Standing};
use crate::sync::locked;

const LARGEST_BODY: usize = 4 << 20;
const MOST_CONNECTIONS: usize = 32;
/// For a whole request. Git hosts wait no longer.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Each holds an HMAC-SHA-256 of the body in hex, perhaps after `sha256=`.
const SIGNATURES: [&str; 2] = ["x-hub-signature-256", "x-signature"];
/// GitLab signs nothing, and sends the token itself.
const PLAIN_TOKEN: &str = "x-gitlab-token";

/// The listeners of each namespace.
#[derive(Default)]
pub struct Pushes(Mutex<HashMap<String, Vec<Weak<Listener>>>>);

/// One release's ear. It hears nothing while it has no token.
pub struct Listener {
    token: Mutex<Option<Vec<u8>>>,
    heard: Mutex<Option<Instant>>,
    wake: Arc<Notify>,
}

impl Listener {
    pub fn set_token(&self, token: Option<Vec<u8>>) {
        *locked(&self.token) = token;
    }

    /// When the last push came, if one has since the last call.
    pub fn take(&self) -> Option<Instant> {
        locked(&self.heard).take()
    }
}

impl Pushes {
    pub fn listen(&self, namespace: &str, wake: &Arc<Notify>) -> Arc<Listener> {
        let listener = Arc::new(Listener { token: Mutex::default(), heard: Mutex::default(), wake: wake.clone() });
        let mut by_namespace = locked(&self.0);
        by_namespace.retain(|_, listeners| {
            listeners.retain(|listener| listener.strong_count() > 0);
            !listeners.is_empty()
        });
        by_namespace.entry(namespace.to_owned()).or_default().push(Arc::downgrade(&listener));
        listener
    }

    /// Returns once it is listening.
    pub async fn serve(self: &Arc<Self>, address: SocketAddr, standing: Arc<Standing>) -> std::io::Result<()> {
        let (listener, pushes) = (TcpListener::bind(address).await?, self.clone());
        let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        tokio::spawn(async move {
            while let Ok(place) = places.clone().acquire_owned().await {
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(super::probes::ACCEPT_RETRY).await;
                    continue;
                };
                let connection = pushes.clone().take(stream, standing.role());
                tokio::spawn(async move { drop((tokio::time::timeout(TIME_LIMIT, connection).await, place)) });
            }
        });
        Ok(())
    }

    async fn take(self: Arc<Self>, mut stream: TcpStream, role: Role) {
        if let Role::Standby { leader: Some(leader) } = role
            && let Ok(mut leader) = TcpStream::connect(leader).await
        {
            let _ = tokio::io::copy_bidirectional(&mut stream, &mut leader).await;
            return;
        }
        let service = service_fn(|request| self.clone().respond(request, matches!(role, Role::Leader { .. })));
        let _ = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>, leads: bool) -> Result<Response<String>, Infallible> {
        let (head, body) = request.into_parts();
        let status = match head.uri.path().strip_prefix("/hooks/") {
            None => StatusCode::NOT_FOUND,
            Some(_) if head.method != Method::POST => StatusCode::METHOD_NOT_ALLOWED,
            Some(_) if !leads => StatusCode::SERVICE_UNAVAILABLE,
            Some(namespace) => match Limited::new(body, LARGEST_BODY).collect().await.map(|body| body.to_bytes()) {
                Err(_) => StatusCode::PAYLOAD_TOO_LARGE,
                Ok(body) if self.announce(namespace, &head.headers, &body) => StatusCode::ACCEPTED,
                // The same for a namespace without releases, so that a stranger learns nothing.
                Ok(_) => StatusCode::UNAUTHORIZED,
            },
        };
        let mut response = Response::new(format!("{status}\n"));
        *response.status_mut() = status;
        Ok(response)
    }

    /// Whether any release accepted it.
    fn announce(&self, namespace: &str, headers: &HeaderMap, body: &[u8]) -> bool {
        let listeners: Vec<_> =
            locked(&self.0).get(namespace).into_iter().flatten().filter_map(Weak::upgrade).collect();
        let (now, mut by_token) = (Instant::now(), HashMap::new());
        for listener in listeners {
            let Some(token) = locked(&listener.token).clone() else { continue };
            if *by_token.entry(token).or_insert_with_key(|token| is_authentic(token, headers, body)) {
                *locked(&listener.heard) = Some(now);
                listener.wake.notify_one();
            }
        }
        by_token.into_values().any(|is_authentic| is_authentic)
    }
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
