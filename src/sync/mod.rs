//! Small tools for code that runs concurrently.

#[cfg(feature = "cli")]
mod backoff;
#[cfg(feature = "cli")]
mod tasks;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(feature = "cli")]
pub use {backoff::Backoff, tasks::*};

/// Locks without spreading one task's panic to the others.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
