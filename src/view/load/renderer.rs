//! Runs the engine for async code. The engine's questions are synchronous, so it gets a thread that may block.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::surroundings::Surroundings;
use super::unit::Unit;
use crate::engine::{Capabilities, Cluster, Found, HelmRecord, Input, Namespace};
use crate::files::{Host, Lookup};
use crate::k8s::{ObjectId, Scope};
use crate::sandbox::Pool;
use crate::view::blocking::blocking;
use crate::yaml::Result;

pub async fn run<T: Send + 'static>(
    pool: Arc<Pool>,
    surroundings: Arc<Surroundings>,
    unit: &Unit,
    job: impl FnOnce(&Pool, &Input, &dyn Host, &dyn Cluster) -> Result<T> + Send + 'static,
) -> Result<T> {
    let cluster = BlockingCluster { surroundings, runtime: Handle::current() };
    let input = unit.input.clone();
    let files = unit.files.clone();
    blocking(move || job(&pool, &input, &*files, &cluster)).await
}

/// Asked on an async thread it would panic, so it never leaves this file.
struct BlockingCluster {
    surroundings: Arc<Surroundings>,
    runtime: Handle,
}

impl Cluster for BlockingCluster {
    fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>> {
        self.runtime.block_on(self.surroundings.scope(api_version, kind))
    }

    fn namespace(&self, name: &str) -> Result<Namespace> {
        self.runtime.block_on(self.surroundings.namespace(name))
    }

    fn capabilities(&self) -> Result<Capabilities> {
        self.runtime.block_on(self.surroundings.capabilities())
    }

    fn find(&self, id: &ObjectId, read: bool) -> Result<Found> {
        self.runtime.block_on(self.surroundings.find(id, read))
    }

    fn look_up(&self, lookup: &Lookup) -> Result<Found> {
        self.runtime.block_on(self.surroundings.look_up(lookup))
    }

    fn live(&self, api_version: &str, id: &ObjectId) -> Result<Found> {
        self.runtime.block_on(self.surroundings.live(api_version, id))
    }

    fn helm_record(&self, namespace: &str, name: &str) -> Result<HelmRecord> {
        self.runtime.block_on(self.surroundings.helm_record(namespace, name))
    }
}
