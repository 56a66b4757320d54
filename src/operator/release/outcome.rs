//! Whether the current revision is healthy, has failed or still has time. It is pure.

use std::time::Duration;

use tokio::time::Instant;

use crate::api::Reason::{self, ApiUnavailable, DependencyNotReady, PruneHeld, SourceFailed, StateFailed};
use crate::operator::report::NotReady;
use crate::state::Outcome;

/// How long past its deadline a revision waits for its health rules to answer on what was read by then.
const TIME_FOR_RULES: Duration = Duration::from_secs(30);

/// The times that the outcome depends on. They are not stored, so a restart of the operator begins them again.
#[derive(Clone, Copy)]
pub struct Clock {
    /// When the revision's time to become healthy began.
    pub started: Instant,
    /// Since when a revision that was healthy has not been.
    unhealthy_since: Option<Instant>,
    /// The process's total of stalls, as far as it has been allowed for.
    stalled: Option<Duration>,
}

pub struct Situation<'a> {
    pub outcome: &'a Outcome,
    /// Since the revision was made.
    pub age: Duration,
    pub timeout: Duration,
    /// A health rule has yet to answer on something that was read.
    pub awaits_rules: bool,
    pub now: Instant,
}

impl Clock {
    pub fn new(now: Instant) -> Self {
        Self { started: now, unhealthy_since: None, stalled: None }
    }

    /// Time in which the operator or the API server stood still does not count. `stalled` is the total of it.
    pub fn allow_for(&mut self, stalled: Duration, now: Instant) {
        let lost = stalled.saturating_sub(self.stalled.replace(stalled).unwrap_or(stalled));
        self.started = (self.started + lost).min(now);
        self.unhealthy_since = self.unhealthy_since.map(|since| (since + lost).min(now));
    }

    /// When the outcome, or the words for it, change by themselves.
    pub fn deadline(&self, outcome: &Outcome, timeout: Duration) -> Option<Instant> {
        match outcome {
            Outcome::Pending => Some(self.started + timeout),
            Outcome::Healthy => self.unhealthy_since.map(|since| since + timeout),
            Outcome::Failed(_) => None,
        }
    }

