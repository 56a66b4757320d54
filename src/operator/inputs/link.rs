//! Follows the Secret of another cluster, and says whether that cluster can be worked on. It never waits for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::api::{ClusterRef, Kind, Reason, TemplateRelease};
use crate::connection::{Login, Reach, Reached};
use crate::k8s::ObjectId;
use crate::operator::access::{Grant, Reads, Target};
use crate::operator::report::NotReady;
use crate::operator::runtime::Retry;

/// How often what cannot be watched is read while something is on its way, unless `interval` is shorter.
const POLL_WHILE_BUSY: Duration = Duration::from_secs(3);

/// Why a release cannot work on its cluster now.
#[derive(Clone)]
pub enum Cut {
    /// It has yet to answer for the first time, so whatever was said of the release stands.
    Connecting,
    /// The Secret is missing, refused or of no use.
    NoLogin(NotReady),
    /// Time or a person may end it.
    Blocked(NotReady),
}

impl Cut {
    pub fn obstacle(&self) -> NotReady {
        match self {
            Self::Connecting => NotReady::new(Reason::Progressing, "connecting to the cluster"),
            Self::NoLogin(obstacle) | Self::Blocked(obstacle) => obstacle.clone(),
        }
    }
}

pub struct Link {
    cluster: ClusterRef,
    service_account: String,
    reads: Reads,
    /// `None` until the Secret, as it is now, has been read.
    target: Option<Arc<Target>>,
    retry: Retry,
    last_poll: Instant,
    next_poll: Option<Instant>,
}

impl Link {
    pub fn new<K: Kind>(grant: &Grant<K>, cluster: ClusterRef, service_account: &str) -> Self {
        Self {
            cluster,
            service_account: service_account.to_owned(),
            reads: grant.reads(),
            target: None,
            retry: Retry::default(),
            last_poll: Instant::now(),
            next_poll: None,
        }
    }

    pub fn is_for(&self, release: &TemplateRelease) -> bool {
        release.spec.cluster.as_deref() == Some(&self.cluster) && release.spec.service_account() == self.service_account
    }

    /// Has the Secret read again, with today's rights.
    pub fn doubt(&mut self) {
        self.target = None;
        self.reads.retain(|_| false);
        self.retry.hurry();
    }

    pub async fn reach<K: Kind>(&mut self, grant: &Grant<K>) -> Result<(Arc<Target>, Arc<Reached>), Cut> {
        let is_replaced = self.target.as_ref().is_some_and(|target| matches!(target.reach(), Reach::Replaced));
        // It stays connected meanwhile, in case the credentials are the same.
        let _before = self.target.clone();
        if !self.reads.forget_changed().is_empty() || is_replaced {
            self.target = None;
            self.retry.hurry();
        }
        let target = match self.target.clone() {
            Some(target) => target,
            None => {
                let Self { cluster, service_account, reads, retry, .. } = self;
                let found = retry.run(connect(grant, cluster, service_account, reads)).await;
                let is_outage = |obstacle: &NotReady| obstacle.reason == Reason::ApiUnavailable;
                let found = found.map_err(|it| if is_outage(&it) { Cut::Blocked(it) } else { Cut::NoLogin(it) })?;
                self.target.insert(found).clone()
            }
        };
        match target.reach() {
            Reach::Up(reached) => Ok((target, reached)),
            Reach::Connecting | Reach::Replaced => Err(Cut::Connecting),
            Reach::Down(why) => {
                let message =
                    format!("cannot reach the cluster {} at {}: {why}", self.cluster.secret_name, target.server);
                Err(Cut::Blocked(NotReady::new(Reason::ClusterUnreachable, message)))
            }
        }
    }

    /// Whether it is time to read what cannot be watched.
    pub fn take_poll(&mut self, now: Instant) -> bool {
        let is_due = self.next_poll.take_if(|time| *time <= now).is_some();
        if is_due {
            self.last_poll = now;
        }
        is_due
    }

    /// `interval` is `None` if all watches work.
    pub fn plan_poll(&mut self, interval: Option<Duration>, is_busy: bool) {
        let interval = interval.map(|interval| if is_busy { interval.min(POLL_WHILE_BUSY) } else { interval });
        // A timer that has run out already would bring no pass.
        self.next_poll = interval.map(|interval| (self.last_poll + interval).max(Instant::now()));
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        self.retry.timer().into_iter().chain(self.next_poll)
    }
}

async fn connect<K: Kind>(
    grant: &Grant<K>,
    cluster: &ClusterRef,
    service_account: &str,
    reads: &Reads,
) -> Result<Arc<Target>, NotReady> {
    if cluster.secret_name.is_empty() {
        return Err(NotReady::new(Reason::InvalidSpec, "spec.cluster needs a secretName"));
    }
    let id = ObjectId::new("", "Secret", &grant.name().namespace, &cluster.secret_name);
    let unusable = |why: String| NotReady::new(Reason::ClusterUnreachable, format!("spec.cluster: {id}: {why}"));
    let secret = reads.get(&grant.client(service_account), "v1", &id).await;
    reads.forget_content();
    let secret = secret.map_err(|error| NotReady::from(error).context(format!("spec.cluster: cannot read {id}")))?;
    let secret = secret.ok_or_else(|| unusable("it does not exist".to_owned()))?;
    Login::read(&secret, cluster.key.as_deref(), cluster.user())
        .and_then(|login| grant.connect(login))
        .map_err(unusable)
}
