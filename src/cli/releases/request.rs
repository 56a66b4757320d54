//! Waits for the operator to act on a request.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::style::{PLAIN, paint};
use super::{output, progress};
use crate::view::target::Target;
use crate::yaml::{Diagnostic, Result};

pub const POLL: Duration = Duration::from_millis(200);
/// Until then the status may only be older than the request.
const USUAL_DELAY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[group(skip)]
pub struct Wait {
    /// Whether to wait for the result, and exit 1 if that is a failure
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, default_missing_value = "true")]
    #[arg(require_equals = true, action = clap::ArgAction::Set)]
    pub wait: bool,

    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
}

/// Reads it again and again until the operator has acted on a request.
pub fn until(
    on: &Connection,
    target: &mut Target,
    timeout: Duration,
    has_acted: impl Fn(&Target) -> bool,
) -> Result<()> {
    let start = Instant::now();
    let mut waiting = progress::Waiting::new(None);
    loop {
        on.wait(target.refresh(&on.client))?;
        if has_acted(target) {
            return Ok(());
        }
        if start.elapsed() > timeout {
            let waited = humantime::format_duration(timeout);
            return Err(failure(target, format!("the operator has not acted on it within {waited}")));
        }
        if start.elapsed() > USUAL_DELAY {
            waiting.say(obstacle(target));
        }
        std::thread::sleep(POLL);
    }
}

fn obstacle(target: &Target) -> String {
    match target.condition("Ready").filter(|ready| ready.status != "True") {
        Some(ready) => format!("waiting for the operator, which reports {}: {}", ready.reason, ready.message),
        None => "waiting for the operator".to_owned(),
    }
}

/// An error, with what the operator says as a note.
pub fn failure(target: &Target, message: String) -> Diagnostic {
    let error = Diagnostic::error(message);
    match target.condition("Ready") {
        Some(ready) => error.note(&ready.message),
        None => error,
    }
}

pub fn report(text: impl std::fmt::Display) -> Result<ExitCode> {
    output::print(paint(PLAIN, text) + "\n").map(|()| ExitCode::SUCCESS)
}
