//! What a release reads: the objects beside it in its file, and behind those a cluster, if there is one.

mod charts;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use k8s_openapi::api::core::v1::{self, ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::{self, TemplateRelease};
use crate::connection::{self, Resource, Scoped};
use crate::engine::{Capabilities, Found, Namespace};
use crate::fetch::{FLUX_GROUP, Objects};
use crate::k8s::{self, ObjectId, Scope};
use crate::sync::locked;
use crate::view::away;
use crate::yaml::{Diagnostic, Json, Node, Origin, Result};

pub struct Surroundings {
    client: Option<Scoped>,
    /// By kind and name, since whether a kind has namespaces may not be known.
    beside: HashMap<(String, String), Vec<Node>>,
    /// The namespace of those that name none.
    namespace: String,
    told: Capabilities,
    guesses: Option<Guesses>,
    asked: Mutex<Asked>,
    answers: Mutex<HashMap<ObjectId, Option<Node>>>,
}

/// What is assumed of a cluster that is not asked, and that other releases share.
#[derive(Clone)]
pub struct Guesses {
    /// By group and kind, from the definitions that those others render.
    pub scopes: Arc<HashMap<(String, String), Scope>>,
    /// Whether any other kind is taken to be namespaced, without a word.
    pub assumes_namespaced: bool,
}

/// What renders have asked for.
#[derive(Clone, Default)]
pub struct Asked {
    /// The objects whose content was wanted.
    pub read: BTreeSet<ObjectId>,
    /// Those of them that the spec names, which are the same for every namespace of a set.
    pub named: BTreeSet<ObjectId>,
    /// Those that only had to exist.
    pub referred_to: BTreeSet<ObjectId>,
    /// What charts looked up. Without a name, it is a list.
    pub looked_up: BTreeSet<ObjectId>,
    /// The namespaces in which helm has a record of a chart's release.
    pub helm_records: BTreeSet<String>,
}

impl Asked {
    pub fn add(&mut self, other: Self) {
        self.read.extend(other.read);
        self.named.extend(other.named);
        self.referred_to.extend(other.referred_to);
        self.looked_up.extend(other.looked_up);
        self.helm_records.extend(other.helm_records);
    }
}

impl Surroundings {
    pub(in crate::view) fn new(
        documents: Vec<Node>,
        namespace: String,
        told: Capabilities,
        client: Option<Scoped>,
    ) -> Self {
        let mut beside = HashMap::<_, Vec<_>>::new();
        for document in documents {
            let text = |keys| document.str_at(keys).unwrap_or_default().to_owned();
            beside.entry((text(&["kind"]), text(&["metadata", "name"]))).or_default().push(document);
        }
        Self { client, beside, namespace, told, guesses: None, asked: Mutex::default(), answers: Mutex::default() }
    }

    pub(in crate::view) fn guessing(self, guesses: Guesses) -> Self {
        Self { guesses: Some(guesses), ..self }
    }

    /// The same objects in front of the release's other cluster, if it has one.
    pub(super) async fn away(&self, release: &TemplateRelease) -> Result<Option<Self>> {
        if release.spec.cluster.is_none() {
            return Ok(None);
        }
        let client = match &self.client {
            Some(home) => Some(away::client(home, release).await?),
            None => None,
        };
        let documents = self.beside.values().flatten().cloned().collect();
        let there = Self::new(documents, self.namespace.clone(), self.told.clone(), client);
        Ok(Some(Self { guesses: self.guesses.clone(), ..there }))
    }

    pub(super) fn has_cluster(&self) -> bool {
        self.client.is_some()
    }

    /// What was asked for since the last call.
    pub fn take_asked(&self) -> Asked {
        std::mem::take(&mut self.asked())
    }

    fn asked(&self) -> MutexGuard<'_, Asked> {
        locked(&self.asked)
    }

    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Node> {
        self.beside.iter().filter(move |((own, _), _)| own == kind).flat_map(|(_, documents)| documents)
    }

