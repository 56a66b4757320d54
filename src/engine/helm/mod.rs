//! A chart as a source. The host runs `helm template`; this says with what, and reads the result.

mod output;

use std::io::Read;
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use super::context::Context;
use super::source::Source;
use crate::files::{self, Chart, ChartLocation, ChartValues};
use crate::yaml::{self, Diagnostic, Document, Node, Origin, Result, SourceFile, text};

pub const CHART_FILE: &str = "Chart.yaml";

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

    output::read(context, source, folder, &printed)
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
