//! Turns a render into the next revision: dependencies, dry runs, approval, and storing the intent.
//!
//! Nothing is written to a managed object here. If any step fails, the current revision stays as it is.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use k8s_openapi::jiff::Timestamp;

use super::pass::{Pass, in_parallel, refuse};
use super::problem::{Problem, Reason};
use super::reads::Reads;
use super::render::{Candidate, Renderer};
use super::{annotation, plan};
use crate::api::{Approval, OnFailure};
use crate::cluster::{Action, Cause, Digest, Entry, Manifest, Occasion, Outcome, Packed, Refusal, Render, Revision};
use crate::cluster::{Role, Stage, State};
use crate::k8s::ObjectId;

/// From this many changes on, the status says that a rollout has begun before it is over.
const LONG_ROLLOUT: usize = 50;

/// The kinds that admission or RBAC look up while they check another object.
const LOOKED_UP: &[&str] = &["ServiceAccount", "Role", "ClusterRole", "PriorityClass", "RuntimeClass"];

impl Pass<'_> {
    pub async fn admit_latest(&mut self, renderer: &mut Renderer, dependencies: &Reads) -> Result<(), Problem> {
        let is_current = renderer.is_current();
        let Some(candidate) = &mut renderer.candidate else { return self.check_cycle() };
        if renderer.turn.is_some() {
            self.deployed.admit_retry = Default::default();
        }
        if !is_current && renderer.turn.is_none() {
            return Err(Problem::new(Reason::Progressing, "rendering"));
        }
        std::mem::take(&mut candidate.warnings)
            .into_iter()
            .for_each(|warning| self.events.add(Reason::RenderWarning, warning));
        if self.is_nothing_new(candidate) {
            (renderer.candidate, self.deployed.plan) = (None, None);
            return self.check_cycle();
        }
        self.check_cycle()?;
        self.check_dependencies(dependencies).await?;

        let plan_id = self.plan_id(candidate);
        let is_manual = self.release.spec.approval == Some(Approval::Manual);
        let must_wait = is_manual && !self.is_approved(&plan_id);
        if must_wait && self.deployed.plan.as_ref().is_some_and(|plan| plan.id == plan_id) {
            return Err(self.awaiting_approval());
        }
        self.deployed.plan = None;
        self.deployed.admit_retry.wait(self.alarm)?;
        let result = self.admit(candidate, must_wait.then_some(plan_id), is_manual).await;
        let result = self.deployed.admit_retry.record(result, self.alarm);
        match result {
            Ok(()) if must_wait => return Err(self.awaiting_approval()),
            Ok(()) => renderer.candidate = None,
            Err(_) => {}
        }
        if renderer.candidate.as_ref().is_some_and(|candidate| self.guessed_wrong(candidate)) {
            renderer.render_again();
            self.alarm.set(tokio::time::Instant::now());
        }
        result
    }

    /// Whether a kind that was unknown, and taken to be namespaced, has turned out not to be.
    fn guessed_wrong(&self, candidate: &Candidate) -> bool {
        let mut guesses = candidate.unknown_kinds.iter();
        guesses.any(|(api_version, kind)| {
            self.client.known_resource(api_version, kind).is_some_and(|found| !found.namespaced)
        })
    }

    /// Deals with a render that calls for no new revision.
    fn is_nothing_new(&mut self, candidate: &Candidate) -> bool {
        let state = &self.deployed.state;
        let rolls_back = self.release.spec.on_failure == Some(OnFailure::Rollback);
        if rolls_back && state.rejected.as_ref().is_some_and(|rejected| rejected.inputs == candidate.inputs) {
            return true;
        }
        let Some(current) = state.current() else { return false };
        if candidate.is_requested && matches!(current.outcome, Outcome::Failed(_)) {
            return false;
        }
        if current.digest == candidate.digest {
            self.deployed.change_revision(|current| {
                (current.inputs, current.sources) = (candidate.inputs, candidate.sources.clone());
                current.is_sensitive |= candidate.is_sensitive;
            });
        } else if current.inputs == candidate.inputs {
            let render = self.current_render();
            let differs =
                |manifest: &&Manifest| render.get(&manifest.id).is_none_or(|stored| stored.digest != manifest.digest);
            let objects = crate::cluster::abridged(
                candidate.render.manifests.iter().filter(differs).map(|manifest| &manifest.id),
                5,
                ", ",
            );
            let message = format!("the same inputs rendered differently ({objects}); the stored render stays in force");
            self.events.add(Reason::UnstableRender, message);
        } else {
            return false;
        }
        if self.deployed.state.rejected.is_some() {
            self.deployed.change_state(|state| state.rejected = None);
        }
        true
    }

    /// It covers the state before and after, and the serial makes it work once.
    fn plan_id(&self, candidate: &Candidate) -> String {
        let State { epoch, serial, .. } = &self.deployed.state;
        let prunes = self.release.spec.prune.is_enabled();
        Digest::of(&self.context.key, [format!("apply {epoch} {serial} {} {prunes}", candidate.digest)]).to_string()
    }

    fn awaiting_approval(&self) -> Problem {
        let (id, summary) = self.deployed.plan.as_ref().map_or(("", ""), |plan| (&plan.id, &plan.summary));
        let message =
            format!("{summary}; review status.plan, then annotate the release with {}={id}", annotation::APPROVE);
        Problem::new(Reason::AwaitingApproval, message)
    }

    /// With `publish_as`, it stops at the plan.
    async fn admit(
        &mut self,
        candidate: &Candidate,
        publish_as: Option<String>,
        is_approved: bool,
    ) -> Result<(), Problem> {
        let (deployed, packed) = (&*self.deployed, Packed::new(&*candidate.render));
        let occasion = match &deployed.loss {
            Some(loss) if loss.digest == Some(candidate.digest.to_string()) => Occasion::Recovery,
            None if deployed
                .state
                .revisions
                .iter()
                .all(|old| old.occasion == Occasion::Install && old.outcome != Outcome::Healthy) =>
            {
                Occasion::Install
            }
            _ => Occasion::Upgrade,
        };
        let mut revision = Revision {
            digest: candidate.digest,
            inputs: candidate.inputs,
            sources: candidate.sources.clone(),
            is_sensitive: candidate.is_sensitive,
            render: deployed.store.place(&packed),
            occasion,
            is_prune_approved: is_approved,
            notes: deployed.loss.iter().map(|loss| loss.message.clone()).collect(),
            ..Revision::default()
        };
        let mut next = self.prepare(revision.clone(), &candidate.render).await?;
        if self.guessed_wrong(candidate) {
            return Err(Problem::new(Reason::Progressing, "rendering again, now that all kinds are known"));
        }
        if occasion == Occasion::Install && self.checked.values().any(|action| *action == Action::AdoptFromHelm) {
            // Helm has run the install hooks already.
            revision.occasion = Occasion::Upgrade;
            next = self.prepare(revision, &candidate.render).await?;
        }
        if let Some(id) = publish_as {
            let checked = std::mem::take(&mut self.checked);
            self.deployed.plan = Some(plan::describe(self, id, &next, candidate, &checked).await?);
            return Ok(());
        }
        next.rejected = None;
        self.begin(next, packed, candidate.render.clone()).await
    }

    /// The state that intends this revision, if every change in it that can be checked yet passes a dry run.
    pub async fn prepare(&mut self, revision: Revision, render: &Render) -> Result<State, Problem> {
        let (state, applier) = (&self.deployed.state, &self.applier(render));
        let revision = Revision { created: Timestamp::now().as_second(), ..revision };
        let mut next = state.intending(revision, render, &self.context.key);
        let pending: Vec<_> = next
            .inventory
            .iter()
            .filter(|(_, entry)| entry.pending)
            .filter_map(|(id, entry)| to_write(render, id, entry))
            .collect();
        if pending.len() >= LONG_ROLLOUT {
            let progress =
                Problem::new(Reason::Progressing, format!("checking and applying {} objects", pending.len()));
            self.reporter.report_progress(self.context, self.release, progress).await;
        }
        let results = in_parallel(pending.iter().collect(), |manifest| async move {
            applier.check(manifest, state.inventory.get(&manifest.id).is_none_or(|entry| entry.uid.is_none())).await
        });
        let results = results.await;

        let has_stale = next.with_role(Role::Stale).next().is_some();
        let changes = Changes::new(render, &pending, has_stale && self.release.spec.prune.comes_first());
        let (mut checked, mut refusals) = (HashMap::new(), Vec::new());
        for (manifest, result) in pending.iter().zip(results) {
            match result {
                Ok(action) => drop(checked.insert(manifest.id.clone(), action)),
                Err(refusal) if changes.will_resolve(&manifest.id, &refusal) => {}
                Err(refusal) => refusals.push((label(manifest), with_clash_hint(refusal, &manifest.id, &next))),
            }
        }
        refuse(&refusals)?;
        for (id, entry) in next.inventory.iter_mut().filter(|(_, entry)| entry.pending) {
            entry.plural = self
                .client
                .known_resource(&entry.api_version, &id.kind)
                .map(|resource| resource.plural)
                .or(entry.plural.take());
        }
        self.checked = checked;
        Ok(next)
    }

    /// Claims the objects, stores the intent, and makes it the current revision.
    pub async fn begin(&mut self, next: State, packed: Packed, render: std::sync::Arc<Render>) -> Result<(), Problem> {
        let checked = std::mem::take(&mut self.checked);
        let pending = || next.inventory.iter().filter(|(_, entry)| entry.pending).map(|(id, _)| id);
        let is_shared =
            |id: &ObjectId| matches!(checked.get(id), Some(Action::TakeOver | Action::Yield | Action::Replace));
        let subscription = &mut self.deployed.subscription;
        subscription.claim(&pending().filter(|id| !is_shared(id)).collect::<Vec<_>>()).map_err(|(id, other)| {
            Problem::new(Reason::OwnedElsewhere, format!("{id}: it belongs to the release {other}"))
        })?;
        subscription.add(pending());
        if let Err(problem) = self.deployed.begin(next, packed).await {
            self.deployed.unsubscribe();
            return Err(problem);
        }
        (self.render, self.checked) = (Some(render), checked);
        // What the watches knew before the writes is no news after them.
        self.triage();
        Ok(())
    }
}

