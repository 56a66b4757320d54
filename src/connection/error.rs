//! How a request to the API server can fail.

use kube::core::Status;
use kube::runtime::watcher;

use crate::yaml::Diagnostic;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Api(Box<Status>),
    #[error("the cluster does not serve the kind {kind} in {api_version}")]
    UnknownKind { api_version: String, kind: String },
    #[error("`{0}` is not a valid name")]
    BadName(String),
    #[error("no answer from the API server: {0}")]
    Unreachable(String),
    // The parser's own message could quote a Secret.
    #[error("the API server's reply cannot be read")]
    Unreadable,
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Api(status) = self { Some(status.code) } else { None }
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// The object itself is absent. A 404 without a name means that the path is not served, which says nothing of it.
    pub fn is_absent(&self) -> bool {
        let named = |status: &Status| status.details.as_ref().is_some_and(|details| !details.name.is_empty());
        matches!(self, Self::Api(status) if status.code == 404 && named(status))
    }

    pub(super) fn is_unserved(&self) -> bool {
        self.code() == Some(404) && !self.is_absent()
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        Self::error(error.to_string())
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Api(status),
            kube::Error::SerdeError(_) => Self::Unreadable,
            kube::Error::Service(cause) => Self::Unreachable(cause.to_string()),
            other => Self::Unreachable(other.to_string()),
        }
    }
}

impl From<watcher::Error> for Error {
    fn from(error: watcher::Error) -> Self {
        use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
            WatchError(status) => Self::Api(status),
            other => Self::Unreachable(other.to_string()),
        }
    }
}
