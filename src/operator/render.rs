//! Keeps a release's render up to date with its inputs.
//!
//! Fetching and rendering run beside the release's task, so a slow source never delays drift repair.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use super::controller::name_of;
use super::problem::{Alarm, Problem, Reason, Retry};
use super::reads::Reads;
use super::{Context, annotation};
use crate::api::TemplateRelease;
use crate::cluster::{self, Client, Digest, Manifest, Render};
use crate::engine::{self, Namespace};
use crate::fetch::{self, RemoteBase, Resolved};
use crate::k8s::{ObjectId, Scope};
use crate::sync::Task;
use crate::yaml::{self, Diagnostic};

/// A render can fail through no fault of its inputs: a remote base is down, or a busy machine runs out its time.
const LONGEST_BETWEEN_FAILED_RENDERS: Duration = Duration::from_secs(900);

/// A render that has yet to become a revision.
pub struct Candidate {
    pub render: Arc<Render>,
    pub digest: Digest,
    pub inputs: Digest,
    pub sources: Vec<(String, String)>,
    pub is_sensitive: bool,
    pub warnings: Vec<String>,
    /// The apiVersion and kind of objects that were taken to be namespaced because nobody knew.
    pub unknown_kinds: Vec<(String, String)>,
    /// A person asked for it, which also gives a failed revision another try.
    pub is_requested: bool,
}

enum Outcome {
    Unchanged,
    /// A poll found a new version. The render reads everything again, with today's rights.
    Moved,
    Rendered(Box<Rendered>),
}

struct Rendered {
    basis: Basis,
    result: Result<Candidate, Problem>,
    questions: Reads,
    turn: OwnedSemaphorePermit,
}

/// What a render was made from. While that stays the same, so does its result.
#[derive(Clone)]
struct Basis {
    inputs: engine::Digest,
    /// The repositories that kustomizations named, which only a render finds.
    bases: Vec<RemoteBase>,
}

/// What a person last asked for: a generation of the spec, and a value of the reconcile annotation.
type Request = (Option<i64>, Option<String>);

struct Job {
    _task: Task,
    result: oneshot::Receiver<Result<Outcome, Problem>>,
    /// `None` for a poll, which uses what the last render read.
    reads: Option<Arc<Reads>>,
}

