//! One set's task: it reconciles, then sleeps until something that concerns it happens.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::children::Children;
use super::inputs::Inputs;
use super::namespaces::Namespaces;
use super::pass::{Pass, Retries};
use super::sets;
use super::state::{self, Stored};
use super::status::Reporter;
use crate::api::{DeletionPolicy, TemplateReleaseSet};
use crate::cluster::{ReleaseName, abridged};
use crate::operator::controller::{self, Feed, name_of};
use crate::operator::events::Events;
use crate::operator::pass::MOST_NAMED;
use crate::operator::problem::{Alarm, Problem, Reason, Retry};
use crate::operator::reads::Reads;
use crate::operator::{Context, finalizer};

/// A pass looks at every release, so the changes to them are gathered for a moment.
const GATHER: Duration = Duration::from_millis(25);

pub struct Reconciler {
    context: Arc<Context>,
    name: ReleaseName,
    set: Arc<TemplateReleaseSet>,
    wake: Arc<Notify>,
    alarm: Alarm,
    events: Events,
    reporter: Reporter,
    stored: Option<Stored>,
    inputs: Inputs,
    namespaces: Namespaces,
    children: Children,
    account: Reads,
    has_finalizer: bool,
    /// Asked once, when the set is found to be deleted.
    is_uninstalling: Option<bool>,
    retries: Retries,
    setup_retry: Retry,
    report_retry: Retry,
}

impl Reconciler {
    pub async fn run(context: Arc<Context>, mut feed: Feed<TemplateReleaseSet>) {
        let mut this = Self::new(context, feed.borrow_and_update().clone());
        loop {
            let (context, set) = (this.context.clone(), this.set.clone());
            controller::pass_while_watched(context, set, feed.clone(), Box::pin(this.reconcile())).await;
            let alarm = this.alarm.0.take();
            tokio::select! {
                _ = feed.changed() => {}
                () = this.wake.notified() => {}
                () = tokio::time::sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
            }
            tokio::time::sleep(GATHER).await;
            // It is gone, or in another shard.
            if feed.has_changed().is_err() {
                break;
            }
            let set = feed.borrow_and_update().clone();
            if set.uid() == this.set.uid() {
                this.update(set);
            } else {
                this = Self::new(this.context, set);
            }
        }
        controller::pass(this.context.clone(), this.set.clone(), Box::pin(this.finish())).await;
    }

    fn new(context: Arc<Context>, set: Arc<TemplateReleaseSet>) -> Self {
        let (name, wake) = (name_of(&*set), Arc::new(Notify::new()));
        Self {
            alarm: Alarm::default(),
            events: Events::default(),
            reporter: Reporter::new(&set),
            stored: None,
            inputs: Inputs::default(),
            namespaces: Namespaces::new(&context.client, &set.spec.namespace_selector, &wake),
            children: Children::default(),
            account: Reads::new(&context, &name, &wake),
            has_finalizer: finalizer::is_on(&*set),
            is_uninstalling: None,
            retries: Retries::default(),
            setup_retry: Retry::default(),
            report_retry: Retry::default(),
            context,
            name,
            set,
            wake,
        }
    }

    fn update(&mut self, set: Arc<TemplateReleaseSet>) {
        let (old, new) = (std::mem::replace(&mut self.set, set), &self.set);
        if old.finalizers() != new.finalizers() {
            self.has_finalizer = finalizer::is_on(&**new);
        }
        if old.metadata.generation != new.metadata.generation || old.annotations() != new.annotations() {
            self.namespaces = Namespaces::new(&self.context.client, &new.spec.namespace_selector, &self.wake);
            (self.retries, self.setup_retry) = Default::default();
        }
    }

    async fn reconcile(&mut self) {
        let (context, set) = (self.context.clone(), self.set.clone());
        let is_deleted = set.metadata.deletion_timestamp.is_some();
        if is_deleted && !self.has_finalizer {
            return;
        }
        let prepared = if is_deleted { self.clean_up().await } else { self.prepare().await };
        let view = match (prepared, &mut self.stored) {
            (Err(problem), _) => Err(problem),
            (Ok(()), None) => return,
            (Ok(()), Some(stored)) if stored.state.target().is_none() => match self.inputs.verdict() {
                Some(Err(problem)) => Err(problem),
                _ => Err(Problem::new(Reason::Progressing, "resolving the inputs")),
            },
            (Ok(()), Some(stored)) => {
                self.children.refresh(&context, &set, &stored.snapshots, &mut self.alarm);
                let pass = Pass {
                    context: &context,
                    set: &set,
                    stored,
                    namespaces: &self.namespaces,
                    children: &mut self.children,
                    events: &mut self.events,
                    alarm: &mut self.alarm,
                    retries: &mut self.retries,
                };
                pass.run(self.inputs.is_current()).await
            }
        };
        let status = self.reporter.status(&set, view, self.inputs.verdict());
        self.stored.iter().for_each(|stored| context.snapshots.offer(&self.name, &stored.snapshots));
        self.stored.take_if(|stored| stored.is_outdated);
        if let Some(status) = status {
            let reported = self.reporter.publish(&context, &set, status, &mut self.events, &mut self.alarm).await;
            if let Err(problem) = self.report_retry.record(reported.map_err(Problem::from), &mut self.alarm) {
                tracing::warn!("{}", problem.message);
            }
        }
        self.events.publish(&context.client, &*set).await;
    }

