//! Which of the sets' releases this process has found to be Ready.
//!
//! After a restart, a status says how a release was doing before. It may have broken since, while its soak ran out.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::api::TemplateRelease;
use crate::cluster::ReleaseName;
use crate::operator::controller::name_of;
use crate::sync::locked;

#[derive(Default)]
pub struct Confirmed(Mutex<HashSet<ReleaseName>>);

impl Confirmed {
    pub fn add(&self, release: &TemplateRelease) {
        if release.spec.pin.is_some() {
            locked(&self.0).insert(name_of(release));
        }
    }

    pub fn forget(&self, name: &ReleaseName) {
        locked(&self.0).remove(name);
    }

    pub(super) fn has(&self, release: &TemplateRelease) -> bool {
        locked(&self.0).contains(&name_of(release))
    }
}
