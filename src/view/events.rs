//! The Events about one object.

use k8s_openapi::api::core::v1;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::connection::{Error, Resource, Scoped, Selection, escaped};
use crate::k8s::ObjectId;

const MAX_READ: usize = 500;
const MAX_SHOWN: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    pub count: i32,
    pub last_seen: Option<Timestamp>,
}

pub fn selection(id: &ObjectId) -> Selection {
    // Those of a cluster-scoped object are kept there.
    let namespace = if id.namespace.is_empty() { "default" } else { &id.namespace };
    let events = Selection::all(Resource::new("v1", "events", true), Some(namespace));
    events.with_field("involvedObject.kind", &id.kind).with_field("involvedObject.name", &id.name)
}

/// The latest few, newest first.
pub async fn about(
    client: &Scoped,
    id: &ObjectId,
    mask: &(dyn Fn(&str) -> String + Sync),
) -> Result<Vec<Event>, Error> {
    let Selection { resource, namespace, fields, .. } = selection(id);
    let collection = resource.collection(&namespace.unwrap_or_default())?;
    let found = client.list(&format!("{collection}?limit={MAX_READ}&fieldSelector={}", escaped(&fields))).await?;
    let mut events: Vec<_> = found.into_iter().map(|event| describe(event, mask)).collect();
    events.sort_by_key(|event| event.last_seen);
    Ok(events.into_iter().rev().take(MAX_SHOWN).collect())
}

/// The two versions of the Event API count and date their repeats in different fields.
fn describe(event: v1::Event, mask: &dyn Fn(&str) -> String) -> Event {
    let series = event.series.unwrap_or_default();
    let times = [
        series.last_observed_time.map(|time| time.0),
        event.last_timestamp.map(|time| time.0),
        event.event_time.map(|time| time.0),
        event.metadata.creation_timestamp.map(|time| time.0),
    ];
    Event {
        is_warning: event.type_.as_deref() == Some("Warning"),
        reason: event.reason.unwrap_or_default(),
        message: mask(&event.message.unwrap_or_default()),
        count: series.count.or(event.count).unwrap_or(1),
        last_seen: times.into_iter().flatten().next(),
    }
}
