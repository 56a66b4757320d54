//! Stamps checksums on a render, from the config that its pods will really read and the config that they run on.
//!
//! This gathers both. What follows from them is decided in `state::RunsOn`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::config::{Config, LiveConfig};
use super::env::Env;
use super::ledger::Ledger;
use super::observed::Observed;
use crate::api::Reason;
use crate::apply::{Manifest, Render, checksum_in};
use crate::engine::spec::Checksums;
use crate::engine::{ConfigDigests, ConfigUse, Consumers, counts_outside};
use crate::k8s::{ObjectId, Occasion};
use crate::operator::report::NotReady;
use crate::operator::runtime::in_parallel;
use crate::state::{Reading, Role, RunsOn, State};
use crate::yaml::{Node, Origin};

/// By workload.
pub type Running = BTreeMap<ObjectId, RunsOn>;

pub struct Stamped {
    pub render: Arc<Render>,
    /// What the workloads run on once it is applied.
    pub running: Running,
}

impl Stamped {
    pub fn note_in(&self, state: &mut State) {
        for (id, entry) in state.inventory.iter_mut().filter(|(_, entry)| entry.role != Role::Stale) {
            entry.config = self.running.get(id).cloned().map(Box::new);
        }
    }
}

/// The moment at which config is looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// Once a revision of this occasion has been applied.
    After(Occasion),
    /// The same, but outside config is left as it is remembered, since its change has not been approved.
    AfterUnapproved(Occasion),
    /// Once the current revision has been applied.
    Current,
    /// Before anything is applied.
    Before,
    /// As the first release saw it, which took what is rendered for what is read.
    FirstFormat,
}

/// Where the content of one ConfigMap or Secret is taken from.
enum Source<'a> {
    Render(&'a Manifest),
    /// The render, with what an apply leaves of the live object.
    Both(&'a Manifest),
    Cluster,
    /// It does not count.
    Nowhere,
}

/// What one ConfigMap or Secret holds for a pod.
enum Content {
    Data(ConfigDigests),
    Missing,
    Unknown,
}

struct Workload {
    id: ObjectId,
    origin: String,
    checksum: Option<String>,
    uses: Vec<ConfigUse>,
    excluded: BTreeSet<ObjectId>,
    wants_checksum: bool,
    keeps_checksum: bool,
}

impl Workload {
    fn restarts_for(&self, config: &ObjectId) -> bool {
        self.wants_checksum && !self.excluded.contains(config)
    }
}

pub struct Stamper<'a> {
    env: &'a Env<'a>,
    ledger: &'a Ledger,
    observed: &'a Observed,
    config: &'a mut Config,
    settings: Checksums,
    consumers: Consumers,
}

fn tree(object: &Value) -> Node {
    Node::from_json(object, &Origin::default())
}

impl<'a> Stamper<'a> {
    pub fn new(
        env: &'a Env<'a>,
        ledger: &'a Ledger,
        observed: &'a Observed,
        config: &'a mut Config,
    ) -> Result<Self, NotReady> {
        let settings = env.spec().pipeline.checksums.clone().unwrap_or_default();
        let consumers = Consumers::new(&settings).map_err(|error| NotReady::new(Reason::InvalidSpec, error))?;
        Ok(Self { env, ledger, observed, config, settings, consumers })
    }

    /// What the deployed workloads run on. `behind` names those of them that the first release had yet to restart.
    pub async fn running(&mut self) -> Result<(Running, BTreeSet<ObjectId>), NotReady> {
        let state = self.ledger.state();
        let mut running = Running::new();
        let mut unknown = Vec::new();
        for (id, entry) in state.inventory.iter().filter(|(id, _)| self.consumers.template(id).is_some()) {
            match &entry.config {
                _ if entry.role == Role::Moved => {}
                Some(runs_on) => drop(running.insert(id.clone(), RunsOn::clone(runs_on))),
                None if entry.role == Role::Managed => unknown.push(id),
                None => {}
            }
        }
        let mut behind = BTreeSet::new();
        if unknown.is_empty() {
            return Ok((running, behind));
        }

        let render = self.ledger.render(self.env.notices);
        let workloads = self.workloads(unknown.into_iter().filter_map(|id| render.get(id)));
        let as_stamped = self.readings(&render, &workloads, Moment::FirstFormat).await?;
        let now = self.readings(&render, &workloads, Moment::Current).await?;
        for ((workload, as_stamped), now) in workloads.into_iter().zip(as_stamped).zip(now) {
            // The first release knew fewer kinds, and fewer ways to opt out.
            let is_comparable = self.consumers.is_of_first_format(&workload.id)
                && workload.excluded.is_empty()
                && !workload.uses.iter().any(|used| self.opts_out(&used.config(&workload.id), &render));
            let checksum = workload.checksum.filter(|_| workload.wants_checksum || workload.keeps_checksum);
            // Its rollbacks brought back an old checksum, and were meant to hold.
            let is_behind = is_comparable
                && state.rejected.is_none()
                && RunsOn::is_behind(checksum.as_deref(), &as_stamped, self.env.key());
            if is_behind {
                behind.insert(workload.id.clone());
                running.insert(workload.id, RunsOn::behind(checksum, &now));
            } else {
                running.insert(workload.id, RunsOn::found(checksum, &now, self.env.key()));
            }
        }
        Ok((running, behind))
    }

