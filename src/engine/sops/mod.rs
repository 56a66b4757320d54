//! Decrypts SOPS files as a render reads them. That happens in the worker's memory, under its limits.

mod cipher;
mod data_key;
mod entries;
mod file;
mod flat;
#[cfg(fuzzing)]
pub mod fuzz;
mod host;
mod placeholders;
mod recipient;
mod shamir;
mod tree;

pub use entries::{check_decrypted, open_entries};
pub use file::is_encrypted;
pub use host::Decrypting;
pub use recipient::data_key;
