//! Finds a chart in the index of a classic Helm repository.

use std::collections::HashMap;
use std::io::{BufReader, Read};

use serde::Deserialize;

use super::address::Address;
use super::oci::is_digest;
use super::versions;
use crate::sandbox::Size;
use crate::yaml::{Diagnostic, Result};

pub const LARGEST_INDEX: Size = Size::mebibytes(64);
/// More than an index of the largest size has. A file of nothing but empty entries would take far more memory.
const MOST_NODES: usize = 6_000_000;

pub struct Listed {
    pub version: String,
    pub address: Address,
    /// Old repositories give none.
    pub digest: Option<String>,
}

#[derive(Deserialize)]
struct Index {
    entries: HashMap<String, Vec<Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    version: String,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

/// The highest version in the range. An index can be huge, so it is streamed and never becomes a tree.
pub fn find(index: impl Read, address: &Address, name: &str, range: &str) -> Result<Listed> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: MOST_NODES, max_events: 2 * MOST_NODES },
    };
    let index: Index = serde_saphyr::from_reader_with_options(BufReader::new(index), options).map_err(|error| {
        let line = error.location().map(|location| format!(" (line {})", location.line())).unwrap_or_default();
        Diagnostic::error(format!("{address} is not the index of a chart repository{line}"))
    })?;
    let entries = index.entries.get(name).ok_or_else(|| {
        Diagnostic::error(format!("the repository has no chart `{name}`")).suggest(name, index.entries.keys())
    })?;
    let names = || entries.iter().map(|entry| &*entry.version);
    let version = names().find(|version| *version == range).map_or_else(|| versions::highest(range, names()), Ok)?;
    let listed = entries.iter().filter(|entry| entry.version == version);
    let (entry, url) = listed
        .filter_map(|entry| Some((entry, entry.urls.as_ref()?.first()?)))
        .next()
        .ok_or_else(|| Diagnostic::error(format!("the index gives no address for version {version}")))?;
    let digest = entry.digest.as_ref().map(|digest| format!("sha256:{}", digest.trim_start_matches("sha256:")));
    Ok(Listed { version: version.to_owned(), address: address.join(url)?, digest: digest.filter(|it| is_digest(it)) })
}
