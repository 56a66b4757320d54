//! Listens, and leads each request through the gate to its screen.

mod assets;
mod credentials;
mod gate;
mod live;
mod owner;
mod routes;
mod site;
mod users;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::serve::ListenerExt;
use tokio::net::TcpListener;

use self::owner::Owner;
use self::site::{Site, Visitors};
use self::users::Users;
use super::session::Session;
use super::workspace::Workspace;
use crate::connection::Scoped;
use crate::fetch::Guard;
use crate::sync::Shares;
use crate::view::draft::Work;
use crate::view::load::Options;
use crate::yaml::{Diagnostic, Result};

/// How many renders run at once, and how many of them for one user.
const MAX_RENDERS: (usize, usize) = (4, 2);

pub enum Audience {
    /// Whoever has the token acts as this client. With `work`, the page shows that and not the cluster.
    Owner { client: Option<Scoped>, work: Option<Box<Work>> },
    /// Each brings a token for the API server of `config`.
    Users { config: Box<kube::Config>, guard: Guard },
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    site: Arc<Site>,
    workspace: Option<Workspace>,
}

impl Server {
    /// `title` says on each page what it is about: the cluster, or the path.
    pub async fn bind(address: &str, audience: Audience, title: String, options: &Options) -> Result<Self> {
        let cannot_listen = |error| Diagnostic::error(format!("cannot listen on {address}: {error}"));
        let mut addresses = tokio::net::lookup_host(address).await.map_err(cannot_listen)?;
        if matches!(audience, Audience::Owner { .. }) && addresses.any(|address| !address.ip().is_loopback()) {
            return Err(Diagnostic::error(format!("{address} is not on loopback, and the page would act as you"))
                .help("with --shared, each user brings a token of their own"));
        }
        let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let renders = Arc::new(Shares::with_limit(MAX_RENDERS.0, MAX_RENDERS.1));
        let mut workspace = None;
        let visitors = match audience {
            Audience::Users { config, guard } => Visitors::Users(Users::new(*config, guard, options, renders).into()),
            Audience::Owner { client, work } => {
                let session = Session::new(String::new(), client.clone(), options, &renders);
                match (work, &client) {
                    (Some(work), _) => workspace = Some(Workspace::start(work.keeping_fetches(), client)?),
                    // It lists while the browser starts.
                    (None, Some(client)) => drop(session.listing(client, None)),
                    (None, None) => {}
                }
                Visitors::Owner(Owner::new(session, address.port()))
            }
        };
        Ok(Self { listener, address, site: Arc::new(Site::new(visitors, title)), workspace })
    }

    /// With the token, if the page needs one.
    pub fn url(&self) -> String {
        match &self.site.visitors {
            Visitors::Owner(owner) => format!("http://{}/?token={}", self.address, owner.token()),
            Visitors::Users(_) => format!("http://{}/", self.address),
        }
    }

    /// It works once, since others can read the command line of the browser that it is given to.
    pub fn url_for_browser(&self) -> Option<String> {
        let Visitors::Owner(owner) = &self.site.visitors else { return None };
        Some(format!("http://{}/?token={}", self.address, owner.single_use_token()))
    }

    pub async fn run(self) -> Result<()> {
        let listener = self.listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let served = axum::serve(listener, routes::router(self.site, self.workspace)).await;
        served.map_err(|error| Diagnostic::error(format!("cannot serve the page: {error}")))
    }
}
