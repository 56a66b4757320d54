//! Turns a release's spec into the engine's input.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::base::Logins;
use super::folder::{Base, Tree};
use super::lookups::Pin;
use super::objects::{Objects, Reader};
use super::remote::{Kind, Remote};
use super::verify::{self, Failure, Trust};
use super::vouched::Vouched;
use super::{Fetcher, Fetching, Folder, Footprint, Keys, Local, RemoteBase};
use crate::api::{Source, SourceStatus, TemplateRelease, ValuesFrom, Verify};
use crate::engine::spec::{AnyMap, Checksums, Pipeline, References};
use crate::engine::{self, Digest, Fields, Input, Key, Renderer};
use crate::files;
use crate::sandbox::Limits;
use crate::yaml::{Diagnostic, Result};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A source's files could not be had.
    #[error(transparent)]
    Source(Diagnostic),
    /// A ConfigMap or Secret with values could not be had.
    #[error(transparent)]
    Values(Diagnostic),
    /// A source's version is not signed as it must be.
    #[error(transparent)]
    Signature(Diagnostic),
}

impl From<Error> for Diagnostic {
    fn from((Error::Source(error) | Error::Values(error) | Error::Signature(error)): Error) -> Self {
        error
    }
}

/// Each source's name, and its version as a person is shown it.
pub type Versions = Vec<(String, String)>;

/// The version of each remote source, by the source's name.
pub type Pins = BTreeMap<String, Pin>;

/// A release whose inputs are pinned.
pub struct Resolved {
    pub input: Input,
    /// Changes when the spec, a value, a key or a source's version does. It can differ between versions of trel, so it
    /// is never stored.
    pub digest: Digest,
    /// As the servers gave them. To store them, see [`Self::pins`].
    pub pins: Pins,
    /// Whether a Secret's content is among the files or the values.
    pub is_sensitive: bool,
    /// Those that open its SOPS files.
    keys: Keys,
    /// The files of each source that are at hand, and where the others are. In the order of `input.sources`.
    places: Vec<(Tree, Option<Remote>)>,
    /// In that order too, a digest of the files at hand and the revision of the others.
    contents: Vec<(Digest, Option<String>)>,
}

/// Each entry is a copy, and a spec can name one large object thousands of times.
const MAX_VALUES_BYTES: usize = 16 << 20;

/// Reads the values and the files that are in the cluster, and asks each server where its reference points.
pub async fn resolve(
    release: &TemplateRelease,
    objects: &impl Objects,
    fetcher: &Fetcher,
    key: &Key,
) -> Result<Resolved, Error> {
    resolve_pinned(release, objects, fetcher, key, &Pins::new()).await
}

