//! The custom resource types. Their doc comments become the descriptions that `kubectl explain` prints.

pub mod annotation;
mod check;
mod cluster;
mod conditions;
mod definitions;
mod file;
mod kind;
mod masked;
mod name;
pub mod notify;
mod operation;
mod reason;
mod release;
pub mod set;
mod source;
mod status;
mod values;
mod verify;

pub use cluster::{ClusterRef, ServiceAccountRef};
pub use conditions::{Conditions, Observation, time};
pub use definitions::definitions;
pub use file::{from_document, parse_member, parse_namespace, read_policies, read_receivers};
pub use kind::{Kind, Received};
pub use masked::{Harmless, Masked, Masker};
pub use name::ReleaseName;
pub use operation::{
    Approval, DeletionPolicy, Dependency, Drift, DriftMode, HealthChecks, HealthRule, OnFailure, Prune,
};
pub use reason::Reason;
pub use release::{TemplateRelease, TemplateReleaseSpec};
pub use set::{Pin, TemplateReleaseSet};
pub use source::{ChartSource, FluxKind, FluxSource, GitSource, HttpSource, OciSource, SecretRef, Source};
pub use status::{
    ChartStatus, ClusterStatus, DriftStatus, KindStatus, Plan, RevisionStatus, SourceStatus, TemplateReleaseStatus,
    TestStatus,
};
pub use values::{ValuesFile, ValuesFrom};
pub use verify::{Identity, Signed, Verify};

use crate::engine::spec::AnyMap as Values;
use crate::k8s::{DNS_LABEL, DNS_SUBDOMAIN};

/// What both Kubernetes and trel can read as a duration.
const DURATION: &str = "^([0-9]{1,6}(s|m|h))+$";
