//! Generates ConfigMaps and Secrets, and at the end gives them the names that kustomize would.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use super::build::Build;
use super::fields::Fields;
use super::place::Place;
use super::resource::{Resource, Resources};
use super::spelling;
use crate::yaml::{Diagnostic, Document, Json, Node, Origin, Result, Value};
use crate::{files, k8s};

/// Base64 is broken into lines of this length, which the hash covers.
const BASE64_LINE: usize = 70;

/// What a generated object does to one of the same name in a base.
#[derive(Clone, Copy, PartialEq)]
pub enum Behavior {
    Create,
    Merge,
    Replace,
}

impl Behavior {
    /// As in kustomize, any other word means `create`.
    pub fn named(name: &str) -> Self {
        match name {
            "merge" => Self::Merge,
            "replace" => Self::Replace,
            _ => Self::Create,
        }
    }
}

impl Build<'_> {
    /// `kind` is ConfigMap or Secret, and `shared` the kustomization's `generatorOptions`.
    pub fn generate(
        &self,
        kind: &str,
        entry: Fields<'_>,
        shared: Option<Fields<'_>>,
        place: &Place,
    ) -> Result<Resource> {
        let is_secret = kind == "Secret";
        let common = "name namespace behavior literals files envs env options";
        entry.only(&format!("{common} {}", if is_secret { "type" } else { "" }))?;
        let origin = entry.origin();
        let mut root = Node::new(Value::empty_map(), origin);
        root.entry("apiVersion", origin).value = "v1".into();
        root.entry("kind", origin).value = kind.into();
        for key in ["name", "namespace"] {
            if let Some(field) = entry.get(key).or_else(|| entry.get("metadata")?.get(key)) {
                *root.entry("metadata", origin).entry(key, origin) = Node::new(field.as_text()?, field.origin());
            }
        }
        if is_secret {
            let given = entry.text("type")?;
            root.entry("type", origin).value = if given.is_empty() { "Opaque".into() } else { given.into() };
            root.entry("data", origin).make_map();
        }

        let annotations = [entry.get("options"), shared].into_iter().flatten().map(|it| it.pairs("annotations"));
        let annotations: Vec<_> = annotations.flatten().flatten().collect();
        let keeps_ciphertext =
            k8s::keeps_ciphertext(|name| annotations.iter().find(|(key, _)| key == name)?.1.as_str());
        for (key, bytes, from) in self.data(entry, place, keeps_ciphertext)? {
            if ["data", "binaryData"].iter().any(|field| root.at(&[field, &key]).is_some()) {
                return Err(Diagnostic::error(format!("the key `{key}` is given twice")).at(&from));
            }
            let (field, text) = match String::from_utf8(bytes) {
                Ok(text) if !is_secret => ("data", text),
                Ok(text) => ("data", base64(text.as_bytes())),
                Err(binary) => (if is_secret { "data" } else { "binaryData" }, base64(binary.as_bytes())),
            };
            root.entry(field, origin).entry(&key, &from).value = text.into();
        }

        let mut needs_hash = true;
        for options in [shared, entry.get("options")].into_iter().flatten() {
            options.only("labels annotations disableNameSuffixHash immutable")?;
            needs_hash &= !options.flag("disableNameSuffixHash")?;
            if options.flag("immutable")? {
                root.entry("immutable", options.origin()).value = true.into();
            }
            for field in ["labels", "annotations"] {
                for (key, value) in options.pairs(field)? {
                    *root.entry("metadata", origin).entry(field, origin).entry(&key, origin) = value;
                }
            }
        }
        Ok(Resource { needs_hash, ..Resource::new(Document::new(root))? })
    }

    /// Each key with its content. Errors quote no content, since it may be secret.
    fn data(
        &self,
        entry: Fields<'_>,
        place: &Place,
        keeps_ciphertext: bool,
    ) -> Result<Vec<(SmolStr, Vec<u8>, Origin)>> {
        let mut data = Vec::new();
        for path in entry.list("envs")?.into_iter().chain(entry.get("env")) {
            let file = std::sync::Arc::new(self.read(place, path)?.with_secret(true));
            for (index, line) in file.text.lines().map(str::trim_start).enumerate() {
                let (key, value) = line.split_once('=').unwrap_or((line, ""));
                if !key.is_empty() && !key.starts_with('#') {
                    data.push((key.into(), value.into(), Origin::new(&file, index as u32 + 1, 0)));
                }
            }
        }
        for literal in entry.list("literals")? {
            let text = literal.as_text()?;
            let Some((key, value)) = text.split_once('=').filter(|(key, _)| !key.is_empty()) else {
                return Err(
                    Diagnostic::error("a literal must be key=value").at(&Origin::named(literal.origin().to_string()))
                );
            };
            let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
            data.push((key.into(), unquoted.unwrap_or(value).into(), literal.origin().clone()));
        }
        for source in entry.list("files")? {
            let text = source.as_text()?;
            let (key, path) = text.split_once('=').unwrap_or((files::name(&text), &text));
            if key.is_empty() || path.is_empty() || path.contains('=') {
                return Err(source.error("a file must be given as path or as key=path"));
            }
            let bytes = if keeps_ciphertext { self.undecrypted_bytes(place, path) } else { self.bytes(place, path) };
            let bytes = bytes.map_err(|error| error.at(source.origin()))?;
            data.push((key.into(), bytes, source.origin().clone()));
        }
        Ok(data)
    }
}

