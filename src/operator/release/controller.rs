//! One release's task: it sets the release up, chooses what kind of pass it needs, and reports on it.

mod away;

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::abandon::Abandon;
use super::admit::Admission;
use super::cleanup::Cleanup;
use super::deployed::Deployed;
use super::drift_policy::DriftPolicy;
use super::env::{Env, Shared};
use super::generated;
use super::ledger::{Ledger, Stored};
use super::renderer::Renderer;
use super::reporter::{Pace, Reporter, Said};
use super::site::Site;
use super::{pass, status};
use crate::api::{
    Approval, ClusterStatus, Observation, Reason, Received, TemplateRelease, TemplateReleaseStatus, annotation,
};
use crate::operator::access::Grant;
use crate::operator::inputs::Cut;
use crate::operator::notify::{Audience, Notifier};
use crate::operator::report::{NotReady, Notices};
use crate::operator::runtime::{Controller, Requeue, Retry, Setup, instant_of};
use crate::state::Outcome;
use crate::sync::{apart, locked};

/// `None` leaves Ready as it is, for the generation that it was about.
type Readiness = Option<Result<(), NotReady>>;

pub struct Release {
    shared: Arc<Shared>,
    grant: Grant<TemplateRelease>,
    release: Arc<TemplateRelease>,
    drift: DriftPolicy,
    notices: Notices,
    reporter: Mutex<Reporter>,
    notifier: Notifier,
    setup: Setup,
    site: Site,
    /// No operator has been at work on it, so there is no state to load.
    is_new: bool,
    /// `None` until the stored state is loaded.
    deployed: Option<Deployed>,
    renderer: Renderer,
    admission: Admission,
    cleanup: Cleanup,
    abandon: Abandon,
    setup_retry: Retry,
    load_retry: Retry,
    report_retry: Retry,
}

/// What a release needs of a pass.
enum Mode {
    CleanUp {
        missing_account: Option<NotReady>,
    },
    /// Nothing, until this has passed.
    StandBy(NotReady),
    KeepApplied(DriftPolicy),
}

fn mode(latest: &Received<TemplateRelease>, missing_account: Option<NotReady>, now: Timestamp) -> Mode {
    let release = &latest.object;
    if release.metadata.deletion_timestamp.is_some() {
        return Mode::CleanUp { missing_account };
    }
    let refusal = latest.refusal.as_ref().map(|refusal| NotReady::new(Reason::InvalidSpec, refusal));
    let suspension = release.spec.suspend.then(|| NotReady::new(Reason::Suspended, "spec.suspend is set"));
    match refusal.or(suspension).or(missing_account) {
        Some(obstacle) => Mode::StandBy(obstacle),
        // Repairing with a mistyped pause or ignore rule would undo what it was meant to protect.
        None => DriftPolicy::of(release, now).map_or_else(Mode::StandBy, Mode::KeepApplied),
    }
}

/// `rendered` is `None` until the inputs have been checked, as after a start. What was `said` then stands, unless it is
/// a Ready that the pass has found to be untrue.
fn readiness(rendered: Option<Result<(), NotReady>>, pass: Result<(), NotReady>, said: Said) -> Readiness {
    match (rendered, said) {
        (Some(rendered), _) => Some(rendered.and(pass)),
        (None, Said::NotReady) => None,
        (None, Said::Ready) => pass.err().map(Err),
        (None, Said::Outdated) => Some(Err(NotReady::new(Reason::Progressing, "fetching and rendering"))),
    }
}

/// While the health rules have yet to answer, such an obstacle only stands in for their verdict.
fn is_about_health(obstacle: &NotReady) -> bool {
    matches!(obstacle.reason, Reason::Progressing | Reason::HealthTimeout | Reason::HealthCheckFailed)
}

fn is_passing(readiness: &Readiness) -> bool {
    readiness.as_ref().is_none_or(|result| result.as_ref().is_err_and(|it| it.reason == Reason::Progressing))
}

impl Controller for Release {
    type Object = TemplateRelease;
    type Shared = Shared;

