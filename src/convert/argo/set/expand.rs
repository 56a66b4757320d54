//! Fills each set of parameters into an ApplicationSet's template.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::generators::{Generators, kind_of};
use super::parameters::check_count;
use crate::convert::argo::nodes::{self, FINALIZER, GROUP, is_set, to_json};
use crate::convert::argo::secrets;
use crate::convert::argo::template::Templates;
use crate::convert::{Remainder, Tree, group_and_kind};
use crate::yaml::{Diagnostic, Node, Result};

/// The Applications that an ApplicationSet generates, and the warnings about it. `None` for any other kind.
///
/// Their finalizers count only if the tree that converts them can `find` them.
pub fn applications(document: &Node, tree: &dyn Tree) -> Option<Result<(Vec<Node>, Vec<Diagnostic>)>> {
    if group_and_kind(document) != (GROUP, "ApplicationSet") {
        return None;
    }
    let mut spec = Remainder::of(document);
    Some(match expand(document, &mut spec, tree) {
        Ok(applications) => Ok((applications, spec.into_warnings())),
        Err(error) => Err(error.context(&spec.owner).at(&document.origin)),
    })
}

fn expand(document: &Node, spec: &mut Remainder, tree: &dyn Tree) -> Result<Vec<Node>> {
    let field = |name| document.at(&["spec", name]).cloned().unwrap_or_default();
    let options = spec.take("goTemplateOptions");
    let is_strict = options.as_array().is_some_and(|options| options.contains(&"missingkey=error".into()));
    let templates = Templates::new(spec.take_if("goTemplate", true), is_strict);
    let preserves = spec.take_if("syncPolicy.preserveResourcesOnDeletion", true);
    let patch = field("templatePatch");

    let mut generators = Generators { tree, templates: &templates, used: BTreeSet::new() };
    let mut applications = Vec::new();
    let mut names = BTreeSet::new();
    for generator in field("generators").items() {
        let mut template = field("template");
        if let Some(own) = kind_of(generator)?.1.get("template") {
            lay_over(&mut template, own);
        }
        for parameters in generators.run(generator, 0)? {
            let mut application = templates.tree(&template, &parameters)?;
            if !preserves {
                add_finalizer(&mut application);
            }
            apply_patch(&mut application, &patch, &templates, &parameters).map_err(|error| error.at(&patch.origin))?;
            let name = application.str_at(&["metadata", "name"]).unwrap_or_default();
            if name.is_empty() {
                return Err(Diagnostic::error("its template gives an Application no name").at(&template.origin));
            }
            if !names.insert(name.to_owned()) {
                return Err(Diagnostic::error(format!("it generates two Applications named {name}")));
            }
            check_count(names.len())?;
            applications.push(complete(application, document));
        }
    }
    report(spec, &generators.used, tree);
    Ok(applications)
}

fn report(spec: &mut Remainder, used: &BTreeSet<String>, tree: &dyn Tree) {
    if used.contains("git") {
        spec.caution("its git generator runs once, so a new folder or file gets no release", "add a release with each");
    }
    if used.contains("clusters") && secrets::of_type(tree, "cluster").is_empty() {
        let advice = "add Argo CD's cluster Secrets to the files; their `config` is not needed";
        spec.caution("no cluster Secret is among the files, so it knows only the local cluster", advice);
    }
    spec.take_if("strategy.type", "AllAtOnce");
    spec.give_up("strategy", "order the releases with `dependsOn`, or in the waves of a TemplateReleaseSet");
    // These say how the generated Applications are kept, and no release is generated again.
    for field in ["syncPolicy.applicationsSync", "preservedFields", "ignoreApplicationDifferences"] {
        spec.take(field);
    }
    for field in ["generators", "template", "templatePatch", "applyNestedSelectors"] {
        spec.take(field);
    }
}

/// A generator's template wins, except with what is empty.
fn lay_over(base: &mut Node, over: &Node) {
    for (key, child) in over.entries().filter(|(_, child)| is_set(&to_json(child)) || child.as_map().is_some()) {
        let place = base.entry(&key.to_string(), &child.origin);
        if place.as_map().is_some() && child.as_map().is_some() {
            lay_over(place, child);
        } else {
            *place = child.clone();
        }
    }
}

/// A template that has finalizers keeps just those.
fn add_finalizer(application: &mut Node) {
    let origin = application.origin.clone();
    let finalizers = application.entry("metadata", &origin).entry("finalizers", &origin);
    if finalizers.is_blank() {
        *finalizers = Node::from_json(&json!([FINALIZER]), &origin);
    }
}

fn apply_patch(application: &mut Node, patch: &Node, templates: &Templates, parameters: &Value) -> Result<()> {
    let Some(text) = patch.as_str() else { return Ok(()) };
    let filled = nodes::parse("templatePatch", &templates.text(text, parameters)?)?;
    let mut filled = Node::from_json(&to_json(&filled), &patch.origin);
    if filled.is_null() {
        return Ok(());
    }
    if filled.as_map().is_none() {
        return Err(Diagnostic::error("templatePatch must give a map"));
    }
    // It may not move an Application to another project.
    filled.get_mut("spec").and_then(|spec| spec.remove("project"));
    // Finalizers are the one list that is merged.
    if let Some(added) = filled.at_mut(&["metadata", "finalizers"]).and_then(|list| list.as_seq_mut()) {
        added.extend(application.at(&["metadata", "finalizers"]).into_iter().flat_map(|list| list.items()).cloned());
    }
    nodes::merge_patch(application, &filled);
    Ok(())
}

/// An Application is always in the namespace of its set.
fn complete(mut template: Node, set: &Node) -> Node {
    let origin = template.origin.clone();
    let mut application =
        Node::from_json(&json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"}), &origin);
    for field in ["metadata", "spec"] {
        *application.entry(field, &origin) = template.remove(field).unwrap_or_default();
    }
    let metadata = application.entry("metadata", &origin);
    metadata.remove("namespace");
    if let Some(namespace) = set.at(&["metadata", "namespace"]) {
        *metadata.entry("namespace", &origin) = namespace.clone();
    }
    application
}
