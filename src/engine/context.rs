//! What the stages of one render share, and what they lend to the Starlark that they run.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::chart_parts::ChartParts;
use super::cluster::{Capabilities, Cluster, HelmRecord, Namespace};
use super::history::HelmRelease;
use super::ignore::Ignoring;
use super::input::Input;
use super::keyring::Keyring;
use super::policy::Scripts;
use super::secrets::Secrets;
use super::sops::{self, Decrypting};
use super::spec::{Checksums, PolicyFile};
use crate::files::{self, Host, Withheld};
use crate::k8s::ObjectId;
use crate::kustomize;
use crate::yaml::{Diagnostic, Document, Identity, Node, Origin, Result};
use crate::ytt::{self, Kind};

const RELEASE_MODULE: &str = "@trel:release";

pub struct Context<'a> {
    pub input: &'a Input,
    pub host: &'a dyn Host,
    decrypting: &'a Decrypting<'a>,
    pub ignoring: &'a Ignoring<'a>,
    pub cluster: &'a dyn Cluster,
    pub keys: &'a dyn Keyring,
    pub warnings: RefCell<Vec<Diagnostic>>,
    pub chart_parts: RefCell<ChartParts>,
    /// Passwords that the render made up, which messages must not show.
    pub generated: RefCell<Vec<String>>,
    /// What charts and substitutions found in Secrets.
    pub looked_up: RefCell<Secrets>,
    /// See [`super::Rendered::unsubstituted`].
    pub unsubstituted: RefCell<HashMap<Identity, Node>>,
    pub charts: RefCell<Charts>,
    namespace: OnceCell<Result<Namespace>>,
    capabilities: OnceCell<Result<Capabilities>>,
}

/// What is known of the charts that have been rendered so far.
#[derive(Default)]
pub struct Charts {
    /// Whether helm has run, for a source or for a kustomization.
    pub has_any: bool,
    pub releases: Vec<HelmRelease>,
    /// Those that are taken to be installs until the objects show that helm has installed them.
    pub maybe_helms: Vec<(String, HelmRecord)>,
    pub is_takeover: bool,
    /// The same inputs have just been rendered.
    pub is_repeat: bool,
    /// Whether one calls `encryptAES`, whose results look like any random bytes.
    pub encrypts: bool,
    /// Their values and their defaults, among which is the password that a hash was made of.
    pub values: Vec<Node>,
    /// The Secrets that they have asked for by name.
    pub looked_up: BTreeSet<ObjectId>,
    pub withheld: Vec<Withheld>,
}

impl<'a> Context<'a> {
    pub fn new(
        input: &'a Input,
        host: &'a Decrypting<'a>,
        ignoring: &'a Ignoring<'a>,
        cluster: &'a dyn Cluster,
        keys: &'a dyn Keyring,
    ) -> Self {
        Self {
            input,
            host,
            decrypting: host,
            ignoring,
            cluster,
            keys,
            warnings: RefCell::default(),
            chart_parts: RefCell::default(),
            generated: RefCell::default(),
            looked_up: RefCell::default(),
            unsubstituted: RefCell::default(),
            charts: RefCell::default(),
            namespace: OnceCell::new(),
            capabilities: OnceCell::new(),
        }
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = Diagnostic>) {
        self.warnings.borrow_mut().extend(warnings);
    }

    /// Decrypts the SOPS files that are entries of Secrets.
    pub fn open_entries(&self, documents: &mut [Document]) -> Result<()> {
        // Whoever owns the target namespace writes its annotations.
        let is_steered = self.namespace.get().is_some();
        let layers: Vec<_> = self.input.layers().collect();
        self.warn(sops::open_entries(documents, self.decrypting, &layers, is_steered)?);
        Ok(())
    }

    /// Whether some of the text came from an encrypted file.
    pub fn was_encrypted(&self, text: &str) -> bool {
        self.decrypting.revealed.borrow().masker()(text) != text
    }

    pub fn checksums(&self) -> Checksums {
        self.input.pipeline.checksums.clone().unwrap_or_default()
    }

    pub fn capabilities(&self) -> Result<Capabilities> {
        self.capabilities.get_or_init(|| self.cluster.capabilities()).clone()
    }

