//! Turns a release's spec into the engine's input.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::folder::{Base, Tree};
use super::{Fetching, Folder, Git, Reference};
use crate::api::{self, GitSource, KeyRef, TemplateRelease, ValuesFrom};
use crate::engine::spec::AnyMap;
use crate::engine::{self, Digest, Input, Key};
use crate::files;
use crate::sandbox::Limits;
use crate::yaml::{Diagnostic, Result};

/// Reads the objects that a release names. The operator does so as the release's ServiceAccount.
pub trait Objects: Sync {
    /// `None` if it does not exist. Any other failure is an error.
    fn config_map(&self, namespace: &str, name: &str) -> impl Future<Output = Result<Option<ConfigMap>>> + Send;

    fn secret(&self, namespace: &str, name: &str) -> impl Future<Output = Result<Option<Secret>>> + Send;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A source's files could not be had.
    #[error(transparent)]
    Source(Diagnostic),
    /// A ConfigMap or Secret with values could not be had.
    #[error(transparent)]
    Values(Diagnostic),
}

/// Which version of a source was taken.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub source: String,
    /// `main@<commit>`, `<commit>`, or for files from the cluster 16 digits of their digest.
    pub revision: String,
}

/// A release whose inputs are pinned.
pub struct Resolved {
    pub input: Input,
    /// Changes when the spec, a value or a file does, and only then. It is keyed, since it covers secrets.
    pub digest: Digest,
    pub revisions: Vec<Revision>,
    /// In the order of `input.sources`.
    pinned: Vec<Pinned>,
}

struct Pinned {
    tree: Tree,
    /// The address and the commit.
    git: Option<(String, String)>,
}

/// Reads the values and the files that are in the cluster, and asks git where each reference points.
pub async fn resolve(
    release: &TemplateRelease,
    objects: &impl Objects,
    git: &Git,
    key: &Key,
) -> Result<Resolved, Error> {
    let (spec, namespace) = (&release.spec, release.metadata.namespace.as_deref().unwrap_or("default"));
    let reader = Reader { objects, namespace };
    let mut input = Input {
        name: release.metadata.name.clone().unwrap_or_default(),
        namespace: namespace.to_owned(),
        target_namespace: spec.target_namespace.as_deref().unwrap_or(namespace).to_owned(),
        sources: Vec::new(),
        values: reader.values("spec", &spec.values_from, spec.values.as_ref()).await.map_err(Error::Values)?,
        pipeline: spec.pipeline.clone(),
        admin_policies: Default::default(),
        key: key.clone(),
    };
    let (mut revisions, mut pinned, mut digests) = (Vec::new(), Vec::new(), Vec::new());
    for source in &spec.sources {
        let name = &source.name;
        let in_source = |error: Diagnostic| Error::Source(error.context(format!("source `{name}`")));
        let owner = format!("spec.sources[name={name}]");
        input.sources.push(engine::Source {
            name: name.clone(),
            root: name.clone(),
            path: source.path.clone().unwrap_or_else(|| ".".to_owned()),
            renderer: source.renderer.unwrap_or_default(),
            when: source.when.clone(),
            release_name: source.release_name.clone(),
            values_path: source.values_path.clone(),
            values: reader.values(&owner, &source.values_from, source.values.as_ref()).await.map_err(Error::Values)?,
        });

        let in_memory = reader.files(source).await.map_err(in_source)?;
        let digest = key.digest(in_memory.iter().flat_map(|(path, bytes)| [path.as_bytes(), bytes]));
        let (revision, commit) = match &source.git {
            Some(repository) => {
                let commit = commit(git, repository).await.map_err(in_source)?;
                let label = repository.branch.as_ref().or(repository.tag.as_ref());
                (label.map_or_else(|| commit.clone(), |label| format!("{label}@{commit}")), Some(commit))
            }
            None => (digest.to_string()[..16].to_owned(), None),
        };
        digests.push((digest, commit.clone()));
        revisions.push(Revision { source: name.clone(), revision });
        let git = source.git.as_ref().map(|repository| repository.url.clone()).zip(commit);
        pinned.push(Pinned { tree: Tree { base: Base::Empty, in_memory }, git });
    }
    let encoded = postcard::to_stdvec(&(&input, digests));
    let encoded =
        encoded.map_err(|error| Error::Source(Diagnostic::error(format!("cannot hash the inputs: {error}"))))?;
    Ok(Resolved { digest: key.digest([encoded]), input, revisions, pinned })
}

