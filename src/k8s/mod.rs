//! What trel knows about Kubernetes without asking a cluster, as tables that the engine and the dialects share.

mod hook;
mod marks;
mod pods;
mod quantity;
mod removed;
mod schema;
mod scope;
mod selector;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use smol_str::SmolStr;

pub use hook::{
    ARGO_DELETE_POLICY, ARGO_HOOK, ARGO_WAVE, HELM_HOOK, Hook, HookEvent, NAME_PLACEHOLDER, Occasion, Phase,
    parse_weight, runs_to_an_end,
};
pub use marks::{Wish, find_mark, keeps_ciphertext, mark_names, unhonoured};
pub use pods::{POD_REFERENCES, PodReference, Reads, WORKLOADS, Workload, rolls_out};
pub use quantity::Quantity;
pub use removed::Removal;
pub use schema::{Fields, SCHEMA_MINOR, built_in_kinds, fields_of};
pub use scope::Scope;
pub use selector::LabelSelector;
use serde::{Deserialize, Serialize};

use crate::yaml::Node;

/// With [`IF_MISSING`], a Namespace is created and then left alone, and belongs to no release.
pub const CREATE: &str = "trel.dev/create";
pub const IF_MISSING: &str = "if-missing";

/// A name as RFC 1123 allows it for one label, which is what namespaces and sources have.
pub const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

/// The name of most objects. It cannot hold a `/`, so it cannot redirect a request.
pub const DNS_SUBDOMAIN: &str = "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

/// The API server's replies nest an object's fields up to seven levels deeper, and the JSON parser stops at 128.
pub const MAX_DEPTH: usize = 120;

const SHORT_NAMES: [(&str, &str); 16] = [
    ("cj", "CronJob"),
    ("cm", "ConfigMap"),
    ("crd", "CustomResourceDefinition"),
    ("deploy", "Deployment"),
    ("ds", "DaemonSet"),
    ("hpa", "HorizontalPodAutoscaler"),
    ("ing", "Ingress"),
    ("netpol", "NetworkPolicy"),
    ("ns", "Namespace"),
    ("pdb", "PodDisruptionBudget"),
    ("po", "Pod"),
    ("pvc", "PersistentVolumeClaim"),
    ("quota", "ResourceQuota"),
    ("sa", "ServiceAccount"),
    ("sts", "StatefulSet"),
    ("svc", "Service"),
];

/// The annotations in which other tools keep a copy of the object, or of its token. On a Secret they hold its data.
pub const COPY_ANNOTATIONS: [&str; 5] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
    "banzaicloud.com/last-applied",
    "openshift.io/token-secret.value",
];

/// The name of a kind's resource. It is right for every built-in kind, and for most others.
pub fn likely_plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if kind == "endpoints" => kind,
        None if ["s", "x", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => kind + "es",
        None => kind + "s",
    }
}

/// What makes an object the same object. It has no version: one object is served under several.
///
/// Clones share their text, since the inventory, the watches and what was seen are all keyed by it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ObjectId(Arc<ObjectIdFields>);

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
pub struct ObjectIdFields {
    /// The API group, which is empty for the core group.
    #[cfg_attr(feature = "cli", schemars(with = "String"))]
    pub group: SmolStr,
    /// The kind.
    #[cfg_attr(feature = "cli", schemars(with = "String"))]
    pub kind: SmolStr,
    /// The namespace, which is empty for a cluster-scoped object.
    #[cfg_attr(feature = "cli", schemars(with = "String"))]
    pub namespace: SmolStr,
    /// The name.
    #[cfg_attr(feature = "cli", schemars(with = "String"))]
    pub name: SmolStr,
}

impl Deref for ObjectId {
    type Target = ObjectIdFields;

    fn deref(&self) -> &ObjectIdFields {
        &self.0
    }
}

impl ObjectId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let fields =
            ObjectIdFields { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() };
        Self(Arc::new(fields))
    }

    pub fn with_name(&self, name: &str) -> Self {
        Self::new(&self.group, &self.kind, &self.namespace, name)
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self::new(&self.group, &self.kind, namespace, &self.name)
    }

    pub fn is_secret(&self) -> bool {
        self.group.is_empty() && self.kind == "Secret"
    }

    /// Whether a person who writes this, as for kubectl, means its kind: `Deployment`, `deployments.apps` or `deploy`.
    pub fn is_of_kind(&self, written: &str) -> bool {
        let written = written.to_lowercase();
        let (kind, group) = written.split_once('.').map_or((&*written, None), |(kind, group)| (kind, Some(group)));
        let is_short = SHORT_NAMES.contains(&(kind, &self.kind));
        (is_short || kind == self.kind.to_lowercase() || kind == likely_plural(&self.kind))
            && group.is_none_or(|group| group == self.group)
    }
}

/// `Deployment shop/web`, or `Namespace shop`.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}

/// The group, which is empty for the core group, and the version.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The items of a `List`, or of a typed list such as `ConfigMapList`. `None` for any other document.
pub fn list_items(document: &Node) -> Option<&[Node]> {
    let kind = document.str_at(&["kind"]).filter(|kind| kind.ends_with("List"))?;
    match document.get("items") {
        Some(items) if items.is_null() || items.as_seq().is_some() => Some(items.items()),
        None if kind == "List" => Some(&[]),
        _ => None,
    }
}

/// How many levels of maps and lists it has.
pub fn depth(value: &serde_json::Value) -> usize {
    match value {
        serde_json::Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        serde_json::Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
