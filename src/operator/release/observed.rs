//! What has been seen of a release's objects since its state was loaded, and which of them to read. It is pure.

use std::collections::HashMap;
use std::time::Duration;

use smol_str::SmolStr;
use tokio::time::Instant;

use crate::apply::{Drift, Fingerprint, Health, JobProgress, Judge, Managers, awaits_report_until};
use crate::connection::{Changes, Live, Scoped, Seen};
use crate::k8s::ObjectId;
use crate::operator::runtime::instant_of;
use crate::state::{Entry, Finished, Outcome, Role, State};
use crate::sync::Backoff;

/// After this many repairs in quick succession, trel takes it that it is fighting another controller.
const FREE_REPAIRS: u32 = 5;
const QUICK_SUCCESSION: Duration = Duration::from_secs(10);
const CONTESTED: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));
const AFTER_FAILURE: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(15));
/// A controller reports in several writes. In a backlog, one read this long after the first serves for all.
const GATHER_REPORTS: Duration = Duration::from_secs(2);

/// How long to leave an object alone after this many repairs in a row.
fn repair_backoff(repairs: u32) -> Duration {
    repairs.checked_sub(FREE_REPAIRS).map_or(Duration::ZERO, |over| CONTESTED.delay(over))
}

/// The little that is kept of a live object when it is read.
pub struct Observation {
    pub uid: String,
    pub version: String,
    pub fingerprint: Option<Fingerprint>,
    /// `None` if it is for a rule of the release to say.
    pub health: Option<Health>,
    /// The release has just written it, so what a rule said of it before no longer counts.
    pub is_written: bool,
    /// Whether a Job or Pod has run to its end.
    pub has_ended: bool,
    /// Until when its health may still be about what it was before.
    pub awaits_report_until: Option<Instant>,
}

impl Observation {
    pub fn of(client: &Scoped, id: &ObjectId, live: &Live, health: Option<Health>) -> Self {
        let is_verdict = matches!(health, Some(Health::Healthy | Health::Failed(_)));
        Self {
            uid: live.uid().to_owned(),
            version: live.version().to_owned(),
            fingerprint: None,
            health,
            is_written: false,
            has_ended: is_verdict && live.value["spec"]["suspend"] != true,
            awaits_report_until: awaits_report_until(client, id, live).and_then(instant_of),
        }
    }
}

/// What is known of one live object.
#[derive(Default)]
pub struct Object {
    /// The resourceVersion that all this is about.
    pub version: SmolStr,
    pub health: Option<Health>,
    /// Its rule has yet to say anything of it, and `health` only says so.
    pub is_unjudged: bool,
    awaits_report_until: Option<Instant>,
    /// Once the watch has said that an expiring Job is gone, how far it had got. `Some(None)` if the watch missed that.
    pub left_as: Option<Option<JobProgress>>,
    /// What is wrong with its pods.
    pub pod_trouble: Option<String>,
    pub needs_reading: bool,
    /// When it will need reading, for a report on its progress.
    reported: Option<Instant>,
    /// Its fingerprint does not vouch for it, so every change to it is examined.
    pub is_doubted: bool,
    /// Drift that has not been repaired.
    pub drift: Option<Box<Drift>>,
    pub failure: Option<Box<Failure>>,
    /// How many repairs have come in quick succession, and when the last was.
    repairs: Option<(u32, Instant)>,
    pub is_being_deleted: bool,
    /// Whether a controller has put data of its own into it. `None` until the watch has said.
    pub shares_data: Option<bool>,
}

/// Why an object could not be read or repaired.
pub struct Failure {
    pub why: String,
    /// The API server did not answer.
    pub is_outage: bool,
    /// How many came before it in a row.
    earlier: u32,
    not_before: Instant,
}

impl Object {
    fn set_health(&mut self, health: Health) {
        if health == Health::Healthy {
            self.pod_trouble = None;
        }
        self.health = Some(health);
        self.is_unjudged = false;
    }

    fn repair_not_before(&self) -> Option<Instant> {
        self.repairs.filter(|(count, _)| *count >= FREE_REPAIRS).map(|(count, last)| last + repair_backoff(count))
    }

    /// Whether trel is leaving it to the controller that keeps changing it.
    pub fn is_backing_off(&self, now: Instant) -> bool {
        self.repair_not_before().is_some_and(|time| now < time)
    }

    pub fn count_repair(&mut self, now: Instant) {
        let streak = self.repairs.filter(|(count, last)| now - *last < repair_backoff(*count) + QUICK_SUCCESSION);
        self.repairs = Some((streak.map_or(1, |(count, _)| count + 1), now));
    }

