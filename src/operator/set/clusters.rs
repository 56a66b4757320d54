//! The namespaces of each cluster of a set that selects both. A cluster that cannot be listed is never read as empty.

use std::collections::{BTreeMap, HashMap};

use tokio::time::Instant;

use super::child::Child;
use super::children::Children;
use super::env::Env;
use crate::api::set::{Labels, Member, Place, Selector};
use crate::api::{ClusterRef, Reason};
use crate::connection::Identity;
use crate::operator::access::{Listing, RemoteNamespaces};
use crate::operator::inputs::{Cut, Link};
use crate::operator::report::NotReady;

#[derive(Default)]
pub struct Clusters {
    by_name: HashMap<String, Cluster>,
    /// Those of an earlier spec, which keep their connections open until the next look.
    earlier: HashMap<String, Cluster>,
}

struct Cluster {
    link: Link,
    /// Only while the cluster is up.
    namespaces: Option<RemoteNamespaces>,
    is_listed: bool,
}

/// What a set's clusters have in them.
#[derive(Default)]
pub struct Found {
    pub members: Vec<Member>,
    /// The clusters whose trouble no release would show, or `None` while they have yet to answer.
    pub unlisted: Vec<(Member, Option<NotReady>)>,
}

impl Clusters {
    pub fn start_over(self) -> Self {
        Self { earlier: self.by_name, by_name: HashMap::new() }
    }

    /// It waits for none of them.
    pub async fn find(
        &mut self,
        env: &Env<'_>,
        selector: &Selector,
        clusters: &[Member],
        children: &Children,
    ) -> Found {
        let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
        for (key, child) in children.by_key.iter().filter(|(_, child)| !child.is_leaving()) {
            let place = Place::of(&child.release);
            if let Some(cluster) = place.cluster().filter(|_| place.key() == *key) {
                by_cluster.entry(cluster.to_owned()).or_default().push(child);
            }
        }
        let mut known = std::mem::take(&mut self.by_name);
        let mut found = Found::default();
        for member in clusters {
            let name = member.place.name();
            let mut cluster = known.remove(&name).unwrap_or_else(|| Cluster::new(env, &name));
            let children = by_cluster.remove(&name).unwrap_or_default();
            let listed = cluster.list(env, selector, member, &children).await;
            cluster.is_listed = listed.is_ok();
            self.by_name.insert(name, cluster);
            match listed {
                Ok(members) => found.members.extend(members),
                Err(obstacle) => {
                    found.members.extend(children.iter().map(|child| as_before(env, member, child)));
                    if children.is_empty() || obstacle.as_ref().is_some_and(|it| it.reason == Reason::Forbidden) {
                        found.unlisted.push((member.clone(), obstacle));
                    }
                }
            }
        }
        self.earlier.clear();
        found
    }

    pub fn are_all_listed(&self) -> bool {
        self.by_name.values().all(|cluster| cluster.is_listed)
    }

    /// Whether it is known that the namespace is gone, or being deleted.
    pub fn lacks(&self, cluster: &str, namespace: &str) -> bool {
        let cluster = self.by_name.get(cluster).filter(|cluster| cluster.is_listed);
        let listing = cluster.and_then(|cluster| Some(cluster.namespaces.as_ref()?.listing()));
        matches!(listing.as_deref(), Some(Listing::Listed(all)) if !all.contains_key(namespace))
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        self.by_name.values().flat_map(|cluster| cluster.link.timers())
    }
}

impl Cluster {
    fn new(env: &Env<'_>, name: &str) -> Self {
        let template = env.template();
        let cluster =
            ClusterRef { secret_name: name.to_owned(), ..template.cluster.as_deref().cloned().unwrap_or_default() };
        Self { link: Link::new(env.grant, cluster, template.service_account()), namespaces: None, is_listed: false }
    }

    async fn list(
        &mut self,
        env: &Env<'_>,
        selector: &Selector,
        cluster: &Member,
        children: &[&Child],
    ) -> Result<Vec<Member>, Option<NotReady>> {
        let before = self.namespaces.take();
        let (target, reached) = self.link.reach(env.grant).await.map_err(|cut| match cut {
            Cut::Connecting => None,
            cut => Some(cut.obstacle()),
        })?;
        let namespaces = before
            .filter(|namespaces| namespaces.is_of(&target))
            .unwrap_or_else(|| RemoteNamespaces::follow(target, selector, env.template().interval(), env.grant.wake()));
        let namespaces = self.namespaces.insert(namespaces);
        // Another cluster's namespaces say nothing about these releases, each of which asks for approval.
        if children.iter().any(|child| is_elsewhere(child, &reached.identity)) {
            return Err(None);
        }
        match &*namespaces.listing() {
            Listing::Pending => Err(None),
            Listing::Failed(error) => Err(Some(NotReady::from(error.clone()).context("cannot list its namespaces"))),
            Listing::Listed(all) => {
                let matching = all.iter().filter_map(|(name, labels)| Some((name, labels.clone()?)));
                Ok(matching.map(|(name, labels)| env.set.spec.member_in(cluster, name, labels)).collect())
            }
        }
    }
}

fn is_elsewhere(child: &Child, identity: &Identity) -> bool {
    let Some(own) = child.release.status.as_ref().and_then(|status| status.cluster.as_ref()) else { return false };
    match (&own.uid, &identity.uid) {
        (Some(one), Some(other)) => one != other,
        _ => own.server.to_string() != identity.server,
    }
}

/// A release stays in the wave that its namespace was last seen to be in.
fn as_before(env: &Env<'_>, cluster: &Member, child: &Child) -> Member {
    let last = env.set.spec.rollout.all_waves().len() - 1;
    let labels = Labels { cluster: cluster.labels.cluster.clone(), ..Labels::default() };
    let member = Member::new(Place::of(&child.release), labels, child.wave().unwrap_or(last).min(last));
    Member { is_skipped: cluster.is_skipped, ..member }
}
