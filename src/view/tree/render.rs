//! Renders one branch, or takes the render of the other side of a diff where all that it read is the same.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;

use super::branch::{Branch, Release, Render};
use super::catalog::Catalog;
use super::inputs;
use super::request::Session;
use crate::api;
use crate::connection::Scoped;
use crate::convert;
use crate::engine::{Capabilities, PLACEHOLDER, Rendered, Renderer, Secrets};
use crate::k8s::ObjectId;
use crate::view::load::{Guesses, Loaded, Loader, Surroundings, Unit};
use crate::yaml::{Diagnostic, Node, Origin, Result};

/// The objects that a branch gets to read.
#[derive(Default)]
pub struct Beside {
    pub objects: Vec<Node>,
    /// Those that placeholders stand in for.
    pub missing: Vec<ObjectId>,
    /// The optional ones that are not there.
    pub skipped: Vec<ObjectId>,
}

impl Beside {
    pub fn of(session: &Session, catalog: &Catalog, branch: &Branch, release: &Release) -> Self {
        let mut beside = Self::default();
        for (id, is_optional) in inputs::read_by(release, &branch.id.namespace) {
            let known = catalog.get(&id);
            let is_whole = known.is_some_and(|object| !id.is_secret() || !has_placeholder(&object.value.to_string()));
            let is_live = |client: &Scoped| matches!(session.wait(client.get("v1", &id)), Ok(Some(_)));
            if !is_whole && session.client.as_ref().is_some_and(is_live) {
                continue;
            }
            match known {
                Some(object) => beside.objects.push(object.clone()),
                None if is_optional => beside.skipped.push(id),
                None => {
                    beside.objects.push(inputs::stand_in(&id));
                    beside.missing.push(id);
                }
            }
        }
        let namespaces = catalog.of_kind("", "Namespace");
        if let Loaded::Set(set) = &release.reviewed {
            let overrides = set.spec.blueprint.overrides.as_ref().map(|it| &it.config_map.name);
            let maps =
                catalog.of_kind("", "ConfigMap").filter(|(id, _)| overrides.is_some_and(|name| id.name == *name));
            let is_cluster = |secret: &Node| {
                let labels = secret.at(&["metadata", "labels"]).into_iter().flat_map(|labels| labels.entries());
                let labels = labels.map(|(key, value)| (key.to_string(), value.to_string())).collect();
                set.spec.cluster_selector.as_ref().is_some_and(|selector| selector.matches(&labels))
            };
            // A cluster has the Secrets with their credentials, which those in the files would hide.
            let clusters = catalog.of_kind("", "Secret").filter(|(id, secret)| {
                session.client.is_none() && id.namespace == branch.id.namespace && is_cluster(secret)
            });
            beside.objects.extend(namespaces.chain(maps).chain(clusters).map(|(_, object)| object.clone()));
        } else if !branch.is_foreign() {
            let target = release.reviewed.spec().target_namespace.as_deref().unwrap_or(&branch.id.namespace);
            beside.objects.extend(catalog.get(&ObjectId::new("", "Namespace", "", target)).cloned());
        }
        beside
    }
}

/// Whether an object's JSON has a placeholder, as text or as a Secret's data.
pub fn has_placeholder(text: &str) -> bool {
    let holds_one = |data: Vec<u8>| String::from_utf8_lossy(&data).contains(PLACEHOLDER);
    text.contains(PLACEHOLDER) || secret_data(text).into_values().any(holds_one)
}

