//! Flux's Alerts and their Providers as the receivers of a release.

use serde_json::{Value, json};

use crate::api::notify::Receiver;
use crate::convert::remainder::{Remainder, without_blanks};
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Node};

pub const NOTIFICATION_GROUP: &str = "notification.toolkit.fluxcd.io";

/// Each type of Provider, with its format.
const FORMATS: &[(&str, &str)] = &[
    ("slack", "Slack"),
    ("msteams", "Teams"),
    ("discord", "Discord"),
    ("generic", "CloudEvents"),
    ("generic-hmac", "CloudEvents"),
    ("github", "GitHub"),
    ("gitlab", "GitLab"),
    ("gitea", "Gitea"),
];

/// An Alert that trel can take over.
pub struct Alert {
    pub id: ObjectId,
    pub provider: ObjectId,
    pub receiver: Receiver,
    pub warnings: Vec<Diagnostic>,
    sources: Vec<Value>,
}

impl Alert {
    /// Each document comes with its id. An Alert is left out if it is suspended, or its Provider is unknown or of another type.
    pub fn all(documents: &[(ObjectId, Node)]) -> Vec<Self> {
        let alerts = documents.iter().filter(|(id, _)| id.group == NOTIFICATION_GROUP && id.kind == "Alert");
        alerts.filter_map(|(id, document)| Self::of(id, document, documents)).collect()
    }

    fn of(id: &ObjectId, document: &Node, documents: &[(ObjectId, Node)]) -> Option<Self> {
        let mut alert = Remainder::of(document);
        let provider_id =
            ObjectId::new(NOTIFICATION_GROUP, "Provider", &id.namespace, &alert.take_text("providerRef.name")?);
        let mut provider = Remainder::of(&documents.iter().find(|(id, _)| *id == provider_id)?.1);
        let kind = provider.take_text("type")?;
        let (_, format) = FORMATS.iter().find(|(own, _)| *own == kind)?;
        if alert.take("suspend") == true || provider.take("suspend") == true {
            return None;
        }
        let events = match alert.take_text("eventSeverity").as_deref() {
            _ if format.starts_with("Git") => json!(null),
            Some("error") => json!(["Failed", "RolledBack"]),
            _ => json!(["Succeeded", "Failed", "Recovered", "AwaitingApproval", "RolledBack", "Drifted"]),
        };
        let channel = provider.take_text("channel").filter(|_| *format == "Slack");
        let address = provider.take_text("address").map(|address| without_project_id(format, address));
        let receiver = json!({
            "format": format,
            "secretName": provider.take("secretRef.name"),
            "address": address,
            "channel": channel,
            "events": events,
        });
        let receiver: Receiver = serde_json::from_value(without_blanks(receiver)).ok()?;
        let is_address = |text: &String| text.starts_with("https://") || text.starts_with("http://");
        if !receiver.address.as_ref().map_or(receiver.secret_name.is_some(), is_address) {
            return None;
        }
        if *format == "CloudEvents" {
            provider.caution(
                "its address now gets CloudEvents, and not Flux's own JSON",
                "adapt what reads them. `headers` in its Secret are not sent",
            );
        }
        provider.take("interval");
        provider.give_up("certSecretRef", "put `ca.crt` into the Secret of the receiver");
        alert.give_up("summary", "the operator's --hub-name is in every message");
        let sources = alert.take("eventSources").as_array().cloned().unwrap_or_default();
        let warnings = [alert.into_warnings(), provider.into_warnings()].concat();
        Some(Self { id: id.clone(), provider: provider_id, receiver, warnings, sources })
    }

    /// Whether it is about this resource.
    pub fn covers(&self, resource: &ObjectId, document: &Node) -> bool {
        self.sources.iter().any(|source| {
            let has_label =
                |(key, value): (&String, &Value)| document.str_at(&["metadata", "labels", key]) == value.as_str();
            let has_labels = source["matchLabels"].as_object().into_iter().flatten().all(has_label);
            source["kind"] == *resource.kind
                && source["namespace"].as_str().unwrap_or(&self.id.namespace) == resource.namespace
                && (source["name"] == *resource.name || (source["name"] == "*" && has_labels))
        })
    }

    /// Adds its receiver, and returns what the user has to do for that.
    pub fn add_to(&self, receivers: &mut Vec<Receiver>, namespace: &str) -> Option<Diagnostic> {
        let place = |receiver: &Receiver| Receiver { events: Vec::new(), ..receiver.clone() };
        let known = receivers.iter().position(|known| place(known) == place(&self.receiver));
        match known {
            Some(index) if receivers[index].events.len() >= self.receiver.events.len() => {}
            Some(index) => receivers[index] = self.receiver.clone(),
            None if receivers.len() == Receiver::MAX_COUNT => {
                return Some(Diagnostic::warning(format!("it has too many receivers for that of {}", self.id)));
            }
            None => receivers.push(self.receiver.clone()),
        }
        let secret = self.receiver.secret_name.as_ref().filter(|_| namespace != self.id.namespace)?;
        let warning = Diagnostic::warning(format!("the Secret {secret} of {} is in another namespace", self.provider));
        Some(warning.help("copy it to the release's namespace, or move the receiver to the chart's `notify`"))
    }
}

/// Flux can be given a GitLab project by its number. trel takes the project from the source.
fn without_project_id(format: &str, address: String) -> String {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    match address.rsplit_once('/') {
        Some((server, id)) if format == "GitLab" && is_number(id) && !server.ends_with('/') => server.to_owned(),
        _ => address,
    }
}
