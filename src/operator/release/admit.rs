//! Decides whether there is a next revision, and lets it begin: dependencies, approval and the release's turn.

use std::time::Duration;

use tokio::time::Instant;

use super::cause;
use super::checksums::{Moment, Running, Stamped};
use super::depends::{Dependencies, check_cycle};
use super::deployed::Deployed;
use super::env::Env;
use super::generated;
use super::intend::{self, is_manual};
use super::renderer::Renderer;
use super::review::Review;
use super::rolling::Ticket;
use crate::api::{OnFailure, Reason};
use crate::apply::{Manifest, Render};
use crate::operator::inputs::{Candidate, Held};
use crate::operator::report::{MAX_NAMED, NotReady, Stage};
use crate::operator::runtime::Retry;
use crate::state::{Novelty, Role, is_same_but_for_checksum};
use crate::wording::abridged;

/// How long a restart waits for a render that is on its way, so that a new image and new config make one rollout.
const MAX_WAIT_FOR_RENDER: Duration = Duration::from_secs(10);

pub struct Admission {
    pub ticket: Ticket,
    /// `None` unless a change waits.
    dependencies: Option<Box<Dependencies>>,
    render: Gate,
    restart: Gate,
    /// The restart that was found to be due, or none, when the checksums were last worked out.
    checksums: Option<(Inputs, Option<Box<Restart>>)>,
    checksums_retry: Retry,
    waits_for_render_since: Option<Instant>,
}

/// All that a revision is made from, besides a render.
#[derive(Clone, Copy, PartialEq)]
struct Inputs {
    serial: u64,
    config: u64,
}

impl Inputs {
    fn of(deployed: &Deployed) -> Self {
        Self { serial: deployed.ledger.state().serial, config: deployed.config.generation() }
    }
}

