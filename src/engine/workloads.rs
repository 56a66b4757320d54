//! The kinds that hold a pod: the built-in ones, those that a release declares, and the common custom ones.

use super::spec::KindPath;
use crate::k8s::{ObjectId, WORKLOADS};
use crate::yaml::{Diagnostic, Node, Path, Result, Segment};

/// Custom kinds that run for long and replace their pods when `spec.template` changes.
const COMMON: [(&str, &str); 7] = [
    ("argoproj.io", "Rollout"),
    ("apps.openshift.io", "DeploymentConfig"),
    ("serving.knative.dev", "Service"),
    ("serving.knative.dev", "Configuration"),
    ("apps.kruise.io", "CloneSet"),
    ("apps.kruise.io", "StatefulSet"),
    ("apps.kruise.io", "DaemonSet"),
];

pub struct Workloads(pub Vec<PodHolder>);

pub struct PodHolder {
    pub group: String,
    pub kind: String,
    /// Leads to the pod's `metadata` and `spec`.
    pub template: Vec<String>,
    /// Whether the template may change once the object exists.
    pub is_mutable: bool,
    /// Nobody has asked for this kind to be looked at, so what is found in it fails no release.
    pub is_advisory: bool,
}

impl Workloads {
    pub fn new(custom: &[KindPath]) -> Result<Self> {
        let built_in = WORKLOADS.iter().map(|own| {
            let template = own.template.iter().map(|key| (*key).to_owned()).collect();
            let (group, kind) = (own.group.into(), own.kind.into());
            Ok(PodHolder { group, kind, template, is_mutable: own.is_mutable, is_advisory: false })
        });
        let is_declared = |group: &str, kind: &str| custom.iter().any(|own| own.group == group && own.kind == kind);
        let common = COMMON.into_iter().filter(|(group, kind)| !is_declared(group, kind)).map(|(group, kind)| {
            let template = vec!["spec".to_owned(), "template".to_owned()];
            Ok(PodHolder { group: group.into(), kind: kind.into(), template, is_mutable: true, is_advisory: true })
        });
        let custom = custom.iter().map(|KindPath { group, kind, path }| {
            let parsed: Path = path.parse().map_err(|error: Diagnostic| error.context("checksums.workloads"))?;
            let keys = parsed
                .keys()
                .ok_or_else(|| Diagnostic::error(format!("checksums.workloads: `{path}` leads into a list")))?;
            let template = keys.into_iter().map(str::to_owned).collect();
            Ok(PodHolder { group: group.clone(), kind: kind.clone(), template, is_mutable: true, is_advisory: false })
        });
        built_in.chain(custom).chain(common).collect::<Result<_>>().map(Self)
    }

    pub fn of(&self, id: &ObjectId) -> Option<&PodHolder> {
        self.0.iter().find(|holder| holder.kind == id.kind && holder.group == id.group)
    }

    pub fn is_advisory(&self, id: &ObjectId) -> bool {
        self.of(id).is_some_and(|holder| holder.is_advisory)
    }
}

impl PodHolder {
    pub fn template<'a>(&self, object: &'a Node) -> Option<&'a Node> {
        self.template.iter().try_fold(object, |node, key| node.get(key))
    }

    pub fn template_mut<'a>(&self, object: &'a mut Node) -> Option<&'a mut Node> {
        self.template.iter().try_fold(object, |node, key| node.get_mut(key))
    }

    pub fn pod_spec<'a>(&self, object: &'a Node) -> Option<&'a Node> {
        self.template(object)?.get("spec")
    }

    pub fn path_to_spec(&self) -> Vec<Segment> {
        self.template.iter().cloned().chain(["spec".to_owned()]).map(Segment::Key).collect()
    }
}
