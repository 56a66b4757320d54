//! Finds panics in the operators' logs. An operator restarts a task that panics, so nothing else would show one.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The logs of all operators that a test has started. A restart appends, so they include those that were killed.
#[derive(Default)]
pub struct Logs(Mutex<BTreeSet<PathBuf>>);

impl Logs {
    pub fn add(&self, log: &Path) {
        self.0.lock().unwrap().insert(log.to_owned());
    }

    /// Each panic with its message, which is on the next line. Empty if there was none.
    pub fn panics(&self) -> String {
        let mut found = String::new();
        for log in self.0.lock().unwrap().iter() {
            let bytes = fs::read(log).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            let mut lines = text.lines();
            while let Some(line) = lines.find(|line| line.contains("panicked at")) {
                found += &format!("{}: {line} {}\n", log.display(), lines.next().unwrap_or_default());
            }
        }
        found
    }
}

#[test]
#[should_panic(expected = "an operator panicked")]
fn the_panic_of_an_operator_that_is_long_gone_fails_the_test() {
    let mut world = super::World::without_operator();
    // It prints its arguments.
    world.program = "echo".into();
    world.replica("first", &["panicked at"]).until_logged("exited with status 0");
    world.replica("first", &[]);
}