    pub fn fail(&mut self, why: String, is_outage: bool, now: Instant) {
        let earlier = self.failure.as_ref().map_or(0, |failure| failure.earlier.saturating_add(1));
        self.failure =
            Some(Box::new(Failure { why, is_outage, earlier, not_before: now + AFTER_FAILURE.delay(earlier) }));
        self.needs_reading = true;
    }

    fn is_due(&self, corrects: bool, now: Instant) -> bool {
        let may_repair = corrects && self.drift.is_some() && !self.is_backing_off(now);
        let may_retry = self.failure.as_ref().is_none_or(|failure| failure.not_before <= now);
        (self.needs_reading || may_repair) && may_retry
    }
}

/// Which obstacles the changes may have removed, so that a retry need not wait.
#[derive(Debug, Default, PartialEq)]
pub struct Hints {
    pub write: bool,
    pub prune: bool,
    /// What the pods read of the release's own config may be other than was thought.
    pub config: bool,
}

#[derive(Clone, Copy)]
pub struct ReadPace {
    /// Whether the release waits for health.
    pub waits: bool,
    pub has_backlog: bool,
    pub now: Instant,
}

#[derive(Default)]
pub struct Observed {
    /// Boxed, since up to half of a map is unused.
    by_id: HashMap<ObjectId, Box<Object>>,
    /// Counts the edits and the repairs of the objects, after which a dry run may come out differently.
    edits: u64,
    /// When something was found to need reading too late for that pass.
    found_unread: Option<Instant>,
    /// The objects that their rule is to judge, each with whether the release has just written it.
    for_rules: Vec<(ObjectId, bool)>,
}

/// Whether the metadata alone shows that the object is still as it was written.
pub fn vouches(entry: &Entry, seen: &Seen<Managers>) -> bool {
    entry.uid.as_deref() == Some(&seen.uid)
        && entry.fingerprint == Some(seen.summary.fingerprint)
        && !seen.is_terminating
}

