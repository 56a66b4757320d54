//! Writes a status when it has changed. Nothing else writes one.

use std::sync::Arc;

use crate::api::Kind;
use crate::connection::Error;
use crate::operator::access::Grant;

pub struct StatusWriter<K: Kind> {
    /// The latest that the watch has brought.
    object: Arc<K>,
    /// What was written, for as long as the object has another status: the watch takes a moment to bring it back.
    written: Option<Box<K::Status>>,
    /// The resourceVersion at which the object had what was published.
    version: Option<u128>,
    /// A write failed and may have landed all the same, or someone else has written.
    is_unsure: bool,
}

fn number(version: Option<&str>) -> Option<u128> {
    version?.parse().ok()
}

impl<K: Kind> StatusWriter<K> {
    pub fn new(object: &Arc<K>) -> Self {
        let version = number(object.meta().resource_version.as_deref());
        Self { object: object.clone(), written: None, version, is_unsure: false }
    }

    /// Notices if someone else has overwritten the status, as `kubectl replace` or a restore can.
    pub fn observe(&mut self, object: &Arc<K>) {
        if Arc::ptr_eq(object, &self.object) {
            return;
        }
        let differs = status_of(&**object) != self.published();
        let version = number(object.meta().resource_version.as_deref());
        if version > self.version {
            self.version = version;
            self.is_unsure |= differs;
        }
        self.written = differs.then(|| Box::new(self.published().clone()));
        self.object = object.clone();
    }

    pub fn published(&self) -> &K::Status {
        self.written.as_deref().unwrap_or_else(|| status_of(&*self.object))
    }

    pub fn has_written(&self, status: &K::Status) -> bool {
        status == self.published() && !self.is_unsure
    }

    pub async fn write(&mut self, grant: &Grant<K>, status: K::Status) -> Result<(), Error> {
        if self.has_written(&status) {
            return Ok(());
        }
        self.is_unsure = true;
        self.version = number(grant.write_status(&status).await?.as_deref());
        self.written = Some(Box::new(status));
        self.is_unsure = false;
        Ok(())
    }
}

fn status_of<K: Kind>(object: &K) -> &K::Status {
    object.status().unwrap_or_else(|| K::empty_status())
}
