//! Where a source's files are: `repoURL`, `chart`, `path` and `targetRevision`.

use serde_json::{Value, json};

use super::secrets::Access;
use crate::convert::{Remainder, Repository, Tree};
use crate::files;
use crate::range::{Range, chart_version};
use crate::yaml::{Diagnostic, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Git,
    Oci,
    Chart,
}

pub struct Location {
    /// Its path in the spec.
    pub at: String,
    pub kind: Kind,
    pub url: String,
    pub revision: String,
    pub chart: String,
    /// As it is written, which is empty for a source that only others refer to.
    pub path: String,
}

impl Location {
    /// Those of all sources. `source` does not count beside `sources`.
    pub fn all(spec: &Remainder) -> Result<Vec<Self>> {
        let mut places = spec.items("sources");
        if places.is_empty() && spec.peek("source").is_object() {
            places.push("source".to_owned());
        }
        if places.is_empty() && !spec.peek("sourceHydrator").is_null() {
            return Err(Diagnostic::error("the source hydrator is not supported"));
        }
        if places.is_empty() {
            return Err(Diagnostic::error("it has no source"));
        }
        places.into_iter().map(|at| Self::of(spec, at)).collect()
    }

    fn of(spec: &Remainder, at: String) -> Result<Self> {
        let text = |field: &str| match spec.peek(&format!("{at}.{field}")) {
            Value::Null => Ok(String::new()),
            Value::String(text) => Ok(text),
            _ => Err(Diagnostic::error(format!("spec.{at}.{field} must be a string")).help("put it in quotes")),
        };
        let url = text("repoURL")?;
        let revision = text("targetRevision")?;
        let mut chart = text("chart")?;
        let mut path = text("path")?;
        if url.is_empty() {
            return Err(Diagnostic::error(format!("spec.{at} has no repoURL")));
        }
        // In a registry that is named without a scheme, the path is the chart's name.
        if chart.is_empty() && !url.contains("://") && !url.contains('@') {
            chart = std::mem::take(&mut path);
        }
        let kind = if !chart.is_empty() {
            Kind::Chart
        } else if url.starts_with("oci://") {
            Kind::Oci
        } else {
            Kind::Git
        };
        Ok(Self { at, kind, url, revision, chart, path })
    }

    /// The folder to render, from the source's root.
    pub fn folder(&self) -> String {
        if self.kind == Kind::Chart { ".".to_owned() } else { files::join(".", self.path.trim_start_matches('/')) }
    }

    pub fn repository(&self, tree: &dyn Tree) -> Result<Option<Repository>> {
        if self.kind == Kind::Git { tree.repository(&self.url, &self.revision) } else { Ok(None) }
    }

    pub fn commit(&self) -> Option<&str> {
        let is_hash = self.revision.len() == 40 && self.revision.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_hash.then_some(&self.revision)
    }

    /// A release's source that fetches the same files.
    pub fn source(&self, name: &str, access: &Access) -> Value {
        let revision = Some(self.revision.as_str()).filter(|revision| !matches!(*revision, "" | "HEAD"));
        let is_range = chart_version(&self.revision).is_none() && Range::parse(&self.revision).is_some();
        let (field, mut fetch) = match self.kind {
            Kind::Git => ("git", json!({"url": self.url})),
            Kind::Oci => ("oci", json!({"url": self.url})),
            Kind::Chart => ("chart", json!({"repository": self.chart_repository(), "name": self.chart})),
        };
        match (self.kind, revision) {
            (_, None) => {}
            (Kind::Chart, Some(version)) => fetch["version"] = version.into(),
            (_, Some(range)) if is_range => fetch["semver"] = range.into(),
            (Kind::Git, Some(hash)) if self.commit().is_some() => fetch["commit"] = hash.to_lowercase().into(),
            (Kind::Git, Some(name)) => fetch["ref"] = name.into(),
            (Kind::Oci, Some(digest)) if digest.starts_with("sha256:") => fetch["digest"] = digest.into(),
            (Kind::Oci, Some(tag)) => fetch["tag"] = tag.replace('+', "_").into(),
        }
        fetch["secretName"] = json!(access.secret_name);
        if access.is_plain_http && self.kind != Kind::Git {
            fetch["plainHttp"] = true.into();
        }
        json!({"name": name, field: fetch})
    }

    fn chart_repository(&self) -> String {
        let url = self.url.trim_end_matches('/');
        if url.starts_with("oci://") {
            // With the scheme, the address is that of the chart itself.
            url.strip_suffix(&format!("/{}", self.chart)).unwrap_or(url).to_owned()
        } else if url.contains("://") {
            self.url.clone()
        } else {
            format!("oci://{url}")
        }
    }
}
