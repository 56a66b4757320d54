//! Finds a folder's kustomization file and checks its outline.

use super::build::Build;
use super::fields::Fields;
use super::place::{FILE_NAMES, Place};
use crate::yaml::{self, Diagnostic, Node, Result};

/// The fields that generate or transform objects, or say how.
const ACTIONS: &str = "components configMapGenerator secretGenerator generatorOptions generators helmCharts helmGlobals \
    helmChartInflationGenerator namespace namePrefix nameSuffix labels commonLabels commonAnnotations images imageTags \
    replicas patches patchesStrategicMerge patchesJson6902 replacements vars transformers validators configurations \
    crds openapi";

/// The fields that only a whole build has.
const OUTLINE: &str = "apiVersion kind metadata resources bases sortOptions buildMetadata";

/// Each kind with its `apiVersion`.
const KINDS: [(&str, &str); 2] =
    [("Kustomization", "kustomize.config.k8s.io/v1beta1"), ("Component", "kustomize.config.k8s.io/v1alpha1")];

pub struct Kustomization {
    root: Node,
    pub is_component: bool,
}

impl Kustomization {
    pub fn fields(&self) -> Fields<'_> {
        Fields::strict(&self.root)
    }
}

pub fn check_overlay(fields: Fields<'_>) -> Result<Fields<'_>> {
    fields.only(ACTIONS)
}

impl Build<'_> {
    pub fn kustomization(&self, place: &Place) -> Result<Kustomization> {
        let mut names = Vec::new();
        for name in FILE_NAMES {
            names.extend(place.locate(name, self.host)?.filter(|entry| !entry.is_folder).map(|_| name));
        }
        let folder = place.show(".");
        let name = match names[..] {
            [only] => only,
            [] => return Err(Diagnostic::error(format!("`{folder}` has no kustomization.yaml"))),
            _ => return Err(Diagnostic::error(format!("`{folder}` has several kustomizations: {}", names.join(", ")))),
        };
        let file = self.read_path(place, name)?.into();
        // As in kustomize, any further document is ignored.
        let root = yaml::read(&file)?.into_iter().find(|document| !document.is_null()).unwrap_or_default();
        let is_content = |(key, value): (&yaml::Value, &Node)| {
            !matches!(key.as_str(), Some("apiVersion" | "kind")) && !value.is_null()
        };
        if root.is_null() || (root.as_map().is_some() && !root.entries().any(is_content)) {
            return Err(Diagnostic::error(format!("`{}` is empty", file.name)));
        }

        let fields = Fields::strict(&root).only(&format!("{OUTLINE} {ACTIONS}"))?;
        let kind = fields.text("kind")?;
        let api_version = fields.text("apiVersion")?;
        let error = |key, message: String| fields.get(key).unwrap_or(fields).error(message);
        let known = KINDS.into_iter().find(|(name, _)| kind.is_empty() || *name == kind);
        let (kind, due) = known.ok_or_else(|| error("kind", "the kind must be Kustomization or Component".into()))?;
        if !api_version.is_empty() && api_version != due {
            return Err(error("apiVersion", format!("the apiVersion of a {kind} must be {due}")));
        }
        Ok(Kustomization { root, is_component: kind == "Component" })
    }
}
