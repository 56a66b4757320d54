//! `dependsOn`: what a release waits for, and who waits for it.

use std::collections::HashSet;
use std::time::Duration;

use kube::ResourceExt;
use tokio::time::Instant;

use super::controller::name_of;
use super::pass::{MOST_NAMED, Pass};
use super::problem::{Problem, Reason};
use super::reads::Reads;
use super::{API_VERSION, Context, KIND};
use crate::api::{Dependency, TemplateRelease};
use crate::cluster::{Error, Health, ReleaseName, abridged};
use crate::k8s::{ObjectId, split_api_version};

/// For what no watch announces: a right, a new kind, or the end of a cycle further along.
const RECHECK: Duration = Duration::from_secs(10);

fn is_release(dependency: &Dependency) -> bool {
    dependency.kind.as_ref().is_none_or(|kind| kind == KIND)
        && dependency.api_version.as_ref().is_none_or(|version| split_api_version(version).0 == "trel.dev")
}

fn needed_releases(release: &TemplateRelease) -> Vec<ReleaseName> {
    let own = release.namespace().unwrap_or_default();
    let releases = release.spec.depends_on.iter().filter(|dependency| is_release(dependency));
    releases.map(|needed| ReleaseName::new(needed.namespace.as_ref().unwrap_or(&own), &needed.name)).collect()
}

/// A chain of dependencies from one release to another, if there is one.
fn chain(
    from: &ReleaseName,
    to: &ReleaseName,
    needs: impl Fn(&ReleaseName) -> Vec<ReleaseName>,
) -> Option<Vec<ReleaseName>> {
    let (mut chains, mut visited) = (vec![vec![from.clone()]], HashSet::new());
    while let Some(chain) = chains.pop() {
        for next in needs(chain.last()?) {
            let longer = || chain.iter().cloned().chain([next.clone()]).collect();
            if next == *to {
                return Some(longer());
            }
            chains.extend(visited.insert(next.clone()).then(longer));
        }
    }
    None
}

fn needs(context: &Context) -> impl Fn(&ReleaseName) -> Vec<ReleaseName> {
    |name| context.releases.get(name).map(|release| needed_releases(&release)).unwrap_or_default()
}

impl Pass<'_> {
    pub fn check_cycle(&mut self) -> Result<(), Problem> {
        let name = name_of(self.release);
        let Some(cycle) = chain(&name, &name, needs(self.context)) else { return Ok(()) };
        self.alarm.set(Instant::now() + RECHECK);
        Err(Problem::new(
            Reason::DependencyCycle,
            format!("dependsOn forms a cycle: {}", abridged(cycle, MOST_NAMED, " -> ")),
        ))
    }

    pub async fn check_dependencies(&mut self, reads: &Reads) -> Result<(), Problem> {
        reads.forget_changed();
        let mut waits = Vec::new();
        for dependency in &self.release.spec.depends_on {
            waits.extend(match self.obstacle(dependency, reads).await {
                Ok(obstacle) => obstacle,
                Err(error) => {
                    self.alarm.set(Instant::now() + RECHECK);
                    Some(format!(
                        "cannot read {} {}: {error}",
                        dependency.kind.as_deref().unwrap_or(KIND),
                        dependency.name
                    ))
                }
            });
        }
        if waits.is_empty() {
            return Ok(());
        }
        Err(Problem::new(Reason::DependencyNotReady, format!("waiting for {}", abridged(waits, MOST_NAMED, "; "))))
    }

    async fn obstacle(&self, dependency: &Dependency, reads: &Reads) -> Result<Option<String>, Error> {
        let (api_version, kind) =
            (dependency.api_version.as_deref().unwrap_or(API_VERSION), dependency.kind.as_deref().unwrap_or(KIND));
        let own = self.release.namespace().unwrap_or_default();
        let is_namespaced = self.client.resource(api_version, kind).await?.namespaced;
        let namespace = if is_namespaced { dependency.namespace.as_ref().unwrap_or(&own) } else { "" };
        let id = ObjectId::new(split_api_version(api_version).0, kind, namespace, &dependency.name);

        // Whoever may create a release here may know whether its neighbours are Ready, and no more than that.
        let is_neighbour = is_release(dependency) && namespace == own;
        let client = if is_neighbour { &self.context.client } else { &self.client };
        let Some(live) = reads.get(client, api_version, &id).await? else {
            return Ok(Some(format!("{id}: it does not exist")));
        };
        Ok(match self.judge().health(&id, &live).await {
            Health::Healthy => None,
            _ if is_release(dependency) => Some(format!("{id}: it is not Ready")),
            Health::Progressing(why) | Health::Failed(why) => Some(format!("{id}: {why}")),
        })
    }

    /// The releases that must go before this one. One in another namespace counts only if it is being deleted too,
    /// since naming a release should not give anyone the power to keep it.
    pub fn dependants(&self) -> Vec<ReleaseName> {
        let name = name_of(self.release);
        let all = self.context.releases.with_dependencies();
        let counts = |other: &TemplateRelease| {
            other.namespace() == self.release.namespace() || other.metadata.deletion_timestamp.is_some()
        };
        let dependants = all
            .iter()
            .filter(|other| counts(other) && needed_releases(other).contains(&name))
            .map(|other| name_of(&**other));
        let mut dependants: Vec<_> =
            dependants.filter(|other| chain(&name, other, needs(self.context)).is_none()).collect();
        dependants.sort();
        dependants
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_is_found_past_other_cycles() {
        let edges = [("a", "b"), ("b", "c"), ("c", "b"), ("c", "d"), ("d", "a"), ("e", "a")];
        let name = |text: &str| ReleaseName::new("shop", text);
        let needs =
            |from: &ReleaseName| edges.iter().filter(|edge| edge.0 == from.name).map(|edge| name(edge.1)).collect();
        assert_eq!(chain(&name("a"), &name("a"), needs), Some(["a", "b", "c", "d", "a"].map(name).to_vec()));
        assert_eq!(chain(&name("e"), &name("e"), needs), None);
    }
}
