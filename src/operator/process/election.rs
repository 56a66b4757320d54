//! Leader election on a Lease.
//!
//! No clocks are compared: a standby counts from when it saw the Lease change, and the leader from when it sent the
//! change. A leader that cannot renew stops writing and keeps trying, so an outage of the API server restarts nothing.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use http::Method;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::startup::RECONNECT;
use crate::connection::{Cluster, Error, Resource, Scoped};
use crate::operator::runtime::{Leadership, Role};
use crate::state::random_bytes;

const WEBHOOK_ADDRESS: &str = "trel.dev/webhook-address";
const RETRY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[group(id = "election")]
#[command(next_help_heading = "Leader election")]
pub struct Options {
    /// This process's name in the Lease. A process takes over from one of the same name without waiting
    #[arg(long, value_name = "NAME", env = "TREL_IDENTITY")]
    identity: Option<String>,

    /// How long a standby waits for a silent leader, which stops writing after two thirds of it
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,

    /// How long to let the work in progress go on after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = humantime::parse_duration)]
    pub drain_timeout: Duration,
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_valid = duration.subsec_nanos() == 0 && (2..=3600).contains(&duration.as_secs());
    is_valid.then_some(duration).ok_or_else(|| "expected whole seconds, from 2s to 1h".to_owned())
}

