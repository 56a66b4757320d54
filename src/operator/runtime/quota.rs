//! A limit on how often all releases together do something that can wait.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::locked;

pub struct Quota {
    per_second: u32,
    /// When the current second began, and how much of it is used.
    window: Mutex<(Instant, u32)>,
}

impl Quota {
    pub fn new(per_second: u32) -> Self {
        Self { per_second, window: Mutex::new((Instant::now(), 0)) }
    }

    /// Never waits, so that whoever is refused can go on with other work.
    pub fn try_take(&self, now: Instant) -> bool {
        let mut window = locked(&self.window);
        if now >= window.0 + Duration::from_secs(1) {
            *window = (now, 0);
        }
        window.1 = window.1.saturating_add(1);
        window.1 <= self.per_second
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_renewed_each_second_and_never_saved_up() {
        let quota = Quota::new(2);
        let start = Instant::now();
        let taken = [60_000, 60_001, 60_999, 61_000, 61_000, 61_000]
            .map(|at| quota.try_take(start + Duration::from_millis(at)));
        assert_eq!(taken, [true, true, false, true, true, false]);
    }
}
