//! Turns the resources of Flux, Argo CD and kapp-controller into releases. Nothing below this module knows their APIs.
//!
//! A converter takes from a spec what it carries over, and whatever is left gets a warning. So no field is lost in
//! silence, even one that the other tool adds later.

mod argo;
pub mod flux;
mod kapp;
mod names;
mod remainder;
mod tool;
mod tree;

use serde_json::{Value, json};

pub use self::argo::{applications, as_fleet, as_set};
pub use self::names::{deployer, rename, unique_names};
use self::remainder::Remainder;
pub use self::remainder::{shapes_objects, without_blanks};
pub use self::tool::{TRACKING, Tool, inventory, mark_prefix};
pub use self::tree::{Repository, Tree, group_and_kind};
use crate::api::TemplateRelease;
use crate::yaml::{Diagnostic, Node, Origin, Result};

/// Takes from the resource's spec what it carries over, and returns the release's.
type Converter = fn(&mut Remainder, &dyn Tree) -> Result<Value>;

const CONVERTERS: &[(&str, &str, Converter)] = &[
    (flux::KUSTOMIZE_GROUP, "Kustomization", flux::kustomization),
    (flux::HELM_GROUP, "HelmRelease", flux::helm_release),
    ("kappctrl.k14s.io", "App", kapp::app),
    ("argoproj.io", "Application", argo::application),
];

pub struct Converted {
    /// It has the resource's name and namespace.
    pub release: TemplateRelease,
    /// Why the release can be rendered for a review, but cannot take the resource's place.
    pub stays: Option<String>,
    /// Whether its objects are for another cluster.
    pub is_remote: bool,
    pub warnings: Vec<Diagnostic>,
}

/// Whether the object is a resource of another tool that becomes a release.
pub fn is_convertible(group: &str, kind: &str) -> bool {
    CONVERTERS.iter().any(|(own_group, own_kind, _)| (*own_group, *own_kind) == (group, kind))
}

/// `None` if the document is of no kind that becomes a release.
pub fn release(document: &Node, tree: &dyn Tree) -> Option<Result<Converted>> {
    let (.., convert) = CONVERTERS.iter().find(|(group, kind, _)| (*group, *kind) == group_and_kind(document))?;
    let mut spec = Remainder::of(document);
    let release = check_readable(document).and_then(|()| convert(&mut spec, tree)).and_then(|converted| {
        if converted["sources"].as_array().into_iter().flatten().any(has_password) {
            let difference = "an address holds a password, which all who may read the release will see";
            spec.caution(difference, "move it to a Secret, and name that in the source's secretName");
        }
        let metadata = json!({"name": spec.name, "namespace": spec.namespace});
        let release =
            json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": metadata, "spec": converted});
        TemplateRelease::from_document(&Node::from_json(&without_blanks(release), &Origin::default()))
    });
    Some(match release {
        Ok(release) => Ok(Converted {
            is_remote: spec.is_remote || release.spec.cluster.is_some(),
            release,
            stays: spec.stays.take(),
            warnings: spec.into_warnings(),
        }),
        Err(error) => Err(error.context(&spec.owner).at(&document.origin)),
    })
}

fn check_readable(document: &Node) -> Result<()> {
    if document.at(&["sops", "mac"]).is_none() {
        return Ok(());
    }
    Err(Diagnostic::error("it is encrypted with SOPS").help("move its secret values to a Secret that valuesFrom names"))
}

fn has_password(source: &Value) -> bool {
    let places = source.as_object().into_iter().flat_map(|fields| fields.values());
    let addresses = places.filter_map(|place| place["url"].as_str().or(place["repository"].as_str()));
    let mut authorities = addresses.filter_map(|address| address.split_once("://")?.1.split('/').next());
    authorities.any(|authority| authority.rsplit_once('@').is_some_and(|(login, _)| login.contains(':')))
}