impl Resolved {
    /// The sources' files. It blocks while it fetches the commits that are not in the cache.
    ///
    /// A source named in `local` takes that folder in the place of what it would fetch.
    pub fn files(&self, git: &Git, limits: Limits, local: &BTreeMap<String, PathBuf>) -> Result<Fetching<Folder>> {
        let mut folder = Folder::default();
        for (engine::Source { name, .. }, pinned) in self.input.sources.iter().zip(&self.pinned) {
            let base = match (local.get(name), &pinned.git) {
                (Some(root), _) => Base::Local(root.clone()),
                (None, Some((url, commit))) => Base::Snapshot(
                    git.snapshot(url, commit).map_err(|error| error.context(format!("source `{name}`")))?,
                ),
                (None, None) => Base::Empty,
            };
            folder.by_name.insert(name.clone(), Tree { base, ..pinned.tree.clone() });
        }
        Ok(Fetching::new(folder, git, limits))
    }
}

async fn commit(git: &Git, source: &GitSource) -> Result<String> {
    let GitSource { url, branch, tag, commit } = source.clone();
    let reference = commit.map(Reference::Commit).or(tag.map(Reference::Tag)).or(branch.map(Reference::Branch));
    let git = git.clone();
    let task = tokio::task::spawn_blocking(move || git.commit(&url, &reference.unwrap_or(Reference::DefaultBranch)));
    task.await.map_err(|error| Diagnostic::error(format!("git was interrupted: {error}")))?
}

struct Reader<'a, O> {
    objects: &'a O,
    namespace: &'a str,
}

type Data = BTreeMap<String, Vec<u8>>;

impl<O: Objects> Reader<'_, O> {
    /// The files of a source's ConfigMap, with its inline files over them.
    async fn files(&self, source: &api::Source) -> Result<BTreeMap<String, Arc<[u8]>>> {
        let mut data = match &source.config_map {
            Some(from) => self.config_map(from.namespace.as_deref().unwrap_or(self.namespace), &from.name).await?,
            None => Data::new(),
        };
        for (written, text) in source.inline.iter().flatten() {
            let path = files::join(".", written);
            if path == "." || !files::is_within(&path, ".") {
                return Err(Diagnostic::error(format!("the inline file `{written}` is not a path inside the source")));
            }
            data.insert(path, text.clone().into_bytes());
        }
        Ok(data.into_iter().map(|(path, bytes)| (path, bytes.into())).collect())
    }

    async fn values(&self, owner: &str, from: &[ValuesFrom], own: Option<&AnyMap>) -> Result<Vec<engine::Values>> {
        let mut layers = Vec::new();
        for ValuesFrom { config_map, secret, to_path } in from {
            let reference = secret.as_ref().or(config_map.as_ref());
            let reference = reference.ok_or_else(|| Diagnostic::error("valuesFrom needs a configMap or a secret"))?;
            let (name, bytes) = self.key(reference, secret.is_some()).await?;
            layers.push(engine::Values { name, bytes, to_path: to_path.clone(), is_secret: secret.is_some() });
        }
        if let Some(own) = own {
            let name = format!("{owner}.values");
            layers.push(engine::Values { name, bytes: own.to_yaml().into_bytes(), to_path: None, is_secret: false });
        }
        Ok(layers)
    }

    /// A name for the key in messages, and its content.
    async fn key(&self, reference: &KeyRef, is_secret: bool) -> Result<(String, Vec<u8>)> {
        let (name, key) = (&reference.name, reference.key());
        let namespace = reference.namespace.as_deref().unwrap_or(self.namespace);
        let (kind, mut data) = if is_secret {
            ("Secret", self.secret(namespace, name).await?)
        } else {
            ("ConfigMap", self.config_map(namespace, name).await?)
        };
        match data.remove(key) {
            Some(bytes) => Ok((format!("{kind} {namespace}/{name}, key {key}"), bytes)),
            None => {
                Err(Diagnostic::error(format!("{kind} {namespace}/{name} has no key `{key}`"))
                    .suggest(key, data.keys()))
            }
        }
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Data> {
        let found = self.objects.config_map(namespace, name).await?;
        let ConfigMap { data, binary_data, .. } = found.ok_or_else(|| missing("ConfigMap", namespace, name))?;
        let binary = binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        Ok(binary.chain(data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()))).collect())
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Data> {
        let found = self.objects.secret(namespace, name).await?;
        let Secret { data, string_data, .. } = found.ok_or_else(|| missing("Secret", namespace, name))?;
        let binary = data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        Ok(binary.chain(string_data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()))).collect())
    }
}

fn missing(kind: &str, namespace: &str, name: &str) -> Diagnostic {
    Diagnostic::error(format!("{kind} {namespace}/{name} does not exist"))
}
