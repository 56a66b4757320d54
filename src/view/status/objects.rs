//! A release's objects as they are now, found with the caller's own rights and without its stored inventory.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use serde::Serialize;

use crate::api::{DriftStatus, KindStatus, Reason, ReleaseName, TemplateRelease};
use crate::apply::{self, Health, Judge};
use crate::connection::{self, Live, Scoped};
use crate::k8s::{ObjectId, Workload, split_api_version};
use crate::sandbox::{Limits, Pool};
use crate::view::away;
use crate::view::blocking::blocking;
use crate::yaml::Result;

/// Each costs a request for its pods.
const MAX_DIAGNOSED: usize = 10;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum ObjectHealth {
    Healthy,
    Progressing,
    Failed,
    Missing,
    /// The caller may not list its kind. An entry without a name stands for all objects of that kind.
    Unknown,
}

#[derive(Clone, Serialize)]
pub struct ObjectStatus {
    #[serde(flatten)]
    pub id: ObjectId,
    pub health: ObjectHealth,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<String>,
}

impl ObjectStatus {
    pub(super) fn new(id: ObjectId, health: ObjectHealth, message: Option<String>) -> Self {
        Self { id, health, message, drift: None }
    }

    pub(super) fn judged(id: ObjectId, health: Health) -> Self {
        match health {
            Health::Healthy => Self::new(id, ObjectHealth::Healthy, None),
            Health::Progressing(why) | Health::Held(why) => Self::new(id, ObjectHealth::Progressing, Some(why)),
            Health::Failed(why) => Self::new(id, ObjectHealth::Failed, Some(why)),
        }
    }
}

#[derive(Default)]
pub struct Inspection {
    /// The cluster that the objects are in, unless it cannot be reached.
    pub client: Option<Scoped>,
    pub objects: Vec<ObjectStatus>,
    /// They are not masked.
    pub live: HashMap<ObjectId, Live>,
}

pub async fn read(home: &Scoped, release: &TemplateRelease) -> Result<Vec<ObjectStatus>> {
    Ok(inspect(home, release).await?.objects)
}

/// One object of a release, as `read` would have it.
pub async fn inspect_one(client: &Scoped, release: &TemplateRelease, id: &ObjectId, live: &Live) -> ObjectStatus {
    let name = away::owner(release, Some(release));
    let mut object = Inspector::new(client, &name, release).describe(id.clone(), live).await;
    let drifted = release.status.iter().flat_map(|status| &status.drifted).find(|drifted| drifted.object == *id);
    object.drift = drifted.map(|drifted| drifted.message.to_string());
    object
}

pub async fn inspect(home: &Scoped, release: &TemplateRelease) -> Result<Inspection> {
    let Some(status) = &release.status else { return Ok(Inspection::default()) };
    let name = away::owner(release, Some(release));
    let is_cut_off = |reason: Reason| status.conditions.find("Ready").is_some_and(|it| it.reason == reason.to_string());
    let client = match [Reason::ClusterUnreachable, Reason::ClusterChanged].into_iter().any(is_cut_off) {
        true => Err("in a cluster that it does not reach".to_owned()),
        false => {
            away::client(home, release).await.map_err(|error| format!("which cannot be read: {}", error.message()))
        }
    };
    let client = match &client {
        Ok(client) => client,
        Err(why) => {
            let objects = status.inventory.iter().map(|kind| unread(kind, why)).collect();
            return Ok(Inspection { objects, ..Inspection::default() });
        }
    };
    let mut inspector = Inspector::new(client, &name, release);
    let mut objects = Vec::new();
    let mut by_id = HashMap::new();
    let mut lists = Vec::new();
    for kind in &status.inventory {
        lists.push(apply::applied_by(client, &name, &kind.api_version, &kind.kind, &kind.namespaces));
    }
    for (kind, list) in status.inventory.iter().zip(join_all(lists).await) {
        match list {
            Ok(applied) => {
                for (id, live) in applied {
                    objects.push(inspector.describe(id.clone(), &live).await);
                    by_id.insert(id, live);
                }
            }
            Err(error) if error.is_forbidden() => objects.push(unread(kind, "which you may not list")),
            Err(connection::Error::UnknownKind { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    for drifted in &status.drifted {
        add_drift(&mut objects, drifted);
    }
    objects.sort_by(|ObjectStatus { id: a, .. }, ObjectStatus { id: b, .. }| {
        (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name))
    });
    Ok(Inspection { client: Some(client.clone()), objects, live: by_id })
}

fn unread(kind: &KindStatus, why: &str) -> ObjectStatus {
    ObjectStatus {
        id: ObjectId::new(split_api_version(&kind.api_version).0, &kind.kind, "", ""),
        health: ObjectHealth::Unknown,
        message: Some(format!("the release has {}, {why}", kind.count)),
        drift: None,
    }
}

fn add_drift(objects: &mut Vec<ObjectStatus>, DriftStatus { object: id, message }: &DriftStatus) {
    let drift = Some(message.to_string());
    if let Some(object) = objects.iter_mut().find(|object| object.id == *id) {
        object.drift = drift;
        return;
    }
    let is_unlisted = objects.iter().any(|object| object.health == ObjectHealth::Unknown && object.id.kind == id.kind);
    let health = if is_unlisted { ObjectHealth::Unknown } else { ObjectHealth::Missing };
    objects.push(ObjectStatus { id: id.clone(), health, message: None, drift });
}

struct Inspector<'a> {
    client: &'a Scoped,
    name: &'a ReleaseName,
    judge: Judge<'a>,
    pool: Arc<Pool>,
    diagnosed: usize,
}

impl<'a> Inspector<'a> {
    fn new(client: &'a Scoped, name: &'a ReleaseName, release: &'a TemplateRelease) -> Self {
        let pool = Arc::new(Pool::new(Limits::of_health_rule(), 1));
        Self { client, name, judge: Judge(&release.spec.health.rules), pool, diagnosed: 0 }
    }

    async fn describe(&mut self, id: ObjectId, live: &Live) -> ObjectStatus {
        let pool = self.pool.clone();
        let run_rule = |rule, object| blocking(move || pool.health(rule, object));
        let judged =
            if self.name.is(&id) { Health::Healthy } else { self.judge.health(self.client, &id, live, run_rule).await };
        let mut object = ObjectStatus::judged(id.clone(), judged);
        let Some(message) = &mut object.message else { return object };
        if Workload::of(&id.group, &id.kind).is_some() && self.diagnosed < MAX_DIAGNOSED {
            self.diagnosed += 1;
            if let Some(trouble) = apply::pod_trouble(self.client, &id, &live.value).await {
                *message += &format!(" ({trouble})");
            }
        }
        object
    }
}
