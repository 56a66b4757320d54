//! Keeps a release's render up to date with its inputs.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::time::Instant;

use super::check::{Finding, Job};
use super::env::Env;
use crate::api::{Reason, TemplateRelease, annotation};
use crate::apply::Digest;
use crate::fetch::Versions;
use crate::operator::access::Reads;
use crate::operator::inputs::{Candidate, Flapping, Follower, Rendering, Verified, apis_digest, guessed_wrong};
use crate::operator::report::NotReady;
use crate::state::State;
use crate::sync::{Backoff, Share, locked};

/// A template chooses the words that it fails with, and they are kept until the next render.
const MAX_FAILURE_BYTES: usize = 16 << 10;
/// A render can fail through no fault of its inputs: a remote base is down, or a busy machine runs out its time.
const MAX_BETWEEN_FAILED_RENDERS: Duration = Duration::from_secs(900);

struct LastRender {
    /// `None` once it has to be made again, whatever the inputs are.
    verified: Option<Verified>,
    /// Follows what it asked of the cluster by itself, if it asked anything.
    questions: Option<Arc<Reads>>,
    /// Covers the APIs that a chart was told of, until they are checked against those of the met dependencies.
    apis: Option<Digest>,
    result: RenderResult,
}

enum RenderResult {
    /// It has become a revision, or called for none.
    Settled,
    /// The turn is held from the render to the end of the first pass after it.
    Waiting {
        candidate: Box<Candidate>,
        turn: Option<Share>,
    },
    Failed {
        cause: NotReady,
        earlier: u32,
        retry_at: Instant,
    },
}

#[derive(Default)]
pub struct Renderer {
    follower: Follower<Finding>,
    last: Option<LastRender>,
    flapping: Flapping,
    /// The newest that were checked.
    versions: Option<Versions>,
    /// The generation that the status was about when this began, if no plan was waiting.
    up_to_date_at: Option<i64>,
    /// Another release has waited for this one to check its sources.
    is_awaited: bool,
}

impl Renderer {
    pub fn new(release: &TemplateRelease) -> Self {
        let status = release.status.as_ref().filter(|status| status.plan.is_none());
        let up_to_date_at = status.and_then(|status| status.observed_generation);
        Self { follower: Follower::foreseeing(release), up_to_date_at, ..Self::default() }
    }

    /// Takes a finished check's result, and starts the next if the inputs may have changed.
    pub fn advance(&mut self, env: &Env<'_>, state: &State) {
        if self.last.is_none() {
            let verified = state.basis.clone().map(Verified::stored);
            self.last = Some(LastRender { verified, questions: None, apis: None, result: RenderResult::Settled });
        }
        let token = env.release.annotations().get(annotation::RECONCILE);
        if self.follower.follow(env.tools(), env.grant, &**env.release, env.spec()) {
            self.flapping = Flapping::default();
            if token != self.handled_request(env.release) {
                self.render_again();
            }
        }
        self.collect(env);
        // A check that is under way may have asked too early.
        if !self.follower.is_checking()
            && let Some(time) = locked(&env.shared.nudges).remove(env.grant.name())
        {
            self.follower.doubt(time);
            self.is_awaited = true;
        }
        if !self.follower.is_reading() {
            self.notice_changes(env);
        }
        let is_requested = token.is_some() && token != self.handled_request(env.release);
        let was_up_to_date = self.versions.is_none() && self.up_to_date_at == env.release.metadata.generation;
        let last = self.last.as_ref().and_then(|last| last.verified.as_ref());
        self.follower.start(env.tools(), env.grant, env.spec(), |attempt, check| {
            let revisions = Arc::new(state.without_inventory());
            let release = env.release.clone();
            let grant = env.grant.clone();
            let last = last.cloned();
            let job = Job { attempt, grant, release, check, last, is_requested, revisions, was_up_to_date };
            || job.run()
        });
    }