    pub fn beside(&self, id: &ObjectId) -> Option<&Node> {
        let is_in_place = |document: &&Node| {
            id.namespace.is_empty()
                || document.str_at(&["metadata", "namespace"]).unwrap_or(&self.namespace) == id.namespace
        };
        self.beside.get(&(id.kind.to_string(), id.name.to_string()))?.iter().find(is_in_place)
    }

    async fn get(&self, id: &ObjectId) -> Result<Option<Node>, connection::Error> {
        if let Some(written) = self.beside(id) {
            return Ok(Some(written.clone()));
        }
        let Some(client) = &self.client else { return Ok(None) };
        if let Some(answer) = locked(&self.answers).get(id) {
            return Ok(answer.clone());
        }
        let resource = client.discovery().resource_in_any_version(&id.group, &id.kind).await?;
        let found = client.get(&resource.api_version, id).await?;
        let found = found.map(|live| Node::from_json(&live.value, &Origin::named(id.to_string())));
        locked(&self.answers).insert(id.clone(), found.clone());
        Ok(found)
    }

    async fn read_id<T: DeserializeOwned>(&self, id: ObjectId) -> Result<Option<T>> {
        self.asked().read.insert(id.clone());
        let found = self.get(&id).await.map_err(|error| Diagnostic::error(format!("cannot read {id}: {error}")))?;
        found.as_ref().map(api::from_document).transpose()
    }

    /// An object of the core group.
    pub(super) async fn read<T: DeserializeOwned>(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<T>> {
        self.read_id(ObjectId::new("", kind, namespace, name)).await
    }

    /// Without a cluster, it is not known that an object does not exist.
    async fn require<T: DeserializeOwned>(&self, id: ObjectId, help: &str) -> Result<Option<T>> {
        let error = Diagnostic::error(format!("{id} is not in the release's file")).help(help);
        self.asked().named.insert(id.clone());
        let found = self.read_id(id).await?;
        if found.is_none() && !self.has_cluster() { Err(error) } else { Ok(found) }
    }

    /// By name. One in the file hides the cluster's.
    pub(super) async fn namespaces(&self) -> Result<BTreeMap<String, ObjectMeta>> {
        let mut all = match &self.client {
            Some(client) => client.list_metadata("/api/v1/namespaces").await?,
            None => Vec::new(),
        };
        for document in self.of_kind("Namespace") {
            all.push(api::from_document::<v1::Namespace>(document)?.metadata);
        }
        Ok(by_name(all))
    }

    /// The same for the Secrets of a namespace.
    pub(super) async fn secrets(&self, namespace: &str) -> Result<BTreeMap<String, ObjectMeta>> {
        let mut all = match &self.client {
            Some(client) => client.list_metadata(&Resource::new("v1", "secrets", true).collection(namespace)?).await?,
            None => Vec::new(),
        };
        for document in self.of_kind("Secret") {
            if document.str_at(&["metadata", "namespace"]).unwrap_or(&self.namespace) == namespace {
                all.push(api::from_document::<Secret>(document)?.metadata);
            }
        }
        Ok(by_name(all))
    }
}

fn by_name(all: Vec<ObjectMeta>) -> BTreeMap<String, ObjectMeta> {
    all.into_iter().map(|meta| (meta.name.clone().unwrap_or_default(), meta)).collect()
}

const ADD_IT: &str = "add it to the file as another document, or read it from the cluster with --live";

impl Objects for Surroundings {
    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<ConfigMap>> {
        self.require(ObjectId::new("", "ConfigMap", namespace, name), ADD_IT).await
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        self.require(ObjectId::new("", "Secret", namespace, name), ADD_IT).await
    }

    fn is_out_of_reach(&self, id: &ObjectId) -> bool {
        self.asked().named.insert(id.clone());
        !self.has_cluster() && self.beside(id).is_none()
    }

