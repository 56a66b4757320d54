//! Publishes notices as Kubernetes Events. One that is said again counts up the Event that it made before.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use quick_cache::sync::Cache;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::api::Reason;
use crate::connection::{Cluster, Error, Resource};
use crate::operator::report::Notice;

/// The API server's limit.
const MAX_NOTE_BYTES: usize = 1024;
/// kube's Recorder has no time limit of its own.
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 256;
const CONTROLLER: &str = "trel.dev/operator";
const INSTANCE: &str = "trel";
const ACTION: &str = "Reconcile";

pub struct Events {
    cluster: Cluster,
    /// By UID, reason and note. A Recorder takes Events that differ only in their note for one, so each note has its own.
    recorders: Cache<(Option<String>, Reason, String), Recorder>,
}

impl Events {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, recorders: Cache::new(MAX_REMEMBERED) }
    }

    pub async fn publish(&self, regarding: &ObjectReference, Notice { reason, text }: &Notice) -> Result<(), Error> {
        let note = text.shortened(MAX_NOTE_BYTES).to_string();
        let type_ = if reason.is_routine() { EventType::Normal } else { EventType::Warning };
        let event = Event {
            type_,
            reason: reason.to_string(),
            note: Some(note.clone()),
            action: ACTION.into(),
            secondary: None,
        };

        let key = (regarding.uid.clone(), *reason, note);
        let reporter = Reporter { controller: CONTROLLER.into(), instance: Some(INSTANCE.into()) };
        let recorder = self.recorders.get(&key).unwrap_or_else(|| Recorder::new(self.cluster.kube(), reporter));
        self.recorders.insert(key, recorder.clone());
        let place = self.cluster.place_for(regarding.namespace.as_deref().unwrap_or_default()).await;
        let published = tokio::time::timeout(DEADLINE, Box::pin(recorder.publish(&event, regarding))).await;
        drop(place);
        let Ok(Err(error)) = published.map(|result| result.map_err(Error::from)) else { return Ok(()) };
        match (error.code(), reason) {
            // A namespace that is being deleted takes no Events, and this one should outlive it.
            (Some(_), Reason::Orphaned) => self.create(regarding, &event, None).await,
            // The name was too long, the Event is gone, or the role is from a release that did not let Events be patched.
            (Some(_), _) => self.create(regarding, &event, regarding.namespace.as_deref()).await,
            (None, _) => Err(error),
        }
    }

    /// Without a namespace, in the operator's own.
    async fn create(&self, regarding: &ObjectReference, event: &Event, namespace: Option<&str>) -> Result<(), Error> {
        let body = json!({
            "metadata": {"generateName": format!("{}-", regarding.name.as_deref().unwrap_or_default())},
            "eventTime": MicroTime(Timestamp::now()),
            "type": format!("{:?}", event.type_),
            "reason": event.reason,
            "action": ACTION,
            "note": event.note,
            "regarding": regarding,
            "reportingController": CONTROLLER,
            "reportingInstance": INSTANCE,
        });
        let client = self.cluster.on_behalf_of(regarding.namespace.as_deref().unwrap_or_default());
        let events = Resource::new("events.k8s.io/v1", "events", true);
        client.create::<IgnoredAny>(&events, namespace.unwrap_or(client.default_namespace()), &body).await.map(drop)
    }
}