/// The same, but a source that has a pin stays on it. Its signature is checked all the same.
pub async fn resolve_pinned(
    release: &TemplateRelease,
    objects: &impl Objects,
    fetcher: &Fetcher,
    key: &Key,
    pins: &Pins,
) -> Result<Resolved, Error> {
    let spec = &release.spec;
    if fetcher.requires_signatures() {
        let refusals = spec.sources.iter().filter_map(|it| Some(in_source(&it.name, verify::refusal(it)?)));
        Diagnostic::all(refusals).map_err(Error::Signature)?;
    }
    let namespace = release.metadata.namespace.as_deref().unwrap_or("default");
    let reader = Reader { objects, namespace, is_personal: fetcher.is_personal() };
    let mut reading = Reading { reader, errors: Vec::new(), lacks_source: false, size: 0 };
    let is_substituted = spec.pipeline.substitute_values.is_some();
    let own = own_values("spec", spec.values.as_ref()).map(|layer| engine::Values { is_substituted, ..layer });
    let mut input = Input {
        name: release.metadata.name.clone().unwrap_or_default(),
        namespace: namespace.to_owned(),
        target_namespace: spec.target_namespace.as_deref().unwrap_or(namespace).to_owned(),
        cluster: None,
        sources: Vec::new(),
        values: reading.values(&spec.values_from, own).await,
        variables: reading.variables(&spec.pipeline).await,
        pipeline: spec.pipeline.clone(),
        admin_policies: Default::default(),
        key: key.clone(),
        age_keys: None,
        history: Default::default(),
        review: None,
    };
    if let Some(cluster) = spec.cluster.as_ref().filter(|cluster| !cluster.secret_name.is_empty()) {
        let read = objects.credentials(namespace, &cluster.secret_name).await;
        let secret = reading.keep(read.map_err(|error| error.context("spec.cluster"))).flatten();
        let labels = secret.and_then(|secret| secret.metadata.labels).unwrap_or_default();
        input.cluster = Some(engine::OtherCluster { name: cluster.secret_name.clone(), labels });
    }
    let mut keys = Keys::default();
    if let Some(decryption) = &spec.decryption {
        let read = reading.reader.sops_keys(&decryption.secret_name).await;
        keys = reading.keep(read.map_err(|error| error.context("spec.decryption"))).unwrap_or_default();
        input.age_keys = Some(keys.age_identities());
    }
    let mut places = Vec::new();
    let mut trusts = Vec::new();
    let mut pins = pins.clone();
    for source in &spec.sources {
        let owner = format!("spec.sources[name={}]", source.name);
        input.sources.push(engine::Source {
            name: source.name.clone(),
            root: source.name.clone(),
            path: source.path.clone().unwrap_or_else(|| ".".to_owned()),
            renderer: source.renderer.unwrap_or_default(),
            kustomize: source.kustomize.clone(),
            optional_components: source.optional_components.clone(),
            ignore: source.ignore.clone(),
            when: source.when.clone(),
            release_name: source.release_name.clone(),
            crds: source.crds.unwrap_or_default(),
            values_path: source.values_path.clone(),
            values: reading.values(&source.values_from, own_values(&owner, source.values.as_ref())).await,
            is_secret: source.secret.is_some(),
        });
        let (tree, remote) = reading.place(source, &mut pins).await;
        // A folder that takes a source's place leaves nothing to verify.
        if let Some((verify, remote)) = source.verify.as_ref().zip(remote.as_ref()) {
            trusts.push((&source.name, remote.clone(), reading.trust(source, verify).await));
        }
        places.push((tree, remote));
    }
    if reading.is_full() {
        let limit = MAX_VALUES_BYTES >> 20;
        let what = if spec.pipeline.variables_from().is_empty() { "valuesFrom" } else { "valuesFrom and `from`" };
        let error = Diagnostic::error(format!("all the entries of {what} together are past the limit of {limit} MiB"));
        return Err(Error::Values(error));
    }
    let sort = if reading.lacks_source { Error::Source } else { Error::Values };
    Diagnostic::all(reading.errors).map_err(sort)?;

    let remotes = spec.sources.iter().zip(&places).filter_map(|(source, (_, remote))| Some((source, remote.clone()?)));
    let unpinned: Vec<_> = remotes.filter(|(source, _)| !pins.contains_key(&source.name)).collect();
    let lookups = unpinned.into_iter().map(|(source, remote)| async move {
        let pin = fetcher.run(namespace, move |fetcher| remote.look_up(fetcher)).await;
        pin.map(|pin| (source.name.clone(), pin)).map_err(|error| in_source(&source.name, error))
    });
    pins.extend(try_join_all(lookups).await.map_err(Error::Source)?);
    for (name, remote, trust) in trusts {
        let Some(pin) = pins.get_mut(name) else { continue };
        *pin = verified(fetcher, namespace, name, remote, trust, pin.clone()).await?;
    }

    let mut contents = Vec::new();
    for (Source { name, .. }, (tree, _)) in spec.sources.iter().zip(&places) {
        let digest = key.digest(tree.in_memory.iter().flat_map(|(path, bytes)| [path.as_bytes(), bytes]));
        contents.push((digest, pins.get(name).map(Pin::revision)));
    }
    let encoded = postcard::to_stdvec(&(&input, &contents, keys.fingerprint()));
    let encoded =
        encoded.map_err(|error| Error::Source(Diagnostic::error(format!("cannot hash the inputs: {error}"))))?;
    let is_sensitive = input.layers().any(|layer| layer.is_secret)
        || input.sources.iter().any(|one| one.is_secret)
        || input.variables.iter().any(|from| from.is_secret);
    Ok(Resolved { digest: key.digest([encoded]), input, pins, is_sensitive, keys, places, contents })
}