    /// What these workloads of the render run on, which exist and are not the release's yet.
    pub async fn adopted(&mut self, render: &Render, ids: Vec<&ObjectId>) -> Result<Running, NotReady> {
        let client = &self.env.client;
        let manifests = ids.into_iter().filter_map(|id| render.get(id)).collect();
        let found = in_parallel(manifests, |manifest| async move {
            client.get(&manifest.api_version, &manifest.id).await.map(|live| live.map(|live| (manifest, live)))
        });
        let mut workloads = Vec::new();
        for (manifest, live) in found.await.into_iter().filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()? {
            workloads.extend(self.workload(manifest, &live.value));
        }
        let before = self.readings(render, &workloads, Moment::Before).await?;
        let found = |(workload, before): (Workload, Vec<_>)| {
            (workload.id, RunsOn::found(workload.checksum, &before, self.env.key()))
        };
        Ok(workloads.into_iter().zip(before).map(found).collect())
    }

    /// A workload that is not in `running` is taken to be new.
    pub async fn stamp(
        &mut self,
        render: &Arc<Render>,
        running: &Running,
        moment: Moment,
    ) -> Result<Stamped, NotReady> {
        let key = self.env.key();
        let mut workloads = self.workloads(&render.manifests);
        workloads.retain(|workload| !workload.uses.is_empty());
        let readings = self.readings(render, &workloads, moment).await?;

        let mut stamped = Stamped { render: render.clone(), running: Running::new() };
        for (workload, now) in workloads.into_iter().zip(readings) {
            let before = running.get(&workload.id);
            let runs_on = match before {
                Some(before) if workload.keeps_checksum => {
                    RunsOn::found(before.checksum().map(str::to_owned), &now, key)
                }
                _ if !workload.wants_checksum => RunsOn::found(None, &now, key),
                Some(before) => before.next(&now, key),
                None => RunsOn::new(&now, key),
            };
            // Without checksums, an annotation that trel did not write is just a part of the render.
            let is_trels = workload.wants_checksum || before.is_some_and(|before| before.checksum().is_some());
            if is_trels && runs_on.checksum() != workload.checksum.as_deref() {
                let template = self.consumers.template(&workload.id).unwrap_or_default();
                Arc::make_mut(&mut stamped.render).set_checksum(&workload.id, template, runs_on.checksum(), key);
            }
            stamped.running.insert(workload.id, runs_on);
        }
        Ok(stamped)
    }

