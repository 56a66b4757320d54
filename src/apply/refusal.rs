//! Why an object could not be written, sorted into the cases that call for different responses.

use std::fmt;

use kube::core::Status;

use crate::api::ReleaseName;
use crate::connection::Error;

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// It belongs to another release.
    Owned(ReleaseName),
    /// The ServiceAccount lacks a right.
    Forbidden,
    Invalid,
    Immutable,
    /// Another object has something that only one can have, such as a nodePort.
    Clash,
    /// Admission control said no.
    Denied,
    /// Something that it needs does not exist: its namespace, or an object that it refers to.
    Missing,
    UnknownKind,
    WebhookDown,
    /// The API server is busy, restarting or out of reach.
    Transient,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub cause: Cause,
    pub message: String,
}

/// How the API server's validation says that a field cannot change. For other words, dry runs have to show it.
const IMMUTABLE: &[&str] = &[
    "is immutable",
    "may not change once set",
    "may not be changed in an update",
    "cannot change roleRef",
    "updates to statefulset spec for fields other than",
    "pod updates may not change fields other than",
    "updates to parameters are forbidden",
    "updates to provisioner are forbidden",
    "updates to reclaimPolicy are forbidden",
];

/// How admission policies and webhooks say it, in lower case and with contractions written out.
const UNCHANGEABLE: &[&str] = &[
    "immutab",
    "not be changed",
    "not be modified",
    "not be updated",
    "not be edited",
    "not be altered",
    "not change",
    "not modify",
    "not update",
    "not allowed to change",
    "not allowed to modify",
    "not allowed to update",
    "read-only",
    "unchangeable",
];

/// What an object's own content can make the server fail with, which it reports as its own failure.
const MALFORMED: &[&str] = &[
    "failed to create typed patch object",
    "failed to convert new object",
    "failed to convert merged object",
    "failed to prune fields",
    "failed to merge config",
    "unable to convert unstructured object",
    "error decoding patch",
    "cannot unmarshal",
    "request is too large",
    "message larger than max",
];

const CLASH: &[&str] = &["already allocated", "is already defined in", "already in use"];

/// How RBAC, as opposed to admission control, words a refusal.
const UNAUTHORISED: &[&str] = &["\" cannot ", "attempting to grant RBAC permissions"];

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match &error {
            Error::Api(status) => Self { cause: classify(status), message: describe(status) },
            Error::UnknownKind { .. } => Self { cause: Cause::UnknownKind, message: error.to_string() },
            Error::BadName(_) | Error::Unreadable => Self { cause: Cause::Invalid, message: error.to_string() },
            Error::Unreachable(_) => Self { cause: Cause::Transient, message: error.to_string() },
        }
    }
}

impl Refusal {
    pub fn is_over_quota(&self) -> bool {
        self.cause == Cause::Denied && self.message.contains("exceeded quota: ")
    }

    pub fn speaks_of_immutability(&self) -> bool {
        let said = self.message.split_once("denied").map_or(&*self.message, |(_, said)| said);
        let said = said.to_lowercase().replace("n't", "not");
        UNCHANGEABLE.iter().any(|phrase| said.contains(phrase))
    }

    /// Whether the message has this name, and not just as a part of a longer one.
    pub fn mentions(&self, name: &str) -> bool {
        let is_part = |letter: char| letter.is_alphanumeric() || letter == '-';
        self.message.match_indices(name).any(|(start, _)| {
            !self.message[..start].ends_with(is_part) && !self.message[start + name.len()..].starts_with(is_part)
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

fn classify(status: &Status) -> Cause {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| status.message.contains(phrase));
    let explains = |phrase| match status.code {
        422 => causes(status).all(|(_, message)| without_value(message).contains(phrase)) && says(&[phrase]),
        _ => says(&[phrase]),
    };
    match status.code {
        429 => Cause::Transient,
        _ if says(&["failed calling webhook", "conversion webhook for"]) => Cause::WebhookDown,
        400..500 if CLASH.iter().any(|phrase| explains(phrase)) => Cause::Clash,
        _ if says(&["denied the request", "denied request"]) => Cause::Denied,
        403 if says(UNAUTHORISED) => Cause::Forbidden,
        403 if says(&["not found", "was found"]) => Cause::Missing,
        403 => Cause::Denied,
        404 => Cause::Missing,
        422 if causes(status).any(|(_, message)| is_immutability(message)) => Cause::Immutable,
        400 | 413 | 415 | 422 => Cause::Invalid,
        500 if says(MALFORMED) => Cause::Invalid,
        _ => Cause::Transient,
    }
}

fn causes(status: &Status) -> impl Iterator<Item = (&str, &str)> {
    status.details.iter().flat_map(|details| &details.causes).map(|cause| (&*cause.field, &*cause.message))
}

/// The explanation follows the offending value, which is the user's text and could say anything.
fn is_immutability(message: &str) -> bool {
    IMMUTABLE.iter().any(|phrase| without_value(message).contains(phrase))
}

/// A validation message, less the value that it quotes: that may be a secret, or a whole pod template.
fn without_value(message: &str) -> String {
    let Some((kind, rest)) = message.split_once(" value: ").filter(|(kind, _)| !kind.contains(' ')) else {
        // A refused pod update goes on with a diff of the pod.
        return message.lines().next().unwrap_or_default().to_owned();
    };
    if kind == "Required" {
        return message.to_owned();
    }
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    let explanation = match values.next() {
        Some(Ok(_)) => rest[values.byte_offset()..].strip_prefix(": "),
        // Older servers print values in Go's syntax.
        _ => rest.rsplit_once(": ").map(|(_, explanation)| explanation),
    };
    explanation.map_or(format!("{kind} value"), str::to_owned)
}

fn describe(status: &Status) -> String {
    // The value that clashes is a port or an address, and is the point of the message.
    let quotes_values = status.code == 422 && classify(status) != Cause::Clash;
    let problems = causes(status).filter(|(field, _)| quotes_values && !field.is_empty());
    let problems: Vec<_> = problems.map(|(field, message)| format!("{field}: {}", without_value(message))).collect();
    if !problems.is_empty() {
        return problems.join(", ");
    }
    let message = status.message.split_whitespace().collect::<Vec<_>>().join(" ");
    match message.strip_prefix("failed to create typed patch object (").and_then(|rest| rest.split_once("): ")) {
        Some((_, problem)) => problem.split(", got ").next().unwrap_or(problem).to_owned(),
        None => message,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn invalid(field: &str, message: &str) -> Refusal {
        let causes = json!([{"field": field, "message": message}]);
        let status = json!({"code": 422, "message": message, "details": {"causes": causes}});
        Error::Api(serde_json::from_value(status).unwrap()).into()
    }

    #[test]
    fn an_immutable_field_is_named_without_its_value() {
        for value in [r#"{"matchLabels":{"a":"b: c"}}"#, r#"v1.LabelSelector{MatchLabels:map[string]string{"a":"b"}}"#]
        {
            let refusal = invalid("spec.selector", &format!("Invalid value: {value}: field is immutable"));
            assert_eq!((refusal.cause, &*refusal.message), (Cause::Immutable, "spec.selector: field is immutable"));
        }
    }

    #[test]
    fn a_value_that_talks_of_immutability_is_merely_invalid() {
        let refusal = invalid("metadata.labels", r#"Invalid value: "field is immutable": must be a valid label"#);
        assert_eq!((refusal.cause, &*refusal.message), (Cause::Invalid, "metadata.labels: must be a valid label"));
    }
}
