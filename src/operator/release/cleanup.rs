//! What happens to a release's objects when the release is deleted.

use std::time::Duration;

use tokio::time::Instant;

use super::delete_hooks;
use super::depends::dependants;
use super::deployed::{Deployed, Progress};
use super::env::Env;
use super::ledger::Ledger;
use super::observed::Observed;
use super::prune::remove;
use crate::api::Reason;
use crate::k8s::{HookEvent, ObjectId};
use crate::operator::report::{MAX_NAMED, NotReady};
use crate::operator::runtime::Retry;
use crate::state::{Entry, Role, State};
use crate::wording::abridged;

#[derive(Default)]
pub struct Cleanup {
    /// Since when the release has lacked its ServiceAccount or the rights to remove its objects.
    refused_since: Option<Instant>,
    /// Asked once, when it is first refused.
    is_namespace_deleted: Option<bool>,
    retry: Retry,
}

fn is_lack_of_rights(obstacle: &NotReady) -> bool {
    matches!(obstacle.reason, Reason::Forbidden | Reason::ServiceAccountMissing)
}

fn remaining(env: &Env<'_>, ledger: &Ledger, pick: impl Fn(&Entry) -> bool) -> Vec<ObjectId> {
    let picked = ledger.state().inventory.iter().filter(|(id, entry)| !env.grant.owner().is(id) && pick(entry));
    picked.map(|(id, _)| id.clone()).collect()
}

/// It may hold the password of a volume, which stays too.
fn reason_to_spare(id: &ObjectId, entry: &Entry) -> Option<&'static str> {
    (id.is_secret() && entry.lasts == Some(true)).then_some("a hook has made it, and helm leaves such a Secret")
}

/// What earlier hooks have left goes last, since helm leaves it for the post-delete hooks to use.
async fn remove_between_hooks(
    env: &Env<'_>,
    ledger: &mut Ledger,
    observed: &mut Observed,
    progress: &mut Progress,
) -> Result<(), NotReady> {
    let render = ledger.render(env.notices);
    let has_post_hooks = !render.hooks_at(HookEvent::PostDelete).is_empty();
    for event in [HookEvent::PreDelete, HookEvent::PostDelete] {
        progress.hook_retry.run(delete_hooks::run(env, ledger, event)).await?;
        let mut due = remaining(env, ledger, |_| true);
        if event == HookEvent::PreDelete && has_post_hooks {
            let is_plain = |id: &ObjectId| render.get(id).is_some_and(|manifest| manifest.hook().is_none());
            due = remaining(env, ledger, |entry| entry.role != Role::Dormant);
            due.retain(|id| is_plain(id) || render.get(id).is_none());
        }
        progress.prune_retry.run(remove(env, ledger, observed, due, reason_to_spare, Reason::Deleting)).await?;
    }
    Ok(())
}

impl Cleanup {
    /// `Ok` means that the release may go.
    pub async fn run(
        &mut self,
        env: &Env<'_>,
        deployed: &mut Deployed,
        missing_account: Option<NotReady>,
        is_uninstalling: bool,
    ) -> Result<(), NotReady> {
        let Deployed { ledger, observed, progress, .. } = deployed;
        if !ledger.take_changes().is_empty() {
            progress.prune_retry.hurry();
            progress.hook_retry.hurry();
        }
        ledger.take_last_seen();
        let now = Instant::now();
        // All the releases of a deleted namespace then wait at once, and not each after its dependants.
        if missing_account.is_some() {
            self.refused_since.get_or_insert(now);
        }
        let keep_because = self.reason_to_keep(env, ledger.state(), is_uninstalling).await?;
        if keep_because.is_none() {
            let dependants = abridged(dependants(env), MAX_NAMED, ", ");
            if !dependants.is_empty() {
                let message = format!("waiting for its dependants to be deleted: {dependants}");
                return Err(NotReady::new(Reason::Deleting, message));
            }
        }
        let runs_hooks = keep_because.is_none() && missing_account.is_none() && delete_hooks::are_due(env, ledger);
        if !runs_hooks && remaining(env, ledger, |_| true).is_empty() {
            return Ok(());
        }
        let removed = match missing_account {
            Some(missing) => Err(missing),
            None if runs_hooks => Box::pin(remove_between_hooks(env, ledger, observed, progress)).await,
            None => {
                let all = remaining(env, ledger, |_| true);
                let removal = remove(
                    env,
                    ledger,
                    observed,
                    all,
                    |id, entry| keep_because.or(reason_to_spare(id, entry)),
                    Reason::Deleting,
                );
                progress.prune_retry.run(removal).await
            }
        };
        let Err(obstacle) = removed else { return Ok(()) };

        let mut left: Vec<_> = ledger.state().inventory.keys().collect();
        if is_lack_of_rights(&obstacle) && env.grant.is_at_home() && self.is_namespace_deleted(env).await? {
            left.retain(|id| id.namespace != env.grant.name().namespace);
        }
        if !left.is_empty() || (runs_hooks && !is_lack_of_rights(&obstacle)) {
            let patience = if keep_because.is_some() { Duration::ZERO } else { env.shared.orphan_after };
            self.keep_waiting(&obstacle, patience, now)?;
            let left = abridged(left, MAX_NAMED, ", ");
            env.notices.add(Reason::Orphaned, format!("left {left} in the cluster: {}", obstacle.message));
        }
        Ok(())
    }

