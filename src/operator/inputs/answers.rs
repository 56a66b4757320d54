//! Answers the engine's questions about the cluster, on the thread that waits for the worker.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::attempt::Attempt;
use super::past::Past;
use super::replies::Replies;
use crate::api::{Reason, ReleaseName};
use crate::apply::{Digest, is_applied_by, is_prunable};
use crate::connection::{self, Live, Resource, Scoped, as_list};
use crate::engine::{self, Capabilities, Fields, Found, HelmRecord, Key, Namespace};
use crate::files::Lookup;
use crate::k8s::{ObjectId, Scope};
use crate::operator::access::Reads;
use crate::yaml::{Diagnostic, Result};

/// Whether a kind that was unknown, and taken to be namespaced, has turned out not to be.
pub fn guessed_wrong(client: &Scoped, guesses: &[(String, String)]) -> bool {
    let mut known =
        guesses.iter().filter_map(|(api_version, kind)| client.discovery().known_resource(api_version, kind));
    known.any(|resource| !resource.namespaced)
}

/// Covers the version and the APIs of a cluster.
pub fn apis_digest(key: &Key, capabilities: &Capabilities) -> Digest {
    Digest::of(key, capabilities.api_versions.iter().chain(&capabilities.kube_version))
}

pub struct Answers<'a> {
    /// The cluster that the objects go to, with the release's rights.
    client: &'a Scoped,
    key: &'a Key,
    replies: &'a Replies,
    questions: &'a Arc<Reads>,
    release: &'a ReleaseName,
    prunes: bool,
    past: &'a Past,
    /// A digest of each answer that can change. They are inputs of the render as much as its files are.
    answers: RefCell<BTreeSet<engine::Digest>>,
    /// What charts have asked for by name, with a digest if it is there.
    looked_up: RefCell<BTreeMap<ObjectId, Option<engine::Digest>>>,
    /// What is followed for another reason.
    read: RefCell<BTreeSet<ObjectId>>,
    apis: Cell<Option<Digest>>,
    /// A digest of each list that a chart has looked up. Like the APIs, lists are not followed.
    lists: RefCell<BTreeSet<engine::Digest>>,
    refusals: RefCell<Vec<String>>,
    has_failed: Cell<bool>,
    was_refused_an_input: Cell<bool>,
    /// A lookup finds none of the release's own objects, as before they were applied.
    pub hides_own: bool,
    has_looked_up_own: Cell<bool>,
}

impl<'a> Answers<'a> {
    pub fn new(attempt: &'a Attempt, questions: &'a Arc<Reads>, replies: &'a Replies, past: &'a Past) -> Self {
        Self {
            client: &attempt.target,
            key: attempt.tools.keys.root(),
            replies,
            questions,
            release: &attempt.owner,
            prunes: attempt.prunes,
            past,
            looked_up: RefCell::default(),
            read: RefCell::default(),
            lists: RefCell::default(),
            answers: RefCell::default(),
            apis: Cell::default(),
            refusals: RefCell::default(),
            has_failed: Cell::default(),
            was_refused_an_input: Cell::default(),
            hides_own: false,
            has_looked_up_own: Cell::default(),
        }
    }

    /// Covers all the answers so far, in whatever order they were asked for.
    pub fn digest(&self) -> engine::Digest {
        self.key.digest(self.answers.borrow().iter().chain(self.looked_up.borrow().values().flatten()))
    }

