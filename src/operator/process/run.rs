//! From the start to the stop.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::controllers::Controllers;
use super::election::Election;
use super::options::Options;
use super::startup::{RECONNECT, Startup};
use crate::api::read_policies;
use crate::apply::Digest;
use crate::connection::{self, Cluster, Middleware, Plugins, Scoped, find_cluster};
use crate::engine::Policies;
use crate::fetch::{Fetcher, Providers};
use crate::operator::inputs::{Allowance, Checks, Pushes, Snapshots, Tools};
use crate::operator::report::Metrics;
use crate::operator::runtime::{Leadership, Workers};
use crate::operator::serve::{serve_hooks, serve_probes};
use crate::state::{Keys, load_key};
use crate::sync::Shares;

/// How long a process that stops goes on sending them.
const LAST_NOTIFICATIONS: Duration = Duration::from_secs(5);

/// Counts requests, and lets only a leader write.
struct Fence {
    metrics: Arc<Metrics>,
    /// `None` for the connection that writes the Lease.
    leadership: Option<Arc<Leadership>>,
}

impl Middleware for Fence {
    fn write_fence(&self) -> Option<&'static str> {
        self.leadership.as_ref().filter(|leadership| !leadership.leads()).map(|_| "the operator's lease has run out")
    }

    fn answered(&self, method: &http::Method, status: Option<http::StatusCode>, took: Duration) {
        self.metrics.count_request(method, status, took);
    }
}

/// Left to itself, glibc comes to serve large blocks from its heap. The compressor's state is an aligned block of
/// 300 KiB, which never fits into the hole that the last one left, so each stored revision could cost that much for good.
fn map_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it sets a number under the allocator's lock. This is the value that glibc starts with.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// Runs until SIGINT or SIGTERM, or until another process has taken the Lease.
pub async fn run(options: Options) -> Result<(), String> {
    map_large_blocks();
    let listen = |kind| signal(kind).map_err(|error| format!("cannot listen for signals: {error}"));
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let mut signalled = async || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let leadership = Arc::<Leadership>::default();
    let (controllers, mut election) = tokio::select! {
        started = start(&options, &leadership) => started?,
        () = signalled() => return Ok(()),
    };
    let drained = async {
        signalled().await;
        leadership.begin_stop();
        tracing::info!("stopping once the work in progress is done");
        tokio::select! {
            drained = tokio::time::timeout(options.election.drain_timeout, controllers.runtime.drain()) => drained.ok(),
            () = signalled() => None,
        }
    };
    let drained = tokio::select! {
        result = controllers.run() => return result,
        lost = election.hold() => return Err(lost),
        drained = drained => drained,
    };
    match &drained {
        Some(_) => election.resign().await,
        None => tracing::warn!("a request may still be on its way, so the lease is left to run out"),
    }
    // The statuses say that these have been sent, so no other process will.
    let _ = tokio::time::timeout(LAST_NOTIFICATIONS, controllers.outbox.until_empty()).await;
    Ok(())
}

/// Returns once this process leads. Until then it holds no release and watches only the Lease.
async fn start(options: &Options, leadership: &Arc<Leadership>) -> Result<(Arc<Controllers>, Election), String> {
    let policies = options.policies.as_deref().map(read_policies).transpose();
    let policies = policies.and_then(|found| Policies::standalone("--policies", &found.unwrap_or_default()));
    let policies = policies.map_err(|error| error.to_string())?;
    let providers = Providers::new(&options.providers).map_err(|error| error.to_string())?;
    let plugins = options.cluster_plugins.as_deref().map(Plugins::read).transpose()?.unwrap_or_default();
    let receivers = options.notify.read_receivers()?;
    let metrics = Arc::new(Metrics::new(options.shard.name()));
    let pushes = Arc::<Pushes>::default();
    let running = Arc::<OnceLock<Arc<Controllers>>>::default();
    serve(options, leadership, &metrics, &pushes, &running).await?;

    let config = find_cluster(None, None).await?;
    let connect = |leadership| {
        let fence = Fence { metrics: metrics.clone(), leadership };
        Cluster::with_middleware(config.clone(), fence).map_err(|error| error.to_string())
    };
    let unfenced = connect(None)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = config.default_namespace, "started");
    let lease = options.shard.lease();
    let mut election =
        Election::new(&options.election, &unfenced, leadership.clone(), lease, options.advertised_webhook());
    let mut startup = Startup::default();
    let keys = loop {
        match take_the_lead(&unfenced.as_self(), &mut election).await {
            Ok(keys) => break keys,
            Err(error) if startup.is_hopeless(&unfenced).await => return Err(error),
            Err(error) => tracing::warn!(error, "waiting for the API server"),
        }
        tokio::time::sleep(RECONNECT).await;
    };

    let cluster = connect(Some(leadership.clone()))?;
    let tools = Tools {
        environment: environment(&keys, &policies, options.guard.require_signatures),
        keys,
        policies,
        fetcher: Fetcher::guarded(options.guard.clone()),
        providers,
        workers: Workers::new(options.limits),
        rule_workers: Workers::for_rules(options.limits),
        checks: Checks::default(),
        allowance: Allowance::new(options.revision_limit),
        turns: Shares::new(options.concurrency.into()),
        pushes,
        snapshots: Snapshots::default(),
        stalls: leadership.stalls.clone(),
        metrics,
    };
    let controllers = running.get_or_init(|| Arc::new(Controllers::new(options, cluster, (plugins, receivers), tools)));
    Ok((controllers.clone(), election))
}

/// Builds can share a version number, so the program's file counts too.
fn environment(keys: &Keys, policies: &Policies, requires_signatures: bool) -> Digest {
    let file = std::env::current_exe().and_then(std::fs::metadata).ok();
    let program = format!("{} {:?}", env!("CARGO_PKG_VERSION"), file.map(|file| (file.len(), file.modified().ok())));
    let rules = postcard::to_stdvec(&(policies, requires_signatures)).unwrap_or_default();
    Digest::of(keys.root(), [program.into_bytes(), rules])
}

async fn serve(
    options: &Options,
    leadership: &Arc<Leadership>,
    metrics: &Arc<Metrics>,
    pushes: &Arc<Pushes>,
    running: &Arc<OnceLock<Arc<Controllers>>>,
) -> Result<(), String> {
    if let Some(address) = options.metrics_address {
        let shared = (metrics.clone(), leadership.clone(), running.clone());
        let page = move || {
            let (metrics, leadership, running) = &shared;
            metrics.text(leadership.leads(), running.get().map(|running| running.sample()).unwrap_or_default())
        };
        let served = serve_probes(address, leadership.clone(), page).await;
        served.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    }
    if let Some(address) = options.webhook_address {
        let served = serve_hooks(address, leadership.clone(), pushes.clone()).await;
        served.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    }
    Ok(())
}

async fn take_the_lead(client: &Scoped, election: &mut Election) -> Result<Keys, String> {
    for kind in ["TemplateRelease", "TemplateReleaseSet"] {
        client.resource("trel.dev/v1alpha1", kind).await.map_err(|error| match error {
            connection::Error::UnknownKind { .. } => {
                format!("{error}; run `trel crds | kubectl apply --server-side -f -`")
            }
            error => error.to_string(),
        })?;
    }
    election.win().await?;
    load_key(client).await
}
