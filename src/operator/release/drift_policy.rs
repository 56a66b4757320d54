//! What the spec and the annotations say about drift at one moment.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::api::{DriftMode, Reason, TemplateRelease, annotation};
use crate::apply::IgnoreRule;
use crate::operator::report::NotReady;

#[derive(Clone, Default, PartialEq)]
pub struct DriftPolicy {
    pub mode: DriftMode,
    pub paused_until: Option<Timestamp>,
    pub ignore: Vec<IgnoreRule>,
}

impl DriftPolicy {
    pub fn of(release: &TemplateRelease, now: Timestamp) -> Result<Self, NotReady> {
        let invalid = |message| NotReady::new(Reason::InvalidSpec, message);
        let ignore = IgnoreRule::of(&release.spec.drift).map_err(|error| invalid(error.to_string()))?;
        let until = release.annotations().get(annotation::PAUSE_DRIFT).map(|text| text.parse::<Timestamp>());
        let until = until
            .transpose()
            .map_err(|_| invalid(format!("{} must be a time such as 2030-01-31T18:00:00Z", annotation::PAUSE_DRIFT)))?;
        let paused_until = until.filter(|until| now < *until);
        let mode = match release.spec.drift.mode.unwrap_or_default() {
            DriftMode::Correct if paused_until.is_some() => DriftMode::Report,
            mode => mode,
        };
        Ok(Self { mode, paused_until, ignore })
    }

    pub fn corrects(&self) -> bool {
        self.mode == DriftMode::Correct
    }
}
