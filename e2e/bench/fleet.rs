//! Releases of services, and watches that say the moment when they are Ready or repaired.
//!
//! A service is a ServiceAccount, a ConfigMap, a headless Service and a Deployment with no replicas.

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::Api;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use tokio::task::JoinHandle;

use crate::control_plane::RUNTIME;
use crate::report::{median, quantile, seconds};
use crate::support::audit::Mark;
use crate::support::*;
use crate::usage;

const PARALLEL: usize = 16;
const EDITS: usize = 300;
pub const EDITS_WHILE_DOWN: usize = 50;
const PATIENCE: Duration = Duration::from_secs(600);

/// Only the first service reads `level`.
pub const SERVICES: &str = r#"
#@ load("@ytt:data", "data")
#@ for number in range(data.values.count):
#@ name = "{}-{}".format(data.values.name, number)
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: #@ name
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: #@ name
data:
  fixed: right
  level: #@ str(data.values.level if number == 0 else 0)
---
apiVersion: v1
kind: Service
metadata:
  name: #@ name
spec:
  clusterIP: None
  selector:
    app: #@ name
  ports:
  - port: 80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: #@ name
spec:
  replicas: 0
  selector:
    matchLabels:
      app: #@ name
  template:
    metadata:
      labels:
        app: #@ name
    spec:
      serviceAccountName: #@ name
      containers:
      - name: app
        image: example.com/app:1
        envFrom:
        - configMapRef:
            name: #@ name
#@ end
"#;

pub fn release(world: &World, name: &str, services: usize, level: usize) -> Value {
    let values = json!({"name": name, "count": services, "level": level});
    world.release_object(name, json!({"sources": [{"name": "app", "inline": {"all.yml": SERVICES}}], "values": values}))
}

/// The same objects, for a peer to apply.
pub fn objects(world: &World, name: &str, services: usize) -> Vec<Value> {
    let mut render = Command::new(env!("CARGO_BIN_EXE_trel"));
    render.args(["render", "-", "-o", "json", "-n", &world.namespace]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut render = render.spawn().unwrap();
    render.stdin.take().unwrap().write_all(release(world, name, services, 0).to_string().as_bytes()).unwrap();
    let mut list: Value = serde_json::from_slice(&render.wait_with_output().unwrap().stdout).unwrap();
    serde_json::from_value(list["items"].take()).unwrap()
}

pub fn apply_all(world: &World, objects: &[Value]) {
    in_parallel(objects, |object| drop(world.try_apply(object).unwrap()));
}

pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    let queue = Mutex::new(items.iter());
    std::thread::scope(|scope| {
        for _ in 0..PARALLEL {
            scope.spawn(|| std::iter::from_fn(|| queue.lock().unwrap().next()).for_each(&work));
        }
    });
}

/// Waits until the control plane has done what earlier work left it, so that the next figure does not pay for that.
pub fn settle(world: &World) {
    until("the Deployments to be observed", || {
        let is_observed = |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
        require!(world.list("Deployment").iter().all(is_observed), "some are not")
    });
    std::thread::sleep(Duration::from_secs(2));
}

type Figures<T> = HashMap<String, (T, Instant)>;

/// One figure about each object of a kind, and when it was last seen to change.
pub struct Board<T> {
    by_name: Arc<(Mutex<Figures<T>>, Condvar)>,
    watch: JoinHandle<()>,
}

impl<T: Send + 'static> Board<T> {
    fn new(world: &World, kind: GroupVersionKind, figure: fn(&DynamicObject) -> T) -> Self {
        let by_name = Arc::new((Mutex::new(HashMap::new()), Condvar::new()));
        let api =
            Api::namespaced_with(world.plane().client().unwrap(), &world.namespace, &ApiResource::from_gvk(&kind));
        let shared = by_name.clone();
        let watch = RUNTIME.spawn(async move {
            let mut objects = watcher(api, Default::default()).default_backoff().applied_objects().boxed();
            while let Some(object) = objects.next().await {
                let Ok(object): Result<DynamicObject, _> = object else { continue };
                let name = object.metadata.name.clone().unwrap();
                shared.0.lock().unwrap().insert(name, (figure(&object), Instant::now()));
                shared.1.notify_all();
            }
        });
        Self { by_name, watch }
    }

    /// When the object was seen to be so.
    fn until(&self, name: &str, is_so: impl Fn(&T) -> bool) -> Instant {
        let is_not = |all: &mut Figures<T>| !all.get(name).is_some_and(|(figure, _)| is_so(figure));
        let (all, wait) = self.by_name.1.wait_timeout_while(self.by_name.0.lock().unwrap(), PATIENCE, is_not).unwrap();
        assert!(!wait.timed_out(), "gave up waiting for {name}");
        all[name].1
    }
}

