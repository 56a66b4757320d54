//! Turns a render into the next revision: dependencies, dry runs, approval, and storing the intent.
//!
//! Nothing is written to a managed object here. If any step fails, the current revision stays as it is.

use std::sync::Arc;

use super::annotation;
use super::job::{self, Candidate};
use super::metrics::Stage;
use super::pass::{MOST_NAMED, Pass};
use super::plan::Review;
use super::problem::{Problem, Reason};
use super::reads::Reads;
use super::render::Renderer;
use crate::api::{Approval, OnFailure};
use crate::cluster::{Action, Digest, Manifest, Occasion, Outcome, Packed, Render, Revision, State, abridged};
use crate::k8s::ObjectId;

impl Pass<'_> {
    pub async fn admit_latest(&mut self, renderer: &mut Renderer, dependencies: &Reads) -> Result<(), Problem> {
        let (is_current, has_failed) =
            (renderer.is_current(), renderer.verdict().is_some_and(|verdict| verdict.is_err()));
        let Some(candidate) = &mut renderer.candidate else {
            self.deployed.plan.take_if(|_| has_failed);
            return self.check_cycle();
        };
        if renderer.turn.is_some() {
            self.deployed.admit_retry = Default::default();
        }
        if !is_current && renderer.turn.is_none() {
            return Err(Problem::new(Reason::Progressing, "rendering"));
        }
        for warning in std::mem::take(&mut candidate.warnings) {
            self.events.add(Reason::RenderWarning, warning);
        }
        if self.is_nothing_new(candidate) {
            (renderer.candidate, self.deployed.plan, self.deployed.review) = (None, None, None);
            return self.check_cycle();
        }
        self.check_cycle()?;
        self.check_dependencies(dependencies).await?;

        let change = (self.release.spec.approval == Some(Approval::Manual)).then(|| self.change_id(candidate));
        self.deployed.plan = None;
        self.deployed.review.take_if(|review| Some(review.change) != change || renderer.turn.is_some());
        let review = self.deployed.review.as_ref();
        let is_approved = review.is_some_and(|review| self.is_approved(&review.plan.id));
        if change.is_some() && !is_approved && review.is_none_or(|review| review.is_due(self.alarm)) {
            self.deployed.admit_retry.wait(self.alarm)?;
            self.attempt(candidate, change, false).await?;
        }
        self.hold_for_approval()?;
        self.deployed.admit_retry.wait(self.alarm)?;
        self.ticket.ask()?;
        self.attempt(candidate, change, true).await?;
        // The last look at the cluster may have found a plan other than the one that was approved.
        self.hold_for_approval()?;
        renderer.candidate = None;
        Ok(())
    }

    async fn attempt(&mut self, candidate: &Candidate, change: Option<Digest>, may_begin: bool) -> Result<(), Problem> {
        let _timer = self.context.metrics.time(Stage::Plan);
        let serial = self.deployed.state.serial;
        let result = self.admit(candidate, change, may_begin).await;
        if self.deployed.state.serial == serial {
            // These dry runs say nothing about the revision that stays current.
            self.checked.clear();
        }
        self.deployed.admit_retry.record(result, self.alarm)
    }

    /// Deals with a render that calls for no new revision.
    fn is_nothing_new(&mut self, candidate: &Candidate) -> bool {
        let state = &self.deployed.state;
        let rolls_back = self.release.spec.on_failure == Some(OnFailure::Rollback);
        let rejected = state.rejected.as_ref().filter(|rejected| rolls_back || rejected.is_by_hand);
        if rejected.is_some_and(|rejected| rejected.inputs == candidate.inputs) {
            return true;
        }
        let Some(current) = state.current() else { return false };
        if candidate.is_requested && matches!(current.outcome, Outcome::Failed(_)) {
            return false;
        }
        if current.digest == candidate.digest {
            self.deployed.change_revision(|current| {
                (current.inputs, current.sources) = (candidate.inputs, candidate.sources.clone());
                current.capabilities = candidate.capabilities;
                current.is_sensitive |= candidate.is_sensitive;
            });
        } else if current.inputs == candidate.inputs && current.capabilities != candidate.capabilities {
            // APIs come and go all the time, and a new render would give a chart new random passwords.
            if candidate.is_requested {
                return false;
            }
        } else if current.inputs == candidate.inputs {
            let render = self.current_render();
            let differs =
                |manifest: &&Manifest| render.get(&manifest.id).is_none_or(|stored| stored.digest != manifest.digest);
            let objects = candidate.render.manifests.iter().filter(differs).map(|manifest| &manifest.id);
            let objects = abridged(objects, MOST_NAMED, ", ");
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

    /// It covers the state before and after, and the serial makes an approval work once.
    fn change_id(&self, candidate: &Candidate) -> Digest {
        let State { epoch, serial, .. } = &self.deployed.state;
        let prunes = self.release.spec.prune.is_enabled();
        Digest::of(&self.context.key, [format!("apply {epoch} {serial} {} {prunes}", candidate.digest)])
    }

    /// Publishes the plan under review, unless it is approved.
    fn hold_for_approval(&mut self) -> Result<(), Problem> {
        let waiting = self.deployed.review.as_ref().filter(|review| !self.is_approved(&review.plan.id));
        let Some(Review { plan, .. }) = waiting else { return Ok(()) };
        let message = format!(
            "{}; review status.plan, then annotate the release with {}={}",
            plan.summary,
            annotation::APPROVE,
            plan.id
        );
        self.deployed.plan = Some(plan.clone());
        Err(Problem::new(Reason::AwaitingApproval, message))
    }

    /// With a `change` to review, it stops at the plan unless it may begin and that very plan is approved.
    async fn admit(&mut self, candidate: &Candidate, change: Option<Digest>, may_begin: bool) -> Result<(), Problem> {
        let (deployed, packed) = (&*self.deployed, Packed::new(&*candidate.render));
        let is_first_try = |old: &Revision| old.occasion == Occasion::Install && old.outcome != Outcome::Healthy;
        let occasion = match &deployed.loss {
            Some(loss) if loss.digest == Some(candidate.digest.to_string()) => Occasion::Recovery,
            None if deployed.state.revisions.iter().all(is_first_try) => Occasion::Install,
            _ => Occasion::Upgrade,
        };
        let mut revision = Revision {
            digest: candidate.digest,
            inputs: candidate.inputs,
            capabilities: candidate.capabilities,
            sources: candidate.sources.clone(),
            is_sensitive: candidate.is_sensitive,
            render: deployed.store.place(&packed),
            occasion,
            // An approved plan listed what it deletes.
            peak_size: deployed.state.current().filter(|_| change.is_none()).map_or(0, |current| current.peak_size),
            notes: deployed.loss.iter().map(|loss| loss.message.clone()).collect(),
            ..Revision::default()
        };
        let mut next = self.prepare(revision.clone(), &candidate.render).await?;
        if job::guessed_wrong(&self.client, &candidate.unknown_kinds) {
            return Err(Problem::new(Reason::Progressing, "rendering again, now that all kinds are known"));
        }
        if occasion == Occasion::Install && self.checked.values().any(|found| found.action == Action::AdoptFromHelm) {
            // Helm has run the install hooks already.
            revision.occasion = Occasion::Upgrade;
            next = self.prepare(revision, &candidate.render).await?;
        }
        if let Some(change) = change {
            let review = Review::of(self, change, &mut next, candidate).await?;
            if !may_begin || !self.is_approved(&review.plan.id) {
                self.deployed.review = Some(review);
                return Ok(());
            }
        }
        next.rejected = None;
        self.begin(next, packed, candidate.render.clone()).await
    }

    /// Claims the objects, stores the intent, and makes it the current revision.
    pub async fn begin(&mut self, next: State, packed: Packed, render: Arc<Render>) -> Result<(), Problem> {
        let checked = std::mem::take(&mut self.checked);
        let pending = || next.pending().map(|(id, _)| id);
        let is_shared = |id: &ObjectId| {
            checked
                .get(id)
                .is_some_and(|found| matches!(found.action, Action::TakeOver | Action::Yield | Action::Replace))
        };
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
