//! One release's task: it reconciles, then sleeps until something that concerns it happens.

use std::sync::Arc;

use kube::ResourceExt;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::controller::{self, Feed, name_of};
use super::deployed::Deployed;
use super::events::Events;
use super::pass::{DriftPolicy, Pass};
use super::problem::{Alarm, Problem, Reason, Retry};
use super::reads::Reads;
use super::render::Renderer;
use super::rolling::Ticket;
use super::status::{Report, Reporter};
use super::{Context, annotation, finalizer, releases};
use crate::api::TemplateRelease;
use crate::cluster::{Outcome, ReleaseName, Store};

pub struct Reconciler {
    context: Arc<Context>,
    name: ReleaseName,
    release: Arc<TemplateRelease>,
    wake: Arc<Notify>,
    alarm: Alarm,
    events: Events,
    reporter: Reporter,
    renderer: Renderer,
    ticket: Ticket,
    deployed: Option<Deployed>,
    policy: DriftPolicy,
    /// The ServiceAccount.
    account: Reads,
    /// What `dependsOn` names, followed only while a change waits.
    dependencies: Reads,
    has_finalizer: bool,
    /// Asked once, when the release is found to be deleted.
    is_uninstalling: Option<bool>,
    refused_since: Option<Instant>,
    setup_retry: Retry,
    report_retry: Retry,
}

impl Reconciler {
    pub async fn run(context: Arc<Context>, mut feed: Feed) {
        let mut this = Self::new(context, feed.borrow_and_update().clone());
        loop {
            let (context, release) = (this.context.clone(), this.release.clone());
            // Boxed, so that a sleeping release does not hold the memory of a working one.
            controller::pass_while_watched(context, release, feed.clone(), Box::pin(this.reconcile())).await;
            this.ticket.check_in();
            let alarm = this.alarm.0.take();
            tokio::select! {
                _ = feed.changed() => {}
                () = this.wake.notified() => {}
                () = tokio::time::sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
            }
            // It is gone, or in another shard.
            if feed.has_changed().is_err() {
                break;
            }
            let release = feed.borrow_and_update().clone();
            if release.uid() == this.release.uid() {
                this.update(release);
            } else {
                this = Self::new(this.context, release);
            }
        }
        controller::pass(this.context.clone(), this.release.clone(), Box::pin(this.finish())).await;
    }

    fn new(context: Arc<Context>, release: Arc<TemplateRelease>) -> Self {
        let (name, wake) = (name_of(&*release), Arc::new(Notify::new()));
        Self {
            alarm: Alarm::default(),
            events: Events::default(),
            reporter: Reporter::new(&release),
            renderer: Renderer::default(),
            ticket: context.rolling.ticket(&wake),
            deployed: None,
            policy: DriftPolicy::default(),
            account: Reads::new(&context, &name, &wake),
            dependencies: Reads::new(&context, &name, &wake),
            has_finalizer: finalizer::is_on(&*release),
            is_uninstalling: None,
            refused_since: None,
            setup_retry: Retry::default(),
            report_retry: Retry::default(),
            context,
            name,
            release,
            wake,
        }
    }

    /// Takes a newer version of the release. Whatever a person changed in it is a reason to try again at once.
    fn update(&mut self, release: Arc<TemplateRelease>) {
        let old = std::mem::replace(&mut self.release, release);
        let new = &self.release;
        if old.finalizers() != new.finalizers() {
            self.has_finalizer = finalizer::is_on(&**new);
        }
        if old.resource_version() != new.resource_version() {
            self.setup_retry.hurry();
        }
        if old.metadata.generation == new.metadata.generation && old.annotations() == new.annotations() {
            return;
        }
        if old.spec.on_failure != new.spec.on_failure {
            self.renderer.render_again();
        }
        let Some(deployed) = &mut self.deployed else { return };
        (deployed.admit_retry, deployed.write_retry, deployed.prune_retry, deployed.rollback_retry) =
            Default::default();
        if old.spec.suspend && !new.spec.suspend {
            deployed.started = Instant::now();
        }
        let is_requested = old.annotations().get(annotation::RECONCILE) != new.annotations().get(annotation::RECONCILE);
        if is_requested
            || old.spec.health.rules != new.spec.health.rules
            || old.spec.drift.ignore != new.spec.drift.ignore
        {
            deployed.doubt_all();
        }
    }