    /// The release's own objects are no inputs, or each apply would call for another render.
    pub fn forget_own<'b>(&self, rendered: impl Iterator<Item = &'b ObjectId>) {
        let mut looked_up = self.looked_up.borrow_mut();
        let own: BTreeSet<_> = rendered.filter(|id| looked_up.remove(id).is_some()).collect();
        if !own.is_empty() && !self.replies.are_missing() {
            self.questions.retain(|id| !own.contains(id) || self.read.borrow().contains(id));
        }
    }

    pub fn has_looked_up_own(&self) -> bool {
        self.has_looked_up_own.get()
    }

    /// Covers the APIs that a chart was told of.
    pub fn apis(&self) -> Option<Digest> {
        self.apis.get()
    }

    /// Covers those, and the lists that it looked up.
    pub fn capabilities_digest(&self) -> Option<Digest> {
        let lists = self.lists.borrow();
        let with_lists =
            |apis: Digest| Digest::of(self.key, lists.iter().map(ToString::to_string).chain([apis.to_string()]));
        self.apis().map(|apis| if lists.is_empty() { apis } else { with_lists(apis) })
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

    /// `question` must tell all that the reply depends on.
    fn ask<T, F>(&self, question: Value, ask: impl FnOnce(Scoped) -> F) -> Result<T, connection::Error>
    where
        T: Clone + Default + Send + Sync + 'static,
        F: Future<Output = Result<T, connection::Error>> + Send + 'static,
    {
        self.replies.wait(question.to_string(), ask(self.client.clone()))
    }

    fn get(&self, api_version: &str, id: &ObjectId) -> Result<Option<Arc<Live>>, connection::Error> {
        let (api_version, id) = (api_version.to_owned(), id.clone());
        self.ask(json!(["get", api_version, id]), |client| async move {
            Ok(client.get(&api_version, &id).await?.map(Arc::new))
        })
    }

    /// The same for an object whose changes call for another render.
    fn follow(&self, api_version: &str, id: &ObjectId) -> Result<Option<Arc<Live>>, connection::Error> {
        let (api_version, id, questions) = (api_version.to_owned(), id.clone(), self.questions.clone());
        self.ask(
            json!(["follow", api_version, id]),
            |client| async move { questions.get(&client, &api_version, &id).await },
        )
    }

    fn resource(&self, api_version: &str, kind: &str) -> Result<Option<Resource>, connection::Error> {
        let (api_version, kind) = (api_version.to_owned(), kind.to_owned());
        self.ask(json!(["resource", api_version, kind]), |client| async move {
            client.resource(&api_version, &kind).await.map(Some)
        })
    }

    fn referred_to(&self, id: &ObjectId, read: bool) -> Result<Option<Arc<Live>>, connection::Error> {
        let (group, kind) = (id.group.clone(), id.kind.clone());
        let resource = self.ask(json!(["kind", group, kind]), |client| async move {
            client.discovery().resource_in_any_version(&group, &kind).await.map(Some)
        });
        let Some(resource) = resource? else { return Ok(None) };
        let id = if resource.namespaced { id.clone() } else { id.in_namespace("") };
        // What only has to exist is watched only while it does not, since its other changes do not matter.
        if !read {
            let live = self.get(&resource.api_version, &id)?;
            if live.is_some() || self.replies.are_missing() {
                return Ok(live);
            }
        }
        self.read.borrow_mut().insert(id.clone());
        self.follow(&resource.api_version, &id)
    }

    fn looked_up(&self, lookup: &Lookup) -> Result<Option<Value>, connection::Error> {
        let digest = |content: &Value| self.key.digest([json!(lookup).to_string(), content.to_string()]);
        let asked = lookup.clone();
        if lookup.name.is_empty() {
            let items = self.ask(json!(["list", lookup]), |client| async move { client.listed_by(&asked).await })?;
            self.lists.borrow_mut().insert(digest(&items.iter().map(without_version).collect()));
            return Ok(Some(as_list(lookup, items)));
        }
        let named = self.ask(json!(["name", lookup]), |client| async move { client.named_by(&asked).await });
        let Some(id) = named? else { return Ok(None) };
        let live = self.follow(&lookup.api_version, &id)?;
        if live.as_ref().is_some_and(|live| is_applied_by(live, self.release)) {
            self.looked_up.borrow_mut().insert(id.clone(), None);
            self.forget_own([&id].into_iter());
            self.has_looked_up_own.set(true);
            if self.hides_own {
                return Ok(None);
            }
        } else {
            self.looked_up.borrow_mut().insert(id, live.as_ref().map(|live| digest(&without_version(&live.value))));
        }
        Ok(live.map(|live| live.value.clone()))
    }

    fn found(&self, doing: String, answer: Result<Option<String>, connection::Error>) -> Result<Found> {
        match answer {
            Ok(Some(json)) => Ok(Found::Present(Some(json))),
            Ok(None) | Err(connection::Error::UnknownKind { .. } | connection::Error::BadName(_)) => Ok(Found::Absent),
            Err(error) if error.is_forbidden() => Ok(Found::Forbidden(self.refused(&error))),
            Err(error) => Err(self.fail(doing, &error)),
        }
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

fn without_version(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.shift_remove("resourceVersion");
    }
    object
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
        match self.resource(api_version, kind) {
            Ok(Some(resource)) if resource.namespaced => Ok(Some(Scope::Namespaced)),
            // Only this answer renders differently from the guess that is made for an unknown kind.
            Ok(Some(_)) => {
                self.note(about_kind(api_version, kind));
                Ok(Some(Scope::Cluster))
            }
            Ok(None) | Err(connection::Error::UnknownKind { .. }) => Ok(None),
            Err(error) => Err(self.fail(format!("look up {kind} in {api_version}"), &error)),
        }
    }

    fn capabilities(&self) -> Result<Capabilities> {
        let found = self.ask(json!("capabilities"), |client| async move { client.discovery().capabilities().await });
        let found = found.map_err(|error| self.fail("list the APIs".to_owned(), &error))?;
        self.apis.set(Some(apis_digest(self.key, &found)));
        Ok(found)
    }

    fn find(&self, id: &ObjectId, read: bool) -> Result<Found> {
        let found = match self.referred_to(id, read) {
            Ok(Some(live)) if !read && self.prunes && is_prunable(id, &live, self.release) => Found::Leaving,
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
        self.read.borrow_mut().insert(id.clone());
        let answer = match self.follow("v1", &id) {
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

    fn look_up(&self, lookup: &Lookup) -> Result<Found> {
        let answer = self.looked_up(lookup).map(|found| found.map(|found| found.to_string()));
        if answer.as_ref().is_err_and(connection::Error::is_forbidden) {
            self.was_refused_an_input.set(true);
        }
        self.found(format!("look up {} {}", lookup.kind, lookup.name), answer)
    }

    /// A Secret that is gone, as a hook's may be, still has its values in the current revision.
    fn live(&self, api_version: &str, id: &ObjectId) -> Result<Found> {
        let live = self.get(api_version, id);
        let answer =
            live.and_then(|live| live.map_or_else(|| self.past.stored(id), |live| Ok(Some(live.value.to_string()))));
        self.found(format!("read {id}"), answer)
    }

    fn helm_record(&self, namespace: &str, name: &str) -> Result<HelmRecord> {
        let about = [namespace, name].map(str::to_owned);
        let record = self.ask(json!(["helm", about]), |client| async move {
            client.helm_record(&about[0], &about[1]).await.map(Some)
        });
        let record = record.map_err(|error| self.fail(format!("look for helm's record of {name}"), &error))?;
        Ok(record.unwrap_or(HelmRecord::Absent))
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