async fn verified(
    fetcher: &Fetcher,
    namespace: &str,
    name: &str,
    remote: Remote,
    trust: Trust,
    pin: Pin,
) -> Result<Pin, Error> {
    let result = fetcher.run(namespace, move |fetcher| Ok(trust.verify(fetcher, &remote, &pin))).await;
    match result {
        Ok(Ok(pin)) => Ok(pin),
        Ok(Err(Failure::Invalid(error))) => Err(Error::Signature(in_source(name, error))),
        Ok(Err(Failure::Unavailable(error))) | Err(error) => Err(Error::Source(in_source(name, error))),
    }
}

pub(super) fn own_values(owner: &str, values: Option<&AnyMap>) -> Option<engine::Values> {
    Some(engine::Values {
        name: format!("{owner}.values"),
        bytes: values?.to_yaml().into_bytes(),
        ..Default::default()
    })
}

/// The layers of a `valuesFrom` with the `values` beside it. A `helmSet` comes last, to reach into the others' lists.
pub(super) fn in_order(mut layers: Vec<engine::Values>, own: Option<engine::Values>) -> Vec<engine::Values> {
    layers.extend(own);
    layers.sort_by_key(|layer| layer.helm_set.is_some());
    layers
}

fn in_source(name: &str, error: Diagnostic) -> Diagnostic {
    error.context(format_args!("source `{name}`"))
}

/// Goes on after a failed read, so that a release hears of all that it lacks at once.
struct Reading<'a, O> {
    reader: Reader<'a, O>,
    errors: Vec<Diagnostic>,
    lacks_source: bool,
    /// Of the values so far.
    size: usize,
}

impl<O: Objects> Reading<'_, O> {
    fn is_full(&self) -> bool {
        self.size > MAX_VALUES_BYTES
    }

    fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.errors.extend((!self.errors.contains(&error)).then_some(error))).ok()
    }

    fn keep_for<T>(&mut self, source: &Source, result: Result<T>) -> Option<T> {
        self.lacks_source |= result.is_err();
        self.keep(result.map_err(|error| in_source(&source.name, error)))
    }

    async fn values(&mut self, from: &[ValuesFrom], own: Option<engine::Values>) -> Vec<engine::Values> {
        let mut layers = Vec::new();
        for from in from {
            if self.is_full() {
                break;
            }
            let layer = self.reader.values(from).await;
            let layer = self.keep(layer).flatten();
            self.size += layer.as_ref().map_or(0, |layer| layer.bytes.len());
            layers.extend(layer);
        }
        in_order(layers, own)
    }

    async fn variables(&mut self, pipeline: &Pipeline) -> Vec<engine::Variables> {
        let mut all = Vec::new();
        for (overlay, from) in pipeline.variables_from() {
            if self.is_full() {
                break;
            }
            let read = self.reader.variables(from, overlay).await;
            let Some(read) = self.keep(read).flatten() else { continue };
            self.size += read.data.iter().map(|(name, bytes)| name.len() + bytes.len()).sum::<usize>();
            all.push(read);
        }
        all
    }

    async fn trust(&mut self, source: &Source, verify: &Verify) -> Trust {
        let data = self.reader.signers(&verify.secret_name).await;
        let secret = format!("Secret {}/{}", self.reader.namespace, verify.secret_name);
        Trust { verify: verify.clone(), secret, data: self.keep_for(source, data).flatten() }
    }

    async fn place(&mut self, source: &Source, pins: &mut Pins) -> (Tree, Option<Remote>) {
        let (files, credentials) =
            (self.reader.files(source).await, self.reader.credentials(source.secret_name()).await);
        let files = self.keep_for(source, files).unwrap_or_default();
        let credentials = self.keep_for(source, credentials).unwrap_or_default();
        if let Some(flux) = source.flux.as_ref().filter(|_| !pins.contains_key(&source.name)) {
            let pin = self.reader.artifact(flux).await;
            pins.extend(self.keep_for(source, pin).map(|pin| (source.name.clone(), pin)));
        }
        let in_memory = files.into_iter().map(|(path, bytes)| (path, bytes.into())).collect();
        let mut remote = Remote::of(source, credentials);
        if let Some(Remote { url, kind: Kind::Oci { .. }, credentials }) = &mut remote {
            let provided = self.reader.objects.provided(url, credentials.clone()).await;
            *credentials = self.keep_for(source, provided).unwrap_or_default();
        }
        (Tree { in_memory, ..Tree::default() }, remote)
    }
}

