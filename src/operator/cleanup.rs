//! What happens to a release's objects when the release is deleted.

use tokio::time::Instant;

use super::pass::{MOST_NAMED, Pass};
use super::problem::{Problem, Reason};
use crate::api::DeletionPolicy;
use crate::cluster::abridged;

impl Pass<'_> {
    /// `Ok` means that the release may go. `account` says whether its ServiceAccount exists, and `refused_since`
    /// remembers since when it has been unable to act.
    pub async fn clean_up(
        &mut self,
        account: Result<(), Problem>,
        is_uninstalling: bool,
        refused_since: &mut Option<Instant>,
    ) -> Result<(), Problem> {
        if !self.deployed.subscription.take_changes().is_empty() {
            self.deployed.prune_retry.hurry();
        }
        let keep_because = match self.release.spec.deletion_policy {
            Some(DeletionPolicy::Orphan) => Some("the deletion policy is Orphan"),
            _ => is_uninstalling.then_some("trel is being uninstalled"),
        };
        let (orphans, dependants) = (keep_because.is_some(), self.dependants());
        if !orphans && !dependants.is_empty() {
            let message =
                format!("waiting for its dependants to be deleted: {}", abridged(dependants, MOST_NAMED, ", "));
            return Err(Problem::new(Reason::Deleting, message));
        }
        if self.deployed.state.inventory.is_empty() {
            return Ok(());
        }
        let result = match account.and_then(|()| self.deployed.prune_retry.wait(self.alarm)) {
            Ok(()) => {
                let all = self.deployed.state.inventory.keys().cloned().collect();
                let result = self.remove(all, |_| keep_because, Reason::Deleting).await;
                self.deployed.prune_retry.record(result, self.alarm)
            }
            waiting => waiting,
        };
        let Err(problem) = result else { return Ok(()) };
        if !matches!(problem.reason, Reason::Forbidden | Reason::ServiceAccountMissing) {
            refused_since.take_if(|_| problem.reason == Reason::Deleting);
            return Err(problem);
        }
        // The operator's own rights are never used instead.
        let patience = self.context.options.orphan_after;
        if !orphans && !self.alarm.has_come(*refused_since.get_or_insert_with(Instant::now) + patience) {
            let message = format!(
                "{}; after {}, what is left is orphaned",
                problem.message,
                humantime::format_duration(patience)
            );
            return Err(Problem { message, ..problem });
        }
        let left = abridged(self.deployed.state.inventory.keys(), MOST_NAMED, ", ");
        self.events.add(Reason::Orphaned, format!("left {left} in the cluster: {}", problem.message));
        Ok(())
    }
}
