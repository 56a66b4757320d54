//! One check of a release's inputs, which runs beside its task and renders if they have changed.

use std::sync::Arc;

use crate::api::{Reason, ReleaseName, TemplateRelease};
use crate::engine::HealthCode;
use crate::fetch::{self, Versions};
use crate::operator::access::{Grant, Reads};
use crate::operator::inputs::{Attempt, Check, Earlier, Past, Rendering, Subject, Verified};
use crate::operator::report::{NotReady, Stage};
use crate::state::{Basis, State};

pub enum Finding {
    /// A render would read just what the last one did. After a start, it comes with what that asked of the cluster.
    Same(Verified, Versions, Option<Arc<Reads>>),
    /// A poll found the same. It has only the versions of the remote sources.
    Unmoved(Verified, Versions),
    /// A poll found that it may not. The full check reads everything again, with today's rights.
    Moved,
    Rendered(Box<Rendering>, Versions),
}

pub struct Job {
    pub attempt: Attempt,
    pub grant: Grant<TemplateRelease>,
    pub release: Arc<TemplateRelease>,
    pub check: Check,
    pub last: Option<Verified>,
    pub is_requested: bool,
    /// The state without its inventory.
    pub revisions: Arc<State>,
    pub was_up_to_date: bool,
}

impl Job {
    pub async fn run(self) -> Result<Finding, NotReady> {
        match self.check {
            Check::Poll => self.poll().await,
            Check::Full => Box::pin(self.check_all()).await,
        }
    }

    async fn poll(&self) -> Result<Finding, NotReady> {
        let Some(last) = &self.last else { return Ok(Finding::Moved) };
        let subject = self.resolve(&self.release.without_cluster_inputs(), &self.grant.target_reads()).await?;
        let Some(verified) = subject.unmoved_from(&self.attempt, last).await? else { return Ok(Finding::Moved) };
        self.attempt.tools.metrics.count_render(true);
        let mut versions = subject.resolved.versions(&[]);
        versions.retain(|(source, _)| subject.resolved.pins.contains_key(source));
        Ok(Finding::Unmoved(verified, versions))
    }

    async fn check_all(&self) -> Result<Finding, NotReady> {
        let metrics = &self.attempt.tools.metrics;
        let questions = self.grant.target_reads();
        let subject = self.resolve(&self.release, &questions).await;
        self.attempt.keep_only_logins(&self.release.spec);
        let subject = subject?;
        let versions = subject.resolved.versions(self.release.status.as_ref().map_or(&[], |status| &status.sources));
        self.check_health_rules().await?;
        if let Some(last) = &self.last
            && let Some(verified) = subject.same_as(&self.attempt, last).await?
        {
            let questions = last.is_only_stored().then(|| Arc::new(self.grant.target_reads()));
            if self.has_same_objects(&last.basis, questions.as_deref()).await {
                metrics.count_render(true);
                self.tell_set(&verified.basis);
                return Ok(Finding::Same(verified, versions, questions));
            }
        }
        metrics.count_render(false);
        let past = Past::new(self.revisions.clone(), self.release.status.as_ref(), self.grant.store());
        let mut rendering =
            subject.render(&self.attempt, questions, self.earlier().await?, past, self.is_requested).await?;
        self.tell_set(&rendering.verified.basis);
        match &mut rendering.result {
            Ok(candidate) => candidate.sources.clone_from(&versions),
            Err(cause) if cause.reason != Reason::RenderFailed => return Err(cause.clone()),
            Err(_) => {}
        }
        Ok(Finding::Rendered(Box::new(rendering), versions))
    }

    async fn resolve(&self, release: &TemplateRelease, questions: &Reads) -> Result<Subject, NotReady> {
        let attempt = &self.attempt;
        let _timer = attempt.tools.metrics.time(Stage::Resolve);
        if release.spec.pin.is_some() {
            return Box::pin(attempt.resolve_pinned(release, questions)).await;
        }
        attempt.listen(release.spec.webhook.as_ref()).await?;
        let resolved = fetch::resolve(release, attempt, &attempt.fetcher, attempt.tools.keys.root()).await?;
        Ok(Subject { resolved, pinned_bases: None })
    }

    /// Reads what the render looked at into `questions`. Without those, a watch has been following it all along.
    async fn has_same_objects(&self, basis: &Basis, questions: Option<&Reads>) -> bool {
        let Some(questions) = questions else { return true };
        let client = &self.attempt.target;
        for (id, _) in &basis.objects {
            let Ok(resource) = client.discovery().resource_in_any_version(&id.group, &id.kind).await else {
                return false;
            };
            if questions.get(client, &resource.api_version, id).await.is_err() {
                return false;
            }
            questions.forget_content();
        }
        questions.versions() == basis.objects
    }

    /// A rule that does not parse would fail the revision only after it was applied.
    async fn check_health_rules(&self) -> Result<(), NotReady> {
        for rule in &self.release.spec.health.rules {
            if let HealthCode::Cel(rule) = rule.code() {
                let parsed =
                    self.attempt.tools.workers.run(&self.attempt.name.namespace, move |pool| pool.parse_cel(rule));
                parsed.await.map_err(|error| NotReady::new(Reason::InvalidSpec, error))?;
            }
        }
        Ok(())
    }

    /// What a set's releases read is what decides whether a commit is a new revision of the set.
    fn tell_set(&self, basis: &Basis) {
        if let Some(pin) = &self.release.spec.pin {
            let set = ReleaseName::new(&self.attempt.name.namespace, &pin.set);
            self.attempt.tools.snapshots.note_read(&set, &pin.digest, &basis.questions);
        }
    }

    async fn earlier(&self) -> Result<Option<Earlier>, NotReady> {
        let first_format = self.revisions.in_first_format();
        if first_format.is_empty() {
            return Ok(None);
        }
        let store = self.grant.store();
        let mut renders = Vec::new();
        for old in first_format {
            renders.extend(store.get(&old.render).await.map_err(NotReady::state)?.map(|packed| (old.inputs, packed)));
        }
        Ok(Some(Earlier { renders, was_up_to_date: self.was_up_to_date }))
    }
}
