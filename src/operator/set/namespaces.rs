//! The cluster's namespaces, or the Secrets of a fleet, as the set's ServiceAccount lists them after each change.

use std::collections::HashSet;

use tokio::time::Instant;

use super::children::Children;
use super::env::Env;
use crate::api::TemplateReleaseSet;
use crate::api::set::Member;
use crate::operator::access::{Grant, NamespaceWatch};
use crate::operator::report::NotReady;
use crate::operator::runtime::Retry;

/// What one generation of a set's spec makes of the namespaces.
pub struct Namespaces {
    watch: NamespaceWatch,
    is_stale: bool,
    pub retry: Retry,
    pub members: Vec<Member>,
    /// The keys of all that were not being deleted, matching or not. It is kept true of those that have a release.
    pub living: HashSet<String>,
    /// When a member last left.
    pub shrunk: Instant,
}

impl Namespaces {
    pub fn new(grant: &Grant<TemplateReleaseSet>, set: &TemplateReleaseSet) -> Self {
        Self {
            watch: grant.watch_namespaces(&set.spec),
            is_stale: true,
            retry: Retry::default(),
            members: Vec::new(),
            living: HashSet::new(),
            shrunk: Instant::now(),
        }
    }

    /// After an error, nothing here may be acted on.
    pub async fn refresh(&mut self, env: &Env<'_>, children: &Children) -> Result<(), NotReady> {
        let key = |name: &String| env.set.spec.place(name).key();
        let has_release = |name: &String| children.by_key.get(&key(name)).is_some_and(|child| !child.is_leaving());
        let change = self.watch.take();
        self.is_stale |= change.of_members || change.deleted.iter().any(has_release);
        if !self.is_stale {
            return Ok(());
        }
        let client = env.grant.client(env.template().service_account());
        let list = async {
            let (path, what) = match env.set.spec.is_fleet() {
                true => (format!("/api/v1/namespaces/{}/secrets", env.grant.name().namespace), "the clusters' Secrets"),
                false => ("/api/v1/namespaces".to_owned(), "namespaces"),
            };
            let listed = client.list_metadata(&path).await;
            listed.map_err(|error| NotReady::from(error).context(format!("cannot list {what}")))
        };
        let all = self.retry.run(list).await?;
        self.is_stale = false;
        let before = std::mem::replace(&mut self.members, env.set.members(&all));
        let now: HashSet<_> = self.members.iter().map(|member| &member.key).collect();
        if before.iter().any(|member| !now.contains(&member.key)) {
            self.shrunk = Instant::now();
        }
        self.living = all
            .into_iter()
            .filter(|meta| meta.deletion_timestamp.is_none())
            .filter_map(|meta| meta.name.as_ref().map(key))
            .collect();
        Ok(())
    }
}