    /// The user's own logins stand in for one that cannot be had.
    async fn credentials(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        let id = ObjectId::new("", "Secret", namespace, name);
        let is_written = self.beside(&id).is_some();
        self.asked().named.insert(id.clone());
        self.read_id(id).await.or_else(|error| if is_written { Err(error) } else { Ok(None) })
    }

    async fn flux(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>> {
        let help =
            "only Flux can fetch it: give its files with --source NAME=DIR, or add it with its status to the file";
        self.require(ObjectId::new(FLUX_GROUP, kind, namespace, name), help).await
    }
}

/// The questions of `engine::Cluster`.
impl Surroundings {
    pub(super) async fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>> {
        let group = k8s::split_api_version(api_version).0;
        for (own_group, own_kind, scope) in self.of_kind("CustomResourceDefinition").filter_map(Scope::defined_by) {
            if own_group == group && own_kind == kind {
                return Ok(Some(scope));
            }
        }
        let defined = |guesses: &Guesses| guesses.scopes.get(&(group.to_owned(), kind.to_owned())).copied();
        if let Some(scope) = self.guesses.as_ref().and_then(defined) {
            return Ok(Some(scope));
        }
        let Some(client) = &self.client else {
            let assumes = self.guesses.as_ref().is_some_and(|guesses| guesses.assumes_namespaced);
            return Ok(assumes.then(|| Scope::of_well_known(group, kind).unwrap_or(Scope::Namespaced)));
        };
        match client.resource(api_version, kind).await {
            Ok(resource) => Ok(Some(if resource.namespaced { Scope::Namespaced } else { Scope::Cluster })),
            Err(connection::Error::UnknownKind { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn namespace(&self, name: &str) -> Result<Namespace> {
        let id = ObjectId::new("", "Namespace", "", name);
        self.asked().read.insert(id.clone());
        let found = match self.get(&id).await {
            Err(error) if error.is_forbidden() => return Ok(Namespace::Forbidden(error.to_string())),
            other => other?,
        };
        let strings = |field| {
            let entries = found.iter().filter_map(|found| found.at(&["metadata", field])).flat_map(|map| map.entries());
            entries.map(|(key, value)| (key.to_string(), value.to_string())).collect()
        };
        Ok(Namespace::Read { labels: strings("labels"), annotations: strings("annotations") })
    }

    pub(super) async fn capabilities(&self) -> Result<Capabilities> {
        let mut all = match &self.client {
            Some(client) => client.discovery().capabilities().await?,
            None => Capabilities::default(),
        };
        all.api_versions.extend(self.told.api_versions.clone());
        all.minor_version.take_if(|_| self.told.kube_version.is_some());
        all.given_kinds =
            self.beside.keys().map(|(kind, _)| kind.clone()).collect::<BTreeSet<_>>().into_iter().collect();
        Ok(Capabilities { kube_version: self.told.kube_version.clone().or(all.kube_version), ..all })
    }

    pub(super) async fn find(&self, id: &ObjectId, read: bool) -> Result<Found> {
        if read {
            self.asked().read.insert(id.clone());
        } else {
            self.asked().referred_to.insert(id.clone());
        }
        match self.get(id).await {
            Ok(Some(found)) => Ok(Found::Present(Some(Json::default().write(&found)?))),
            // Another release of the tree, or a controller, is likely to make it.
            Ok(None) if !read && self.guesses.is_some() => Ok(Found::Present(None)),
            Ok(None) if !self.has_cluster() => Ok(Found::Unchecked),
            Ok(None) | Err(connection::Error::UnknownKind { .. } | connection::Error::BadName(_)) => Ok(Found::Absent),
            Err(error) if error.is_forbidden() => Ok(Found::Forbidden(error.to_string())),
            Err(error) => Err(Diagnostic::error(format!("cannot read {id}: {error}"))),
        }
    }
}
