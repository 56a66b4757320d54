//! Talking to an API server: as whom, at which paths, and what has changed. It knows no release.

mod cluster;
mod depth;
mod dial;
mod discovery;
mod error;
mod follow;
mod gate;
mod kubeconfig;
mod live;
mod login;
mod lookup;
mod middleware;
mod plugins;
mod remote;
mod resource;
mod scoped;
mod transport;
mod watch;

pub use cluster::{Cluster, as_bearer, log_in};
pub use discovery::Served;
pub use error::Error;
pub use follow::Selection;
pub use kubeconfig::{current_context, find_cluster};
pub use live::Live;
pub use login::Login;
pub use lookup::as_list;
pub use middleware::Middleware;
pub use plugins::Plugins;
pub use remote::{Identity, Reach, Reached, Remote};
pub use resource::{Resource, escaped};
pub use scoped::Scoped;
pub use transport::DEADLINE;
pub use watch::{Changes, Seen, Subscription, Summary, WatchFailure, Watches};
