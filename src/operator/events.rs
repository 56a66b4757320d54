//! Kubernetes Events, each of which is logged too. An Event that cannot be written fails nothing.

use std::sync::OnceLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::de::IgnoredAny;
use serde_json::json;

use super::problem::Reason;
use crate::cluster::shortened;
use crate::cluster::{Client, Resource};
use crate::engine::Secrets;

/// The API server's limit, in bytes.
const LONGEST_NOTE: usize = 1024;
/// For one reason in one pass. The log has them all.
const MOST_EVENTS: usize = 10;
/// Enough for the current revision, the next, and one that is rolled back to.
const MOST_RENDERS: usize = 4;

type Masker = dyn Fn(&str) -> String + Send + Sync;

#[derive(Default)]
pub struct Events {
    notes: Vec<(Reason, String)>,
    /// Those of the last few renders, the latest last.
    secrets: Vec<Secrets>,
    /// Kept for one pass.
    masker: OnceLock<Box<Masker>>,
}

impl Events {
    /// The API server, webhooks and controllers can quote any part of an object in what they say about it.
    pub fn hide(&mut self, secrets: &Secrets) {
        if self.secrets.last() != Some(secrets) {
            self.secrets.retain(|known| known != secrets);
            self.secrets.drain(..self.secrets.len().saturating_sub(MOST_RENDERS - 1));
            self.secrets.push(secrets.clone());
            self.masker.take();
        }
    }

    pub fn knows_secrets(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// A message as it may be shown. Those that report success or ask for approval are trel's own words.
    pub fn masked(&self, reason: Reason, message: String) -> String {
        if message.is_empty() || matches!(reason, Reason::Healthy | Reason::Applied | Reason::AwaitingApproval) {
            return message;
        }
        self.masker()(&message)
    }

    pub fn masker(&self) -> &Masker {
        self.masker.get_or_init(|| Box::new(Secrets::union(&self.secrets).masker()))
    }

    pub fn add(&mut self, reason: Reason, note: String) {
        let note = self.masked(reason, note);
        if reason.is_routine() {
            tracing::info!(%reason, "{note}");
        } else {
            tracing::warn!(%reason, "{note}");
        }
        match self.notes.iter().filter(|(earlier, _)| *earlier == reason).count() {
            ..MOST_EVENTS => self.notes.push((reason, note)),
            MOST_EVENTS => self.notes.push((reason, "and more, which the operator's log lists".to_owned())),
            _ => {}
        }
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.notes.iter().any(|(_, note)| note.contains(text))
    }

    pub async fn publish(&mut self, client: &Client, object: &impl kube::Resource<DynamicType = ()>) {
        let (events, namespace) =
            (Resource::new("events.k8s.io/v1", "events", true), object.namespace().unwrap_or_default());
        self.masker.take();
        for (reason, note) in std::mem::take(&mut self.notes) {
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
