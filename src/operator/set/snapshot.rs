//! A revision's inputs, as they were when it was made: recorded once by the set, and replayed by each release.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::runtime::Handle;

use crate::api::TemplateReleaseSet;
use crate::api::set::{Blueprint, Member};
use crate::cluster::Digest;
use crate::engine::{Fields, Key};
use crate::fetch::{self, Objects, Pins, RemoteBase, Tenant};
use crate::operator::controller::name_of;
use crate::operator::host::Host;
use crate::operator::job::{Work, interrupted, source_failed};
use crate::operator::problem::Problem;
use crate::operator::reads::Reads;
use crate::sync::locked;
use crate::yaml::Result as Read;

/// How many namespaces with different values are rendered in search of remote bases.
const MOST_TRIALS: usize = 32;

type Data = BTreeMap<String, ByteString>;

/// It can hold secrets, so it cannot be printed.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub blueprint: Blueprint,
    /// The keys that are used of each ConfigMap and Secret, by `Kind namespace/name`.
    objects: BTreeMap<String, Data>,
    pub pins: Pins,
    pub bases: Vec<RemoteBase>,
}

#[derive(Clone)]
pub struct Taken {
    pub snapshot: Arc<Snapshot>,
    pub digest: String,
    pub sources: Vec<(String, String)>,
}

fn address(kind: &str, namespace: &str, name: &str) -> String {
    format!("{kind} {namespace}/{name}")
}

/// Reads the inputs as they are now. If they are those of `last`, that is the result.
pub async fn take(
    work: &Work,
    set: &TemplateReleaseSet,
    members: &[Member],
    last: Option<Taken>,
) -> Result<Taken, Problem> {
    let (name, blueprint, fetcher) = (name_of(set), &set.spec.blueprint, &work.fetcher);
    let recorder = Recorder { live: work, objects: Mutex::default() };
    let (set_namespace, set_name) = (&*name.namespace, &*name.name);
    let everyone =
        Tenant { blueprint, set_namespace, set_name, namespace: set_namespace, labels: None, overrides: None };
    let resolved = fetch::resolve_member(everyone, &recorder, fetcher, &work.context.key, &Pins::new()).await?;
    let objects = used_keys(std::mem::take(&mut locked(&recorder.objects)), blueprint, set_namespace);
    let sources: Vec<_> =
        resolved.revisions.iter().map(|found| (found.source.clone(), found.revision.clone())).collect();

    let is_same = |last: &Taken| {
        (&last.sources, &last.snapshot.objects, &last.snapshot.blueprint) == (&sources, &objects, blueprint)
    };
    if let Some(last) = last.filter(is_same)
        && !resolved.has_moved(fetcher, last.snapshot.bases.clone()).await.map_err(source_failed)?
    {
        return Ok(last);
    }
    let pins = resolved.pins(fetcher).await.map_err(source_failed)?;
    let mut snapshot = Snapshot { blueprint: blueprint.clone(), objects, pins, bases: Vec::new() };
    let files = resolved.files(fetcher, work.context.pool.limits(), &BTreeMap::new()).await.map_err(source_failed)?;
    let files = Arc::new(files);

    // Only a render finds the repositories that kustomizations name. Whether it succeeds is for the waves to show.
    let mut seen = HashSet::new();
    let entries = |member: &Member| {
        blueprint.namespace_values.iter().map(|entry| entry.selector.matches(&member.labels)).collect::<Vec<_>>()
    };
    let nobody = [Member { namespace: name.namespace.clone(), labels: BTreeMap::new(), wave: 0 }];
    let trials: Vec<_> =
        members.iter().chain(&nobody).filter(|member| seen.insert(entries(member))).take(MOST_TRIALS).collect();
    for Member { namespace, labels, .. } in trials {
        let tenant = Tenant { blueprint, set_namespace, set_name, namespace, labels: Some(labels), overrides: None };
        let input = Arc::new(snapshot.resolve(tenant, work).await?.input);
        loop {
            let (context, client, input, shared) =
                (work.context.clone(), work.client.clone(), input.clone(), files.clone());
            let (questions, runtime) = (Reads::new(&context, &name, &Arc::default()), Handle::current());
            let render = move || {
                drop(context.pool.render(&input, &*shared, &Host::new(&client, &context.key, &runtime, &questions)))
            };
            work.context.workers.run(set_namespace, render).await.map_err(|_| interrupted())?;
            if !files.wants_base() {
                break;
            }
            files.fetch_wanted(set_namespace).await.map_err(source_failed)?;
        }
    }
    snapshot.bases = files.remote_bases();

    let digest = snapshot.digest(&work.context.key, &set.uid().unwrap_or_default());
    Ok(Taken { snapshot: Arc::new(snapshot), digest, sources })
}

/// A key that nothing reads is not stored, and a change to it is no new revision.
fn used_keys(mut objects: BTreeMap<String, Data>, blueprint: &Blueprint, home: &str) -> BTreeMap<String, Data> {
    let (spec, mut used) = (&blueprint.template.spec, HashSet::new());
    let at = |kind, namespace: &Option<String>, name| address(kind, namespace.as_deref().unwrap_or(home), name);
    for source in &spec.sources {
        for (kind, from) in [("ConfigMap", &source.config_map), ("Secret", &source.secret)] {
            used.extend(from.as_ref().map(|from| (at(kind, &from.namespace, &from.name), None)));
        }
    }
    let of_sources = spec.sources.iter().flat_map(|source| &source.values_from);
    let of_namespaces = blueprint.namespace_values.iter().flat_map(|entry| &entry.values_from);
    for values in spec.values_from.iter().chain(of_sources).chain(of_namespaces) {
        for (kind, from) in [("ConfigMap", &values.config_map), ("Secret", &values.secret)] {
            used.extend(from.as_ref().map(|from| (at(kind, &from.namespace, &from.name), Some(from.key().to_owned()))));
        }
    }
    for (object, data) in objects.iter_mut().filter(|(object, _)| !used.contains(&((*object).clone(), None))) {
        data.retain(|key, _| used.contains(&(object.clone(), Some(key.clone()))));
    }
    objects
}

