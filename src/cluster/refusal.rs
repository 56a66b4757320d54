//! Why an object could not be written, sorted into the cases that call for different responses.

use std::fmt;

use kube::core::Status;

use super::{Error, ReleaseName};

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

/// How the API server's validation says that a field cannot change. No other error may lead to a recreation.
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

const CLASH: &[&str] = &["already allocated", "is already defined in", "already in use"];

/// How RBAC, as opposed to admission control, words a refusal.
const UNAUTHORISED: &[&str] = &["\" cannot ", "attempting to grant RBAC permissions"];

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match &error {
            Error::Api(status) => Self { cause: classify(status), message: describe(status) },
            Error::UnknownKind { .. } => Self { cause: Cause::UnknownKind, message: error.to_string() },
            Error::BadName(_) => Self { cause: Cause::Invalid, message: error.to_string() },
            Error::Unreachable(_) => Self { cause: Cause::Transient, message: error.to_string() },
        }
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
        _ if says(&["failed calling webhook"]) => Cause::WebhookDown,
        400..500 if CLASH.iter().any(|phrase| explains(phrase)) => Cause::Clash,
        _ if says(&["denied the request", "denied request"]) => Cause::Denied,
        403 if says(UNAUTHORISED) => Cause::Forbidden,
        403 if says(&["not found", "was found"]) => Cause::Missing,
        403 => Cause::Denied,
        404 => Cause::Missing,
        422 if causes(status).any(|(_, message)| is_immutability(message)) => Cause::Immutable,
        400 | 413 | 415 | 422 => Cause::Invalid,
        // A field that the schema lacks, or one of the wrong type, is reported as the server's own failure.
        500 if says(&["failed to create typed patch object"]) => Cause::Invalid,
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
