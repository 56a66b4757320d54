//! One attempt to resolve, fetch and render a release, with the rights of its ServiceAccount.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::controller::name_of;
use super::host::Host;
use super::metrics::Stage;
use super::problem::{Problem, Reason};
use super::pushes::Listener;
use super::reads::Reads;
use super::{Context, set};
use crate::api::TemplateRelease;
use crate::cluster::{self, Client, Digest, Manifest, Render};
use crate::engine;
use crate::fetch::{self, FLUX_GROUP, Fetcher, Fetching, Folder, Objects, RemoteBase, Resolved};
use crate::k8s::ObjectId;
use crate::sync::Share;
use crate::yaml::{self, Diagnostic};

/// A render that has yet to become a revision.
pub struct Candidate {
    pub render: Arc<Render>,
    pub digest: Digest,
    pub inputs: Digest,
    pub capabilities: Option<Digest>,
    pub sources: Vec<(String, String)>,
    pub is_sensitive: bool,
    pub warnings: Vec<String>,
    /// The apiVersion and kind of objects that were taken to be namespaced because nobody knew.
    pub unknown_kinds: Vec<(String, String)>,
    /// A person asked for it, which also gives a failed revision another try.
    pub is_requested: bool,
}

pub enum Outcome {
    Unchanged,
    /// A poll found a new version. The render reads everything again, with today's rights.
    Moved,
    Rendered(Box<Rendered>),
}

pub struct Rendered {
    pub basis: Basis,
    pub result: Result<Candidate, Problem>,
    pub questions: Reads,
    pub turn: Share,
}

/// What a render was made from. While that stays the same, so does its result.
#[derive(Clone)]
pub struct Basis {
    inputs: engine::Digest,
    /// The repositories that kustomizations named, which only a render finds.
    pub bases: Vec<RemoteBase>,
}

/// Whether a kind that was unknown, and taken to be namespaced, has turned out not to be.
pub fn guessed_wrong(client: &Client, guesses: &[(String, String)]) -> bool {
    guesses
        .iter()
        .any(|(api_version, kind)| client.known_resource(api_version, kind).is_some_and(|found| !found.namespaced))
}

pub fn interrupted() -> Problem {
    Problem::new(Reason::SourceFailed, "the render was interrupted")
}

pub fn source_failed(error: Diagnostic) -> Problem {
    Problem::new(Reason::SourceFailed, error)
}

impl From<fetch::Error> for Problem {
    fn from(error: fetch::Error) -> Self {
        match error {
            fetch::Error::Source(error) => source_failed(error),
            fetch::Error::Values(error) => Self::new(Reason::ValuesFailed, error),
        }
    }
}

pub struct Work {
    pub context: Arc<Context>,
    pub release: Arc<TemplateRelease>,
    /// Acts as the release's ServiceAccount.
    pub client: Client,
    pub reads: Arc<Reads>,
    pub wake: Arc<Notify>,
    pub fetcher: Fetcher,
    /// For a release that takes push webhooks.
    pub listener: Option<Arc<Listener>>,
}

impl Work {
    pub async fn run(self, last: Option<Basis>, is_poll: bool, is_requested: bool) -> Result<Outcome, Problem> {
        let metrics = self.context.metrics.clone();
        let resolving = metrics.time(Stage::Resolve);
        let (mut resolved, pinned_bases) = if self.release.spec.pin.is_some() {
            set::resolve(&self).await.map(|(resolved, bases)| (resolved, Some(bases)))?
        } else {
            self.listen().await?;
            (fetch::resolve(&self.release, &self, &self.fetcher, &self.context.key).await?, None)
        };
        if let Some(last) = last.filter(|last| last.inputs == resolved.digest)
            && !resolved.has_moved(&self.fetcher, last.bases).await.map_err(source_failed)?
        {
            metrics.count_render(true);
            return Ok(Outcome::Unchanged);
        }
        drop(resolving);
        if is_poll {
            return Ok(Outcome::Moved);
        }
        metrics.count_render(false);
        // They change no object, and change only with a restart, after which every release is rendered anyway.
        resolved.input.admin_policies = self.context.policies.clone();
        let fetching = metrics.time(Stage::Fetch);
        let files = resolved.files(&self.fetcher, self.context.pool.limits(), &BTreeMap::new()).await;
        drop(fetching);
        let mut files = files.map_err(source_failed)?;
        files.pinned_bases = pinned_bases;
        let (files, namespace) = (Arc::new(files), resolved.input.namespace.clone());
        let (this, resolved) = (Arc::new(self), Arc::new(resolved));
        loop {
            // The turn is taken only now, so that a slow server holds none.
            let turn = this.context.turns.take(&namespace).await;
            let (work, resolved, given) = (this.clone(), resolved.clone(), files.clone());
            let render = move || work.render(&resolved, &given, turn, is_requested);
            let outcome = this.context.workers.run(&namespace, render).await.map_err(|_| interrupted())?;
            if !files.wants_base() {
                return outcome;
            }
            drop(outcome);
            files.fetch_wanted(&namespace).await.map_err(source_failed)?;
        }
    }

