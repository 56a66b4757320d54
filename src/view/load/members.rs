//! Finds the namespaces or the clusters of a set, and resolves the release of each.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::options::Options;
use super::surroundings::Surroundings;
use crate::api::TemplateReleaseSet;
use crate::api::set::{Labels, Member, Selector};
use crate::engine::Key;
use crate::fetch::{self, Fetcher, Pins, Resolved, Tenant};
use crate::yaml::{Diagnostic, Result};

/// Kubernetes gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// In the order of the waves.
pub async fn find(set: &TemplateReleaseSet, surroundings: &Surroundings, options: &Options) -> Result<Vec<Member>> {
    let spec = &set.spec;
    let mut asked = options.member.iter().flat_map(|name| name.split('/'));
    let (asked, asked_within) = (asked.next(), asked.next());
    let by_name = match spec.is_fleet() {
        true => surroundings.secrets(set.metadata.namespace.as_deref().unwrap_or_default()).await?,
        false => namespaces(surroundings).await?,
    };
    let mut members = set.members(&by_name.values().cloned().collect::<Vec<_>>());
    if let Some(name) = asked {
        let namespace = if spec.is_fleet() { BTreeMap::new() } else { name_label(name) };
        let assumed = Member::new(spec.place(name), Labels { namespace, ..Labels::default() }, 0);
        members = vec![named(members, assumed, by_name.contains_key(name))?];
    }
    if let Some(selector) = spec.remote_namespace_selector() {
        for cluster in std::mem::take(&mut members) {
            let found = find_in(set, selector, &cluster, surroundings, asked_within).await;
            members.extend(found.map_err(|error| error.context(cluster.place.to_string()))?);
        }
        Member::sort(&mut members);
    } else if asked_within.is_some() {
        return Err(Diagnostic::error("--for: CLUSTER/NAMESPACE needs a set with both selectors"));
    }
    if asked.is_some() && !members.is_empty() {
        return Ok(members);
    }
    if surroundings.has_cluster() {
        let size = |wave| members.iter().filter(|member| member.wave == wave).count();
        let sizes: Vec<_> = (0..=set.spec.rollout.waves.len()).map(size).collect();
        if let Some(message) = set.spec.rollout.empty_waves(&sizes) {
            let warning = Diagnostic::warning(message).help("check the selector: an empty wave passes at once");
            options.on_progress.warn(warning);
        }
    } else if members.is_empty() {
        let kind = if spec.is_of_clusters() {
            "Secret"
        } else if spec.is_fleet() {
            "Secret and Namespace"
        } else {
            "Namespace"
        };
        return Err(Diagnostic::error(format!("the set matches no {kind} in its file"))
            .help("name one with --for, or take the cluster's with --live"));
    }
    Ok(members)
}

/// Without a cluster to ask, each has the Namespaces of the file.
async fn find_in(
    set: &TemplateReleaseSet,
    selector: &Selector,
    cluster: &Member,
    home: &Surroundings,
    asked: Option<&str>,
) -> Result<Vec<Member>> {
    let there = home.away(&set.release(&cluster.place)).await?;
    let by_name = namespaces(there.as_ref().unwrap_or(home)).await?;
    let matching = by_name.iter().filter_map(|(name, metadata)| Some((name, selector.select(metadata)?)));
    let members = matching.map(|(name, labels)| set.spec.member_in(cluster, name, labels)).collect();
    let Some(name) = asked else { return Ok(members) };
    Ok(vec![named(members, set.spec.member_in(cluster, name, name_label(name)), by_name.contains_key(name))?])
}

async fn namespaces(surroundings: &Surroundings) -> Result<BTreeMap<String, ObjectMeta>> {
    let mut by_name = surroundings.namespaces().await?;
    for (name, metadata) in &mut by_name {
        metadata.labels.get_or_insert_default().extend(name_label(name));
    }
    Ok(by_name)
}

fn name_label(namespace: &str) -> BTreeMap<String, String> {
    BTreeMap::from([(NAME_LABEL.to_owned(), namespace.to_owned())])
}

/// A place of which nothing is known is taken to be a member.
fn named(members: Vec<Member>, assumed: Member, is_known: bool) -> Result<Member> {
    match members.into_iter().find(|member| member.place == assumed.place) {
        Some(member) => Ok(member),
        None if is_known => Err(Diagnostic::error(format!("--for: the set does not match the {}", assumed.place))),
        None => Ok(assumed),
    }
}

/// `away` is what the member's cluster has, if that is another.
pub async fn resolve(
    set: &TemplateReleaseSet,
    Member { place, labels, .. }: &Member,
    (surroundings, away): (&Surroundings, Option<&Surroundings>),
    fetcher: &Fetcher,
    pins: &Pins,
) -> Result<Resolved, fetch::Error> {
    let blueprint = &set.spec.blueprint;
    let mut overrides = None;
    if let Some((own, namespace)) = blueprint.overrides.as_ref().zip(place.namespace()) {
        let read = away.unwrap_or(surroundings).read("ConfigMap", namespace, &own.config_map.name);
        overrides = read.await.map_err(fetch::Error::Values)?;
    }
    let set_namespace = set.metadata.namespace.as_deref().unwrap_or_default();
    let set_name = set.metadata.name.as_deref().unwrap_or_default();
    let tenant = Tenant { blueprint, set_namespace, set_name, place, labels: Some(labels), overrides };
    fetch::resolve_member(tenant, surroundings, fetcher, &Key::offline(), pins).await
}
