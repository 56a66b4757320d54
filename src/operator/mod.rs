//! The controller: it keeps each TemplateRelease rendered, applied and reported on.
//!
//! Every release has a task of its own, which sleeps until a watch or a deadline wakes it. Only rendering and
//! applying a new revision take one of a few shared turns, so drift repair never queues behind them.

mod admit;
mod churn;
mod cleanup;
mod conditions;
mod controller;
mod depends;
mod deployed;
mod election;
mod events;
mod finalizer;
mod health;
mod host;
mod inspect;
mod job;
mod metrics;
mod pass;
mod plan;
mod policy;
mod preflight;
mod probes;
mod problem;
mod prune;
mod pushes;
mod quota;
mod reads;
mod reconcile;
mod render;
mod rights;
mod role;
mod rollback;
mod rolling;
mod rollout;
mod set;
mod shard;
mod startup;
mod status;
mod write;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{RwLock, Semaphore};

use self::election::Election;
use self::metrics::Metrics;
use self::role::Standing;
use self::startup::Startup;
use crate::api::{TemplateRelease, TemplateReleaseSet, annotation};
use crate::cluster::{self, Client, Overseer, Resource, Watches};
use crate::engine::{Key, Policies};
use crate::fetch::{Fetcher, Guard};
use crate::sandbox::{Limits, Pool};
use crate::sync::Shares;

const API_VERSION: &str = "trel.dev/v1alpha1";
const KIND: &str = "TemplateRelease";

/// How many releases read their stored state at once, so that a start does not flood the API server.
const CONCURRENT_LOADS: usize = 16;
/// When many releases change at once, saying that each is on its way would crowd out drift repair and the work itself.
const PROGRESS_REPORTS_PER_SECOND: u32 = 10;
/// Each worker may use the whole memory limit, so more cores do not mean ever more of them.
const MOST_WORKERS: usize = 4;
/// Two for a busy namespace, and one that it leaves to the others.
const FEWEST_WORKERS: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// How many releases may render and apply a new revision at once
    #[arg(long, value_name = "COUNT", default_value = "8", value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,

    /// How many releases may be rolling out at once, from the first write until they are healthy or have failed
    /// [default: no limit]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    max_rolling: Option<u16>,

    /// How long a deleted release waits for a missing ServiceAccount or missing rights before it orphans its objects
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = humantime::parse_duration)]
    orphan_after: Duration,

    /// Policies for all releases, which none can switch off: a YAML list, as in a release's spec.policies
    #[arg(long, value_name = "FILE")]
    policies: Option<PathBuf>,

    /// Serve /metrics, /healthz and /readyz on this address, such as 0.0.0.0:8080
    #[arg(long, value_name = "ADDRESS")]
    metrics_address: Option<SocketAddr>,

    /// Take push webhooks at /hooks/NAMESPACE on this address, such as 0.0.0.0:9292
    #[arg(long, value_name = "ADDRESS")]
    webhook_address: Option<SocketAddr>,

    /// Where other replicas reach this one, so that a standby can pass pushes on [default: the webhook's own address]
    #[arg(long, value_name = "IP", env = "TREL_ADVERTISE_IP")]
    advertise_ip: Option<IpAddr>,

    #[command(flatten)]
    shard: shard::Shard,

    #[command(flatten)]
    election: election::Options,

    #[command(flatten)]
    guard: Guard,

    #[command(flatten)]
    limits: Limits,
}

/// What all releases share.
struct Context {
    options: Options,
    /// Has the operator's own rights.
    client: Client,
    key: Key,
    policies: Policies,
    watches: Watches,
    fetcher: Fetcher,
    pushes: Arc<pushes::Pushes>,
    pool: Pool,
    /// A job takes one of these before it asks the pool.
    workers: Shares,
    turns: Shares,
    rolling: rolling::Line,
    loads: Semaphore,
    progress_reports: quota::Quota,
    releases: controller::Registry<TemplateRelease>,
    sets: controller::Registry<TemplateReleaseSet>,
    snapshots: set::Snapshots,
    confirmed: set::Confirmed,
    metrics: Arc<Metrics>,
    /// Each pass shares this, and a drain takes it whole.
    passes: RwLock<()>,
}

fn releases() -> Resource {
    Resource::new(API_VERSION, "templatereleases", true)
}

/// Counts requests, and with a standing lets only a leader write.
struct Oversight(Arc<Metrics>, Option<Arc<Standing>>);

impl Overseer for Oversight {
    fn may_write(&self) -> bool {
        self.1.as_ref().is_none_or(|standing| standing.leads())
    }