/// The manifest to write for an entry. A hook's is marked with its run.
pub fn to_write<'a>(render: &'a Render, id: &ObjectId, entry: &Entry) -> Option<Cow<'a, Manifest>> {
    let manifest = render.get(id)?;
    Some(if entry.role == Role::Hook { Cow::Owned(manifest.for_run(entry.wanted)) } else { Cow::Borrowed(manifest) })
}

pub fn label(manifest: &Manifest) -> String {
    format!("{} ({})", manifest.id, manifest.origin)
}

pub fn with_clash_hint(mut refusal: Refusal, id: &ObjectId, state: &State) -> Refusal {
    let old: Vec<_> = state.with_role(Role::Stale).map(|(old, _)| old).filter(|old| old.kind == id.kind).collect();
    if refusal.cause == Cause::Clash && !old.is_empty() {
        let old = crate::cluster::abridged(old, 3, ", ");
        refusal.message += &format!("; if {old}, which is to be pruned, holds it, set spec.prune.order to BeforeApply");
    }
    refusal
}

/// What a revision is about to change that could turn a refusal into an acceptance.
struct Changes<'a> {
    changing: HashSet<&'a ObjectId>,
    looked_up: Vec<&'a ObjectId>,
    /// The group and kind of each definition that changes.
    kinds: Vec<(String, String)>,
    has_webhooks: bool,
    prunes_first: bool,
}

