//! Follows a rollout to its end.

use std::time::{Duration, Instant};

use super::objects::{self, Verdict};
use crate::cli::output;
use crate::cli::releases::connection::Connection;
use crate::cli::releases::style::{self, PLAIN, paint};
use crate::cli::releases::target::{POLL, Target};
use crate::yaml::{Diagnostic, Result};

/// The API server may be restarting, so only this many failed reads in a row end the watch.
const MOST_FAILED_READS: u32 = 25;

/// Returns once `is_done`, and fails if the rollout does, or takes too long.
pub fn follow(
    on: &Connection,
    target: &mut Target,
    timeout: Duration,
    is_done: impl Fn(&Target) -> bool,
) -> Result<()> {
    let (start, bar) = (Instant::now(), style::progress("", Some(0)));
    let (mut said, mut next_count, mut failed_reads) = (String::new(), start, 0);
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
        if bar.is_hidden() && news != said {
            output::remark(paint(PLAIN, &news));
        }
        if !bar.is_hidden() && Instant::now() >= next_count {
            let counting = Instant::now();
            let (done, total) = count(on, target);
            bar.set_length(total);
            bar.set_position(done);
            // A large release is counted less often.
            next_count = Instant::now() + (counting.elapsed() * 4).max(POLL * 2);
        }
        bar.set_message(paint(PLAIN, &news));
        said = news;
        std::thread::sleep(POLL);
        match target.refresh(on) {
            Err(error) if failed_reads == MOST_FAILED_READS => return Err(error),
            result => failed_reads = result.map_or(failed_reads + 1, |()| 0),
        }
    }
    Ok(())
}

/// How many objects or namespaces are ready, and how many there are.
fn count(on: &Connection, target: &Target) -> (u64, u64) {
    match target {
        Target::Set(set) => {
            set.status.as_ref().map_or((0, 0), |own| (own.ready.unsigned_abs(), own.namespaces.unsigned_abs()))
        }
        Target::Release(release) => {
            let objects = objects::read(on, release).unwrap_or_default();
            let total = release.status.as_ref().and_then(|status| status.objects).unwrap_or(0).unsigned_abs();
            ((objects.iter().filter(|object| object.health == Verdict::Healthy).count() as u64).min(total), total)
        }
    }
}