impl Resolved {
    /// A digest, after the branch, tag or version that led to it. For files from the cluster it is 16 keyed digits,
    /// which stay as `published` has them if the first release gave them to these very files.
    pub fn versions(&self, published: &[SourceStatus]) -> Versions {
        // A tenant chooses what is digested here, so it must not be under a key that anything else uses.
        let key = self.input.key.subkey("source version");
        let short = |digest: Digest| digest.to_string()[..16].to_owned();
        let mut versions = Vec::with_capacity(self.input.sources.len());
        for ((source, (_, remote)), (files, _)) in self.input.sources.iter().zip(&self.places).zip(&self.contents) {
            let version = match (remote, self.pins.get(&source.name)) {
                (Some(Remote { kind: Kind::Flux { .. }, .. }), Some(Pin { label: Some(own), .. })) => own.clone(),
                (Some(_), Some(pin)) => pin.revision(),
                _ if published.iter().any(|old| old.revision == short(*files)) => short(*files),
                _ => short(key.digest([self.input.namespace.as_bytes(), files.as_ref()])),
            };
            versions.push((source.name.clone(), version));
        }
        versions
    }

    /// Changes when the version of a remote source does.
    pub fn pins_digest(&self) -> Digest {
        self.input.key.digest(self.pins.iter().flat_map(|(source, pin)| [source.clone(), pin.revision()]))
    }

    /// Changes when anything but the files does. Like `digest`, it can differ between versions of trel.
    pub fn settings_digest(&self) -> Digest {
        self.input.key.digest([postcard::to_stdvec(&(&self.input, self.keys.fingerprint())).unwrap_or_default()])
    }

    /// A digest of all that a render read: its values, the spec fields that shape it, its files and what it learned of
    /// the cluster. Policies and checksums shape nothing, since they only judge or stamp the finished render.
    pub fn inputs_digest(&self, footprint: &Footprint, learned: Digest) -> Digest {
        let mut input = self.input.clone();
        let Pipeline { references, checksums, policies, .. } = &mut input.pipeline;
        policies.clear();
        *references = references.take().map(|all| References { dangling: None, ..all });
        *checksums = checksums.take().map(|all| Checksums { workloads: all.workloads, ..Checksums::default() });
        references.take_if(|rest| *rest == References::default());
        checksums.take_if(|rest| *rest == Checksums::default());
        let fields = input.fields().with("read", &footprint.digest(&input.key).to_string());
        fields.with("learned", &learned.to_string()).digest(&input.key)
    }

    /// The digest that the first release stored in the place of [`Self::inputs_digest`]. It covers whole versions of
    /// the sources and the bases.
    pub fn first_format_digest(&self, learned: Digest, bases: &[RemoteBase]) -> Digest {
        let content = |(files, revision): &(Digest, Option<String>)| {
            Fields::default().with("files", &files.to_string()).with("revision", revision)
        };
        let fields = self.input.fields().with("contents", &self.contents.iter().map(content).collect::<Vec<_>>());
        let fields = fields.with("bases", &bases.iter().map(RemoteBase::fields).collect::<Vec<_>>());
        fields.with("learned", &learned.to_string()).digest(&self.input.key)
    }

