//! The questions of `engine::Cluster` that only charts ask.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::Surroundings;
use crate::connection::{self, as_list};
use crate::engine::{Found, HelmRecord};
use crate::files::Lookup;
use crate::k8s::{ObjectId, Scope, split_api_version};
use crate::yaml::{Diagnostic, Json, Node, Result};

impl Surroundings {
    pub(in crate::view::load) async fn look_up(&self, lookup: &Lookup) -> Result<Found> {
        let group = split_api_version(&lookup.api_version).0;
        let scope = match Scope::of_built_in(group, &lookup.kind) {
            None => self.scope(&lookup.api_version, &lookup.kind).await?.or(Scope::of_well_known(group, &lookup.kind)),
            known => known,
        };
        let namespace = if scope == Some(Scope::Cluster) { "" } else { &lookup.namespace };
        let id = ObjectId::new(group, &lookup.kind, namespace, &lookup.name);
        if id.name.is_empty() {
            self.asked().looked_up.insert(id.clone());
            return self.list(lookup, &id).await;
        }
        if scope == Some(Scope::Namespaced) && namespace.is_empty() {
            return Ok(Found::Absent);
        }
        self.asked().looked_up.insert(id.clone());
        self.live(&lookup.api_version, &id).await
    }

    pub(in crate::view::load) async fn live(&self, api_version: &str, id: &ObjectId) -> Result<Found> {
        if let Some(written) = self.beside(id) {
            return Ok(Found::Present(Some(as_stored(written, &id.namespace)?.to_string())));
        }
        let Some(client) = &self.client else { return Ok(Found::Unchecked) };
        found(id, client.get(api_version, id).await.map(|live| live.map(|live| live.value)))
    }

    pub(in crate::view::load) async fn helm_record(&self, namespace: &str, name: &str) -> Result<HelmRecord> {
        let Some(client) = &self.client else { return Ok(HelmRecord::Absent) };
        let record = client.helm_record(namespace, name).await?;
        if matches!(record, HelmRecord::Installed(_)) {
            self.asked().helm_records.insert(namespace.to_owned());
        }
        Ok(record)
    }

    /// An object in a file hides the cluster's.
    async fn list(&self, lookup: &Lookup, all: &ObjectId) -> Result<Found> {
        let is_namespaced = Scope::of_built_in(&all.group, &all.kind) != Some(Scope::Cluster);
        let mut items = Vec::new();
        for written in self.of_kind(&all.kind) {
            let namespace = written.str_at(&["metadata", "namespace"]).unwrap_or(&self.namespace);
            if all.namespace.is_empty() || all.namespace == namespace {
                items.push(as_stored(written, if is_namespaced { namespace } else { "" })?);
            }
        }
        let place =
            |item: &Value| ["namespace", "name"].map(|field| item["metadata"][field].as_str().map(str::to_owned));
        match &self.client {
            None if items.is_empty() => return Ok(Found::Unchecked),
            None => {}
            Some(client) => match client.listed_by(lookup).await {
                Ok(live) => items.extend(live),
                Err(error) => return found(all, Err(error)),
            },
        }
        items.sort_by_cached_key(place);
        items.dedup_by_key(|item| place(item));
        Ok(Found::Present(Some(as_list(lookup, items).to_string())))
    }
}

fn found(id: &ObjectId, answer: Result<Option<Value>, connection::Error>) -> Result<Found> {
    match answer {
        Ok(Some(object)) => Ok(Found::Present(Some(object.to_string()))),
        Ok(None) | Err(connection::Error::UnknownKind { .. } | connection::Error::BadName(_)) => Ok(Found::Absent),
        Err(error) if error.is_forbidden() => Ok(Found::Forbidden(error.to_string())),
        Err(error) => Err(Diagnostic::error(format!("cannot read {id}: {error}"))),
    }
}

/// As the API server would return it: with its namespace, and a Secret's `stringData` in its `data`.
fn as_stored(written: &Node, namespace: &str) -> Result<Value> {
    let mut object = written.clone();
    if !namespace.is_empty() {
        object.entry("metadata", &written.origin).entry("namespace", &written.origin).value = namespace.into();
    }
    if written.str_at(&["kind"]) == Some("Secret")
        && let Some(plain) = object.remove("stringData")
    {
        for (key, value) in plain.entries() {
            let encoded = BASE64_STANDARD.encode(value.to_string());
            object.entry("data", &written.origin).entry(&key.to_string(), &written.origin).value = encoded.into();
        }
    }
    Ok(Json::default().write(&object)?.parse().unwrap_or_default())
}
