//! An Application's sources: their names, and which tool renders each.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::helm::{self, ValueSources};
use super::location::{Kind, Location};
use super::nodes::{is_set, normalized};
use super::{directory, kustomize, secrets};
use crate::convert::{Remainder, Repository, Tree};
use crate::engine::Renderer;
use crate::files;
use crate::yaml::{Diagnostic, Result};

const TOOLS: [(&str, Renderer); 3] =
    [("helm", Renderer::Helm), ("kustomize", Renderer::Kustomize), ("directory", Renderer::Plain)];

pub fn convert(spec: &mut Remainder, tree: &dyn Tree, release: &mut Value) -> Result<()> {
    let locations = Location::all(spec)?;
    let names = names(spec, &locations);
    let mut others = ValueSources { by_ref: BTreeMap::new(), added: Vec::new() };
    for (location, name) in locations.iter().zip(&names) {
        if let Some(reference) = spec.peek(&format!("{}.ref", location.at)).as_str() {
            others.by_ref.insert(format!("${reference}"), (name.clone(), location.repository(tree)?));
        }
    }
    let mut sources = Vec::new();
    for (location, name) in locations.iter().zip(&names) {
        sources.push(source(spec, tree, location, name, &mut others)?);
    }
    sources.extend(others.added);
    lift_values(&mut sources, release);
    release["sources"] = sources.into();
    if locations.iter().all(|location| location.at != "source") {
        spec.take("source");
    }
    Ok(())
}

fn names(spec: &Remainder, locations: &[Location]) -> Vec<String> {
    if locations.len() == 1 {
        return vec!["app".to_owned()];
    }
    let mut names = Vec::new();
    for location in locations {
        let given = |field| spec.peek(&format!("{}.{field}", location.at)).as_str().unwrap_or_default().to_owned();
        let choices = [given("name"), given("ref"), location.chart.clone(), location.folder()];
        let mut labels = choices.iter().map(|choice| {
            let label: String = normalized(files::name(choice)).replace('.', "-").chars().take(56).collect();
            label.trim_end_matches('-').to_owned()
        });
        let base = labels.find(|label| !label.is_empty()).unwrap_or_else(|| "app".to_owned());
        let mut name = base.clone();
        let mut number = 1;
        while names.contains(&name) {
            number += 1;
            name = format!("{base}-{number}");
        }
        names.push(name);
    }
    names
}

fn source(
    spec: &mut Remainder,
    tree: &dyn Tree,
    location: &Location,
    name: &str,
    others: &mut ValueSources,
) -> Result<Value> {
    let at = &location.at;
    let mut source = location.source(name, &secrets::access(spec, tree, &location.url));
    let repository = location.repository(tree)?;
    // Argo CD fetches them unasked.
    if let Some(repository) = &repository
        && repository.locate(".gitmodules")?.is_some()
    {
        source["git"]["submodules"] = true.into();
    }
    source["path"] = json!(Some(location.folder()).filter(|folder| folder != "."));

    let renderer = renderer(spec, location, repository.as_ref())?;
    source["renderer"] = json!(Some(renderer).filter(|renderer| *renderer != Renderer::Auto));
    match renderer {
        Renderer::Helm => helm::convert(spec, location, repository.as_ref(), others, &mut source)?,
        Renderer::Kustomize => kustomize::convert(spec, location, repository.as_ref(), &mut source),
        Renderer::Plain => directory::convert(spec, location, repository.as_ref(), &mut source)?,
        Renderer::Auto => spec.caution(
            &format!("the files of spec.{at} were not read, so its renderer is left to Auto"),
            "for a folder of plain manifests, set `renderer: Plain` and `ignore` its subfolders",
        ),
        _ => {}
    }
    for field in ["repoURL", "targetRevision", "chart", "path", "ref", "name"] {
        spec.take(&format!("{at}.{field}"));
    }
    for (tool, _) in TOOLS {
        let options = format!("{at}.{tool}");
        if !is_set(&spec.peek(&options)) {
            spec.take(&options);
        }
    }
    Ok(source)
}

/// A tool's options pick it. Without any, the files do.
fn renderer(spec: &Remainder, location: &Location, repository: Option<&Repository>) -> Result<Renderer> {
    let written = spec.peek(&location.at);
    if !written["plugin"].is_null() {
        let name = written["plugin"]["name"].as_str().map(|name| format!(" ({name})")).unwrap_or_default();
        return Err(Diagnostic::error(format!("config management plugins are not supported{name}"))
            .help("commit or push what the plugin prints, and make that the source"));
    }
    if location.kind != Kind::Chart && location.path.is_empty() && is_set(&written["ref"]) {
        return Ok(Renderer::None);
    }
    let asked: Vec<_> = TOOLS.into_iter().filter(|(tool, _)| is_set(&written[tool])).collect();
    match asked[..] {
        [] => {}
        [(_, renderer)] => return Ok(renderer),
        [(first, _), (second, _), ..] => {
            return Err(Diagnostic::error(format!("spec.{} has options for both {first} and {second}", location.at)));
        }
    }
    if location.kind == Kind::Chart {
        return Ok(Renderer::Helm);
    }
    let Some(repository) = repository else { return Ok(Renderer::Auto) };
    let markers = crate::kustomize::FILE_NAMES.iter().map(|name| (*name, Renderer::Kustomize));
    for (name, renderer) in markers.chain([("Chart.yaml", Renderer::Helm)]) {
        if repository.locate(&files::join(&location.folder(), name))?.is_some() {
            return Ok(renderer);
        }
    }
    Ok(Renderer::Plain)
}

/// The values of the only chart become the release's, which a set can vary by namespace.
fn lift_values(sources: &mut [Value], release: &mut Value) {
    let mut readers = sources.iter_mut().filter(|source| source["renderer"] == "Helm" || source["renderer"].is_null());
    if let (Some(only), None) = (readers.next(), readers.next()) {
        for field in ["valuesFrom", "values"] {
            release[field] = only[field].take();
        }
    }
}
