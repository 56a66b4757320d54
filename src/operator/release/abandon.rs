//! The deletion of a release that cannot get at its objects, since they are in a cluster that it does not reach.

use std::time::Duration;

use tokio::time::Instant;

use crate::api::{Reason, TemplateRelease};
use crate::operator::access::Grant;
use crate::operator::inputs::Cut;
use crate::operator::report::{MAX_NAMED, NotReady, Notices};
use crate::state::{Loaded, State};
use crate::wording::abridged;

/// Why the objects are not given up yet. A cluster that is down may return, so only a person gives that up.
fn reason_to_wait(cut: &Cut, waited: Duration, patience: Duration) -> Option<NotReady> {
    let NotReady { reason, message } = cut.obstacle();
    let next = match cut {
        Cut::Connecting => return Some(cut.obstacle()),
        Cut::NoLogin(_) if waited >= patience => return None,
        Cut::NoLogin(_) => format!("after {}, its objects are orphaned", humantime::format_duration(patience)),
        Cut::Blocked(_) => "to delete the release and leave its objects, set deletionPolicy to Orphan".to_owned(),
    };
    Some(NotReady::new(reason, format!("{message}; {next}")))
}

#[derive(Default)]
pub struct Abandon {
    /// Since when it has had no login.
    since: Option<Instant>,
    /// What the state said when it was last read: whether there is something to remove.
    has_objects: bool,
}

impl Abandon {
    /// Erases the state if the release may go. `keeps` says that its objects were to stay anyway.
    pub async fn run(
        &mut self,
        grant: &Grant<TemplateRelease>,
        cut: &Cut,
        (keeps, patience): (bool, Duration),
        notices: &Notices,
    ) -> Result<(), NotReady> {
        let now = Instant::now();
        self.since = matches!(cut, Cut::NoLogin(_)).then(|| self.since.unwrap_or(now));
        let waited = self.since.map(|since| now - since).unwrap_or_default();
        let wait = reason_to_wait(cut, waited, patience).filter(|_| !keeps);
        if let Some(wait) = wait.clone().filter(|_| self.has_objects) {
            return Err(wait);
        }
        let mut store = grant.store();
        let state = match store.load_head::<State>().await.map_err(NotReady::state)? {
            Err(Loaded::TooNew(format)) => return Err(NotReady::state_too_new(format)),
            found => found.ok().filter(|state| state.release_uid == grant.uid()).unwrap_or_default(),
        };
        self.has_objects = !state.inventory.is_empty() && !state.is_orphaning;
        if let Some(wait) = wait.filter(|_| self.has_objects) {
            return Err(wait);
        }
        if !state.inventory.is_empty() {
            // The render, which says what must be masked in their names, is not at hand.
            let is_sensitive = state.revisions.iter().any(|revision| revision.is_sensitive);
            let named =
                if is_sensitive { "its objects".to_owned() } else { abridged(state.inventory.keys(), MAX_NAMED, ", ") };
            notices.add(Reason::Orphaned, format!("left {named} in the cluster: {}", cut.obstacle().message));
        }
        store.erase().await.map_err(NotReady::state)
    }

    pub fn timer(&self, patience: Duration) -> Option<Instant> {
        self.since.map(|since| since + patience)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_alone_gives_up_only_objects_for_which_there_is_no_login() {
        let obstacle = || NotReady::new(Reason::ClusterUnreachable, "");
        let [short, patience] = [1, 600].map(Duration::from_secs);
        assert!(reason_to_wait(&Cut::NoLogin(obstacle()), short, patience).is_some());
        assert!(reason_to_wait(&Cut::NoLogin(obstacle()), patience, patience).is_none());
        assert!(reason_to_wait(&Cut::Blocked(obstacle()), patience, patience).is_some());
        assert!(reason_to_wait(&Cut::Connecting, patience, patience).is_some());
    }
}
