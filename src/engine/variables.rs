//! The keys of a ConfigMap or Secret that a substitution names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::digest::Fields;

/// It can hold secrets, so it cannot be printed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Variables {
    /// The index of the overlay that reads it. `None` for `spec.substituteValues`.
    pub overlay: Option<usize>,
    /// The object, for messages.
    pub name: String,
    pub data: BTreeMap<String, Vec<u8>>,
    pub is_secret: bool,
    /// Whether it takes the place of an object that only the cluster has.
    pub is_stand_in: bool,
}

impl Variables {
    pub(super) fn fields(&self) -> Fields {
        let Self { overlay, name: _, data, is_secret, is_stand_in } = self;
        let data: BTreeMap<_, _> = data.iter().map(|(key, bytes)| (key, hex::encode(bytes))).collect();
        Fields::default()
            .with("overlay", overlay)
            .with("data", &data)
            .with("secret", is_secret)
            .with("standIn", is_stand_in)
    }
}
