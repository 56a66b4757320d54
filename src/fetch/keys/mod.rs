//! Unwraps the keys of SOPS files with OpenPGP and key services. It runs outside the sandbox, where the credentials are.

mod aws;
mod azure;
mod client;
mod gcp;
mod openpgp;
mod personal;
mod requests;
mod secret;
mod vault;

pub use requests::Requests;
pub use secret::Keys;
