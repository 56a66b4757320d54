//! Renders a release file or a folder with no cluster, for the commands that need that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::de::DeserializeOwned;

use super::input;
use crate::api::{self, TemplateRelease};
use crate::engine::{self, Capabilities, Cluster, Found, Input, Key, Namespace, Rendered};
use crate::fetch::{self, Disk, Fetcher, Fetching, Objects};
use crate::files::{self, Files};
use crate::k8s::{self, ObjectId, Scope};
use crate::sandbox::{Limits, Pool};
use crate::yaml::{self, Diagnostic, Json, Node, Origin, Result};

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Take this source's files from a local folder instead of fetching them
    #[arg(long = "source", value_name = "NAME=DIR", value_parser = parse_source)]
    pub sources: Vec<(String, PathBuf)>,

    /// The namespace of a release that names none, and of a folder's objects
    #[arg(short, long, default_value = "default")]
    namespace: String,

    /// The Kubernetes version that charts see
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,

    /// Further APIs that charts see, each as group/version or group/version/Kind
    #[arg(long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,

    #[command(flatten)]
    pub limits: Limits,
}

fn parse_source(text: &str) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((name, folder)) if Path::new(folder).is_dir() => Ok((name.to_owned(), folder.into())),
        Some((_, folder)) => Err(format!("`{folder}` is not a folder")),
        None => Err("expected NAME=DIR".to_owned()),
    }
}

/// The objects of a release file or a folder, and the warnings.
pub fn render(path: &str, args: &Args, pool: &Pool) -> Result<(Vec<Node>, Vec<Diagnostic>)> {
    let rendered = if Path::new(path).is_dir() { folder(path, args, pool)? } else { release(path, args, pool)? };
    let objects = rendered.objects.iter().map(|object| Node::parse_json(&object.json, &Origin::default()));
    Ok((objects.collect::<Result<_>>()?, rendered.warnings))
}

fn folder(path: &str, args: &Args, pool: &Pool) -> Result<Rendered> {
    if !args.sources.is_empty() {
        return Err(Diagnostic::error("--source needs a release file, not a folder"));
    }
    let real = Disk.locate(path)?.map(|entry| entry.path).unwrap_or_default();
    let name = files::name(&real).to_owned();
    let root = files::join(".", path);
    let input = Input {
        sources: vec![engine::Source { name: name.clone(), root, path: ".".into(), ..Default::default() }],
        name,
        namespace: args.namespace.clone(),
        target_namespace: args.namespace.clone(),
        values: Vec::new(),
        pipeline: Default::default(),
        admin_policies: Default::default(),
        key: Key::offline(),
        age_keys: fetch::age_keys(),
    };
    pool.render(
        &input,
        &Fetching::new(Disk, &Fetcher::personal(), args.limits),
        &Beside { documents: Vec::new(), namespace: args.namespace.clone(), args },
    )
}

fn release(path: &str, args: &Args, pool: &Pool) -> Result<Rendered> {
    let documents = read_documents(path)?;
    let mut release = TemplateRelease::from_document(only_release(&documents, path)?)?;
    let namespace = release.metadata.namespace.get_or_insert_with(|| args.namespace.clone()).clone();
    let beside = Beside { documents, namespace, args };

    let local = BTreeMap::from_iter(args.sources.iter().cloned());
    for name in local.keys() {
        let names: Vec<_> = release.spec.sources.iter().map(|source| source.name.clone()).collect();
        let source = release.spec.sources.iter_mut().find(|source| source.name == *name);
        let source = source.ok_or_else(|| {
            Diagnostic::error(format!("--source: the release has no source `{name}`")).suggest(name, names)
        })?;
        source.clear_files();
    }

    let fetcher = Fetcher::personal();
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let runtime = runtime.map_err(|error| Diagnostic::error(format!("cannot start: {error}")))?;
    let resolved = runtime
        .block_on(fetch::resolve(&release, &beside, &fetcher, &Key::offline()))
        .map_err(|(fetch::Error::Source(error) | fetch::Error::Values(error))| error)?;
    pool.render(&resolved.input, &runtime.block_on(resolved.files(&fetcher, args.limits, &local))?, &beside)
}

