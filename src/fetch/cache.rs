//! Keeps the snapshots that are in use, up to a size, and fetches each one once however many ask at a time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use quick_cache::{OptionsBuilder, Weighter};

use super::snapshot::Snapshot;
use crate::sandbox::{Size, temp};
use crate::sync::locked;
use crate::yaml::Result;

const CAPACITY: Size = Size::mebibytes(1024);
/// Each snapshot holds a file descriptor, and an index in memory.
const MAX_SNAPSHOTS: u64 = 128;
const MAX_CACHED_FILES: u64 = 2 * super::MAX_FILES as u64;
/// The share for snapshots that were used again; the rest is for new ones. Nothing heavier than this share is
/// admitted, and the largest source weighs half of the capacity.
const HOT_SHARE: f64 = 0.75;

/// Weighs a snapshot by the limit of which it takes the largest share, so that one capacity keeps all three.
#[derive(Clone)]
struct LargestShare {
    capacity: u64,
}

impl Weighter<String, Arc<Snapshot>> for LargestShare {
    fn weight(&self, _: &String, snapshot: &Arc<Snapshot>) -> u64 {
        let by_count = self.capacity.div_ceil(MAX_SNAPSHOTS);
        let by_files = (self.capacity * snapshot.by_path.len() as u64).div_ceil(MAX_CACHED_FILES);
        snapshot.size.max(by_count).max(by_files)
    }
}

type Fetch = Arc<OnceLock<Result<Arc<Snapshot>>>>;

pub struct Cache {
    snapshots: quick_cache::sync::Cache<String, Arc<Snapshot>, LargestShare>,
    /// With `get_or_insert_with`, each waiter would repeat a failed fetch in turn, and a full cache could drop a
    /// snapshot as it arrives. `insert` makes room first.
    in_flight: Mutex<HashMap<String, Fetch>>,
}

impl Default for Cache {
    fn default() -> Self {
        // The cache never makes room for a fetch, so it leaves most of the temporary folder to those.
        let capacity = CAPACITY.0.min(temp::limit().0 / 3);
        // Shards divide the capacity, and a large snapshot would fit in none.
        let options = OptionsBuilder::new()
            .shards(1)
            .weight_capacity(capacity)
            .estimated_items_capacity(MAX_SNAPSHOTS as usize)
            .hot_allocation(HOT_SHARE)
            .build()
            .expect("the capacity is set");
        let snapshots = quick_cache::sync::Cache::with_options(
            options,
            LargestShare { capacity },
            Default::default(),
            Default::default(),
        );
        Self { snapshots, in_flight: Mutex::default() }
    }
}

impl Cache {
    /// `key` must name the content and everything that grants access to it.
    pub fn get(&self, key: String, fetch: impl FnOnce() -> Result<Snapshot>) -> Result<Arc<Snapshot>> {
        let shared = {
            // Under the lock, so that no fetch can end between the two look-ups.
            let mut in_flight = locked(&self.in_flight);
            if let Some(snapshot) = self.snapshots.get(&key) {
                return Ok(snapshot);
            }
            in_flight.entry(key.clone()).or_default().clone()
        };
        let result = shared.get_or_init(|| {
            let result = fetch().map(Arc::new);
            if let Ok(snapshot) = &result {
                self.snapshots.insert(key.clone(), snapshot.clone());
            }
            locked(&self.in_flight).remove(&key);
            result
        });
        result.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use super::*;
    use crate::fetch::snapshot::Blob;
    use crate::fetch::{MAX_FILES, MAX_SOURCE_SIZE};
    use crate::sandbox::temp::TempFile;
    use crate::yaml::Diagnostic;

    fn snapshot(size: u64, files: usize) -> Result<Snapshot> {
        let blob = Blob { offset: 0, size: 0, is_link: false };
        let by_path = (0..files).map(|number| (number.to_string(), blob)).collect();
        Ok(Snapshot {
            content: TempFile::new().unwrap(),
            by_path,
            size,
            is_package: false,
            submodules: Default::default(),
            commit: None,
        })
    }

    fn down() -> Result<Snapshot> {
        Err(Diagnostic::error("down"))
    }

    #[test]
    fn a_failure_is_not_kept() {
        let cache = Cache::default();
        assert!(cache.get("a".into(), down).is_err());
        assert!(cache.get("a".into(), || snapshot(1, 1)).is_ok());
        assert!(cache.get("a".into(), down).is_ok());
    }

    #[test]
    fn those_who_ask_at_once_share_one_fetch_even_if_it_fails() {
        const CALLERS: usize = 4;
        for is_up in [true, false] {
            let cache = Cache::default();
            let fetches = AtomicUsize::new(0);
            let fetch = || {
                let is_first = fetches.fetch_add(1, Ordering::Relaxed) == 0;
                // The map holds it too.
                while is_first && Arc::strong_count(&locked(&cache.in_flight)["a"]) <= CALLERS {
                    thread::yield_now();
                }
                if is_up { snapshot(1, 1) } else { down() }
            };
            thread::scope(|scope| {
                for _ in 0..CALLERS {
                    scope.spawn(|| assert_eq!(cache.get("a".into(), fetch).is_ok(), is_up));
                }
            });
            assert_eq!(fetches.into_inner(), 1);
            assert!(locked(&cache.in_flight).is_empty());
        }
    }

    #[test]
    fn each_limit_holds_and_the_newest_snapshot_is_kept() {
        for (size, files, room) in [(0, 0, 128), (CAPACITY.0 / 4, 0, 4), (0, MAX_FILES / 4, 8)] {
            let cache = Cache::default();
            for number in 0..room + 3 {
                cache.get(number.to_string(), || snapshot(size, files)).unwrap();
                assert!(cache.get(number.to_string(), down).is_ok());
            }
            assert_eq!(cache.snapshots.len(), room, "{size} bytes in {files} files");
        }
    }

    #[test]
    fn the_largest_source_is_kept_even_in_a_full_cache() {
        // git puts a header before each file.
        let largest = MAX_SOURCE_SIZE.0 + 100 * MAX_FILES as u64;
        for (size, files) in [(largest, 1), (0, MAX_FILES), (largest, MAX_FILES)] {
            let cache = Cache::default();
            for number in 0..MAX_SNAPSHOTS {
                cache.get(number.to_string(), || snapshot(1, 1)).unwrap();
                cache.get(number.to_string(), down).unwrap();
            }
            cache.get("large".into(), || snapshot(size, files)).unwrap();
            assert!(cache.get("large".into(), down).is_ok(), "{size} bytes in {files} files");
        }
    }
}
