//! Mistakes that would otherwise show only in the cluster, or not at all. Each is a warning.

mod fields;
mod pods;
mod versions;

use super::context::Context;
use super::object::{Draft, MAX_REPORTED};
use super::references;
use super::workloads::Workloads;
use crate::yaml::{Diagnostic, Result};

pub fn find(context: &Context<'_>, objects: &[Draft], workloads: &Workloads) -> Result<Vec<Diagnostic>> {
    let has_charts = context.charts.borrow().has_any;
    let sorts = [
        versions::removed(objects, has_charts, || context.capabilities())?,
        versions::never_served(objects, || context.capabilities())?,
        fields::check(objects),
        pods::check(objects, workloads),
        references::missed_pods(workloads, objects),
    ];
    Ok(sorts.into_iter().flat_map(|warnings| warnings.into_iter().take(MAX_REPORTED)).collect())
}
