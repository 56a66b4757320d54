//! `dependsOn`: what a release waits for, and who waits for it.

use std::collections::{HashMap, HashSet};

use k8s_openapi::jiff::Timestamp;

use super::env::Env;
use super::health::health;
use super::upstream::{Upstream, judge_upstream};
use super::verdicts::Verdicts;
use crate::api::{Dependency, Reason, ReleaseName, TemplateRelease};
use crate::apply::{Health, awaits_report_until};
use crate::connection::{Error, Live};
use crate::fetch::Versions;
use crate::k8s::{ObjectId, split_api_version};
use crate::operator::access::{NeighbourReads, Reads};
use crate::operator::report::{MAX_NAMED, NotReady};
use crate::operator::runtime::Registry;
use crate::wording::abridged;

const API_VERSION: &str = "trel.dev/v1alpha1";
const KIND: &str = "TemplateRelease";

/// A chain of dependencies from one release to another, if there is one.
fn chain(
    from: &ReleaseName,
    to: &ReleaseName,
    needs: impl Fn(&ReleaseName) -> Vec<ReleaseName>,
) -> Option<Vec<ReleaseName>> {
    let mut chains = vec![vec![from.clone()]];
    let mut visited = HashSet::new();
    while let Some(chain) = chains.pop() {
        for next in needs(chain.last()?) {
            let longer = || chain.iter().cloned().chain([next.clone()]).collect();
            if next == *to {
                return Some(longer());
            }
            let is_new = visited.insert(next.clone());
            chains.extend(is_new.then(longer));
        }
    }
    None
}

fn needs(releases: &Registry<TemplateRelease>) -> impl Fn(&ReleaseName) -> Vec<ReleaseName> {
    |name| releases.get(name).map(|release| release.needed_releases()).unwrap_or_default()
}

pub fn check_cycle(env: &Env<'_>) -> Result<(), NotReady> {
    let name = env.grant.name();
    let Some(cycle) = chain(name, name, needs(&env.shared.releases)) else { return Ok(()) };
    Err(NotReady::new(
        Reason::DependencyCycle,
        format!("dependsOn forms a cycle: {}", abridged(cycle, MAX_NAMED, " -> ")),
    ))
}

/// The releases that must go before this one.
pub fn dependants(env: &Env<'_>) -> Vec<ReleaseName> {
    let name = env.grant.name();
    let releases = &env.shared.releases;
    let mut dependants = releases.needing(name);
    dependants.retain(|other| chain(name, other, needs(releases)).is_none());
    dependants
}

/// What `dependsOn` names, followed only while a change waits.
#[derive(Default)]
pub struct Dependencies {
    /// Releases are at home, and other objects in the cluster that this one's objects go to.
    releases: Option<Reads>,
    reads: Option<Reads>,
    neighbours: NeighbourReads,
    /// Each dependency that was found at another commit, with that commit and the release's own.
    nudged: HashSet<(ObjectId, String, String)>,
    verdicts: Verdicts,
    /// What the health rules said last of each object, and the version that they were last asked about.
    judged: HashMap<ObjectId, (Option<Health>, String)>,
}

impl Dependencies {
    /// `versions` are those of the release's own sources.
    pub async fn check(&mut self, env: &Env<'_>, versions: &Versions) -> Result<(), NotReady> {
        self.collect_verdicts(env);
        let mut waits = Vec::new();
        for dependency in &env.spec().depends_on {
            match self.obstacle(env, dependency, versions).await {
                Ok(obstacle) => waits.extend(obstacle),
                Err(error) => {
                    let kind = dependency.kind.as_deref().unwrap_or(KIND);
                    waits.push(format!("cannot read {kind} {}: {error}", dependency.name));
                }
            }
        }
        self.verdicts.start(env);
        if waits.is_empty() {
            return Ok(());
        }
        Err(NotReady::new(Reason::DependencyNotReady, format!("waiting for {}", abridged(waits, MAX_NAMED, "; "))))
    }

    async fn obstacle(
        &mut self,
        env: &Env<'_>,
        dependency: &Dependency,
        versions: &Versions,
    ) -> Result<Option<String>, Error> {
        let api_version = dependency.api_version.as_deref().unwrap_or(API_VERSION);
        let kind = dependency.kind.as_deref().unwrap_or(KIND);
        let own = &env.grant.name().namespace;
        let is_namespaced = dependency.is_release() || env.client.resource(api_version, kind).await?.namespaced;
        let namespace = if is_namespaced { dependency.namespace.as_ref().unwrap_or(own) } else { "" };
        let id = ObjectId::new(split_api_version(api_version).0, kind, namespace, &dependency.name);

        let judge = |live: &Live| judge_upstream(env.spec(), versions, &live.value);
        let found = if dependency.is_release() && namespace == own {
            let upstream = env.grant.judge_neighbour(&id.name, &mut self.neighbours, judge).await?;
            upstream.map(|upstream| self.follow_up(env, &id, upstream))
        } else if dependency.is_release() {
            let reads = self.releases.get_or_insert_with(|| env.grant.reads());
            reads.forget_changed();
            let found = reads.get(&env.grant.client(env.spec().service_account()), api_version, &id).await?;
            found.map(|live| self.follow_up(env, &id, judge(&live)))
        } else {
            let reads = self.reads.get_or_insert_with(|| env.grant.target_reads());
            reads.forget_changed();
            match reads.get(&env.client, api_version, &id).await? {
                None => None,
                Some(live) if awaits_report_until(&env.client, &id, &live) > Some(Timestamp::now()) => {
                    Some(Some("its controller has not reported on its last change yet".to_owned()))
                }
                Some(live) => Some(match self.health(env, &id, api_version, &live).await {
                    Health::Healthy => None,
                    Health::Progressing(why) | Health::Held(why) | Health::Failed(why) => Some(why),
                }),
            }
        };
        Ok(found.unwrap_or_else(|| Some("it does not exist".to_owned())).map(|why| format!("{id}: {why}")))
    }

    async fn health(&mut self, env: &Env<'_>, id: &ObjectId, api_version: &str, live: &Live) -> Health {
        if let Some(health) = health(env, id, live).await {
            return health;
        }
        let (health, asked) = self.judged.entry(id.clone()).or_default();
        if asked != live.version() {
            live.version().clone_into(asked);
            self.verdicts.ask(id, api_version, false);
        }
        health.clone().unwrap_or_else(|| Health::Progressing("its health rule has not answered yet".to_owned()))
    }

    fn collect_verdicts(&mut self, env: &Env<'_>) {
        for (id, found) in self.verdicts.collect(env) {
            if let Some(found) = found {
                self.judged.entry(id).or_default().0 = found.health;
            } else {
                // Reading it again says what is wrong.
                self.judged.remove(&id);
                self.reads = None;
            }
        }
    }

    /// Says what there is to wait for. Either of two releases at different commits may be the one behind, so both look.
    fn follow_up(&mut self, env: &Env<'_>, id: &ObjectId, upstream: Upstream) -> Option<String> {
        match upstream {
            Upstream::Ready => None,
            Upstream::NotReady => Some("it is not Ready".to_owned()),
            Upstream::Elsewhere { own, theirs } => {
                let why = format!("it has not checked {own} yet");
                if self.nudged.insert((id.clone(), own, theirs)) {
                    env.shared.nudge(&ReleaseName::new(&id.namespace, &id.name));
                    env.shared.nudge(env.grant.name());
                }
                Some(why)
            }
        }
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