impl Observed {
    pub fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.by_id.get(id).map(Box::as_ref)
    }

    pub fn object(&mut self, id: &ObjectId) -> &mut Object {
        self.by_id.entry(id.clone()).or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ObjectId, &Object)> {
        self.by_id.iter().map(|(id, object)| (id, &**object))
    }

    pub fn forget(&mut self, id: &ObjectId) {
        self.by_id.remove(id);
    }

    pub fn edits(&self) -> u64 {
        self.edits
    }

    /// Decides, without any request, which of the changed objects are worth reading.
    pub fn triage(&mut self, state: &State, changes: Changes<Managers>, judge: Judge, pace: ReadPace) -> Hints {
        let ReadPace { waits, has_backlog, now } = pace;
        for object in self.by_id.values_mut() {
            object.needs_reading |= object.reported.take_if(|time| *time <= now).is_some();
        }
        let is_settled = state.current().is_some_and(|revision| revision.outcome == Outcome::Healthy);
        let tracks_health = waits || !is_settled;
        let mut hints = Hints::default();
        for (id, seen) in changes {
            let Some(entry) = state.inventory.get(&id) else { continue };
            let is_vouched = seen.as_ref().is_some_and(|seen| vouches(entry, seen));
            self.edits += u64::from(!is_vouched);
            hints.prune |= entry.role == Role::Stale;
            hints.write |= entry.pending && seen.is_none();
            if !entry.is_active() {
                continue;
            }
            let object = self.by_id.entry(id.clone()).or_default();
            let shares_data = seen.as_ref().is_some_and(|seen| seen.summary.shares_data);
            hints.config |= object.shares_data.unwrap_or(false) != shares_data;
            object.shares_data = Some(shares_data);
            object.left_as = if seen.is_some() { None } else { object.left_as.or(Some(None)) };
            if seen.as_ref().is_some_and(|seen| *seen.version == object.version) {
                continue;
            }
            let is_unhealthy = object.health.as_ref().is_some_and(|health| *health != Health::Healthy);
            let needs_health = (tracks_health && judge.has_health(&id)) || is_unhealthy;
            let is_urgent = !is_vouched || object.is_doubted || entry.expires;
            let is_on_its_way = entry.role == Role::Managed && matches!(object.health, Some(Health::Progressing(_)));
            if has_backlog && is_on_its_way && !is_urgent {
                object.reported.get_or_insert(now + GATHER_REPORTS);
            } else if is_urgent || needs_health {
                object.needs_reading = true;
                object.reported = None;
            } else {
                object.health = None;
            }
        }
        hints
    }

    /// Takes what the watch saw last of the objects that are gone.
    pub fn note_last_seen(&mut self, state: &State, last_seen: HashMap<ObjectId, Seen<Managers>>) {
        for (id, seen) in last_seen {
            if state
                .inventory
                .get(&id)
                .is_some_and(|entry| entry.is_active() && entry.uid.as_deref() == Some(&seen.uid))
            {
                let object = self.object(&id);
                object.left_as = Some(Some(seen.summary.job));
                object.needs_reading = true;
            }
        }
    }

    /// The objects to read now: those with a change pending, or the others.
    pub fn due(&self, state: &State, pending: bool, corrects: bool, now: Instant) -> Vec<ObjectId> {
        // A hook's last run is not kept as it was: it makes way for the next.
        let is_kept = |entry: &Entry| entry.role == Role::Managed || (entry.role == Role::Hook && !entry.pending);
        let is_wanted = |entry: &Entry| is_kept(entry) && entry.pending == pending && entry.applied.is_some();
        let due = self.by_id.iter().filter(|(_, object)| object.is_due(corrects, now));
        due.map(|(id, _)| id).filter(|id| state.entry(id).is_some_and(is_wanted)).cloned().collect()
    }

    /// Has it read at the next chance, also if that has just failed.
    pub fn read_again(&mut self, id: &ObjectId, now: Instant) {
        let object = self.object(id);
        object.needs_reading = true;
        if let Some(failure) = &mut object.failure {
            failure.not_before = now;
        }
    }

    /// Has the next pass read it, and come at once.
    pub fn read_soon(&mut self, id: &ObjectId, now: Instant) {
        self.object(id).needs_reading = true;
        self.found_unread = Some(now);
    }

    /// Has every object read and examined again, and forgives its past.
    pub fn doubt_all(&mut self, state: &State) {
        for (id, _) in state.inventory.iter().filter(|(_, entry)| entry.is_active()) {
            let object = self.object(id);
            object.needs_reading = true;
            object.is_doubted = true;
            object.version = SmolStr::default();
            object.failure = None;
            object.repairs = None;
        }
    }

    /// For other health rules.
    pub fn forget_health(&mut self) {
        for object in self.by_id.values_mut() {
            object.health = None;
            object.is_unjudged = false;
        }
    }

    /// For another drift mode, which may do something else about them.
    pub fn read_doubted_again(&mut self) {
        for object in self.by_id.values_mut() {
            object.needs_reading |= object.is_doubted;
        }
    }

    /// The same, in a pass that comes at once.
    pub fn read_doubted_soon(&mut self, now: Instant) {
        self.read_doubted_again();
        self.found_unread = Some(now);
    }

    /// A rule's last verdict stands until its next, unless the release has written the object since.
    pub fn note_health(&mut self, id: &ObjectId, found: &Observation) {
        let object = self.by_id.entry(id.clone()).or_default();
        if let Some(health) = &found.health {
            object.set_health(health.clone());
        } else if found.is_written || object.health.is_none() || object.version.is_empty() {
            object.set_health(Health::Progressing("its health rule has not answered yet".to_owned()));
            object.is_unjudged = true;
            self.for_rules.push((id.clone(), found.is_written));
        } else if object.version != found.version {
            self.for_rules.push((id.clone(), false));
        }
        object.version = SmolStr::new(&found.version);
        object.awaits_report_until = found.awaits_report_until;
    }

    /// Without a health, the rule could not be shown the object. A read of it then says why.
    pub fn note_verdict(&mut self, id: &ObjectId, health: Option<Health>) {
        let object = self.object(id);
        match health {
            Some(health) => object.set_health(health),
            None => {
                object.health = None;
                object.is_unjudged = false;
                object.needs_reading = true;
            }
        }
    }

    pub fn take_for_rules(&mut self) -> Vec<(ObjectId, bool)> {
        std::mem::take(&mut self.for_rules)
    }

    /// The object is as the release wants it.
    pub fn note_in_sync(&mut self, id: &ObjectId, found: &Observation) {
        self.edits += 1;
        let object = self.object(id);
        object.left_as = None;
        object.drift = None;
        object.failure = None;
        object.is_doubted = found.fingerprint.is_none();
        object.needs_reading = object.is_doubted;
    }

    /// The last that is known of an object's health.
    pub fn health(&self, state: &State, id: &ObjectId, judge: Judge) -> Option<Health> {
        match &state.inventory.get(id)?.finished {
            Some(Finished::Succeeded) => Some(Health::Healthy),
            Some(Finished::Failed(why)) => Some(Health::Failed(why.clone())),
            None => {
                let seen = self.get(id).and_then(|object| object.health.clone());
                seen.or_else(|| (!judge.has_health(id)).then_some(Health::Healthy))
            }
        }
    }

    /// Whether its controller still has time to report on the last change.
    pub fn awaits_report(&self, id: &ObjectId, now: Instant) -> bool {
        self.get(id).and_then(|object| object.awaits_report_until).is_some_and(|until| now < until)
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        let of_objects = self.by_id.values().flat_map(|object| {
            let retry = object.failure.as_ref().map(|failure| failure.not_before);
            retry
                .into_iter()
                .chain(object.awaits_report_until)
                .chain(object.reported)
                .chain(object.drift.as_ref().and(object.repair_not_before()))
        });
        of_objects.chain(self.found_unread)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::apply::Digest;
    use crate::state::Revision;

    fn applied(kind: &str) -> (ObjectId, State) {
        let id = ObjectId::new(if kind == "Deployment" { "apps" } else { "" }, kind, "shop", "a");
        let entry = Entry {
            uid: Some("uid".to_owned()),
            fingerprint: Some(Fingerprint::default()),
            applied: Some(Digest::default()),
            ..Entry::default()
        };
        let revisions = vec![Revision { outcome: Outcome::Healthy, ..Revision::default() }];
        (id.clone(), State { inventory: [(id, entry.into())].into(), revisions, ..State::default() })
    }

    fn seen(uid: &str, version: &str) -> Option<Seen<Managers>> {
        Some(Seen { uid: uid.into(), version: version.into(), is_terminating: false, summary: Managers::default() })
    }

    #[test]
    fn a_change_is_read_only_if_it_may_be_drift_or_tell_of_health() {
        for (kind, seen, waits, is_read, what) in [
            ("ConfigMap", seen("uid", "2"), true, false, "a controller's change"),
            ("ConfigMap", seen("other", "2"), true, true, "another object of that name"),
            ("ConfigMap", None, true, true, "a deletion"),
            ("Deployment", seen("uid", "2"), true, true, "a status"),
            ("Deployment", seen("uid", "2"), false, false, "a status that nothing waits for"),
            ("Deployment", seen("uid", "1"), true, false, "the version that was read"),
        ] {
            let (id, state) = applied(kind);
            let mut observed = Observed::default();
            observed.object(&id).version = "1".into();
            observed.triage(
                &state,
                [(id, seen)].into(),
                Judge(&[]),
                ReadPace { waits, has_backlog: false, now: Instant::now() },
            );
            assert_eq!(observed.due(&state, false, true, Instant::now()).len(), usize::from(is_read), "{what}");
        }
    }

    #[test]
    fn in_a_backlog_progress_is_read_at_a_timer_and_drift_at_once() {
        for (uid, is_read_at_once) in [("uid", false), ("other", true)] {
            let (id, state) = applied("Deployment");
            let mut observed = Observed::default();
            observed.object(&id).set_health(Health::Progressing(String::new()));
            let mut is_read = |changes, now| {
                observed.triage(&state, changes, Judge(&[]), ReadPace { waits: true, has_backlog: true, now });
                (!observed.due(&state, false, true, now).is_empty(), observed.timers().min())
            };
            let now = Instant::now();
            let (is_due, timer) = is_read([(id, seen(uid, "2"))].into(), now);
            assert_eq!(is_due, is_read_at_once);
            assert_eq!(is_read(Changes::new(), timer.unwrap_or(now)), (true, None));
        }
    }

    #[test]
    fn backing_off_starts_after_a_few_repairs_and_doubles_up_to_a_limit() {
        assert_eq!([1, 4, 5, 6, 7, 100].map(|repairs| repair_backoff(repairs).as_secs()), [0, 0, 2, 4, 8, 300]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn drift_that_is_not_due_now_is_due_at_a_timer(events in prop::collection::vec((any::<bool>(), 0..3000_u64), 1..30)) {
            let (id, state) = applied("ConfigMap");
            let mut observed = Observed::default();
            let mut now = Instant::now();
            for (is_failure, milliseconds) in events {
                now += Duration::from_millis(milliseconds);
                let object = observed.object(&id);
                object.drift = Some(Drift::deleted().into());
                if is_failure { object.fail(String::new(), false, now) } else { object.count_repair(now) }
                let last = observed.timers().max().unwrap_or(now).max(now);
                prop_assert!(last <= now + Duration::from_secs(300));
                prop_assert_eq!(observed.due(&state, false, true, last).len(), 1);
            }
        }
    }
}
