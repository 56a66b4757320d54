//! One of a release's sources: where its files are, and how they are to be rendered.

use serde::{Deserialize, Serialize};

use super::digest::Fields;
use super::spec::{self, AnyMap};
use super::values::{self, Values};
use crate::yaml::{Diagnostic, Node, Result, Value};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    /// The folder that holds all of the source's files.
    pub root: String,
    /// The folder or file to render, relative to `root`.
    pub path: String,
    pub renderer: Renderer,
    #[serde(with = "spec::as_json")]
    pub kustomize: Option<AnyMap>,
    pub optional_components: Vec<String>,
    pub ignore: Vec<String>,
    pub when: Option<String>,
    /// What a chart sees as `.Release.Name`.
    pub release_name: Option<String>,
    pub crds: Crds,
    pub values_path: Option<String>,
    /// The source's own layers, merged in order.
    pub values: Vec<Values>,
    /// Whether its files are from a Secret.
    pub is_secret: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
pub enum Renderer {
    #[default]
    Auto,
    Ytt,
    Kustomize,
    Flux,
    Helm,
    OpenShift,
    Plain,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
pub enum Crds {
    #[default]
    Upgrade,
    Create,
    Skip,
}

impl Source {
    pub(super) fn fields(&self) -> Fields {
        let Self {
            name,
            root: _,
            path,
            renderer,
            kustomize,
            optional_components,
            ignore,
            when,
            release_name,
            crds,
            values_path,
            values,
            is_secret,
        } = self;
        Fields::default()
            .with("name", name)
            .with("path", path)
            .with("renderer", renderer)
            .with("kustomize", kustomize)
            .with("optionalComponents", optional_components)
            .with("ignore", ignore)
            .with("when", when)
            .with("releaseName", release_name)
            .with("crds", crds)
            .with("valuesPath", values_path)
            .with("values", &values.iter().map(Values::fields).collect::<Vec<_>>())
            .with("secret", is_secret)
    }

    /// What it gets of the release's values, with its own on top.
    pub(super) fn merged_values(&self, release: &Node) -> Result<Node> {
        let shared = match &self.values_path {
            Some(path) => {
                values::subtree(release, path).map_err(|error| error.context(format!("source `{}`", self.name)))?
            }
            None if self.values.is_empty() => release.clone(),
            None => Value::empty_map().into(),
        };
        values::merge(shared, &self.values)
    }

    pub(super) fn bad_path(&self, cause: &str) -> Diagnostic {
        Diagnostic::error(format!("source `{}`: the path `{}` {cause}", self.name, self.path))
    }
}