impl<T> Drop for Board<T> {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

/// The level at which each release is Ready.
pub struct Readiness(Board<Option<u64>>);

impl Readiness {
    pub fn new(world: &World) -> Self {
        Self(Board::new(world, GroupVersionKind::gvk("trel.dev", "v1alpha1", "TemplateRelease"), |release| {
            let mut conditions = release.data["status"]["conditions"].as_array()?.iter();
            let ready = conditions.find(|it| it["type"] == "Ready" && it["status"] == "True")?;
            (ready["observedGeneration"].as_i64() == release.metadata.generation)
                .then(|| release.data["spec"]["values"]["level"].as_u64())?
        }))
    }

    /// Applies releases of this many services each, and returns when all are Ready.
    pub fn deploy(&self, world: &World, names: &[String], services: usize, level: usize) {
        apply_all(world, &names.iter().map(|name| release(world, name, services, level)).collect::<Vec<_>>());
        self.until(names, level);
    }

    pub fn until(&self, names: &[String], level: usize) {
        names.iter().for_each(|name| _ = self.0.until(name, |ready| *ready == Some(level as u64)));
    }
}

/// The version of each ConfigMap, if it is as it should be.
pub struct Repairs(Board<Option<u64>>);

impl Repairs {
    pub fn new(world: &World) -> Self {
        Self(Board::new(world, GroupVersionKind::gvk("", "v1", "ConfigMap"), |config| {
            config.metadata.resource_version.as_ref()?.parse().ok().filter(|_| config.data["data"]["fixed"] == "right")
        }))
    }

    /// Edits a release's first ConfigMap by hand, and returns the version that this made.
    pub fn edit(&self, world: &World, release: &str) -> u64 {
        let path = world.path(&format!("ConfigMap/{release}-0"));
        let edited = world.try_patch("kubectl-edit", &path, &json!({"data": {"fixed": "wrong"}})).unwrap();
        edited["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
    }

    pub fn until_undone(&self, release: &str, edit: u64) -> Instant {
        self.0.until(&format!("{release}-0"), |version| *version > Some(edit))
    }

    /// The milliseconds from the API server's answer to an edit until a watch shows it undone.
    pub fn time_one(&self, world: &World, release: &str) -> f64 {
        let (edit, start) = (self.edit(world, release), Instant::now());
        self.until_undone(release, edit).saturating_duration_since(start).as_secs_f64() * 1000.0
    }
}

/// The median and the 99th percentile of the milliseconds that it takes to undo an edit.
pub fn time_repairs(world: &World, repairs: &Repairs, all: &[String]) -> (f64, f64) {
    let edited = all.iter().step_by(all.len() / EDITS).take(EDITS);
    let times: Vec<_> = edited.map(|name| repairs.time_one(world, name)).collect();
    (median(&times), quantile(&times, 0.99))
}

/// Edits objects while the operator is down, and waits until it has done all that a start brings. Returns the seconds
/// from the start until all edits were undone, and how many other writes there were, apart from Events.
pub fn restart(world: &mut World, repairs: &Repairs, all: &[String]) -> (f64, usize) {
    settle(world);
    world.kill_operator();
    let edited: Vec<_> =
        all.iter().step_by(all.len() / EDITS_WHILE_DOWN).map(|name| (name, repairs.edit(world, name))).collect();
    let mark = world.mark();
    let time = seconds(|| {
        world.start_operator();
        edited.iter().for_each(|(name, edit)| _ = repairs.until_undone(name, *edit));
    });
    until_idle();
    let is_repair = |target: &str| edited.iter().any(|(name, _)| target == format!("configmaps/{name}-0"));
    let writes = world.requests(mark).into_iter().filter(|request| request.is_write());
    (time, writes.filter(|write| !is_repair(&write.target) && !write.target.starts_with("events/")).count())
}

pub fn until_idle() {
    until("the operator to come to rest", || {
        let before = usage::processor_seconds();
        std::thread::sleep(Duration::from_secs(2));
        require!(usage::processor_seconds() - before < 0.03, "it is busy")
    });
}

/// How many requests the operator has made since then, for each release. Watches do not count.
pub fn requests_each(world: &World, mark: Mark, releases: usize) -> f64 {
    world.requests(mark).iter().filter(|request| request.verb != "watch").count() as f64 / releases as f64
}

pub fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}{number}")).collect()
}
