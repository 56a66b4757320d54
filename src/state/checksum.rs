//! Which config a workload runs on, and when its checksum must change.
//!
//! A checksum is written only to restart pods that run on other config than they should. So it is not a function of
//! the config alone: what the pods were started with counts too.

use serde::{Deserialize, Serialize};

use crate::apply::Digest;
use crate::engine::{self, ConfigUse, Key, checksum_of};

/// What a pod that started now would get through one use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Content(engine::Digest),
    Missing,
    /// It does not count, or may not be read.
    Unknown,
}

/// In the order of the uses.
pub type Readings = [(ConfigUse, Reading)];

/// What the pods got through one use. It is part of a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Given {
    Content(Digest),
    /// They started without it, since it is optional.
    Nothing,
    /// They cannot start until it arrives, or it has never been read.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunsOn {
    /// What the pod template has.
    checksum: Option<String>,
    given: Vec<(ConfigUse, Given)>,
    /// What it ran on before it last read other things. A rollback can return to those very pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before: Option<Box<RunsOn>>,
}

fn given(used: &ConfigUse, reading: Reading, key: &Key) -> Given {
    match reading {
        Reading::Content(content) => Given::Content(Digest::of(key, [content])),
        Reading::Missing if used.is_optional => Given::Nothing,
        Reading::Missing | Reading::Unknown => Given::Unknown,
    }
}

/// The checksum that `trel render` gives a workload.
fn plain_checksum(now: &Readings, key: &Key) -> Option<String> {
    let contents = now.iter().filter_map(|(_, reading)| match reading {
        Reading::Content(content) => Some(*content),
        Reading::Missing | Reading::Unknown => None,
    });
    checksum_of(contents, key).map(|checksum| checksum.to_string())
}

fn can_start(now: &Readings) -> bool {
    now.iter().all(|(used, reading)| used.is_optional || *reading != Reading::Missing)
}

impl RunsOn {
    /// For a workload that is about to be created.
    pub fn new(now: &Readings, key: &Key) -> Self {
        Self::found(plain_checksum(now, key), now, key)
    }

    /// For a workload that exists with this checksum, and is taken to run on the config as it is.
    pub fn found(checksum: Option<String>, now: &Readings, key: &Key) -> Self {
        let given = now.iter().map(|(used, reading)| (used.clone(), given(used, *reading, key)));
        Self { checksum, given: given.collect(), before: None }
    }

    /// Whether a workload that the first release stamped is behind its config. That release remembered nothing but the
    /// checksum, and `now` must be read as it read it.
    pub fn is_behind(checksum: Option<&str>, now: &Readings, key: &Key) -> bool {
        let has_only_arrived = checksum.is_none()
            && now.iter().all(|(used, reading)| !used.is_optional || !matches!(reading, Reading::Content(_)));
        let plain = plain_checksum(now, key);
        can_start(now) && !has_only_arrived && plain.is_some() && plain.as_deref() != checksum
    }

    /// For a workload that runs on config which is no longer there to be read.
    pub fn behind(checksum: Option<String>, now: &Readings) -> Self {
        let given = now.iter().map(|(used, reading)| match reading {
            Reading::Unknown => (used.clone(), Given::Unknown),
            _ => (used.clone(), Given::Content(Digest::default())),
        });
        Self { checksum, given: given.collect(), before: None }
    }

    pub fn checksum(&self) -> Option<&str> {
        self.checksum.as_deref()
    }

    pub fn uses(&self) -> impl Iterator<Item = &ConfigUse> {
        self.given.iter().map(|(used, _)| used)
    }

    /// What the workload reads as it did before, with other content.
    pub fn changed_since<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a ConfigUse> {
        let has_changed = |(used, new): &&(ConfigUse, Given)| {
            let old = before.given.iter().find(|(old, _)| old == used).map(|(_, old)| old);
            old.is_some_and(|old| old != new && *old != Given::Unknown && *new != Given::Unknown)
        };
        self.given.iter().filter(has_changed).map(|(used, _)| used)
    }

    /// What the workload runs on once it has the checksum that this config calls for.
    pub fn next(&self, now: &Readings, key: &Key) -> Self {
        if !self.reads_the_same(now) {
            let next = match self.before.as_deref().filter(|before| before.reads_the_same(now)) {
                Some(before) => before.next(now, key),
                // Its pod template changes anyway.
                None => Self::found(
                    plain_checksum(now, key).or(self.checksum.clone().filter(|_| !now.is_empty())),
                    now,
                    key,
                ),
            };
            return Self { before: Some(Box::new(Self { before: None, ..self.clone() })), ..next };
        }
        let pairs = || self.given.iter().zip(now).map(|((used, old), (_, new))| (used, *old, given(used, *new, key)));
        let has_changed = pairs().any(|(_, old, new)| old != new && old != Given::Unknown && new != Given::Unknown);
        // New pods could not start, and the old ones still have their values.
        if has_changed && can_start(now) {
            return Self::found(Some(self.another_checksum(now, key)), now, key);
        }
        let given = pairs().map(|(used, old, new)| (used.clone(), if old == Given::Unknown { new } else { old }));
        Self { checksum: self.checksum.clone(), given: given.collect(), before: self.before.clone() }
    }