impl Snapshot {
    pub fn digest(&self, key: &Key, set_uid: &str) -> String {
        let Self { blueprint, objects, pins, bases } = self;
        let fields = Fields::default()
            .with("set", &set_uid)
            .with("blueprint", blueprint)
            .with("objects", objects)
            .with("pins", &pins.iter().map(|(source, pin)| (source, pin.fields())).collect::<BTreeMap<_, _>>())
            .with("bases", &bases.iter().map(RemoteBase::fields).collect::<Vec<_>>());
        Digest::of(key, [fields.digest(key)]).to_string()
    }

    /// Only credentials are read from the cluster, so that they can be rotated.
    pub async fn resolve(&self, tenant: Tenant<'_>, live: &Work) -> Result<fetch::Resolved, Problem> {
        let replay = Replay { snapshot: self, live };
        Ok(fetch::resolve_member(tenant, &replay, &live.fetcher, &live.context.key, &self.pins).await?)
    }
}

struct Recorder<'a> {
    live: &'a Work,
    objects: Mutex<BTreeMap<String, Data>>,
}

impl Objects for Recorder<'_> {
    async fn config_map(&self, namespace: &str, name: &str) -> Read<Option<ConfigMap>> {
        let found = self.live.config_map(namespace, name).await?;
        let data = found.clone().map(fetch::config_map_data);
        let data = data.map(|data| data.into_iter().map(|(key, bytes)| (key, ByteString(bytes))).collect());
        locked(&self.objects).extend(data.map(|data| (address("ConfigMap", namespace, name), data)));
        Ok(found)
    }

    async fn secret(&self, namespace: &str, name: &str) -> Read<Option<Secret>> {
        let found = self.live.secret(namespace, name).await?;
        let data = found.as_ref().map(|secret| secret.data.clone().unwrap_or_default());
        locked(&self.objects).extend(data.map(|data| (address("Secret", namespace, name), data)));
        Ok(found)
    }

    async fn credentials(&self, namespace: &str, name: &str) -> Read<Option<Secret>> {
        self.live.credentials(namespace, name).await
    }

    async fn flux(&self, kind: &str, namespace: &str, name: &str) -> Read<Option<Value>> {
        self.live.flux(kind, namespace, name).await
    }
}

struct Replay<'a> {
    snapshot: &'a Snapshot,
    live: &'a Work,
}

impl Objects for Replay<'_> {
    async fn config_map(&self, namespace: &str, name: &str) -> Read<Option<ConfigMap>> {
        let data = self.snapshot.objects.get(&address("ConfigMap", namespace, name));
        Ok(data.map(|data| ConfigMap { binary_data: Some(data.clone()), ..Default::default() }))
    }

    async fn secret(&self, namespace: &str, name: &str) -> Read<Option<Secret>> {
        let data = self.snapshot.objects.get(&address("Secret", namespace, name));
        Ok(data.map(|data| Secret { data: Some(data.clone()), ..Default::default() }))
    }

    async fn credentials(&self, namespace: &str, name: &str) -> Read<Option<Secret>> {
        self.live.credentials(namespace, name).await
    }

    /// Its artifact is among the pins.
    async fn flux(&self, _: &str, _: &str, _: &str) -> Read<Option<Value>> {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A change to these would start a new revision of every set at an upgrade. They must never be regenerated.
    #[test]
    fn a_snapshot_has_the_digest_that_the_first_release_gave_it() {
        let digest = |snapshot| serde_json::from_value::<Snapshot>(snapshot).unwrap().digest(&Key::new("test"), "uid");
        let mut snapshot: Value = include_str!("fixtures/snapshot-1.json").parse().unwrap();
        assert_eq!(digest(snapshot.clone()), "b010e87d67dda3c4e5b0c4af");

        // Every part of a template with as few fields as it can have, so that a new one that is always written shows.
        let (named, url) = (json!({"name": "a"}), json!({"url": "a"}));
        let file = json!({"source": "a", "path": "a"});
        let kind_path = json!({"kind": "A", "path": "a"});
        snapshot["blueprint"]["template"] = json!({"metadata": {"labels": {"a": "a"}}, "spec": {
            "sources": [{
                "name": "a", "git": url, "oci": url, "http": url, "chart": {"repository": "a", "name": "a"},
                "flux": {"kind": "Bucket", "name": "a"}, "configMap": named,
            }],
            "valuesFrom": [{"secret": named, "file": file}],
            "decryption": {"secretName": "a"},
            "overlays": [{"file": file, "target": {}}],
            "references": {"rules": [{"from": kind_path, "to": {"kind": "A"}}]},
            "checksums": {},
            "policies": [{}],
            "prune": {"enabled": false},
            "drift": {"ignore": [{"paths": ["a"]}]},
            "health": {"rules": [{"kind": "A", "starlark": "a"}]},
            "dependsOn": [named],
        }});
        snapshot["blueprint"]["namespaceValues"] =
            json!([{"selector": {"matchExpressions": [{"key": "a", "operator": "Exists"}]}}]);
        assert_eq!(digest(snapshot), "2e5102d961de718c85604d0f");
    }
}