/// The IAMPolicyGenerator: a ServiceAccount that acts as one of Google Cloud's.
pub fn workload_identity(config: Fields<'_>) -> Result<Resource> {
    if config.text("cloud")? != "gke" {
        return Err(config.error("`cloud` must be gke"));
    }
    let own = config.section("kubernetesService")?;
    let google = config.section("serviceAccount")?;
    let address = format!("{}@{}.iam.gserviceaccount.com", google.required("name")?, google.required("projectId")?);
    let metadata = json!({"name": own.required("name")?, "annotations": {"iam.gke.io/gcp-service-account": address}});
    let mut root =
        Node::from_json(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}), config.origin());
    if let Some(namespace) = own.get("namespace") {
        root.entry("metadata", config.origin()).entry("namespace", namespace.origin()).value =
            namespace.as_text()?.into();
    }
    Resource::new(Document::new(root))
}

fn base64(bytes: &[u8]) -> String {
    let encoded = BASE64_STANDARD.encode(bytes);
    if encoded.len() < BASE64_LINE {
        return encoded;
    }
    encoded.as_bytes().chunks(BASE64_LINE).map(|line| String::from_utf8_lossy(line) + "\n").collect()
}

/// Adds a generated object, or merges it into the one that has or had its id.
pub fn absorb(resources: &mut Resources, new: Resource, behavior: Behavior) -> Result<()> {
    let fail = |cause: &str| Diagnostic::error(format!("{} {cause}", new.id)).at(&new.root.origin);
    let index = match (&resources.with_id(&new.id)[..], behavior) {
        ([], Behavior::Create) => return resources.add(new),
        ([], _) => return Err(fail("is not in any base, so there is nothing to merge into or replace")),
        (_, Behavior::Create) => return Err(fail("exists already").help("set `behavior` to merge or replace")),
        ([only], _) => *only,
        _ => return Err(fail("is or was the name of several objects")),
    };
    resources.edit(index, |old| {
        let mut root = new.root;
        let data: &[&[&str]] = if behavior == Behavior::Merge { &[&["data"], &["binaryData"]] } else { &[] };
        for keys in [&["metadata", "labels"][..], &["metadata", "annotations"]].iter().chain(data) {
            if let Some(mut merged) = old.root.at(keys).filter(|map| !map.is_blank()).cloned() {
                let field = keys.iter().fold(&mut root, |node, key| node.entry(key, &merged.origin));
                merged.make_map().extend(field.entries().map(|(key, value)| (key.clone(), value.clone())));
                spelling::stringify(&mut merged);
                *field = merged;
            } else if keys.len() == 1 && root.at(keys).is_some_and(|map| map.is_blank()) {
                root.remove(keys[0]);
            }
        }
        let earlier = std::mem::replace(&mut old.root, root);
        if let Some(metadata) = old.root.get_mut("metadata") {
            metadata.remove("namespace");
        }
        for key in ["name", "namespace"] {
            if let Some(value) = earlier.at(&["metadata", key]) {
                old.set_metadata(key, value.clone());
            }
        }
        if behavior == Behavior::Replace {
            old.source = new.source;
        }
        old.needs_hash &= new.needs_hash;
        Ok(())
    })
}

/// Ends the name with a hash of the content, so that a change to the content rolls the workloads that use it.
pub fn add_hash(resource: &mut Resource) -> Result<()> {
    // A field that counts as empty text when it is missing, and one that counts only when it is there.
    let (always, optional): (&[&str], _) = match resource.id.gvk.kind.as_str() {
        "ConfigMap" => (&["kind", "data"], Some("binaryData")),
        "Secret" => (&["kind", "data", "type"], Some("stringData")),
        _ => (&[], None),
    };
    let mut hashed = resource.root.clone();
    if let Some(optional) = optional {
        hashed.make_map().retain(|key, value| match key.as_str() {
            Some(key) if key == optional => value.as_map().is_some(),
            key => key.is_some_and(|key| always.contains(&key)),
        });
        for key in always.iter().chain(&["name"]) {
            hashed.make_map().entry((*key).into()).or_insert_with(|| Value::from("").into());
        }
    }
    let digest = hex::encode(Sha256::digest(Json::GO.write(&hashed)?));
    // No vowel, and no digit that looks like one, so that no word can form.
    let swap = |digit| "013ae".find(digit).map_or(digit, |index| char::from(b"ghkmt"[index]));
    let name = format!("{}-{}", resource.id.name, digest.chars().take(10).map(swap).collect::<String>());
    resource.remember_id();
    let origin = resource.root.at(&["metadata", "name"]).map(|name| name.origin.clone()).unwrap_or_default();
    resource.set_metadata("name", Node::new(name, &origin));
    Ok(())
}
