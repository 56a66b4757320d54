//! What a release reads: the objects beside it in its file, and behind those a cluster, if there is one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard};

use k8s_openapi::api::core::v1::{self, ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::api;
use crate::cli::releases::connection::Connection;
use crate::cluster;
use crate::engine::{Capabilities, Cluster, Found, Namespace};
use crate::fetch::{FLUX_GROUP, Objects};
use crate::k8s::{self, ObjectId, Scope};
use crate::sync::locked;
use crate::yaml::{Diagnostic, Json, Node, Origin, Result};

pub struct Surroundings<'a> {
    pub on: Option<&'a Connection>,
    /// By kind and name, since whether a kind has namespaces may not be known.
    beside: HashMap<(String, String), Vec<Node>>,
    /// The namespace of those that name none.
    namespace: String,
    told: Capabilities,
    asked: Mutex<Asked>,
    /// For when there is no connection to lend one.
    runtime: Runtime,
}

#[derive(Default)]
pub struct Asked {
    /// The objects whose content was wanted.
    pub read: BTreeSet<ObjectId>,
    /// Those of them that the spec names, which are the same for every namespace of a set.
    pub named: BTreeSet<ObjectId>,
    /// Those that only had to exist.
    pub referred_to: BTreeSet<ObjectId>,
    answers: HashMap<ObjectId, Option<Node>>,
}

impl<'a> Surroundings<'a> {
    pub(super) fn new(
        documents: Vec<Node>,
        namespace: String,
        told: Capabilities,
        on: Option<&'a Connection>,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        let runtime = runtime.map_err(|error| Diagnostic::error(format!("cannot start: {error}")))?;
        let mut beside = HashMap::<_, Vec<_>>::new();
        for document in documents {
            let text = |keys| document.str_at(keys).unwrap_or_default().to_owned();
            beside.entry((text(&["kind"]), text(&["metadata", "name"]))).or_default().push(document);
        }
        Ok(Self { on, beside, namespace, told, asked: Mutex::default(), runtime })
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        match self.on {
            Some(on) => on.wait(work),
            None => self.runtime.block_on(work),
        }
    }

    pub fn asked(&self) -> MutexGuard<'_, Asked> {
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
        self.beside.get(&(id.kind.clone(), id.name.clone()))?.iter().find(is_in_place)
    }

    async fn get(&self, id: &ObjectId) -> Result<Option<Node>, cluster::Error> {
        let (None, Some(on)) = (self.beside(id), self.on) else { return Ok(self.beside(id).cloned()) };
        if let Some(answer) = self.asked().answers.get(id) {
            return Ok(answer.clone());
        }
        let resource = on.client.resource_in_any_version(&id.group, &id.kind).await?;
        let found = on.client.get(&resource.api_version, id).await?;
        let found = found.map(|live| Node::from_json(&live.value, &Origin::named(id.to_string())));
        self.asked().answers.insert(id.clone(), found.clone());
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
        if found.is_none() && self.on.is_none() { Err(error) } else { Ok(found) }
    }

    pub(super) fn namespaces(&self) -> Result<BTreeMap<String, ObjectMeta>> {
        let listed = self.on.map(|on| on.wait(on.client.list_metadata("/api/v1/namespaces"))).transpose()?;
        let written =
            self.of_kind("Namespace").map(|document| Ok(api::from_document::<v1::Namespace>(document)?.metadata));
        let all = listed.into_iter().flatten().map(Ok).chain(written);
        all.map(|meta: Result<ObjectMeta>| meta.map(|meta| (meta.name.clone().unwrap_or_default(), meta))).collect()
    }
}

const ADD_IT: &str = "add it to the file as another document, or read it from the cluster with --live";

impl Objects for Surroundings<'_> {
    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<ConfigMap>> {
        self.require(ObjectId::new("", "ConfigMap", namespace, name), ADD_IT).await
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        self.require(ObjectId::new("", "Secret", namespace, name), ADD_IT).await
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

impl Cluster for Surroundings<'_> {
    fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>> {
        let wanted = (k8s::split_api_version(api_version).0, kind);
        let mut defined = self.of_kind("CustomResourceDefinition").filter_map(Scope::defined_by);
        let written = defined.find(|(group, kind, _)| (*group, *kind) == wanted).map(|(.., scope)| scope);
        let (None, Some(on)) = (written, self.on) else { return Ok(written) };
        match on.wait(on.client.resource(api_version, kind)) {
            Ok(resource) => Ok(Some(if resource.namespaced { Scope::Namespaced } else { Scope::Cluster })),
            Err(cluster::Error::UnknownKind { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn namespace(&self, name: &str) -> Result<Namespace> {
        let id = ObjectId::new("", "Namespace", "", name);
        self.asked().read.insert(id.clone());
        let found = match self.wait(self.get(&id)) {
            Err(error) if error.is_forbidden() => return Ok(Namespace::Forbidden(error.to_string())),
            other => other?,
        };
        let strings = |field| {
            let entries = found.iter().filter_map(|found| found.at(&["metadata", field])).flat_map(|map| map.entries());
            entries.map(|(key, value)| (key.to_string(), value.to_string())).collect()
        };
        Ok(Namespace::Read { labels: strings("labels"), annotations: strings("annotations") })
    }

    fn capabilities(&self) -> Result<Capabilities> {
        let mut all = self.on.map(|on| on.wait(on.client.capabilities())).transpose()?.unwrap_or_default();
        all.api_versions.extend(self.told.api_versions.clone());
        Ok(Capabilities { kube_version: self.told.kube_version.clone().or(all.kube_version), ..all })
    }

    fn find(&self, id: &ObjectId, read: bool) -> Result<Found> {
        if read {
            self.asked().read.insert(id.clone())
        } else {
            self.asked().referred_to.insert(id.clone())
        };
        match self.wait(self.get(id)) {
            Ok(Some(found)) => Ok(Found::Present(Some(Json::default().write(&found)?))),
            Ok(None) if self.on.is_none() => Ok(Found::Unchecked),
            Ok(None) | Err(cluster::Error::UnknownKind { .. } | cluster::Error::BadName(_)) => Ok(Found::Absent),
            Err(error) if error.is_forbidden() => Ok(Found::Forbidden(error.to_string())),
            Err(error) => Err(Diagnostic::error(format!("cannot read {id}: {error}"))),
        }
    }
}
