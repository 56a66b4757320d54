//! What each tool does with the objects that it applies, and how it is stopped.

use serde_json::Value;

use crate::k8s::ObjectId;

/// What the tools add to every object, to know it again.
pub const TRACKING: [&str; 7] = [
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    "argocd.argoproj.io/tracking-id",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tool {
    Flux,
    ArgoCd,
    KappController,
}

impl Tool {
    /// The tool that acts on this object.
    pub fn of(id: &ObjectId) -> Option<Self> {
        match (&*id.group, &*id.kind) {
            ("argoproj.io", "Application" | "ApplicationSet" | "AppProject") => Some(Self::ArgoCd),
            ("kappctrl.k14s.io" | "packaging.carvel.dev", _) => Some(Self::KappController),
            ("fluxcd.controlplane.io", _) => Some(Self::Flux),
            (group, _) => group.ends_with(".fluxcd.io").then_some(Self::Flux),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Flux => "Flux",
            Self::ArgoCd => "Argo CD",
            Self::KappController => "kapp-controller",
        }
    }

    /// A merge patch after which it leaves a resource's objects alone, even when the resource is deleted.
    pub fn stopping_patch(self) -> &'static str {
        match self {
            Self::Flux => r#"{"spec":{"suspend":true}}"#,
            Self::ArgoCd => r#"{"metadata":{"finalizers":null},"spec":{"syncPolicy":null}}"#,
            Self::KappController => r#"{"spec":{"paused":true,"noopDelete":true}}"#,
        }
    }
}

/// How the marks start by which the objects of this resource are spared. Each tool heeds only its own.
pub fn mark_prefix(resource: &ObjectId) -> &'static str {
    match Tool::of(resource) {
        Some(Tool::Flux) if resource.kind == "HelmRelease" => "helm.sh/",
        Some(Tool::Flux) | None => "kustomize.toolkit.fluxcd.io/",
        Some(Tool::ArgoCd) => "argocd.argoproj.io/",
        Some(Tool::KappController) => "kapp.k14s.io/",
    }
}

/// The objects that a live resource of Flux or Argo CD says that it has applied.
pub fn inventory(live: &Value) -> Vec<ObjectId> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let of_flux = items(&live["status"]["inventory"]["entries"]).into_iter().filter_map(|entry| {
        // The name of a role can have colons, which are written as two underscores.
        let (namespace, rest) = entry["id"].as_str()?.split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        Some(ObjectId::new(group, kind, namespace, &name.replace("__", ":")))
    });
    let of_argo = items(&live["status"]["resources"]).into_iter().filter(|entry| entry["hook"] != true).map(|entry| {
        let [group, kind, namespace, name] =
            ["group", "kind", "namespace", "name"].map(|field| entry[field].as_str().unwrap_or_default());
        ObjectId::new(group, kind, namespace, name)
    });
    of_flux.chain(of_argo).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_inventory_of_flux_is_read_with_its_empty_parts_and_its_colons() {
        let ids = ["shop_web__Service", "_system__web_rbac.authorization.k8s.io_ClusterRole"];
        let live = json!({"status": {"inventory": {"entries": ids.map(|id| json!({"id": id}))}}});
        let role = ObjectId::new("rbac.authorization.k8s.io", "ClusterRole", "", "system:web");
        assert_eq!(inventory(&live), [ObjectId::new("", "Service", "shop", "web"), role]);
    }
}
