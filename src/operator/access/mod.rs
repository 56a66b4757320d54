//! The only holder of the operator's own rights.
//!
//! A controller gets a [`Grant`], which does a few fixed things for its one object, and otherwise acts as a
//! ServiceAccount of that object's namespace. No field or method leads from there to the operator's connection.

mod account;
mod children;
mod claims;
mod events;
mod grant;
mod members;
mod reads;
mod recent;
mod remote_namespaces;
mod secrets;
mod sweep;
mod targets;

pub use account::ServiceAccount;
pub use claims::Holder;
pub use grant::{Access, FINALIZER, Grant, NeighbourReads};
pub use members::MemberWatch;
pub use reads::Reads;
pub use remote_namespaces::{Listing, RemoteNamespaces};
pub use secrets::Secrets;
pub use targets::{Queue, Target, Targets};
