//! Prometheus metrics. A label's values come from a closed list, except in the two gauges that name what is in trouble.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

use crate::api::notify::Format;
use crate::api::{Conditions, Kind, Reason, ReleaseName};
use crate::sync::locked;

/// How many releases a gauge names. One fault can hit them all.
const MAX_SERIES: usize = 200;
/// In seconds.
const BUCKETS: [f64; 13] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];

type Labels<const N: usize> = [(&'static str, String); N];
type Histograms = Family<Labels<1>, Histogram>;

#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// One whole pass over a release or a set. Resolving, fetching and rendering run beside it.
    Reconcile,
    Resolve,
    Fetch,
    Render,
    Plan,
    Apply,
    /// From the start of a revision until it is healthy.
    Health,
    Prune,
}

/// Records the time until it is dropped.
pub struct Timer(Histogram, Instant);

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.observe(self.1.elapsed().as_secs_f64());
    }
}

/// How one release or set is doing, by its status.
pub struct Readiness {
    kind: String,
    name: ReleaseName,
    state: &'static str,
    reason: String,
}

impl Readiness {
    pub fn of<K: Kind>(object: &K, conditions: Option<&Conditions>) -> Self {
        // Whoever may write a status must not be able to break the whole page.
        let ready = conditions.and_then(|conditions| conditions.find("Ready"));
        let ready = ready.filter(|ready| ready.reason.bytes().all(|byte| byte.is_ascii_alphabetic()));
        let state = match ready.map(|ready| &*ready.status) {
            Some("True") => "ready",
            Some("Unknown") => "suspended",
            Some(_) if conditions.is_some_and(|conditions| conditions.is_true("Stalled")) => "stalled",
            _ => "reconciling",
        };
        let reason = ready.map_or("Progressing", |ready| &ready.reason).to_owned();
        Self { kind: K::kind(&()).into_owned(), name: ReleaseName::of(object), state, reason }
    }
}

