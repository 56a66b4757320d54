//! One set's task: it sets the set up, runs its rollout or its clean-up, and reports on it.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::time::Instant;

use super::children::Children;
use super::env::{Env, Shared};
use super::inputs::Inputs;
use super::ledger::Ledger;
use super::members::Members;
use super::pass::Rollout;
use super::removal::CALM;
use super::reporter::Reporter;
use super::status::{Report, Stepped};
use crate::api::{DeletionPolicy, Reason, Received, TemplateReleaseSet};
use crate::operator::access::Grant;
use crate::operator::report::{MAX_NAMED, NotReady, Notices};
use crate::operator::runtime::{Controller, Requeue, Retry, Setup};
use crate::state::set::State;
use crate::wording::abridged;

pub struct Set {
    shared: Arc<Shared>,
    grant: Grant<TemplateReleaseSet>,
    set: Arc<TemplateReleaseSet>,
    notices: Notices,
    reporter: Reporter,
    report_retry: Retry,
    work: Work,
}

/// All that a pass changes.
struct Work {
    setup: Setup,
    setup_retry: Retry,
    /// `None` until the stored state is loaded.
    ledger: Option<Ledger>,
    inputs: Inputs,
    members: Members,
    children: Children,
    rollout: Rollout,
}

impl Controller for Set {
    type Object = TemplateReleaseSet;
    type Shared = Shared;

    // A pass looks at every release.
    const GATHER: Duration = Duration::from_millis(25);

    fn new(shared: Arc<Shared>, grant: Grant<TemplateReleaseSet>, first: &Received<TemplateReleaseSet>) -> Self {
        let set = first.object.clone();
        let work = Work {
            setup: Setup::new(&grant, &set),
            setup_retry: Retry::default(),
            ledger: None,
            inputs: Inputs::default(),
            members: Members::new(&grant, &set),
            children: Children::default(),
            rollout: Rollout::default(),
        };
        Self {
            reporter: Reporter::new(&set),
            report_retry: Retry::default(),
            notices: Notices::default(),
            work,
            shared,
            grant,
            set,
        }
    }

    async fn reconcile(&mut self, latest: Received<TemplateReleaseSet>) -> Requeue {
        self.update(latest.object.clone());
        let env = Env { shared: &self.shared, set: &self.set, grant: &self.grant, notices: &self.notices };
        let work = &mut self.work;
        let stepped = if self.set.metadata.deletion_timestamp.is_some() {
            match work.clean_up(&env).await {
                Ok(()) => return Requeue { is_ready: true, ..Requeue::default() },
                Err(obstacle) => Err(obstacle),
            }
        } else {
            work.roll_out(&env, latest.refusal.as_deref()).await
        };
        let reported =
            self.reporter.report(&env, stepped.and_then(|stepped| work.report(&env, stepped)), &work.inputs).await;
        if let Err(cause) = self.report_retry.record(reported.map_err(NotReady::from), Instant::now()) {
            self.notices.log_warning(cause.message);
        }
        if let Some(ledger) = &work.ledger {
            ledger.offer(&env);
        }
        if work.ledger.as_ref().is_some_and(Ledger::is_outdated) {
            work.ledger = None;
            self.grant.wake().notify_one();
        }
        self.grant.publish(&self.set, &self.notices).await;
        self.requeue()
    }

    /// If the set's finalizer was stripped, its stored secrets still go.
    async fn finish(&self) {
        if self.shared.sets.get(self.grant.name()).is_none() {
            self.shared.tools.snapshots.withdraw(self.grant.name());
        }
        if self.work.setup.has_finalizer()
            && matches!(self.grant.look_again().await, Ok(None))
            && let Err(error) = self.grant.store().erase().await
        {
            self.notices.log_warning(format!("cannot delete the stored state: {error}"));
        }
    }
}

impl Set {
    /// Takes a newer version of the set. Whatever a person changed in it is a reason to try again at once.
    fn update(&mut self, set: Arc<TemplateReleaseSet>) {
        let old = std::mem::replace(&mut self.set, set);
        let work = &mut self.work;
        work.setup.update(&*old, &self.set);
        if old.metadata.generation != self.set.metadata.generation || old.annotations() != self.set.annotations() {
            work.members.renew(&self.grant, &old, &self.set);
            work.children.forget_stand_ins();
            work.rollout = Rollout::default();
            work.setup_retry = Retry::default();
            if let Some(ledger) = &mut work.ledger {
                ledger.retry = Retry::default();
            }
        }
    }