#[derive(Default)]
pub struct Renderer {
    pub candidate: Option<Candidate>,
    /// Held from the render until the first attempt to apply it.
    pub turn: Option<OwnedSemaphorePermit>,
    job: Option<Job>,
    /// What the last attempt to resolve the inputs read.
    reads: Option<Arc<Reads>>,
    /// What the last render asked of the cluster by itself. The digest of the inputs does not cover it.
    questions: Option<Reads>,
    asked: Option<Request>,
    answered: Option<Request>,
    is_stale: bool,
    rendered: Option<Basis>,
    render_problem: Option<Problem>,
    /// When to try a failed render again, and how long that wait is.
    next_attempt: Option<(Instant, Duration)>,
    fetch_problem: Option<Problem>,
    retry: Retry,
    next_poll: Option<Instant>,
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
            self.asked = Some(request.clone());
        }
        self.collect(release, alarm);
        // Changes wait in their mailbox while a render runs, and are then compared with what it read.
        if !self.is_rendering() {
            let is_due = self.rendered.is_some() && self.next_attempt.is_some_and(|(time, _)| alarm.has_come(time));
            if is_due || self.questions.as_ref().is_some_and(Reads::forget_changed) {
                self.render_again();
            }
            if self.reads.as_ref().is_some_and(|reads| reads.forget_changed()) {
                (self.job, self.is_stale) = (None, true);
                self.retry.hurry();
            }
        }
        if self.job.is_some() || self.retry.wait(alarm).is_err() {
            return;
        }
        let is_poll = !self.is_stale;
        if is_poll && !(self.needs_polling(release) && self.next_poll.is_some_and(|time| alarm.has_come(time))) {
            return;
        }
        let fresh = (!is_poll).then(|| Arc::new(Reads::new(context, &name_of(&**release), wake)));
        let Some(reads) = fresh.clone().or(self.reads.clone()) else { return };
        let client = context.client.acting_as(&name_of(&**release).namespace, release.spec.service_account());
        let work = Work { context: context.clone(), release: release.clone(), client, reads, wake: wake.clone() };
        let (last, is_requested) =
            (self.rendered.clone(), request.1.is_some() && request.1 != self.handled_request(release));
        let ((sender, result), wake) = (oneshot::channel(), wake.clone());
        let task = Task::spawn(async move {
            let _ = sender.send(Box::pin(work.run(last, is_poll, is_requested)).await);
            wake.notify_one();
        });
        (self.job, self.is_stale) = (Some(Job { _task: task, result, reads: fresh }), false);
    }

    fn collect(&mut self, release: &TemplateRelease, alarm: &mut Alarm) {
        let result = match self.job.as_mut().map(|job| job.result.try_recv()) {
            None | Some(Err(oneshot::error::TryRecvError::Empty)) => return,
            Some(result) => result.unwrap_or_else(|_| Err(interrupted())),
        };
        let fresh = self.job.take().and_then(|job| job.reads);
        // After a failed poll nothing needs reading again: the next attempt is a poll too.
        self.is_stale = result.is_err() && fresh.is_some();
        self.next_poll =
            Some(Instant::now() + if result.is_ok() { release.spec.interval() } else { Default::default() });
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
        self.retry.hurry();
    }

    /// Why the inputs give no render. `None` while that is not yet known for the current spec.
    pub fn verdict(&self) -> Option<Result<(), Problem>> {
        let problem = self.fetch_problem.clone().or(self.render_problem.clone());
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

fn interrupted() -> Problem {
    Problem::new(Reason::SourceFailed, "the render was interrupted")
}

struct Work {
    context: Arc<Context>,
    release: Arc<TemplateRelease>,
    /// Acts as the release's ServiceAccount.
    client: Client,
    reads: Arc<Reads>,
    wake: Arc<Notify>,
}

impl Work {
    async fn run(self, last: Option<Basis>, is_poll: bool, is_requested: bool) -> Result<Outcome, Problem> {
        let resolved = fetch::resolve(&self.release, &self, &self.context.git, &self.context.key).await;
        let resolved = resolved.map_err(|error| match error {
            fetch::Error::Source(error) => Problem::new(Reason::SourceFailed, error),
            fetch::Error::Values(error) => Problem::new(Reason::ValuesFailed, error),
        })?;
        if let Some(last) = last.filter(|last| last.inputs == resolved.digest)
            && !self.has_moved(last.bases).await?
        {
            return Ok(Outcome::Unchanged);
        }
        if is_poll {
            return Ok(Outcome::Moved);
        }
        let (git, limits) = (self.context.git.clone(), self.context.pool.limits());
        let fetched =
            tokio::task::spawn_blocking(move || (resolved.files(&git, limits, &BTreeMap::new()), resolved)).await;
        let (files, resolved) = fetched.map_err(|_| interrupted())?;
        let files = files.map_err(|error| Problem::new(Reason::SourceFailed, error))?;

        // The turn is taken only now, so that a slow server holds none.
        let turn = self.context.turns.clone().acquire_owned().await.map_err(|_| interrupted())?;
        let runtime = Handle::current();
        let render = move || {
            let questions = Reads::new(&self.context, &name_of(&*self.release), &self.wake);
            let host = Host {
                client: &self.client,
                runtime,
                questions,
                namespace: RefCell::default(),
                has_failed: Cell::new(false),
            };
            let rendered = self.context.pool.render(&resolved.input, &files, &host);
            let basis = Basis { inputs: resolved.digest, bases: files.remote_bases() };
            let result = match (rendered, host.namespace.take()) {
                (Err(error), _) if host.has_failed.get() => return Err(Problem::new(Reason::ApiUnavailable, error)),
                // No watch says when the right is granted, so this is tried again.
                (Err(error), Some(Namespace::Forbidden(why))) if error.to_string().contains(&why) => {
                    return Err(Problem::new(Reason::Forbidden, error));
                }
                (Err(error), _) => Err(error.to_string()),
                (Ok(rendered), namespace) => {
                    self.candidate(&resolved, rendered, json!([namespace, basis.bases]), is_requested)
                }
            };
            let result = result.map_err(|error| Problem::new(Reason::RenderFailed, error));
            Ok(Outcome::Rendered(Box::new(Rendered { basis, result, questions: host.questions, turn })))
        };
        tokio::task::spawn_blocking(render).await.map_err(|_| interrupted())?
    }

    async fn has_moved(&self, bases: Vec<RemoteBase>) -> Result<bool, Problem> {
        let git = self.context.git.clone();
        let ask =
            move || bases.iter().try_fold(false, |moved, base| Ok::<_, Diagnostic>(moved || base.has_moved(&git)?));
        let answer = tokio::task::spawn_blocking(ask).await.map_err(|_| interrupted())?;
        answer.map_err(|error| Problem::new(Reason::SourceFailed, error))
    }

    /// `answers` is what the render learned besides its resolved inputs.
    fn candidate(
        &self,
        resolved: &Resolved,
        rendered: engine::Rendered,
        answers: Value,
        is_requested: bool,
    ) -> Result<Candidate, String> {
        let key = &self.context.key;
        let manifests =
            rendered.objects.into_iter().map(|object| Manifest::new(object.id, object.origin, &object.json, key));
        let render = Render::new(manifests.collect::<Result<_, _>>()?)?;

        let mut warnings: Vec<_> = rendered.warnings.iter().map(Diagnostic::to_string).collect();
        let unsupported =
            render.manifests.iter().filter(|manifest| manifest.hook().is_some_and(|hook| hook.is_for_deletion()));
        warnings.extend(unsupported.map(|hook| format!("{}: {}: delete hooks are not run", hook.origin, hook.id)));

        let answers = json!([answers, rendered.unknown_kinds]).to_string();
        Ok(Candidate {
            digest: render.digest(key),
            inputs: Digest::of(key, [resolved.digest.as_ref(), answers.as_bytes()]),
            sources: resolved.revisions.iter().map(|found| (found.source.clone(), found.revision.clone())).collect(),
            is_sensitive: self.reads.has_read("Secret"),
            unknown_kinds: rendered.unknown_kinds,
            render: Arc::new(render),
            warnings,
            is_requested,
        })
    }

    async fn read<T: DeserializeOwned>(&self, kind: &str, namespace: &str, name: &str) -> yaml::Result<Option<T>> {
        let id = ObjectId::new("", kind, namespace, name);
        let found = self.reads.get(&self.client, "v1", &id).await;
        let found = found.map_err(|error| Diagnostic::error(format!("cannot read {id}: {error}")))?;
        found
            .map(|live| T::deserialize(&live.value).map_err(|_| Diagnostic::error(format!("{id} is malformed"))))
            .transpose()
    }
}

impl fetch::Objects for Work {
    async fn config_map(&self, namespace: &str, name: &str) -> yaml::Result<Option<ConfigMap>> {
        self.read("ConfigMap", namespace, name).await
    }

    async fn secret(&self, namespace: &str, name: &str) -> yaml::Result<Option<Secret>> {
        self.read("Secret", namespace, name).await
    }
}

/// Answers the engine's questions, on the thread that waits for the worker.
struct Host<'a> {
    client: &'a Client,
    runtime: Handle,
    questions: Reads,
    namespace: RefCell<Option<Namespace>>,
    /// A question went unanswered, so a failure of the render is not the template's fault.
    has_failed: Cell<bool>,
}