/// What the gauges show. It is taken at each scrape, which costs nothing in between. A standby's is empty.
#[derive(Default)]
pub struct Sample {
    pub failing_watches: usize,
    /// The namespace and the name of each other cluster's Secret, with whether its releases reach it.
    pub clusters: std::collections::BTreeMap<(String, String), bool>,
    pub resources: Vec<Readiness>,
    pub queues: Vec<(&'static str, usize)>,
    /// Each cache's name, with its misses and with its hits.
    pub caches: Vec<(&'static str, bool, u64)>,
}

pub struct Metrics {
    registry: Registry,
    drifted_by_release: Mutex<BTreeMap<ReleaseName, usize>>,
    leader: Gauge,
    stages: Histograms,
    resources: Family<Labels<3>, Gauge>,
    not_ready: Family<Labels<5>, Gauge>,
    drift: Family<Labels<1>, Counter>,
    drifted: Family<Labels<2>, Gauge>,
    failing_watches: Gauge,
    clusters: Family<Labels<2>, Gauge>,
    queues: Family<Labels<1>, Gauge>,
    lookups: Family<Labels<2>, Counter>,
    requests: Family<Labels<2>, Counter>,
    latencies: Histograms,
    notifications: Family<Labels<2>, Counter>,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels<N> {
    pairs.map(|(name, value)| (name, value.to_owned()))
}

fn size(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

impl Metrics {
    pub fn new(shard: Option<&str>) -> Self {
        let mut registry = Registry::with_prefix_and_labels(
            "trel",
            [("shard".into(), shard.unwrap_or("default").to_owned().into())].into_iter(),
        );
        registry.register("build", "The version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        let all = &mut registry;
        let histograms = || Histograms::new_with_constructor(|| Histogram::new(BUCKETS));
        let metrics = Self {
            leader: add(all, "leader", "1 while this process holds its shard's Lease", Gauge::default()),
            stages: add(all, "stage_duration_seconds", "Time in each stage", histograms()),
            resources: add(all, "resources", "Releases and sets, by their Ready condition", Family::default()),
            not_ready: add(all, "not_ready", "1 for each release or set that is not Ready", Family::default()),
            drift: add(all, "drift", "Changes to managed objects by others, by what trel did", Family::default()),
            drifted: add(all, "drifted_objects", "Objects whose drift is not repaired", Family::default()),
            failing_watches: add(all, "failing_watches", "Kinds that cannot be watched", Gauge::default()),
            clusters: add(all, "cluster_up", "Whether another cluster is reached", Family::default()),
            queues: add(all, "queue_depth", "Releases that wait for a turn", Family::default()),
            lookups: add(all, "cache_lookups", "Questions to each cache", Family::default()),
            requests: add(all, "api_requests", "Requests to the API server, other than watches", Family::default()),
            latencies: add(all, "api_request_duration_seconds", "Time until the API server answered", histograms()),
            notifications: add(all, "notifications", "Messages and commit statuses", Family::default()),
            drifted_by_release: Mutex::default(),
            registry,
        };
        // A counter that first appears at 1 shows no increase.
        for reason in [Reason::DriftRepaired, Reason::DriftDetected, Reason::DriftContested] {
            metrics.drift.get_or_create_owned(&[("reason", reason.to_string())]);
        }
        use Format::*;
        for format in [Slack, Teams, Discord, CloudEvents, GitHub, GitLab, Gitea] {
            metrics.notifications(format, false);
        }
        metrics
    }

    fn notifications(&self, format: Format, is_sent: bool) -> Counter {
        let result = if is_sent { "sent" } else { "failed" };
        self.notifications.get_or_create_owned(&labels([("format", &format!("{format:?}")), ("result", result)]))
    }

    pub fn count_notification(&self, format: Format, is_sent: bool) {
        self.notifications(format, is_sent).inc();
    }

    pub fn time(&self, stage: Stage) -> Timer {
        self.time_since(stage, Instant::now())
    }

    pub fn time_since(&self, stage: Stage, start: Instant) -> Timer {
        Timer(self.stages.get_or_create_owned(&[("stage", format!("{stage:?}").to_lowercase())]), start)
    }

    pub fn count_request(&self, method: &Method, status: Option<StatusCode>, took: Duration) {
        let result =
            status.map_or("none".into(), |it| if it.is_success() { "ok".into() } else { it.as_u16().to_string() });
        self.requests.get_or_create(&[("method", method.to_string()), ("result", result)]).inc();
        self.latencies.get_or_create(&[("method", method.to_string())]).observe(took.as_secs_f64());
    }

    /// A hit is a look at the inputs that needed no render.
    pub fn count_render(&self, is_hit: bool) {
        self.lookups("renders", is_hit).inc();
    }

    fn lookups(&self, cache: &str, is_hit: bool) -> Counter {
        self.lookups.get_or_create_owned(&labels([("cache", cache), ("result", if is_hit { "hit" } else { "miss" })]))
    }

    pub fn count_drift(&self, reason: Reason) {
        self.drift.get_or_create(&[("reason", reason.to_string())]).inc();
    }

    /// A release without drift has no series.
    pub fn set_drifted(&self, release: &ReleaseName, objects: usize) {
        let mut by_release = locked(&self.drifted_by_release);
        match objects {
            0 => by_release.remove(release),
            _ => by_release.insert(release.clone(), objects),
        };
    }

    pub fn text(&self, is_leader: bool, sample: Sample) -> String {
        // Held to the end, so that two scrapes do not fill the gauges at once.
        let drifted = locked(&self.drifted_by_release);
        self.leader.set(is_leader.into());
        self.show_readiness(sample.resources);
        self.drifted.clear();
        for (ReleaseName { namespace, name }, objects) in drifted.iter().take(MAX_SERIES) {
            let labels = labels([("release_namespace", namespace), ("release", name)]);
            self.drifted.get_or_create(&labels).set(size(*objects));
        }
        self.failing_watches.set(size(sample.failing_watches));
        self.clusters.clear();
        for ((namespace, name), is_up) in &sample.clusters {
            self.clusters
                .get_or_create(&labels([("release_namespace", namespace), ("secret", name)]))
                .set((*is_up).into());
        }
        for (queue, depth) in sample.queues {
            self.queues.get_or_create(&labels([("queue", queue)])).set(size(depth));
        }
        for (cache, is_hit, count) in sample.caches {
            self.lookups(cache, is_hit).inner().store(count, Ordering::Relaxed);
        }
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    fn show_readiness(&self, mut all: Vec<Readiness>) {
        self.resources.clear();
        for Readiness { kind, state, reason, .. } in &all {
            self.resources.get_or_create(&labels([("kind", kind), ("state", state), ("reason", reason)])).inc();
        }
        all.retain(|one| matches!(one.state, "reconciling" | "stalled"));
        all.sort_by(|a, b| (a.state != "stalled", &a.name).cmp(&(b.state != "stalled", &b.name)));
        self.not_ready.clear();
        for Readiness { kind, name, state, reason } in all.iter().take(MAX_SERIES) {
            let pairs = [
                ("kind", &**kind),
                ("release_namespace", &name.namespace),
                ("release", &name.name),
                ("state", state),
                ("reason", reason),
            ];
            self.not_ready.get_or_create(&labels(pairs)).set(1);
        }
    }
}