    async fn reconcile(&mut self) {
        let is_deleted = self.release.metadata.deletion_timestamp.is_some();
        if is_deleted && !self.has_finalizer {
            return;
        }
        let mut verdict = match self.set_up(is_deleted).await {
            Err(problem) => Some(Err(problem)),
            Ok(account) if is_deleted => match self.clean_up(account).await {
                Ok(()) => return,
                waiting => Some(waiting),
            },
            Ok(_) if self.release.spec.suspend => self.stand_by(Problem::new(Reason::Suspended, "spec.suspend is set")),
            Ok(Err(problem)) => self.stand_by(problem),
            Ok(Ok(())) => self.keep_applied().await,
        };
        self.renderer.turn = None;
        self.ticket.settle(!is_deleted && self.is_rolling(verdict.as_ref()));
        let saved = match &mut self.deployed {
            Some(deployed) => deployed.save().await,
            None => Ok(()),
        };
        if let Err(problem) = &saved {
            verdict = Some(Err(problem.clone()));
        }
        if self.deployed.take_if(|deployed| deployed.is_outdated).is_some() {
            self.renderer = Renderer::default();
        }
        if verdict == Some(Ok(())) {
            self.context.confirmed.add(&self.release);
        }

        let handled_request = self.renderer.handled_request(&self.release);
        let report = Report { verdict, deployed: self.deployed.as_ref(), policy: &self.policy, handled_request };
        let reported =
            self.reporter.report(&self.context, &self.release, report, &mut self.events, &mut self.alarm).await;
        self.events.publish(&self.context.client, &*self.release).await;
        if let Err(problem) = self.report_retry.record(saved.and(reported.map_err(Problem::from)), &mut self.alarm) {
            tracing::warn!("{}", problem.message);
        }
    }

    /// Whether a revision is on its way. One that waits for a person must not keep others waiting too.
    fn is_rolling(&self, verdict: Option<&Result<(), Problem>>) -> bool {
        use Reason::{InvalidSpec, PruneHeld, ServiceAccountMissing, Suspended};
        let reason = verdict.and_then(|verdict| verdict.as_ref().err()).map(|problem| problem.reason);
        let current = self.deployed.as_ref().and_then(|deployed| deployed.state.current());
        current.is_some_and(|current| current.outcome == Outcome::Pending)
            && !matches!(reason, Some(InvalidSpec | PruneHeld | ServiceAccountMissing | Suspended))
    }

    /// Adds the finalizer and loads the state. The inner result says whether the ServiceAccount exists.
    async fn set_up(&mut self, is_deleted: bool) -> Result<Result<(), Problem>, Problem> {
        self.setup_retry.wait(&mut self.alarm)?;
        let context = self.context.clone();
        let result = async {
            let _turn = if self.deployed.is_none() { context.loads.acquire().await.ok() } else { None };
            if !self.has_finalizer && !is_deleted {
                self.set_finalizer(true).await?;
            }
            if self.deployed.is_none() {
                let deployed = Deployed::load(&context, &self.release, &self.wake).await?;
                deployed.loss.iter().for_each(|loss| self.events.add(Reason::StateLost, loss.message.clone()));
                self.deployed = Some(deployed);
            }
            self.account
                .service_account(&context.client, &self.name.namespace, self.release.spec.service_account())
                .await
        };
        let result = result.await;
        self.setup_retry.record(result, &mut self.alarm)
    }

    /// Does nothing until the problem has passed, and then starts from the inputs.
    fn stand_by(&mut self, problem: Problem) -> Option<Result<(), Problem>> {
        self.renderer = Renderer::default();
        self.deployed.iter_mut().for_each(|deployed| deployed.started = Instant::now());
        Some(Err(problem))
    }

