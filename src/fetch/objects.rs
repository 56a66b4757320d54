//! Reads what a release takes from the cluster: values, files, credentials and the artifacts of Flux.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::address::Address;
use super::credentials::Credentials;
use super::keys::Keys;
use super::lookups::Pin;
use super::oci::is_digest;
use crate::api::{FluxSource, Source, ValuesFrom};
use crate::engine::spec::VariablesFrom;
use crate::engine::{PLACEHOLDER, PLACEHOLDER_ANNOTATION, Values, Variables, placeholder};
use crate::files;
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Result};

pub const FLUX_GROUP: &str = "source.toolkit.fluxcd.io";

/// Reads the objects that a release names. The operator does so as the release's ServiceAccount.
pub trait Objects: Sync {
    /// `None` if it does not exist. Any other failure is an error.
    fn config_map(&self, namespace: &str, name: &str) -> impl Future<Output = Result<Option<ConfigMap>>> + Send;

    fn secret(&self, namespace: &str, name: &str) -> impl Future<Output = Result<Option<Secret>>> + Send;

    /// Whether there is no cluster to ask for an optional object that is not at hand. It then counts as missing.
    fn is_out_of_reach(&self, _id: &ObjectId) -> bool {
        false
    }

    /// A Secret that opens a source and is no part of it, so it is never pinned.
    fn credentials(&self, namespace: &str, name: &str) -> impl Future<Output = Result<Option<Secret>>> + Send {
        self.secret(namespace, name)
    }

    /// The credentials for a source's address, with a login that the operator's providers have for it.
    fn provided(&self, _url: &str, given: Credentials) -> impl Future<Output = Result<Credentials>> + Send {
        async { Ok(given) }
    }

    /// An object of [`FLUX_GROUP`].
    fn flux(&self, kind: &str, namespace: &str, name: &str) -> impl Future<Output = Result<Option<Value>>> + Send;
}

pub type Data = BTreeMap<String, Vec<u8>>;

pub struct Reader<'a, O> {
    pub objects: &'a O,
    pub namespace: &'a str,
    /// Whether the user's own logins and keys stand in for a Secret that is absent.
    pub is_personal: bool,
}

