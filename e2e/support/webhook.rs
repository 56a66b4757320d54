//! An admission webhook, served by the test itself on loopback.

use std::convert::Infallible;
use std::fs;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Method, Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Value, World, config, json, require, until};
use crate::control_plane::RUNTIME;

pub enum Answer {
    Allow,
    /// With this HTTP code.
    Deny(u16),
    /// Allows it with this JSON patch.
    Patch(Value),
    /// Fails as a server does that is still starting.
    Unavailable,
}

/// Gets the AdmissionReview's `request`. It may block.
type Decide = dyn Fn(&Value) -> Answer + Send + Sync;

/// The name of the object by which the test finds out that the webhook is in force.
const PROBE: &str = "webhook-probe";

/// The API server's own certificate is valid for loopback, and its chain includes the issuer.
pub(super) fn acceptor(world: &World) -> TlsAcceptor {
    let (chain, key) = (fs::read(world.plane().certificate()).unwrap(), world.plane().private_key());
    let certificates = CertificateDer::pem_slice_iter(&chain).map(Result::unwrap).collect();
    let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    TlsAcceptor::from(Arc::new(tls.with_single_cert(certificates, PrivateKeyDer::from_pem_file(key).unwrap()).unwrap()))
}

pub struct Webhook {
    /// A MutatingWebhookConfiguration for the ConfigMaps, Deployments and Widgets of the test's namespace.
    pub configuration: String,
    was_probed: Arc<AtomicBool>,
    server: JoinHandle<()>,
}

impl Webhook {
    /// Starts the server, which the API server does not know of yet.
    pub fn serve(world: &World, decide: impl Fn(&Value) -> Answer + Send + Sync + 'static) -> Self {
        let (chain, tls) = (fs::read(world.plane().certificate()).unwrap(), acceptor(world));
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();

        let webhook = json!({
            "name": "test.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{}/", listener.local_addr().unwrap()), "caBundle": BASE64_STANDARD.encode(&chain)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$NS"}},
            // Without the scope, the selector would match the cluster-scoped objects of other tests.
            "rules": [{
                "apiGroups": ["*"],
                "apiVersions": ["*"],
                "resources": ["configmaps", "deployments", "widgets"],
                "scope": "Namespaced",
                "operations": ["*"],
            }],
        });
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "$NS"},
            "webhooks": [webhook],
        });

        let was_probed = Arc::new(AtomicBool::new(false));
        let probed = was_probed.clone();
        let decide: Arc<Decide> = Arc::new(move |request| {
            probed.fetch_or(request["name"] == PROBE, SeqCst);
            if request["name"] == PROBE { Answer::Allow } else { decide(request) }
        });
        let server = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, decide) = (tls.clone(), decide.clone());
                tokio::spawn(async move {
                    let Ok(stream) = tls.accept(stream).await else { return };
                    let service = service_fn(|request| review(request, decide.clone()));
                    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
                });
            }
        });
        Self { configuration: configuration.to_string(), was_probed, server }
    }

    /// Starts the server, registers it, and waits until it is in force.
    pub fn install(world: &World, decide: impl Fn(&Value) -> Answer + Send + Sync + 'static) -> Self {
        let webhook = Self::serve(world, decide);
        world.apply(&webhook.configuration);
        webhook.until_in_force(world);
        webhook
    }

    /// Holds up the writes of one object. The first flag is raised when one comes, and the second lets them through.
    pub fn holding(world: &World, name: &'static str) -> (Self, Flag, Flag) {
        let flags = (Flag::default(), Flag::default());
        let (is_writing, may_go_on) = flags.clone();
        let webhook = Self::install(world, move |request| {
            if request["name"] == name && request["dryRun"] == false {
                is_writing.raise();
                may_go_on.until_raised();
            }
            Answer::Allow
        });
        (webhook, flags.0, flags.1)
    }

    pub fn until_in_force(&self, world: &World) {
        let (path, probe) = (format!("{}?dryRun=All", world.path("ConfigMap/")), config(PROBE, "").parse().unwrap());
        until("the webhook to be called", || {
            world.request(Method::POST, &path, "application/json", &probe)?;
            require!(self.was_probed.load(SeqCst), "it was not")
        });
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn review(request: Request<Incoming>, decide: Arc<Decide>) -> Result<Response<String>, Infallible> {
    let (mut body, mut bytes) = (request.into_body(), Vec::new());
    while let Some(Ok(frame)) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
        bytes.extend(frame.into_data().unwrap_or_default());
    }
    let request = serde_json::from_slice::<Value>(&bytes).unwrap_or_default()["request"].take();
    let uid = request["uid"].clone();
    let response = match tokio::task::spawn_blocking(move || decide(&request)).await.unwrap() {
        Answer::Allow => json!({"uid": uid, "allowed": true}),
        Answer::Deny(code) => {
            json!({"uid": uid, "allowed": false, "status": {"code": code, "message": "the test says no"}})
        }
        Answer::Patch(patch) => {
            json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
        }
        Answer::Unavailable => return Ok(Response::builder().status(503).body(String::new()).unwrap()),
    };
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(Response::builder().header("content-type", "application/json").body(review.to_string()).unwrap())
}

/// A flag that a test and its webhook share.
#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    pub fn raise(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(SeqCst)
    }

    pub fn until_raised(&self) {
        until("a flag", || require!(self.is_raised(), "it is not raised"));
    }
}
