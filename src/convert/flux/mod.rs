//! Flux's Kustomization and HelmRelease, and the sources that they name.

mod alert;
mod artifact;
mod common;
mod helm_release;
mod kustomization;
mod source;
mod verify;

pub use self::alert::{Alert, NOTIFICATION_GROUP};
pub use self::helm_release::helm_release;
pub use self::kustomization::{Awaited, awaited, kustomization};
pub use self::source::{GENERATOR_GROUP, SOURCE_GROUP, fetchable};

pub const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";
pub const HELM_GROUP: &str = "helm.toolkit.fluxcd.io";
