//! How long to wait after one failure more.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Doubling this often takes any first delay past any limit.
const MAX_DOUBLINGS: u32 = 32;

/// Delays that double, up to a limit.
#[derive(Clone, Copy)]
pub struct Backoff(ExponentialBuilder);

impl Backoff {
    pub const fn new(first: Duration, max: Duration) -> Self {
        Self(ExponentialBuilder::new().with_min_delay(first).with_max_delay(max).without_max_times())
    }

    /// Each delay is lengthened by up to itself, so that those who failed together do not come back together.
    pub const fn with_jitter(self) -> Self {
        Self(self.0.with_jitter())
    }

    /// The delay after this many earlier ones.
    pub fn delay(self, earlier: u32) -> Duration {
        self.0.build().nth(earlier.min(MAX_DOUBLINGS) as usize).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_up_to_its_limit_and_jitter_at_most_doubles_it() {
        let backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));
        assert_eq!([0, 1, 2, 8, u32::MAX].map(|earlier| backoff.delay(earlier).as_secs()), [2, 4, 8, 300, 300]);
        assert!((8..=16).contains(&backoff.with_jitter().delay(2).as_secs()));
    }
}
