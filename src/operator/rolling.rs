//! Caps how many releases are between the start of a revision and its outcome, so that one change to a shared
//! ConfigMap does not restart everything at once. Waiting releases go in the order in which they came.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::problem::{Problem, Reason};
use crate::sync::locked;

/// The first `most` releases in the line may roll.
#[derive(Clone)]
pub struct Line {
    most: Option<usize>,
    releases: Arc<Mutex<Vec<Arc<Notify>>>>,
}

impl Line {
    pub fn new(most: Option<usize>) -> Self {
        Self { most, releases: Arc::default() }
    }

    pub fn waiting(&self) -> usize {
        locked(&self.releases).len().saturating_sub(self.most.unwrap_or(usize::MAX))
    }

    pub fn ticket(&self, wake: &Arc<Notify>) -> Ticket {
        Ticket { line: self.clone(), wake: wake.clone(), is_waiting: false }
    }
}

/// One release's place in the line, if it has one.
pub struct Ticket {
    line: Line,
    wake: Arc<Notify>,
    /// Whether it was turned away in this pass.
    is_waiting: bool,
}

impl Ticket {
    fn place(&self, releases: &[Arc<Notify>]) -> Option<usize> {
        releases.iter().position(|other| Arc::ptr_eq(other, &self.wake))
    }

    /// Joins the line. If it is not yet the release's turn, it is woken when it is.
    pub fn ask(&mut self) -> Result<(), Problem> {
        let Some(most) = self.line.most else { return Ok(()) };
        let mut releases = locked(&self.line.releases);
        let place = self.place(&releases).unwrap_or_else(|| {
            releases.push(self.wake.clone());
            releases.len() - 1
        });
        self.is_waiting = place >= most;
        if self.is_waiting {
            return Err(Problem::new(Reason::Queued, format!("waiting for its turn: --max-rolling is {most}")));
        }
        Ok(())
    }

    /// Ends a pass. A release that is found rolling after a restart takes a place without asking.
    pub fn settle(&mut self, is_rolling: bool) {
        let (Some(most), is_waiting) = (self.line.most, std::mem::take(&mut self.is_waiting)) else { return };
        let mut releases = locked(&self.line.releases);
        match self.place(&releases) {
            None if is_rolling => releases.insert(0, self.wake.clone()),
            Some(place) if !is_rolling && !is_waiting => {
                releases.remove(place);
                releases.get(most - 1).filter(|_| place < most).into_iter().for_each(|next| next.notify_one());
            }
            _ => {}
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.is_waiting = false;
        self.settle(false);
    }
}