fn leases() -> Resource {
    Resource::new("coordination.k8s.io/v1", "leases", true)
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

pub struct Election {
    client: Scoped,
    leadership: Arc<Leadership>,
    name: String,
    identity: Option<String>,
    /// The identity and a random part, which tells this process from an earlier one.
    holder: String,
    duration: Duration,
    webhook: Option<SocketAddr>,
    changes: BoxStream<'static, watcher::Result<Option<Lease>>>,
    /// As last read or written. A write fails if it has changed since.
    lease: Option<Lease>,
}

impl Election {
    /// `webhook` is where other replicas can reach this one's push webhook.
    pub fn new(
        options: &Options,
        cluster: &Cluster,
        leadership: Arc<Leadership>,
        name: String,
        webhook: Option<SocketAddr>,
    ) -> Self {
        let changes = watcher::watch_object(Api::default_namespaced(cluster.kube()), &name).boxed();
        let client = cluster.as_self();
        let identity = options.identity.clone();
        let duration = options.lease_duration;
        let holder = format!("{}_{}", identity.as_deref().unwrap_or("trel"), hex::encode(random_bytes::<4>()));
        Self { client, leadership, name, identity, holder, duration, webhook, changes, lease: None }
    }

    /// Stands by until this process leads.
    pub async fn win(&mut self) -> Result<(), String> {
        let title = format!("the Lease {}/{}", self.client.default_namespace(), self.name);
        let unreadable = |error| format!("cannot get {title}: {error}");
        let found = self.read().await.map_err(unreadable)?;
        let mut free_at = Instant::now();
        self.lease = None;
        self.stand_by(found, &mut free_at);
        loop {
            if let Ok(found) = timeout_at(free_at, self.next_change()).await {
                self.stand_by(found, &mut free_at);
                continue;
            }
            match self.claim().await {
                Ok(()) => break,
                Err(error) if error.is_forbidden() => return Err(format!("cannot write {title}: {error}")),
                Err(error) => {
                    tracing::debug!(%error, "cannot take the lease");
                    free_at = Instant::now() + RETRY;
                    // The watch may be the one thing that is down.
                    let found = self.read_once_reachable().await.map_err(unreadable)?;
                    // An outage keeps the leader from renewing too, so it gets its whole time again.
                    self.lease.take_if(|_| !error.is_conflict());
                    self.stand_by(found, &mut free_at);
                }
            }
        }
        tracing::info!(lease = self.name, holder = self.holder, "leading");
        Ok(())
    }

    /// Takes the latest word on the Lease, and moves the time at which it may be taken.
    fn stand_by(&mut self, found: Option<Lease>, free_at: &mut Instant) {
        let old = std::mem::replace(&mut self.lease, found);
        // The holder of a deleted Lease may still be in its term.
        let Some(lease) = self.lease.as_ref().filter(|lease| old.as_ref() != Some(lease)) else { return };
        let is_own = |name: &str| {
            name == self.holder || name.rsplit_once('_').is_some_and(|(name, _)| Some(name) == self.identity.as_deref())
        };
        let leader = holder(lease).filter(|name| !is_own(name));
        let seconds = lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
        *free_at =
            Instant::now() + leader.map_or(Duration::ZERO, |_| seconds.map_or(self.duration, Duration::from_secs));
        if leader.is_some() && leader != old.as_ref().and_then(holder) {
            tracing::info!(lease = self.name, leader, "standing by");
        }
        let address = leader.and_then(|_| lease.annotations().get(WEBHOOK_ADDRESS)?.parse().ok());
        self.leadership.set(Role::Standby { leader: address.filter(|address| Some(*address) != self.webhook) });
    }

    /// Renews the Lease until someone else has it, and says who.
    pub async fn hold(&mut self) -> String {
        let mut is_failing = false;
        loop {
            let due = Instant::now() + if is_failing { RETRY } else { self.duration / 5 };
            tokio::select! {
                () = sleep_until(due) => {}
                // The watch can be behind, so the renewal decides.
                () = self.rival_seen() => {}
            }
            let failure = match self.as_holder(Self::claim).await {
                Ok(true) => None,
                Ok(false) => {
                    self.leadership.set(Role::Standby { leader: None });
                    let successor = self.lease.as_ref().and_then(holder).unwrap_or("nobody");
                    return format!("lost the lease {}, which {successor} holds now", self.name);
                }
                Err(error) => Some(error),
            };
            match (std::mem::replace(&mut is_failing, failure.is_some()), failure) {
                (false, Some(error)) => {
                    tracing::warn!(%error, "cannot renew the lease; writing stops when it runs out")
                }
                (true, None) => tracing::info!("renewed the lease again"),
                _ => {}
            }
        }
    }

    /// Stops writing, and lets a standby take over without waiting.
    pub async fn resign(&mut self) {
        self.leadership.set(Role::Standby { leader: None });
        match self.as_holder(async |this| this.write(None).await).await {
            Ok(_) => tracing::info!("handed the lease over"),
            Err(error) => tracing::warn!(%error, "cannot hand the lease over, so a standby waits for it to run out"),
        }
    }

    /// Whether the Lease was still this process's to write. An earlier write may have landed with its answer lost.
    async fn as_holder(&mut self, write: impl AsyncFn(&mut Self) -> Result<(), Error>) -> Result<bool, Error> {
        match write(self).await {
            Err(error) if error.is_conflict() || error.is_absent() => self.lease = self.read().await?,
            result => return result.map(|()| true),
        }
        if self.lease.as_ref().is_some_and(|lease| holder(lease) != Some(&self.holder)) {
            return Ok(false);
        }
        write(self).await.map(|()| true)
    }

    async fn rival_seen(&mut self) {
        while self.next_change().await.is_some_and(|lease| holder(&lease) == Some(&self.holder)) {}
    }

    async fn next_change(&mut self) -> Option<Lease> {
        loop {
            match self.changes.next().await {
                Some(Ok(lease)) => return lease,
                _ => sleep(RECONNECT).await,
            }
        }
    }

    async fn claim(&mut self) -> Result<(), Error> {
        let sent = Instant::now();
        self.write(Some(self.holder.clone())).await?;
        // The last third is for requests that are on their way.
        self.leadership.set(Role::Leader { until: sent + self.duration * 2 / 3 });
        self.leadership.stalls.renewed(self.duration / 5, Instant::now());
        Ok(())
    }

    async fn read(&self) -> Result<Option<Lease>, Error> {
        self.in_time(self.client.get_at(&self.path()?)).await
    }

    async fn read_once_reachable(&self) -> Result<Option<Lease>, Error> {
        loop {
            match self.read().await {
                Err(error) if !error.is_forbidden() => sleep(RETRY).await,
                result => return result,
            }
        }
    }

    async fn write(&mut self, holder: Option<String>) -> Result<(), Error> {
        let mut lease = self.lease.clone().unwrap_or_default();
        let old = lease.spec.take().unwrap_or_default();
        let now = Some(MicroTime(Timestamp::now()));
        let is_new = holder.is_some() && holder != old.holder_identity;
        lease.metadata.name = Some(self.name.clone());
        lease.annotations_mut().remove(WEBHOOK_ADDRESS);
        lease.annotations_mut().extend(self.webhook.map(|address| (WEBHOOK_ADDRESS.to_owned(), address.to_string())));
        lease.spec = Some(LeaseSpec {
            holder_identity: holder,
            lease_duration_seconds: self.duration.as_secs().try_into().ok(),
            lease_transitions: Some(old.lease_transitions.map_or(0, |count| count.saturating_add(is_new.into()))),
            acquire_time: if is_new { now.clone() } else { old.acquire_time },
            renew_time: now,
            ..LeaseSpec::default()
        });
        let client = &self.client;
        let body = json!(lease);
        self.lease = Some(match self.lease {
            Some(_) => self.in_time(client.send_json(Method::PUT, &self.path()?, &body)).await?,
            None => self.in_time(client.create(&leases(), client.default_namespace(), &body)).await?,
        });
        Ok(())
    }

    fn path(&self) -> Result<String, Error> {
        leases().path(self.client.default_namespace(), &self.name)
    }

    /// A request that hangs must leave time for another within the term.
    async fn in_time<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let limit = (self.duration / 3).max(Duration::from_secs(2));
        timeout(limit, request).await.map_err(|_| Error::Unreachable(format!("timed out after {limit:?}")))?
    }
}
