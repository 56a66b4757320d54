//! How one of a set's releases is doing. It is pure.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::Instant;

use super::env::Env;
use crate::api::set::{Failure, Member, Place, WAVE_LABEL};
use crate::api::{Observation, Reason, TemplateRelease, TemplateReleaseSet, annotation};
use crate::operator::report::{NotReady, Notices};
use crate::state::Keys;
use crate::state::set::step::{self, Health, On};
use crate::state::set::{State, pin};

const MAX_CAUSE_BYTES: usize = 400;

/// Reasons for not being Ready that say nothing about the revision, or that the release puts a limit on itself.
const PATIENT: [Reason; 4] = [Reason::Progressing, Reason::Queued, Reason::ApiUnavailable, Reason::StateFailed];
const HELD: [Reason; 3] = [Reason::AwaitingApproval, Reason::PruneHeld, Reason::Suspended];

pub struct Child {
    pub release: Arc<TemplateRelease>,
    /// The revision that it is pinned to, if the pin is the operator's.
    pub digest: Option<String>,
    /// Whether its spec has been changed from what that revision says.
    pub is_edited: bool,
    pub health: Health,
    /// When a failure that may still pass will count as the revision's.
    pub fails_at: Option<Instant>,
    /// Until when the operator's own write is believed, if the watch has not brought it back.
    pub believed_until: Option<Instant>,
    /// The operator has deleted it, or let it go.
    pub is_removed: bool,
}

impl Child {
    pub fn new(keys: &Keys, release: Arc<TemplateRelease>) -> Self {
        Self {
            digest: pin::sealed(keys, &release).map(|pin| pin.digest.clone()),
            release,
            is_edited: false,
            health: Health::Changing,
            fails_at: None,
            believed_until: None,
            is_removed: false,
        }
    }

    /// For a cluster that cannot be listed. It is never written, and holds its wave in the place of the releases there.
    pub fn standing_in(env: &Env<'_>, cluster: &Member, obstacle: &NotReady) -> Self {
        let mut release = env.set.release(&cluster.place);
        release.labels_mut().insert(WAVE_LABEL.to_owned(), (cluster.wave + 1).to_string());
        let at = Observation { generation: None, time: Timestamp::now() };
        let conditions = &mut release.status.get_or_insert_default().conditions;
        conditions.set_readiness(obstacle.reason, &env.notices.mask(&obstacle.message), at);
        Self::new(env.keys(), Arc::new(release))
    }

    pub fn is_leaving(&self) -> bool {
        self.is_removed || self.release.metadata.deletion_timestamp.is_some()
    }

    /// An index into the waves.
    pub fn wave(&self) -> Option<usize> {
        self.release.labels().get(WAVE_LABEL)?.parse::<usize>().ok()?.checked_sub(1)
    }

    pub fn is_owned_by(&self, set: &TemplateReleaseSet) -> bool {
        self.release.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref())
    }

    /// A condition, unless it is left over from an earlier generation.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        let found = self.release.status.as_ref()?.conditions.find(kind);
        found.filter(|condition| condition.observed_generation == self.release.metadata.generation)
    }

    pub fn failure(&self, place: &Place, notices: &Notices) -> Failure {
        let (reason, message) =
            self.condition("Ready").map_or(("Progressing", ""), |ready| (&ready.reason, &ready.message));
        let message = notices.mask(message).shortened(MAX_CAUSE_BYTES);
        let namespace = place.namespace().unwrap_or_default().to_owned();
        let cluster = place.cluster().map(str::to_owned);
        Failure { namespace, cluster, reason: reason.to_owned(), message }
    }

    pub fn judge(&mut self, now: Instant) {
        let fails_at = self.fails_at.take();
        let release = &self.release;
        let handled = release.status.as_ref().and_then(|status| status.last_handled_reconcile.as_ref());
        let is_retrying = release.annotations().get(annotation::RECONCILE).is_some_and(|asked| Some(asked) != handled);
        let is_any = |ready: &Condition, reasons: &[Reason]| reasons.iter().any(|one| one.to_string() == ready.reason);
        // Trouble with the operator's own cluster holds up the set too. Trouble with another must not hold it for ever.
        let is_outage_away =
            |ready: &Condition| release.spec.cluster.is_some() && is_any(ready, &[Reason::ApiUnavailable]);
        let is_stalled = self.condition("Stalled").is_some_and(|stalled| stalled.status == "True");
        self.health = match self.condition("Ready").filter(|_| !self.is_edited && !self.is_leaving()) {
            None => Health::Changing,
            Some(ready) if ready.status == "True" => Health::Ready,
            Some(ready) if is_any(ready, &HELD) => Health::Held,
            Some(ready) if (is_stalled || is_any(ready, &[Reason::Unhealthy])) && !is_retrying => Health::Failed,
            Some(ready) if is_any(ready, &PATIENT) && !is_outage_away(ready) => Health::Changing,
            // A release tries again without end when, say, it lacks a right. A rollout has to end.
            Some(_) => {
                let fails_at = *self.fails_at.insert(fails_at.unwrap_or(now + release.spec.health.timeout()));
                if fails_at <= now { Health::Failed } else { Health::Changing }
            }
        };
    }
}

/// How a namespace stands to the stored revisions.
pub fn standing(state: &State, member: &Member, child: Option<&Child>) -> step::Member {
    let digest = child.and_then(|child| child.digest.as_ref());
    let on = match digest {
        None if child.is_some_and(Child::is_leaving) => On::Other,
        None => On::Nothing,
        _ if digest == state.target().map(|target| &target.digest) => On::Target,
        _ if digest == state.good().map(|good| &good.digest) => On::Good,
        _ => On::Other,
    };
    step::Member { wave: member.wave, on, health: child.map_or(Health::Changing, |child| child.health) }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::engine::Key;

    #[test]
    fn a_release_fails_its_wave_when_it_stalls_or_its_trouble_outlasts_its_timeout() {
        for (reason, generation, seconds, expected) in [
            (Reason::Healthy, 2, 0, Health::Ready),
            (Reason::Healthy, 1, 0, Health::Changing),
            (Reason::AwaitingApproval, 2, 900, Health::Held),
            (Reason::PruneHeld, 2, 900, Health::Held),
            (Reason::RenderFailed, 2, 0, Health::Failed),
            (Reason::Unhealthy, 2, 0, Health::Failed),
            (Reason::ApiUnavailable, 2, 900, Health::Changing),
            (Reason::Forbidden, 2, 299, Health::Changing),
            (Reason::Forbidden, 2, 300, Health::Failed),
        ] {
            let mut release = TemplateRelease::new("a", Default::default());
            release.metadata.generation = Some(2);
            let at = Observation { generation: Some(generation), time: Timestamp::UNIX_EPOCH };
            release.status.get_or_insert_default().conditions.set_readiness(reason, &"".into(), at);
            let mut child = Child::new(&Keys::new(Key::new("test")), Arc::new(release));
            let start = Instant::now();
            child.judge(start);
            child.judge(start + Duration::from_secs(seconds));
            assert_eq!(child.health, expected, "{reason} after {seconds} s");
        }
    }
}
