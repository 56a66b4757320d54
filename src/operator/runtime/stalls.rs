//! How long this process has been frozen or cut off from the API server, which the gaps between its lease renewals show.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::locked;

/// A renewal may be this late on a machine that is merely busy.
const MAX_LATENESS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Stalls(Mutex<Option<Renewal>>);

#[derive(Clone, Copy)]
struct Renewal {
    time: Instant,
    period: Duration,
    /// The total until then.
    stalled: Duration,
}

impl Stalls {
    /// `period` is the time until the next renewal.
    pub fn renewed(&self, period: Duration, now: Instant) {
        let stalled = self.total(now);
        *locked(&self.0) = Some(Renewal { time: now, period, stalled });
    }

    /// It only grows. Nobody knows when in a gap its stall began, so the whole gap counts.
    pub fn total(&self, now: Instant) -> Duration {
        let Some(Renewal { time, period, stalled }) = *locked(&self.0) else { return Duration::ZERO };
        let gap = now.saturating_duration_since(time);
        if gap > period + MAX_LATENESS { stalled + gap } else { stalled }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_counts_while_it_lasts_and_once_after_it() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let stalls = Stalls::default();
        let mut seen = Vec::new();
        for second in [0, 3, 7, 15, 18] {
            seen.push(stalls.total(at(second)).as_secs());
            stalls.renewed(Duration::from_secs(3), at(second));
        }
        assert_eq!(seen, [0, 0, 0, 8, 8]);
    }
}