/// Nothing for an object of another kind.
pub fn secret_data(json: &str) -> BTreeMap<String, Vec<u8>> {
    let document =
        json.contains(r#""kind":"Secret""#).then(|| Node::parse_json(json, &Origin::default()).ok()).flatten();
    let secret = document.and_then(|document| api::from_document::<Secret>(&document).ok());
    secret.and_then(|secret| secret.data).into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect()
}

pub fn loader(session: &Session, catalog: &Catalog, branch: &Branch, release: &Release, beside: Vec<Node>) -> Loader {
    let told = &session.request.options.capabilities;
    let learned = catalog.api_versions.iter().filter(|_| session.client.is_none());
    let api_versions = told.api_versions.iter().chain(learned).cloned().collect();
    let capabilities = Capabilities { api_versions, ..told.clone() };
    // In a path of Flux, a namespaced object must name its namespace.
    let is_flux = release.reviewed.spec().sources.iter().any(|source| source.renderer == Some(Renderer::Flux));
    let guesses = Guesses { scopes: catalog.scopes.clone(), assumes_namespaced: !is_flux };
    let surroundings = Surroundings::new(beside, branch.id.namespace.to_string(), capabilities, session.client.clone());
    let local = release.local.iter().map(|(name, place)| (name.clone(), place.files.clone())).collect();
    Loader::of_tree(release.reviewed.clone(), surroundings.guessing(guesses), local, session.shared.clone())
}

/// `other` is the render of the same resource on the other side.
pub fn render(
    session: &Session,
    catalog: &Catalog,
    branch: &Branch,
    release: &Release,
    other: Option<&Arc<Render>>,
) -> Result<Arc<Render>> {
    let Beside { objects, missing, skipped } = Beside::of(session, catalog, branch, release);
    let settings = inputs::digest(&inputs::settings(release, &objects));
    let other = other.filter(|other| other.settings == settings);
    let loader = &loader(session, catalog, branch, release, objects);
    let warnings = missing.iter().map(placeholder_warning).collect();
    let mut render = Render { settings, warnings, absent: [missing, skipped].concat(), ..Render::default() };
    if let Loaded::Set(_) = &release.reviewed {
        for rendered in session.wait(loader.each(|unit| async move { loader.render(&unit).await }))? {
            render.add(branch, rendered);
        }
    } else {
        let unit = session.wait(loader.one(None, async |unit| Ok(unit)))?;
        if let Some(other) = other.filter(|other| session.wait(reads_the_same(&unit, other))) {
            return Ok(other.clone());
        }
        if let Some(files) = &unit.sources {
            files.record();
        }
        render.add(branch, session.wait(loader.render(&unit))?);
        render.footprint = unit.sources.map(|files| files.take_footprint());
    }
    render.asked = loader.surroundings().take_asked();
    Ok(Arc::new(render))
}

async fn reads_the_same(unit: &Unit, other: &Render) -> bool {
    let Some((files, footprint)) = unit.sources.as_ref().zip(other.footprint.as_ref()) else { return false };
    let replayed = files.replay(&unit.input.namespace, footprint.questions().cloned().collect()).await;
    replayed.is_ok_and(|replayed| replayed == *footprint)
}

fn placeholder_warning(id: &ObjectId) -> Diagnostic {
    Diagnostic::warning(format!("{id} is not in the tree, so `{PLACEHOLDER}` stands for what is read from it"))
}

impl Render {
    fn add(&mut self, branch: &Branch, mut rendered: Rendered) {
        for warning in &mut rendered.warnings {
            branch.localize(warning);
            // A field of the converted release is in no file of the tree.
            warning.rename_files(&|name| match name.starts_with("spec.sources[") {
                true => format!("{}, {name}", branch.id),
                false => name.to_owned(),
            });
        }
        let is_unheeded = |mark: &str| branch.is_foreign() && !mark.starts_with(convert::mark_prefix(&branch.id));
        for (id, mark) in rendered.ignored.iter().filter(|(_, mark)| is_unheeded(mark)) {
            self.warnings
                .push(Diagnostic::warning(format!("{id} is left out for its {mark}, though {} applies it", branch.id)));
        }
        self.objects.extend(rendered.objects);
        self.occasional_hooks.extend(rendered.occasional_hooks);
        self.unsubstituted.extend(rendered.unsubstituted);
        self.warnings.extend(rendered.warnings);
        self.secrets = Secrets::union(&[std::mem::take(&mut self.secrets), rendered.secrets]);
    }
}
