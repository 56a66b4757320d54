//! The flags that say what to render.

use std::path::{Path, PathBuf};

use super::{connection, input, progress};
use crate::api::parse_namespace;
use crate::engine::Capabilities;
use crate::sandbox::Limits;
use crate::view::load::{Location, Options};
use crate::yaml::Result;

#[derive(Default, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The namespace of a release that names none, and of a folder's objects. Defaults to the kube context's if a
    /// cluster is read, and otherwise to "default"
    #[arg(short, long, value_parser = parse_namespace)]
    pub namespace: Option<String>,

    /// Take this source's files from a local folder instead of fetching them. In a tree, NAME is that of a
    /// source object of Flux
    #[arg(long = "source", value_name = "NAME=DIR", value_parser = parse_source)]
    pub sources: Vec<(String, PathBuf)>,

    /// Take only this namespace, cluster or CLUSTER/NAMESPACE of a set
    #[arg(long = "for", value_name = "NAME", value_parser = crate::api::parse_member)]
    pub target: Option<String>,

    /// More objects to stand in for the cluster, such as the Namespaces of a set
    #[arg(long, value_name = "FILE")]
    pub with: Vec<String>,

    /// The Kubernetes version that charts see
    #[arg(long, value_name = "VERSION")]
    pub kube_version: Option<String>,

    /// Further APIs that charts see, each as group/version or group/version/Kind
    #[arg(long, value_name = "API", value_delimiter = ',')]
    pub api_versions: Vec<String>,

    #[command(flatten, next_help_heading = "Limits")]
    pub limits: Limits,
}

pub fn parse_source(text: &str) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((name, folder)) if Path::new(folder).is_dir() => Ok((name.to_owned(), folder.into())),
        Some((_, folder)) => Err(format!("`{folder}` is not a folder")),
        None => Err("expected NAME=DIR".to_owned()),
    }
}

/// A file or a folder, for the commands that need no cluster but can use one.
#[derive(clap::Args)]
#[group(skip)]
pub struct Given {
    /// A file that holds a TemplateRelease or a TemplateReleaseSet (- for standard input), or a folder to render as
    /// a single source
    #[arg(value_name = "FILE|DIR", required = true)]
    pub path: Option<String>,

    #[command(flatten)]
    pub cluster: connection::Optional,

    #[command(flatten, next_help_heading = None)]
    pub options: Args,
}

impl Given {
    pub fn path(&self) -> &str {
        self.path.as_deref().unwrap_or_default()
    }
}

/// For a command that takes either a path or `--tree`.
pub fn path_or_tree(path: clap::Arg) -> clap::Arg {
    path.required(false).required_unless_present("tree").conflicts_with("tree")
}

impl Args {
    pub fn read(&self) -> Result<Options> {
        Ok(Options {
            namespace: self.namespace.clone(),
            sources: self.sources.clone(),
            member: self.target.clone(),
            with: self.with.iter().map(|path| location(path)).collect::<Result<_>>()?,
            capabilities: Capabilities {
                kube_version: self.kube_version.clone(),
                api_versions: self.api_versions.clone(),
                ..Capabilities::default()
            },
            limits: self.limits,
            fetcher: None,
            on_progress: progress::of_views(),
        })
    }
}

/// `-` is standard input.
pub fn location(path: &str) -> Result<Location> {
    if path == "-" {
        return Ok(Location::Text { name: path.to_owned(), file: input::read(path)? });
    }
    Ok(Location::Path(path.to_owned()))
}