    fn workloads<'r>(&self, manifests: impl IntoIterator<Item = &'r Manifest>) -> Vec<Workload> {
        let with_pods = manifests.into_iter().filter(|manifest| self.consumers.template(&manifest.id).is_some());
        with_pods.filter_map(|manifest| self.workload(manifest, &manifest.value())).collect()
    }

    fn workload(&self, manifest: &Manifest, object: &Value) -> Option<Workload> {
        let template = self.consumers.template(&manifest.id)?.iter().fold(object, |value, key| &value[key]);
        let consumer = self.consumers.consumer(&manifest.id, tree(object));
        Some(Workload {
            id: manifest.id.clone(),
            origin: manifest.origin.clone(),
            checksum: checksum_in(template).map(str::to_owned),
            uses: consumer.uses,
            excluded: consumer.excluded,
            wants_checksum: self.settings.enabled != Some(false) && !consumer.opts_out && !manifest.is_created_once(),
            keeps_checksum: self.settings.enabled != Some(false) && consumer.keeps_checksum,
        })
    }

    fn opts_out(&self, config: &ObjectId, render: &Render) -> bool {
        match render.get(config) {
            Some(manifest) => ConfigDigests::of(config, tree(&manifest.value()), self.env.key()).is_none(),
            None => matches!(self.config.get(config), Some(LiveConfig::Present { digests: None, .. })),
        }
    }

    /// What each use of each workload gets.
    async fn readings(
        &mut self,
        render: &Render,
        workloads: &[Workload],
        moment: Moment,
    ) -> Result<Vec<Vec<(ConfigUse, Reading)>>, NotReady> {
        let mut sources = BTreeMap::new();
        for workload in workloads {
            let configs = workload.uses.iter().map(|used| used.config(&workload.id));
            for config in configs.filter(|config| workload.restarts_for(config)) {
                sources.entry(config).or_insert_with_key(|id| (self.source(id, render, moment), workload));
            }
        }
        let live = sources.iter().filter(|(_, (source, _))| matches!(source, Source::Both(_) | Source::Cluster));
        self.config.read(self.env, live.map(|(id, _)| id).collect::<Vec<_>>()).await?;
        let mut contents = BTreeMap::new();
        for (id, (source, reader)) in &sources {
            self.warn_if_forbidden(id, reader);
            contents.insert(id, self.content(id, source));
        }

        let reading = |workload: &Workload, used: &ConfigUse| match contents.get(&used.config(&workload.id)) {
            _ if !workload.restarts_for(&used.config(&workload.id)) => Reading::Unknown,
            Some(Content::Data(data)) => data.read_by(used, self.env.key()).map_or(Reading::Missing, Reading::Content),
            Some(Content::Missing) => Reading::Missing,
            Some(Content::Unknown) | None => Reading::Unknown,
        };
        let of =
            |workload: &Workload| workload.uses.iter().map(|used| (used.clone(), reading(workload, used))).collect();
        Ok(workloads.iter().map(of).collect())
    }

    fn source<'r>(&self, id: &ObjectId, render: &'r Render, moment: Moment) -> Source<'r> {
        let Some(manifest) = render.get(id) else {
            let counts = self.settings.external != Some(false) && counts_outside(&id.name);
            return if counts && !matches!(moment, Moment::AfterUnapproved(_)) {
                Source::Cluster
            } else {
                Source::Nowhere
            };
        };
        let entry = self.ledger.entry(id);
        let is_written = match moment {
            Moment::FirstFormat => return Source::Render(manifest),
            Moment::Before => false,
            Moment::Current => entry.is_some_and(|entry| entry.role == Role::Managed || entry.pending),
            Moment::After(occasion) | Moment::AfterUnapproved(occasion) => {
                let is_idle_hook = manifest.hook().is_some_and(|hook| !hook.runs_on(occasion));
                !is_idle_hook && entry.is_none_or(|entry| entry.role != Role::Moved)
            }
        };
        if !is_written {
            return Source::Cluster;
        }
        let is_known_to_be_as_rendered = entry.is_none_or(|entry| {
            entry.uid.is_some() && self.observed.get(id).and_then(|object| object.shares_data) == Some(false)
        });
        let has_ignored_data =
            manifest.is_created_once() || self.env.drift.ignore.iter().any(|rule| rule.covers_data(id, None));
        if is_known_to_be_as_rendered && !has_ignored_data && self.config.get(id).is_none() {
            return Source::Render(manifest);
        }
        Source::Both(manifest)
    }

    fn content(&self, id: &ObjectId, source: &Source) -> Content {
        let rendered = |manifest: &Manifest| ConfigDigests::of(id, tree(&manifest.value()), self.env.key());
        let data = match (source, self.config.get(id)) {
            (Source::Both(manifest), Some(LiveConfig::Present { digests: Some(live), held_by_controllers })) => {
                let is_ignored = |key: &str| {
                    manifest.is_created_once()
                        || self.env.drift.ignore.iter().any(|rule| rule.covers_data(id, Some(key)))
                };
                rendered(manifest).map(|rendered| after_apply(rendered, live, held_by_controllers, is_ignored))
            }
            (Source::Render(manifest) | Source::Both(manifest), _) => rendered(manifest),
            (Source::Cluster, Some(LiveConfig::Present { digests, .. })) => digests.clone(),
            (Source::Cluster, Some(LiveConfig::Absent)) => return Content::Missing,
            (Source::Cluster | Source::Nowhere, _) => None,
        };
        data.map_or(Content::Unknown, Content::Data)
    }

    fn warn_if_forbidden(&mut self, id: &ObjectId, reader: &Workload) {
        let Some(LiveConfig::Forbidden(reason)) = self.config.get(id) else { return };
        let text = format!(
            "{}: a change to {id} will not restart {}: {reason}; let the release's ServiceAccount get it, or set \
             checksums.external: false",
            reader.origin, reader.id
        );
        if self.config.warned_of.insert(id.clone()) {
            self.env.notices.add(Reason::RenderWarning, text);
        }
    }
}

/// The data that a live object has once this is applied to it.
fn after_apply(
    ConfigDigests(mut data): ConfigDigests,
    live: &ConfigDigests,
    held_by_controllers: &[String],
    is_ignored: impl Fn(&str) -> bool,
) -> ConfigDigests {
    data.retain(|key, _| !is_ignored(key));
    for (key, digest) in live.0.iter().filter(|(key, _)| is_ignored(key) || held_by_controllers.contains(key)) {
        data.entry(key.clone()).or_insert(*digest);
    }
    ConfigDigests(data)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Key;

    #[test]
    fn an_apply_leaves_ignored_keys_and_those_of_controllers_and_sets_the_rest() {
        let data = |pairs: &[(&str, &str)]| {
            ConfigDigests(
                pairs.iter().map(|(key, value)| ((*key).to_owned(), Key::new("test").digest([value]))).collect(),
            )
        };
        let rendered = data(&[("set", "new"), ("contested", "new"), ("ignored", "new"), ("ignored, absent", "new")]);
        let live =
            data(&[("set", "old"), ("contested", "old"), ("ignored", "old"), ("injected", "old"), ("by hand", "old")]);
        let held = ["contested", "injected"].map(str::to_owned);
        let expected = data(&[("set", "new"), ("contested", "new"), ("ignored", "old"), ("injected", "old")]);
        assert!(after_apply(rendered, &live, &held, |key| key.starts_with("ignored")) == expected);
    }
}
