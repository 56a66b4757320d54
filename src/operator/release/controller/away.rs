//! What only a release in another cluster does in a pass.

use tokio::time::Instant;

use super::{Readiness, Release};
use crate::api::{Received, TemplateRelease};
use crate::operator::access::{Queue, Target};
use crate::operator::inputs::Cut;
use crate::operator::release::ledger::Stored;
use crate::operator::release::renderer::Renderer;
use crate::operator::report::NotReady;
use crate::operator::runtime::Requeue;
use crate::sync::{Share, apart};

impl Release {
    /// A pass that gives up the places which all releases share as soon as the cluster is slow.
    pub(super) async fn pass_away(
        &mut self,
        target: &Target,
        cleanup: Option<Share>,
        latest: &Received<TemplateRelease>,
        set_up: Result<Option<NotReady>, NotReady>,
    ) -> Requeue {
        if !self.is_large() {
            return target.unless_slow(cleanup, Box::pin(self.pass(latest, set_up))).await;
        }
        let namespace = self.grant.name().namespace.clone();
        let shared = self.shared.clone();
        let work = async {
            let _own = target.take(Queue::LargePasses, &namespace).await;
            let place = shared.large_passes.take(&namespace).await;
            target.unless_slow(place, apart(Box::pin(self.pass(latest, set_up)))).await
        };
        target.unless_slow(cleanup, work).await
    }

    /// Without a state in the newer format, an operator that knows no other clusters would apply the release at home.
    pub(super) async fn mark_as_remote(&mut self) -> Result<(), NotReady> {
        let has_revision = self.release.status.as_ref().is_some_and(|status| status.revision.is_some());
        if self.site.is_marked || has_revision || self.deployed.is_some() {
            return Ok(());
        }
        self.is_new = false;
        self.load_retry.run(Stored::mark_as_remote(&self.grant)).await?;
        self.site.is_marked = true;
        Ok(())
    }

    /// Reads what another cluster does not let the release watch, if it is time for that.
    pub(super) fn poll(&mut self) {
        if self.site.link.as_mut().is_some_and(|link| link.take_poll(Instant::now()))
            && let Some(deployed) = &mut self.deployed
        {
            deployed.observed.doubt_all(deployed.ledger.state());
            deployed.progress.prune_retry.hurry();
            self.grant.doubt_unwatched();
        }
    }

    pub(super) fn plan_poll(&mut self, readiness: &Readiness) {
        let is_busy = self.is_rolling(readiness) || self.is_deleted();
        let must_poll = self.site.cut().is_none() && self.grant.must_poll();
        if let Some(link) = &mut self.site.link {
            link.plan_poll(must_poll.then(|| self.release.spec.interval()), is_busy);
        }
    }

    pub(super) async fn abandon(&mut self, cut: &Cut, is_orphaning: bool) -> Result<(), NotReady> {
        self.renderer = Renderer::default();
        self.admission.start_over();
        let is_uninstalling = self.setup_retry.run(self.setup.is_uninstalling(&self.grant)).await?;
        let mut keeps = is_uninstalling || self.release.spec.orphans();
        if let Some(pin) = self.release.spec.pin.as_ref().filter(|_| !keeps) {
            keeps = self.setup_retry.run(async { Ok(self.grant.set_orphans(&pin.set).await?) }).await?;
        }
        // A cluster that is about to answer can be told that the objects are free. `is_orphaning` would not last until then.
        let keeps = is_orphaning || (keeps && !matches!(cut, Cut::Connecting));
        self.save().await?;
        self.abandon.run(&self.grant, cut, (keeps, self.shared.orphan_after), &self.notices).await?;
        self.deployed = None;
        self.grant.publish(&self.release, &self.notices).await;
        self.setup_retry.run(self.setup.set_finalizer(&self.grant, &self.release, false)).await?;
        self.notices.log_info("deleted");
        Ok(())
    }
}
