//! Takes a snapshot of a set's inputs, unless its releases would read just what they read in an earlier one.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::Value;

use super::ledger::Taken;
use crate::api::TemplateReleaseSet;
use crate::api::set::{Labels, Member, Place};
use crate::apply::Digest;
use crate::engine;
use crate::fetch::{self, Objects, Pins, Question, RemoteBase, Resolved, Tenant, Versions};
use crate::operator::access::Grant;
use crate::operator::inputs::{Attempt, Past, Rendering, Subject};
use crate::operator::report::NotReady;
use crate::state::Purpose;
use crate::state::set::{Recorded, Snapshot};
use crate::sync::locked;
use crate::yaml::Result as Read;

/// How many namespaces with different values are rendered to learn what is read.
const MAX_TRIALS: usize = 32;

/// What one check of a set's inputs found.
#[derive(Clone)]
pub struct Checked {
    /// The revision that the inputs call for.
    pub revision: Taken,
    pub versions: Versions,
    /// Covers the values and the versions.
    digest: engine::Digest,
    pub bases: Vec<RemoteBase>,
    /// Where the revision has other versions, how many questions of its releases were found to have the same answers.
    pub questions: Option<usize>,
}

/// One check, which runs beside the set's task.
pub struct Job {
    pub attempt: Attempt,
    pub grant: Grant<TemplateReleaseSet>,
    pub set: Arc<TemplateReleaseSet>,
    pub members: Vec<Member>,
    /// Stands for no member in particular.
    pub anywhere: Place,
    pub last: Option<Checked>,
    pub target: Option<Taken>,
    pub good: Option<Taken>,
    pub is_rolled_back: bool,
    /// A person asked, so everything is looked at even if nothing seems to have changed.
    pub is_requested: bool,
}

impl Job {
    pub async fn run(self) -> Result<Checked, NotReady> {
        let Attempt { tools, fetcher, name, .. } = &self.attempt;
        let blueprint = &self.set.spec.blueprint;
        self.attempt.listen(blueprint.template.spec.webhook.as_ref()).await?;
        let recorder = Recorder { live: &self.attempt, objects: Mutex::default() };
        let resolved =
            fetch::resolve_member(self.everyone(), &recorder, fetcher, tools.keys.root(), &Pins::new()).await?;
        let mut objects = std::mem::take(&mut *locked(&recorder.objects));
        objects.keep_used_keys(blueprint, &name.namespace);
        let versions = resolved.versions(self.set.status.as_ref().map_or(&[], |status| &status.sources));

        if let Some(known) = self.known(&resolved, &objects, &versions).filter(|_| !self.is_requested)
            && !resolved.has_moved(fetcher, known.bases.clone()).await.map_err(NotReady::source)?
            && self.is_still_trusted(&known).await
        {
            return Ok(known);
        }
        let pins = resolved.pins(fetcher).await.map_err(NotReady::source)?;
        let mut snapshot = Snapshot { blueprint: blueprint.clone(), objects, pins, bases: Vec::new() };
        let questions = self.try_out(&mut snapshot).await?;
        let bases = snapshot.bases.clone();

        let (revision, questions) = match self.earlier_like(&snapshot, &questions).await {
            Some((earlier, count)) => (earlier.clone(), Some(count)),
            None => {
                let digest = snapshot.digest(&tools.keys.of(Purpose::Snapshot), self.grant.uid());
                let commits = self.attempt.replay(&snapshot, self.everyone()).await?.commits(&self.attempt).await?;
                (Taken { snapshot: Arc::new(snapshot), digest, sources: versions.clone(), commits }, None)
            }
        };
        Ok(Checked { revision, versions, digest: resolved.digest, bases, questions })
    }

