//! Small tools for code that runs concurrently.

#[cfg(feature = "operator")]
mod backoff;
#[cfg(feature = "operator")]
mod tasks;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(feature = "operator")]
pub use {backoff::Backoff, tasks::*};

/// Locks without spreading one task's panic to the others.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
