//! Renders each source with its dialect.

use std::collections::HashSet;

use super::context::Context;
use super::source::{Renderer, Source};
use super::{helm, values};
use crate::yaml::{self, Diagnostic, Document, Node, Origin, Result, SourceFile, trace};
use crate::ytt::{self, Kind, Output};
use crate::{files, kustomize, openshift};

/// `shared` is the release's values.
pub fn render(context: &Context<'_>, source: &Source, shared: &Node) -> Result<Output> {
    let owner = format!("spec.sources[name={}]", source.name);
    if source.renderer == Renderer::None || !context.holds(&owner, source.when.as_deref(), shared)? {
        return Ok(Output::default());
    }
    context.ignoring.within(source, || render_visible(context, source, shared))
}

fn render_visible(context: &Context<'_>, source: &Source, shared: &Node) -> Result<Output> {
    let path = files::join(&source.root, &source.path);
    if !files::is_within(&path, &source.root) {
        return Err(source.bad_path("leads out of the source"));
    }
    let is_folder = context.host.locate(&path)?.ok_or_else(|| source.bad_path("does not exist"))?.is_folder;
    let values = source.merged_values(shared)?;
    context.warn(source.values_path.as_deref().and_then(|path| values::misleading_path(shared, path)));
    let renderer = if source.renderer == Renderer::Auto { detect(context, &path)? } else { source.renderer };
    if matches!(renderer, Renderer::Helm | Renderer::OpenShift) {
        trace::read_all(&values);
    }
    let is_kustomize = matches!(renderer, Renderer::Kustomize | Renderer::Flux);
    if !is_kustomize && (source.kustomize.is_some() || !source.optional_components.is_empty()) {
        let message = format!("source `{}`: `kustomize` and `optionalComponents` need a kustomization", source.name);
        let help = format!("its renderer is {renderer:?}; set `renderer: Flux`, or use a `kustomize` overlay");
        return Err(Diagnostic::error(message).help(help));
    }
    match renderer {
        Renderer::Kustomize | Renderer::Flux => {
            let built = kustomize::build(&path, context.host, &kustomize_options(context, source)?)?;
            context.warn(built.warnings);
            context.warn(idle_entries(built.unmatched));
            context.charts.borrow_mut().has_any |= built.has_charts;
            // A kustomization has followed its own renames, and other sources see only its result.
            Ok(Output::of(built.documents))
        }
        Renderer::Helm => helm::render(context, source, &path, &values).map(Output::of),
        renderer => {
            let (folder, found) = files_at(context, source, &path, is_folder)?;
            match renderer {
                Renderer::Plain => plain(source, &found).map(documents),
                Renderer::OpenShift => templates(context, source, plain(source, &found)?, &values).map(documents),
                _ => {
                    let input = ytt::Input::new(found, &values, &source.name);
                    ytt::render(input, &context.at(&folder)).map_err(|error| context.explain_forbidden(error))
                }
            }
        }
    }
}

