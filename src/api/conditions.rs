//! The conditions that releases and sets have in common.

use std::ops::Deref;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::masked::Masked;
use super::reason::Reason;

const MAX_MESSAGE_BYTES: usize = 8192;

// Ready comes first. They can be changed only with masked text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Conditions(Vec<Condition>);

/// The generation that a change to a condition is about, and when it is made.
#[derive(Clone, Copy)]
pub struct Observation {
    pub generation: Option<i64>,
    pub time: Timestamp,
}

impl Conditions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn find(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == kind)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.find(kind).is_some_and(|condition| condition.status == "True")
    }

    /// Sets Ready, Reconciling and Stalled, as kstatus defines them.
    pub fn set_readiness(&mut self, reason: Reason, message: &Masked, at: Observation) {
        let is_ready = (reason != Reason::Suspended).then_some(reason.is_ready());
        self.set("Ready", is_ready, reason, message, at);
        let nothing = Masked::default();
        let is_reconciling = is_ready == Some(false) && !reason.is_stall();
        for (kind, is_true) in [("Reconciling", is_reconciling), ("Stalled", reason.is_stall())] {
            self.set(kind, Some(is_true), reason, if is_true { message } else { &nothing }, at);
        }
    }

    /// The condition Watching is there only while it is false. `failures` says which watches fail, and why.
    pub fn set_watching(&mut self, failures: Option<&Masked>, at: Observation) {
        match failures {
            Some(message) => self.set("Watching", Some(false), Reason::WatchFailed, message, at),
            None => self.0.retain(|condition| condition.type_ != "Watching"),
        }
    }

    pub fn set(&mut self, kind: &'static str, value: Option<bool>, reason: Reason, message: &Masked, at: Observation) {
        let value = value.map_or("Unknown", |value| if value { "True" } else { "False" });
        let mut condition = Condition {
            type_: kind.to_owned(),
            status: value.to_owned(),
            reason: reason.to_string(),
            message: message.shortened(MAX_MESSAGE_BYTES).to_string(),
            observed_generation: at.generation,
            last_transition_time: time(at.time.as_second()),
        };
        match self.0.iter_mut().find(|old| old.type_ == kind) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time.clone();
                }
                *old = condition;
            }
            None => self.0.insert(if kind == "Ready" { 0 } else { self.0.len() }, condition),
        }
    }
}

impl Deref for Conditions {
    type Target = [Condition];

    fn deref(&self) -> &[Condition] {
        &self.0
    }
}

/// Whole seconds since 1970, which is all that the API server keeps.
pub fn time(seconds: i64) -> Time {
    Time(Timestamp::from_second(seconds).unwrap_or_default())
}
