//! Many requests at once, for one release or set.

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};

const MAX_IN_FLIGHT: usize = 16;

/// The results, in the order of the items.
pub fn in_parallel<'a, T: Send + 'a, F>(
    items: Vec<T>,
    task: impl FnMut(T) -> F + Send + 'a,
) -> BoxFuture<'a, Vec<F::Output>>
where
    F: Future<Output: Send> + Send + 'a,
{
    futures::stream::iter(items).map(task).buffered(MAX_IN_FLIGHT).collect().boxed()
}
