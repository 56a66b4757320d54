//! Finds references to things that are neither in the release nor in the cluster.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::Linker;
use super::rules::Site;
use super::table::Trait;
use crate::engine::object::{Draft, fail_with};
use crate::engine::spec::Dangling;
use crate::engine::{Cluster, Found};
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Result};

/// More would not be read, and each costs a search for a likely name.
const MOST_REPORTED: usize = 50;

/// By kind and the start of the name: what Kubernetes itself provides, and subjects that are not objects.
const PROVIDED: [(&str, &[&str]); 6] = [
    ("ServiceAccount", &["default"]),
    ("ConfigMap", &["kube-root-ca.crt"]),
    ("ClusterRole", &["admin", "edit", "view", "cluster-admin", "system:*"]),
    ("PriorityClass", &["system-*"]),
    ("User", &["*"]),
    ("Group", &["*"]),
];

fn is_provided(site: &Site<'_>) -> bool {
    let names = PROVIDED.iter().filter(|(kind, _)| *kind == site.kind).flat_map(|(_, names)| *names);
    names
        .into_iter()
        .any(|name| name.strip_suffix('*').map_or(*name == site.name, |start| site.name.starts_with(start)))
}

impl Linker<'_> {
    /// Returns them as warnings, or fails with them.
    pub fn dangling(&self, objects: &[Draft], policy: Dangling, cluster: &dyn Cluster) -> Result<Vec<Diagnostic>> {
        let sites: Vec<_> = objects
            .iter()
            .flat_map(|object| {
                self.rules.sites(&object.id, &object.root).into_iter().map(move |site| (&object.id, site))
            })
            .collect();
        let made = sites
            .iter()
            .filter(|(_, site)| site.rule.has(Trait::Makes))
            .map(|(id, site)| (site.kind.as_str(), id.namespace.as_str(), site.name.as_str()));
        let mut groups: HashMap<_, Vec<Option<&str>>> = made.map(|key| (key, vec![None])).collect();
        for Draft { id, .. } in objects {
            groups.entry((&id.kind, &id.namespace, &id.name)).or_default().push(Some(&id.group));
        }
        let (mut answers, mut reported, mut problems) = (HashMap::new(), HashSet::new(), Vec::new());
        for (referrer, site) in
            sites.iter().filter(|(_, site)| !site.is_optional && !site.rule.has(Trait::Makes) && !is_provided(site))
        {
            let target = target_of(referrer, site);
            let mut present = [target.namespace.as_str(), ""]
                .into_iter()
                .filter_map(|namespace| groups.get(&(&site.kind, namespace, &site.name)))
                .flatten();
            if present.any(|group| group.zip(site.group.as_deref()).is_none_or(|(own, wanted)| own == wanted))
                || problems.len() == MOST_REPORTED
            {
                continue;
            }
            let answer = match answers.entry(target.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(vacant) => vacant.insert(cluster.find(&target, false)?),
            };
            let whereabouts = match answer {
                Found::Present(_) => continue,
                Found::Absent => "is neither in the release nor in the cluster".to_owned(),
                Found::Unchecked => "is not in the release; the cluster was not checked".to_owned(),
                // Tenants often name what they may not read, such as a shared Gateway.
                Found::Forbidden(_) if policy == Dangling::Warn => continue,
                Found::Forbidden(reason) => format!("is not in the release, and could not be looked up: {reason}"),
            };
            if reported.insert((*referrer, target.clone())) {
                let of_kind = objects.iter().filter(|object| object.id.kind == site.kind).map(|object| &object.id.name);
                problems.push(
                    Diagnostic::warning(format!("{referrer} refers to {target}, which {whereabouts}"))
                        .at(&site.origin)
                        .suggest(&site.name, of_kind),
                );
            }
        }
        match policy {
            Dangling::Warn => Ok(problems),
            Dangling::Fail => fail_with(problems.into_iter().map(Diagnostic::into_error)).map(|()| Vec::new()),
        }
    }
}

fn target_of(referrer: &ObjectId, site: &Site<'_>) -> ObjectId {
    // A rule that names no group means a built-in kind if there is one, and else one of the referrer's own group.
    let built_in = || {
        ["", "apps", "batch", "rbac.authorization.k8s.io", "networking.k8s.io"]
            .into_iter()
            .find(|group| Scope::of_built_in(group, &site.kind).is_some())
    };
    let group = site.group.as_deref().or_else(built_in).unwrap_or(&referrer.group);
    let has_namespace =
        Scope::of_built_in(group, &site.kind).or(Scope::of_well_known(group, &site.kind)) != Some(Scope::Cluster);
    let namespace =
        if has_namespace { site.namespace.as_ref().unwrap_or(&referrer.namespace).clone() } else { String::new() };
    ObjectId { group: group.to_owned(), kind: site.kind.clone(), namespace, name: site.name.clone() }
}
