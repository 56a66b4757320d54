//! The sandboxed workers, which all namespaces share fairly.

use std::sync::Arc;

use crate::sandbox::{Limits, Pool, temp};
use crate::sync::Shares;
use crate::yaml::{Diagnostic, Result};

/// Each worker may use the whole memory limit, so more cores do not mean ever more of them.
const MAX_WORKERS: usize = 4;
/// Two for a busy namespace, and one that it leaves to the others.
const MIN_WORKERS: usize = 3;

const RULE_WORKERS: usize = 2;

pub struct Workers {
    pool: Arc<Pool>,
    /// A job takes one of these before it asks the pool.
    places: Shares,
}

impl Workers {
    pub fn new(limits: Limits) -> Self {
        let count = std::thread::available_parallelism().map_or(1, usize::from).clamp(MIN_WORKERS, MAX_WORKERS);
        Self { pool: Arc::new(Pool::new(limits, count)), places: Shares::new(count) }
    }

    /// A rule looks at one object, so it gets less than a render, and a namespace runs one at a time.
    pub fn for_rules(mut limits: Limits) -> Self {
        let most = Limits::of_health_rule();
        limits.time = limits.time.min(most.time);
        limits.memory.0 = limits.memory.0.min(most.memory.0);
        limits.output.0 = limits.output.0.min(most.output.0);
        Self { pool: Arc::new(Pool::new(limits, RULE_WORKERS)), places: Shares::new(RULE_WORKERS) }
    }

    pub fn limits(&self) -> Limits {
        self.pool.limits()
    }

    pub fn waiting(&self) -> usize {
        self.places.waiting()
    }

    /// `work` runs on a thread that may block.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl FnOnce(&Pool) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let pool = self.pool.clone();
        let owner = namespace.to_owned();
        let result = self.places.run(namespace, move || temp::on_behalf_of(&owner, || work(&pool))).await;
        result.map_err(|_| Diagnostic::error("the worker was interrupted"))?
    }
}
