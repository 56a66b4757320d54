//! Prometheus metrics. A label's values come from a closed list, except in the two gauges that name what is in trouble.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

use super::controller::name_of;
use super::problem::Reason;
use super::role::Standing;
use super::{Context, KIND, set};
use crate::cluster::{Error, ReleaseName};
use crate::sync::locked;

/// How many releases a gauge names. One fault can hit them all.
const MOST_SERIES: usize = 200;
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

pub struct Metrics {
    registry: Registry,
    /// What the gauges are read from at each scrape, which costs nothing in between. A standby has none.
    context: Mutex<Weak<Context>>,
    drifted_by_release: Mutex<BTreeMap<ReleaseName, usize>>,
    leader: Gauge,
    stages: Histograms,
    resources: Family<Labels<3>, Gauge>,
    not_ready: Family<Labels<5>, Gauge>,
    drift: Family<Labels<1>, Counter>,
    drifted: Family<Labels<2>, Gauge>,
    queues: Family<Labels<1>, Gauge>,
    lookups: Family<Labels<2>, Counter>,
    requests: Family<Labels<2>, Counter>,
    latencies: Histograms,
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
        let (all, histograms) = (&mut registry, || Histograms::new_with_constructor(|| Histogram::new(BUCKETS)));
        let metrics = Self {
            leader: add(all, "leader", "1 while this process holds its shard's Lease", Gauge::default()),
            stages: add(all, "stage_duration_seconds", "Time in each stage", histograms()),
            resources: add(all, "resources", "Releases and sets, by their Ready condition", Family::default()),
            not_ready: add(all, "not_ready", "1 for each release or set that is not Ready", Family::default()),
            drift: add(all, "drift", "Changes to managed objects by others, by what trel did", Family::default()),
            drifted: add(all, "drifted_objects", "Objects whose drift is not repaired", Family::default()),
            queues: add(all, "queue_depth", "Releases that wait for a turn", Family::default()),
            lookups: add(all, "cache_lookups", "Questions to each cache", Family::default()),
            requests: add(all, "api_requests", "Requests to the API server, other than watches", Family::default()),
            latencies: add(all, "api_request_duration_seconds", "Time until the API server answered", histograms()),
            context: Mutex::default(),
            drifted_by_release: Mutex::default(),
            registry,
        };
        // A counter that first appears at 1 shows no increase.
        for reason in [Reason::DriftRepaired, Reason::DriftDetected, Reason::DriftContested] {
            metrics.drift.get_or_create_owned(&[("reason", reason.to_string())]);
        }
        metrics
    }

    pub fn observe(&self, context: &Arc<Context>) {
        *locked(&self.context) = Arc::downgrade(context);
    }

    pub fn time(&self, stage: Stage) -> Timer {
        self.time_since(stage, Instant::now())
    }

    pub fn time_since(&self, stage: Stage, start: Instant) -> Timer {
        Timer(self.stages.get_or_create_owned(&[("stage", format!("{stage:?}").to_lowercase())]), start)
    }

    pub fn count_request(&self, method: &Method, failure: Option<&Error>, took: Duration) {
        let result = failure.map_or("ok".into(), |error| error.code().map_or("none".into(), |code| code.to_string()));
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

    pub fn text(&self, standing: &Standing) -> String {
        // Held to the end, so that two scrapes do not fill the gauges at once.
        let context = locked(&self.context);
        self.leader.set(standing.leads().into());
        if let Some(context) = context.upgrade() {
            self.read_readiness(&context);
            self.read_drift();
            self.read_load(&context);
        }
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    fn read_readiness(&self, context: &Context) {
        let (releases, sets) = (context.releases.filter(|_| true), context.sets.filter(|_| true));
        let releases = releases.iter().map(|it| (KIND, name_of(&**it), it.status.as_ref().map(|it| &*it.conditions)));
        let sets = sets.iter().map(|it| (set::KIND, name_of(&**it), it.status.as_ref().map(|it| &*it.conditions)));

        self.resources.clear();
        let mut troubled = Vec::new();
        for (kind, name, conditions) in releases.chain(sets) {
            let (state, reason) = readiness(conditions.unwrap_or_default());
            self.resources.get_or_create(&labels([("kind", kind), ("state", state), ("reason", reason)])).inc();
            if matches!(state, "reconciling" | "stalled") {
                troubled.push((state != "stalled", name, kind, state, reason));
            }
        }
        troubled.sort();
        self.not_ready.clear();
        for (_, ReleaseName { namespace, name }, kind, state, reason) in troubled.iter().take(MOST_SERIES) {
            let pairs = [
                ("kind", *kind),
                ("release_namespace", namespace),
                ("release", name),
                ("state", state),
                ("reason", reason),
            ];
            self.not_ready.get_or_create(&labels(pairs)).set(1);
        }
    }

    fn read_drift(&self) {
        self.drifted.clear();
        for (ReleaseName { namespace, name }, objects) in locked(&self.drifted_by_release).iter().take(MOST_SERIES) {
            self.drifted
                .get_or_create(&labels([("release_namespace", namespace), ("release", name)]))
                .set(size(*objects));
        }
    }

    fn read_load(&self, context: &Context) {
        let queues = [
            ("concurrency", context.turns.waiting()),
            ("workers", context.workers.waiting()),
            ("rolling", context.rolling.waiting()),
        ];
        for (queue, depth) in queues {
            self.queues.get_or_create(&labels([("queue", queue)])).set(size(depth));
        }
        for (cache, is_hit, count) in context.fetcher.cache_use() {
            self.lookups(cache, is_hit).inner().store(count, Ordering::Relaxed);
        }
    }
}

/// One of four states, and the reason for it.
fn readiness(conditions: &[Condition]) -> (&'static str, &str) {
    let find = |kind| conditions.iter().find(|condition| condition.type_ == kind);
    // Whoever may write a status must not be able to break the whole page.
    let Some(ready) = find("Ready").filter(|ready| ready.reason.bytes().all(|byte| byte.is_ascii_alphabetic())) else {
        return ("reconciling", "Progressing");
    };
    let state = match &*ready.status {
        "True" => "ready",
        "Unknown" => "suspended",
        _ if find("Stalled").is_some_and(|stalled| stalled.status == "True") => "stalled",
        _ => "reconciling",
    };
    (state, &ready.reason)
}
