//! Everything that a render is given, apart from its files.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::digest::{Fields, Key};
use super::history::History;
use super::keyring::Keyring;
use super::policy::Policies;
use super::review::Review;
use super::secrets::Secrets;
use super::sops::{self, Decrypting};
use super::source::Source;
use super::spec;
use super::values::Values;
use super::variables::Variables;
use crate::files::{self, Files};
use crate::yaml::Result;

/// A release with its values read. It can hold secrets, so it cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub namespace: String,
    pub target_namespace: String,
    /// `None` for the release's own.
    pub cluster: Option<OtherCluster>,
    pub sources: Vec<Source>,
    /// Merged in order.
    pub values: Vec<Values>,
    /// What the `from` of each substitution has given, in order.
    pub variables: Vec<Variables>,
    #[serde(with = "spec::as_json")]
    pub pipeline: spec::Pipeline,
    /// Those that the operator's admin set for all releases.
    pub admin_policies: Policies,
    pub key: Key,
    /// Text with age identities among its lines. With it, even if it is empty, SOPS files are decrypted.
    pub age_keys: Option<String>,
    pub history: History,
    /// Never set in the operator.
    pub review: Option<Review>,
}

/// What templates know of the cluster that the objects go to: the name and the labels of its Secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OtherCluster {
    pub name: String,
    pub labels: std::collections::BTreeMap<String, String>,
}

impl Input {
    /// The release's values, and those of each source.
    pub fn layers(&self) -> impl Iterator<Item = &Values> {
        self.values.iter().chain(self.sources.iter().flat_map(|source| &source.values))
    }

    /// All of it that decides the objects. The admin's policies change none, and any key that opens a file gives the same.
    pub fn fields(&self) -> Fields {
        let Self {
            name,
            namespace,
            target_namespace,
            cluster,
            sources,
            values,
            variables,
            pipeline,
            admin_policies: _,
            key: _,
            age_keys,
            history: _,
            review: _,
        } = self;
        Fields::default()
            .with("name", name)
            .with("namespace", namespace)
            .with("targetNamespace", target_namespace)
            .with("cluster", cluster)
            .with("sources", &sources.iter().map(Source::fields).collect::<Vec<_>>())
            .with("values", &values.iter().map(Values::fields).collect::<Vec<_>>())
            .with("variables", &variables.iter().map(Variables::fields).collect::<Vec<_>>())
            .with("pipeline", pipeline)
            .with("decrypts", &age_keys.is_some())
    }

    /// The same for a render that asks this input, as its [`Keyring`].
    ///
    /// The key stays only if it is public or the render stamps checksums. The operator stamps them itself.
    pub fn without_keys(&self) -> Self {
        let stamps = self.pipeline.checksums.as_ref().is_none_or(|checksums| checksums.enabled != Some(false));
        let key = if stamps || self.key.is_offline() { self.key.clone() } else { Key::new([]) };
        Self { key, age_keys: self.age_keys.as_ref().map(|_| String::new()), ..self.clone() }
    }

    /// The same, with the values that are in files read, and those that are encrypted decrypted.
    pub(super) fn open(&self, host: &Decrypting<'_>) -> Result<Cow<'_, Self>> {
        if !self.layers().any(|layer| layer.file.is_some() || sops::is_encrypted(&layer.bytes)) {
            return Ok(Cow::Borrowed(self));
        }
        let mut opened = self.clone();
        let of_sources = opened.sources.iter_mut().flat_map(|source| &mut source.values);
        for layer in opened.values.iter_mut().chain(of_sources) {
            host.open_layer(&self.sources, layer)?;
        }
        Ok(Cow::Owned(opened))
    }

    /// Adds the values and the files that are from Secrets.
    pub(super) fn collect_secrets(&self, files: &dyn Files, secrets: &mut Secrets) {
        for layer in self.layers().filter(|layer| layer.is_secret) {
            for document in layer.read().unwrap_or_default() {
                secrets.add_scalars(&document);
            }
        }
        for source in self.sources.iter().filter(|source| source.is_secret) {
            for path in files.walk(&source.root).unwrap_or_default() {
                secrets.add_file(&files.read(&files::join(&source.root, &path)).unwrap_or_default());
            }
        }
    }
}

impl Keyring for Input {
    fn entropy(&self, source: &str, parameter: &str, pattern: &str, position: usize) -> Result<u64> {
        let scope = ["generated parameter", &self.namespace, &self.name, &self.target_namespace, source];
        let scope = scope.into_iter().chain(self.cluster.as_ref().map(|cluster| &*cluster.name));
        Ok(self.key.digest(scope.chain([parameter, pattern, &position.to_string()])).number())
    }

    fn data_key(&self, sealed: &str) -> Result<Option<Vec<u8>>> {
        sops::data_key(sealed, self.age_keys.as_deref().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_operator_sends_to_a_worker_holds_no_key() {
        let mut input = Input {
            name: "shop".into(),
            namespace: "team".into(),
            target_namespace: "team".into(),
            cluster: None,
            sources: Vec::new(),
            values: Vec::new(),
            pipeline: Default::default(),
            admin_policies: Default::default(),
            key: Key::new("marker-1"),
            age_keys: Some("marker-2".into()),
            history: History::default(),
            review: None,
            variables: Vec::new(),
        };
        input.pipeline.checksums.get_or_insert_default().enabled = Some(false);
        let markers =
            |input: &Input| String::from_utf8_lossy(&postcard::to_stdvec(input).unwrap()).matches("marker").count();
        assert_eq!((markers(&input), markers(&input.without_keys())), (2, 0));
    }
}
