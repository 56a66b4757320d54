//! A chart as a source. The host runs `helm template`; this says with what, and reads the result.

use std::io::Read;
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use super::context::Context;
use super::source::Source;
use crate::files::{self, Chart, ChartLocation, ChartValues};
use crate::yaml::{self, Diagnostic, Document, Node, Origin, Result, SourceFile, text};

pub const CHART_FILE: &str = "Chart.yaml";

/// helm puts this, and the template's path, above each document.
const HEADER: &str = "---\n# Source: ";
const HOOK: [&str; 3] = ["metadata", "annotations", "helm.sh/hook"];
const RUN_HOOKS: [&str; 4] = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];
/// How much of a packed subchart is searched for `lookup`.
const MAX_UNPACKED_BYTES: u64 = 32 << 20;

pub fn render(context: &Context<'_>, source: &Source, folder: &str, values: &Node) -> Result<Vec<Document>> {
    let capabilities = context.capabilities()?;
    let chart = Chart {
        location: ChartLocation::Folder(folder.to_owned()),
        values: vec![ChartValues::Text(yaml::write_documents([&values.value]).into_bytes())],
        release_name: Some(source.release_name.as_ref().unwrap_or(&context.input.name).clone()),
        name_template: None,
        namespace: Some(context.input.target_namespace.clone()),
        kube_version: capabilities.kube_version,
        api_versions: capabilities.api_versions,
        include_crds: true,
        skip_hooks: false,
        skip_tests: true,
    };
    let printed =
        context.host.template(&chart).map_err(|error| error.context(format_args!("source `{}`", source.name)))?;
    warn_of_lookups(context, folder)?;

    let mut documents = Vec::new();
    for piece in format!("\n{}", text::from_bytes(&printed)).split(&format!("\n{HEADER}")).skip(1) {
        let (path, body) = piece.split_once('\n').unwrap_or((piece, ""));
        // The path starts with the chart's name. The lines are those of the result, not of the template.
        let name = format!("{} (rendered)", files::join(folder, path.split_once('/').map_or(path, |(_, rest)| rest)));
        for root in yaml::read(&Arc::new(SourceFile::new(name, format!("{body}\n")).in_step(&source.name)))? {
            context.warn(hook_warning(&root));
            if takes_part(&root) {
                documents.push(Document::new(root));
            }
        }
    }
    Ok(documents)
}

fn hook_phases(annotation: &Node) -> impl Iterator<Item = &str> {
    annotation.as_str().unwrap_or_default().split(',').map(str::trim)
}

/// A hook takes part only if it is for an install or an upgrade.
fn takes_part(root: &Node) -> bool {
    root.at(&HOOK).is_none_or(|annotation| hook_phases(annotation).any(|phase| RUN_HOOKS.contains(&phase)))
}

fn hook_warning(root: &Node) -> Option<Diagnostic> {
    let annotation = root.at(&HOOK)?;
    let not_run: Vec<_> =
        hook_phases(annotation).filter(|phase| !phase.starts_with("test") && !RUN_HOOKS.contains(phase)).collect();
    if not_run.is_empty() {
        return None;
    }
    let kind = root.str_at(&["kind"]).unwrap_or_default();
    let name = root.str_at(&["metadata", "name"]).unwrap_or_default();
    let message = format!("{kind} {name} is a {} hook, which trel does not run", not_run.join(" and "));
    Some(Diagnostic::warning(message).at(&annotation.origin).help("only install and upgrade hooks are run"))
}

fn warn_of_lookups(context: &Context<'_>, folder: &str) -> Result<()> {
    static CALL: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"\{\{-?(?:[^}/][^}]*?)?(?-u:\b)lookup\s+["$.(]"#).ok());
    for path in context.host.walk(folder)? {
        let is_packed = path.ends_with(".tgz");
        if !is_packed && !path.split('/').any(|part| part == "templates") {
            continue;
        }
        let name = files::join(folder, &path);
        let mut bytes = context.host.read(&name)?;
        if is_packed {
            let packed = std::mem::take(&mut bytes);
            // helm has accepted the archive, and what was read before any error is still worth searching.
            let _ = flate2::read::GzDecoder::new(&packed[..]).take(MAX_UNPACKED_BYTES).read_to_end(&mut bytes);
        }
        if let Some(call) = CALL.as_ref().and_then(|call| call.find(&bytes)) {
            let place = match is_packed {
                true => Origin::named(name),
                false => Origin::at_offset(&Arc::new(SourceFile::new(name, text::from_bytes(&bytes))), call.start()),
            };
            context.warn([Diagnostic::warning("the chart calls `lookup`, which finds nothing, as in `helm template`")
                .at(&place)
                .help("pass what it looks for as a value, with valuesFrom")]);
        }
    }
    Ok(())
}
