//! What a change would do, to a cluster or to another render.

mod against;
mod checksum;
mod comparison;
mod configs;
mod forbidden;
mod generated;
mod groups;
mod hunks;
mod images;
mod live;
mod mask;
mod observed;
mod old_secrets;
mod pair;
mod redaction;
mod report;
mod restarts;
mod snapshot;
#[cfg(test)]
mod tests;
pub mod tree;
mod working_tree;

use serde::Serialize;

pub use self::groups::Group;
pub use self::images::ImageChange;
pub use self::pair::Effect;
pub use self::redaction::Redaction;
pub use self::report::ObjectDiff;
use self::report::Report;
pub use self::restarts::Restart;
pub use self::snapshot::Snapshot;
pub(super) use self::working_tree::warnings as working_tree_warnings;
use super::load::{self, Loaded, Loader, Location, Options};
use super::target::Target;
use crate::connection::Scoped;
use crate::wording::abridged;
use crate::yaml::{Diagnostic, Result};

const MAX_FORBIDDEN: usize = 3;

#[derive(Serialize)]
pub struct Diff {
    pub summary: String,
    pub groups: Vec<Group>,
    pub warnings: Vec<Diagnostic>,
}

/// Asks the API server in a dry run. It needs neither the operator's state nor its key.
pub async fn live(client: &Scoped, location: &Location, options: &Options) -> Result<Diff> {
    let loader = Loader::open(Some(client), location, options).await?;
    let reports = live::compare(client, &loader, options.member.is_some(), &|_| {}).await?;
    Ok(Diff::new(reports, loader.loaded(), working_tree::warnings(&loader, location).await?))
}

/// What the spec in the cluster would change, at the versions of its sources that the operator has last checked.
pub async fn pending(client: &Scoped, target: &Target, options: &Options) -> Result<Diff> {
    let loader = Loader::of_live(client, target, options).await?;
    loader.pin_to(target.checked_sources());
    let is_one_member = options.member.is_some() || target.spec().pin.is_some();
    let reports = live::compare(client, &loader, is_one_member, &|_| {}).await?;
    Ok(Diff::new(reports, loader.loaded(), Vec::new()))
}

/// Reads no cluster. `old` may also be a file of manifests.
pub async fn against(new: &Location, new_options: &Options, old: &Location, old_options: &Options) -> Result<Diff> {
    let loader = Loader::open(None, new, new_options).await?;
    let reports = against::compare(&loader, old, old_options).await?;
    Ok(Diff::new(reports, loader.loaded(), working_tree::warnings(&loader, new).await?))
}

impl Diff {
    fn new(reports: Vec<Report>, loaded: &Loaded, mut warnings: Vec<Diagnostic>) -> Self {
        warnings.extend(load::distinct(reports.iter().flat_map(|report| report.warnings.clone())));
        let forbidden: Vec<_> = reports.iter().flat_map(|report| &report.forbidden).collect();
        if !forbidden.is_empty() {
            let message = format!("the release would be Forbidden: {}", abridged(forbidden, MAX_FORBIDDEN, "; "));
            warnings.push(Diagnostic::warning(message).help("`trel rbac` prints the rights that it needs"));
        }
        let waves = if let Loaded::Set(set) = loaded { set.spec.rollout.all_waves() } else { Vec::new() };
        let groups = groups::group(reports, &waves, matches!(loaded, Loaded::Set(set) if set.spec.is_of_clusters()));
        Self { summary: groups::summary(&groups), groups, warnings }
    }

    pub fn has_changes(&self) -> bool {
        self.groups.iter().any(|group| !group.changes.is_empty())
    }
}
