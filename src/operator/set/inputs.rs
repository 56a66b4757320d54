//! Keeps a set's latest snapshot up to date with its inputs.
//!
//! It is taken beside the set's task, so a slow source never delays a halt or a rollback.

use std::sync::Arc;

use kube::ResourceExt;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::snapshot::{self, Taken};
use super::state::Stored;
use crate::api::TemplateReleaseSet;
use crate::api::set::Member;
use crate::operator::churn::Churn;
use crate::operator::controller::name_of;
use crate::operator::job::{Work, interrupted};
use crate::operator::problem::{Alarm, Problem, Retry};
use crate::operator::pushes::Listener;
use crate::operator::reads::Reads;
use crate::operator::{Context, annotation};
use crate::sync::Task;

#[derive(Default)]
pub struct Inputs {
    /// What a person last asked for: a generation of the spec, and a value of the reconcile annotation.
    asked: Option<(Option<i64>, Option<String>)>,
    /// The last result for that.
    verdict: Option<Result<(), Problem>>,
    latest: Option<Taken>,
    job: Option<(Task, oneshot::Receiver<Result<Taken, Problem>>)>,
    reads: Option<Arc<Reads>>,
    /// The spec, a ConfigMap or a Secret has changed since the latest snapshot.
    is_stale: bool,
    /// Whether the next snapshot is taken in full, even if nothing seems to have changed.
    is_requested: bool,
    churn: Churn,
    retry: Retry,
    next_poll: Option<Instant>,
    listener: Option<Arc<Listener>>,
}

impl Inputs {
    /// Takes a finished job's result, and starts the next if the inputs may have changed.
    pub fn advance(
        &mut self,
        context: &Arc<Context>,
        set: &Arc<TemplateReleaseSet>,
        stored: &Stored,
        members: &[Member],
        wake: &Arc<Notify>,
        alarm: &mut Alarm,
    ) {
        let (name, spec) = (name_of(&**set), &set.spec.blueprint.template.spec);
        let request = set.annotations().get(annotation::RECONCILE).cloned();
        let is_requested = self.is_requested || (request.is_some() && request != stored.state.request);
        let asked = Some((set.metadata.generation, request));
        if self.asked != asked {
            let listener = spec.webhook.is_some().then(|| context.pushes.listen(&name.namespace, wake));
            *self = Self { asked, is_stale: true, is_requested, listener, ..Self::default() };
        }
        self.collect(set, alarm);
        if self.job.is_some() {
            return;
        }
        if self.reads.as_ref().is_some_and(|reads| !reads.forget_changed().is_empty()) {
            self.is_stale = true;
            self.retry.hurry();
        }
        if let Some(time) = self.listener.as_ref().and_then(|listener| listener.take()) {
            self.next_poll = Some(time);
            self.retry.hurry();
        }
        let is_due = match self.is_stale {
            true => self.churn.not_before().is_none_or(|time| alarm.has_come(time)),
            false => self.next_poll.is_some_and(|time| alarm.has_come(time)),
        };
        if !is_due || self.retry.wait(alarm).is_err() {
            return;
        }
        // A poll uses what was read before, so it costs no API request.
        if self.is_stale {
            self.churn.starting(Instant::now());
            self.reads = None;
        }
        let work = Work {
            context: context.clone(),
            release: Arc::new(set.release(&name.namespace)),
            client: context.client.acting_as(&name.namespace, spec.service_account()),
            reads: self.reads.get_or_insert_with(|| Arc::new(Reads::new(context, &name, wake))).clone(),
            wake: wake.clone(),
            fetcher: context.fetcher.accepting(std::time::Instant::now()),
            listener: self.listener.clone(),
        };
        let (set, members, last) = (set.clone(), members.to_vec(), stored.latest().filter(|_| !self.is_requested));
        let (sender, result) = oneshot::channel();
        let task = Task::spawn(async move {
            let take = async {
                work.listen().await?;
                snapshot::take(&work, &set, &members, last).await
            };
            let _ = sender.send(Box::pin(take).await);
            work.wake.notify_one();
        });
        self.job = Some((task, result));
    }

    fn collect(&mut self, set: &TemplateReleaseSet, alarm: &mut Alarm) {
        let result = match self.job.as_mut().map(|(_, result)| result.try_recv()) {
            None | Some(Err(oneshot::error::TryRecvError::Empty)) => return,
            Some(result) => result.unwrap_or_else(|_| Err(interrupted())),
        };
        self.job = None;
        let verdict = self.retry.record(result, alarm).map(|taken| {
            let spec = &set.spec.blueprint.template.spec;
            let needs_polling = spec.needs_polling() || !taken.snapshot.bases.is_empty();
            self.next_poll = needs_polling.then(|| Instant::now() + spec.interval());
            (self.latest, self.is_stale, self.is_requested) = (Some(taken), false, false);
        });
        self.verdict = Some(verdict);
    }

    pub fn latest(&self) -> Option<&Taken> {
        self.latest.as_ref()
    }

    /// Why the inputs give no snapshot. `None` while that is not yet known for the current spec.
    pub fn verdict(&self) -> Option<Result<(), Problem>> {
        self.verdict.clone()
    }

    /// Whether nothing in the cluster is known to have changed since the latest snapshot.
    pub fn is_current(&self) -> bool {
        self.latest.is_some() && !self.is_stale
    }
}
