//! Keeps a ConfigMap or Secret that will not hold still from restarting workloads without end.
//!
//! The first few changes take effect at once, and further ones in quick succession once a second. If the render keeps
//! returning to what it was, two writers are fighting, and nothing is applied until they stop.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::Digest;

const PROMPT_CHANGES: u32 = 4;
const QUICK_SUCCESSION: Duration = Duration::from_secs(2);
const DEBOUNCE: Duration = Duration::from_secs(1);

/// How many returns to an earlier render, within this long, mean a fight.
const MOST_RETURNS: usize = 4;
const MEMORY: Duration = Duration::from_secs(600);
const MOST_REMEMBERED: usize = 16;
const SHORTEST_CALM: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Churn {
    /// How many renders changed inputs have started in quick succession, and when the last began.
    started: Option<(u32, Instant)>,
    /// Each render that differed from the one before, oldest first.
    renders: VecDeque<(Digest, Instant)>,
}

impl Churn {
    /// The earliest time for the next render.
    pub fn not_before(&self) -> Option<Instant> {
        self.started.filter(|(count, _)| *count >= PROMPT_CHANGES).map(|(_, last)| last + DEBOUNCE)
    }

    pub fn starting(&mut self, now: Instant) {
        let streak = self.started.filter(|(_, last)| now - *last < QUICK_SUCCESSION);
        self.started = Some((streak.map_or(1, |(count, _)| count.saturating_add(1)), now));
    }

    pub fn rendered(&mut self, digest: Digest, now: Instant) {
        if self.renders.back().is_none_or(|(last, _)| *last != digest) {
            self.renders.retain(|(_, time)| now - *time < MEMORY);
            self.renders.drain(..self.renders.len().saturating_sub(MOST_REMEMBERED));
            self.renders.push_back((digest, now));
        }
    }

    /// If there is a fight, when it will count as over unless the render changes again.
    pub fn fight_ends(&self) -> Option<Instant> {
        let renders = self.renders.iter().enumerate();
        let returns = renders.filter(|(index, (digest, _))| self.renders.range(..*index).any(|(old, _)| old == digest));
        let times: Vec<_> = returns.map(|(_, (_, time))| *time).collect();
        let slowest_round = times.windows(2).map(|pair| pair[1] - pair[0]).max()?;
        let (_, last) = self.renders.back().filter(|_| times.len() >= MOST_RETURNS)?;
        Some(*last + (slowest_round * 2).max(SHORTEST_CALM))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Key;

    /// How long after the last of these renders, which come `gap` seconds apart, a fight ends.
    fn calm_needed(renders: &str, gap: u64) -> Option<u64> {
        let (mut churn, mut now) = (Churn::default(), Instant::now());
        for letter in renders.bytes() {
            now += Duration::from_secs(gap);
            churn.rendered(Digest::of(&Key::new("test"), [[letter]]), now);
        }
        churn.fight_ends().map(|end| (end - now).as_secs())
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
        let (mut churn, now) = (Churn::default(), Instant::now());
        (1..PROMPT_CHANGES).for_each(|_| churn.starting(now));
        assert_eq!(churn.not_before(), None);
        churn.starting(now);
        assert_eq!(churn.not_before(), Some(now + DEBOUNCE));
        churn.starting(now + QUICK_SUCCESSION);
        assert_eq!(churn.not_before(), None);
    }
}
