//! The rights that a release needs, and those that its ServiceAccount has.

mod granted;
mod grants;
mod needs;

pub(super) use self::granted::{Account, Roles};
pub(super) use self::grants::RBAC;
pub use self::needs::Deployer;
pub(super) use self::needs::service_account;