    /// It blocks.
    fn render(
        &self,
        resolved: &Resolved,
        files: &Fetching<Folder>,
        turn: Share,
        is_requested: bool,
    ) -> Result<Outcome, Problem> {
        let (runtime, _timer) = (Handle::current(), self.context.metrics.time(Stage::Render));
        let questions = Reads::new(&self.context, &name_of(&*self.release), &self.wake);
        let host = Host::new(&self.client, &self.context.key, &runtime, &questions);
        let rendered = self.context.pool.render(&resolved.input, files, &host);
        // Pinned bases are the set's to watch.
        let bases = if files.pinned_bases.is_some() { Vec::new() } else { files.remote_bases() };
        let basis = Basis { inputs: resolved.digest, bases };
        let result = match rendered {
            Ok(rendered) => {
                let inputs =
                    Digest::of(&self.context.key, [resolved.lasting_digest(host.digest(), &files.remote_bases())]);
                let candidate = self.candidate(resolved, rendered, inputs, is_requested);
                candidate.map(|candidate| Candidate { capabilities: host.capabilities.get(), ..candidate })
            }
            Err(error) => match host.blame(&error) {
                Some(reason) => return Err(Problem::new(reason, error)),
                None => Err(error.to_string()),
            },
        };
        let result = result.map_err(|error| Problem::new(Reason::RenderFailed, error));
        questions.forget_content();
        Ok(Outcome::Rendered(Box::new(Rendered { basis, result, questions, turn })))
    }

    /// Gives the listener the token of the release's webhook, or none if that cannot be read.
    pub async fn listen(&self) -> Result<(), Problem> {
        let Some((webhook, listener)) = self.release.spec.webhook.as_ref().zip(self.listener.as_ref()) else {
            return Ok(());
        };
        let (namespace, name) = (name_of(&*self.release).namespace, &webhook.secret_name);
        let token = self.secret(&namespace, name).await.and_then(|secret| {
            let token = secret.and_then(|secret| Some(secret.data?.get("token")?.0.trim_ascii().to_vec()));
            let token = token.filter(|token| !token.is_empty());
            token.ok_or_else(|| Diagnostic::error(format!("there is no Secret {namespace}/{name} with a `token`")))
        });
        listener.set_token(token.as_ref().ok().cloned());
        token.map(drop).map_err(|error| source_failed(error.context("spec.webhook")))
    }

    fn candidate(
        &self,
        resolved: &Resolved,
        rendered: engine::Rendered,
        inputs: Digest,
        is_requested: bool,
    ) -> Result<Candidate, String> {
        let key = &self.context.key;
        let manifests =
            rendered.objects.into_iter().map(|object| Manifest::new(object.id, object.origin, &object.json, key));
        let (policies, secrets) = (rendered.policies, rendered.secrets);
        let render = Render { policies, secrets, ..Render::new(manifests.collect::<Result<_, _>>()?)? };

        let mut warnings: Vec<_> = rendered.warnings.iter().map(Diagnostic::to_string).collect();
        let unsupported =
            render.manifests.iter().filter(|manifest| manifest.hook().is_some_and(|hook| hook.is_for_deletion()));
        warnings.extend(unsupported.map(|hook| format!("{}: {}: delete hooks are not run", hook.origin, hook.id)));

        Ok(Candidate {
            digest: render.digest(key),
            inputs,
            capabilities: None,
            sources: resolved.revisions.iter().map(|found| (found.source.clone(), found.revision.clone())).collect(),
            is_sensitive: resolved.is_sensitive || rendered.is_sensitive,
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

impl Objects for Work {
    async fn config_map(&self, namespace: &str, name: &str) -> yaml::Result<Option<ConfigMap>> {
        self.read("ConfigMap", namespace, name).await
    }

    async fn secret(&self, namespace: &str, name: &str) -> yaml::Result<Option<Secret>> {
        self.read("Secret", namespace, name).await
    }

    async fn flux(&self, kind: &str, namespace: &str, name: &str) -> yaml::Result<Option<serde_json::Value>> {
        let id = ObjectId::new(FLUX_GROUP, kind, namespace, name);
        let read = async {
            let resource = self.client.resource_in_any_version(FLUX_GROUP, kind).await?;
            self.reads.get(&self.client, &resource.api_version, &id).await
        };
        let found =
            read.await.map_err(|error: cluster::Error| Diagnostic::error(format!("cannot read {id}: {error}")))?;
        Ok(found.map(|live| live.value.clone()))
    }
}