    fn new(shared: Arc<Shared>, grant: Grant<TemplateRelease>, first: &Received<TemplateRelease>) -> Self {
        let release = first.object.clone();
        let setup = Setup::new(&grant, &*release);
        Self {
            // If it had state after all, an approval that was given in the meantime would be void.
            is_new: !setup.has_finalizer()
                && release.status.as_ref().is_none_or(|status| status.revision.is_none())
                && release.spec.approval != Some(Approval::Manual),
            drift: DriftPolicy::default(),
            notices: Notices::default(),
            reporter: Mutex::new(Reporter::new(&release)),
            notifier: Notifier::default(),
            setup,
            site: Site::default(),
            abandon: Abandon::default(),
            deployed: None,
            renderer: Renderer::new(&release),
            admission: Admission::new(shared.rolling.ticket(grant.wake())),
            cleanup: Cleanup::default(),
            setup_retry: Retry::default(),
            load_retry: Retry::default(),
            report_retry: Retry::default(),
            shared,
            grant,
            release,
        }
    }

    async fn reconcile(&mut self, latest: Received<TemplateRelease>) -> Requeue {
        self.update(latest.object.clone());
        if self.is_let_go() {
            self.admission.ticket.had_a_pass();
            return Requeue { is_ready: true, ..Requeue::default() };
        }
        // All that waits here is small. What does the work is boxed, and made only when its turn has come.
        let namespace = &self.grant.name().namespace;
        let cleanup = if self.is_deleted() { Some(self.shared.cleanups.take(namespace).await) } else { None };
        let can_glance = !self.is_new && self.release.spec.cluster.is_none();
        let load = match self.deployed {
            None => Some(Box::pin(self.shared.loads.take(&self.grant, can_glance)).await),
            Some(_) => None,
        };
        let set_up = Box::pin(self.set_up()).await;
        drop(load);
        if let Some(target) = self.grant.target() {
            return Box::pin(self.pass_away(&target, cleanup, &latest, set_up)).await;
        }
        if !self.is_large() {
            return Box::pin(self.pass(&latest, set_up)).await;
        }
        let _place = self.shared.large_passes.take(&self.grant.name().namespace).await;
        apart(Box::pin(self.pass(&latest, set_up))).await
    }

    /// If the release's finalizer was stripped, its objects stay, but its stored secrets go.
    async fn finish(&self) {
        let tools = &self.shared.tools;
        tools.snapshots.forget(self.grant.name());
        tools.metrics.set_drifted(self.grant.name(), 0);
        locked(&self.shared.nudges).remove(self.grant.name());
        if self.deployed.is_some() && matches!(self.grant.look_again().await, Ok(None)) {
            self.notices
                .log_warning("the release was deleted without its finalizer; its objects are left in the cluster");
            if let Err(error) = self.grant.store().erase().await {
                self.notices.log_warning(format!("cannot delete the stored state: {error}"));
            }
        }
    }
}

impl Release {
    async fn pass(
        &mut self,
        latest: &Received<TemplateRelease>,
        set_up: Result<Option<NotReady>, NotReady>,
    ) -> Requeue {
        self.poll();
        let readiness = match set_up.map(|missing| mode(latest, missing, Timestamp::now())) {
            Err(obstacle) => Some(Err(obstacle)),
            Ok(Mode::CleanUp { missing_account }) => Some(match self.site.cut().cloned() {
                Some(cut) => Box::pin(self.abandon(&cut, latest.is_orphaning)).await,
                None => Box::pin(self.clean_up(missing_account, latest.is_orphaning)).await,
            }),
            Ok(Mode::StandBy(obstacle)) => self.stand_by(obstacle),
            Ok(Mode::KeepApplied(drift)) => Box::pin(self.keep_applied(drift)).await,
        };
        if let Some(deployed) = &mut self.deployed {
            deployed.end_pass();
        }
        self.plan_poll(&readiness);
        self.admission.end_pass();
        self.renderer.end_pass();
        self.admission.ticket.settle(self.is_rolling(&readiness));
        self.admission.ticket.had_a_pass();
        if self.is_let_go() {
            return Requeue { is_ready: true, ..Requeue::default() };
        }

        let is_ready = Box::pin(self.save_and_report(readiness)).await;
        if is_ready && self.release.spec.pin.is_some() {
            self.shared.tools.snapshots.confirm(self.grant.name());
        }
        self.grant.publish(&self.release, &self.notices).await;
        self.requeue(is_ready)
    }

