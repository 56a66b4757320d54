//! The order in which releases load their state. After a start with thousands, those that have drifted go first.

use super::observed::vouches;
use crate::api::TemplateRelease;
use crate::apply::Managers;
use crate::connection::{Changes, Subscription};
use crate::operator::access::Grant;
use crate::state::{Entry, Role, State};
use crate::sync::{Share, Shares};

/// How many releases load at once, so that a start does not flood the API server.
const CONCURRENT_LOADS: usize = 16;
/// A glance is one request, where a load and the pass after it are several.
const CONCURRENT_GLANCES: usize = 48;
/// A shorter queue is over too soon to be worth a glance.
const LONG_QUEUE: usize = 64;

pub struct Loads {
    in_order: Shares,
    glances: Shares,
    of_drifted: Shares,
}

/// The right to load.
pub struct Place {
    _share: Share,
    /// Keeps the watches running until the release follows its objects itself.
    _subscription: Option<Subscription<Managers>>,
}

impl Default for Loads {
    fn default() -> Self {
        let [in_order, glances, of_drifted] = [CONCURRENT_LOADS, CONCURRENT_GLANCES, CONCURRENT_LOADS].map(Shares::new);
        Self { in_order, glances, of_drifted }
    }
}

impl Loads {
    pub async fn take(&self, grant: &Grant<TemplateRelease>, has_state: bool) -> Place {
        let namespace = &grant.name().namespace;
        if !has_state || self.in_order.waiting() + self.glances.waiting() < LONG_QUEUE {
            return Place { _share: self.in_order.take(namespace).await, _subscription: None };
        }
        let mut subscription = grant.watch_managed();
        let state = self.glance(grant).await;
        let in_order = async {
            // It lets the glances that wait go first, so that all drift is found before the rest loads.
            drop(self.glances.take(namespace).await);
            self.in_order.take(namespace).await
        };
        let ahead = async {
            until_drifted(grant, state.as_ref()?, &mut subscription).await;
            Some(self.of_drifted.take(namespace).await)
        };
        let share = tokio::select! {
            share = in_order => share,
            Some(share) = ahead => share,
        };
        Place { _share: share, _subscription: Some(subscription) }
    }

    /// The state without its render. `None` if it cannot be read.
    async fn glance(&self, grant: &Grant<TemplateRelease>) -> Option<Box<State>> {
        let _glance = self.glances.take(&grant.name().namespace).await;
        Box::pin(async { grant.store().load_head::<State>().await.ok()?.ok().map(Box::new) }).await
    }
}

/// Compares the inventory alone with what the watches see.
async fn until_drifted(grant: &Grant<TemplateRelease>, state: &State, seen: &mut Subscription<Managers>) {
    seen.add(state.inventory.keys());
    while !shows_drift(state, &seen.take_changes()) {
        grant.wake().notified().await;
    }
}

fn shows_drift(state: &State, changes: &Changes<Managers>) -> bool {
    let is_kept = |entry: &&Entry| entry.role == Role::Managed && entry.finished.is_none();
    changes.iter().any(|(id, seen)| {
        let entry = state.entry(id).filter(is_kept);
        entry.is_some_and(|entry| !seen.as_ref().is_some_and(|seen| vouches(entry, seen)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apply::Fingerprint;
    use crate::connection::Seen;
    use crate::k8s::ObjectId;

    #[test]
    fn only_a_managed_object_that_is_gone_or_changed_lets_a_release_go_first() {
        let id = ObjectId::new("", "ConfigMap", "shop", "a");
        for (role, uid, expected) in [
            (Role::Managed, Some("own"), false),
            (Role::Managed, Some("other"), true),
            (Role::Managed, None, true),
            (Role::Dormant, None, false),
        ] {
            let fingerprint = Some(Fingerprint::default());
            let entry = Entry { role, uid: Some("own".to_owned()), fingerprint, ..Entry::default() };
            let state = State { inventory: [(id.clone(), entry.into())].into(), ..State::default() };
            let summary = Managers::default();
            let seen = uid.map(|uid| Seen { uid: uid.into(), version: "1".into(), is_terminating: false, summary });
            assert_eq!(shows_drift(&state, &[(id.clone(), seen)].into()), expected, "{role:?} {uid:?}");
        }
    }
}
