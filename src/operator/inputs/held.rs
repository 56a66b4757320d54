//! Renders in the operator's memory: packed between passes, and within a limit for each and for each namespace.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use crate::apply::Render;
use crate::sandbox::Size;
use crate::state::Packed;
use crate::sync::locked;

/// One namespace can hold this many revisions of the largest size.
const REVISIONS_PER_NAMESPACE: u64 = 16;
/// For its entry in the inventory, its watch, and what was seen of it.
const BYTES_PER_OBJECT: u64 = 1 << 10;
/// A render this small always fits, so that a namespace which is full can still change.
const ALWAYS_FITS_BYTES: u64 = 64 << 10;

pub struct Allowance {
    /// Of one render, packed.
    revision_limit: Size,
    by_namespace: Mutex<HashMap<String, Weak<AtomicU64>>>,
}

/// A render, which counts against its namespace until this is dropped.
pub struct Held {
    packed: Packed,
    unpacked: OnceLock<Arc<Render>>,
    weight: u64,
    total: Arc<AtomicU64>,
}

impl Allowance {
    pub fn new(revision_limit: Size) -> Self {
        Self { revision_limit, by_namespace: Mutex::default() }
    }

    /// Takes a new render, or says which limit it is past.
    pub fn admit(&self, namespace: &str, render: Arc<Render>) -> Result<Held, String> {
        let Size(limit) = self.revision_limit;
        let held = self.pack(namespace, render);
        if held.packed.size() as u64 > limit {
            let limit = self.revision_limit;
            return Err(format!(
                "compressed, the render is past the limit of {limit}; split the release, or raise --revision-limit"
            ));
        }
        let limit = Size(limit.saturating_mul(REVISIONS_PER_NAMESPACE));
        if held.weight > ALWAYS_FITS_BYTES && held.total.load(Relaxed) > limit.0 {
            return Err(format!(
                "the renders of all releases in {namespace} are past their limit of {limit}; delete some, or raise \
                 --revision-limit"
            ));
        }
        Ok(held)
    }

    /// Takes a render that follows from one which was admitted.
    pub fn pack(&self, namespace: &str, render: Arc<Render>) -> Held {
        self.hold(namespace, Packed::new(&*render), render.manifests.len()).unpacked_as(render)
    }

    /// Takes one that is packed already, and has this many objects.
    pub fn hold(&self, namespace: &str, packed: Packed, objects: usize) -> Held {
        let mut by_namespace = locked(&self.by_namespace);
        let total = by_namespace.get(namespace).and_then(Weak::upgrade).unwrap_or_default();
        if by_namespace.len() == by_namespace.capacity() {
            by_namespace.retain(|_, total| total.strong_count() > 0);
        }
        by_namespace.insert(namespace.to_owned(), Arc::downgrade(&total));
        let weight = packed.size() as u64 + objects as u64 * BYTES_PER_OBJECT;
        total.fetch_add(weight, Relaxed);
        Held { packed, unpacked: OnceLock::new(), weight, total }
    }
}

impl Held {
    fn unpacked_as(mut self, render: Arc<Render>) -> Self {
        self.unpacked = OnceLock::from(render);
        self
    }

    pub fn packed(&self) -> &Packed {
        &self.packed
    }

    /// It stays unpacked until [`Self::put_away`].
    pub fn open(&self) -> Arc<Render> {
        self.unpacked.get_or_init(|| self.unpack()).clone()
    }

    /// It stays unpacked only for as long as the caller has it.
    pub fn look(&self) -> Arc<Render> {
        self.unpacked.get().cloned().unwrap_or_else(|| self.unpack())
    }

    fn unpack(&self) -> Arc<Render> {
        Arc::new(self.packed.render().unwrap_or_default())
    }

    pub fn put_away(&mut self) {
        self.unpacked.take();
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.total.fetch_sub(self.weight, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::apply::Manifest;
    use crate::engine::Key;
    use crate::k8s::ObjectId;

    /// Packed, it has about three quarters of this size.
    fn render(kibibytes: usize) -> Arc<Render> {
        let mut random = fastrand::Rng::with_seed(1);
        let text: String = std::iter::repeat_with(|| random.alphanumeric()).take(kibibytes << 10).collect();
        let id = ObjectId::new("", "ConfigMap", "shop", "a");
        let manifest = Manifest::new(id, String::new(), &json!({"data": {"a": text}}).to_string(), &Key::new("test"));
        Arc::new(Render::new(vec![manifest.unwrap()]).unwrap())
    }

    #[test]
    fn a_full_namespace_takes_only_small_renders_until_some_have_gone_and_no_other_is_affected() {
        let allowance = Allowance::new(Size(100 << 10));
        assert!(allowance.admit("shop", render(200)).is_err_and(|why| why.contains("limit of 100 KiB")));

        let large = render(96);
        let mut held: Vec<_> = std::iter::from_fn(|| allowance.admit("shop", large.clone()).ok()).take(30).collect();
        assert!((16..25).contains(&held.len()), "{}", held.len());
        assert!(allowance.admit("shop", large.clone()).is_err_and(|why| why.contains("all releases in shop")));
        assert!(allowance.admit("shop", render(1)).is_ok() && allowance.admit("other", large.clone()).is_ok());
        held.pop();
        assert!(allowance.admit("shop", large).is_ok());
    }

    #[test]
    fn a_render_that_is_put_away_is_freed_and_comes_back_the_same() {
        let original = render(100);
        let mut held = Allowance::new(Size(u64::MAX)).admit("shop", original.clone()).ok().unwrap();
        held.put_away();
        assert_eq!((Arc::strong_count(&original), json!(*held.look())), (1, json!(*original)));
    }
}
