//! What a render may ask of the keys, so that the process that runs templates need not hold them.

use crate::yaml::Result;

pub trait Keyring {
    /// An unguessable number for one character of a generated parameter. It is of use only to this release.
    fn entropy(&self, source: &str, parameter: &str, pattern: &str, position: usize) -> Result<u64>;

    /// A SOPS file's own key, from the copy that was encrypted for one recipient. `None` if no age key opens it.
    fn data_key(&self, sealed: &str) -> Result<Option<Vec<u8>>>;
}
