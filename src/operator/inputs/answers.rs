//! Answers the engine's questions about the cluster, on the thread that waits for the worker.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::api::{Reason, ReleaseName};
use crate::apply::{Digest, is_prunable};
use crate::connection::{self, Live, Scoped};
use crate::engine::{self, Capabilities, Fields, Found, Key, Namespace};
use crate::k8s::{ObjectId, Scope};
use crate::operator::access::Reads;
use crate::yaml::{Diagnostic, Result};

/// Whether a kind that was unknown, and taken to be namespaced, has turned out not to be.
pub fn guessed_wrong(client: &Scoped, guesses: &[(String, String)]) -> bool {
    let mut known =
        guesses.iter().filter_map(|(api_version, kind)| client.discovery().known_resource(api_version, kind));
    known.any(|resource| !resource.namespaced)
}

pub struct Answers<'a> {
    /// Acts as the release's ServiceAccount.
    client: &'a Scoped,
    key: &'a Key,
    runtime: Handle,
    questions: &'a Reads,
    /// The release, unless it prunes nothing.
    pruner: Option<&'a ReleaseName>,
    /// A digest of each answer that can change. They are inputs of the render as much as its files are.
    answers: RefCell<BTreeSet<engine::Digest>>,
    capabilities: Cell<Option<Digest>>,
    refusals: RefCell<Vec<String>>,
    has_failed: Cell<bool>,
    was_refused_an_input: Cell<bool>,
}

impl<'a> Answers<'a> {
    pub fn new(client: &'a Scoped, key: &'a Key, questions: &'a Reads, pruner: Option<&'a ReleaseName>) -> Self {
        Self {
            client,
            key,
            runtime: Handle::current(),
            questions,
            pruner,
            answers: RefCell::default(),
            capabilities: Cell::default(),
            refusals: RefCell::default(),
            has_failed: Cell::default(),
            was_refused_an_input: Cell::default(),
        }
    }

    /// Covers all the answers so far, in whatever order they were asked for.
    pub fn digest(&self) -> engine::Digest {
        self.key.digest(self.answers.borrow().iter())
    }

    /// Covers what a chart was told about the cluster.
    pub fn capabilities_digest(&self) -> Option<Digest> {
        self.capabilities.get()
    }

    /// Whether a right that is granted later would change the render. No version tells of that.
    pub fn was_refused_an_input(&self) -> bool {
        self.was_refused_an_input.get()
    }

    /// The reason for a failed render, if the cluster and not the template is to blame. It is then tried again.
    pub fn blame(&self, error: &Diagnostic) -> Option<Reason> {
        if self.has_failed.get() {
            return Some(Reason::ApiUnavailable);
        }
        self.refusals.borrow().iter().any(|why| error.to_string().contains(why)).then_some(Reason::Forbidden)
    }

    fn note(&self, answer: Fields) {
        self.answers.borrow_mut().insert(answer.digest(self.key));
    }

    async fn look_up(&self, id: &ObjectId, read: bool) -> Result<Option<Arc<Live>>, connection::Error> {
        let resource = self.client.discovery().resource_in_any_version(&id.group, &id.kind).await?;
        let id = if resource.namespaced { id.clone() } else { id.in_namespace("") };
        // What only has to exist is watched only while it does not, since its other changes do not matter.
        if !read && let Some(live) = self.client.get(&resource.api_version, &id).await? {
            return Ok(Some(live.into()));
        }
        self.questions.get(self.client, &resource.api_version, &id).await
    }

    fn refused(&self, error: &connection::Error) -> String {
        self.refusals.borrow_mut().push(error.to_string());
        error.to_string()
    }

    fn fail(&self, doing: String, error: &connection::Error) -> Diagnostic {
        self.has_failed.set(true);
        Diagnostic::error(format!("cannot {doing}: {error}"))
    }
}

/// What a checksum is made from. The first release counted it among the inputs.
fn config_only(live: &Live) -> Value {
    let annotations = json!({"trel.dev/checksum": live.annotation("trel.dev/checksum")});
    json!({"metadata": {"annotations": annotations}, "data": live.value["data"], "binaryData": live.value["binaryData"]})
}

fn about_kind(api_version: &str, kind: &str) -> Fields {
    Fields::default().with("clusterScoped", &[api_version, kind])
}

