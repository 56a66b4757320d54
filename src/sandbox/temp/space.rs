//! Counts the bytes in the temporary folder. The kubelet evicts a pod whose volume is past its size.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use crate::sandbox::Size;
use crate::sync::locked;

/// The last eighth of a limit is kept for claims up to this size, so that large downloads cannot stop small ones.
const SMALL: Size = Size::mebibytes(16);

static SPACE: Mutex<Space> = Mutex::new(Space::new(u64::MAX));

thread_local! {
    /// Whose work this thread is doing. It is not passed along, since files are made deep inside every kind of fetch.
    static NAMESPACE: RefCell<Option<Arc<str>>> = const { RefCell::new(None) };
}

struct Space {
    limit: u64,
    used: u64,
    by_namespace: BTreeMap<Arc<str>, u64>,
}

impl Space {
    const fn new(limit: u64) -> Self {
        Self { limit, used: 0, by_namespace: BTreeMap::new() }
    }
}

/// Until this is called, only each file's own limit applies.
pub fn set_limit(limit: Size) {
    locked(&SPACE).limit = limit.0;
}

pub fn limit() -> Size {
    Size(locked(&SPACE).limit)
}

/// Counts the files that `work` makes against the namespace, which gets three quarters of the space at most.
pub fn on_behalf_of<T>(namespace: &str, work: impl FnOnce() -> T) -> T {
    let before = NAMESPACE.replace(Some(namespace.into()));
    let result = work();
    NAMESPACE.set(before);
    result
}

/// A part of the space, which is given back when this is dropped.
pub struct Claim {
    space: &'static Mutex<Space>,
    namespace: Option<Arc<str>>,
    bytes: u64,
}

impl Default for Claim {
    fn default() -> Self {
        Self { space: &SPACE, namespace: NAMESPACE.with_borrow(Clone::clone), bytes: 0 }
    }
}

impl Claim {
    pub fn grow_by(&mut self, more: u64) -> io::Result<()> {
        self.grow_to(self.bytes.saturating_add(more))
    }

    pub fn grow_to(&mut self, bytes: u64) -> io::Result<()> {
        if bytes <= self.bytes {
            return Ok(());
        }
        let more = bytes - self.bytes;
        let fits = |used: u64, limit: u64| {
            used.saturating_add(more) <= if bytes > SMALL.0 { limit - limit / 8 } else { limit }
        };
        let mut space = locked(self.space);
        let limit = Size(space.limit);
        let full = |what: &str| {
            let message = format!("the temporary folder has no room within {what} --temp-limit of {limit}");
            Err(io::Error::new(io::ErrorKind::StorageFull, message))
        };
        if !fits(space.used, limit.0) {
            return full("its");
        }
        if let Some(namespace) = &self.namespace {
            let own = space.by_namespace.get(namespace).copied().unwrap_or(0);
            if !fits(own, limit.0 / 4 * 3) {
                return full("the namespace's share of the");
            }
            space.by_namespace.insert(namespace.clone(), own + more);
        }
        space.used += more;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut space = locked(self.space);
        space.used -= self.bytes;
        if let Some(namespace) = &self.namespace
            && let Some(own) = space.by_namespace.remove(namespace)
            && own > self.bytes
        {
            space.by_namespace.insert(namespace.clone(), own - self.bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(space: &'static Mutex<Space>, mebibytes: u64) -> io::Result<Claim> {
        let mut claim = Claim::default();
        claim.space = space;
        claim.grow_to(mebibytes << 20).map(|()| claim)
    }

    #[test]
    fn large_claims_leave_room_for_small_ones_and_all_is_given_back() {
        static OWN: Mutex<Space> = Mutex::new(Space::new(128 << 20));
        let mut large = claim(&OWN, 112).unwrap();
        assert!(large.grow_by(1).unwrap_err().to_string().contains("--temp-limit of 128 MiB"));
        let small = claim(&OWN, 16).unwrap();
        assert!(claim(&OWN, 1).is_err());
        drop((large, small));
        assert!(claim(&OWN, 112).is_ok());
    }

    #[test]
    fn one_namespace_leaves_a_quarter_to_the_others() {
        static OWN: Mutex<Space> = Mutex::new(Space::new(128 << 20));
        let fill = |namespace| on_behalf_of(namespace, || Vec::from_iter(std::iter::from_fn(|| claim(&OWN, 1).ok())));
        let claims = [fill("shop"), fill("other")];
        assert_eq!(claims.each_ref().map(Vec::len), [96, 32]);
        drop(claims);
        assert!(locked(&OWN).by_namespace.is_empty());
    }
}