fn kustomize_options(context: &Context<'_>, source: &Source) -> Result<kustomize::Options<'static>> {
    let owner = format!("spec.sources[name={}]", source.name);
    let amendment = source.kustomize.as_ref().map(|fields| fields.to_node(&format!("{owner}.kustomize"), &source.name));
    let origin = Origin::named(format!("{owner}.optionalComponents"));
    let is_flux = source.renderer == Renderer::Flux;
    Ok(kustomize::Options {
        is_flux,
        // The host keeps such a build inside its source.
        is_unrestricted: is_flux,
        keeps_order: is_flux,
        amendment: amendment.transpose()?,
        optional_components: source.optional_components.iter().map(|path| Node::new(&**path, &origin)).collect(),
        ..context.kustomize_options(&source.name)
    })
}

/// kustomize passes over a target or an image that matches nothing. An entry of a base is named once.
fn idle_entries(unmatched: Vec<Diagnostic>) -> impl Iterator<Item = Diagnostic> {
    let mut seen = HashSet::new();
    unmatched.into_iter().filter(move |entry| seen.insert(entry.to_string())).map(Diagnostic::into_warning)
}

fn documents(roots: Vec<Node>) -> Output {
    Output::of(roots.into_iter().map(Document::new).collect())
}

fn detect(context: &Context<'_>, folder: &str) -> Result<Renderer> {
    let markers = kustomize::FILE_NAMES
        .iter()
        .map(|name| (*name, Renderer::Kustomize))
        .chain([(helm::CHART_FILE, Renderer::Helm)]);
    for (name, renderer) in markers {
        if context.host.locate(&files::join(folder, name))?.is_some() {
            return Ok(renderer);
        }
    }
    Ok(Renderer::Ytt)
}

/// The folder that is rendered, and the files in it.
fn files_at(context: &Context<'_>, source: &Source, path: &str, is_folder: bool) -> Result<(String, Vec<ytt::File>)> {
    let (folder, paths) = match is_folder {
        true => (path.to_owned(), context.host.walk(path)?),
        false => (files::join(path, ".."), vec![files::name(path).to_owned()]),
    };
    let mut found = paths.iter().map(|path| context.file(&folder, path)).collect::<Result<Vec<_>>>()?;
    // A hidden YAML file is some other tool's settings.
    found.retain(|file| !(is_manifest(file.kind) && files::name(&file.path).starts_with('.')));
    let is_miscased = |path: &str| [".yaml", ".yml"].iter().any(|end| path.to_lowercase().ends_with(end));
    context.warn(found.iter().filter(|file| file.kind == Kind::Data && is_miscased(&file.path)).map(|file| {
        Diagnostic::warning(format!("{} is not rendered", file.name)).help("write its extension in lower case")
    }));
    if !found.iter().any(|file| is_manifest(file.kind)) {
        return Err(source.bad_path("holds no YAML file and no JSON manifest"));
    }
    Ok((folder, found))
}

fn is_manifest(kind: Kind) -> bool {
    matches!(kind, Kind::Yaml | Kind::JsonManifest)
}

fn plain(source: &Source, found: &[ytt::File]) -> Result<Vec<Node>> {
    let mut roots = Vec::new();
    for file in found {
        roots.extend(match file.kind {
            Kind::Yaml => yaml::read(&SourceFile::decode(&file.name, &file.bytes)?.in_step(&source.name).into())?,
            Kind::JsonManifest => file.json_objects(&source.name)?,
            _ => Vec::new(),
        });
    }
    Ok(roots)
}

/// Replaces each OpenShift Template by its objects.
fn templates(context: &Context<'_>, source: &Source, roots: Vec<Node>, values: &Node) -> Result<Vec<Node>> {
    let declared: Vec<_> =
        roots.iter().filter(|root| openshift::is_template(root)).map(openshift::parameter_names).collect();
    if declared.is_empty() {
        return Err(source.bad_path("holds no OpenShift Template"));
    }
    let declared: Vec<_> = declared.into_iter().flatten().collect();
    for (key, node) in values.entries().map(|(key, node)| (key.to_string(), node)) {
        // The release's values can be meant for other sources, so only a likely misspelling is worth a word.
        if !declared.contains(&key.as_str()) && yaml::did_you_mean(&key, &declared).is_some() {
            let warning = Diagnostic::warning(format!("the source `{}` has no parameter `{key}`", source.name));
            context.warn([warning.at(&node.origin).suggest(&key, &declared)]);
        }
    }
    let entropy =
        |parameter: &str, pattern: &str, position| context.keys.entropy(&source.name, parameter, pattern, position);
    let mut objects = Vec::new();
    let mut generated = Vec::new();
    for root in &roots {
        match openshift::is_template(root) {
            true => objects.extend(openshift::process(root, values, &entropy, &mut generated)?),
            false => objects.push(root.clone()),
        }
    }
    if context.input.key.is_offline() {
        context.warn(generated.iter().map(|(name, _)| {
            Diagnostic::warning(format!(
                "parameter {name} was generated with the offline key, so anyone can work it out"
            ))
            .help("in a cluster it gets a value of its own; do not apply this output")
        }));
    }
    context.generated.borrow_mut().extend(generated.into_iter().map(|(_, value)| value));
    Ok(objects)
}
