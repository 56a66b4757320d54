//! One look at a release whose state is loaded: repair, admit, roll out, prune.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::Instant;

use super::controller::name_of;
use super::deployed::Deployed;
use super::events::Events;
use super::health::Judge;
use super::problem::{Alarm, Problem, Reason};
use super::reads::Reads;
use super::render::Renderer;
use super::rolling::Ticket;
use super::status::Reporter;
use super::{Context, annotation};
use crate::api::{DriftMode, TemplateRelease};
use crate::cluster::{Action, Applier, Client, IgnoreRule, Refusal, Render, abridged};
use crate::k8s::ObjectId;

/// Requests in flight for one release.
const PARALLEL: usize = 16;
/// How many objects a message names.
pub const MOST_NAMED: usize = 20;

pub struct Pass<'a> {
    pub context: &'a Arc<Context>,
    pub release: &'a TemplateRelease,
    pub deployed: &'a mut Deployed,
    pub events: &'a mut Events,
    pub alarm: &'a mut Alarm,
    pub reporter: &'a mut Reporter,
    pub ticket: &'a mut Ticket,
    /// Acts as the release's ServiceAccount.
    pub client: Client,
    pub policy: &'a DriftPolicy,
    /// The current revision's render, once something has needed it.
    pub render: Option<Arc<Render>>,
    /// What the dry runs of this pass found. It is not trusted across a wait.
    pub checked: HashMap<ObjectId, DryRun>,
}

#[derive(Clone, Copy)]
pub struct DryRun {
    pub action: Action,
    pub adopts: bool,
    /// Whether the policies have seen its result.
    pub was_previewed: bool,
}

/// What the spec and the annotations say about drift at this moment.
#[derive(Clone, Default, PartialEq)]
pub struct DriftPolicy {
    pub mode: DriftMode,
    pub paused_until: Option<Timestamp>,
    pub ignore: Vec<IgnoreRule>,
}

impl DriftPolicy {
    pub fn of(release: &TemplateRelease, alarm: &mut Alarm) -> Result<Self, Problem> {
        let invalid = |message| Problem::new(Reason::InvalidSpec, message);
        let ignore = IgnoreRule::of(&release.spec.drift).map_err(|error| invalid(error.to_string()))?;
        let until =
            release.annotations().get(annotation::PAUSE_DRIFT).map(|text| text.parse::<Timestamp>()).transpose();
        let until = until
            .map_err(|_| invalid(format!("{} must be a time such as 2030-01-31T18:00:00Z", annotation::PAUSE_DRIFT)))?;
        let left = until.and_then(|until| std::time::Duration::try_from(until.duration_since(Timestamp::now())).ok());
        left.and_then(|left| Instant::now().checked_add(left)).into_iter().for_each(|end| alarm.set(end));
        let mode = match release.spec.drift.mode.unwrap_or_default() {
            DriftMode::Correct if left.is_some() => DriftMode::Report,
            mode => mode,
        };
        Ok(Self { mode, paused_until: until.filter(|_| left.is_some()), ignore })
    }
}

impl Pass<'_> {
    /// `Ok` means that the release is Ready, as far as its render goes.
    pub async fn run(&mut self, renderer: &mut Renderer, dependencies: &Reads) -> Result<(), Problem> {
        self.triage();
        let repaired = self.inspect(false).await;
        let returned = self.roll_back_if_asked().await;
        let admitted = returned.and(self.admit_latest(renderer, dependencies).await);
        let rolled_out = self.roll_out().await;
        // What still waits for its turn in a rollout is kept as it was.
        let held = self.inspect(true).await;
        // While a newer render may be on its way, it may want the stale objects back.
        let may_prune = rolled_out.is_ok() && renderer.is_current() && renderer.candidate.is_none();
        let pruned = if may_prune { self.prune().await } else { Ok(()) };

        let rejected =
            self.deployed.state.rejected.as_ref().map(|rejected| Problem::new(Reason::RolledBack, &rejected.message));
        admitted.and(rolled_out).and(repaired).and(held).and(pruned).and(rejected.map_or(Ok(()), Err))
    }

    pub fn current_render(&mut self) -> Arc<Render> {
        let unpack = || Arc::new(self.deployed.packed.as_ref().and_then(|packed| packed.render()).unwrap_or_default());
        let render = self.render.get_or_insert_with(unpack).clone();
        self.events.hide(&render.secrets);
        render
    }

    /// Has the secrets of what is deployed, and of what is about to be, masked in all that is said from now on.
    pub fn hide_secrets(&mut self, renderer: &Renderer) {
        if !self.events.knows_secrets() && self.deployed.state.current().is_some_and(|current| current.is_sensitive) {
            self.current_render();
        }
        renderer.candidate.iter().for_each(|candidate| self.events.hide(&candidate.render.secrets));
    }

    pub fn applier(&self, render: &Render) -> Applier {
        let (client, ignore) = (self.client.clone(), self.policy.ignore.clone());
        Applier { client, release: name_of(self.release), ignore, autoscaled: render.autoscaled() }
    }

    pub fn judge(&self) -> Judge {
        Judge {
            context: self.context.clone(),
            namespace: name_of(self.release).namespace,
            rules: self.release.spec.health.rules.clone(),
        }
    }

    pub fn is_approved(&self, plan_id: &str) -> bool {
        self.release.annotations().get(annotation::APPROVE).is_some_and(|approved| approved == plan_id)
    }
}

/// The results, in the order of the items.
pub fn in_parallel<'a, T: Send + 'a, F>(
    items: Vec<T>,
    task: impl FnMut(T) -> F + Send + 'a,
) -> BoxFuture<'a, Vec<F::Output>>
where
    F: Future<Output: Send> + Send + 'a,
{
    futures::stream::iter(items).map(task).buffered(PARALLEL).collect().boxed()
}

/// Fails with all these refusals, each given after what was refused. One that will not pass by itself sets the reason.
pub fn refuse(refusals: &[(String, Refusal)]) -> Result<(), Problem> {
    let reasons = || refusals.iter().map(|(_, refusal)| Reason::from(&refusal.cause));
    let Some(reason) = reasons().find(|reason| reason.is_stall()).or(reasons().next()) else { return Ok(()) };
    let lines = refusals.iter().map(|(what, refusal)| format!("{what}: {refusal}"));
    Err(Problem::new(reason, abridged(lines, MOST_NAMED, "; ")))
}