    /// Whether a pass can take much time or memory, to unpack a render or to mask secrets.
    fn is_large(&mut self) -> bool {
        self.deployed.as_ref().is_some_and(|deployed| deployed.ledger.is_large())
            || self.notices.has_large_secrets()
            || self.renderer.has_large()
    }

    fn is_deleted(&self) -> bool {
        self.release.metadata.deletion_timestamp.is_some()
    }

    /// It is deleted, and no longer waits for the operator.
    fn is_let_go(&self) -> bool {
        self.is_deleted() && !self.setup.has_finalizer()
    }

    /// Takes a newer version of the release. Whatever a person changed in it is a reason to try again at once.
    fn update(&mut self, release: Arc<TemplateRelease>) {
        let old = std::mem::replace(&mut self.release, release);
        let new = &self.release;
        self.setup.update(&*old, new);
        self.reporter.get_mut().observe(new);
        if old.resource_version() != new.resource_version() {
            self.setup_retry.hurry();
            self.load_retry.hurry();
        }
        let is_new_spec = old.metadata.generation != new.metadata.generation;
        if !is_new_spec && old.annotations() == new.annotations() {
            return;
        }
        self.admission.forgive_failures();
        let is_requested = old.annotations().get(annotation::RECONCILE) != new.annotations().get(annotation::RECONCILE);
        if let Some(link) = self.site.link.as_mut().filter(|_| is_requested) {
            link.doubt();
        }
        let Some(deployed) = &mut self.deployed else { return };
        deployed.progress.forgive_failures();
        if old.spec.suspend && !new.spec.suspend {
            deployed.progress.clock.started = Instant::now();
        }
        if is_requested || is_new_spec {
            deployed.config.start_over(old.spec.service_account() != new.spec.service_account());
        }
        let has_new_rules = old.spec.health.rules != new.spec.health.rules;
        if has_new_rules {
            deployed.verdicts = Default::default();
            deployed.observed.forget_health();
        }
        if is_requested || has_new_rules || old.spec.drift.ignore != new.spec.drift.ignore {
            deployed.observed.doubt_all(deployed.ledger.state());
        }
    }

    /// Adds the finalizer and loads the state. Says that the ServiceAccount or the cluster is missing, if one is.
    async fn set_up(&mut self) -> Result<Option<NotReady>, NotReady> {
        let is_deleted = self.is_deleted();
        let Self { grant, release, setup, setup_retry, .. } = self;
        let account = async {
            if !is_deleted {
                setup.set_finalizer(grant, release, true).await?;
            }
            setup.missing_account(grant, release.spec.service_account()).await
        };
        let missing_account = setup_retry.run(account).await?;
        if self.site.follow(&self.grant, &self.release, missing_account.as_ref()).await {
            // What cannot be saved is lost as in a crash, which is safe. Going on with the old connection is not.
            let _ = self.save().await;
            self.unload();
            self.load_retry.hurry();
        }
        if matches!(self.site.cut(), Some(Cut::Blocked(_) | Cut::NoLogin(_))) && !is_deleted {
            Box::pin(self.mark_as_remote()).await?;
        }
        if self.deployed.is_none() && self.site.cut().is_none() {
            match self.load().await {
                Err(obstacle) if obstacle.reason == Reason::ClusterChanged => self.site.block(obstacle),
                other => other?,
            }
        }
        Ok(self.site.cut().map(Cut::obstacle).or(missing_account))
    }

    async fn load(&mut self) -> Result<(), NotReady> {
        let Self { shared, grant, release, notices, site, is_new, load_retry, .. } = self;
        let work = async {
            let mut stored = Stored::load(grant, release, std::mem::take(is_new)).await?;
            site.settle(&mut stored, grant, release, (&shared.tools.keys, notices)).await?;
            let ledger = Ledger::open(stored, grant, &shared.tools.allowance);
            ledger.hide_secrets(notices).await?;
            if let Some(loss) = ledger.loss() {
                notices.add(Reason::StateLost, &loss.message);
            }
            Ok(Deployed::new(ledger))
        };
        self.deployed = Some(load_retry.run(work).await?);
        Ok(())
    }

    fn unload(&mut self) {
        if self.deployed.take().is_some() {
            self.renderer = Renderer::new(&self.release);
            self.admission.start_over();
        }
    }

