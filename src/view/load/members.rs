//! Finds the namespaces or the clusters of a set, and resolves the release of each.

use std::collections::BTreeMap;

use super::options::Options;
use super::surroundings::Surroundings;
use crate::api::TemplateReleaseSet;
use crate::api::set::{Member, Place};
use crate::engine::Key;
use crate::fetch::{self, Fetcher, Pins, Resolved, Tenant};
use crate::yaml::{Diagnostic, Result};

/// Kubernetes gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// In the order of the waves.
pub async fn find(set: &TemplateReleaseSet, surroundings: &Surroundings, options: &Options) -> Result<Vec<Member>> {
    let is_fleet = set.spec.is_fleet();
    let mut by_name = match is_fleet {
        true => surroundings.secrets(set.metadata.namespace.as_deref().unwrap_or_default()).await?,
        false => surroundings.namespaces().await?,
    };
    for (name, meta) in by_name.iter_mut().filter(|_| !is_fleet) {
        meta.labels.get_or_insert_default().insert(NAME_LABEL.to_owned(), name.clone());
    }
    let members = set.members(&by_name.values().cloned().collect::<Vec<_>>());
    if let Some(name) = &options.member {
        return Ok(vec![named(members, set.spec.place(name), by_name.contains_key(name))?]);
    }
    if surroundings.has_cluster() {
        let size = |wave| members.iter().filter(|member| member.wave == wave).count();
        let sizes: Vec<_> = (0..=set.spec.rollout.waves.len()).map(size).collect();
        if let Some(message) = set.spec.rollout.empty_waves(&sizes) {
            let warning = Diagnostic::warning(message).help("check the selector: an empty wave passes at once");
            options.on_progress.warn(warning);
        }
    } else if members.is_empty() {
        let kind = if is_fleet { "Secret" } else { "Namespace" };
        return Err(Diagnostic::error(format!("the set matches no {kind} in its file"))
            .help("name one with --for, or take the cluster's with --live"));
    }
    Ok(members)
}

/// A place of which nothing is known is taken to be a member.
fn named(members: Vec<Member>, place: Place, is_known: bool) -> Result<Member> {
    if let Some(member) = members.into_iter().find(|member| member.place == place) {
        return Ok(member);
    }
    if is_known {
        return Err(Diagnostic::error(format!("--for: the set does not match the {place}")));
    }
    let labels = match &place {
        Place::Namespace(name) => BTreeMap::from([(NAME_LABEL.to_owned(), name.clone())]),
        Place::Cluster(_) => BTreeMap::new(),
    };
    Ok(Member::new(place, labels, 0))
}

pub async fn resolve(
    set: &TemplateReleaseSet,
    Member { place, labels, .. }: &Member,
    surroundings: &Surroundings,
    fetcher: &Fetcher,
    pins: &Pins,
) -> Result<Resolved, fetch::Error> {
    let blueprint = &set.spec.blueprint;
    let overrides = match &blueprint.overrides {
        Some(own) => {
            surroundings.read("ConfigMap", place.name(), &own.config_map.name).await.map_err(fetch::Error::Values)?
        }
        None => None,
    };
    let set_namespace = set.metadata.namespace.as_deref().unwrap_or_default();
    let set_name = set.metadata.name.as_deref().unwrap_or_default();
    let tenant = Tenant { blueprint, set_namespace, set_name, place, labels: Some(labels), overrides };
    fetch::resolve_member(tenant, surroundings, fetcher, &Key::offline(), pins).await
}
