//! Decrypts SOPS files as a render reads them. That happens in the worker's memory, under its limits.

mod cipher;
mod file;
#[cfg(fuzzing)]
pub mod fuzz;
mod host;
mod recipient;

pub use file::is_encrypted;
pub use host::{Decrypting, check_decrypted};
pub use recipient::data_key;