    /// The next pass that has something to do starts from the inputs.
    fn stand_by(&mut self, obstacle: NotReady) -> Readiness {
        self.renderer = Renderer::new(&self.release);
        if let Some(deployed) = &mut self.deployed {
            deployed.progress.clock.started = Instant::now();
        }
        // As after a start, or when the credentials are rotated.
        let described = self.reporter.get_mut().published().observed_generation;
        let stands = obstacle.reason == Reason::Progressing && described == self.release.metadata.generation;
        (!stands).then_some(Err(obstacle))
    }

    async fn keep_applied(&mut self, drift: DriftPolicy) -> Readiness {
        let deployed = self.deployed.as_mut()?;
        if drift.mode != self.drift.mode {
            deployed.observed.read_doubted_again();
        }
        self.drift = drift;
        let env = env(&self.shared, &self.release, &self.grant, &self.drift, &self.notices, &self.reporter);
        let result = pass::run(&env, deployed, &mut self.renderer, &mut self.admission).await;
        let revision = deployed.ledger.state().current().map(|current| current.number);
        let said = self.reporter.get_mut().said(&self.release, revision);
        let rendered = self.renderer.outcome();
        let is_open = deployed.progress.is_unjudged && !matches!(rendered, Some(Err(_)));
        if is_open && !matches!(said, Said::Outdated) && result.as_ref().is_err_and(is_about_health) {
            return None;
        }
        readiness(rendered, result, said)
    }

    async fn clean_up(&mut self, missing_account: Option<NotReady>, is_orphaning: bool) -> Result<(), NotReady> {
        self.renderer = Renderer::default();
        self.admission.start_over();
        let is_uninstalling = self.setup_retry.run(self.setup.is_uninstalling(&self.grant)).await?;
        let Some(deployed) = &mut self.deployed else { return Ok(()) };
        if is_orphaning && !deployed.ledger.state().inventory.is_empty() {
            deployed.ledger.change_state(|state| state.is_orphaning = true);
            self.setup_retry.run(deployed.ledger.save(&self.notices)).await?;
        }
        let env = env(&self.shared, &self.release, &self.grant, &self.drift, &self.notices, &self.reporter);
        self.cleanup.run(&env, deployed, missing_account, is_uninstalling).await?;
        self.grant.publish(&self.release, &self.notices).await;
        let let_go = async {
            deployed.ledger.erase().await?;
            self.setup.set_finalizer(&self.grant, &self.release, false).await
        };
        self.setup_retry.run(let_go).await?;
        self.deployed = None;
        self.notices.log_info("deleted");
        Ok(())
    }

    /// Whether a revision is on its way. One that waits for a person or for other releases must not keep others waiting too.
    fn is_rolling(&self, readiness: &Readiness) -> bool {
        use Reason::{ClusterUnreachable, InvalidSpec, PruneHeld, ServiceAccountMissing, Suspended};
        let reason = readiness.as_ref().and_then(|result| result.as_ref().err()).map(|obstacle| obstacle.reason);
        let deployed = self.deployed.as_ref().filter(|deployed| !deployed.progress.waits_for_others);
        let current = deployed.and_then(|deployed| deployed.ledger.state().current());
        !self.is_deleted()
            && current.is_some_and(|current| current.outcome == Outcome::Pending)
            && !matches!(reason, Some(ClusterUnreachable | InvalidSpec | PruneHeld | ServiceAccountMissing | Suspended))
    }

    async fn save(&mut self) -> Result<(), NotReady> {
        let Some(deployed) = &mut self.deployed else { return Ok(()) };
        let saved = deployed.ledger.save(&self.notices).await;
        if deployed.ledger.is_outdated() {
            self.unload();
            self.grant.wake().notify_one();
        }
        saved
    }

