//! Gives each workload a digest of exactly the config that its pods read, so that they restart when that changes.
//!
//! A change to how the digest is made restarts every workload in every cluster. A test pins it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use base64::Engine;
use serde::{Deserialize, Serialize};

use super::cluster::Found;
use super::context::Context;
use super::digest::{Digest, Key};
use super::object::Draft;
use super::spec::Checksums;
use super::workloads::Workloads;
use crate::k8s::{ObjectId, POD_REFERENCES, PodReference, Reads};
use crate::yaml::{Diagnostic, Node, Origin, Result, Value, text};

pub const CHECKSUM: &str = "trel.dev/config-checksum";

/// The fields that hold a kind's data, and whether each is base64. A later field wins, as on the API server.
const DATA_FIELDS: [(&str, [(&str, bool); 2]); 2] =
    [("ConfigMap", [("data", false), ("binaryData", true)]), ("Secret", [("data", true), ("stringData", false)])];

/// A ConfigMap or Secret, hashed once however many workloads read it.
struct Config<'a> {
    object: &'a Draft,
    fields: [(&'static str, bool); 2],
    digests: OnceCell<(BTreeMap<String, Digest>, Digest)>,
}

/// By kind, namespace and name.
type Configs<'a> = HashMap<(&'a str, &'a str, &'a str), Config<'a>>;

pub fn annotate(context: &Context<'_>, objects: &mut [Draft], workloads: &Workloads) -> Result<()> {
    let Checksums { enabled, external, .. } = context.checksums();
    if enabled == Some(false) {
        return Ok(());
    }
    let outside = if external != Some(false) { outside(context, objects, workloads)? } else { Vec::new() };
    let configs: Configs<'_> = objects.iter().chain(&outside).filter_map(Config::of).collect();
    let checksums: Vec<_> =
        objects.iter().map(|object| checksum(object, workloads, &configs, &context.input.key)).collect();
    for (object, checksum) in objects.iter_mut().zip(checksums) {
        if let Some(checksum) = checksum
            && let Some(template) = workloads.of(&object.id).and_then(|holder| holder.template_mut(&mut object.root))
        {
            let origin = Origin::default();
            let keys = ["metadata", "annotations", CHECKSUM];
            keys.iter().fold(template, |node, key| node.entry(key, &origin)).value = checksum.to_string().into();
        }
    }
    Ok(())
}

pub(super) fn is_skipped(object: &Draft) -> bool {
    object.root.str_at(&["metadata", "annotations", "trel.dev/checksum"]) == Some("skip")
}

fn opts_out(object: &Draft) -> bool {
    is_skipped(object) || is_held_still(object)
}

/// Whether it has told Reloader to leave it alone, or is a Knative service whose revision is named, and so cannot change.
fn is_held_still(Draft { id, root }: &Draft) -> bool {
    let annotations = root.at(&["metadata", "annotations"]);
    let says = |name, value| annotations.and_then(|all| all.str_at(&[name])) == Some(value);
    let names_config = || {
        let names = ["configmap.reloader.stakater.com/reload", "secret.reloader.stakater.com/reload"];
        names.iter().any(|name| annotations.is_some_and(|all| all.get(name).is_some()))
    };
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "ConfigMap" | "Secret") => says("reloader.stakater.com/ignore", "true"),
        ("serving.knative.dev", _) if root.at(&["spec", "template", "metadata", "name"]).is_some() => true,
        _ => says("reloader.stakater.com/auto", "false") && !names_config(),
    }
}

/// Whether a workload has told Reloader not to restart it for this ConfigMap or Secret.
fn excludes(workload: &Draft, kind: &str, name: &str) -> bool {
    let annotation = match kind {
        "Secret" => "secrets.exclude.reloader.stakater.com/reload",
        _ => "configmaps.exclude.reloader.stakater.com/reload",
    };
    let names = workload.root.str_at(&["metadata", "annotations", annotation]);
    names.is_some_and(|names| names.split(',').any(|excluded| excluded.trim() == name))
}

/// Each way in which a workload's containers read config that counts, with the map that names it and the name.
fn uses<'a>(object: &'a Draft, workloads: &Workloads) -> Vec<(&'static PodReference, &'a Node, &'a str)> {
    if opts_out(object) {
        return Vec::new();
    }
    let mut uses = all_uses(object, workloads);
    uses.retain(|(reference, _, name)| !excludes(object, reference.kind, name));
    uses
}

