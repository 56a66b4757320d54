//! Resources of two kinds can share a name, and releases cannot.

use std::collections::HashSet;

use kube::ResourceExt;

use crate::api::TemplateRelease;
use crate::engine::Renderer;
use crate::k8s::ObjectId;

const MAX_HELM_NAME: usize = 53;

/// The ServiceAccount of a release whose resource was applied with its tool's own rights.
pub fn deployer(name: &str) -> String {
    format!("{name}-deployer")
}

/// A name for the release of each resource. A chart keeps its own, and so does a resource that is a release already.
pub fn unique_names(resources: &[ObjectId]) -> Vec<String> {
    let yields = |id: &ObjectId| matches!(&*id.kind, "Kustomization" | "Folder");
    let mut order: Vec<_> = (0..resources.len()).collect();
    order.sort_by_key(|index| (resources[*index].group != "trel.dev", yields(&resources[*index])));
    let written: HashSet<_> = resources.iter().map(|id| (&id.namespace, id.name.to_string())).collect();
    let mut taken = HashSet::new();
    let mut names = vec![String::new(); resources.len()];
    for index in order {
        let id = &resources[index];
        let stem = if yields(id) { format!("{}-manifests", id.name) } else { id.name.to_string() };
        let others = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
        let others = others.filter(|name| !written.contains(&(&id.namespace, name.clone())));
        let mut candidates = std::iter::once(id.name.to_string()).chain(others);
        names[index] = candidates.find(|name| !taken.contains(&(&id.namespace, name.clone()))).unwrap_or_default();
        taken.insert((&id.namespace, names[index].clone()));
    }
    names
}

/// Its charts are still told the old name, since their objects are named after it.
pub fn rename(release: &mut TemplateRelease, name: &str) {
    let old = release.name_any();
    if old == name {
        return;
    }
    release.metadata.name = Some(name.to_owned());
    if release.spec.service_account_name == Some(deployer(&old)) {
        release.spec.service_account_name = Some(deployer(name));
    }
    for source in &mut release.spec.sources {
        if source.renderer != Some(Renderer::Flux) && old.len() <= MAX_HELM_NAME {
            source.release_name.get_or_insert_with(|| old.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kustomization_gives_way_and_takes_no_other_s_name() {
        let id = |kind, namespace, name| ObjectId::new("a.io", kind, namespace, name);
        let resources = [
            id("Kustomization", "shop", "web"),
            id("HelmRelease", "shop", "web"),
            id("Kustomization", "shop", "web-manifests"),
            id("Kustomization", "other", "web"),
            id("Application", "shop", "web"),
        ];
        assert_eq!(unique_names(&resources), ["web-manifests-2", "web", "web-manifests", "web", "web-2"]);
    }
}