    fn reads_the_same(&self, now: &Readings) -> bool {
        self.uses().eq(now.iter().map(|(used, _)| used))
    }

    /// The plain one, unless there is none or the pod template has it already.
    fn another_checksum(&self, now: &Readings, key: &Key) -> String {
        let plain = plain_checksum(now, key).filter(|plain| self.checksum() != Some(plain));
        plain.unwrap_or_else(|| key.subkey("restart").digest(self.checksum()).to_string())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn key() -> Key {
        Key::new("test")
    }

    /// One character for each use: a letter is content, `-` is missing and `?` unknown. Uses after a `|` are optional.
    fn readings(text: &str) -> Vec<(ConfigUse, Reading)> {
        let required = text.find('|').unwrap_or(text.len());
        let read = |(index, character): (usize, char)| {
            let name = index.to_string();
            let reading = match character {
                '-' => Reading::Missing,
                '?' => Reading::Unknown,
                letter => Reading::Content(key().digest([&name, &letter.to_string()])),
            };
            (ConfigUse { kind: "Secret".to_owned(), name, key: None, is_optional: index >= required }, reading)
        };
        text.replace('|', "").chars().enumerate().map(read).collect()
    }

    /// An `R` for each step that changes the checksum, and a `.` for each that does not.
    fn restarts(mut runs_on: RunsOn, steps: &[&str]) -> String {
        let mut found = String::new();
        for step in steps {
            let next = runs_on.next(&readings(step), &key());
            found.push(if next.checksum() == runs_on.checksum() { '.' } else { 'R' });
            runs_on = next;
        }
        found
    }

    #[test]
    fn pods_restart_only_when_they_run_on_other_config_than_they_should() {
        for (steps, expected, what) in [
            ("a a b b a", ".R.R", "changed content"),
            ("a - a", "..", "required config that is missing and returns unchanged"),
            ("a - b", ".R", "required config that returns changed"),
            ("- a b", ".R", "required config that first arrives"),
            ("a- ab cb", ".R", "the same beside other config"),
            ("ab c- cb", ".R", "a change waits until pods can start"),
            ("|- |a |a |- |a", "R.RR", "optional config that arrives and goes"),
            ("a ? a ? b", "...R", "config that cannot be read for a while"),
            ("? a b", ".R", "config that begins to count"),
            ("a|? a|b a|-", ".R", "a restart whose plain checksum is the one that is there"),
        ] {
            let steps: Vec<_> = steps.split(' ').collect();
            assert_eq!(restarts(RunsOn::new(&readings(steps[0]), &key()), &steps[1..]), expected, "{what}");
        }
    }

    #[test]
    fn an_adopted_workload_gets_no_checksum_until_its_config_changes() {
        let adopted = RunsOn::found(None, &readings("ab"), &key());
        assert_eq!(adopted.next(&readings("ab"), &key()).checksum(), None);
        assert_eq!(adopted.next(&readings("ac"), &key()), RunsOn::new(&readings("ac"), &key()));
    }

    #[test]
    fn a_checksum_goes_only_with_the_last_use() {
        let runs_on = RunsOn::new(&readings("a"), &key());
        assert_eq!(runs_on.next(&readings("--"), &key()).checksum(), runs_on.checksum());
        assert_eq!(runs_on.next(&[], &key()).checksum(), None);
    }

    #[test]
    fn a_workload_of_the_first_release_is_behind_only_if_content_changed() {
        for (stamped, now, expected) in [
            ("a", "a", false),
            ("a", "b", true),
            ("a", "-", false),
            ("-", "a", false),
            ("|-", "|a", true),
            ("a", "?", false),
        ] {
            let checksum = plain_checksum(&readings(stamped), &key());
            assert_eq!(RunsOn::is_behind(checksum.as_deref(), &readings(now), &key()), expected, "{stamped} {now}");
        }
        assert_eq!(restarts(RunsOn::behind(None, &readings("a")), &["a", "a"]), "R.");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// The model is the pods: they take the config as it is when they can first start, and at each restart.
        #[test]
        fn pods_are_never_left_behind_stopped_or_restarted_for_nothing(
            first in "[ab-]{2}\\|[ab-]",
            steps in prop::collection::vec("[ab-]{2}\\|[ab-]", 1..12),
        ) {
            let mut runs_on = RunsOn::new(&readings(&first), &key());
            let mut pods = can_start(&readings(&first)).then_some(first);
            for step in steps {
                let now = readings(&step);
                let next = runs_on.next(&now, &key());
                prop_assert_eq!(&next.next(&now, &key()), &next, "a second look changes nothing");
                prop_assert!(next.checksum().is_some() || runs_on.checksum().is_none());
                if next.checksum() != runs_on.checksum() {
                    prop_assert!(can_start(&now) && pods.as_ref() != Some(&step));
                    pods = None;
                }
                if can_start(&now) {
                    prop_assert_eq!(pods.get_or_insert(step.clone()), &step);
                }
                runs_on = next;
            }
        }
    }
}