fn all_uses<'a>(object: &'a Draft, workloads: &Workloads) -> Vec<(&'static PodReference, &'a Node, &'a str)> {
    let holder = workloads.of(&object.id).filter(|holder| holder.is_mutable);
    let Some(pod) = holder.and_then(|holder| holder.pod_spec(&object.root)) else { return Vec::new() };
    let reading = POD_REFERENCES.iter().filter(|reference| reference.reads != Reads::Nothing);
    let holders =
        reading.flat_map(|reference| reference.holder.select(pod).into_iter().map(move |holder| (reference, holder)));
    holders.filter_map(|(reference, holder)| Some((reference, holder, holder.str_at(&[reference.field])?))).collect()
}

/// Whether config of this name counts although the release does not hold it. Kubernetes keeps `kube-root-ca.crt`
/// current in running pods, and makes it only once the namespace exists.
pub fn counts_outside(name: &str) -> bool {
    !name.is_empty() && name != "kube-root-ca.crt"
}

/// The ConfigMaps and Secrets that workloads read and the release does not hold.
fn outside(context: &Context<'_>, objects: &[Draft], workloads: &Workloads) -> Result<Vec<Draft>> {
    let core = objects.iter().map(|object| &object.id).filter(|id| id.group.is_empty());
    let mut seen: HashSet<_> = core.map(|id| (id.kind.as_str(), id.namespace.as_str(), id.name.as_str())).collect();
    let mut found = Vec::new();
    for object in objects {
        for (reference, holder, name) in uses(object, workloads) {
            if !counts_outside(name) || !seen.insert((reference.kind, &object.id.namespace, name)) {
                continue;
            }
            let id = ObjectId::new("", reference.kind, &object.id.namespace, name);
            match context.cluster.find(&id, true)? {
                Found::Present(Some(json)) => {
                    found.push(Draft { root: Node::parse_json(&json, &Origin::default())?, id })
                }
                Found::Forbidden(reason) => context.warn([Diagnostic::warning(format!(
                    "a change to {id} will not restart {}: {reason}",
                    object.id
                ))
                .at(&holder.origin)
                .help("let the release's ServiceAccount get it, or set checksums.external: false")]),
                _ => {}
            }
        }
    }
    Ok(found)
}

fn checksum(object: &Draft, workloads: &Workloads, configs: &Configs<'_>, key: &Key) -> Option<Digest> {
    let mut read = Vec::new();
    for (reference, holder, name) in uses(object, workloads) {
        let Some(config) = configs.get(&(reference.kind, object.id.namespace.as_str(), name)) else { continue };
        let (by_key, whole) = config.digests(key);
        match keys(reference, holder) {
            Some(keys) => read.extend(keys.iter().filter_map(|key| by_key.get(key))),
            None => read.push(*whole),
        }
    }
    checksum_of(read, key)
}

/// The checksum of a workload that reads config with these digests, if it reads any.
pub fn checksum_of(read: impl IntoIterator<Item = Digest>, key: &Key) -> Option<Digest> {
    let read: BTreeSet<_> = read.into_iter().collect();
    (!read.is_empty()).then(|| key.digest(read))
}

/// The keys that a use reads. `None` is all of them.
fn keys(reference: &PodReference, holder: &Node) -> Option<Vec<String>> {
    let selectors = reference.key_selectors(holder);
    (!selectors.is_empty())
        .then(|| selectors.iter().filter_map(|selector| Some(selector.get("key")?.to_string())).collect())
}

/// One thing that a workload's containers read: a key of a ConfigMap or Secret in its namespace, or all of one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigUse {
    pub kind: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Whether a pod starts without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_optional: bool,
}

impl ConfigUse {
    pub fn config(&self, workload: &ObjectId) -> ObjectId {
        ObjectId::new("", &self.kind, &workload.namespace, &self.name)
    }
}

/// All that one workload reads.
pub struct Consumer {
    /// In order, and each once.
    pub uses: Vec<ConfigUse>,
    /// The config that must not restart it. It stays among the uses, since a change of those would.
    pub excluded: BTreeSet<ObjectId>,
    pub opts_out: bool,
    /// It opts out in another tool's words. A checksum that it has stays, since removing that would restart it.
    pub keeps_checksum: bool,
}

