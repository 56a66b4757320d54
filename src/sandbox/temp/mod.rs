//! All that trel keeps in the temporary folder. It counts against one limit, and none of it outlives the process.

mod file;
mod root;
mod secret;
mod space;
mod workspace;

pub use file::TempFile;
pub use root::{remove_leftovers, remove_own, remove_when_abandoned};
pub use secret::SecretFile;
pub use space::{limit, on_behalf_of, set_limit};
pub use workspace::Workspace;