    async fn keep_applied(&mut self) -> Option<Result<(), Problem>> {
        let policy = match DriftPolicy::of(&self.release, &mut self.alarm) {
            Ok(policy) => policy,
            // Repairing with a mistyped pause or ignore rule would undo what it was meant to protect.
            Err(problem) => return self.stand_by(problem),
        };
        if std::mem::replace(&mut self.policy, policy).mode != self.policy.mode {
            let observed = self.deployed.iter_mut().flat_map(|deployed| deployed.observed.values_mut());
            observed.for_each(|observed| observed.needs_reading |= observed.is_doubted);
        }
        self.renderer.advance(&self.context, &self.release, &self.wake, &mut self.alarm);

        let (mut pass, renderer, dependencies, _) = self.pass()?;
        let result = pass.run(renderer, dependencies).await;
        if self.renderer.candidate.is_none() {
            self.dependencies = Reads::new(&self.context, &self.name, &self.wake);
        }
        match self.renderer.verdict() {
            Some(rendered) => Some(rendered.and(result)),
            None if self.reporter.has_observed(&self.release) => None,
            None => Some(Err(Problem::new(Reason::Progressing, "fetching and rendering"))),
        }
    }

    async fn clean_up(&mut self, account: Result<(), Problem>) -> Result<(), Problem> {
        self.renderer = Renderer::default();
        let is_uninstalling = match self.is_uninstalling {
            Some(known) => known,
            None => {
                let answer = finalizer::is_uninstalling(&self.context.client, &releases()).await;
                *self.is_uninstalling.insert(self.setup_retry.record(answer, &mut self.alarm)?)
            }
        };
        if let Some((mut pass, _, _, refused_since)) = self.pass() {
            pass.clean_up(account, is_uninstalling, refused_since).await?;
        }
        self.events.publish(&self.context.client, &*self.release).await;
        let result = async {
            if let Some(deployed) = &mut self.deployed {
                deployed.erase().await?;
            }
            self.set_finalizer(false).await
        };
        let result = result.await;
        self.setup_retry.record(result, &mut self.alarm)?;
        self.deployed = None;
        tracing::info!("deleted");
        Ok(())
    }

    fn pass(&mut self) -> Option<(Pass<'_>, &mut Renderer, &Reads, &mut Option<Instant>)> {
        let mut pass = Pass {
            context: &self.context,
            release: &self.release,
            deployed: self.deployed.as_mut()?,
            events: &mut self.events,
            alarm: &mut self.alarm,
            reporter: &mut self.reporter,
            ticket: &mut self.ticket,
            client: self.context.client.acting_as(&self.name.namespace, self.release.spec.service_account()),
            policy: &self.policy,
            render: None,
            checked: Default::default(),
        };
        pass.hide_secrets(&self.renderer);
        Some((pass, &mut self.renderer, &self.dependencies, &mut self.refused_since))
    }

    async fn set_finalizer(&mut self, is_wanted: bool) -> Result<(), Problem> {
        finalizer::set(&self.context.client, &releases(), &*self.release, is_wanted).await?;
        self.has_finalizer = is_wanted;
        Ok(())
    }

    /// The release has left the watch. If its finalizer was stripped, its objects stay, but its stored secrets go.
    async fn finish(self) {
        self.context.confirmed.forget(&self.name);
        self.context.metrics.set_drifted(&self.name, 0);
        let (client, ReleaseName { namespace, name }) = (&self.context.client, &self.name);
        if self.deployed.is_some() && matches!(client.metadata(&releases(), namespace, name).await, Ok(None)) {
            tracing::warn!("the release was deleted without its finalizer; its objects are left in the cluster");
            let store = Store::new(client, &self.context.key, &self.name, &self.release.uid().unwrap_or_default());
            if let Err(error) = store.erase().await {
                tracing::warn!(%error, "cannot delete the stored state");
            }
        }
    }
}