/// A digest of each key of a ConfigMap or Secret.
#[derive(Clone, Default, PartialEq)]
pub struct ConfigDigests(pub BTreeMap<String, Digest>);

impl ConfigDigests {
    /// `None` for an object that opts out, or is of another kind.
    pub fn of(id: &ObjectId, root: Node, key: &Key) -> Option<Self> {
        let object = Draft { id: id.clone(), root };
        Config::of(&object).map(|(_, config)| Self(config.digests(key).0.clone()))
    }

    /// `None` if the use names a key that is not there.
    pub fn read_by(&self, used: &ConfigUse, key: &Key) -> Option<Digest> {
        match &used.key {
            Some(name) => self.0.get(name).copied(),
            None => Some(key.digest(self.0.values())),
        }
    }
}

/// Tells what would change a workload's checksum, without the key that it is made with.
pub struct Consumers(Workloads);

impl Consumers {
    pub fn new(checksums: &Checksums) -> Result<Self> {
        Workloads::new(&checksums.workloads).map(Self)
    }

    /// The keys that lead to the pod template, for a kind in which that can change.
    pub fn template(&self, id: &ObjectId) -> Option<&[String]> {
        self.0.of(id).filter(|holder| holder.is_mutable).map(|holder| &holder.template[..])
    }

    pub fn consumer(&self, id: &ObjectId, root: Node) -> Consumer {
        let workload = Draft { id: id.clone(), root };
        let mut uses = BTreeSet::new();
        for (reference, holder, name) in all_uses(&workload, &self.0) {
            let is_optional = holder.get("optional").is_some_and(|node| matches!(node.value, Value::Bool(true)));
            let keys = keys(reference, holder).map_or(vec![None], |keys| keys.into_iter().map(Some).collect());
            for key in keys {
                uses.insert(ConfigUse { kind: reference.kind.to_owned(), name: name.to_owned(), key, is_optional });
            }
        }
        let keeps_checksum = is_held_still(&workload) && !is_skipped(&workload);
        let excluded = uses.iter().filter(|used| excludes(&workload, &used.kind, &used.name));
        let excluded = excluded.map(|used| used.config(id)).collect();
        Consumer { uses: uses.into_iter().collect(), excluded, opts_out: opts_out(&workload), keeps_checksum }
    }

    /// Whether the first release gave this kind checksums too.
    pub fn is_of_first_format(&self, id: &ObjectId) -> bool {
        self.template(id).is_some() && !self.0.is_advisory(id)
    }
}

impl<'a> Config<'a> {
    fn of(object: &'a Draft) -> Option<((&'a str, &'a str, &'a str), Self)> {
        let id = &object.id;
        let (_, fields) = DATA_FIELDS.into_iter().find(|(kind, _)| *kind == id.kind && id.group.is_empty())?;
        let config = Self { object, fields, digests: OnceCell::new() };
        (!opts_out(object)).then_some(((id.kind.as_str(), id.namespace.as_str(), id.name.as_str()), config))
    }

    /// A digest of each key, and of them all. They cover the namespace, so that a tenant cannot test a guess at
    /// another's password by rendering it and comparing checksums.
    fn digests(&self, key: &Key) -> &(BTreeMap<String, Digest>, Digest) {
        self.digests.get_or_init(|| {
            let id = &self.object.id;
            let mut by_key = BTreeMap::new();
            for (field, is_base64) in self.fields {
                for (name, value) in self.object.root.get(field).into_iter().flat_map(|data| data.entries()) {
                    let name = name.to_string();
                    let labels = [&*id.kind, &id.namespace, &id.name, &name].map(str::as_bytes);
                    let digest = key.digest(labels.into_iter().chain([&*content(value, is_base64)]));
                    by_key.insert(name, digest);
                }
            }
            let whole = key.digest(by_key.values());
            (by_key, whole)
        })
    }
}

/// The bytes that a container sees. What is malformed is hashed as written; the API server will refuse it.
fn content(value: &Node, is_base64: bool) -> Cow<'_, [u8]> {
    let written = value.as_str().unwrap_or_default();
    let decoded = is_base64.then(|| base64::prelude::BASE64_STANDARD.decode(written.replace(['\r', '\n'], "")).ok());
    decoded.flatten().map_or_else(|| text::to_bytes(written), Cow::Owned)
}
