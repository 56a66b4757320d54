//! `buildMetadata`: annotations that say where an object came from and which transformers ran over it.

use super::fields::Fields;
use super::gvk::Gvk;
use super::place::{FILE_NAMES, Place};
use super::remote;
use super::resource::{Id, Resource, Resources};
use crate::files;
use crate::yaml::{self, Diagnostic, Map, Node, Origin, Result, Value};

/// What the label `app.kubernetes.io/managed-by` says: the release whose output trel matches.
const MANAGER: &str = "kustomize-v5.8.1";

#[derive(Clone, Copy, Default)]
pub struct Provenance {
    origins: bool,
    transformers: bool,
    manager: bool,
}

impl Provenance {
    pub fn read(kustomization: Fields<'_>, warnings: &mut Vec<Diagnostic>) -> Result<Self> {
        let mut wanted = Self::default();
        for option in kustomization.list("buildMetadata")? {
            match option.as_text()?.as_str() {
                "originAnnotations" => wanted.origins = true,
                "transformerAnnotations" => wanted.transformers = true,
                "managedByLabel" => wanted.manager = true,
                other => warnings
                    .push(Diagnostic::warning(format!("the unknown option `{other}` is ignored")).at(option.origin())),
            }
        }
        Ok(wanted)
    }

    fn is_tracked(self) -> bool {
        self.origins || self.transformers
    }

    /// The source of the objects in a file.
    pub fn file(self, place: &Place, path: &str) -> Option<Node> {
        self.is_tracked().then(|| {
            let (url, reference) = place.repository.as_ref().map_or(("", ""), |(from, _)| (&from.url, &from.reference));
            let path = if remote::is_web_file(path) { path.into() } else { files::join(&place.relative, path) };
            map([("path", &path), ("repo", url), ("ref", reference)])
        })
    }

    /// A generator or transformer that a field of a kustomization sets up.
    pub fn built_in(self, place: &Place, kind: &str) -> Option<Node> {
        let id = Id { gvk: Gvk::new("builtin", kind), ..Id::default() };
        Some(configured(self.file(place, FILE_NAMES[0])?, &id))
    }

    /// A generator or transformer with a configuration of its own.
    pub fn plugin(configuration: &Resource) -> Option<Node> {
        Some(configured(configuration.source.clone()?, &configuration.id))
    }

    pub fn record(self, resources: &mut Resources, transformer: Option<Node>) -> Result<()> {
        let Some(transformer) = transformer else { return Ok(()) };
        resources.edit_all(|resource| {
            resource.transformers.push(transformer.clone());
            resource.source.get_or_insert_with(|| transformer.clone());
            Ok(())
        })
    }

    pub fn annotate(self, resource: &mut Resource) {
        let text = |value: &Value| Node::from(Value::from(yaml::write_documents([value])));
        if let Some(source) = resource.source.take().filter(|_| self.origins) {
            resource.annotate("config.kubernetes.io/origin", text(&source));
        }
        if self.transformers && !resource.transformers.is_empty() {
            let transformers = text(&std::mem::take(&mut resource.transformers).into());
            resource.annotate("alpha.config.kubernetes.io/transformations", transformers);
        }
        if self.manager {
            let keys = ["metadata", "labels", "app.kubernetes.io/managed-by"];
            keys.iter().fold(&mut resource.root, |node, key| node.entry(key, &Origin::default())).value =
                MANAGER.into();
        }
    }
}

fn configured(mut source: Node, by: &Id) -> Node {
    let path = source.remove("path").unwrap_or_default();
    *source.entry("configuredIn", &Origin::default()) = path;
    let api_version = by.gvk.api_version();
    let fields =
        [("apiVersion", &*api_version), ("kind", &by.gvk.kind), ("name", &by.name), ("namespace", &by.namespace)];
    *source.entry("configuredBy", &Origin::default()) = map(fields);
    source
}

/// A map of the fields that are not empty.
fn map<const N: usize>(fields: [(&str, &str); N]) -> Node {
    let set = fields.into_iter().filter(|(_, text)| !text.is_empty());
    Value::from(set.map(|(key, text)| (Value::from(key), Node::from(Value::from(text)))).collect::<Map>()).into()
}