    /// Returns whether the release is Ready. The state is never behind a status that is written.
    async fn save_and_report(&mut self, mut readiness: Readiness) -> bool {
        let now = Instant::now();
        let has_backlog = self.shared.has_backlog(self.grant.name());
        let is_deferred =
            is_passing(&readiness) && self.deployed.as_mut().is_some_and(|it| it.ledger.defers(now, has_backlog));
        let was_loaded = self.deployed.is_some();
        let mut saved = if is_deferred { Ok(()) } else { self.save().await };
        if was_loaded && self.deployed.is_none() {
            readiness = Some(Err(NotReady::new(Reason::Progressing, "loading the stored state")));
        } else if saved.is_err() {
            readiness = Some(saved.clone());
        }
        let is_ready = readiness == Some(Ok(()));
        let is_passing = is_passing(&readiness);
        let mut status = self.describe(readiness);
        let (shared, release, grant) = (self.shared.clone(), self.release.clone(), self.grant.clone());
        let audience =
            Audience { outbox: &shared.outbox, grant: &grant, own: &release.spec.notify, spec: &release.spec };
        status.notified =
            self.notifier.prepare(&audience, self.reporter.get_mut().published().into(), (&status).into());
        let progress_reports = if has_backlog { &self.shared.backlog_reports } else { &self.shared.progress_reports };
        let pace = Pace {
            passing: is_passing.then_some(progress_reports),
            versions: (!self.renderer.is_awaited()).then_some(&self.shared.version_reports),
        };
        let mut reported = Ok(());
        if !self.reporter.get_mut().withholds(&self.release, &status, pace) {
            if is_deferred {
                saved = self.save().await;
            }
            reported = self.reporter.get_mut().publish(&self.grant, status).await.map_err(NotReady::from);
        }
        self.notifier.send(&audience, self.reporter.get_mut().published().into(), &self.notices);
        if let Err(cause) = self.report_retry.record(saved.and(reported), Instant::now()) {
            self.notices.log_warning(cause.message);
        }
        is_ready
    }

    fn describe(&mut self, readiness: Readiness) -> TemplateReleaseStatus {
        let (release, notices, deployed) = (&self.release, &self.notices, &self.deployed);
        let reporter = self.reporter.get_mut();
        let at = Observation { generation: release.metadata.generation, time: Timestamp::now() };
        let mut status = reporter.published().clone();
        if let Some(Deployed { ledger, observed, .. }) = deployed {
            status::describe_revisions(&mut status, ledger.state(), self.renderer.versions());
            status.cluster = ledger.state().cluster.as_ref().map(|cluster| {
                let (server, uid) = (notices.mask(&cluster.identity.server), cluster.identity.uid.clone());
                Box::new(ClusterStatus { server, uid, hub: cluster.hub.clone() })
            });
            status.test = status::describe_test(ledger.state(), notices);
            let is_blind = self.grant.is_blind_to_drift();
            let drifted =
                status::describe_drift(&mut status, (ledger.state(), observed), &self.drift, is_blind, notices, at);
            self.shared.tools.metrics.set_drifted(self.grant.name(), drifted);
        }
        if matches!(self.site.cut(), Some(Cut::Blocked(_) | Cut::NoLogin(_))) {
            // From the published conditions, so that it keeps the time at which it came to this.
            status.conditions = reporter.published().conditions.clone();
            status.conditions.set("Drifted", None, Reason::ClusterUnreachable, &"see the condition Ready".into(), at);
        }
        status.conditions.set_watching(self.grant.describe_watch_failures(notices).as_ref(), at);
        if let Some(result) = readiness {
            let review =
                self.admission.waiting(|id| release.annotations().get(annotation::APPROVE).is_some_and(|it| it == id));
            let said = match (result, review) {
                (Ok(()), _) => {
                    let current = deployed.as_ref().and_then(|deployed| deployed.ledger.state().current());
                    let mut notes = deployed.as_ref().map(|it| it.progress.still_needed.clone()).unwrap_or_default();
                    let expiring =
                        deployed.as_ref().and_then(|it| generated::expiry_warning(it.ledger.state(), at.time));
                    if let Some(warning) = expiring {
                        let said = status.conditions.find("Ready").map(|ready| ready.message.to_string());
                        if !said.is_some_and(|said| said.contains(&notices.mask(&warning).to_string())) {
                            notices.add(Reason::CertificateExpiring, &warning);
                        }
                        notes.push(warning);
                    }
                    status::describe_success(current, &notes, release.spec.health.waits(), notices)
                }
                (Err(wait), Some(review)) if wait.reason == Reason::AwaitingApproval => {
                    (wait.reason, review.request.clone())
                }
                (Err(obstacle), _) => (obstacle.reason, notices.mask(&obstacle.message)),
            };
            let relocation = self.site.plan().filter(|_| said.0 == Reason::ClusterChanged);
            let held_prune = deployed.as_ref().and_then(|deployed| deployed.progress.held_prune.as_deref());
            status.plan = relocation.or(review.map(|review| &review.plan)).or(held_prune).cloned();
            reporter.set_readiness(&mut status, said, notices, at);
            status.last_handled_reconcile = self.renderer.handled_request(release).cloned();
        }
        status
    }

