//! Content as it is stored: gzipped JSON, cut into parts that each fit a Secret.

use std::io::Read;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::apply::Render;

/// A Secret holds 1 MiB.
pub(super) const PART_SIZE: usize = 900 << 10;
/// From here on, unpacking takes too long for a thread that others share.
const LARGE_BYTES: usize = 1 << 20;

/// Content that is stored in the Secrets `<name>-0` up to `<name>-<parts - 1>`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    pub(super) name: String,
    pub(super) parts: usize,
}

impl Blob {
    pub(super) fn secrets(&self) -> impl Iterator<Item = String> {
        (0..self.parts).map(|part| format!("{}-{part}", self.name))
    }
}

/// Gzipped JSON. A release's current render is held in memory in this form.
#[derive(Clone)]
pub struct Packed(pub(super) Vec<u8>);

impl Packed {
    pub fn new(content: &impl Serialize) -> Self {
        let json = serde_json::to_vec(content).expect("stored types have only string keys");
        let mut packed = Vec::new();
        GzEncoder::new(&*json, Compression::fast()).read_to_end(&mut packed).expect("memory can be read and written");
        packed.shrink_to_fit();
        Self(packed)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Of its JSON, which gzip notes at the end.
    pub fn unpacked_size(&self) -> usize {
        self.0.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize)
    }

    pub fn is_large(&self) -> bool {
        self.unpacked_size() > LARGE_BYTES
    }

    /// `None` if it is damaged.
    pub fn unpack<T: DeserializeOwned>(&self) -> Option<T> {
        let unpack = || {
            let mut json = Vec::new();
            GzDecoder::new(&*self.0).read_to_end(&mut json).ok()?;
            serde_json::from_slice(&json).ok()
        };
        if self.is_large() { tokio::task::block_in_place(unpack) } else { unpack() }
    }

    /// `None` if it is damaged.
    pub fn render(&self) -> Option<Render> {
        self.unpack()
    }
}