    fn collect(&mut self, env: &Env<'_>) {
        let has_bases = |finding: &Finding| match finding {
            Finding::Same(verified, ..) | Finding::Unmoved(verified, _) => !verified.bases.is_empty(),
            Finding::Rendered(rendering, _) => !rendering.verified.bases.is_empty(),
            Finding::Moved => true,
        };
        match self.follower.collect(env.spec(), has_bases) {
            None => {}
            Some(Finding::Moved) => self.follower.invalidate(),
            Some(Finding::Same(verified, versions, questions)) => {
                self.confirm(verified, questions);
                self.versions = Some(versions);
            }
            Some(Finding::Unmoved(verified, polled)) => {
                self.confirm(verified, None);
                for (source, version) in self.versions.iter_mut().flatten() {
                    if let Some((_, newer)) = polled.iter().find(|(name, _)| name == source) {
                        version.clone_from(newer);
                    }
                }
            }
            Some(Finding::Rendered(rendering, versions)) => {
                self.take_up(env, *rendering);
                self.versions = Some(versions);
            }
        }
    }

    fn confirm(&mut self, verified: Verified, questions: Option<Arc<Reads>>) {
        let Some(last) = &mut self.last else { return };
        if questions.is_some() && !verified.basis.objects.is_empty() {
            last.questions = questions;
        }
        last.verified = Some(verified);
    }

    fn take_up(&mut self, env: &Env<'_>, Rendering { verified, result, questions, apis, turn, .. }: Rendering) {
        let now = Instant::now();
        let result = match (result, self.last.as_ref().map(|last| &last.result)) {
            (Ok(candidate), _) => {
                self.flapping.record(candidate.offer.render, now);
                RenderResult::Waiting { candidate: Box::new(candidate), turn: Some(turn) }
            }
            (Err(cause), before) => {
                let earlier = if let Some(RenderResult::Failed { earlier, .. }) = before { earlier + 1 } else { 0 };
                let retry_at = now + Backoff::new(env.spec().interval(), MAX_BETWEEN_FAILED_RENDERS).delay(earlier);
                let message = env.notices.abridge(cause.message, MAX_FAILURE_BYTES);
                RenderResult::Failed { cause: NotReady { message, ..cause }, earlier, retry_at }
            }
        };
        let questions = (!verified.basis.objects.is_empty()).then_some(questions);
        self.last = Some(LastRender { verified: Some(verified), questions, apis, result });
    }

    fn notice_changes(&mut self, env: &Env<'_>) {
        let mut changed = Vec::new();
        if let Some(last) = &self.last {
            changed = last.questions.as_ref().map(|questions| questions.forget_changed()).unwrap_or_default();
            let is_due = self.retry_at().is_some_and(|time| time <= Instant::now());
            let is_outdated = |verified: &Verified| is_due || guessed_wrong(&env.client, &verified.basis.guesses);
            if !changed.is_empty() || last.verified.as_ref().is_some_and(is_outdated) {
                self.render_again();
            }
        }
        changed.extend(self.follower.notice_changes());
        if !changed.is_empty() {
            changed.sort();
            changed.dedup();
            self.flapping.culprits = changed;
        }
    }

    /// Renders again, even if the spec, the files and the values are the same.
    fn render_again(&mut self) {
        self.follower.invalidate();
        if let Some(last) = &mut self.last {
            last.verified = None;
        }
    }

    /// Whether a chart has failed that may yet get the APIs that it needs from a dependency.
    pub fn may_lack_apis(&self, env: &Env<'_>) -> bool {
        let has_apis = self.last.as_ref().is_some_and(|last| last.apis.is_some());
        has_apis && self.retry_at().is_some() && !env.spec().depends_on.is_empty()
    }

    /// To be called once the dependencies are met. If they have brought other APIs, the chart is rendered again.
    pub async fn check_apis(&mut self, env: &Env<'_>) -> Result<(), NotReady> {
        let Some(last) = self.last.as_mut().filter(|last| last.apis.is_some() && !env.spec().depends_on.is_empty())
        else {
            return Ok(());
        };
        let served = env.client.discovery().capabilities().await;
        if served.is_ok_and(|served| last.apis.take() == Some(apis_digest(env.tools().keys.root(), &served))) {
            return Ok(());
        }
        last.apis = None;
        self.render_again();
        Err(NotReady::new(Reason::Progressing, "rendering again, with the APIs that the dependencies have brought"))
    }