    fn requeue(&mut self, is_ready: bool) -> Requeue {
        let mut requeue = Requeue { is_ready, ..Requeue::default() };
        requeue.at(self.setup_retry.timer());
        requeue.at(self.load_retry.timer());
        requeue.at(self.site.timers());
        requeue.at(self.notifier.timers());
        requeue.at(self.abandon.timer(self.shared.orphan_after));
        requeue.at(self.report_retry.timer());
        requeue.at(self.reporter.get_mut().timer());
        requeue.at(self.cleanup.timers(self.shared.orphan_after));
        requeue.at(self.renderer.timers());
        requeue.at(self.drift.paused_until.and_then(instant_of));
        if let Some(deployed) = &self.deployed {
            requeue.at(generated::next_warning(deployed.ledger.state(), Timestamp::now()).and_then(instant_of));
            requeue.has_unsaved = deployed.ledger.is_deferring();
            requeue.at(deployed.timers(self.release.spec.health.timeout()));
            requeue.at(self.admission.timers(deployed.observed.edits()));
        }
        requeue
    }
}

fn env<'a>(
    shared: &'a Arc<Shared>,
    release: &'a Arc<TemplateRelease>,
    grant: &'a Grant<TemplateRelease>,
    drift: &'a DriftPolicy,
    notices: &'a Notices,
    reporter: &'a Mutex<Reporter>,
) -> Env<'a> {
    Env {
        shared,
        release,
        grant,
        client: grant.target_client(release.spec.service_account()),
        drift,
        notices,
        reporter,
    }
}

#[cfg(test)]
mod tests {
    use kube::core::DynamicObject;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn until_the_inputs_are_checked_only_what_is_still_true_stands() {
        let unhealthy = || Err(NotReady::new(Reason::Unhealthy, ""));
        for (pass, said, expected) in [
            (Ok(()), Said::Ready, None),
            (unhealthy(), Said::Ready, Some(Reason::Unhealthy)),
            (unhealthy(), Said::NotReady, None),
            (Ok(()), Said::Outdated, Some(Reason::Progressing)),
        ] {
            assert_eq!(readiness(None, pass, said).map(|result| result.unwrap_err().reason), expected);
        }
    }

    #[test]
    fn a_deletion_comes_before_a_refusal_a_suspension_and_a_missing_account_in_that_order() {
        let mode = |change: Value, has_account: bool| {
            let mut object = json!({"metadata": {"name": "a"}, "spec": {"sources": []}});
            json_patch::merge(&mut object, &change);
            let latest = serde_json::from_value::<DynamicObject>(object).unwrap().into();
            let missing = (!has_account).then(|| NotReady::new(Reason::ServiceAccountMissing, ""));
            match mode(&latest, missing, "2030-01-01T00:00:00Z".parse().unwrap()) {
                Mode::CleanUp { .. } => "clean up".to_owned(),
                Mode::StandBy(obstacle) => obstacle.reason.to_string(),
                Mode::KeepApplied(drift) => format!("{:?}", drift.mode),
            }
        };
        let paused = |until| json!({"metadata": {"annotations": {annotation::PAUSE_DRIFT: until}}});
        let deleted = json!({"deletionTimestamp": "2030-01-01T00:00:00Z"});
        for (change, has_account, expected) in [
            (json!({"metadata": deleted, "spec": {"later": 1, "suspend": true}}), false, "clean up"),
            (json!({"spec": {"later": 1, "suspend": true}}), false, "InvalidSpec"),
            (json!({"spec": {"suspend": true}}), false, "Suspended"),
            (json!({}), false, "ServiceAccountMissing"),
            (json!({}), true, "Correct"),
            (paused("2030-01-01T00:00:01Z"), true, "Report"),
            (paused("2030-01-01T00:00:00Z"), true, "Correct"),
            (paused("tomorrow"), true, "InvalidSpec"),
        ] {
            assert_eq!(mode(change.clone(), has_account), expected, "{change}");
        }
    }
}