#[derive(Clone, Copy)]
enum Proposal<'a> {
    Render(&'a Candidate),
    Restart(&'a Restart),
}

/// The current render with new checksums, as it waits between passes.
struct Restart {
    render: Held,
    running: Running,
}

impl Admission {
    pub fn new(ticket: Ticket) -> Self {
        Self {
            ticket,
            dependencies: None,
            render: Gate::default(),
            restart: Gate::default(),
            checksums: None,
            checksums_retry: Retry::default(),
            waits_for_render_since: None,
        }
    }

    /// Forgets all but the release's place in the line.
    pub fn start_over(&mut self) {
        self.render = Gate::default();
        self.restart = Gate::default();
        self.checksums = None;
        self.dependencies = None;
    }

    /// Whatever a person changed is a reason to try again at once.
    pub fn forgive_failures(&mut self) {
        self.dependencies = None;
        self.render.retry = Retry::default();
        self.restart.retry = Retry::default();
        self.checksums_retry = Retry::default();
    }

    pub fn end_pass(&mut self) {
        if let Some((_, Some(restart))) = &mut self.checksums {
            restart.render.put_away();
        }
    }

    /// The plan that a person is asked to approve.
    pub fn waiting(&self, is_approved: impl Fn(&str) -> bool) -> Option<&Review> {
        let review = self.restart.review.as_deref().or(self.render.review.as_deref());
        review.filter(|review| !is_approved(&review.plan.id))
    }

    pub fn timers(&self, edits: u64) -> impl Iterator<Item = Instant> {
        let of_gates = [&self.render, &self.restart].into_iter().flat_map(move |gate| {
            gate.retry.timer().into_iter().chain(gate.review.as_ref().and_then(|review| review.expires(edits)))
        });
        of_gates
            .chain(self.checksums_retry.timer())
            .chain(self.waits_for_render_since.map(|since| since + MAX_WAIT_FOR_RENDER))
    }

    /// A new render brings its own checksums. Only where there is none, or it is stuck, is the stored one stamped again.
    pub async fn admit(
        &mut self,
        env: &Env<'_>,
        deployed: &mut Deployed,
        renderer: &mut Renderer,
    ) -> Result<(), NotReady> {
        let rendered = self.admit_render(env, deployed, renderer).await;
        if rendered.as_ref().is_err_and(|wait| matches!(wait.reason, Reason::AwaitingApproval | Reason::Queued)) {
            self.restart = Gate::default();
            return rendered;
        }
        let restarted = self.admit_restart(env, deployed, renderer).await;
        rendered.and(restarted)
    }

    async fn admit_render(
        &mut self,
        env: &Env<'_>,
        deployed: &mut Deployed,
        renderer: &mut Renderer,
    ) -> Result<(), NotReady> {
        if renderer.is_fresh() {
            self.render = Gate::default();
            deployed.config.forget_refusals();
        }
        let Some(candidate) = renderer.candidate() else {
            self.render = Gate::default();
            if renderer.may_lack_apis(env) {
                check_cycle(env)?;
                self.dependencies
                    .get_or_insert_default()
                    .check(env, renderer.versions().unwrap_or(&Vec::new()))
                    .await?;
                renderer.check_apis(env).await?;
            }
            self.dependencies = None;
            return check_cycle(env);
        };
        if renderer.is_fresh() {
            env.notices.hide(&candidate.render.look().secrets);
            for warning in &candidate.warnings {
                env.notices.add(Reason::RenderWarning, warning);
            }
        } else if !renderer.is_current() {
            return Err(NotReady::new(Reason::Progressing, "rendering"));
        }
        super::schema::enforce(env, &mut deployed.ledger, candidate, renderer.is_fresh())?;
        if is_new(env, deployed, candidate) {
            check_cycle(env)?;
            self.dependencies
                .get_or_insert_default()
                .check(env, renderer.versions().unwrap_or(&candidate.sources))
                .await?;
            renderer.check_apis(env).await?;
            let Some(candidate) = renderer.candidate() else { return Ok(()) };
            let newly_kept = generated::newly_kept(deployed.ledger.state(), &candidate.offer);
            self.render.pass(env, deployed, &mut self.ticket, Proposal::Render(candidate)).await?;
            if let Some(text) = newly_kept {
                env.notices.add(Reason::GeneratedValueKept, text);
            }
            self.checksums = Some((Inputs::of(deployed), None));
        }
        renderer.drop_candidate();
        self.render = Gate::default();
        self.dependencies = None;
        check_cycle(env)
    }

    async fn admit_restart(
        &mut self,
        env: &Env<'_>,
        deployed: &mut Deployed,
        renderer: &Renderer,
    ) -> Result<(), NotReady> {
        let inputs = Inputs::of(deployed);
        if self.checksums.as_ref().is_none_or(|(known, _)| *known != inputs) {
            self.checksums = None;
            self.restart.review = None;
            let found = self.checksums_retry.run(find_restart(env, deployed, renderer.is_idle())).await?;
            let Some(due) = found else { return Ok(()) };
            let hold = |Stamped { render, running }| {
                Box::new(Restart { render: env.tools().allowance.pack(&env.grant.name().namespace, render), running })
            };
            self.checksums = Some((inputs, due.map(hold)));
        }
        let now = Instant::now();
        deployed.config.flapping.check(now)?;
        let Some((_, Some(restart))) = &self.checksums else {
            self.restart = Gate::default();
            self.waits_for_render_since = None;
            return Ok(());
        };
        if renderer.is_busy() && now < *self.waits_for_render_since.get_or_insert(now) + MAX_WAIT_FOR_RENDER {
            return Err(NotReady::new(Reason::Progressing, "rendering"));
        }
        self.restart.pass(env, deployed, &mut self.ticket, Proposal::Restart(restart)).await?;
        self.checksums = Some((Inputs::of(deployed), None));
        self.waits_for_render_since = None;
        Ok(())
    }
}

/// Whether the render calls for a revision. If not, the state notes what there is to note of it.
fn is_new(env: &Env<'_>, deployed: &mut Deployed, Candidate { render, offer, basis, .. }: &Candidate) -> bool {
    let ledger = &mut deployed.ledger;
    if !offer.formerly.is_empty() {
        ledger.change_state(|state| state.recognise(offer));
    }
    let novelty = ledger.state().novelty(offer, env.spec().on_failure == Some(OnFailure::Rollback));
    if novelty == Novelty::New {
        return true;
    }
    ledger.change_state(|state| {
        state.accept(offer, novelty);
        state.basis.clone_from(basis);
    });
    if novelty == Novelty::Unstable {
        let objects = differing(&ledger.render(env.notices), &render.look());
        let text = format!("the same inputs rendered differently ({objects}); the stored render stays in force");
        env.notices.add(Reason::UnstableRender, text);
    }
    false
}

fn differing(stored: &Render, fresh: &Render) -> String {
    let differs = |new: &&Manifest| {
        stored.get(&new.id).into_iter().chain(stored.other_hook(&new.id)).all(|old| !is_same_but_for_checksum(old, new))
    };
    let gone = stored.manifests.iter().filter(|old| fresh.get(&old.id).is_none());
    abridged(fresh.all().filter(differs).chain(gone).map(|manifest| &manifest.id), MAX_NAMED, ", ")
}

/// The current render with new checksums, if any workload needs one. The outer `None` means that it is too early to say.
async fn find_restart(
    env: &Env<'_>,
    deployed: &mut Deployed,
    is_render_current: bool,
) -> Result<Option<Option<Stamped>>, NotReady> {
    let state = deployed.ledger.state();
    // After a start, the watch says in a moment which of the release's own config others write to. Reading it all
    // would say the same, at a request for each.
    let is_unreported = |id| {
        state.inventory.get(&id).is_some_and(|entry| entry.role == Role::Managed && entry.uid.is_some())
            && deployed.observed.get(&id).is_none_or(|object| object.shares_data.is_none())
    };
    if state.configs().any(is_unreported) {
        return Ok(None);
    }
    let (running, behind) = deployed.stamper(env)?.running().await?;
    // The first release restarted nothing while it had no render, and an upgrade must not either.
    if !behind.is_empty() && !is_render_current {
        return Ok(None);
    }
    if running.is_empty() {
        return Ok(Some(None));
    }
    let current = deployed.ledger.render(env.notices);
    let stamped = deployed.stamper(env)?.stamp(&current, &running, Moment::Current).await?;
    deployed.config.flapping.record(stamped.render.digest(env.key()), Instant::now());

    let mut is_due = false;
    for (id, runs_on) in &stamped.running {
        let is_managed = deployed.ledger.entry(id).is_some_and(|entry| entry.role == Role::Managed);
        if stamped.render.get(id).map(|new| new.digest) == current.get(id).map(|old| old.digest) {
            // Config that first arrives is remembered, so that its next change is one.
            deployed.ledger.change_entry(id, |entry| entry.config = Some(Box::new(runs_on.clone())));
        } else {
            is_due |= is_managed;
        }
    }
    Ok(Some(is_due.then_some(stamped)))
}

/// What stands between one proposal and its revision.
#[derive(Default)]
struct Gate {
    /// What the review and the last attempt were made from, and `Observed::edits` then.
    attempted: Option<(Inputs, u64)>,
    /// With `approval: Manual`. It stays while an approved change waits for its turn.
    review: Option<Box<Review>>,
    retry: Retry,
}

impl Gate {
    /// `Ok` means that the revision has begun.
    async fn pass(
        &mut self,
        env: &Env<'_>,
        deployed: &mut Deployed,
        ticket: &mut Ticket,
        proposal: Proposal<'_>,
    ) -> Result<(), NotReady> {
        let edits = deployed.observed.edits();
        if self.attempted != Some((Inputs::of(deployed), edits)) {
            // A person may just have removed the obstacle, or allowed a recreation.
            self.retry.hurry();
        }
        if self.attempted.is_some_and(|(inputs, _)| inputs != Inputs::of(deployed)) || !is_manual(env) {
            self.review = None;
        }
        let needs_review = self.review.as_ref().is_none_or(|review| {
            !env.is_approved(&review.plan.id) && review.expires(edits).is_some_and(|time| time <= Instant::now())
        });
        if is_manual(env) && needs_review {
            self.attempt(env, deployed, proposal, false).await?;
        }
        self.check_approval(env)?;
        self.retry.check(Instant::now())?;
        ticket.ask()?;
        self.attempt(env, deployed, proposal, true).await?;
        // The last look at the cluster may have found a plan other than the one that was approved.
        self.check_approval(env)
    }

    fn check_approval(&self, env: &Env<'_>) -> Result<(), NotReady> {
        match &self.review {
            Some(review) if !env.is_approved(&review.plan.id) => {
                Err(NotReady::new(Reason::AwaitingApproval, &review.request))
            }
            _ => Ok(()),
        }
    }

    /// A change that needs approval stops at its review, unless it `may_begin` and that very plan is approved.
    async fn attempt(
        &mut self,
        env: &Env<'_>,
        deployed: &mut Deployed,
        proposal: Proposal<'_>,
        may_begin: bool,
    ) -> Result<(), NotReady> {
        self.review = None;
        self.retry.check(Instant::now())?;
        if self.retry.failure().is_some() {
            deployed.config.forget_refusals();
        }
        self.attempted = Some((Inputs::of(deployed), deployed.observed.edits()));
        let _timer = env.tools().metrics.time(Stage::Plan);
        let work = async {
            let mut intent = match proposal {
                Proposal::Render(candidate) => intend::of_render(env, deployed, candidate).await?,
                Proposal::Restart(Restart { render, running }) => {
                    let stamped = Stamped { render: render.look(), running: running.clone() };
                    intend::of_restart(env, &deployed.ledger, &stamped).await?
                }
            };
            let candidate = if let Proposal::Render(candidate) = proposal { Some(candidate) } else { None };
            cause::of_change(env, deployed, &mut intent, candidate);
            if is_manual(env) {
                let review = Review::of(env, deployed, &mut intent).await?;
                if !may_begin || !env.is_approved(&review.plan.id) {
                    return Ok(Some(Box::new(review)));
                }
                cause::add_approval(env, &mut intent);
            }
            let digest = intent.next.current().map(|revision| revision.digest).unwrap_or_default();
            deployed.begin(env, intent).await?;
            deployed.config.flapping.record(digest, Instant::now());
            Ok(None)
        };
        self.review = self.retry.run(Box::pin(work)).await?;
        Ok(())
    }
}
