//! Talking to an API server: as whom, at which paths, and what has changed. It knows no release.

mod cluster;
mod depth;
mod discovery;
mod error;
mod kubeconfig;
mod live;
mod lookup;
mod middleware;
mod resource;
mod scoped;
mod transport;
mod watch;

pub use cluster::Cluster;
pub use discovery::Served;
pub use error::Error;
pub use kubeconfig::find_cluster;
pub use live::Live;
pub use lookup::as_list;
pub use middleware::Middleware;
pub use resource::{Resource, escaped};
pub use scoped::Scoped;
pub use watch::{Changes, Seen, Subscription, Summary, WatchFailure, Watches};
