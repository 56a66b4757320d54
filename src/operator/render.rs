//! Keeps a release's render up to date with its inputs.
//!
//! Fetching and rendering run beside the release's task, so a slow source never delays drift repair.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::churn::Churn;
use super::controller::name_of;
use super::job::{self, Basis, Candidate, Outcome, Rendered, Work, interrupted};
use super::pass::MOST_NAMED;
use super::problem::{Alarm, Problem, Reason, Retry};
use super::pushes::Listener;
use super::reads::Reads;
use super::{Context, annotation};
use crate::api::TemplateRelease;
use crate::cluster::abridged;
use crate::fetch::Fetcher;
use crate::k8s::ObjectId;
use crate::sync::{Share, Task};

/// A render can fail through no fault of its inputs: a remote base is down, or a busy machine runs out its time.
const LONGEST_BETWEEN_FAILED_RENDERS: Duration = Duration::from_secs(900);

/// What a person last asked for: a generation of the spec, and a value of the reconcile annotation.
type Request = (Option<i64>, Option<String>);

struct Job {
    _task: Task,
    result: oneshot::Receiver<Result<Outcome, Problem>>,
    /// `None` for a poll, which uses what the last render read.
    reads: Option<Arc<Reads>>,
    fetcher: Fetcher,
}

#[derive(Default)]
pub struct Renderer {
    pub candidate: Option<Candidate>,
    /// Held from the render until the first attempt to apply it.
    pub turn: Option<Share>,
    /// A candidate that waits for its inputs to stop flipping.
    held: Option<Candidate>,
    churn: Churn,
    last_changed: Vec<ObjectId>,
    job: Option<Job>,
    /// What the last attempt to resolve the inputs read.
    reads: Option<Arc<Reads>>,
    /// What the last render asked of the cluster by itself. The digest of the inputs does not cover it.
    questions: Option<Reads>,
    asked: Option<Request>,
    answered: Option<Request>,
    is_stale: bool,
    rendered: Option<Basis>,
    /// The kinds whose scope that render had to guess.
    guesses: Vec<(String, String)>,
    render_problem: Option<Problem>,
    /// When to try a failed render again, and how long that wait is.
    next_attempt: Option<(Instant, Duration)>,
    fetch_problem: Option<Problem>,
    retry: Retry,
    next_poll: Option<Instant>,
    /// What servers told other releases before this is no answer: there was a request, a push or a failure.
    doubted: Option<Instant>,
    listener: Option<Arc<Listener>>,
}

impl Renderer {
    /// Takes a finished job's result, and starts the next if the inputs may have changed.
    pub fn advance(
        &mut self,
        context: &Arc<Context>,
        release: &Arc<TemplateRelease>,
        wake: &Arc<Notify>,
        alarm: &mut Alarm,
    ) {
        let request = (release.metadata.generation, release.annotations().get(annotation::RECONCILE).cloned());
        let handled = self.handled_request(release);
        if self.asked.as_ref() != Some(&request) {
            (self.job, self.is_stale, self.retry) = (None, true, Retry::default());
            self.rendered.take_if(|_| request.1 != handled);
            (self.asked, self.churn) = (Some(request.clone()), Churn::default());
            self.rendered.take_if(|_| self.held.take().is_some());
            self.doubted = Some(Instant::now());
            let listener =
                || self.listener.take().unwrap_or_else(|| context.pushes.listen(&name_of(&**release).namespace, wake));
            self.listener = release.spec.webhook.is_some().then(listener);
        }
        self.collect(release, alarm);
        // Changes wait in their mailbox while a render runs, and are then compared with what it read.
        if !self.is_rendering() {
            self.notice_changes(context, alarm);
        }
        // A job that is under way may have asked before the push.
        if let Some(time) = self.listener.as_ref().filter(|_| self.job.is_none()).and_then(|listener| listener.take()) {
            (self.doubted, self.next_poll) = (self.doubted.max(Some(time)), Some(time));
            self.retry.hurry();
        }
        if self.held.is_some() && self.churn.fight_ends().is_none_or(|end| alarm.has_come(end)) {
            (self.candidate, self.churn) = (self.held.take(), Churn::default());
        }
        let is_debounced = self.is_stale && self.churn.not_before().is_some_and(|time| !alarm.has_come(time));
        if self.job.is_some() || is_debounced || self.retry.wait(alarm).is_err() {
            return;
        }
        if self.is_stale {
            self.churn.starting(Instant::now());
        }
        let is_poll = !self.is_stale;
        if is_poll && !(self.needs_polling(release) && self.next_poll.is_some_and(|time| alarm.has_come(time))) {
            return;
        }
        let fresh = (!is_poll).then(|| Arc::new(Reads::new(context, &name_of(&**release), wake)));
        let Some(reads) = fresh.clone().or(self.reads.clone()) else { return };
        let client = context.client.acting_as(&name_of(&**release).namespace, release.spec.service_account());
        let since = self.doubted.max(Instant::now().checked_sub(release.spec.interval())).unwrap_or_else(Instant::now);
        let (fetcher, listener) = (context.fetcher.accepting(since.into_std()), self.listener.clone());
        let (context, wake) = (context.clone(), wake.clone());
        let work = Work {
            context,
            release: release.clone(),
            client,
            reads,
            wake: wake.clone(),
            fetcher: fetcher.clone(),
            listener,
        };
        let (last, is_requested) =
            (self.rendered.clone(), request.1.is_some() && request.1 != self.handled_request(release));
        let (sender, result) = oneshot::channel();
        let task = Task::spawn(async move {
            let _ = sender.send(Box::pin(work.run(last, is_poll, is_requested)).await);
            wake.notify_one();
        });
        (self.job, self.is_stale) = (Some(Job { _task: task, result, reads: fresh, fetcher }), false);
    }

