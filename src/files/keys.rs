//! How pure code asks for the key of a SOPS file that OpenPGP or a key service guards.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Who can unwrap a key, as the file's author has written it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MasterKey {
    Age { recipient: String },
    Pgp { fingerprint: String },
    Vault { address: String, engine: String, name: String },
    Aws { arn: String, role: String, context: BTreeMap<String, String> },
    Gcp { resource: String },
    Azure { vault: String, name: String, version: String },
    Huawei { id: String },
}

/// A file's data key, or one share of it, encrypted for one master key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WrappedKey {
    pub master: MasterKey,
    pub sealed: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeyRequest {
    /// Any key of a group gives that group's share.
    pub groups: Vec<Vec<WrappedKey>>,
    /// How many shares are missing.
    pub needed: usize,
}

/// It can hold keys, so it cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub enum Unwrapped {
    Shares(Vec<Vec<u8>>),
    /// The host will ask for them after this render, and then run it again.
    Pending,
    /// Why each master key that was tried gave nothing.
    Refused(Vec<String>),
    /// Nobody has asked for decryption or has a key for this file, so it stays as it is.
    Unasked,
}

impl fmt::Display for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Age { recipient } => f.write_str(recipient),
            Self::Pgp { fingerprint } => write!(f, "the OpenPGP key {fingerprint}"),
            Self::Vault { engine, name, .. } => write!(f, "the Vault key {engine}/{name}"),
            Self::Aws { arn, .. } => write!(f, "the AWS KMS key {arn}"),
            Self::Gcp { resource } => write!(f, "the GCP KMS key {resource}"),
            Self::Azure { name, .. } => write!(f, "the Azure Key Vault key {name}"),
            Self::Huawei { id } => write!(f, "the Huawei Cloud KMS key {id}"),
        }
    }
}
