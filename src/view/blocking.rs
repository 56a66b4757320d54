//! Keeps work that blocks off the async threads.

use crate::yaml::{Diagnostic, Result};

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => Err(Diagnostic::error("the work was cancelled")),
    }
}
