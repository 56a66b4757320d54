//! Runs blocking work on several threads.

use std::sync::Mutex;
use std::thread;

use crate::sync::locked;

/// More than there are processors, since many wait for a server. The pool of workers bounds those that render.
const MIN_THREADS: usize = 8;

pub fn processors() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The results are in the order of the items.
pub fn parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let queue = Mutex::new(items.iter().enumerate());
    let results = Mutex::new(Vec::with_capacity(items.len()));
    let next = || locked(&queue).next();
    thread::scope(|scope| {
        for _ in 0..items.len().min(MIN_THREADS.max(2 * processors())) {
            scope.spawn(|| {
                while let Some((index, item)) = next() {
                    let result = work(item);
                    locked(&results).push((index, result));
                }
            });
        }
    });
    let mut results = std::mem::take(&mut *locked(&results));
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
