//! The pipeline: files and values in, objects out.
//!
//! It is pure. Whatever it finds that it needs, it asks of [`Host`] and [`Cluster`], so the same input and the
//! same answers always give the same objects.

mod checksum;
mod digest;
mod health;
mod lint;
mod object;
mod references;
mod secrets;
mod source;
mod values;

use std::collections::BTreeMap;

pub use digest::{Digest, Key};
pub use health::health;
pub use object::Object;
use serde::{Deserialize, Serialize};
pub use source::{Renderer, Source};
pub use values::Values;

use crate::files::Host;
use crate::k8s::Scope;
use crate::yaml::{Diagnostic, Result};

/// A release with its values read. It can hold secrets, so it cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub namespace: String,
    pub target_namespace: String,
    pub sources: Vec<Source>,
    /// Merged in order.
    pub values: Vec<Values>,
    pub key: Key,
}

/// What the engine may ask about the cluster. It asks only when the answer matters, and once.
pub trait Cluster {
    /// For a kind that is neither built in nor defined by the release. `None` if the cluster does not serve it.
    fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>>;

    /// For a template that loads `@trel:release`.
    fn namespace(&self, name: &str) -> Result<Namespace>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Namespace {
    /// Both are empty for a namespace that does not exist yet.
    Read { labels: BTreeMap<String, String>, annotations: BTreeMap<String, String> },
    /// The release may not read it, for this reason. That fails only a template that uses its labels or annotations.
    Forbidden(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rendered {
    /// In the order of the sources.
    pub objects: Vec<Object>,
    pub warnings: Vec<Diagnostic>,
    /// The `apiVersion` and `kind` of objects that were taken to be namespaced because nobody knew.
    pub unknown_kinds: Vec<(String, String)>,
}

/// Renders a release. No error or warning holds a value that came from a Secret.
pub fn render(input: &Input, host: &dyn Host, cluster: &dyn Cluster) -> Result<Rendered> {
    let mut result = run(input, host, cluster);
    let diagnostics = match &mut result {
        Ok(rendered) => rendered.warnings.as_mut_slice(),
        Err(error) => std::slice::from_mut(error),
    };
    secrets::scrub(input, diagnostics);
    result
}

fn run(input: &Input, host: &dyn Host, cluster: &dyn Cluster) -> Result<Rendered> {
    let mut warnings = Vec::new();
    let mut steps = source::render_all(input, host, cluster, &mut warnings)?;
    references::follow(&mut steps, &input.target_namespace)?;

    let documents = steps.into_iter().flat_map(|step| step.after).collect();
    let mut scopes = object::Scopes::new(cluster);
    let mut objects = object::identify(documents, &input.target_namespace, &mut scopes, &mut warnings)?;
    lint::check(&objects)?;
    checksum::annotate(&mut objects, &input.key);

    let objects = objects.into_iter().map(Object::new).collect::<Result<_>>()?;
    Ok(Rendered { objects, warnings, unknown_kinds: scopes.unknown })
}
