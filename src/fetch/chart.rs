//! Finds a chart in the index of a classic Helm repository.

use std::io::{BufReader, Read};

use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer};

use super::address::Address;
use super::oci::is_digest;
use super::stream::{Field, each};
use super::versions::Highest;
use crate::range::chart_version;
use crate::sandbox::Size;
use crate::yaml::{Diagnostic, Result};

pub const LARGEST_INDEX: Size = Size::mebibytes(64);
/// More than an index of the largest size has.
const MAX_NODES: usize = 6_000_000;
/// What has an anchor stays in memory. Helm writes none.
const MAX_ANCHORED: usize = 50_000;

pub struct Listed {
    pub version: String,
    /// On a web server, or with `oci://` in a registry.
    pub address: Address,
    /// Old repositories give none.
    pub digest: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    version: Option<String>,
    #[serde(default, rename = "urls", deserialize_with = "first")]
    url: Option<String>,
    digest: Option<String>,
}

fn first<'de, D: Deserializer<'de>>(list: D) -> Result<Option<String>, D::Error> {
    let mut first = None;
    each(|item| _ = first.get_or_insert(item)).deserialize(list)?;
    Ok(first)
}

/// Where a repository has its index. A query, such as a signature, goes along.
pub fn index_of(repository: &Address) -> Address {
    let folder = repository.path_without_query().trim_end_matches('/');
    let mut index = repository.clone();
    index.path = format!("{folder}/index.yaml{}", repository.query());
    index
}

/// Where a link in the index leads. A relative one gets the repository's query.
fn follow(index: &Address, link: &str) -> Result<Address> {
    if link.starts_with("oci://") {
        return Address::parse(link, &["oci"]);
    }
    let mut address = index.join(link)?;
    let path = link.split('?').next().unwrap_or_default();
    let is_relative = !path.starts_with("//") && !path.contains("://");
    if is_relative && !index.query().is_empty() {
        address.path = format!("{}{}", address.path_without_query(), index.query());
    }
    Ok(address)
}

/// The version that is spelt as the range is, or else the highest in it. An index can be huge, so only that is kept.
pub fn find(index: impl Read, address: &Address, name: &str, range: &str) -> Result<Listed> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        // To refuse a repeated key or to merge maps, it would have to remember every key.
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::PassThrough,
        merge_keys: serde_saphyr::MergeKeyPolicy::AsOrdinary,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_recorded_anchor_events: MAX_ANCHORED,
        },
    };
    let mut exact = None;
    let mut highest = Highest::new(range, chart_version);
    let offer = |entry: Option<Entry>| {
        // As helm does, it skips an entry that is empty or has no version.
        let Some(mut entry) = entry else { return };
        match entry.version.take() {
            Some(version) if version == range => _ = exact.get_or_insert((version, entry)),
            Some(version) => highest.offer(&version, entry),
            None => {}
        }
    };
    let wanted = Field("entries", Field(name, each(offer)));
    let not_an_index = |line| Diagnostic::error(format!("{address} is not the index of a chart repository{line}"));
    serde_saphyr::with_deserializer_from_reader_with_options(BufReader::new(index), options, |it| {
        wanted.deserialize(it)
    })
    .map_err(|error| not_an_index(error.location().map(|at| format!(" (line {})", at.line())).unwrap_or_default()))?
    .map_err(|_| not_an_index(String::new()))?
    .map_err(|others| Diagnostic::error(format!("the repository has no chart `{name}`")).suggest(name, others))?;
    let (version, entry) = exact.map_or_else(|| highest.finish(), Ok)?;
    let url =
        entry.url.ok_or_else(|| Diagnostic::error(format!("the index gives no address for version {version}")))?;
    let digest = entry.digest.map(|digest| format!("sha256:{}", digest.trim_start_matches("sha256:")));
    let address =
        follow(address, &url).map_err(|error| error.context(format_args!("version {version} in the index")))?;
    Ok(Listed { version, address, digest: digest.filter(|it| is_digest(it)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wanted_version_is_picked_out_of_the_stream() {
        let index = "{apiVersion: v1, entries: {other: [{version: 9.0.0, odd: [{}]}], empty: null, shop: [
            {version: 1.2.0, urls: [b.tgz, mirror.tgz]}, {version: 2.0.0, urls: null}, {version: 1.1.0, urls: [a.tgz]},
            {version: nightly, urls: [c.tgz]}], loose: [null, {urls: [a.tgz]}, {version: 1.9.0, urls: [b.tgz]},
            {version: '1.10', urls: [short.tgz]}, {version: 2024.12.1, urls: [c.tgz]},
            {version: 2025.01.5, urls: ['oci://example.com/loose:2025.01.5']}]}}";
        let address = Address::web("https://example.com/index.yaml").unwrap();
        let find = |index: &str, name, range| {
            find(index.as_bytes(), &address, name, range)
                .map_or_else(|error| error.to_string(), |it| it.address.to_string())
        };
        for (name, range, found) in [
            ("shop", "^1", "/b.tgz"),
            ("shop", "nightly", "/c.tgz"),
            ("shop", "*", "no address for version 2.0.0"),
            ("shop", "^3", "the highest is 2.0.0"),
            ("loose", "^1", "/short.tgz"),
            ("loose", "1.10.0", "/short.tgz"),
            ("loose", "*", "oci://example.com/loose:2025.01.5"),
            ("empty", "*", "no version matches"),
            ("shpo", "*", "did you mean `shop`"),
        ] {
            assert!(find(index, name, range).contains(found), "{}", find(index, name, range));
        }
        assert!(find("{title: a page}", "shop", "*").contains("is not the index"));
    }

    #[test]
    fn a_query_goes_to_the_index_and_to_relative_links_only() {
        for (repository, link, url) in [
            ("https://a.example/r?sig=a/", "", "https://a.example/r/index.yaml?sig=a/"),
            ("https://a.example?sig=a", "c.tgz?own", "https://a.example/c.tgz?sig=a"),
            ("https://a.example/r//", "c.tgz?own", "https://a.example/r/c.tgz?own"),
            ("https://a.example/r/?sig=a", "/c.tgz", "https://a.example/c.tgz?sig=a"),
            ("https://a.example/r?sig=a", "https://b.example/c.tgz", "https://b.example/c.tgz"),
            ("https://a.example/r?sig=a", "//b.example/c.tgz", "https://b.example/c.tgz"),
        ] {
            assert_eq!(follow(&index_of(&Address::web(repository).unwrap()), link).unwrap().to_url(), url);
        }
    }
}
