//! What a check of a signature comes to. Times are seconds since 1970.

use std::time::{Duration, UNIX_EPOCH};

use crate::yaml::Diagnostic;

/// The end of a verdict whose key does not expire.
pub const NEVER: u64 = u64::MAX;

pub enum Failure {
    /// The signatures could not be had, so nothing is known about them.
    Unavailable(Diagnostic),
    Invalid(Diagnostic),
}

pub fn invalid(cause: impl Into<String>) -> Failure {
    Failure::Invalid(Diagnostic::error(cause))
}

/// A time in a message.
pub fn date(seconds: u64) -> String {
    const LAST_OF_9999: u64 = 253_402_300_799;
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds.min(LAST_OF_9999))).to_string()
}
