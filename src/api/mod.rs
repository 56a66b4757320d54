//! The custom resource types. Their doc comments become the descriptions that `kubectl explain` prints.

mod check;
mod file;
mod release;
mod source;
mod status;
mod values;

pub use file::from_document;
pub use release::{TemplateRelease, TemplateReleaseSpec};
pub use source::{ConfigMapSource, GitSource, Source};
pub use status::TemplateReleaseStatus;
pub use values::{KeyRef, Values, ValuesFrom};

/// A name as RFC 1123 allows it for one label, which is what namespaces and sources have.
const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

/// The name of most objects. It cannot hold a `/`, so it cannot redirect a request.
const DNS_SUBDOMAIN: &str = "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
