//! The questions that a render may put to the cluster, and their answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::files::Lookup;
use crate::k8s::{ObjectId, Scope};
use crate::yaml::Result;

/// How much one render may look up, as JSON.
pub const MAX_LOOKUP_BYTES: usize = 16 << 20;

/// What the engine may ask about the cluster. It asks only when the answer matters, and once.
pub trait Cluster {
    /// For a kind that is neither built in nor defined by the release. `None` if the cluster does not serve it.
    fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>>;

    /// For a template that loads `@trel:release`.
    fn namespace(&self, name: &str) -> Result<Namespace>;

    /// For a chart.
    fn capabilities(&self) -> Result<Capabilities>;

    /// An object that the release refers to and does not hold. With `read`, its content too.
    fn find(&self, id: &ObjectId, read: bool) -> Result<Found>;

    /// For a chart's `lookup`: an object, or a list.
    fn look_up(&self, lookup: &Lookup) -> Result<Found>;

    /// One of the rendered objects, as it is now. It is no input of the render.
    fn live(&self, api_version: &str, id: &ObjectId) -> Result<Found>;

    /// What helm has stored about a release of this name.
    fn helm_record(&self, namespace: &str, name: &str) -> Result<HelmRecord>;
}

/// Where there is no cluster to ask.
pub struct Offline;

impl Cluster for Offline {
    fn scope(&self, _: &str, _: &str) -> Result<Option<Scope>> {
        Ok(None)
    }

    fn namespace(&self, _: &str) -> Result<Namespace> {
        Ok(Namespace::Read { labels: BTreeMap::new(), annotations: BTreeMap::new() })
    }

    fn capabilities(&self) -> Result<Capabilities> {
        Ok(Capabilities::default())
    }

    fn find(&self, _: &ObjectId, _: bool) -> Result<Found> {
        Ok(Found::Unchecked)
    }

    fn look_up(&self, _: &Lookup) -> Result<Found> {
        Ok(Found::Unchecked)
    }

    fn live(&self, _: &str, _: &ObjectId) -> Result<Found> {
        Ok(Found::Unchecked)
    }

    fn helm_record(&self, _: &str, _: &str) -> Result<HelmRecord> {
        Ok(HelmRecord::Absent)
    }
}

/// What a chart sees as `.Capabilities`. The default leaves it to helm.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Capabilities {
    pub kube_version: Option<String>,
    /// Each served `group/version`, and each `group/version/Kind`.
    pub api_versions: Vec<String>,
    /// Whether a cluster said so. If not, helm adds the APIs that it was built with.
    pub is_exact: bool,
    /// As the API server spells it, such as `34+`.
    pub minor_version: Option<String>,
    /// `group/version/Kind` of the subresources, which helm counts too.
    pub subresources: Vec<String>,
    /// The kinds of the objects that stand in for a cluster's.
    pub given_kinds: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HelmRecord {
    /// With the number of its last revision.
    Installed(u32),
    Absent,
    Forbidden,
}

/// It can hold secrets, so it cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub enum Found {
    /// With its JSON, if that was asked for.
    Present(Option<String>),
    /// It is there only because the release has yet to prune it. Never the answer to a read.
    Leaving,
    Absent,
    /// The release may not read it, for this reason.
    Forbidden(String),
    /// There is no cluster.
    Unchecked,
}

impl Found {
    pub fn into_json(self) -> Option<String> {
        if let Self::Present(json) = self { json } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Namespace {
    /// Both are empty for a namespace that does not exist yet.
    Read { labels: BTreeMap<String, String>, annotations: BTreeMap<String, String> },
    /// The release may not read it, for this reason. That fails only a template that uses its labels or annotations.
    Forbidden(String),
}
