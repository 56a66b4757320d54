//! Caps how many releases are between the start of a revision and its outcome, so that one change to a shared
//! ConfigMap does not restart everything at once. Waiting releases go in the order in which they came.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::Notify;

use crate::api::Reason;
use crate::operator::report::NotReady;
use crate::sync::locked;

/// The first `max` releases in the line may roll.
#[derive(Clone)]
pub struct Line {
    max: Option<usize>,
    releases: Arc<Mutex<Vec<Arc<Notify>>>>,
    first_passes: Arc<FirstPasses>,
}

/// After a start, any release that has not had its first pass may turn out to be rolling.
#[derive(Default)]
struct FirstPasses {
    listed: OnceLock<usize>,
    seen: AtomicUsize,
}

impl FirstPasses {
    fn is_complete(&self) -> bool {
        self.listed.get().is_some_and(|listed| self.seen.load(SeqCst) >= *listed)
    }
}

impl Line {
    pub fn new(max: Option<usize>) -> Self {
        Self { max, releases: Arc::default(), first_passes: Arc::default() }
    }

    /// Nobody's turn comes before this many releases have had a pass.
    pub fn open_after(&self, count: usize) {
        self.count(|first_passes| _ = first_passes.listed.set(count));
    }

    fn count(&self, change: impl FnOnce(&FirstPasses)) {
        let releases = locked(&self.releases);
        let was_complete = self.first_passes.is_complete();
        change(&self.first_passes);
        if !was_complete && self.first_passes.is_complete() {
            for next in releases.iter().take(self.max.unwrap_or(0)) {
                next.notify_one();
            }
        }
    }

    pub fn waiting(&self) -> usize {
        locked(&self.releases).len().saturating_sub(self.max.unwrap_or(usize::MAX))
    }

    pub fn ticket(&self, wake: &Arc<Notify>) -> Ticket {
        Ticket { line: self.clone(), wake: wake.clone(), is_waiting: false, is_counted: false }
    }
}

/// One release's place in the line, if it has one.
pub struct Ticket {
    line: Line,
    wake: Arc<Notify>,
    /// Whether it was turned away in this pass.
    is_waiting: bool,
    is_counted: bool,
}

impl Ticket {
    fn place(&self, releases: &[Arc<Notify>]) -> Option<usize> {
        releases.iter().position(|other| Arc::ptr_eq(other, &self.wake))
    }

    /// Joins the line. If it is not yet the release's turn, it is woken when it is.
    pub fn ask(&mut self) -> Result<(), NotReady> {
        let Some(max) = self.line.max else { return Ok(()) };
        let mut releases = locked(&self.line.releases);
        let place = self.place(&releases).unwrap_or_else(|| {
            releases.push(self.wake.clone());
            releases.len() - 1
        });
        self.is_waiting = place >= max || !self.line.first_passes.is_complete();
        if self.is_waiting {
            return Err(NotReady::new(Reason::Queued, format!("waiting for its turn: --max-rolling is {max}")));
        }
        Ok(())
    }

    /// Says that the release has had a pass, and so holds a place if it is rolling.
    pub fn had_a_pass(&mut self) {
        if !std::mem::replace(&mut self.is_counted, true) {
            self.line.count(|first_passes| _ = first_passes.seen.fetch_add(1, SeqCst));
        }
    }

    /// Ends a pass. A release that is found rolling after a restart takes a place without asking.
    pub fn settle(&mut self, is_rolling: bool) {
        let is_waiting = std::mem::take(&mut self.is_waiting);
        let Some(max) = self.line.max else { return };
        let mut releases = locked(&self.line.releases);
        match self.place(&releases) {
            None if is_rolling => releases.insert(0, self.wake.clone()),
            Some(place) if !is_rolling && !is_waiting => {
                releases.remove(place);
                if let Some(next) = releases.get(max - 1).filter(|_| place < max) {
                    next.notify_one();
                }
            }
            _ => {}
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.is_waiting = false;
        self.settle(false);
        self.had_a_pass();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn after_a_start_nobody_rolls_until_those_that_were_rolling_are_known() {
        let line = Line::new(Some(2));
        let wakes = [(); 4].map(|()| Arc::new(Notify::new()));
        let [mut first, mut second, mut rolling, gone] = wakes.each_ref().map(|wake| line.ticket(wake));
        for queued in [&mut first, &mut second] {
            queued.had_a_pass();
            assert!(queued.ask().is_err());
        }
        line.open_after(4);
        rolling.settle(true);
        rolling.had_a_pass();
        assert!(first.ask().is_err());

        drop(gone);
        assert!(wakes[0].notified().now_or_never().is_some());
        assert_eq!((first.ask().is_ok(), second.ask().is_ok()), (true, false));
    }
}