/// The words of a refusal do not count, since they change with the versions of trel and Kubernetes.
fn about_config(id: &ObjectId, found: &Found) -> Fields {
    let fields = Fields::default().with("config", &[&*id.kind, &id.namespace, &id.name]);
    match found {
        Found::Present(content) => fields.with("content", content),
        Found::Forbidden(_) => fields.with("forbidden", &true),
        Found::Leaving | Found::Absent | Found::Unchecked => fields,
    }
}

fn about_namespace(name: &str, answer: &Namespace) -> Fields {
    let fields = Fields::default().with("namespace", &name);
    match answer {
        Namespace::Read { labels, annotations } => fields.with("labels", labels).with("annotations", annotations),
        Namespace::Forbidden(_) => fields.with("forbidden", &true),
    }
}

impl engine::Cluster for Answers<'_> {
    fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>> {
        match self.runtime.block_on(self.client.resource(api_version, kind)) {
            Ok(resource) if resource.namespaced => Ok(Some(Scope::Namespaced)),
            // Only this answer renders differently from the guess that is made for an unknown kind.
            Ok(_) => {
                self.note(about_kind(api_version, kind));
                Ok(Some(Scope::Cluster))
            }
            Err(connection::Error::UnknownKind { .. }) => Ok(None),
            Err(error) => Err(self.fail(format!("look up {kind} in {api_version}"), &error)),
        }
    }

    fn capabilities(&self) -> Result<Capabilities> {
        let found = self.runtime.block_on(self.client.discovery().capabilities());
        let found = found.map_err(|error| self.fail("list the APIs".to_owned(), &error))?;
        self.capabilities.set(Some(Digest::of(self.key, found.api_versions.iter().chain(&found.kube_version))));
        Ok(found)
    }

    fn find(&self, id: &ObjectId, read: bool) -> Result<Found> {
        let found = match self.runtime.block_on(self.look_up(id, read)) {
            Ok(Some(live)) if !read && self.pruner.is_some_and(|release| is_prunable(id, &live, release)) => {
                Found::Leaving
            }
            Ok(Some(live)) => Found::Present(read.then(|| config_only(&live).to_string())),
            Ok(None) | Err(connection::Error::UnknownKind { .. } | connection::Error::BadName(_)) => Found::Absent,
            // An API that is down says nothing about a reference into it.
            Err(error) if error.is_forbidden() || (!read && error.code() == Some(503)) => {
                Found::Forbidden(self.refused(&error))
            }
            Err(error) => return Err(self.fail(format!("read {id}"), &error)),
        };
        // Whether something exists decides a warning, and changes no object.
        if read {
            self.note(about_config(id, &found));
        }
        Ok(found)
    }

    fn namespace(&self, name: &str) -> Result<Namespace> {
        let id = ObjectId::new("", "Namespace", "", name);
        let answer = match self.runtime.block_on(self.questions.get(self.client, "v1", &id)) {
            Ok(found) => {
                let meta = found.map(|live| live.meta.clone()).unwrap_or_default();
                let labels = meta.labels.unwrap_or_default();
                let annotations = meta.annotations.unwrap_or_default();
                Namespace::Read { labels, annotations }
            }
            Err(error) if error.is_forbidden() => {
                self.was_refused_an_input.set(true);
                Namespace::Forbidden(self.refused(&error))
            }
            Err(error) => return Err(self.fail(format!("read {id}"), &error)),
        };
        self.note(about_namespace(name, &answer));
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// They are part of the stored digest of a release's inputs, and must never be regenerated.
    #[test]
    fn answers_have_the_digests_that_the_first_release_gave_them() {
        let id = ObjectId::new("", "Secret", "shop", "db");
        let key = Key::new("test");
        let live = Live::try_from(json!({"metadata": {"resourceVersion": "7"}, "data": {"a": "YQ=="}})).unwrap();
        let labels = [("tier".to_owned(), "app".to_owned())].into();
        let answers = [
            about_kind("example.com/v1", "Widget"),
            about_config(&id, &Found::Present(Some(config_only(&live).to_string()))),
            about_config(&id, &Found::Absent),
            about_config(&id, &Found::Forbidden("in any words".to_owned())),
            about_namespace("shop", &Namespace::Read { labels, annotations: Default::default() }),
            about_namespace("shop", &Namespace::Forbidden("in any words".to_owned())),
        ];
        let digests = answers.map(|answer| answer.digest(&key));
        assert_eq!(BTreeSet::from(digests).len(), digests.len());
        assert_eq!(Digest::of(&key, digests).to_string(), "d9a0a29a910ea2d2284d65e7");
    }
}
