//! Reads what a release takes from the cluster: values, files, credentials and the artifacts of Flux.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::Value;

use super::address::Address;
use super::credentials::Credentials;
use super::keys::Keys;
use super::lookups::Pin;
use super::oci::is_digest;
use crate::api::{FluxSource, KeyRef, Source, ValuesFrom};
use crate::engine::Values;
use crate::files;
use crate::yaml::{Diagnostic, Result};

pub const FLUX_GROUP: &str = "source.toolkit.fluxcd.io";

/// Reads the objects that a release names. The operator does so as the release's ServiceAccount.
pub trait Objects: Sync {
    /// `None` if it does not exist. Any other failure is an error.
    fn config_map(&self, namespace: &str, name: &str) -> impl Future<Output = Result<Option<ConfigMap>>> + Send;

    fn secret(&self, namespace: &str, name: &str) -> impl Future<Output = Result<Option<Secret>>> + Send;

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
        let mut data = match source.secret.as_ref().or(source.config_map.as_ref()) {
            Some(from) => self.data(source.secret.is_some(), from.namespace.as_deref(), &from.name).await?.1,
            None => Data::new(),
        };
        for (written, text) in source.inline.iter().flatten() {
            let path = files::join(".", written);
            if path == "." || !files::is_within(&path, ".") {
                return Err(Diagnostic::error(format!("the inline file `{written}` is not a path inside the source")));
            }
            data.insert(path, text.clone().into_bytes());
        }
        Ok(data)
    }

    pub async fn values(&self, ValuesFrom { config_map, secret, file, to_path, .. }: &ValuesFrom) -> Result<Values> {
        let layer = Values { to_path: to_path.clone(), is_secret: secret.is_some(), ..Values::default() };
        if let Some(file) = file {
            let name = format!("{}/{}", file.source, file.path);
            return Ok(Values { name, file: Some((file.source.clone(), file.path.clone())), ..layer });
        }
        let reference = secret.as_ref().or(config_map.as_ref());
        let reference @ KeyRef { name, namespace, .. } =
            reference.ok_or_else(|| Diagnostic::error("valuesFrom needs a configMap, a secret or a file"))?;
        let ((object, mut data), key) =
            (self.data(layer.is_secret, namespace.as_deref(), name).await?, reference.key());
        match data.remove(key) {
            Some(bytes) => Ok(Values { name: format!("{object}, key {key}"), bytes, ..layer }),
            None => Err(Diagnostic::error(format!("{object} has no key `{key}`")).suggest(key, data.keys())),
        }
    }

    pub async fn credentials(&self, name: Option<&str>) -> Result<Credentials> {
        let Some(name) = name else { return Ok(Credentials::default()) };
        let Some(data) = self.keys(name).await? else { return Ok(Credentials::default()) };
        Credentials::new(&data).map_err(|error| error.context(format_args!("Secret {}/{name}", self.namespace)))
    }

    pub async fn sops_keys(&self, name: &str) -> Result<Keys> {
        let keys = self.keys(name).await?.map_or_else(Keys::personal, Keys::new);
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

    async fn keys(&self, name: &str) -> Result<Option<Data>> {
        match self.objects.credentials(self.namespace, name).await? {
            None if !self.is_personal => Err(missing(&format!("Secret {}/{name}", self.namespace))),
            found => Ok(found.map(secret_data)),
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

    /// A name for the object in messages, and its keys.
    async fn data(&self, is_secret: bool, namespace: Option<&str>, name: &str) -> Result<(String, Data)> {
        let namespace = namespace.unwrap_or(self.namespace);
        let (kind, data) = match is_secret {
            true => ("Secret", self.objects.secret(namespace, name).await?.map(secret_data)),
            false => ("ConfigMap", self.objects.config_map(namespace, name).await?.map(config_map_data)),
        };
        let shown = format!("{kind} {namespace}/{name}");
        data.ok_or_else(|| missing(&shown)).map(|data| (shown, data))
    }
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
