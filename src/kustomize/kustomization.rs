//! Finds a folder's kustomization file and checks its outline.

use super::build::Build;
use super::fields::Fields;
use super::options::Options;
use super::place::{FILE_NAMES, Place};
use super::{amend, scan};
use crate::yaml::{self, Diagnostic, Node, Origin, Result, Value};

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
    is_strict: bool,
}

impl Kustomization {
    fn new(root: Node, is_strict: bool) -> Result<Self> {
        let read = Self { root, is_component: false, is_strict };
        let fields = read.fields().only(&format!("{OUTLINE} {ACTIONS}"))?;
        let kind = fields.text("kind")?;
        let api_version = fields.text("apiVersion")?;
        let error = |key, message: String| fields.get(key).unwrap_or(fields).error(message);
        let known = KINDS.into_iter().find(|(name, _)| kind.is_empty() || *name == kind);
        let (kind, due) = known.ok_or_else(|| error("kind", "the kind must be Kustomization or Component".into()))?;
        if !api_version.is_empty() && api_version != due {
            return Err(error("apiVersion", format!("the apiVersion of a {kind} must be {due}")));
        }
        Ok(Self { is_component: kind == "Component", ..read })
    }

    pub fn fields(&self) -> Fields<'_> {
        if self.is_strict { Fields::strict(&self.root) } else { Fields::lenient(&self.root) }
    }
}

pub fn check_overlay(fields: Fields<'_>) -> Result<Fields<'_>> {
    fields.only(ACTIONS)
}

impl Build<'_> {
    /// That of a base or a component.
    pub fn kustomization(&self, place: &Place) -> Result<Kustomization> {
        let (name, root) = self.find(place)?.ok_or_else(|| absent(place))?;
        check_not_empty(&name, &root)?;
        Kustomization::new(root, true)
    }

    /// The one that the build starts at, with what the options add to it.
    pub fn first_kustomization(&self, place: &Place) -> Result<Kustomization> {
        let Options { is_flux, amendment, optional_components, .. } = self.options;
        let found = self.find(place)?;
        let is_written = found.is_some();
        let (name, mut root) = match found {
            Some(found) => found,
            None if *is_flux => (String::new(), self.generated(place)?),
            None => return Err(absent(place)),
        };
        if root.is_null() {
            root.make_map();
        }
        Fields::lenient(&root).only("")?;
        // Flux keeps kustomize from calling such a file empty in this way, and what the file generates shows it.
        if *is_flux && is_written && Fields::lenient(&root).list("resources")?.is_empty() {
            let origin = root.origin.clone();
            amend::field(&mut root, "buildMetadata", &origin).value =
                vec![Node::new("originAnnotations", &origin)].into();
        }
        if let Some(fields) = amendment {
            Fields::strict(fields).only(&format!("{OUTLINE} {ACTIONS}"))?;
            amend::amend(&mut root, fields);
        }
        for component in optional_components {
            let path = component.as_str().unwrap_or_default();
            if place.locate(path, self.host).map_err(|error| error.at(&component.origin))?.is_some() {
                amend::amend(&mut root, &list_in("components", vec![component.clone()]));
            }
        }
        if !is_flux {
            check_not_empty(&name, &root)?;
        }
        Kustomization::new(root, !is_flux)
    }

    fn generated(&self, place: &Place) -> Result<Node> {
        let paths = scan::resources(&place.real, self.host)?;
        Ok(list_in("resources", paths.into_iter().map(|path| Value::from(path).into()).collect()))
    }

    /// The file's name and its document.
    fn find(&self, place: &Place) -> Result<Option<(String, Node)>> {
        let mut names = Vec::new();
        for name in FILE_NAMES {
            names.extend(place.locate(name, self.host)?.filter(|entry| !entry.is_folder).map(|_| name));
        }
        let folder = place.show(".");
        let name = match names[..] {
            [only] => only,
            [] => return Ok(None),
            _ => return Err(Diagnostic::error(format!("`{folder}` has several kustomizations: {}", names.join(", ")))),
        };
        let file = self.read_path(place, name)?.into();
        // As in kustomize, any further document is ignored.
        let root = yaml::read(&file)?.into_iter().find(|document| !document.is_null()).unwrap_or_default();
        Ok(Some((file.name.clone(), root)))
    }
}

fn list_in(key: &str, items: Vec<Node>) -> Node {
    let mut root = Node::default();
    root.entry(key, &Origin::default()).value = items.into();
    root
}

fn absent(place: &Place) -> Diagnostic {
    Diagnostic::error(format!("`{}` has no kustomization.yaml", place.show(".")))
}

fn check_not_empty(name: &str, root: &Node) -> Result<()> {
    let is_content =
        |(key, value): (&Value, &Node)| !matches!(key.as_str(), Some("apiVersion" | "kind")) && !value.is_null();
    if root.is_null() || (root.as_map().is_some() && !root.entries().any(is_content)) {
        return Err(Diagnostic::error(format!("`{name}` is empty")));
    }
    Ok(())
}