    /// The sources' files, of which those that are not in the cache are fetched.
    ///
    /// A source named in `local` takes that folder in the place of what it would fetch.
    pub async fn files(
        &self,
        fetcher: &Fetcher,
        limits: Limits,
        local: &BTreeMap<String, Local>,
    ) -> Result<Fetching<Folder>> {
        let mut folder = Folder::default();
        for (source, (tree, remote)) in self.input.sources.iter().zip(&self.places) {
            let name = &source.name;
            let base = match (local.get(name), remote.clone().zip(self.pins.get(name).cloned())) {
                (Some(files), _) => files.0.base.clone(),
                (None, Some((remote, pin))) => {
                    let fetched = fetcher.run(&self.input.namespace, move |fetcher| remote.fetch(fetcher, &pin)).await;
                    Base::Snapshot(fetched.map_err(|error| in_source(name, error))?)
                }
                (None, None) => Base::Empty,
            };
            let mut tree = Tree { base, ..tree.clone() };
            let is_artifact = matches!(remote, Some(Remote { kind: Kind::Oci { .. } | Kind::Flux { .. }, .. }));
            let may_be_chart = matches!(source.renderer, Renderer::Auto | Renderer::Helm);
            if is_artifact && may_be_chart && files::join(".", &source.path) == "." {
                tree.enter_packaged_chart();
            }
            folder.insert(name, tree)?;
        }
        let mut files = Fetching::new(folder, fetcher, limits).with_logins(self.logins()).with_keys(self.keys.clone());
        files.vouched = fetcher.requires_signatures().then(|| Vouched::new(self.files_at_hand()));
        Ok(files)
    }

    /// The paths of the files from the spec and the cluster.
    fn files_at_hand(&self) -> BTreeSet<String> {
        let mut paths = BTreeSet::new();
        for (source, (tree, _)) in self.input.sources.iter().zip(&self.places) {
            paths.extend(tree.in_memory.keys().map(|path| format!("{}/{path}", source.name)));
        }
        paths
    }

    /// Pins that can be stored, and give the same files however the servers move on.
    pub async fn pins(&self, fetcher: &Fetcher) -> Result<Pins> {
        let mut pins = Pins::new();
        for (engine::Source { name, .. }, (_, remote)) in self.input.sources.iter().zip(&self.places) {
            let Some((remote, pin)) = remote.clone().zip(self.pins.get(name).cloned()) else { continue };
            let pin = fetcher.run(&self.input.namespace, move |fetcher| remote.lasting(fetcher, pin)).await;
            pins.insert(name.clone(), pin.map_err(|error| in_source(name, error))?);
        }
        Ok(pins)
    }

    /// Whether a new render would take another version of one of these.
    pub async fn has_moved(&self, fetcher: &Fetcher, bases: Vec<RemoteBase>) -> Result<bool> {
        if bases.is_empty() {
            return Ok(false);
        }
        let logins = self.logins();
        let ask = move |fetcher: &Fetcher| {
            bases.iter().try_fold(false, |moved, base| Ok(moved || base.has_moved(fetcher, &logins)?))
        };
        fetcher.run(&self.input.namespace, ask).await
    }

    fn logins(&self) -> Logins {
        let sources: Vec<_> = self.places.iter().filter_map(|(_, remote)| remote.clone()).collect();
        let repositories = sources.iter().filter(|remote| matches!(remote.kind, Kind::Git { .. }));
        let repositories = repositories.map(|remote| (remote.url.clone(), remote.credentials.clone())).collect();
        Logins { repositories, sources }
    }
}

#[cfg(test)]
mod review_tests;
#[cfg(test)]
mod tests;
