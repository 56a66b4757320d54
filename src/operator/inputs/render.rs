//! Fetches and renders, and notes what the render read.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;

use super::answers::Answers;
use super::attempt::Attempt;
use super::first_format::{self, Earlier};
use super::held::Held;
use super::past::Past;
use super::replies::Replies;
use crate::api::Reason;
use crate::apply::{Digest, Render};
use crate::engine::{self, History, Input, Key};
use crate::fetch::{Commits, Fetching, Folder, Footprint, Question, RemoteBase, Resolved, Versions};
use crate::operator::access::{Queue, Reads};
use crate::operator::report::{NotReady, Stage};
use crate::sandbox::Pool;
use crate::state::{Basis, Histories, Offer, Purpose, cause};
use crate::sync::Share;
use crate::yaml::Diagnostic;

/// What is to be rendered.
pub struct Subject {
    pub resolved: Resolved,
    /// For a set's release, the commits on which its remote bases stay.
    pub pinned_bases: Option<Vec<RemoteBase>>,
}

/// What a render was made from, and the versions at which that was last found to hold.
#[derive(Clone)]
pub struct Verified {
    pub basis: Arc<Basis>,
    /// Covers the versions of the remote sources. `None` for a basis that was stored, and has not been checked since.
    pins: Option<engine::Digest>,
    /// The repositories that kustomizations named, which only a render finds. Pinned ones are the set's to watch.
    pub bases: Vec<RemoteBase>,
}

impl Verified {
    pub fn stored(basis: Arc<Basis>) -> Self {
        Self { basis, pins: None, bases: Vec::new() }
    }

    pub fn is_only_stored(&self) -> bool {
        self.pins.is_none()
    }
}

/// A render that has yet to become a revision. It has no checksums.
pub struct Candidate {
    pub render: Held,
    pub offer: Offer,
    pub has_delete_hooks: bool,
    /// The versions that it was rendered from, which whoever shows them fills in.
    pub sources: Versions,
    pub commits: Commits,
    pub warnings: Vec<String>,
    /// For each chart whose schema refuses its values, a digest of both, and the problems.
    pub schema_violations: Vec<(Digest, String)>,
    /// The apiVersion and kind of objects that were taken to be namespaced because nobody knew.
    pub unknown_kinds: Vec<(String, String)>,
    /// `None` if only another render could tell whether it still holds.
    pub basis: Option<Arc<Basis>>,
}

pub struct Rendering {
    pub verified: Verified,
    /// Covers all that it read, also if it failed.
    pub inputs: Digest,
    /// A reason other than `RenderFailed` blames the cluster, and not the inputs.
    pub result: Result<Candidate, NotReady>,
    /// Covers the APIs that a chart was told of, also if it failed.
    pub apis: Option<Digest>,
    /// What it asked of the cluster by itself.
    pub questions: Arc<Reads>,
    /// Held until the first attempt to apply it.
    pub turn: Share,
}

impl Subject {
    async fn files(&self, attempt: &Attempt) -> Result<Arc<Fetching<Folder>>, NotReady> {
        let _timer = attempt.tools.metrics.time(Stage::Fetch);
        let files = self.resolved.files(&attempt.fetcher, attempt.tools.workers.limits(), &BTreeMap::new()).await;
        let mut files = files.map_err(NotReady::source)?;
        files.pinned_bases.clone_from(&self.pinned_bases);
        Ok(Arc::new(files))
    }

    fn verified(&self, files: &Fetching<Folder>, basis: Arc<Basis>) -> Verified {
        let bases = if self.pinned_bases.is_some() { Vec::new() } else { files.remote_bases() };
        Verified { basis, pins: Some(self.resolved.pins_digest()), bases }
    }

    fn settings(&self, Attempt { tools, rolls_back, client, rights_away, .. }: &Attempt) -> Digest {
        let own = self.resolved.settings_digest();
        // Another ServiceAccount may be refused what the render looked at.
        let user = format!("{}{rights_away}", client.user().unwrap_or_default());
        // Whether a render that was rolled back is tried again depends on the last of these.
        Digest::of(
            tools.keys.root(),
            [own.as_ref(), tools.environment.as_ref(), user.as_bytes(), &[u8::from(*rolls_back)]],
        )
    }

    /// The `last` basis again, if a render of this subject would read just what that one read.
    pub async fn same_as(&self, attempt: &Attempt, last: &Verified) -> Result<Option<Verified>, NotReady> {
        if last.basis.settings != self.settings(attempt) {
            return Ok(None);
        }
        self.has_same_files(attempt, last).await
    }

