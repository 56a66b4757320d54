//! One look at a screen: who looks, at which address, and what could change what they see.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;

use super::html::problem::Problem;
use super::link::{Link, NO_NAMESPACE};
use super::memo::{Job, LIFE_OF_FAILURE};
use super::session::Session;
use crate::connection::{Scoped, Selection};
use crate::k8s::ObjectId;
use crate::sync::locked;
use crate::view::target::{Target, TargetKind};
use crate::yaml::Result;

/// After this, a page is sent with a note in the place of what it waits for.
pub const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub struct Visit {
    pub session: Arc<Session>,
    pub here: Link,
    /// The variable segments of the path.
    segments: Arc<HashMap<String, String>>,
    triggers: Arc<Mutex<Triggers>>,
}

#[derive(Default)]
pub struct Triggers {
    pub watches: Vec<Watch>,
    pub signals: Vec<BoxFuture<'static, ()>>,
}

pub struct Watch {
    pub client: Scoped,
    /// The Secret of another cluster, if that is where `client` leads.
    pub cluster: Option<String>,
    pub selection: Selection,
}

impl Visit {
    pub fn new(session: Arc<Session>, here: Link, segments: HashMap<String, String>) -> Self {
        Self { session, here, segments: segments.into(), triggers: Arc::default() }
    }

    pub fn segment(&self, name: &str) -> &str {
        self.segments.get(name).map_or("", String::as_str)
    }

    pub fn client(&self) -> Result<&Scoped, Problem> {
        self.session.client.as_ref().ok_or_else(Problem::no_such_page)
    }

    /// The release or the set that the path names.
    pub async fn target(&self) -> Result<Target, Problem> {
        let (kind, noun) = match self.segment("kind") {
            "releases" => (TargetKind::Release, "release"),
            "sets" => (TargetKind::Set, "set"),
            _ => return Err(Problem::no_such_page()),
        };
        let (client, namespace, name) = (self.client()?, self.segment("namespace"), self.segment("name"));
        self.watch(Selection::all(kind.resource(), Some(namespace)).named(name));
        let target = Target::get(client, kind, namespace, name).await?;
        target.ok_or_else(|| Problem::NotFound(format!("There is no {noun} {name} in the namespace {namespace}.")))
    }

    /// The object that the path names. Without a kind it is a pod.
    pub fn object(&self) -> ObjectId {
        let kind = self.segments.get("object_kind").map_or("Pod", String::as_str);
        let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
        let namespace = Some(self.segment("object_namespace")).filter(|namespace| *namespace != NO_NAMESPACE);
        ObjectId::new(group, kind, namespace.unwrap_or_default(), self.segment("object_name"))
    }

    pub fn watch(&self, selection: Selection) {
        if let Some(client) = self.session.client.clone() {
            locked(&self.triggers).watches.push(Watch { client, cluster: None, selection });
        }
    }

    /// The same in the cluster that the objects of `target` are in, which `client` leads to.
    pub fn watch_objects(&self, client: &Scoped, target: &Target, selection: Selection) {
        let cluster = target.spec().cluster.as_ref().map(|cluster| cluster.secret_name.clone());
        locked(&self.triggers).watches.push(Watch { client: client.clone(), cluster, selection });
    }

    /// Reads a value, and has the page drawn again when that changes.
    pub fn read<T: Send + Sync + 'static, R>(&self, mut value: watch::Receiver<T>, read: impl FnOnce(&T) -> R) -> R {
        let result = read(&value.borrow_and_update());
        self.redraw_when(async move { drop(value.changed().await) });
        result
    }

    pub fn redraw_after(&self, delay: Duration) {
        self.redraw_when(tokio::time::sleep(delay));
    }

    fn redraw_when(&self, signal: impl Future<Output = ()> + Send + 'static) {
        locked(&self.triggers).signals.push(signal.boxed());
    }

    /// `None` if it takes long. The page is then drawn again at its end.
    pub async fn wait_for<T: Send + Sync + 'static>(&self, job: Job<T>) -> Option<Result<Arc<T>>> {
        let result = tokio::time::timeout(PATIENCE, job.clone().result()).await.ok();
        match &result {
            None => self.redraw_when(job.result().map(drop)),
            Some(Err(_)) => self.redraw_after(LIFE_OF_FAILURE),
            Some(Ok(_)) => {}
        }
        result
    }

    pub fn take_triggers(&self) -> Triggers {
        std::mem::take(&mut locked(&self.triggers))
    }
}
