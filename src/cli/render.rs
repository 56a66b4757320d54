//! `trel render`: prints what the operator would apply, with no cluster.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::de::DeserializeOwned;

use super::output;
use crate::api::{self, TemplateRelease};
use crate::engine::{self, Cluster, Input, Key, Namespace, Rendered};
use crate::fetch::{self, Disk, Fetching, Git, Objects};
use crate::files::{self, Files};
use crate::k8s::{self, Scope};
use crate::sandbox::{Limits, Pool};
use crate::yaml::{self, Diagnostic, Json, Node, Origin, Result, SourceFile, Writer};

/// Checksums made without a cluster use this key, so that they are the same everywhere.
const OFFLINE_KEY: &str = "trel offline";

/// Print the objects that a release would apply
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel render release.yaml
  trel render release.yaml --source app=. -o json
  trel render deploy/ -n shop")]
pub struct Args {
    /// A file that holds a TemplateRelease (- for standard input), or a folder to render as a single source
    #[arg(value_name = "FILE|DIR")]
    path: String,

    /// Take this source's files from a local folder instead of fetching them
    #[arg(long = "source", value_name = "NAME=DIR", value_parser = parse_source)]
    sources: Vec<(String, PathBuf)>,

    /// The namespace of a release that names none, and of a folder's objects
    #[arg(short, long, default_value = "default")]
    namespace: String,

    /// json prints one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    limits: Limits,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

fn parse_source(text: &str) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((name, folder)) if Path::new(folder).is_dir() => Ok((name.to_owned(), folder.into())),
        Some((_, folder)) => Err(format!("`{folder}` is not a folder")),
        None => Err("expected NAME=DIR".to_owned()),
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let pool = Pool::new(args.limits, 1);
    let rendered = if Path::new(&args.path).is_dir() { folder(args, &pool)? } else { release(args, &pool)? };
    rendered.warnings.iter().for_each(output::report);
    output::print(format(&rendered, args.output)?)?;
    Ok(ExitCode::SUCCESS)
}

fn folder(args: &Args, pool: &Pool) -> Result<Rendered> {
    if !args.sources.is_empty() {
        return Err(Diagnostic::error("--source needs a release file, not a folder"));
    }
    let real = Disk.locate(&args.path)?.map(|entry| entry.path).unwrap_or_default();
    let name = files::name(&real).to_owned();
    let root = files::join(".", &args.path);
    let input = Input {
        sources: vec![engine::Source { name: name.clone(), root, path: ".".into(), ..Default::default() }],
        name,
        namespace: args.namespace.clone(),
        target_namespace: args.namespace.clone(),
        values: Vec::new(),
        key: Key::new(OFFLINE_KEY),
    };
    pool.render(
        &input,
        &Fetching::new(Disk, &Git::personal(), args.limits),
        &Beside { documents: Vec::new(), namespace: args.namespace.clone() },
    )
}

fn release(args: &Args, pool: &Pool) -> Result<Rendered> {
    let documents = read_documents(&args.path)?;
    let mut release = TemplateRelease::from_document(only_release(&documents, &args.path)?)?;
    let namespace = release.metadata.namespace.get_or_insert_with(|| args.namespace.clone()).clone();
    let beside = Beside { documents, namespace };

    let local = BTreeMap::from_iter(args.sources.iter().cloned());
    for name in local.keys() {
        let names: Vec<_> = release.spec.sources.iter().map(|source| source.name.clone()).collect();
        let source = release.spec.sources.iter_mut().find(|source| source.name == *name);
        let source = source.ok_or_else(|| {
            Diagnostic::error(format!("--source: the release has no source `{name}`")).suggest(name, names)
        })?;
        let inline = source.inline.take().filter(|_| source.git.is_some() || source.config_map.is_some());
        (source.git, source.config_map, source.inline) = (None, None, inline);
    }

    let git = Git::personal();
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let runtime = runtime.map_err(|error| Diagnostic::error(format!("cannot start: {error}")))?;
    let resolved = runtime
        .block_on(fetch::resolve(&release, &beside, &git, &Key::new(OFFLINE_KEY)))
        .map_err(|(fetch::Error::Source(error) | fetch::Error::Values(error))| error)?;
    pool.render(&resolved.input, &resolved.files(&git, args.limits, &local)?, &beside)
}

fn read_documents(path: &str) -> Result<Vec<Node>> {
    let mut bytes = Vec::new();
    if path == "-" {
        let read = std::io::stdin().read_to_end(&mut bytes);
        read.map_err(|error| Diagnostic::error(format!("cannot read standard input: {error}")))?;
    } else {
        bytes = Disk.read(path)?;
    }
    let documents = yaml::read(&Arc::new(SourceFile::decode(if path == "-" { "stdin" } else { path }, &bytes)?))?;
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

fn format(rendered: &Rendered, format: Format) -> Result<String> {
    let objects = rendered.objects.iter().map(|object| Node::parse_json(&object.json, &Origin::default()));
    match format {
        Format::Yaml => {
            let mut writer = Writer::default();
            for object in objects {
                writer.document(&object?.value);
            }
            Ok(writer.finish())
        }
        Format::Json => {
            let origin = Origin::default();
            let mut list = Node::from_json(&serde_json::json!({"apiVersion": "v1", "kind": "List"}), &origin);
            list.entry("items", &origin).value = objects.collect::<Result<Vec<_>>>()?.into();
            Ok(Json { indent: 2, ..Json::default() }.write(&list)? + "\n")
        }
    }
}

/// The objects beside the release in its file, which stand in for the cluster.
struct Beside {
    documents: Vec<Node>,
    /// The namespace of those that name none.
    namespace: String,
}

impl Beside {
    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Node> {
        self.documents.iter().filter(move |document| document.str_at(&["kind"]) == Some(kind))
    }

    fn find<T: DeserializeOwned>(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<T>> {
        let found = self.of_kind(kind).find(|document| {
            document.str_at(&["metadata", "name"]) == Some(name)
                && document.str_at(&["metadata", "namespace"]).unwrap_or(&self.namespace) == namespace
        });
        let found = found.ok_or_else(|| {
            Diagnostic::error(format!("{kind} {namespace}/{name} is not in the release's file"))
                .help("trel render reads no cluster: add it to the file as another document")
        })?;
        api::from_document(found).map(Some)
    }
}

impl Objects for Beside {
    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<ConfigMap>> {
        self.find("ConfigMap", namespace, name)
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        self.find("Secret", namespace, name)
    }
}

impl Cluster for Beside {
    fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>> {
        let wanted = (k8s::split_api_version(api_version).0, kind);
        let mut defined = self.of_kind("CustomResourceDefinition").filter_map(Scope::defined_by);
        Ok(defined.find(|(group, kind, _)| (*group, *kind) == wanted).map(|(.., scope)| scope))
    }

    fn namespace(&self, name: &str) -> Result<Namespace> {
        let found = self.of_kind("Namespace").find(|document| document.str_at(&["metadata", "name"]) == Some(name));
        let strings = |field| {
            let map = found.and_then(|namespace| namespace.at(&["metadata", field]));
            map.into_iter()
                .flat_map(|map| map.entries())
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect()
        };
        Ok(Namespace::Read { labels: strings("labels"), annotations: strings("annotations") })
    }
}
