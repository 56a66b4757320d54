//! A connection to one cluster, with the rights of its credentials. Whoever holds it can act as anyone they allow.

use std::sync::Arc;

use http::{Request, Uri};
use kube::client::{Body, ClientBuilder};
use kube::config::AuthInfo;
use tower::util::MapResponseLayer;
use tower::{BoxError, Service, ServiceExt};

use super::depth::cut_off;
use super::dial::{Http, Reply, dial};
use super::discovery::Discovery;
use super::error::Error;
use super::login::Login;
use super::middleware::{Fenced, Middleware, Uncounted};
use super::scoped::Scoped;
use super::transport::Transport;
use crate::fetch::Guard;
use crate::sync::{Share, Shares};

/// How many requests can be in flight, and how many of them for one namespace. Each holds a connection.
const MAX_IN_FLIGHT: usize = 256;
const MAX_IN_FLIGHT_EACH: usize = 48;

#[derive(Clone)]
pub struct Cluster {
    own: Transport,
    /// ServiceAccounts have shares apart from `own`, so that a webhook which stalls their writes delays no status.
    impersonated: Arc<Shares>,
    discovery: Arc<Discovery>,
    middleware: Option<Arc<dyn Middleware>>,
}

impl Cluster {
    pub fn new(config: kube::Config) -> Result<Self, Error> {
        Ok(Self::over(
            ClientBuilder::try_from(without_retries(config))?.with_layer(&MapResponseLayer::new(cut_off)).build(),
        ))
    }

    pub fn with_middleware(config: kube::Config, middleware: impl Middleware) -> Result<Self, Error> {
        let middleware: Arc<dyn Middleware> = Arc::new(middleware);
        let layer = tower::layer::layer_fn(|inner| Fenced { inner, middleware: middleware.clone() });
        let builder = ClientBuilder::try_from(without_retries(config))?.with_layer(&MapResponseLayer::new(cut_off));
        let cluster = Self::over(builder.with_layer(&layer).build());
        Ok(Self { middleware: Some(middleware), ..cluster })
    }

    /// Another cluster, whose writes have the same fence.
    pub(super) fn sibling<S>(&self, inner: S) -> Self
    where
        S: Service<Request<Body>, Response = Reply, Error = BoxError, Future: Send> + Send + 'static,
    {
        Self::over_service(match self.middleware.clone() {
            Some(middleware) => Http::new(Fenced { inner, middleware: Arc::new(Uncounted(middleware)) }),
            None => Http::new(inner),
        })
    }

    fn over_service(service: Http) -> Self {
        Self::over(kube::Client::new(service.map_response(cut_off), "default"))
    }

    fn over(kube: kube::Client) -> Self {
        let shares = || Arc::new(Shares::with_limit(MAX_IN_FLIGHT, MAX_IN_FLIGHT_EACH));
        let own = Transport { kube, user: None, tenant: "".into(), in_flight: shares() };
        Self { discovery: Arc::new(Discovery::new(own.clone())), impersonated: shares(), own, middleware: None }
    }

    /// With the rights of the credentials themselves.
    pub fn as_self(&self) -> Scoped {
        Scoped::new(self.own.clone(), self.discovery.clone())
    }

    /// The same, for the sake of that namespace and within its share of the requests.
    pub fn on_behalf_of(&self, namespace: &str) -> Scoped {
        Scoped::new(Transport { tenant: namespace.into(), ..self.own.clone() }, self.discovery.clone())
    }

    /// That namespace's place for one request that is made through [`Self::kube`].
    pub async fn place_for(&self, namespace: &str) -> Share {
        self.own.in_flight.take(namespace).await
    }

    /// With the rights of that ServiceAccount and no others.
    pub fn as_service_account(&self, namespace: &str, name: &str) -> Scoped {
        let user = format!("system:serviceaccount:{namespace}:{name}");
        let transport = Transport {
            kube: self.kube(),
            user: Some(user.into()),
            tenant: namespace.into(),
            in_flight: self.impersonated.clone(),
        };
        Scoped::new(transport, self.discovery.clone())
    }

    /// For kube's own watchers and Event recorder.
    pub fn kube(&self) -> kube::Client {
        self.own.kube.clone()
    }

    pub(super) fn discovery(&self) -> &Discovery {
        &self.discovery
    }

    /// One that is still starting refuses what RBAC allows and serves no custom kind, so its answers prove nothing.
    pub async fn is_server_ready(&self) -> bool {
        self.readiness().await.is_ok()
    }

    pub(super) async fn readiness(&self) -> Result<(), Error> {
        let mut request = Request::new(Vec::new());
        *request.uri_mut() = Uri::from_static("/readyz");
        self.own.exchange(request).await.map(drop)
    }
}

/// Another cluster, with the rights of the login. Without a guard no address is refused, as at the command line.
pub fn log_in(login: &Login, guard: Option<Arc<Guard>>) -> Result<Scoped, String> {
    Ok(Cluster::over_service(dial(login, guard.clone())?).as_self().guarded_by(guard))
}

/// The cluster of `config` with the rights of the token, and none of the config's own credentials.
pub fn as_bearer(config: &kube::Config, token: &str, guard: Arc<Guard>) -> Result<Scoped, Error> {
    let mut config = config.clone();
    config.auth_info = AuthInfo { token: Some(token.into()), ..AuthInfo::default() };
    Ok(Cluster::new(config)?.as_self().guarded_by(Some(guard)))
}

/// kube's retries can last minutes, and would hold a release up unseen.
fn without_retries(mut config: kube::Config) -> kube::Config {
    config.default_retry = false;
    config
}
