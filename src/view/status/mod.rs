//! What the operator says of releases and sets, and how their objects are.

mod abridged;
pub mod dependencies;
mod listing;
mod objects;
mod sources;
mod summary;
mod tree;
mod waves;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

pub use self::listing::{Listed, Listing};
pub(super) use self::objects::{Inspection, inspect};
pub use self::objects::{ObjectHealth, ObjectStatus, inspect_one};
pub use self::sources::SourceVersions;
pub use self::summary::{Phase, Readiness, Summary};
pub use self::tree::{NamespaceRows, Row};
pub use self::waves::{MemberRow, WaveRow};
use super::target::{self, Target};
use crate::api::TemplateRelease;
use crate::api::set::{Failure, SET_LABEL};
use crate::connection::Scoped;
use crate::yaml::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Long lists are folded or cut, and the releases of sets are not listed.
    Brief,
    Full,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Overview {
    Release(ReleaseOverview),
    Set(SetOverview),
}

#[derive(Serialize)]
pub struct ReleaseOverview {
    pub release: Summary,
    pub sources: Vec<SourceVersions>,
    /// By namespace, kind and name.
    pub objects: Vec<ObjectStatus>,
    /// The same objects, grouped for a person.
    pub tree: Vec<NamespaceRows>,
}

#[derive(Serialize)]
pub struct SetOverview {
    pub set: Summary,
    pub sources: Vec<SourceVersions>,
    pub releases: Vec<Summary>,
    pub waves: Vec<WaveRow>,
    /// After a rollback their releases no longer show what went wrong.
    pub failures: Vec<Failure>,
}

/// Of a release's objects, or of a set's namespaces.
#[derive(Default, Serialize)]
pub struct ReadyCount {
    pub ready: u64,
    pub total: u64,
}

/// The releases and sets of one namespace, or of all.
pub async fn list(client: &Scoped, namespace: Option<&str>, detail: Detail) -> Result<Vec<Summary>> {
    let mut targets = Target::list(client, namespace).await?;
    if detail == Detail::Brief {
        targets.retain(|target| !target.meta().labels.as_ref().is_some_and(|labels| labels.contains_key(SET_LABEL)));
    }
    targets.sort_by(|one, other| one.namespace().cmp(other.namespace()));
    Ok(targets.iter().map(Summary::of).collect())
}

pub async fn of(client: &Scoped, target: &Target, detail: Detail) -> Result<Overview> {
    let is_full = detail == Detail::Full;
    match target {
        Target::Release(release) => {
            let objects = objects::read(client, release).await?;
            Ok(Overview::Release(ReleaseOverview {
                release: Summary::of(target),
                sources: sources_of(release),
                tree: tree::group(&objects, target.namespace(), is_full),
                objects,
            }))
        }
        Target::Set(set) => {
            let status = set.status.clone().unwrap_or_default();
            let releases = target::releases_of(client, set).await?;
            let deployed = sources::deployed_in_set(&releases, status.digest.as_deref()).unwrap_or(&status.sources);
            let sources = sources::compare(deployed, &status.sources);
            let releases: Vec<_> = releases.into_iter().map(|release| Target::Release(release.into())).collect();
            Ok(Overview::Set(SetOverview {
                set: Summary::of(target),
                sources,
                releases: releases.iter().map(Summary::of).collect(),
                waves: waves::rows(set, &releases, is_full, Timestamp::now()),
                failures: status.failures,
            }))
        }
    }
}

pub fn sources_of(release: &TemplateRelease) -> Vec<SourceVersions> {
    sources::compare(target::deployed_sources(release), release.status.as_ref().map_or(&[], |status| &status.sources))
}

/// For a progress bar, so objects that cannot be read just count as not ready.
pub async fn ready_count(client: &Scoped, target: &Target) -> ReadyCount {
    match target {
        Target::Set(set) => {
            let Some(status) = &set.status else { return ReadyCount::default() };
            ReadyCount { ready: status.ready.unsigned_abs(), total: status.namespaces.unsigned_abs() }
        }
        Target::Release(release) => {
            let objects = objects::read(client, release).await.unwrap_or_default();
            let healthy = objects.iter().filter(|object| object.health == ObjectHealth::Healthy).count() as u64;
            let total = release.status.as_ref().and_then(|status| status.objects).unwrap_or(0).unsigned_abs();
            ReadyCount { ready: healthy.min(total), total }
        }
    }
}
