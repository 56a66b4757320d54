//! Keeps a ConfigMap or Secret that will not hold still from restarting workloads without end.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::api::{Reason, annotation};
use crate::apply::Digest;
use crate::k8s::ObjectId;
use crate::operator::report::{MAX_NAMED, NotReady};
use crate::wording::abridged;

const PROMPT_CHANGES: u32 = 4;
const QUICK_SUCCESSION: Duration = Duration::from_secs(2);
const DEBOUNCE: Duration = Duration::from_secs(1);

/// How many returns to an earlier render, within this long, mean that two writers fight.
const MAX_RETURNS: usize = 4;
const MEMORY: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 16;
const MIN_CALM: Duration = Duration::from_secs(30);

/// The first few changes take effect at once, and further ones in quick succession once a second.
#[derive(Default)]
pub struct Debounce {
    /// How many changes were taken up in quick succession, and when the last was.
    streak: Option<(u32, Instant)>,
}

impl Debounce {
    pub fn not_before(&self) -> Option<Instant> {
        self.streak.filter(|(count, _)| *count >= PROMPT_CHANGES).map(|(_, last)| last + DEBOUNCE)
    }

    pub fn taken_up(&mut self, now: Instant) {
        let streak = self.streak.filter(|(_, last)| now - *last < QUICK_SUCCESSION);
        self.streak = Some((streak.map_or(1, |(count, _)| count.saturating_add(1)), now));
    }
}

/// If the objects keep returning to what they were, nothing is applied until that has stopped.
#[derive(Default)]
pub struct Flapping {
    /// Each result that differed from the one before, oldest first.
    results: VecDeque<(Digest, Instant)>,
    /// What changed last.
    pub culprits: Vec<ObjectId>,
}

impl Flapping {
    pub fn record(&mut self, digest: Digest, now: Instant) {
        if self.ends().is_some_and(|end| end <= now) {
            self.results.clear();
        }
        if self.results.back().is_none_or(|(last, _)| *last != digest) {
            self.results.retain(|(_, time)| now - *time < MEMORY);
            self.results.drain(..self.results.len().saturating_sub(MAX_REMEMBERED));
            self.results.reserve_exact(1);
            self.results.push_back((digest, now));
        }
    }

    /// If it flaps, when that will count as over unless the result changes again.
    pub fn ends(&self) -> Option<Instant> {
        let results = self.results.iter().enumerate();
        let returns = results.filter(|(index, (digest, _))| self.results.range(..*index).any(|(old, _)| old == digest));
        let times: Vec<_> = returns.map(|(_, (_, time))| *time).collect();
        let slowest_round = times.windows(2).map(|pair| pair[1] - pair[0]).max()?;
        let (_, last) = self.results.back().filter(|_| times.len() >= MAX_RETURNS)?;
        Some(*last + (slowest_round * 2).max(MIN_CALM))
    }

    pub fn check(&self, now: Instant) -> Result<(), NotReady> {
        if self.ends().is_none_or(|end| end <= now) {
            return Ok(());
        }
        let message = format!(
            "the render keeps flipping back and forth with {}, as when two writers fight; nothing more is applied until \
             that has stopped for a while, or the annotation {} is changed",
            abridged(&self.culprits, MAX_NAMED, ", "),
            annotation::RECONCILE,
        );
        Err(NotReady::new(Reason::InputsFlapping, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Key;

    /// How long after the last of these results, which come `gap` seconds apart, the flapping ends.
    fn calm_needed(results: &str, gap: u64) -> Option<u64> {
        let mut flapping = Flapping::default();
        let mut now = Instant::now();
        for letter in results.bytes() {
            now += Duration::from_secs(gap);
            flapping.record(Digest::of(&Key::new("test"), [[letter]]), now);
        }
        flapping.ends().map(|end| (end - now).as_secs())
    }

    #[test]
    fn only_repeated_returns_are_a_fight_and_slow_ones_need_a_longer_calm() {
        assert_eq!(calm_needed("abcdefghijk", 1), None);
        assert_eq!(calm_needed("aaaaaaaa", 1), None);
        assert_eq!(calm_needed("ababa", 1), None);
        assert_eq!(calm_needed("ababab", 1), Some(30));
        assert_eq!(calm_needed("ababab", 60), Some(120));
        assert_eq!(calm_needed("abababab", 3600), None);
    }

    #[test]
    fn a_burst_is_slowed_until_it_has_passed() {
        let mut debounce = Debounce::default();
        let now = Instant::now();
        for _ in 1..PROMPT_CHANGES {
            debounce.taken_up(now);
        }
        assert_eq!(debounce.not_before(), None);
        debounce.taken_up(now);
        assert_eq!(debounce.not_before(), Some(now + DEBOUNCE));
        debounce.taken_up(now + QUICK_SUCCESSION);
        assert_eq!(debounce.not_before(), None);
    }
}
