//! A Node whose kubelet only serves logs, which the API server then passes on as it would a real one's.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::webhook::acceptor;
use super::{World, json};
use crate::control_plane::RUNTIME;

pub const NODE: &str = "node-1";

pub struct Kubelet {
    log: Arc<Mutex<String>>,
    server: JoinHandle<()>,
}

impl Kubelet {
    /// A Node would give other tests' DaemonSets pods, so the world must be alone.
    pub fn start(world: &World) -> Self {
        let (tls, listener) = (acceptor(world), RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap());
        world.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}}).to_string());
        let status = json!({"status": {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr().unwrap().port()}},
        }});
        world.try_patch("kubelet", &format!("/api/v1/nodes/{NODE}/status"), &status).unwrap();
        let log = Arc::<Mutex<String>>::default();
        let served = log.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let is_previous = request.uri().query().is_some_and(|query| query.contains("previous=true"));
            let text = if is_previous { "the run before\n".to_owned() } else { served.lock().unwrap().clone() };
            async { Ok::<_, Infallible>(Response::new(text)) }
        });
        let server = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let Ok(stream) = tls.accept(stream).await else { continue };
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Self { log, server }
    }

    /// Adds a line to the log of every container.
    pub fn log(&self, line: &str) {
        *self.log.lock().unwrap() += &format!("{line}\n");
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.server.abort();
    }
}
