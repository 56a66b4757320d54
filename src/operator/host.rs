//! Answers the engine's questions about the cluster, on the thread that waits for the worker.

use std::cell::{Cell, RefCell};

use serde::Serialize;
use tokio::runtime::Handle;

use super::problem::Reason;
use super::reads::Reads;
use crate::cluster::{self, Client};
use crate::engine::{self, Key, Namespace};
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Result};

pub struct Host<'a> {
    /// Acts as the release's ServiceAccount.
    client: &'a Client,
    key: &'a Key,
    runtime: &'a Handle,
    questions: &'a Reads,
    /// A digest of each answer that can change. They are inputs of the render as much as its files are.
    answers: RefCell<Vec<engine::Digest>>,
    refusals: RefCell<Vec<String>>,
    has_failed: Cell<bool>,
}

impl<'a> Host<'a> {
    pub fn new(client: &'a Client, key: &'a Key, runtime: &'a Handle, questions: &'a Reads) -> Self {
        let (answers, refusals, has_failed) = Default::default();
        Self { client, key, runtime, questions, answers, refusals, has_failed }
    }

    /// Covers all the answers, in whatever order they were asked for.
    pub fn digest(&self) -> engine::Digest {
        let mut answers = self.answers.take();
        answers.sort();
        self.key.digest(answers)
    }

    /// The reason for a failed render, if the cluster and not the template is to blame. It is then tried again.
    pub fn blame(&self, error: &Diagnostic) -> Option<Reason> {
        let was_refused = || self.refusals.borrow().iter().any(|why| error.to_string().contains(why));
        self.has_failed.get().then_some(Reason::ApiUnavailable).or_else(|| was_refused().then_some(Reason::Forbidden))
    }

    fn answer<T: Serialize>(&self, question: impl Serialize, answer: T) -> Result<T> {
        self.answers.borrow_mut().push(self.key.digest([serde_json::json!([question, answer]).to_string()]));
        Ok(answer)
    }

    fn refused(&self, error: &cluster::Error) -> String {
        self.refusals.borrow_mut().push(error.to_string());
        error.to_string()
    }

    fn fail(&self, doing: String, error: &cluster::Error) -> Diagnostic {
        self.has_failed.set(true);
        Diagnostic::error(format!("cannot {doing}: {error}"))
    }
}

impl engine::Cluster for Host<'_> {
    fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>> {
        match self.runtime.block_on(self.client.resource(api_version, kind)) {
            Ok(resource) if resource.namespaced => Ok(Some(Scope::Namespaced)),
            // Only this answer renders differently from the guess that is made for an unknown kind.
            Ok(_) => self.answer([api_version, kind], Some(Scope::Cluster)),
            Err(cluster::Error::UnknownKind { .. }) => Ok(None),
            Err(error) => Err(self.fail(format!("look up {kind} in {api_version}"), &error)),
        }
    }

    fn capabilities(&self) -> Result<engine::Capabilities> {
        engine::Offline.capabilities()
    }

    fn find(&self, id: &ObjectId, read: bool) -> Result<engine::Found> {
        engine::Offline.find(id, read)
    }

    fn namespace(&self, name: &str) -> Result<Namespace> {
        let id = ObjectId::new("", "Namespace", "", name);
        let answer = match self.runtime.block_on(self.questions.get(self.client, "v1", &id)) {
            Ok(found) => {
                let meta = found.map(|live| live.meta.clone()).unwrap_or_default();
                let (labels, annotations) = (meta.labels.unwrap_or_default(), meta.annotations.unwrap_or_default());
                Namespace::Read { labels, annotations }
            }
            Err(error) if error.is_forbidden() => Namespace::Forbidden(self.refused(&error)),
            Err(error) => return Err(self.fail(format!("read {id}"), &error)),
        };
        self.answer(id, answer)
    }
}
