//! One release, ready for the engine.

use std::sync::Arc;

use super::surroundings::Surroundings;
use crate::api::set::Member;
use crate::api::{SourceStatus, TemplateRelease};
use crate::engine::Input;
use crate::fetch::{Fetching, Folder, Pins};
use crate::files::Host;
use crate::yaml::Diagnostic;

pub struct Unit {
    pub release: TemplateRelease,
    /// Its place in its set.
    pub member: Option<Member>,
    pub input: Input,
    pub files: Arc<dyn Host + Send + Sync>,
    /// The same as `files`, unless it is a folder that is rendered.
    pub(in crate::view) sources: Option<Arc<Fetching<Folder>>>,
    pub(super) pins: Pins,
    /// What its render reads, if its objects go to another cluster.
    pub away: Option<Arc<Surroundings>>,
}

impl Unit {
    /// A warning for each source that could not be had at its deployed version.
    pub(in crate::view) fn moved_sources(&self, deployed: &[SourceStatus]) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for SourceStatus { name, revision } in deployed {
            let Some(pin) = self.pins.get(name) else { continue };
            if pin.revision() != *revision && pin.label.as_ref() != Some(revision) {
                let message = format!("the source `{name}` has moved on from {revision}, which is deployed");
                warnings.push(Diagnostic::warning(message));
            }
        }
        warnings
    }
}
