//! What a release's `dependsOn` names, and how each of those is.

use serde::Serialize;

use super::objects::{ObjectHealth, ObjectStatus};
use super::summary::Summary;
use crate::api::{Dependency, TemplateRelease};
use crate::apply::{self, Health};
use crate::connection::{Error, Scoped, Selection};
use crate::k8s::{ObjectId, split_api_version};
use crate::view::target::{self, Target, TargetKind};

#[derive(Serialize)]
#[serde(untagged)]
pub enum DependencyStatus {
    Release(Box<Summary>),
    /// Also a release that is missing, or cannot be read.
    Object(ObjectStatus),
}

/// Each with where to watch it. Objects are looked for in `away`, the cluster that the release's own are in.
pub async fn read(
    home: &Scoped,
    away: Option<&Scoped>,
    release: &TemplateRelease,
) -> Vec<(DependencyStatus, Option<Selection>)> {
    let own_namespace = release.metadata.namespace.as_deref().unwrap_or_default();
    let mut found = Vec::new();
    for dependency in &release.spec.depends_on {
        let Dependency { api_version, kind, name, namespace } = dependency;
        let api_version = api_version.as_deref().unwrap_or("trel.dev/v1alpha1");
        let (kind, namespace) = (kind.as_deref().unwrap_or("TemplateRelease"), namespace.as_deref());
        let id = ObjectId::new(split_api_version(api_version).0, kind, namespace.unwrap_or(own_namespace), name);
        if dependency.is_release() {
            let selection = Selection::all(target::releases(), Some(&id.namespace)).named(name);
            found.push((of_release(home, id).await, Some(selection)));
        } else {
            found.push((DependencyStatus::Object(of_object(away, api_version, id).await), None));
        }
    }
    found
}

async fn of_release(home: &Scoped, id: ObjectId) -> DependencyStatus {
    match Target::get(home, TargetKind::Release, &id.namespace, &id.name).await {
        Ok(Some(target)) => DependencyStatus::Release(Summary::of(&target).into()),
        other => DependencyStatus::Object(unread(id, other.err())),
    }
}

async fn of_object(client: Option<&Scoped>, api_version: &str, id: ObjectId) -> ObjectStatus {
    let Some(client) = client else { return ObjectStatus::new(id, ObjectHealth::Unknown, None) };
    let live = match client.get(api_version, &id).await {
        Ok(Some(live)) => live,
        other => return unread(id, other.err()),
    };
    let id = id.in_namespace(live.meta.namespace.as_deref().unwrap_or_default());
    let health: Health = apply::health_in(client, &id, &live).await;
    ObjectStatus::judged(id, health)
}

fn unread(id: ObjectId, error: Option<Error>) -> ObjectStatus {
    let health = if error.is_some() { ObjectHealth::Unknown } else { ObjectHealth::Missing };
    ObjectStatus::new(id, health, error.map(|error| error.to_string()))
}