impl<O: Objects> Reader<'_, O> {
    /// The files of a source's ConfigMap or Secret, with its inline files over them.
    pub async fn files(&self, source: &Source) -> Result<Data> {
        let mut data = Data::new();
        if let Some(from) = source.secret.as_ref().or(source.config_map.as_ref()) {
            let id = self.id(source.secret.is_some(), from.namespace.as_deref(), &from.name);
            data = self.content(&id, false).await?.map(|content| content.data).unwrap_or_default();
        }
        for (written, text) in source.inline.iter().flatten() {
            let path = files::join(".", written);
            if path == "." || !files::is_within(&path, ".") {
                return Err(Diagnostic::error(format!("the inline file `{written}` is not a path inside the source")));
            }
            data.insert(path, text.clone().into_bytes());
        }
        Ok(data)
    }

    /// `None` if the entry is optional and missing.
    pub async fn values(&self, from: &ValuesFrom) -> Result<Option<Values>> {
        let ValuesFrom { config_map, secret, file, to_path, helm_set, literal, optional } = from;
        if *literal && helm_set.is_none() {
            return Err(Diagnostic::error("valuesFrom: literal needs helmSet"));
        }
        let layer =
            Values { to_path: to_path.clone(), helm_set: helm_set.clone(), is_literal: *literal, ..Values::default() };
        if let Some(file) = file {
            let name = format!("{}/{}", file.source, file.path);
            let file = Some((file.source.clone(), file.path.clone()));
            return Ok(Some(Values { name, file, is_optional: *optional, ..layer }));
        }
        let reference = secret.as_ref().or(config_map.as_ref());
        let reference =
            reference.ok_or_else(|| Diagnostic::error("valuesFrom needs a configMap, a secret or a file"))?;
        let id = self.id(secret.is_some(), reference.namespace.as_deref(), &reference.name);
        let Some(Content { mut data, is_stand_in }) = self.content(&id, *optional).await? else { return Ok(None) };
        let key = reference.key();
        let name = format!("{id}, key {key}");
        let is_one_value = to_path.is_some() || helm_set.is_some();
        // A whole file of values that no key has opened is one placeholder.
        let is_unopened = self.is_personal && data.get(key).is_some_and(|it| it.starts_with(PLACEHOLDER.as_bytes()));
        if is_stand_in || (is_unopened && !is_one_value) {
            return Ok(is_one_value.then(|| Values { name, bytes: placeholder(key).into_bytes(), ..layer }));
        }
        match data.remove(key) {
            Some(bytes) => Ok(Some(Values { name, bytes, is_secret: secret.is_some(), ..layer })),
            None if *optional => Ok(None),
            None => Err(Diagnostic::error(format!("{id} has no key `{key}`")).suggest(key, data.keys())),
        }
    }

    /// `None` if the entry is optional and missing.
    pub async fn variables(&self, from: &VariablesFrom, overlay: Option<usize>) -> Result<Option<Variables>> {
        let is_secret = from.secret.is_some();
        let reference = from.secret.as_ref().or(from.config_map.as_ref());
        let reference = reference.ok_or_else(|| Diagnostic::error("`from` needs a configMap or a secret"))?;
        let id = self.id(is_secret, reference.namespace.as_deref(), &reference.name);
        let Some(Content { data, is_stand_in }) = self.content(&id, from.optional).await? else { return Ok(None) };
        Ok(Some(Variables { overlay, name: id.to_string(), data, is_secret: is_secret && !is_stand_in, is_stand_in }))
    }

    pub async fn credentials(&self, name: Option<&str>) -> Result<Credentials> {
        let Some(name) = name else { return Ok(Credentials::default()) };
        let Some(Content { data, is_stand_in: false }) = self.keys(name).await? else {
            return Ok(Credentials::default());
        };
        Credentials::new(&data).map_err(|error| error.context(format_args!("Secret {}/{name}", self.namespace)))
    }

    pub async fn sops_keys(&self, name: &str) -> Result<Keys> {
        let keys = match self.keys(name).await? {
            // A review needs no key.
            Some(Content { is_stand_in: true, .. }) => return Ok(Keys::personal()),
            Some(Content { data, .. }) => Keys::new(data),
            None => Keys::personal(),
        };
        if !keys.is_empty() {
            return Ok(keys);
        }
        let error = format!("Secret {}/{name} holds no age identity, and no other key for SOPS", self.namespace);
        let error = Diagnostic::error(error);
        Err(if self.is_personal { error.help("add it to the release's file, or set SOPS_AGE_KEY_FILE") } else { error })
    }

    /// The public keys of a source's `verify`. They are never pinned, so that taking one out counts at once.
    pub async fn signers(&self, name: &str) -> Result<Option<Data>> {
        Ok(self.objects.credentials(self.namespace, name).await?.map(secret_data))
    }

    async fn keys(&self, name: &str) -> Result<Option<Content>> {
        match self.objects.credentials(self.namespace, name).await? {
            None if !self.is_personal => Err(missing(&format!("Secret {}/{name}", self.namespace))),
            found => Ok(found.map(|it| Content { is_stand_in: self.is_stand_in(&it.metadata), data: secret_data(it) })),
        }
    }

    pub async fn artifact(&self, source: &FluxSource) -> Result<Pin> {
        let kind = format!("{:?}", source.kind);
        let name = &source.name;
        let namespace = source.namespace.as_deref().unwrap_or(self.namespace);
        let shown = format!("{kind} {namespace}/{name}");
        let object = self.objects.flux(&kind, namespace, name).await?.ok_or_else(|| missing(&shown))?;
        let status = &object["status"];
        let fail = |cause: &str| Diagnostic::error(format!("{shown} {cause}"));

        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        if let Some(ready) = conditions.find(|one| one["type"] == "Ready" && one["status"] == "False") {
            return Err(fail(&format!("is not ready: {}", ready["message"].as_str().unwrap_or_default())));
        }
        let [Some(url), Some(digest), Some(revision)] =
            ["url", "digest", "revision"].map(|field| status["artifact"][field].as_str())
        else {
            return Err(fail("has no artifact yet"));
        };
        if !is_digest(digest) {
            return Err(fail("has an artifact whose digest is not SHA-256"));
        }
        // Flux serves every artifact to anyone, so a forged status must not lead to another object's.
        let address = Address::web(url)?;
        let file = address.path.strip_prefix(&format!("/{}/{namespace}/{name}/", kind.to_lowercase()));
        if file.is_none_or(|file| file.contains(['/', '%'])) {
            return Err(fail("names an artifact that is not its own"));
        }
        Ok(Pin { url: Some(url.to_owned()), ..Pin::new(Some(revision), digest) })
    }

    fn id(&self, is_secret: bool, namespace: Option<&str>, name: &str) -> ObjectId {
        ObjectId::new("", if is_secret { "Secret" } else { "ConfigMap" }, namespace.unwrap_or(self.namespace), name)
    }

    /// `None` only if it is optional.
    async fn content(&self, id: &ObjectId, is_optional: bool) -> Result<Option<Content>> {
        if is_optional && self.objects.is_out_of_reach(id) {
            return Ok(None);
        }
        let found = if id.is_secret() {
            let secret = self.objects.secret(&id.namespace, &id.name).await?;
            secret.map(|it| Content { is_stand_in: self.is_stand_in(&it.metadata), data: secret_data(it) })
        } else {
            let config_map = self.objects.config_map(&id.namespace, &id.name).await?;
            config_map.map(|it| Content { is_stand_in: self.is_stand_in(&it.metadata), data: config_map_data(it) })
        };
        if found.is_none() && !is_optional { Err(missing(&id.to_string())) } else { Ok(found) }
    }

    /// In the operator the annotation means nothing, so that no placeholder reaches a cluster.
    fn is_stand_in(&self, metadata: &ObjectMeta) -> bool {
        self.is_personal && metadata.annotations.as_ref().is_some_and(|all| all.contains_key(PLACEHOLDER_ANNOTATION))
    }
}

/// What a ConfigMap or Secret holds.
struct Content {
    data: Data,
    is_stand_in: bool,
}

pub fn config_map_data(ConfigMap { data, binary_data, .. }: ConfigMap) -> Data {
    merged(binary_data, data)
}

fn secret_data(Secret { data, string_data, .. }: Secret) -> Data {
    merged(data, string_data)
}

fn merged(binary: Option<BTreeMap<String, k8s_openapi::ByteString>>, text: Option<BTreeMap<String, String>>) -> Data {
    let binary = binary.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
    binary.chain(text.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()))).collect()
}

fn missing(object: &str) -> Diagnostic {
    Diagnostic::error(format!("{object} does not exist"))
}