    /// The same for a poll, before which nothing in the cluster has changed. The subject need not have what is there:
    /// if a server has moved on and the render read files from the cluster too, the answer is no.
    pub async fn unmoved_from(&self, attempt: &Attempt, last: &Verified) -> Result<Option<Verified>, NotReady> {
        if last.pins == Some(self.resolved.pins_digest()) {
            let has_moved = self.resolved.has_moved(&attempt.fetcher, last.bases.clone()).await;
            if !has_moved.map_err(NotReady::source)? {
                return Ok(Some(last.clone()));
            }
        }
        self.has_same_files(attempt, last).await
    }

    async fn has_same_files(&self, attempt: &Attempt, last: &Verified) -> Result<Option<Verified>, NotReady> {
        let files = self.files(attempt).await?;
        // A base that cannot be fetched may be one that is no longer named, which only a render can tell.
        let now = files.replay(&attempt.name.namespace, last.basis.questions.to_vec()).await;
        let is_same = now.is_ok_and(|now| answers_digest(&now, attempt.tools.keys.root()) == last.basis.answers);
        Ok(is_same.then(|| self.verified(&files, last.basis.clone())))
    }

    pub async fn commits(&self, attempt: &Attempt) -> Result<Commits, NotReady> {
        Ok(self.files(attempt).await?.commits())
    }

    /// What its files say to these questions.
    pub async fn replay(&self, attempt: &Attempt, questions: Vec<Question>) -> Result<Footprint, NotReady> {
        self.files(attempt).await?.replay(&attempt.name.namespace, questions).await.map_err(NotReady::source)
    }

    /// It fails only if the files or their keys cannot be had. `earlier` is what the first release stored and may be this render.
    pub async fn render(
        self,
        attempt: &Attempt,
        questions: Reads,
        earlier: Option<Earlier>,
        past: Past,
        is_requested: bool,
    ) -> Result<Rendering, NotReady> {
        let files = self.files(attempt).await?;
        let work = Arc::new(Work {
            attempt: attempt.clone(),
            subject: self,
            files,
            questions: questions.into(),
            replies: Replies::new(attempt.away.clone()),
            earlier,
            past,
            is_requested,
        });
        let namespace = &attempt.name.namespace;
        loop {
            // The turn is taken only now, so that a slow server holds none.
            let turn = match &attempt.away {
                Some(target) => {
                    let mut turn = std::pin::pin!(target.take(Queue::Turns, namespace));
                    match turn.as_mut().now_or_never() {
                        Some(turn) => turn,
                        None => {
                            attempt.is_queued.notify_one();
                            turn.await
                        }
                    }
                }
                None => attempt.tools.turns.take(namespace).await,
            };
            let shared = work.clone();
            let rendering = attempt.tools.workers.run(namespace, move |pool| Ok(shared.run(pool, turn))).await;
            if work.replies.are_missing() {
                drop(rendering);
                work.replies.catch_up().await?;
                continue;
            }
            if !work.files.wants_more() {
                let rendering = rendering.map_err(NotReady::source)?;
                return match &rendering.result {
                    Err(cause) if work.files.has_key_service_failed() => {
                        Err(NotReady { reason: Reason::SourceFailed, ..cause.clone() })
                    }
                    _ => Ok(rendering),
                };
            }
            drop(rendering);
            work.files.check_wanted().map_err(|error| NotReady::new(Reason::SignatureInvalid, error))?;
            work.files.fetch_wanted(namespace).await.map_err(NotReady::source)?;
        }
    }
}

struct Work {
    attempt: Attempt,
    subject: Subject,
    files: Arc<Fetching<Folder>>,
    questions: Arc<Reads>,
    replies: Replies,
    earlier: Option<Earlier>,
    past: Past,
    is_requested: bool,
}

impl Work {
    /// A chart's next revision differs from the last although nothing has changed. So the last is repeated first, and
    /// only if that comes out differently is there a next. It blocks.
    fn run(&self, pool: &Pool, mut turn: Share) -> Rendering {
        let _timer = self.attempt.tools.metrics.time(Stage::Render);
        let Histories { current, next } = &self.past.histories;
        let answers = || Answers::new(&self.attempt, &self.questions, &self.replies, &self.past);
        // The last render did not find the objects that it then made.
        for (current, hides_own) in current.iter().flat_map(|current| [(current, false), (current, true)]) {
            let mut answers = answers();
            answers.hides_own = hides_own;
            let (repeated, has_charts) = self.render(pool, current, &answers, turn);
            let is_final = match &repeated.result {
                Ok(candidate) => !has_charts || self.past.is_unchanged(&candidate.offer, self.attempt.rolls_back),
                Err(cause) => cause.reason == Reason::ApiUnavailable || self.files.wants_more(),
            };
            if is_final || self.replies.are_missing() {
                return repeated;
            }
            turn = repeated.turn;
            if !answers.has_looked_up_own() {
                break;
            }
        }
        self.render(pool, next, &answers(), turn).0
    }

