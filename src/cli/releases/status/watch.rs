//! Follows a rollout to its end.

use std::time::{Duration, Instant};

use crate::cli::releases::connection::Connection;
use crate::cli::releases::progress;
use crate::cli::releases::request::POLL;
use crate::view::status;
use crate::view::target::Target;
use crate::yaml::{Diagnostic, Result};

/// The API server may be restarting, so only this many failed reads in a row end the watch.
const MAX_FAILED_READS: u32 = 25;

/// Returns once `is_done`, and fails if the rollout does, or takes too long.
pub fn follow(
    on: &Connection,
    target: &mut Target,
    timeout: Duration,
    is_done: impl Fn(&Target) -> bool,
) -> Result<()> {
    let start = Instant::now();
    let mut waiting = progress::Waiting::new(Some(0));
    let mut next_count = start;
    let mut failed_reads = 0;
    while !is_done(target) {
        let news = match target.condition("Ready").filter(|_| target.is_observed()) {
            Some(ready) => format!("{}: {}", ready.reason, ready.message),
            None => "waiting for the operator".to_owned(),
        };
        if target.is("Stalled") || (target.is_suspended() && target.is_observed()) {
            return Err(Diagnostic::error(format!("the {} has stopped: {news}", target.title())));
        }
        if start.elapsed() > timeout {
            let timeout = humantime::format_duration(timeout);
            return Err(Diagnostic::error(format!("the {} is not Ready after {timeout}: {news}", target.title())));
        }
        waiting.say(news);
        let bar = &waiting.bar;
        if !bar.is_hidden() && Instant::now() >= next_count {
            let counting = Instant::now();
            let count = on.wait(status::ready_count(&on.client, target));
            bar.set_length(count.total);
            bar.set_position(count.ready);
            // A large release is counted less often.
            next_count = Instant::now() + (counting.elapsed() * 4).max(POLL * 2);
        }
        std::thread::sleep(POLL);
        match on.wait(target.refresh(&on.client)) {
            Ok(()) => failed_reads = 0,
            Err(error) if failed_reads == MAX_FAILED_READS => return Err(error),
            Err(_) => failed_reads += 1,
        }
    }
    Ok(())
}
