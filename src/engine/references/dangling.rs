//! Finds references to things that are neither in the release nor in the cluster.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::linker::Linker;
use super::made::Made;
use super::rules::Site;
use super::table::Trait;
use crate::engine::cluster::{Cluster, Found};
use crate::engine::object::{Draft, MAX_REPORTED, fail_with};
use crate::engine::spec::Dangling;
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Origin, Result};

pub(super) struct Reference<'a> {
    pub from: &'a ObjectId,
    pub target: ObjectId,
    /// Whether the target is one of the release's objects.
    pub is_held: bool,
    /// Whether something outside the release has to provide it.
    pub is_required: bool,
    /// Whether deleting the target could break the referrer.
    is_needed: bool,
    is_advisory: bool,
    pub origin: Origin,
}

pub struct Outside {
    /// Each target, with one object that needs it.
    pub needed: Vec<(ObjectId, ObjectId)>,
    pub warnings: Vec<Diagnostic>,
}

impl Linker<'_> {
    pub(super) fn references<'a>(&self, objects: &'a [Draft]) -> Vec<Reference<'a>> {
        let sites = |object: &'a Draft| {
            self.rules.sites(&object.id, &object.root).into_iter().map(move |site| (&object.id, site))
        };
        let sites: Vec<_> = objects.iter().flat_map(sites).collect();
        let implied = Made::by(objects);
        let made = sites.iter().filter(|(id, site)| {
            site.rule.has(Trait::Makes)
                && !(id.kind == "ExternalSecret" && site.name == id.name && implied.is_retargeted(&id.namespace, site))
        });
        let made: HashSet<_> = made.map(|(id, site)| (&site.kind, &id.namespace, &site.name)).collect();
        let mut by_name: HashMap<_, Vec<_>> = HashMap::with_capacity(objects.len());
        for Draft { id, .. } in objects {
            by_name.entry((id.kind.as_str(), id.namespace.as_str(), id.name.as_str())).or_default().push(id);
        }
        let reference = |(from, site): &(&'a ObjectId, Site<'_>)| {
            let target = target_of(from, site);
            let namesakes =
                [target.namespace.as_str(), ""].map(|namespace| by_name.get(&(&*site.kind, namespace, &*site.name)));
            let mut namesakes = namesakes.into_iter().flatten().flatten();
            let held = namesakes
                .find(|id| site.group.as_ref().is_none_or(|wanted| id.group == *wanted))
                .map(|id| (*id).clone());
            let is_made = || {
                site.rule.has(Trait::Makes)
                    || made.contains(&(&site.kind, &target.namespace, &site.name))
                    || implied.includes(from, site, &target.namespace)
            };
            let is_required = held.is_none() && !site.is_optional && !is_made();
            Reference {
                from,
                is_held: held.is_some(),
                is_required,
                is_needed: site.is_needed(),
                is_advisory: site.rule.has(Trait::Advisory) || implied.is_retargeted(&target.namespace, site),
                target: held.unwrap_or_else(|| target.clone()),
                origin: site.origin.clone(),
            }
        };
        sites.iter().map(reference).collect()
    }

    /// What the objects refer to outside the release. Dangling references are warnings, or fail it.
    pub fn outside(
        &self,
        objects: &[Draft],
        ignored: &[(ObjectId, String)],
        policy: Dangling,
        cluster: &dyn Cluster,
    ) -> Result<Outside> {
        let ignored: HashSet<_> = ignored.iter().map(|(id, _)| id).collect();
        let mut needed = BTreeMap::new();
        let mut answers = HashMap::new();
        let mut reported = HashSet::new();
        let mut problems = Vec::new();
        let mut advice = Vec::new();
        for reference in self.references(objects) {
            let Reference { from: referrer, target, is_required, is_needed, is_held, is_advisory, origin } = reference;
            let problems = if is_advisory { &mut advice } else { &mut problems };
            if is_needed && !is_held {
                needed.entry(target.clone()).or_insert_with(|| referrer.clone());
            }
            if !is_required || problems.len() == MAX_REPORTED {
                continue;
            }
            let answer = match answers.entry(target.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(vacant) => vacant.insert(cluster.find(&target, false)?),
            };
            let whereabouts = match answer {
                Found::Present(_) => continue,
                Found::Leaving | Found::Unchecked if ignored.contains(&target) => continue,
                // What is cluster-wide is seldom a release's own.
                Found::Unchecked if is_advisory && target.namespace.is_empty() => continue,
                Found::Leaving => "has left the release, and is to be pruned".to_owned(),
                Found::Absent => "is neither in the release nor in the cluster".to_owned(),
                Found::Unchecked => "is not in the release; the cluster was not checked".to_owned(),
                // Tenants often name what they may not read, such as a shared Gateway.
                Found::Forbidden(_) if policy == Dangling::Warn || is_advisory => continue,
                Found::Forbidden(reason) => format!("is not in the release, and could not be looked up: {reason}"),
            };
            if !reported.insert((referrer, target.clone())) {
                continue;
            }
            if referrer.kind == "ClusterRoleBinding" && target.kind == "ServiceAccount" && target.namespace.is_empty() {
                let message = format!("{referrer}: the ServiceAccount {} needs a namespace", target.name);
                let namespace = self.target_namespace;
                problems.push(Diagnostic::warning(message).at(&origin).help(format!("add `namespace: {namespace}`")));
            } else {
                let warning = Diagnostic::warning(format!("{referrer} refers to {target}, which {whereabouts}"));
                problems.push(with_likely_target(warning.at(&origin), &target, objects));
            }
        }
        if policy == Dangling::Fail {
            fail_with(problems.drain(..).map(Diagnostic::into_error))?;
        }
        problems.append(&mut advice);
        Ok(Outside { needed: needed.into_iter().collect(), warnings: problems })
    }
}

fn with_likely_target(warning: Diagnostic, target: &ObjectId, objects: &[Draft]) -> Diagnostic {
    let of_kind = objects.iter().map(|object| &object.id).filter(|id| id.kind == target.kind);
    match of_kind.clone().find(|id| id.name == target.name && id.namespace != target.namespace) {
        Some(namesake) => warning.help(format!("the release has it in the namespace {}", namesake.namespace)),
        None => warning.suggest(&target.name, of_kind.map(|id| &id.name)),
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
        if has_namespace { site.namespace.as_deref().unwrap_or(&referrer.namespace).to_owned() } else { String::new() };
    ObjectId::new(group, &site.kind, &namespace, &site.name)
}
