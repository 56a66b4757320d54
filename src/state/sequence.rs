//! How far the hooks of an event outside a revision have got: a test, a deletion, or a failure. It is stored.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::entry::Finished;
use crate::k8s::{HookEvent, ObjectId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sequence {
    pub event: HookEvent,
    /// What asked for it. Another request starts the hooks over.
    pub request: String,
    /// Whose hooks they are.
    pub revision: u64,
    /// In order.
    pub succeeded: Vec<ObjectId>,
    /// The hook that was started after those, and when, in seconds since 1970.
    pub started: Option<(ObjectId, i64)>,
    pub ending: Option<Finished>,
    /// The delete policies have been followed since it ended.
    pub is_cleared: bool,
}

impl Sequence {
    pub fn new(event: HookEvent, request: &str, revision: u64) -> Self {
        let request = request.to_owned();
        Self { event, request, revision, succeeded: Vec::new(), started: None, ending: None, is_cleared: false }
    }

    /// When the hook that is running has had its time.
    pub fn deadline(&self, timeout: Duration) -> Option<Timestamp> {
        let (_, since) = self.started.as_ref().filter(|_| self.ending.is_none())?;
        Timestamp::from_second(since + 1).ok()?.checked_add(timeout).ok()
    }
}