    fn result(&self) -> Option<&RenderResult> {
        self.last.as_ref().map(|last| &last.result)
    }

    fn retry_at(&self) -> Option<Instant> {
        if let Some(RenderResult::Failed { retry_at, .. }) = self.result() { Some(*retry_at) } else { None }
    }

    /// The render that has yet to become a revision, unless it waits for its inputs to stop flipping or to be trusted.
    pub fn candidate(&self) -> Option<&Candidate> {
        if matches!(self.follower.outcome(), Some(Err(cause)) if cause.reason == Reason::SignatureInvalid) {
            return None;
        }
        match self.result() {
            Some(RenderResult::Waiting { candidate, .. }) if self.flapping.check(Instant::now()).is_ok() => {
                Some(candidate)
            }
            _ => None,
        }
    }

    /// Whether a large render waits, or has just been made.
    pub fn has_large(&mut self) -> bool {
        let is_large = |candidate: &Candidate| candidate.render.packed().is_large();
        matches!(self.result(), Some(RenderResult::Waiting { candidate, .. }) if is_large(candidate))
            || matches!(self.follower.peek(), Some(Finding::Rendered(new, _)) if new.result.as_ref().is_ok_and(is_large))
    }

    /// Whether this is the first pass since the candidate was rendered.
    pub fn is_fresh(&self) -> bool {
        matches!(self.result(), Some(RenderResult::Waiting { turn: Some(_), .. }))
    }

    pub fn drop_candidate(&mut self) {
        if let Some(last) = &mut self.last {
            last.result = RenderResult::Settled;
        }
    }

    pub fn end_pass(&mut self) {
        if let Some(LastRender { result: RenderResult::Waiting { candidate, turn }, .. }) = &mut self.last {
            candidate.render.put_away();
            candidate.warnings = Vec::new();
            *turn = None;
        }
    }

    /// Why the inputs give no render. `None` while that is not yet known for the current spec.
    pub fn outcome(&self) -> Option<Result<(), NotReady>> {
        let rendered = match self.result() {
            Some(RenderResult::Failed { cause, .. }) => Err(cause.clone()),
            _ => self.flapping.check(Instant::now()),
        };
        self.follower.outcome().map(|checked| checked.and(rendered))
    }

    /// Whether the last render is known to be what the inputs give now.
    pub fn is_current(&self) -> bool {
        self.outcome() == Some(Ok(())) && !self.follower.is_stale()
    }

    /// The same, as a reason not to delete anything.
    pub fn check_current(&self) -> Result<(), NotReady> {
        match self.outcome() {
            Some(Err(cause)) => Err(NotReady::new(Reason::SourceFailed, cause.message)),
            _ if self.is_current() => Ok(()),
            _ => Err(NotReady::new(Reason::Progressing, "rendering")),
        }
    }

    /// Whether it is current, and nothing is left to do about it.
    pub fn is_idle(&self) -> bool {
        self.is_current() && self.candidate().is_none()
    }

    /// Whether a new render is likely to come in a moment.
    pub fn is_busy(&self) -> bool {
        self.follower.is_stale() && !matches!(self.follower.outcome(), Some(Err(_)))
    }

    pub fn is_awaited(&self) -> bool {
        self.is_awaited
    }

    pub fn versions(&self) -> Option<&Versions> {
        self.versions.as_ref()
    }

    /// The value of the reconcile annotation that was last acted on.
    pub fn handled_request<'a>(&'a self, release: &'a TemplateRelease) -> Option<&'a String> {
        self.follower.handled_token().unwrap_or_else(|| release.status.as_ref()?.last_handled_reconcile.as_ref())
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        [self.follower.timer(), self.retry_at(), self.flapping.ends()].into_iter().flatten()
    }
}