    /// Says too whether helm has run.
    fn render(&self, pool: &Pool, history: &History, answers: &Answers<'_>, turn: Share) -> (Rendering, bool) {
        let key = self.attempt.tools.keys.root();
        let resolved = &self.subject.resolved;
        let input = Input { history: history.clone(), ..self.input() };

        self.files.record();
        let rendered = pool.render(&input, &*self.files, answers);
        let mut footprint = self.files.take_footprint();
        let rendered = footprint.enforce_limit().and(rendered);
        answers.forget_own(rendered.iter().flat_map(|rendered| &rendered.objects).map(|object| &object.id));
        let has_charts = rendered.as_ref().is_ok_and(|rendered| rendered.charts.is_some());
        let inputs = Digest::of(key, [resolved.inputs_digest(&footprint, answers.digest())]);

        let blame = |error: Diagnostic| NotReady::new(answers.blame(&error).unwrap_or(Reason::RenderFailed), error);
        let mut result = rendered.map_err(blame).and_then(|rendered| {
            let mut candidate = self.candidate(rendered, inputs, answers.capabilities_digest())?;
            candidate.offer.charts.take_if(|_| history.is_template);
            if let Some(earlier) = self.earlier.as_ref().filter(|_| history.is_template) {
                let render = candidate.render.look();
                let bases = self.files.remote_bases();
                let first = first_format::inputs(resolved, &render, answers, &bases).map_err(blame)?;
                let again = || Render::of(&mut pool.render(&input, &*self.files, answers).ok()?, key).ok();
                candidate.offer.formerly = earlier.matching(first, &render, again);
            }
            Ok(candidate)
        });
        self.questions.forget_content();
        let mut ingredients = resolved.ingredients(&footprint);
        ingredients.push((cause::LOOKUPS.to_owned(), answers.digest()));
        let basis = Arc::new(Basis {
            ingredients: ingredients.into_iter().map(|(name, it)| (name.into(), Digest::of(key, [it]))).collect(),
            settings: self.subject.settings(&self.attempt),
            questions: footprint.questions().cloned().collect(),
            answers: answers_digest(&footprint, key),
            objects: self.questions.versions(),
            guesses: result.as_ref().map(|candidate| candidate.unknown_kinds.clone()).unwrap_or_default(),
        });
        if let Ok(candidate) = &mut result {
            candidate.basis = (!answers.was_refused_an_input()).then(|| basis.clone());
        }
        let verified = self.subject.verified(&self.files, basis);
        (
            Rendering { verified, inputs, result, apis: answers.apis(), questions: self.questions.clone(), turn },
            has_charts,
        )
    }

    fn input(&self) -> Input {
        let mut input = self.subject.resolved.input.clone();
        // They change no object, so they are no part of the inputs. The environment covers them.
        input.admin_policies = self.attempt.tools.policies.clone();
        // Checksums are stamped later, so that outside config is no input.
        input.pipeline.checksums.get_or_insert_default().enabled = Some(false);
        input
    }

    fn candidate(
        &self,
        mut rendered: engine::Rendered,
        inputs: Digest,
        capabilities: Option<Digest>,
    ) -> Result<Candidate, NotReady> {
        let keys = &self.attempt.tools.keys;
        let render = Render::of(&mut rendered, keys.root());
        // No one else learns the secrets of a render that is refused.
        let refuse = |error: String| NotReady::new(Reason::RenderFailed, rendered.secrets.masker()(&error));
        let mut render = render.map_err(refuse)?;
        render.policies = rendered.policies;
        render.secrets = rendered.secrets;
        render.ignored = rendered.ignored;
        render.needed = rendered.needed;

        let offer = Offer {
            render: render.digest(&keys.of(Purpose::Render)),
            inputs,
            capabilities,
            charts: rendered.charts.map(Arc::new),
            is_requested: self.is_requested,
            is_sensitive: self.subject.resolved.is_sensitive || rendered.is_sensitive,
            ..Offer::default()
        };
        let violation = |it: &engine::SchemaViolation| (Digest::of(keys.root(), [it.subject]), it.error.to_string());
        let has_delete_hooks = render.has_delete_hooks();
        let held = self.attempt.tools.allowance.admit(&self.attempt.name.namespace, Arc::new(render));
        Ok(Candidate {
            has_delete_hooks,
            render: held.map_err(|why| NotReady::new(Reason::RenderFailed, why))?,
            offer,
            sources: Versions::new(),
            commits: self.files.commits(),
            warnings: rendered.warnings.iter().map(Diagnostic::to_string).collect(),
            schema_violations: rendered.schema_violations.iter().map(violation).collect(),
            unknown_kinds: rendered.unknown_kinds,
            basis: None,
        })
    }
}

fn answers_digest(footprint: &Footprint, key: &Key) -> Digest {
    Digest::of(key, [footprint.digest(key)])
}
