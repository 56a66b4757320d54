//! What a pass works with and does not change. None of it reaches the operator's own rights.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::drift_policy::DriftPolicy;
use super::loads::Loads;
use super::reporter::Reporter;
use super::rolling::Line;
use crate::api::{ReleaseName, TemplateRelease, TemplateReleaseSpec, annotation};
use crate::apply::{Applier, Digest, Force, Judge, Needs, Render};
use crate::connection::Scoped;
use crate::engine::Key;
use crate::k8s::ObjectId;
use crate::operator::access::Grant;
use crate::operator::inputs::Tools;
use crate::operator::notify::Outbox;
use crate::operator::report::Notices;
use crate::operator::runtime::{Quota, Registry};
use crate::state::{Purpose, State};
use crate::sync::{Shares, locked};

/// How many releases are cleaned up after at once, and how many of one namespace.
const CONCURRENT_CLEANUPS: (usize, usize) = (128, 12);
/// The same for releases that read objects for their health rules.
const CONCURRENT_JUDGEMENTS: (usize, usize) = (32, 2);
/// The same for passes over large releases, which hold a thread and an unpacked render each.
const CONCURRENT_LARGE_PASSES: (usize, usize) = (12, 3);
/// When many releases change at once, saying that each is on its way would crowd out drift repair and the work itself.
const PROGRESS_REPORTS_PER_SECOND: u32 = 10;
/// In a backlog, for that and for looks at the pods of what is not healthy yet.
const BACKLOG_REPORTS_PER_SECOND: u32 = 1;
/// Likewise for saying that a release has seen a commit which changes nothing for it.
const VERSION_REPORTS_PER_SECOND: u32 = 100;

/// What all releases share.
pub struct Shared {
    pub releases: Arc<Registry<TemplateRelease>>,
    pub rolling: Line,
    pub(super) tools: Arc<Tools>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) loads: Loads,
    pub(super) cleanups: Shares,
    pub(super) judgements: Shares,
    pub(super) large_passes: Shares,
    pub(super) progress_reports: Quota,
    pub(super) backlog_reports: Quota,
    pub(super) version_reports: Quota,
    pub(super) orphan_after: Duration,
    /// The releases that are asked to check their sources, and when they were.
    pub(super) nudges: std::sync::Mutex<HashMap<ReleaseName, Instant>>,
}

impl Shared {
    pub fn new(tools: Arc<Tools>, outbox: Arc<Outbox>, max_rolling: Option<usize>, orphan_after: Duration) -> Self {
        Self {
            releases: Arc::default(),
            rolling: Line::new(max_rolling),
            tools,
            outbox,
            loads: Loads::default(),
            cleanups: Shares::with_limit(CONCURRENT_CLEANUPS.0, CONCURRENT_CLEANUPS.1),
            progress_reports: Quota::new(PROGRESS_REPORTS_PER_SECOND),
            backlog_reports: Quota::new(BACKLOG_REPORTS_PER_SECOND),
            version_reports: Quota::new(VERSION_REPORTS_PER_SECOND),
            judgements: Shares::with_limit(CONCURRENT_JUDGEMENTS.0, CONCURRENT_JUDGEMENTS.1),
            large_passes: Shares::with_limit(CONCURRENT_LARGE_PASSES.0, CONCURRENT_LARGE_PASSES.1),
            orphan_after,
            nudges: Default::default(),
        }
    }

    /// Whether releases are waiting to be checked or rendered. A request that can be put off then only delays them.
    pub(super) fn has_backlog(&self, release: &ReleaseName) -> bool {
        self.tools.checks.has_backlog(&release.namespace) || self.tools.turns.has_backlog(&release.namespace)
    }

    /// Has a release of this shard check its sources now, ahead of its interval.
    pub(super) fn nudge(&self, name: &ReleaseName) {
        if self.releases.get(name).is_some() {
            locked(&self.nudges).insert(name.clone(), Instant::now());
            self.releases.wake(name);
        }
    }
}

pub struct Env<'a> {
    pub shared: &'a Arc<Shared>,
    pub release: &'a Arc<TemplateRelease>,
    pub grant: &'a Grant<TemplateRelease>,
    /// The cluster that the objects are in, with the release's rights.
    pub client: Scoped,
    pub drift: &'a DriftPolicy,
    pub notices: &'a Notices,
    pub reporter: &'a Mutex<Reporter>,
}

impl<'a> Env<'a> {
    pub fn spec(&self) -> &'a TemplateReleaseSpec {
        &self.release.spec
    }

    pub fn tools(&self) -> &'a Arc<Tools> {
        &self.shared.tools
    }

    pub fn key(&self) -> &'a Key {
        self.tools().keys.root()
    }

    pub fn judge(&self) -> Judge<'a> {
        Judge(&self.spec().health.rules)
    }

    /// For reading and deleting. To write, see [`Self::applier_for`].
    pub fn applier(&self) -> Applier {
        Applier {
            client: self.client.clone(),
            releases: self.grant.rivals(),
            release: self.grant.owner().clone(),
            ignore: self.drift.ignore.clone(),
            autoscaled: Default::default(),
            repairs: false,
            force: Force::of(self.spec()),
        }
    }

    pub fn applier_for(&self, render: &Render) -> Applier {
        Applier { autoscaled: render.autoscaled(), ..self.applier() }
    }

    /// What the render, and the release itself, cannot do without.
    pub fn needs(&self, state: &State, render: &Render) -> Needs {
        let rendered = render.manifests.iter().map(|manifest| &manifest.id);
        let mut needs =
            Needs::of(rendered, &render.ignored, &render.needed, |id| state.inventory.get(id)?.plural.clone());
        let account = match &self.spec().cluster {
            None => Some((&*self.grant.name().namespace, self.spec().service_account())),
            Some(cluster) => cluster.service_account.as_ref().map(|account| (&*account.namespace, &*account.name)),
        };
        if let Some((namespace, name)) = account {
            needs.add(ObjectId::new("", "ServiceAccount", namespace, name), || "the release acts as it".to_owned());
        }
        needs
    }

    fn approval(&self) -> Option<&str> {
        self.release.annotations().get(annotation::APPROVE).map(String::as_str)
    }

    pub fn plan_id(&self, parts: &[String]) -> Digest {
        let published = self.release.status.as_ref().and_then(|status| status.plan.as_ref());
        self.tools().keys.issue(
            Purpose::Plan,
            parts,
            published.map(|plan| &*plan.id).into_iter().chain(self.approval()),
        )
    }

    pub fn is_approved(&self, plan_id: &str) -> bool {
        self.approval() == Some(plan_id)
    }
}
