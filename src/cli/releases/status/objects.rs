//! A release's objects as they are now, found with the user's own rights and without its stored inventory.

use kube::ResourceExt;
use serde::Serialize;

use crate::api::TemplateRelease;
use crate::cli::releases::connection::Connection;
use crate::cluster::{self, Health, Live, ReleaseName};
use crate::k8s::{ObjectId, Workload, split_api_version};
use crate::sandbox::{Limits, Pool};
use crate::yaml::Result;

/// Each costs a request for its pods.
const MOST_DIAGNOSED: usize = 10;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Verdict {
    Healthy,
    Progressing,
    Failed,
    Missing,
    /// The user may not list its kind. The entry stands for all objects of that kind, and has no name.
    Unknown,
}

#[derive(Serialize)]
pub struct Object {
    #[serde(flatten)]
    pub id: ObjectId,
    pub health: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<String>,
}

pub fn read(on: &Connection, release: &TemplateRelease) -> Result<Vec<Object>> {
    let status = release.status.clone().unwrap_or_default();
    let name = ReleaseName::new(&release.namespace().unwrap_or_default(), &release.name_any());
    let mut judge = Judge { on, release, pool: Pool::new(Limits::default(), 1), diagnosed: 0 };
    let mut objects = Vec::new();
    for kind in &status.inventory {
        match on.wait(on.client.applied_by(&name, &kind.api_version, &kind.kind, &kind.namespaces)) {
            Ok(found) => objects.extend(found.into_iter().map(|(id, live)| judge.describe(id, &live))),
            Err(error) if error.is_forbidden() => objects.push(Object {
                id: ObjectId::new(split_api_version(&kind.api_version).0, &kind.kind, "", ""),
                health: Verdict::Unknown,
                message: Some(format!("the release has {}, which you may not list", kind.count)),
                drift: None,
            }),
            Err(cluster::Error::UnknownKind { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    for drifted in status.drifted {
        let (id, drift) = (drifted.object, Some(drifted.message));
        let is_unlisted = objects.iter().any(|own| own.health == Verdict::Unknown && own.id.kind == id.kind);
        match objects.iter_mut().find(|object| object.id == id) {
            Some(object) => object.drift = drift,
            None if is_unlisted => objects.push(Object { id, health: Verdict::Unknown, message: None, drift }),
            None => objects.push(Object { id, health: Verdict::Missing, message: None, drift }),
        }
    }
    objects.sort_by(|Object { id: a, .. }, Object { id: b, .. }| {
        (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name))
    });
    Ok(objects)
}

struct Judge<'a> {
    on: &'a Connection,
    release: &'a TemplateRelease,
    pool: Pool,
    diagnosed: usize,
}

impl Judge<'_> {
    fn describe(&mut self, id: ObjectId, live: &Live) -> Object {
        let health = match self.release.spec.health.rules.iter().find(|rule| rule.judges(&id) && !live.is_terminating())
        {
            Some(rule) => Health::by_rule(&id, self.pool.health(rule.starlark.clone(), live.value.to_string())),
            None => cluster::health_of(&id, &live.value),
        };
        let (health, mut message) = match health {
            Health::Healthy => (Verdict::Healthy, None),
            Health::Progressing(why) => (Verdict::Progressing, Some(why)),
            Health::Failed(why) => (Verdict::Failed, Some(why)),
        };
        if let Some(message) = message.as_mut().filter(|_| Workload::of(&id.group, &id.kind).is_some())
            && self.diagnosed < MOST_DIAGNOSED
        {
            self.diagnosed += 1;
            let trouble = self.on.wait(cluster::pod_trouble(&self.on.client, &id, &live.value));
            message.extend(trouble.map(|trouble| format!(" ({trouble})")));
        }
        Object { id, health, message, drift: None }
    }
}
