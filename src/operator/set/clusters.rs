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
}

struct Cluster {
    link: Link,
    /// Only while the cluster is up.
    namespaces: Option<RemoteNamespaces>,
    is_listed: bool,
}

enum Unlisted {
    /// It has yet to answer for the first time.
    Pending,
    Failed(NotReady),
}

/// What a set's clusters have in them.
#[derive(Default)]
pub struct Found {
    pub members: Vec<Member>,
    pub failed: Vec<(Member, NotReady)>,
    /// Some members are known only by their releases, and may be in other waves by now.
    pub is_pending: bool,
}

impl Clusters {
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
                Err(Unlisted::Failed(obstacle)) => found.failed.push((member.clone(), obstacle)),
                Err(Unlisted::Pending) => {
                    found.members.extend(children.iter().map(|child| as_before(env, member, child)));
                    found.is_pending |= !member.is_skipped;
                }
            }
        }
        found
    }

    pub fn are_all_listed(&self) -> bool {
        self.by_name.values().all(|cluster| cluster.is_listed)
    }

    /// Whether the namespace is there, and not being deleted. `None` if the cluster matches and could not be listed.
    pub fn may_have(&self, cluster: &str, namespace: &str) -> Option<bool> {
        let Some(cluster) = self.by_name.get(cluster) else { return Some(true) };
        match &*cluster.namespaces.as_ref().filter(|_| cluster.is_listed)?.listing() {
            Listing::Listed(all) => Some(all.contains_key(namespace)),
            Listing::Pending | Listing::Failed(_) => None,
        }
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
    ) -> Result<Vec<Member>, Unlisted> {
        let before = self.namespaces.take();
        let (target, reached) = self.link.reach(env.grant).await.map_err(|cut| match cut {
            Cut::Connecting => Unlisted::Pending,
            cut => Unlisted::Failed(cut.obstacle()),
        })?;
        let namespaces = before
            .filter(|namespaces| namespaces.is_of(&target))
            .unwrap_or_else(|| RemoteNamespaces::follow(target, selector, env.template().interval(), env.grant.wake()));
        let namespaces = self.namespaces.insert(namespaces);
        // Another cluster's namespaces say nothing about these releases.
        if children.iter().any(|child| is_elsewhere(child, &reached.identity)) {
            let message = "its Secret leads to another cluster; point it back, or approve the move of each release";
            return Err(Unlisted::Failed(NotReady::new(Reason::ClusterChanged, message)));
        }
        match &*namespaces.listing() {
            Listing::Pending => Err(Unlisted::Pending),
            Listing::Failed(error) => {
                Err(Unlisted::Failed(NotReady::from(error.clone()).context("cannot list its namespaces")))
            }
            Listing::Listed(all) => {
                let matching = all.iter().filter_map(|(name, labels)| Some((name, labels.clone()?)));
                Ok(matching.map(|(name, labels)| env.set.spec.member_in(cluster, name, labels)).collect())
            }
        }
    }
}

fn is_elsewhere(child: &Child, identity: &Identity) -> bool {
    if child.condition("Ready").is_some_and(|ready| ready.reason == Reason::ClusterChanged.to_string()) {
        return true;
    }
    let Some(own) = child.release.status.as_ref().and_then(|status| status.cluster.as_ref()) else { return false };
    match (&own.uid, &identity.uid) {
        (Some(one), Some(other)) => one != other,
        _ => own.server.to_string() != identity.server,
    }
}

/// In the wave that its namespace was last seen to be in.
fn as_before(env: &Env<'_>, cluster: &Member, child: &Child) -> Member {
    let last = env.set.spec.rollout.all_waves().len() - 1;
    let labels = Labels { cluster: cluster.labels.cluster.clone(), ..Labels::default() };
    let member = Member::new(Place::of(&child.release), labels, child.wave().unwrap_or(last).min(last));
    Member { is_skipped: cluster.is_skipped, ..member }
}
