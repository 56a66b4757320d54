//! Why a release or a set is not Ready.

use crate::api::Reason;
use crate::apply::{Cause, Refusal};
use crate::wording::abridged;
use crate::yaml::Diagnostic;
use crate::{connection, fetch};

/// How many objects a message names.
pub const MAX_NAMED: usize = 20;

/// The reason says whether it is a wait, a failure that may pass, or a stall. The message is not masked yet.
#[derive(Clone, Debug, PartialEq)]
pub struct NotReady {
    pub reason: Reason,
    pub message: String,
}

impl NotReady {
    pub fn new(reason: Reason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    pub fn state(error: connection::Error) -> Self {
        Self::new(Reason::StateFailed, format!("cannot reach the stored state: {error}"))
    }

    pub fn state_too_new(format: u32) -> Self {
        Self::new(
            Reason::StateTooNew,
            format!("the stored state has format {format}, which needs a later version of trel"),
        )
    }

    pub fn source(error: Diagnostic) -> Self {
        Self::new(Reason::SourceFailed, error)
    }

    /// The same reason, with what was being done before the message.
    pub fn context(self, doing: impl std::fmt::Display) -> Self {
        Self::new(self.reason, format!("{doing}: {}", self.message))
    }

    pub fn refused(what: String, refusal: Refusal) -> Self {
        Self::new(reason_for(&refusal.cause), format!("{what}: {refusal}"))
    }

    /// Fails with all these refusals, each after what was refused. One that will not pass by itself sets the reason.
    pub fn unless_none(refusals: &[(String, Refusal)]) -> Result<(), Self> {
        let reasons = || refusals.iter().map(|(_, refusal)| reason_for(&refusal.cause));
        let Some(reason) = reasons().find(|reason| reason.is_stall()).or(reasons().next()) else { return Ok(()) };
        let lines = refusals.iter().map(|(what, refusal)| format!("{what}: {refusal}"));
        Err(Self::new(reason, abridged(lines, MAX_NAMED, "; ")))
    }
}

fn reason_for(cause: &Cause) -> Reason {
    match cause {
        Cause::Owned(_) => Reason::OwnedElsewhere,
        Cause::Forbidden => Reason::Forbidden,
        Cause::Invalid => Reason::Invalid,
        Cause::Immutable => Reason::ImmutableField,
        Cause::Clash => Reason::Clash,
        Cause::Denied | Cause::Missing | Cause::UnknownKind => Reason::ApplyFailed,
        Cause::WebhookDown => Reason::WebhookUnavailable,
        Cause::Transient => Reason::ApiUnavailable,
    }
}

impl From<connection::Error> for NotReady {
    fn from(error: connection::Error) -> Self {
        let refusal = Refusal::from(error);
        Self::new(reason_for(&refusal.cause), refusal)
    }
}

impl From<fetch::Error> for NotReady {
    fn from(error: fetch::Error) -> Self {
        match error {
            fetch::Error::Source(error) => Self::source(error),
            fetch::Error::Values(error) => Self::new(Reason::ValuesFailed, error),
            fetch::Error::Signature(error) => Self::new(Reason::SignatureInvalid, error),
        }
    }
}
