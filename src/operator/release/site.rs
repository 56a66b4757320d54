//! Keeps what a release has in memory, and its grant, about the cluster that its spec leads to.

use std::sync::Arc;

use tokio::time::Instant;

use super::ledger::Stored;
use super::relocation::{self, Destination, Relocation};
use crate::api::{Plan, TemplateRelease};
use crate::connection::Reached;
use crate::operator::access::{Grant, Target};
use crate::operator::inputs::{Cut, Link};
use crate::operator::report::{NotReady, Notices};
use crate::state::Keys;

/// For a release at home it is empty.
#[derive(Default)]
pub struct Site {
    pub link: Option<Box<Link>>,
    /// It is known that a state is stored.
    pub is_marked: bool,
    /// What the link led to last.
    away: Option<(Arc<Target>, Arc<Reached>)>,
    /// Why this pass cannot work on the objects.
    cut: Option<Box<Cut>>,
    relocation: Option<Box<Relocation>>,
}

impl Site {
    /// Takes up changes to the spec, the Secret and the cluster. Returns whether it leads elsewhere, or with other
    /// credentials, so that the state must be loaded again.
    pub async fn follow(
        &mut self,
        grant: &Grant<TemplateRelease>,
        release: &TemplateRelease,
        missing_account: Option<&NotReady>,
    ) -> bool {
        if !self.link.as_ref().is_some_and(|link| link.is_for(release)) {
            let link = |cluster| Box::new(Link::new(grant, cluster, release.spec.service_account()));
            self.link = release.spec.cluster.as_deref().cloned().map(link);
        }
        let reached = match (&mut self.link, missing_account) {
            (None, _) => Ok(None),
            (Some(link), Some(missing)) => {
                link.doubt();
                Err(Cut::NoLogin(missing.clone()))
            }
            (Some(link), None) => Box::pin(link.reach(grant)).await.map(Some),
        };
        self.cut = reached.as_ref().err().cloned().map(Box::new);
        let now = match reached {
            Ok(now) => now,
            // What is in memory is as good when the same cluster returns.
            Err(Cut::Blocked(_) | Cut::Connecting) => return false,
            Err(Cut::NoLogin(_)) => return self.away.take().is_some(),
        };
        let address = |away: &Option<(Arc<Target>, _)>| away.as_ref().map(|(target, _)| Arc::as_ptr(target).addr());
        let has_moved = address(&self.away) != address(&now);
        self.away = now;
        has_moved
    }

    /// Aims the grant at the cluster, and fails if the state is about another.
    pub async fn settle(
        &mut self,
        stored: &mut Stored,
        grant: &mut Grant<TemplateRelease>,
        release: &TemplateRelease,
        (keys, notices): (&Keys, &Notices),
    ) -> Result<(), NotReady> {
        let own_hub = grant.hub().to_owned();
        self.aim(grant, &own_hub);
        let destination = Destination {
            identity: self.away.as_ref().map(|(_, reached)| &reached.identity),
            client: grant.target_client(release.spec.service_account()),
            hub: &own_hub,
        };
        self.relocation =
            Box::pin(relocation::settle(stored, destination, release, (keys, notices))).await?.map(Box::new);
        if let Some(cluster) = &stored.state.cluster {
            self.aim(grant, &cluster.hub);
        }
        self.relocation.as_ref().map_or(Ok(()), |relocation| Err(relocation.obstacle.clone()))
    }

    fn aim(&self, grant: &mut Grant<TemplateRelease>, hub: &str) {
        match &self.away {
            Some((target, reached)) => grant.aim_at(target, reached, hub),
            None => grant.aim_at_home(),
        }
    }

    pub fn cut(&self) -> Option<&Cut> {
        self.cut.as_deref()
    }

    pub fn block(&mut self, obstacle: NotReady) {
        self.cut = Some(Box::new(Cut::Blocked(obstacle)));
    }

    /// The move to another cluster that waits for approval.
    pub fn plan(&self) -> Option<&Plan> {
        self.relocation.as_ref().map(|relocation| &relocation.plan)
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        self.link.iter().flat_map(|link| link.timers())
    }
}
