//! A set's namespaces or clusters, as its ServiceAccount lists them after each change.

use std::collections::HashSet;

use kube::ResourceExt;
use tokio::time::Instant;

use super::child::Child;
use super::children::Children;
use super::clusters::{Clusters, Found};
use super::env::Env;
use crate::api::set::{Member, Place};
use crate::api::{TemplateReleaseSet, annotation};
use crate::operator::access::{Grant, MemberWatch};
use crate::operator::report::NotReady;
use crate::operator::runtime::Retry;
use crate::state::set::State;

/// What one generation of a set's spec makes of the namespaces and the clusters.
pub struct Members {
    watch: MemberWatch,
    is_stale: bool,
    retry: Retry,
    /// The Namespaces or the Secrets that match.
    at_home: Vec<Member>,
    /// The keys of all those that were not being deleted, matching or not. It is kept true of those that have a release.
    living: HashSet<String>,
    clusters: Clusters,
    pub all: Vec<Member>,
    /// A cluster has yet to list its namespaces, so no release may be moved or removed.
    pub is_pending: bool,
    /// When a member last left.
    pub shrunk: Instant,
}

/// Why a release is no member's.
#[derive(Clone, Copy, PartialEq)]
pub enum Departure {
    Unmatched,
    NamespaceDeleted,
    SecretDeleted,
}

impl Members {
    pub fn new(grant: &Grant<TemplateReleaseSet>, set: &TemplateReleaseSet) -> Self {
        Self {
            watch: grant.watch_members(&set.spec),
            is_stale: true,
            retry: Retry::default(),
            at_home: Vec::new(),
            living: HashSet::new(),
            clusters: Clusters::default(),
            all: Vec::new(),
            is_pending: false,
            shrunk: Instant::now(),
        }
    }

    /// Starts over for a new spec or a request. The clusters stay listed unless that would come out differently.
    pub fn renew(&mut self, grant: &Grant<TemplateReleaseSet>, old: &TemplateReleaseSet, new: &TemplateReleaseSet) {
        let listed_by = |set: &TemplateReleaseSet| {
            let template = &set.spec.blueprint.template.spec;
            let asked = set.annotations().get(annotation::RECONCILE).cloned();
            (
                set.spec.namespace_selector.clone(),
                template.cluster.clone(),
                template.service_account_name.clone(),
                asked,
            )
        };
        let before = std::mem::replace(self, Self::new(grant, new));
        if listed_by(old) == listed_by(new) {
            self.clusters = before.clusters;
        }
    }

    /// After an error, nothing here may be acted on.
    pub async fn refresh(&mut self, env: &Env<'_>, children: &Children) -> Result<(), NotReady> {
        let spec = &env.set.spec;
        let is_remote = spec.remote_namespace_selector().is_some();
        let key = |name: &String| spec.place(name).key();
        let has_release = |name: &String| children.by_key.get(&key(name)).is_some_and(|child| !child.is_leaving());
        let change = self.watch.take();
        self.is_stale |= change.of_members || change.deleted.iter().any(|name| is_remote || has_release(name));
        if !self.is_stale {
            return Ok(());
        }
        let client = env.grant.client(env.template().service_account());
        let list = async {
            let (path, what) = match spec.is_fleet() {
                true => (format!("/api/v1/namespaces/{}/secrets", env.grant.name().namespace), "the clusters' Secrets"),
                false => ("/api/v1/namespaces".to_owned(), "namespaces"),
            };
            let listed = client.list_metadata(&path).await;
            listed.map_err(|error| NotReady::from(error).context(format!("cannot list {what}")))
        };
        let all = self.retry.run(list).await?;
        self.is_stale = false;
        let members = env.set.members(&all);
        if is_remote {
            self.at_home = members;
        } else {
            self.replace(members);
        }
        self.living = all
            .into_iter()
            .filter(|meta| meta.deletion_timestamp.is_none())
            .filter_map(|meta| meta.name.as_ref().map(key))
            .collect();
        Ok(())
    }

    /// Takes up the namespaces of the clusters, if those are the members. The releases must be up to date.
    pub async fn refresh_remote(&mut self, env: &Env<'_>, state: &State, children: &mut Children) {
        let Some(selector) = env.set.spec.remote_namespace_selector() else { return };
        let Found { mut members, failed, is_pending } =
            self.clusters.find(env, selector, &self.at_home, children).await;
        self.is_pending = is_pending;
        let mut stand_ins = Vec::new();
        for (cluster, obstacle) in failed {
            stand_ins.push((cluster.key.clone(), Child::standing_in(env, &cluster, &obstacle)));
            members.push(cluster);
        }
        children.set_stand_ins(env, stand_ins, state);
        Member::sort(&mut members);
        self.replace(members);
    }

    fn replace(&mut self, members: Vec<Member>) {
        let before = std::mem::replace(&mut self.all, members);
        let now: HashSet<_> = self.all.iter().map(|member| &member.key).collect();
        if before.iter().any(|member| !now.contains(&member.key)) {
            self.shrunk = Instant::now();
        }
    }

    /// For a release that is no member's. `None` if it may yet turn out to be one.
    pub fn departure(&self, env: &Env<'_>, key: &str, child: &Child) -> Option<Departure> {
        let spec = &env.set.spec;
        if spec.remote_namespace_selector().is_none() {
            let deleted = if spec.is_fleet() { Departure::SecretDeleted } else { Departure::NamespaceDeleted };
            return Some(if self.living.contains(key) { Departure::Unmatched } else { deleted });
        }
        // Someone has edited the release, so only a listing can tell whose it is.
        let Place::RemoteNamespace { cluster, namespace } = Place::of(&child.release) else {
            return self.clusters.are_all_listed().then_some(Departure::Unmatched);
        };
        if !self.living.contains(&spec.place(&cluster).key()) {
            return Some(Departure::SecretDeleted);
        }
        let is_there = self.clusters.may_have(&cluster, &namespace)?;
        Some(if is_there { Departure::Unmatched } else { Departure::NamespaceDeleted })
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        self.retry.timer().into_iter().chain(self.clusters.timers())
    }
}