    fn notice_changes(&mut self, context: &Context, alarm: &mut Alarm) {
        let is_due = self.rendered.is_some() && self.next_attempt.is_some_and(|(time, _)| alarm.has_come(time));
        let mut changed = self.questions.as_ref().map(Reads::forget_changed).unwrap_or_default();
        if is_due || !changed.is_empty() || job::guessed_wrong(&context.client, &self.guesses) {
            self.render_again();
        }
        changed.extend(self.reads.iter().flat_map(|reads| reads.forget_changed()));
        if !changed.is_empty() {
            changed.sort();
            changed.dedup();
            (self.job, self.is_stale, self.last_changed) = (None, true, changed);
            self.retry.hurry();
        }
    }

    fn collect(&mut self, release: &TemplateRelease, alarm: &mut Alarm) {
        let result = match self.job.as_mut().map(|job| job.result.try_recv()) {
            None | Some(Err(oneshot::error::TryRecvError::Empty)) => return,
            Some(result) => result.unwrap_or_else(|_| Err(interrupted())),
        };
        let Some(Job { reads: fresh, fetcher, .. }) = self.job.take() else { return };
        // After a failed poll nothing needs reading again: the next attempt is a poll too.
        self.is_stale = result.is_err() && fresh.is_some();
        // Counting from the answer, and not from now, brings the releases that share it into step.
        let (now, interval) = (Instant::now(), release.spec.interval());
        let due = (fetcher.oldest_answer().map_or(now, Instant::from_std) + interval).max(now + interval / 2);
        self.next_poll = Some(if result.is_ok() { due } else { now });
        self.doubted = self.doubted.max(result.is_err().then_some(now));
        self.reads = fresh.or(self.reads.take());
        self.answered.clone_from(&self.asked);
        self.fetch_problem = result.as_ref().err().cloned();
        match self.retry.record(result, alarm) {
            Err(_) | Ok(Outcome::Unchanged) => {}
            Ok(Outcome::Moved) => self.is_stale = true,
            Ok(Outcome::Rendered(rendered)) => {
                let Rendered { basis, result, questions, turn } = *rendered;
                (self.rendered, self.questions, self.turn) = (Some(basis), Some(questions), Some(turn));
                let wait = self.next_attempt.map_or(release.spec.interval(), |(_, wait)| wait * 2);
                let wait = wait.min(LONGEST_BETWEEN_FAILED_RENDERS);
                self.next_attempt = result.is_err().then(|| (Instant::now() + wait, wait));
                self.render_problem = result.as_ref().err().cloned();
                self.candidate = result.ok();
                self.guesses = self.candidate.iter().flat_map(|candidate| candidate.unknown_kinds.clone()).collect();
                self.candidate.iter().for_each(|candidate| self.churn.rendered(candidate.digest, Instant::now()));
                self.held = self.candidate.take_if(|_| self.churn.fight_ends().is_some());
            }
        }
        if !self.needs_polling(release) {
            self.reads.iter().for_each(|reads| reads.forget_content());
        }
    }

    fn needs_polling(&self, release: &TemplateRelease) -> bool {
        release.spec.needs_polling() || self.rendered.as_ref().is_some_and(|basis| !basis.bases.is_empty())
    }

    /// Renders again, even if the spec, the files and the values are the same.
    pub fn render_again(&mut self) {
        (self.job, self.rendered, self.is_stale) = (None, None, true);
        self.guesses.clear();
        self.retry.hurry();
    }

    /// Why the inputs give no render. `None` while that is not yet known for the current spec.
    pub fn verdict(&self) -> Option<Result<(), Problem>> {
        let flapping = self.held.as_ref().map(|_| {
            let culprits = abridged(&self.last_changed, MOST_NAMED, ", ");
            let message = format!(
                "the render keeps flipping back and forth with {culprits}, as when two writers fight; nothing more is \
                 applied until that has stopped for a while, or the annotation {} is changed",
                annotation::RECONCILE,
            );
            Problem::new(Reason::InputsFlapping, message)
        });
        let problem = self.fetch_problem.clone().or(self.render_problem.clone()).or(flapping);
        (self.asked.is_some() && self.answered == self.asked).then(|| problem.map_or(Ok(()), Err))
    }

    /// Whether the last render, or its candidate, is known to be what the inputs give now.
    pub fn is_current(&self) -> bool {
        self.verdict() == Some(Ok(())) && !self.is_stale && !self.is_rendering()
    }

    fn is_rendering(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.reads.is_some())
    }

    pub fn handled_request(&self, release: &TemplateRelease) -> Option<String> {
        match &self.answered {
            Some((_, handled)) => handled.clone(),
            None => release.status.as_ref()?.last_handled_reconcile.clone(),
        }
    }
}
