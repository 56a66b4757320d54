//! The conditions that releases and sets have in common.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use super::problem::Reason;
use crate::cluster::shortened;

/// In bytes.
const LONGEST_MESSAGE: usize = 8192;

/// A status's conditions, and the generation that changes to them are about.
pub struct Conditions<'a>(pub &'a mut Vec<Condition>, pub Option<i64>);

impl Conditions<'_> {
    pub fn set_readiness(&mut self, reason: Reason, message: &str) {
        let is_ready = (reason != Reason::Suspended).then_some(matches!(reason, Reason::Healthy | Reason::Applied));
        self.set("Ready", is_ready, reason, message);
        for (kind, is_true) in
            [("Reconciling", is_ready == Some(false) && !reason.is_stall()), ("Stalled", reason.is_stall())]
        {
            self.set(kind, Some(is_true), reason, if is_true { message } else { "" });
        }
    }

    pub fn set(&mut self, kind: &str, value: Option<bool>, reason: Reason, message: &str) {
        let value = value.map_or("Unknown", |value| if value { "True" } else { "False" });
        let mut condition = Condition {
            type_: kind.to_owned(),
            status: value.to_owned(),
            reason: reason.to_string(),
            message: shortened(message, LONGEST_MESSAGE),
            observed_generation: self.1,
            last_transition_time: time(Timestamp::now().as_second()),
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

pub fn time(seconds: i64) -> Time {
    Time(Timestamp::from_second(seconds).unwrap_or_default())
}