impl<'a> Changes<'a> {
    fn new(render: &Render, pending: &'a [Cow<Manifest>], prunes_first: bool) -> Self {
        let changing: HashSet<_> = pending.iter().map(|manifest| &manifest.id).collect();
        let defined = render.defined_kinds().into_iter().filter(|(definition, ..)| changing.contains(&definition.id));
        Self {
            kinds: defined.map(|(_, group, kind)| (group, kind)).collect(),
            looked_up: changing.iter().copied().filter(|id| LOOKED_UP.contains(&&*id.kind)).collect(),
            has_webhooks: render.manifests.iter().any(|manifest| Stage::of(&manifest.id) == Stage::Webhooks),
            changing,
            prunes_first,
        }
    }

    /// Whether the object cannot be checked until the rollout gets to it.
    fn will_resolve(&self, id: &ObjectId, refusal: &Refusal) -> bool {
        let is_redefined = || self.kinds.iter().any(|(group, kind)| id.group == *group && id.kind == *kind);
        let gets_namespace = || self.changing.contains(&ObjectId::new("", "Namespace", "", &id.namespace));
        let gets_binding =
            || self.changing.iter().any(|other| other.kind == "RoleBinding" && other.namespace == id.namespace);
        match refusal.cause {
            Cause::UnknownKind | Cause::Invalid => is_redefined(),
            Cause::Missing => {
                gets_namespace() || self.looked_up.iter().any(|other| refusal.message.contains(&other.name))
            }
            Cause::Forbidden => Stage::of(id) > Stage::Bindings && gets_namespace() && gets_binding(),
            // The release may be about to mend its own webhook, or the server of its own API.
            Cause::WebhookDown => self.has_webhooks && Stage::of(id) == Stage::Custom,
            Cause::Clash => self.prunes_first,
            Cause::Owned(_) | Cause::Immutable | Cause::Denied | Cause::Transient => false,
        }
    }
}