    /// The revision's outcome, given how far its rollout got, and that result in words that match.
    pub fn conclude(&mut self, situation: &Situation, result: Result<(), NotReady>) -> (Outcome, Result<(), NotReady>) {
        let Situation { outcome, age, timeout, awaits_rules, now } = *situation;
        let Err(obstacle) = result else {
            self.unhealthy_since = None;
            return (Outcome::Healthy, Ok(()));
        };
        let late = match obstacle.reason {
            Reason::Progressing => {
                let timeout = humantime::format_duration(timeout);
                NotReady::new(Reason::HealthTimeout, format!("not healthy after {timeout}: {}", obstacle.message))
            }
            _ => obstacle.clone(),
        };
        let said = match (outcome, obstacle.reason) {
            // Scaling and repairs pass through this state too, so it is no warning until it has lasted.
            (Outcome::Healthy, Reason::Progressing) => {
                let since = *self.unhealthy_since.get_or_insert(now);
                if now < since + timeout { obstacle } else { NotReady { reason: Reason::Unhealthy, ..obstacle } }
            }
            (Outcome::Healthy, _) => obstacle,
            // It failed early, and only looks as if it were on its way again.
            (Outcome::Failed(why), Reason::Progressing) if age < timeout => {
                NotReady::new(Reason::HealthCheckFailed, why)
            }
            (Outcome::Failed(_), _) => late,
            // An outage, or a wait for a person, says nothing about the revision.
            (
                Outcome::Pending,
                ApiUnavailable | StateFailed | PruneHeld | SourceFailed | DependencyNotReady | Reason::SignatureInvalid,
            ) => {
                self.started = now;
                obstacle
            }
            (Outcome::Pending, reason) if reason != Reason::HealthCheckFailed && now < self.started + timeout => {
                obstacle
            }
            (Outcome::Pending, Reason::Progressing)
                if awaits_rules && now < self.started + timeout + TIME_FOR_RULES =>
            {
                obstacle
            }
            (Outcome::Pending, _) => return (Outcome::Failed(late.message.clone()), Err(late)),
        };
        (outcome.clone(), Err(said))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::api::Reason::*;

    const TIMEOUT: Duration = Duration::from_secs(60);

    /// Plays what the rollout met at each second, with `Healthy` for no obstacle. Returns each outcome and reason.
    fn play(steps: &[(u64, Reason)]) -> Vec<(&'static str, Reason)> {
        let start = Instant::now();
        let mut clock = Clock::new(start);
        let mut outcome = Outcome::Pending;
        let mut seen = Vec::new();
        for (second, reason) in steps {
            let age = Duration::from_secs(*second);
            let result = if *reason == Healthy { Ok(()) } else { Err(NotReady::new(*reason, "")) };
            let said;
            (outcome, said) = clock.conclude(
                &Situation { outcome: &outcome, age, timeout: TIMEOUT, awaits_rules: false, now: start + age },
                result,
            );
            let name = match outcome {
                Outcome::Pending => "pending",
                Outcome::Healthy => "healthy",
                Outcome::Failed(_) => "failed",
            };
            seen.push((name, said.err().map_or(Healthy, |said| said.reason)));
        }
        seen
    }

    #[test]
    fn a_revision_fails_at_its_deadline_or_when_an_object_has_failed_for_good() {
        for (steps, expected) in [
            (&[(59, Progressing)][..], ("pending", Progressing)),
            (&[(60, Progressing)], ("failed", HealthTimeout)),
            (&[(60, Invalid)], ("failed", Invalid)),
            (&[(1, HealthCheckFailed)], ("failed", HealthCheckFailed)),
            (&[(1, HealthCheckFailed), (2, Progressing)], ("failed", HealthCheckFailed)),
            (&[(60, Progressing), (70, Healthy)], ("healthy", Healthy)),
            (&[(50, ApiUnavailable), (100, Progressing)], ("pending", Progressing)),
            (&[(1, Healthy), (100, Progressing), (159, Progressing)], ("healthy", Progressing)),
            (&[(1, Healthy), (100, Progressing), (160, Progressing)], ("healthy", Unhealthy)),
        ] {
            assert_eq!(play(steps).last(), Some(&expected), "{steps:?}");
        }
    }

    #[test]
    fn a_revision_waits_a_little_past_its_deadline_for_its_health_rules() {
        let start = Instant::now();
        for (age, is_pending) in [(TIMEOUT, true), (TIMEOUT + TIME_FOR_RULES, false)] {
            let outcome = &Outcome::Pending;
            let situation = Situation { outcome, age, timeout: TIMEOUT, awaits_rules: true, now: start + age };
            let (outcome, _) = Clock::new(start).conclude(&situation, Err(NotReady::new(Progressing, "")));
            assert_eq!(outcome == Outcome::Pending, is_pending);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_healthy_revision_never_fails_an_outage_fails_none_and_an_obstacle_is_never_ready(
            gaps in prop::collection::vec(
                (0..50_u64, prop::sample::select(&[Healthy, Progressing, Invalid, HealthCheckFailed, ApiUnavailable][..])),
                1..12,
            ),
        ) {
            let mut second = 0;
            let steps: Vec<_> = gaps.iter().map(|(gap, reason)| { second += gap; (second, *reason) }).collect();
            let mut before = "pending";
            for ((_, met), (outcome, said)) in steps.iter().zip(play(&steps)) {
                prop_assert_eq!(said == Healthy, *met == Healthy);
                prop_assert!(before != "healthy" || outcome == "healthy");
                prop_assert!(*met != ApiUnavailable || outcome == before);
                prop_assert!(before != "failed" || outcome != "pending");
                before = outcome;
            }
        }
    }
}