    fn requeue(&self) -> Requeue {
        let Work { setup_retry, ledger, inputs, members, children, rollout, .. } = &self.work;
        let mut requeue = Requeue { is_ready: self.reporter.says_ready(), ..Requeue::default() };
        requeue.at(self.report_retry.timer());
        requeue.at(self.reporter.timers());
        requeue.at(setup_retry.timer());
        requeue.at(ledger.as_ref().and_then(|ledger| ledger.retry.timer()));
        requeue.at(inputs.timer());
        requeue.at(members.timers());
        requeue.at([members.shrunk + CALM]);
        requeue.at(children.timers());
        requeue.at(rollout.timers());
        requeue
    }
}

impl Work {
    async fn roll_out(&mut self, env: &Env<'_>, refusal: Option<&str>) -> Result<Stepped, NotReady> {
        let missing_account = self.set_up(env).await?;
        let ledger = self.ledger.as_mut().ok_or_else(resolving)?;
        ledger.offer(env);
        if let Some(obstacle) = refusal.map(|refusal| NotReady::new(Reason::InvalidSpec, refusal)).or(missing_account) {
            return Err(obstacle);
        }
        self.members.refresh(env, &self.children).await?;
        self.children.refresh(env, ledger.snapshots());
        self.members.refresh_remote(env, ledger.state(), &mut self.children).await;
        self.inputs.advance(env, ledger, &self.members);
        let deployed = ledger.state().target().map(|target| &target.digest);
        if let Some(taken) = self.inputs.latest().filter(|taken| Some(&taken.digest) != deployed) {
            ledger.begin(env, taken).await?;
        }
        if ledger.state().target().is_none() {
            return Err(self.inputs.outcome().and_then(Result::err).unwrap_or_else(resolving));
        }
        self.children.move_stand_ins(env, ledger.state());
        self.rollout.run(env, ledger, &self.members, &mut self.children, self.inputs.is_current()).await
    }

    /// Adds the finalizer and loads the state. Says that the ServiceAccount is missing, if it is.
    async fn set_up(&mut self, env: &Env<'_>) -> Result<Option<NotReady>, NotReady> {
        let work = async {
            self.setup.set_finalizer(env.grant, env.set, true).await?;
            if self.ledger.is_none() {
                self.ledger = Some(Ledger::load(env).await?);
            }
            // In its format, an operator that knows no other clusters leaves the set alone.
            if let Some(ledger) = self.ledger.as_mut().filter(|it| it.state().is_fleet != env.set.spec.is_fleet()) {
                ledger.save(env, State { is_fleet: env.set.spec.is_fleet(), ..ledger.state().clone() }).await?;
            }
            self.children.gather(env).await?;
            self.setup.missing_account(env.grant, env.template().service_account()).await
        };
        self.setup_retry.run(work).await
    }

    fn report<'a>(&'a self, env: &Env<'a>, stepped: Stepped) -> Result<Report<'a>, NotReady> {
        Ok(Report {
            set: env.set,
            state: self.ledger.as_ref().ok_or_else(resolving)?.state(),
            members: &self.members.all,
            children: &self.children,
            waves: env.set.spec.rollout.all_waves(),
            stepped,
            notices: env.notices,
        })
    }

    /// Deletes the releases and waits for them to go, unless the set is being deleted without its dependants.
    async fn clean_up(&mut self, env: &Env<'_>) -> Result<(), NotReady> {
        if !self.setup.has_finalizer() {
            return Ok(());
        }
        self.inputs = Inputs::default();
        self.ledger = None;
        let work = async {
            self.children.gather(env).await?;
            // The garbage collector orphans them too, but only those that it has come to know.
            let orphans = self.setup.is_uninstalling(env.grant).await?
                || env.set.finalizers().iter().any(|finalizer| finalizer == "orphan");
            self.children.refresh(env, &Default::default());
            let owned = self.children.by_key.iter().filter(|(_, child)| child.is_owned_by(env.set));
            let due: Vec<_> =
                owned.clone().filter(|(_, child)| !child.is_leaving()).map(|(name, _)| name.clone()).collect();
            let left = abridged(owned.map(|(namespace, _)| namespace), MAX_NAMED, ", ");
            self.children
                .remove(env, &due, if orphans { DeletionPolicy::Orphan } else { DeletionPolicy::Delete })
                .await?;
            if left.is_empty() {
                env.grant.store().erase().await.map_err(NotReady::state)?;
                self.setup.set_finalizer(env.grant, env.set, false).await?;
                env.notices.log_info("deleted");
            }
            Ok(left)
        };
        let left = self.setup_retry.run(work).await?;
        if left.is_empty() {
            Ok(())
        } else {
            Err(NotReady::new(Reason::Deleting, format!("waiting for the releases of {left}")))
        }
    }
}

fn resolving() -> NotReady {
    NotReady::new(Reason::Progressing, "resolving the inputs")
}
