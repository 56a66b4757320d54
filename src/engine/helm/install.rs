//! Has helm render a chart for a cluster, and deals with what it looked up there.

use std::collections::BTreeSet;

use super::calls::Calls;
use super::definitions;
use crate::engine::cluster::Found;
use crate::engine::context::Context;
use crate::engine::history::HelmRelease;
use crate::files::{Chart, Installed, Lookup, Target};
use crate::k8s::{self, ObjectId, split_api_version};
use crate::yaml::{Diagnostic, Result};

pub fn run(context: &Context<'_>, folder: &str, chart: Chart, release: &HelmRelease, calls: &Calls) -> Result<Vec<u8>> {
    let capabilities = context.capabilities()?;
    let target = Target {
        revision: release.revision,
        is_install: release.is_install,
        is_exact: capabilities.is_exact,
        minor_version: capabilities.minor_version,
        kinds: [&calls.kinds[..], &capabilities.given_kinds].concat(),
        withheld: context.charts.borrow().withheld.clone(),
        needs_new_second: calls.reads_clock && context.charts.borrow().is_repeat,
    };
    let render = |defined: &BTreeSet<String>| {
        let api_versions =
            chart.api_versions.iter().chain(&capabilities.subresources).chain(defined).cloned().collect();
        let chart = Chart { api_versions, ..chart.clone() };
        if !target.is_exact && calls.lookup.is_none() {
            return Ok(Installed { output: context.host.template(&chart), lookups: Vec::new() });
        }
        let answer = |lookup: &Lookup| context.cluster.look_up(lookup).map(Found::into_json);
        let installed = context.host.install(&chart, &target, &answer)?;
        hide_secrets(context, &installed.lookups);
        Ok::<_, Diagnostic>(installed)
    };
    let not_served = |mut defined: BTreeSet<String>| {
        defined.retain(|name| !chart.api_versions.contains(name));
        defined
    };

    let mut defined = BTreeSet::new();
    let mut installed = render(&defined)?;
    if installed.output.is_err() {
        defined = not_served(definitions::in_files(context, folder)?);
        if !defined.is_empty() {
            installed = render(&defined)?;
        }
    }
    if let Ok(printed) = &installed.output {
        let really_defined = not_served(definitions::in_output(printed));
        if really_defined != defined {
            installed = render(&really_defined)?;
        }
    }
    let warnings = unanswered(context, &installed.lookups, calls);
    match installed.output {
        Ok(printed) => {
            context.warn(warnings);
            Ok(printed)
        }
        Err(error) => Err(warnings.iter().fold(error, |error, warning| error.note(warning.message()))),
    }
}

fn hide_secrets(context: &Context<'_>, lookups: &[Lookup]) {
    for lookup in lookups.iter().filter(|lookup| id_of(lookup).is_secret()) {
        context.charts.borrow_mut().looked_up.insert(id_of(lookup));
        // One that fails now has failed before, so helm has not seen it.
        if let Ok(Found::Present(Some(json))) = context.cluster.look_up(lookup) {
            context.looked_up.borrow_mut().add_looked_up(&json);
        }
    }
}

/// The lookups that found nothing although something may be there.
fn unanswered(context: &Context<'_>, lookups: &[Lookup], calls: &Calls) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    let mut unchecked = Vec::new();
    for lookup in lookups {
        match context.cluster.look_up(lookup) {
            Ok(Found::Forbidden(_)) => {
                let message = format!("the chart's lookup finds nothing without the right to {}", right(lookup));
                warnings.push(Diagnostic::warning(message).help("`trel rbac` grants what a chart looks up"));
            }
            Ok(Found::Unchecked) => unchecked.push(subject(lookup)),
            _ => {}
        }
    }
    if !unchecked.is_empty() {
        let unchecked = crate::wording::abridged(unchecked, 3, ", ");
        let warning =
            Diagnostic::warning(format!("the chart looks up {unchecked}, and finds nothing without a cluster"));
        let place = calls.lookup.clone().unwrap_or_default();
        warnings.push(warning.at(&place).help("give the objects with --with, or read the cluster with --live"));
    }
    warnings
}

fn id_of(Lookup { api_version, kind, namespace, name }: &Lookup) -> ObjectId {
    ObjectId::new(split_api_version(api_version).0, kind, namespace, name)
}

fn subject(lookup: &Lookup) -> String {
    match (&*lookup.name, &*lookup.namespace) {
        ("", "") => format!("every {}", lookup.kind),
        ("", namespace) => format!("every {} in {namespace}", lookup.kind),
        _ => id_of(lookup).to_string(),
    }
}

/// In the words of a Role.
fn right(lookup: &Lookup) -> String {
    let group = split_api_version(&lookup.api_version).0;
    let dot = if group.is_empty() { "" } else { "." };
    let verb = if lookup.name.is_empty() { "list" } else { "get" };
    format!("{verb} {}{dot}{group} ({})", k8s::likely_plural(&lookup.kind), subject(lookup))
}
