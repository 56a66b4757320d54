//! A chart as a source. The host runs helm; this says with what, and reads the result.

mod calls;
mod coalesce;
mod definitions;
mod dependencies;
mod install;
mod outline;
mod output;
pub(super) mod prepare;
mod release;
mod schema;

use self::calls::Calls;
pub use self::release::take_over;
use super::context::Context;
use super::source::Source;
use crate::files::{Chart, ChartLocation, ChartValues};
use crate::yaml::{self, Document, Node, Result};

pub const CHART_FILE: &str = "Chart.yaml";

pub fn render(context: &Context<'_>, source: &Source, folder: &str, values: &Node) -> Result<Vec<Document>> {
    let capabilities = context.capabilities()?;
    let name = source.release_name.as_ref().unwrap_or(&context.input.name);
    let written = yaml::write_documents([&values.value]);
    let calls = Calls::find(context, folder, &written)?;
    let chart = Chart {
        location: ChartLocation::Folder(folder.to_owned()),
        values: vec![ChartValues::Text(written.into_bytes())],
        release_name: Some(name.clone()),
        name_template: None,
        namespace: Some(context.input.target_namespace.clone()),
        kube_version: capabilities.kube_version.clone(),
        api_versions: capabilities.api_versions.clone(),
        include_crds: true,
        skip_hooks: false,
        skip_tests: context.input.history.is_template,
    };
    {
        let mut charts = context.charts.borrow_mut();
        charts.has_any = true;
        charts.encrypts |= calls.encrypts;
        charts.values.extend(std::iter::once(values.clone()).chain(calls.defaults.clone()));
    }
    let printed = if context.input.history.is_template {
        context.host.template(&chart)
    } else {
        install::run(context, folder, chart, &release::of(context, name)?, &calls)
    };
    let printed = printed.map_err(|error| error.context(format_args!("source `{}`", source.name)))?;
    output::read(context, source, folder, &printed)
}