    /// The host for Starlark whose relative paths start at `folder`.
    pub fn at(&self, folder: &str) -> Place<'_> {
        Place { context: self, folder: folder.to_owned(), fetched: RefCell::default() }
    }

    /// Whether a source or an overlay with this `when` takes part.
    pub fn holds(&self, owner: &str, when: Option<&str>, values: &Node) -> Result<bool> {
        when.map_or(Ok(true), |when| ytt::script::holds(&format!("{owner}.when"), when, values, &self.at(".")))
    }

    /// The full path of a source's file.
    pub fn locate(&self, source: &str, path: &str) -> Result<String> {
        let sources = &self.input.sources;
        let root = sources.iter().find(|own| own.name == source).map(|source| &source.root).ok_or_else(|| {
            Diagnostic::error(format!("the release has no source `{source}`"))
                .suggest(source, sources.iter().map(|own| &own.name))
        })?;
        let full = files::join(root, path);
        if !files::is_within(&full, root) || self.host.locate(&full)?.is_none_or(|entry| entry.is_folder) {
            let error = Diagnostic::error(format!("the source `{source}` has no file `{path}`"));
            return Err(error.suggest(path, self.host.walk(root).unwrap_or_default()));
        }
        Ok(full)
    }

    /// The file at `path` below `folder`, as ytt takes it.
    pub fn file(&self, folder: &str, path: &str) -> Result<ytt::File> {
        let name = files::join(folder, path);
        let file = ytt::File::new(path, &name, self.host.read(&name)?);
        Ok(if path.ends_with(".json") { ytt::File { kind: Kind::JsonManifest, ..file } } else { file })
    }

    pub fn kustomize_options(&self, step: &str) -> kustomize::Options<'static> {
        kustomize::Options { helm: Some(Default::default()), step: step.to_owned(), ..Default::default() }
    }

    /// A template that reads what the release may not sees only a missing field.
    pub fn explain_forbidden(&self, error: Diagnostic) -> Diagnostic {
        match self.namespace.get() {
            Some(Ok(Namespace::Forbidden(reason)))
                if ["labels", "annotations"].iter().any(|field| error.message().contains(field)) =>
            {
                error.help(format!("the target namespace's labels and annotations could not be read: {reason}"))
            }
            _ => error,
        }
    }

    fn release_module(&self) -> Result<Node> {
        let Input { name, namespace, target_namespace, cluster, .. } = self.input;
        let mut target = BTreeMap::from([("name", serde_json::json!(target_namespace))]);
        if let Namespace::Read { labels, annotations } =
            self.namespace.get_or_init(|| self.cluster.namespace(target_namespace)).clone()?
        {
            target.extend([("labels", serde_json::json!(labels)), ("annotations", serde_json::json!(annotations))]);
        }
        let mut module = serde_json::json!({"release": {"name": name, "namespace": namespace, "target": target}});
        if let Some(cluster) = cluster {
            module["release"]["cluster"] = serde_json::json!(cluster);
        }
        Ok(Node::from_json(&module, &Origin::named(RELEASE_MODULE)))
    }
}

impl Scripts for Context<'_> {
    fn read(&self, file: &PolicyFile) -> Result<(ytt::File, String)> {
        let path = self.locate(&file.source, &file.path)?;
        let folder = files::join(&path, "..");
        let script = ytt::File { kind: Kind::Starlark, ..self.file(&folder, files::name(&path))? };
        Ok((script, folder))
    }

    fn loaded_by(&self, script: &ytt::File, folder: &str, label: &str, settings: &Node) -> Result<Vec<ytt::File>> {
        // Running it once shows what it loads.
        let place = self.at(folder);
        ytt::script::with(vec![script.clone()], label, settings, &place, |_| Ok(()))?;
        Ok(place.fetched.take())
    }
}

pub struct Place<'a> {
    context: &'a Context<'a>,
    folder: String,
    /// The files that were asked for.
    fetched: RefCell<Vec<ytt::File>>,
}

impl ytt::Host for Place<'_> {
    fn notify(&self, notice: Diagnostic) {
        self.context.warn([notice]);
    }

    fn running(&self, file: &str) {
        self.context.host.running(file);
    }

    fn file(&self, path: &str) -> Result<Option<ytt::File>> {
        let Context { input, host, .. } = self.context;
        let full = files::join(&self.folder, path);
        let is_in_source = input.sources.iter().any(|source| files::is_within(&full, &source.root));
        if !is_in_source || host.locate(&full)?.is_none_or(|entry| entry.is_folder) {
            return Ok(None);
        }
        let file = self.context.file(&self.folder, path)?;
        self.fetched.borrow_mut().push(file.clone());
        Ok(Some(file))
    }

    fn module(&self, name: &str) -> Result<Option<Node>> {
        (name == RELEASE_MODULE).then(|| self.context.release_module()).transpose()
    }
}