    /// Takes every entry of `namespaceValues`, and so reads all the values that any namespace could need.
    fn everyone(&self) -> Tenant<'_> {
        let name = self.grant.name();
        Tenant {
            blueprint: &self.set.spec.blueprint,
            set_namespace: &name.namespace,
            set_name: &name.name,
            place: &self.anywhere,
            labels: None,
            overrides: None,
        }
    }

    /// The result, if these very versions and values have been seen before.
    fn known(&self, resolved: &Resolved, objects: &Recorded, versions: &Versions) -> Option<Checked> {
        if let Some(last) = self.last.as_ref().filter(|last| last.digest == resolved.digest) {
            return Some(Checked { versions: versions.clone(), ..last.clone() });
        }
        let revision =
            self.target.clone().filter(|target| is_same(&target.snapshot, &self.set, objects, &resolved.pins))?;
        let bases = revision.snapshot.bases.clone();
        Some(Checked { revision, versions: versions.clone(), digest: resolved.digest, bases, questions: None })
    }

    /// A revision can stand for a later version with the same files, and have been signed by a key that has gone since.
    async fn is_still_trusted(&self, known: &Checked) -> bool {
        let snapshot = &known.revision.snapshot;
        let is_verified = snapshot.blueprint.template.spec.sources.iter().any(|source| source.verify.is_some());
        if !is_verified || known.questions.is_none() {
            return true;
        }
        self.attempt.replay(snapshot, self.everyone()).await.is_ok()
    }

    /// Only a render finds what is read, and the repositories that kustomizations name. Whether it succeeds is for the
    /// waves to show.
    async fn try_out(&self, snapshot: &mut Snapshot) -> Result<BTreeSet<Question>, NotReady> {
        let blueprint = &self.set.spec.blueprint;
        let nobody = Member::new(self.anywhere.clone(), Labels::default(), 0);
        let mut seen = HashSet::new();
        let mut questions = BTreeSet::new();
        let mut bases = Vec::<RemoteBase>::new();
        for Member { place, labels, .. } in self.members.iter().chain([&nobody]) {
            let matched: Vec<_> = blueprint.selected_values(Some(labels)).into_iter().map(|(owner, _)| owner).collect();
            let is_new = seen.len() < MAX_TRIALS && seen.insert(matched);
            if !is_new {
                continue;
            }
            let subject =
                self.attempt.replay(snapshot, Tenant { place, labels: Some(labels), ..self.everyone() }).await?;
            let Rendering { verified, .. } = self.render(Subject { pinned_bases: None, ..subject }).await?;
            questions.extend(verified.basis.questions.iter().cloned());
            for base in verified.bases {
                if bases.iter().all(|known| known.name() != base.name()) {
                    bases.push(base);
                }
            }
        }
        bases.sort();
        snapshot.bases = bases;
        Ok(questions)
    }

    async fn render(&self, subject: Subject) -> Result<Rendering, NotReady> {
        let past = Past::new(Arc::default(), None, self.grant.store());
        subject.render(&self.attempt, self.grant.reads(), None, past, false).await
    }

    /// The latest or the good revision, if the snapshot would change nothing about it, and how many questions of its
    /// releases that rests on. A revision whose files can no longer be fetched is like none.
    async fn earlier_like(&self, new: &Snapshot, tried: &BTreeSet<Question>) -> Option<(&Taken, usize)> {
        for (earlier, is_rolled_back) in [(&self.target, self.is_rolled_back), (&self.good, false)] {
            let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.snapshot.blueprint == new.blueprint) else {
                continue;
            };
            let asked = self.attempt.tools.snapshots.questions(self.grant.name(), &earlier.digest);
            // Its releases are on another revision now, and have nothing to say of this one.
            let is_like = if is_rolled_back {
                self.renders_alike(&earlier.snapshot, new).await
            } else {
                self.reads_alike(&earlier.snapshot, new, tried.union(&asked).cloned().collect()).await
            };
            if is_like == Ok(true) {
                return Some((earlier, asked.len()));
            }
        }
        None
    }

    async fn reads_alike(&self, old: &Snapshot, new: &Snapshot, questions: Vec<Question>) -> Result<bool, NotReady> {
        let old = self.attempt.replay(old, self.everyone()).await?;
        let new = self.attempt.replay(new, self.everyone()).await?;
        Ok(old.resolved.input.fields() == new.resolved.input.fields()
            && old.replay(&self.attempt, questions.clone()).await? == new.replay(&self.attempt, questions).await?)
    }

    /// Whether every namespace would get the same render again, even if a comment has changed.
    async fn renders_alike(&self, old: &Snapshot, new: &Snapshot) -> Result<bool, NotReady> {
        // What another cluster would answer is not known here, so an equal render proves nothing.
        let is_fleet = self.set.spec.is_fleet();
        for member in &self.members {
            let (old_inputs, old_render) = self.digests(old, member).await?;
            let (new_inputs, new_render) = self.digests(new, member).await?;
            if old_inputs != new_inputs && (is_fleet || old_render.is_none() || old_render != new_render) {
                return Ok(false);
            }
        }
        Ok(!self.members.is_empty())
    }

    /// Of what a namespace's release reads, and of what it renders if it can.
    async fn digests(&self, snapshot: &Snapshot, member: &Member) -> Result<(Digest, Option<Digest>), NotReady> {
        let Member { place, labels, .. } = member;
        let subject = if self.set.spec.is_fleet() {
            self.attempt.replay(snapshot, Tenant { place, labels: Some(labels), ..self.everyone() }).await?
        } else {
            self.attempt.resolve_member(snapshot, &self.grant.name().name, place, &self.grant.reads()).await?
        };
        let Rendering { inputs, result, .. } = self.render(subject).await?;
        Ok((inputs, result.ok().map(|candidate| candidate.offer.render)))
    }
}

fn is_same(snapshot: &Snapshot, set: &TemplateReleaseSet, objects: &Recorded, pins: &Pins) -> bool {
    let versions = |pins: &Pins| pins.iter().map(|(source, pin)| (source.clone(), pin.revision())).collect::<Vec<_>>();
    snapshot.blueprint == set.spec.blueprint
        && snapshot.objects == *objects
        && versions(&snapshot.pins) == versions(pins)
}

struct Recorder<'a> {
    live: &'a Attempt,
    objects: Mutex<Recorded>,
}

impl Objects for Recorder<'_> {
    async fn config_map(&self, namespace: &str, name: &str) -> Read<Option<ConfigMap>> {
        let found = self.live.config_map(namespace, name).await?;
        if let Some(data) = found.clone().map(fetch::config_map_data) {
            let data = data.into_iter().map(|(key, bytes)| (key, ByteString(bytes))).collect();
            locked(&self.objects).add("ConfigMap", namespace, name, data);
        }
        Ok(found)
    }

    async fn secret(&self, namespace: &str, name: &str) -> Read<Option<Secret>> {
        let found = self.live.secret(namespace, name).await?;
        if let Some(secret) = &found {
            locked(&self.objects).add("Secret", namespace, name, secret.data.clone().unwrap_or_default());
        }
        Ok(found)
    }

    async fn credentials(&self, namespace: &str, name: &str) -> Read<Option<Secret>> {
        self.live.credentials(namespace, name).await
    }

    async fn provided(&self, url: &str, given: fetch::Credentials) -> Read<fetch::Credentials> {
        self.live.provided(url, given).await
    }

    async fn flux(&self, kind: &str, namespace: &str, name: &str) -> Read<Option<Value>> {
        self.live.flux(kind, namespace, name).await
    }
}
