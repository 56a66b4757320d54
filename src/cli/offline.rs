//! Renders a release file or a folder with no cluster, for the commands that need that.

mod set;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::de::DeserializeOwned;

use super::input;
use crate::api::{self, Source, TemplateRelease};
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

    /// Render a set for this namespace only
    #[arg(long = "for", value_name = "NAMESPACE")]
    target: Option<String>,

    /// More objects to stand in for the cluster, such as the Namespaces of a set
    #[arg(long, value_name = "FILE")]
    with: Vec<String>,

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

impl Args {
    /// The folders that `--source` names. Those sources then fetch nothing.
    fn take_local_sources(&self, sources: &mut [Source]) -> Result<BTreeMap<String, PathBuf>> {
        let names: Vec<_> = sources.iter().map(|source| source.name.clone()).collect();
        for (name, _) in &self.sources {
            let source = sources.iter_mut().find(|source| source.name == *name);
            let missing =
                || Diagnostic::error(format!("--source: the release has no source `{name}`")).suggest(name, &names);
            source.ok_or_else(missing)?.clear_files();
        }
        Ok(self.sources.iter().cloned().collect())
    }
}

/// The objects of a folder, or of the release or set in a file, and the warnings.
pub fn render(path: &str, args: &Args, pool: &Pool) -> Result<(Vec<Node>, Vec<Diagnostic>)> {
    let all = if Path::new(path).is_dir() { vec![folder(path, args, pool)?] } else { file(path, args, pool)? };
    let objects = all.iter().flat_map(|rendered| &rendered.objects);
    let objects = objects.map(|object| Node::parse_json(&object.json, &Origin::default())).collect::<Result<_>>()?;
    Ok((objects, all.into_iter().flat_map(|rendered| rendered.warnings).collect()))
}

fn folder(path: &str, args: &Args, pool: &Pool) -> Result<Rendered> {
    let flags =
        [("--source", !args.sources.is_empty()), ("--for", args.target.is_some()), ("--with", !args.with.is_empty())];
    if let Some((flag, _)) = flags.iter().find(|(_, is_given)| *is_given) {
        return Err(Diagnostic::error(format!("{flag} needs a release file, not a folder")));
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

fn file(path: &str, args: &Args, pool: &Pool) -> Result<Vec<Rendered>> {
    let mut documents = read_documents(path)?;
    let subject = only_release(&documents, path)?.clone();
    for path in &args.with {
        documents.extend(read_documents(path)?);
    }
    let beside = Beside { documents, namespace: args.namespace.clone(), args };
    match subject.str_at(&["kind"]) {
        Some("TemplateReleaseSet") => set::render(&subject, beside, pool),
        _ if args.target.is_some() => Err(Diagnostic::error("--for needs a TemplateReleaseSet").at(&subject.origin)),
        _ => Ok(vec![release(&subject, beside, pool)?]),
    }
}

fn release(document: &Node, mut beside: Beside, pool: &Pool) -> Result<Rendered> {
    let (args, mut release) = (beside.args, TemplateRelease::from_document(document)?);
    beside.namespace.clone_from(release.metadata.namespace.get_or_insert_with(|| args.namespace.clone()));
    let local = args.take_local_sources(&mut release.spec.sources)?;

    let (fetcher, runtime) = (Fetcher::personal(), runtime()?);
    let resolved = runtime
        .block_on(fetch::resolve(&release, &beside, &fetcher, &Key::offline()))
        .map_err(|(fetch::Error::Source(error) | fetch::Error::Values(error))| error)?;
    pool.render(&resolved.input, &runtime.block_on(resolved.files(&fetcher, args.limits, &local))?, &beside)
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    runtime.map_err(|error| Diagnostic::error(format!("cannot start: {error}")))
}

pub fn read_documents(path: &str) -> Result<Vec<Node>> {
    let documents = yaml::read(&input::read(path)?)?;
    let flat = documents.iter().flat_map(|one| k8s::list_items(one).unwrap_or(std::slice::from_ref(one)));
    Ok(flat.cloned().collect())
}

fn only_release<'a>(documents: &'a [Node], path: &str) -> Result<&'a Node> {
    let mut releases = documents
        .iter()
        .filter(|document| matches!(document.str_at(&["kind"]), Some("TemplateRelease" | "TemplateReleaseSet")));
    match (releases.next(), releases.next()) {
        (Some(only), None) => Ok(only),
        (Some(first), Some(second)) => Err(Diagnostic::error("the file holds more than one TemplateRelease or set")
            .at(&second.origin)
            .related(&first.origin, "the first one")),
        (None, _) => Err(Diagnostic::error(format!("`{path}` holds no TemplateRelease or set"))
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
