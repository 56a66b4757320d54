//! Keeps the snapshots that were used last, up to a size, and fetches each one once however many ask at a time.

use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexMap;

use super::snapshot::Snapshot;
use crate::sandbox::Size;
use crate::sync::locked;
use crate::yaml::Result;

const CAPACITY: Size = Size::mebibytes(1024);
/// Each snapshot holds a file descriptor, and an index in memory.
const MOST_SNAPSHOTS: usize = 128;
const MOST_FILES: usize = 2 * super::MOST_FILES;

type Slot = Arc<OnceLock<Result<Arc<Snapshot>>>>;

/// The slot that was used last comes last.
#[derive(Default)]
pub struct Cache(Mutex<IndexMap<String, Slot>>);

impl Cache {
    /// `key` must name the content and everything that grants access to it.
    pub fn get(&self, key: String, fetch: impl FnOnce() -> Result<Snapshot>) -> Result<Arc<Snapshot>> {
        let slot = {
            let mut slots = locked(&self.0);
            let slot = slots.shift_remove(&key).unwrap_or_default();
            slots.insert(key, slot.clone());
            slot
        };
        let result = slot.get_or_init(|| fetch().map(Arc::new)).clone();

        let mut slots = locked(&self.0);
        let (mut count, mut size, mut files) = (0, 0, 0);
        slots.reverse();
        slots.retain(|_, slot| match slot.get() {
            None => true,
            Some(Err(_)) => false,
            Some(Ok(snapshot)) => {
                (count, size, files) = (count + 1, size + snapshot.size, files + snapshot.by_path.len());
                count <= MOST_SNAPSHOTS && size <= CAPACITY.0 && files <= MOST_FILES
            }
        });
        slots.reverse();
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::Diagnostic;

    #[test]
    fn what_was_used_longest_ago_makes_room_and_failures_are_not_kept() {
        let cache = Cache::default();
        let add = |key: &str, size| {
            let snapshot = Snapshot { content: tempfile::tempfile().unwrap(), by_path: Default::default(), size };
            cache.get(key.to_owned(), || Ok(snapshot)).unwrap();
        };
        let has = |key: &str| cache.get(key.to_owned(), || Err(Diagnostic::error("down"))).is_ok();
        assert!(!has("a"));
        ["a", "b", "a", "c"].into_iter().for_each(|key| add(key, CAPACITY.0 / 2));
        assert_eq!(["a", "b", "c"].map(has), [true, false, true]);

        (0..MOST_SNAPSHOTS).for_each(|number| add(&number.to_string(), 0));
        assert_eq!(["c", "0"].map(has), [false, true]);
    }
}