    fn answered(&self, method: &http::Method, failure: Option<&cluster::Error>, took: Duration) {
        self.0.count_request(method, failure, took);
    }
}

/// Runs until SIGINT or SIGTERM, or until another process has taken the Lease.
pub async fn run(options: Options) -> Result<(), String> {
    let listen = |kind| signal(kind).map_err(|error| format!("cannot listen for signals: {error}"));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let mut signalled = async || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let standing = Arc::<Standing>::default();
    let (context, mut election) = tokio::select! {
        started = start(options, &standing) => started?,
        () = signalled() => return Ok(()),
    };
    let drained = async {
        signalled().await;
        standing.begin_stop();
        tracing::info!("stopping once the work in progress is done");
        tokio::select! {
            drained = tokio::time::timeout(context.options.election.drain_timeout, context.passes.write()) => drained.ok(),
            () = signalled() => None,
        }
    };
    let drained = tokio::select! {
        result = controller::run(context.clone()) => return result,
        lost = election.hold() => return Err(lost),
        drained = drained => drained,
    };
    match &drained {
        Some(_) => election.resign().await,
        None => tracing::warn!("a request may still be on its way, so the lease is left to run out"),
    }
    Ok(())
}

/// Returns once this process leads. Until then it holds no release and watches only the Lease.
async fn start(options: Options, standing: &Arc<Standing>) -> Result<(Arc<Context>, Election), String> {
    let policies = options.policies.as_deref().map(crate::api::read_policies).transpose();
    let policies = policies.and_then(|found| Policies::standalone("--policies", &found.unwrap_or_default()));
    let policies = policies.map_err(|error| error.to_string())?;
    let (metrics, pushes) = (Arc::new(Metrics::new(options.shard.name())), Arc::<pushes::Pushes>::default());
    if let Some(address) = options.metrics_address {
        let served = probes::serve(address, metrics.clone(), standing.clone()).await;
        served.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    }
    if let Some(address) = options.webhook_address {
        pushes
            .serve(address, standing.clone())
            .await
            .map_err(|error| format!("cannot listen on {address}: {error}"))?;
    }
    let client = Client::connect().await.map_err(|error| error.to_string())?;
    let client = client.overseen_by(Oversight(metrics.clone(), None));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = client.default_namespace(), "started");

    let webhook =
        options.webhook_address.map(|own| SocketAddr::new(options.advertise_ip.unwrap_or(own.ip()), own.port()));
    let webhook = webhook.filter(|address| !address.ip().is_unspecified());
    let mut election =
        Election::new(&options.election, client.clone(), standing.clone(), options.shard.lease(), webhook);
    let mut startup = Startup::default();
    let key = loop {
        match take_the_lead(&client, &mut election).await {
            Ok(key) => break key,
            Err(error) if startup.is_hopeless(&client).await => return Err(error),
            Err(error) => tracing::warn!(error, "waiting for the API server"),
        }
        tokio::time::sleep(controller::WATCH_RETRY).await;
    };

    let client = client.overseen_by(Oversight(metrics.clone(), Some(standing.clone())));
    let workers = std::thread::available_parallelism().map_or(1, usize::from).clamp(FEWEST_WORKERS, MOST_WORKERS);
    let context = Arc::new(Context {
        watches: Watches::new(client.clone()),
        fetcher: Fetcher::guarded(options.guard.clone()),
        pool: Pool::new(options.limits, workers),
        workers: Shares::new(workers),
        turns: Shares::new(options.concurrency.into()),
        rolling: rolling::Line::new(options.max_rolling.map(usize::from)),
        loads: Semaphore::new(CONCURRENT_LOADS),
        progress_reports: quota::Quota::new(PROGRESS_REPORTS_PER_SECOND),
        releases: Default::default(),
        sets: Default::default(),
        snapshots: Default::default(),
        confirmed: Default::default(),
        passes: RwLock::new(()),
        key,
        pushes,
        policies,
        metrics,
        client,
        options,
    });
    context.metrics.observe(&context);
    Ok((context, election))
}

async fn take_the_lead(client: &Client, election: &mut Election) -> Result<Key, String> {
    for kind in [KIND, set::KIND] {
        client.resource(API_VERSION, kind).await.map_err(|error| match error {
            cluster::Error::UnknownKind { .. } => {
                format!("{error}; run `trel crds | kubectl apply --server-side -f -`")
            }
            error => error.to_string(),
        })?;
    }
    election.win().await?;
    cluster::load_key(client).await
}