pub fn read_documents(path: &str) -> Result<Vec<Node>> {
    let documents = yaml::read(&input::read(path)?)?;
    let flat = documents.iter().flat_map(|one| k8s::list_items(one).unwrap_or(std::slice::from_ref(one)));
    Ok(flat.cloned().collect())
}

fn only_release<'a>(documents: &'a [Node], path: &str) -> Result<&'a Node> {
    let mut releases = documents.iter().filter(|document| document.str_at(&["kind"]) == Some("TemplateRelease"));
    match (releases.next(), releases.next()) {
        (Some(only), None) => Ok(only),
        (Some(first), Some(second)) => Err(Diagnostic::error("the file holds more than one TemplateRelease")
            .at(&second.origin)
            .related(&first.origin, "the first one")),
        (None, _) => Err(Diagnostic::error(format!("`{path}` holds no TemplateRelease"))
            .help("to render manifests or templates without a release, name their folder")),
    }
}

/// The objects beside the release in its file, which stand in for the cluster.
struct Beside<'a> {
    args: &'a Args,
    documents: Vec<Node>,
    /// The namespace of those that name none.
    namespace: String,
}

impl Beside<'_> {
    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Node> {
        self.documents.iter().filter(move |document| document.str_at(&["kind"]) == Some(kind))
    }

    /// An empty namespace is that of a cluster-scoped object.
    fn document(&self, kind: &str, namespace: &str, name: &str) -> Option<&Node> {
        self.of_kind(kind).find(|document| {
            document.str_at(&["metadata", "name"]) == Some(name)
                && [document.str_at(&["metadata", "namespace"]).unwrap_or(&self.namespace), ""].contains(&namespace)
        })
    }

    fn read<T: DeserializeOwned>(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<T>> {
        let found = self.document(kind, namespace, name);
        let found = found.ok_or_else(|| {
            Diagnostic::error(format!("{kind} {namespace}/{name} is not in the release's file"))
                .help("trel render reads no cluster: add it to the file as another document")
        })?;
        api::from_document(found).map(Some)
    }
}

impl Objects for Beside<'_> {
    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<ConfigMap>> {
        self.read("ConfigMap", namespace, name)
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        self.read("Secret", namespace, name)
    }

    async fn credentials(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        self.document("Secret", namespace, name).map(api::from_document).transpose()
    }

    async fn flux(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<serde_json::Value>> {
        let help =
            "only Flux can fetch it: give its files with --source NAME=DIR, or add it with its status to the file";
        self.read(kind, namespace, name).map_err(|error| error.help(help))
    }
}

impl Cluster for Beside<'_> {
    fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>> {
        let wanted = (k8s::split_api_version(api_version).0, kind);
        let mut defined = self.of_kind("CustomResourceDefinition").filter_map(Scope::defined_by);
        Ok(defined.find(|(group, kind, _)| (*group, *kind) == wanted).map(|(.., scope)| scope))
    }

    fn namespace(&self, name: &str) -> Result<Namespace> {
        let found = self.document("Namespace", "", name);
        let strings = |field| {
            let map = found.and_then(|namespace| namespace.at(&["metadata", field]));
            map.into_iter()
                .flat_map(|map| map.entries())
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect()
        };
        Ok(Namespace::Read { labels: strings("labels"), annotations: strings("annotations") })
    }

    fn capabilities(&self) -> Result<Capabilities> {
        Ok(Capabilities { kube_version: self.args.kube_version.clone(), api_versions: self.args.api_versions.clone() })
    }

    fn find(&self, id: &ObjectId, _: bool) -> Result<Found> {
        let found = self.document(&id.kind, &id.namespace, &id.name);
        found.map_or(Ok(Found::Unchecked), |found| Ok(Found::Present(Some(Json::default().write(found)?))))
    }
}
