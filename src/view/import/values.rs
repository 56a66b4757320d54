//! A resource's spec can hold what its parent put there from elsewhere. Its release is to read that from the same place.

use std::sync::LazyLock;

use regex::Regex;

use super::generated;
use crate::api::TemplateRelease;
use crate::engine::PLACEHOLDER_ANNOTATION;
use crate::engine::spec::{AnyMap, Substitute};
use crate::view::tree::{Branch, Tree};
use crate::wording::abridged;
use crate::yaml::{Diagnostic, Node};

/// Returns what the user should know, or why the resource cannot move.
pub fn keep_sources(tree: &Tree<'_>, index: usize, release: &mut TemplateRelease) -> Result<Vec<Diagnostic>, String> {
    let branch = &tree.branches[index];
    let Some(parent) = branch.parent.map(|parent| &tree.branches[parent]) else { return Ok(Vec::new()) };
    let mut cautions = Vec::new();
    let fixed = keep_variables(branch, parent, release).unwrap_or_default();
    if !fixed.is_empty() {
        let names = abridged(&fixed, 4, ", ");
        let inputs = tree.inputs(branch.parent.unwrap_or(0));
        if inputs.iter().any(|object| fixed.iter().any(|name| may_be_secret(object, name))) {
            return Err(format!("its spec takes {names} from what may be a secret, which has no place in a release"));
        }
        let is_known = |name: &String| inputs.iter().any(|object| object.at(&["data", name]).is_some());
        if parent.render().is_some_and(|render| !render.absent.is_empty()) && !fixed.iter().all(is_known) {
            return Err(format!("its spec takes {names} from what only the cluster may have"));
        }
        let caution = Diagnostic::warning(format!("today's value of {names} is written into the release"));
        cautions.push(caution.help("change it there too when it changes"));
    }
    cautions.extend(generated::read_files(branch, parent, release)?);
    Ok(cautions)
}

/// Values keep their `${NAME}`. Any other field gets what that is today, and those variables are returned.
fn keep_variables(branch: &Branch, parent: &Branch, release: &mut TemplateRelease) -> Option<Vec<String>> {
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
    Some(outside_variables(&spec, substitute))
}

/// Whether the object is a Secret with this key, or one whose content only the cluster knows.
fn may_be_secret(object: &Node, key: &str) -> bool {
    let has_key = ["data", "stringData"].iter().any(|field| object.at(&[field, key]).is_some());
    (has_key && object.str_at(&["kind"]) == Some("Secret"))
        || object.at(&["metadata", "annotations", PLACEHOLDER_ANNOTATION]).is_some()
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
