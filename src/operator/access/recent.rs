//! The inputs that were read last, so that a thousand releases of one ConfigMap make one request and hold one copy.

use std::sync::Arc;

use quick_cache::{OptionsBuilder, Weighter};
use tokio::time::Instant;

use crate::connection::{Live, Scoped};
use crate::k8s::ObjectId;

const CAPACITY_BYTES: u64 = 8 << 20;
/// Parsed, a small object takes many times the size of its JSON.
const OVERHEAD_BYTES: u64 = 8 << 10;

#[derive(Clone)]
struct Answer {
    /// Who was allowed to read it, and when that was asked.
    user: Option<String>,
    asked: Instant,
    live: Arc<Live>,
    bytes: u64,
}

#[derive(Clone)]
struct BySize;

impl Weighter<ObjectId, Answer> for BySize {
    fn weight(&self, _: &ObjectId, answer: &Answer) -> u64 {
        answer.bytes + OVERHEAD_BYTES
    }
}

pub struct Recent(quick_cache::sync::Cache<ObjectId, Answer, BySize>);

impl Default for Recent {
    fn default() -> Self {
        // Shards divide the capacity, and a large object would fit in none.
        let options = OptionsBuilder::new()
            .shards(1)
            .weight_capacity(CAPACITY_BYTES)
            .estimated_items_capacity((CAPACITY_BYTES / OVERHEAD_BYTES) as usize)
            .build()
            .expect("the capacity is set");
        Self(quick_cache::sync::Cache::with_options(options, BySize, Default::default(), Default::default()))
    }
}

impl Recent {
    /// What this very identity was given when it asked at or after `since`. It would have been given the same.
    pub fn get(&self, client: &Scoped, id: &ObjectId, since: Instant) -> Option<Arc<Live>> {
        let answer = self.0.get(id)?;
        (answer.user.as_deref() == client.user() && answer.asked >= since).then_some(answer.live)
    }

    /// Returns the copy that others hold, if it is of the same version.
    pub fn note(&self, client: &Scoped, id: &ObjectId, asked: Instant, live: Live) -> Arc<Live> {
        let (live, bytes) = match self.0.get(id).filter(|known| known.live.value == live.value) {
            Some(known) => (known.live, known.bytes),
            None => {
                let bytes = live.value.to_string().len() as u64;
                (Arc::new(live), bytes)
            }
        };
        self.0.insert(id.clone(), Answer { user: client.user().map(str::to_owned), asked, live: live.clone(), bytes });
        live
    }
}
