//! A resource's spec can hold what its parent put there from elsewhere. Its release is to read that from the same place.

use std::sync::LazyLock;

use regex::Regex;

use crate::api::{Source, TemplateRelease, ValuesFile, ValuesFrom};
use crate::engine::Renderer;
use crate::engine::spec::{AnyMap, Substitute};
use crate::files::Files;
use crate::k8s::ObjectId;
use crate::view::tree::{Branch, Tree, has_placeholder};
use crate::wording::abridged;
use crate::yaml::{Diagnostic, Node};

const VALUES_SOURCE: &str = "values";

/// Returns what the user should know, or why the resource cannot move.
pub fn keep_sources(tree: &Tree<'_>, index: usize, release: &mut TemplateRelease) -> Result<Vec<Diagnostic>, String> {
    let branch = &tree.branches[index];
    let Some(parent) = branch.parent.map(|parent| &tree.branches[parent]) else { return Ok(Vec::new()) };
    let mut cautions: Vec<_> = keep_variables(branch, parent, release).into_iter().collect();
    let mut values_from = std::mem::take(&mut release.spec.values_from);
    for from in &mut values_from {
        cautions.extend(read_generated_file(branch, parent, from, &mut release.spec.sources)?);
    }
    release.spec.values_from = values_from;
    Ok(cautions)
}

/// Values keep their `${NAME}`. Any other field gets what that is today.
fn keep_variables(branch: &Branch, parent: &Branch, release: &mut TemplateRelease) -> Option<Diagnostic> {
    let substitute = parent.spec()?.pipeline.overlays.iter().find_map(|overlay| overlay.substitute.as_ref())?;
    let mut spec = branch.unsubstituted.as_ref()?.get("spec")?.clone();
    let values = spec.remove("values").filter(|_| branch.id.kind == "HelmRelease").unwrap_or_default();
    if !outside_variables(&values, substitute).is_empty() {
        let text = values.value.to_string();
        let mut own = substitute.clone();
        own.values.retain(|name, _| text.contains(name));
        for object in own.from.iter_mut().flat_map(|from| from.config_map.iter_mut().chain(&mut from.secret)) {
            object.namespace = Some(parent.id.namespace.to_string()).filter(|it| *it != branch.id.namespace);
        }
        release.spec.values = Some(AnyMap(serde_json::from_str(&text).ok()?));
        release.spec.pipeline.substitute_values = Some(own);
    }
    let fixed = outside_variables(&spec, substitute);
    let message = format!("today's value of {} is written into the release", abridged(&fixed, 4, ", "));
    (!fixed.is_empty()).then(|| Diagnostic::warning(message).help("change it there too when it changes"))
}

/// The names of those in a part of a spec that are not among the inline ones.
fn outside_variables(part: &Node, substitute: &Substitute) -> Vec<String> {
    static VARIABLE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$\$|\$\{#?(\w+)").ok());
    let text = part.value.to_string();
    let found = VARIABLE.iter().flat_map(|variable| variable.captures_iter(&text)).filter_map(|it| it.get(1));
    let mut names: Vec<_> =
        found.map(|it| it.as_str().to_owned()).filter(|it| !substitute.values.contains_key(it)).collect();
    names.sort();
    names.dedup();
    names
}

/// kustomize ends the name of what it generates in a hash of the content, and mends the references that it can see.
fn has_hash(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(_, end)| end.len() == 10 && end.chars().all(|c| "2456789bcdfghkmt".contains(c)))
}

/// A generated ConfigMap's name would go out of date, so the release reads the file that it is generated from.
fn read_generated_file(
    branch: &Branch,
    parent: &Branch,
    from: &mut ValuesFrom,
    sources: &mut Vec<Source>,
) -> Result<Option<Diagnostic>, String> {
    let Some(named) = from.config_map.as_ref().or(from.secret.as_ref()).filter(|it| has_hash(&it.name)) else {
        return Ok(None);
    };
    let kind = if from.secret.is_some() { "Secret" } else { "ConfigMap" };
    let id = ObjectId::new("", kind, &branch.id.namespace, &named.name);
    let Some(render) = parent.render() else { return Ok(None) };
    let Some(object) = render.objects.iter().find(|object| object.id == id) else { return Ok(None) };
    let content = object.json.parse::<serde_json::Value>().unwrap_or_default()["data"][named.key()].take();
    let is_it = |name: &&str| {
        let bytes = parent.local_file(name).and_then(|(place, path)| place.files.read(path).ok());
        bytes.is_some_and(|bytes| content.as_str().is_some_and(|content| content.as_bytes() == bytes))
    };
    let file = render.footprint.iter().flat_map(|footprint| footprint.files_read()).find(is_it);
    let file = file.and_then(|name| name.split_once('/')).filter(|_| !id.is_secret());
    let holder = file.and_then(|(source, _)| parent.spec()?.sources.iter().find(|own| own.name == source));
    let Some(((_, path), holder)) = file.zip(holder) else {
        let advice = "set disableNameSuffixHash on its generator, and import again";
        if has_placeholder(&object.json) {
            return Err(format!("the name of its {kind} ends in a hash of a secret; {advice}"));
        }
        let message =
            format!("the name of its {kind} {} changes with the content, and the release will not follow", id.name);
        return Ok(Some(Diagnostic::warning(message).help(advice)));
    };
    if !sources.iter().any(|source| source.name == VALUES_SOURCE) {
        let Source { git, oci, mut flux, verify, .. } = holder.clone();
        if let Some(flux) = flux.as_mut().filter(|_| parent.id.namespace != branch.id.namespace) {
            flux.namespace.get_or_insert_with(|| parent.id.namespace.to_string());
        }
        let name = VALUES_SOURCE.to_owned();
        sources.push(Source { name, git, oci, flux, verify, renderer: Some(Renderer::None), ..Source::default() });
    }
    from.config_map = None;
    from.file = Some(ValuesFile { source: VALUES_SOURCE.to_owned(), path: path.to_owned() });
    Ok(None)
}
