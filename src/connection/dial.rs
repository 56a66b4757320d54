//! The client for a server that a tenant has named. Each connection goes to an address that the guard has just allowed.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use futures::future::OptionFuture;
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};

use super::login::Login;
use super::plugins::Tokens;
use crate::fetch::Guard;

/// A server must not be able to fill the memory with one reply. A watch that passes it starts again.
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_IDLE: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;
pub(super) type Http = tower::util::BoxService<Request<Body>, Reply, BoxError>;
type Connector = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

fn host_and_port(uri: &Uri) -> (String, u16) {
    let usual = match uri.scheme_str() {
        Some("http") => 80,
        Some("socks5") => 1080,
        _ => 443,
    };
    (uri.host().unwrap_or_default().to_owned(), uri.port_u16().unwrap_or(usual))
}

/// Without a guard it is a person's own machine that connects, which may go anywhere.
async fn connect(guard: Option<Arc<Guard>>, uri: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
    let (host, port) = host_and_port(&uri);
    let stream = match guard {
        None => TcpStream::connect((host.trim_matches(['[', ']']), port)).await?,
        Some(guard) => {
            let allowed = tokio::task::spawn_blocking(move || guard.resolve(&host, port)).await?;
            let allowed = allowed.map_err(|error| error.to_string())?;
            let addresses: Vec<_> = allowed.into_iter().map(|address| SocketAddr::new(address, port)).collect();
            TcpStream::connect(&*addresses).await?
        }
    };
    stream.set_nodelay(true)?;
    Ok(TokioIo::new(stream))
}

fn direct(guard: Option<Arc<Guard>>) -> Connector {
    Connector::new(service_fn(move |uri| {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, connect(guard.clone(), uri));
        async { connecting.await? }
    }))
}

fn through(proxy: &Uri, guard: Option<Arc<Guard>>) -> Result<Connector, BoxError> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@')).map(|(login, _)| {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        (decoded(user), decoded(password))
    });
    let tunnel = if proxy.scheme_str() == Some("socks5") {
        let mut socks = SocksV5::new(proxy.clone(), direct(guard.clone()));
        if let Some((user, password)) = login {
            socks = socks.with_auth(user, password);
        }
        Connector::new(socks.map_err(|error| BoxError::from(error.to_string())))
    } else {
        let mut tunnel = Tunnel::new(proxy.clone(), direct(guard.clone()));
        if let Some((user, password)) = login {
            tunnel = tunnel.with_auth(format!("Basic {}", BASE64.encode(format!("{user}:{password}"))).try_into()?);
        }
        Connector::new(tunnel.map_err(BoxError::from))
    };
    Ok(Connector::new(service_fn(move |uri: Uri| {
        let (guard, tunnel) = (guard.clone(), tunnel.clone());
        async move {
            if let Some(guard) = guard {
                let (host, port) = host_and_port(&uri);
                let admitted = tokio::task::spawn_blocking(move || guard.admit_through_proxy(&host, port)).await?;
                admitted.map_err(|error| error.to_string())?;
            }
            tunnel.oneshot(uri).await
        }
    })))
}

/// The libraries' own errors could quote a key.
pub(super) fn dial(login: &Login, guard: Option<Arc<Guard>>) -> Result<Http, &'static str> {
    if matches!(login.plugin, Some((_, None))) {
        return Err("`exec` is not allowed here: only the operator runs its plugins");
    }
    client(login, guard).map_err(|_| "its credentials or certificates cannot be used")
}

fn client(Login { config, plugin }: &Login, guard: Option<Arc<Guard>>) -> Result<Http, BoxError> {
    // It fails only if one is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let connector = match &config.proxy_url {
        Some(proxy) => through(proxy, guard)?,
        None => direct(guard),
    };
    let client = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(MAX_IDLE)
        .build::<_, Body>(config.rustls_https_connector_with_connector(connector)?);
    let tokens = plugin.as_ref().and_then(|(_, tokens)| tokens.clone());
    let send = service_fn(move |mut request: Request<Body>| {
        let (client, tokens) = (client.clone(), tokens.clone());
        async move {
            let header = OptionFuture::from(tokens.as_ref().map(Tokens::header)).await.transpose()?;
            request.headers_mut().extend(header.clone().map(|header| (AUTHORIZATION, header)));
            let reply = client.request(request).await.map_err(|error| root_cause(&error))?;
            if let Some((tokens, header)) = tokens.zip(header).filter(|_| reply.status() == StatusCode::UNAUTHORIZED) {
                tokens.forget(&header).await;
            }
            Ok::<_, BoxError>(reply)
        }
    });
    let service = ServiceBuilder::new()
        .map_response(|reply: Response<Incoming>| reply.map(|body| Limited::new(body, MAX_REPLY_BYTES).boxed_unsync()))
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service(send);
    Ok(Http::new(service))
}

/// The client's own words say only that it could not connect.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