    async fn reason_to_keep(
        &mut self,
        env: &Env<'_>,
        state: &State,
        is_uninstalling: bool,
    ) -> Result<Option<&'static str>, NotReady> {
        if env.spec().orphans() {
            return Ok(Some("the deletion policy is Orphan"));
        }
        if state.is_orphaning {
            return Ok(Some("the release was deleted with --cascade=orphan"));
        }
        if is_uninstalling {
            return Ok(Some("trel is being uninstalled"));
        }
        // Its own spec may be waiting for its wave.
        let Some(pin) = &env.spec().pin else { return Ok(None) };
        let asked = async { Ok(env.grant.set_orphans(&pin.set).await?) };
        Ok(self.retry.run(asked).await?.then_some("the deletion policy of its set is Orphan"))
    }

    async fn is_namespace_deleted(&mut self, env: &Env<'_>) -> Result<bool, NotReady> {
        if let Some(known) = self.is_namespace_deleted {
            return Ok(known);
        }
        let found = self.retry.run(async { Ok(env.grant.is_namespace_deleted().await?) }).await?;
        Ok(*self.is_namespace_deleted.insert(found))
    }

    /// `Ok` means that it is time to orphan what is left. The operator's own rights are never used instead.
    fn keep_waiting(&mut self, obstacle: &NotReady, patience: Duration, now: Instant) -> Result<(), NotReady> {
        if !is_lack_of_rights(obstacle) {
            if obstacle.reason == Reason::Deleting {
                self.refused_since = None;
            }
            return Err(obstacle.clone());
        }
        if *self.refused_since.get_or_insert(now) + patience <= now {
            return Ok(());
        }
        let patience = humantime::format_duration(patience);
        Err(NotReady::new(obstacle.reason, format!("{}; after {patience}, what is left is orphaned", obstacle.message)))
    }

    pub fn timers(&self, patience: Duration) -> impl Iterator<Item = Instant> {
        self.refused_since.map(|since| since + patience).into_iter().chain(self.retry.timer())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Reason::*;

    #[test]
    fn only_a_lasting_lack_of_rights_orphans() {
        for (steps, orphans) in [
            (&[(0, Forbidden), (59, Forbidden)][..], false),
            (&[(0, Forbidden), (60, ServiceAccountMissing)], true),
            (&[(0, Forbidden), (30, ApiUnavailable), (60, Forbidden)], true),
            (&[(0, Forbidden), (30, Deleting), (60, Forbidden)], false),
            (&[(0, Deleting), (600, Deleting)], false),
            (&[(0, PruneFailed), (600, ApiUnavailable)], false),
        ] {
            let start = Instant::now();
            let mut cleanup = Cleanup::default();
            let mut last = Ok(());
            for (second, reason) in steps {
                let now = start + Duration::from_secs(*second);
                last = cleanup.keep_waiting(&NotReady::new(*reason, ""), Duration::from_secs(60), now);
            }
            assert_eq!(last.is_ok(), orphans, "{steps:?}");
        }
    }
}