impl Host<'_> {
    fn fail(&self, error: cluster::Error) -> Diagnostic {
        self.has_failed.set(true);
        Diagnostic::error(error.to_string())
    }
}

impl engine::Cluster for Host<'_> {
    fn scope(&self, api_version: &str, kind: &str) -> yaml::Result<Option<Scope>> {
        match self.runtime.block_on(self.client.resource(api_version, kind)) {
            Ok(resource) => Ok(Some(if resource.namespaced { Scope::Namespaced } else { Scope::Cluster })),
            Err(cluster::Error::UnknownKind { .. }) => Ok(None),
            Err(error) => Err(self.fail(error).context(format!("cannot look up {kind} in {api_version}"))),
        }
    }

    fn namespace(&self, name: &str) -> yaml::Result<Namespace> {
        let id = ObjectId::new("", "Namespace", "", name);
        let answer = match self.runtime.block_on(self.questions.get(self.client, "v1", &id)) {
            Ok(found) => {
                let meta = found.map(|live| live.meta.clone()).unwrap_or_default();
                Namespace::Read {
                    labels: meta.labels.unwrap_or_default(),
                    annotations: meta.annotations.unwrap_or_default(),
                }
            }
            Err(error) if error.is_forbidden() => Namespace::Forbidden(error.to_string()),
            Err(error) => return Err(self.fail(error).context(format!("cannot read {id}"))),
        };
        Ok(self.namespace.borrow_mut().insert(answer).clone())
    }
}
