//! Kubernetes Events, each of which is logged too. An Event that cannot be written fails nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::de::IgnoredAny;
use serde_json::json;

use super::problem::Reason;
use super::status::shortened;
use crate::cluster::{Client, Resource};

/// The API server's limit, in bytes.
const LONGEST_NOTE: usize = 1024;
/// For one reason in one pass. The log has them all.
const MOST_EVENTS: usize = 10;

#[derive(Default)]
pub struct Events(Vec<(Reason, String)>);

impl Events {
    pub fn add(&mut self, reason: Reason, note: String) {
        if reason.is_routine() {
            tracing::info!(%reason, "{note}");
        } else {
            tracing::warn!(%reason, "{note}");
        }
        match self.0.iter().filter(|(earlier, _)| *earlier == reason).count() {
            ..MOST_EVENTS => self.0.push((reason, note)),
            MOST_EVENTS => self.0.push((reason, "and more, which the operator's log lists".to_owned())),
            _ => {}
        }
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.0.iter().any(|(_, note)| note.contains(text))
    }

    pub async fn publish(&mut self, client: &Client, object: &impl kube::Resource<DynamicType = ()>) {
        let (events, namespace) =
            (Resource::new("events.k8s.io/v1", "events", true), object.namespace().unwrap_or_default());
        for (reason, note) in std::mem::take(&mut self.0) {
            let event = json!({
                "metadata": {"generateName": format!("{}-", object.name_any())},
                "eventTime": MicroTime(Timestamp::now()),
                "type": if reason.is_routine() { "Normal" } else { "Warning" },
                "reason": reason.to_string(),
                "action": "Reconcile",
                "note": shortened(&note, LONGEST_NOTE),
                "regarding": object.object_ref(&()),
                "reportingController": "trel.dev/operator",
                "reportingInstance": "trel",
            });
            let mut result = client.create::<IgnoredAny>(&events, &namespace, &event).await;
            // A namespace that is being deleted takes no Events, and this one should outlive it.
            if result.is_err() && reason == Reason::Orphaned {
                result = client.create(&events, client.default_namespace(), &event).await;
            }
            if let Err(error) = result {
                tracing::debug!(%error, "cannot write an Event");
            }
        }
    }
}
