//! When the inputs are checked next, and how. It is pure.

use std::time::Duration;

use tokio::time::Instant;

use super::churn::Debounce;
use crate::operator::report::NotReady;
use crate::operator::runtime::Retry;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// Reads everything again, with today's rights.
    Full,
    /// Asks only the servers, and costs no request to the API server.
    Poll,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Due {
    #[default]
    Full,
    Poll(Instant),
    /// Every input is in the cluster, so a watch will say.
    Nothing,
}

#[derive(Default)]
pub struct Schedule {
    due: Due,
    debounce: Debounce,
    retry: Retry,
    /// What servers told other releases before this is no answer: there was a request, a push or a failure.
    doubted: Option<Instant>,
    /// When something in the cluster last changed.
    invalidated: Option<Instant>,
}

impl Schedule {
    /// For a spec or a request that has not been checked yet.
    pub fn new(now: Instant) -> Self {
        Self { doubted: Some(now), ..Self::default() }
    }

    /// Something in the cluster has changed.
    pub fn invalidate(&mut self, now: Instant) {
        self.invalidated = Some(now);
        self.due = Due::Full;
        self.retry.hurry();
    }

    pub fn pushed(&mut self, time: Instant) {
        self.doubted = self.doubted.max(Some(time));
        if let Due::Poll(_) = self.due {
            self.due = Due::Poll(time);
        }
        self.retry.hurry();
    }

    pub fn is_stale(&self) -> bool {
        self.due == Due::Full
    }

    pub fn failure(&self) -> Option<&NotReady> {
        self.retry.failure()
    }

    /// The time that the next check waits for, if it waits for one.
    pub fn timer(&self) -> Option<Instant> {
        match self.due {
            Due::Full => self.debounce.not_before().max(self.retry.timer()),
            Due::Poll(time) => Some(time).max(self.retry.timer()),
            Due::Nothing => None,
        }
    }

    /// The check to start now, if one is due.
    pub fn start(&mut self, now: Instant) -> Option<Check> {
        if self.timer().is_some_and(|time| now < time) {
            return None;
        }
        match self.due {
            Due::Full => {
                self.debounce.taken_up(now);
                Some(Check::Full)
            }
            Due::Poll(_) => Some(Check::Poll),
            Due::Nothing => None,
        }
    }

    /// The oldest answer of a server, to whichever release, that a check may use.
    pub fn accepts_since(&self, interval: Duration, now: Instant) -> Instant {
        self.doubted.max(now.checked_sub(interval)).unwrap_or(now)
    }

    /// The same for a read from the cluster, so that a full check has today's rights.
    pub fn accepts_reads_since(&self, interval: Duration, now: Instant) -> Instant {
        let since = self.accepts_since(interval, now);
        self.invalidated.map_or(since, |invalidated| invalidated.max(since))
    }

    /// `interval` is `None` if nothing needs polling. `answered` is when the oldest answer that was used was asked for.
    pub fn succeeded(&mut self, interval: Option<Duration>, answered: Instant, now: Instant) {
        self.retry = Retry::default();
        // Counting from the answer, and not from now, brings the releases that share it into step.
        self.due = interval.map_or(Due::Nothing, |interval| Due::Poll((answered + interval).max(now + interval / 2)));
    }

    /// The next attempt is of the same kind.
    pub fn failed(&mut self, cause: NotReady, now: Instant) {
        let _ = self.retry.record::<()>(Err(cause), now);
        self.doubted = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::api::Reason;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_poll_comes_after_the_interval_or_a_push_and_a_change_in_the_cluster_at_once() {
        let now = Instant::now();
        let checked = |interval| {
            let mut schedule = Schedule::new(now);
            assert_eq!(schedule.start(now), Some(Check::Full));
            schedule.succeeded(interval, now, now);
            schedule
        };
        assert_eq!(checked(None).start(now + MINUTE), None);
        assert_eq!(checked(Some(MINUTE)).start(now + MINUTE / 2), None);
        assert_eq!(checked(Some(MINUTE)).start(now + MINUTE), Some(Check::Poll));

        let mut schedule = checked(Some(MINUTE));
        let later = now + MINUTE / 2;
        schedule.pushed(later);
        assert_eq!((schedule.start(later), schedule.accepts_since(MINUTE, later)), (Some(Check::Poll), later));
        schedule.invalidate(now + MINUTE);
        assert_eq!(schedule.start(now + MINUTE), Some(Check::Full));
        assert_eq!(schedule.accepts_reads_since(MINUTE, now + MINUTE), now + MINUTE);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_happens_a_check_is_due_by_its_timer_and_a_change_is_never_answered_by_a_poll(
            events in prop::collection::vec((0..4, 0..5000_u64), 1..40),
        ) {
            let mut now = Instant::now();
            let mut schedule = Schedule::new(now);
            let mut has_change = true;
            for (event, milliseconds) in events {
                now += Duration::from_millis(milliseconds);
                match event {
                    0 => {
                        schedule.invalidate(now);
                        has_change = true;
                    }
                    1 => schedule.pushed(now),
                    _ => {
                        let due = schedule.timer().unwrap_or(now).max(now);
                        prop_assert!(due <= now + MINUTE);
                        now = due;
                        prop_assert_eq!(schedule.start(now), Some(if has_change { Check::Full } else { Check::Poll }));
                        if event == 2 {
                            schedule.succeeded(Some(MINUTE), now, now);
                            has_change = false;
                        } else {
                            schedule.failed(NotReady::new(Reason::SourceFailed, ""), now);
                            prop_assert_eq!(schedule.start(now), None, "a failure is not tried again at once");
                        }
                    }
                }
            }
        }
    }
}