    /// Gets all that a pass needs: the stored state, the namespaces and the latest revision.
    async fn prepare(&mut self) -> Result<(), Problem> {
        self.setup_retry.wait(&mut self.alarm)?;
        let result = self.set_up().await;
        let account = self.setup_retry.record(result, &mut self.alarm)?;
        let (context, set) = (&self.context, &self.set);
        let Some(stored) = &mut self.stored else { return Ok(()) };
        context.snapshots.offer(&self.name, &stored.snapshots);
        account?;

        let client = context.client.acting_as(&self.name.namespace, set.spec.blueprint.template.spec.service_account());
        self.namespaces.refresh(&client, set, &self.children, &mut self.alarm).await?;
        self.inputs.advance(context, set, stored, &self.namespaces.members, &self.wake, &mut self.alarm);
        let is_new = |digest| stored.state.target().is_none_or(|target| target.digest != digest);
        if let Some(taken) = self.inputs.latest().filter(|taken| is_new(&*taken.digest)) {
            self.retries.state.wait(&mut self.alarm)?;
            let result = stored.begin(taken).await;
            self.retries.state.record(result, &mut self.alarm)?;
            // Before any release is pinned to it.
            context.snapshots.offer(&self.name, &stored.snapshots);
        }
        Ok(())
    }

    /// Adds the finalizer and loads the state. The inner result says whether the ServiceAccount exists.
    async fn set_up(&mut self) -> Result<Result<(), Problem>, Problem> {
        if !self.has_finalizer {
            finalizer::set(&self.context.client, &sets(), &*self.set, true).await?;
            self.has_finalizer = true;
        }
        if self.stored.is_none() {
            self.stored = Some(Stored::load(&self.context, &self.set, &mut self.events).await?);
        }
        self.children.gather(&self.context, &self.set).await?;
        let account = self.set.spec.blueprint.template.spec.service_account();
        self.account.service_account(&self.context.client, &self.name.namespace, account).await
    }

    /// Deletes the releases and waits for them to go, unless the set is being deleted without its dependants.
    async fn clean_up(&mut self) -> Result<(), Problem> {
        let (context, set) = (&self.context, &self.set);
        (self.inputs, self.stored) = (Inputs::default(), None);
        self.setup_retry.wait(&mut self.alarm)?;
        if self.is_uninstalling.is_none() {
            let answer = self.children.gather(context, set).await.map_err(Problem::from);
            let answer = answer.and(finalizer::is_uninstalling(&context.client, &sets()).await);
            self.is_uninstalling = Some(self.setup_retry.record(answer, &mut self.alarm)?);
        }
        self.children.refresh(context, set, &Default::default(), &mut self.alarm);
        // The garbage collector orphans them too, but only those that it has come to know.
        let orphans =
            self.is_uninstalling == Some(true) || set.finalizers().iter().any(|finalizer| finalizer == "orphan");
        let policy = if orphans { DeletionPolicy::Orphan } else { DeletionPolicy::Delete };
        let owned = self.children.by_namespace.iter().filter(|(_, child)| child.is_owned_by(set));
        let due: Vec<_> =
            owned.clone().filter(|(_, child)| !child.is_leaving()).map(|(name, _)| name.clone()).collect();
        let left = abridged(owned.map(|(namespace, _)| namespace), MOST_NAMED, ", ");
        let result = async {
            self.children.remove(context, &due, policy).await?;
            if left.is_empty() {
                state::store(context, set).erase().await.map_err(Problem::state)?;
                finalizer::set(&context.client, &sets(), &**set, false).await?;
                self.has_finalizer = false;
                tracing::info!("deleted");
            }
            Ok(())
        };
        let result = result.await;
        self.setup_retry.record(result, &mut self.alarm)?;
        if left.is_empty() {
            Ok(())
        } else {
            Err(Problem::new(Reason::Deleting, format!("waiting for the releases of {left}")))
        }
    }

    /// The set has left the watch. If its finalizer was stripped, its stored secrets still go.
    async fn finish(self) {
        let (context, ReleaseName { namespace, name }) = (&self.context, &self.name);
        if context.sets.get(&self.name).is_none() {
            context.snapshots.withdraw(&self.name);
        }
        if self.has_finalizer
            && matches!(context.client.metadata(&sets(), namespace, name).await, Ok(None))
            && let Err(error) = state::store(context, &self.set).erase().await
        {
            tracing::warn!(%error, "cannot delete the stored state");
        }
    }
}
