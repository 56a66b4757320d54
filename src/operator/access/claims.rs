//! Which release of this process has which object. It settles a race to create one, which the cluster cannot see coming.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::api::ReleaseName;
use crate::k8s::ObjectId;
use crate::sync::locked;

/// Stands for an object in a fraction of the memory of its name. The hash is keyed, so nobody can aim at a collision.
type Token = [u64; 2];

/// An object has two while one hands it to the other.
type Holders = SmallVec<[Arc<ReleaseName>; 2]>;

#[derive(Default)]
pub struct Claims {
    hasher: RandomState,
    by_object: Mutex<HashMap<Token, Holders>>,
}

impl Claims {
    pub fn holder(self: &Arc<Self>, release: &ReleaseName) -> Holder {
        Holder { claims: self.clone(), release: Arc::new(release.clone()), held: HashSet::new() }
    }

    fn token(&self, id: &ObjectId) -> Token {
        [0, 1].map(|half: u8| self.hasher.hash_one((half, id)))
    }
}

/// One release's claims, which end when this is dropped.
pub struct Holder {
    claims: Arc<Claims>,
    release: Arc<ReleaseName>,
    held: HashSet<Token>,
}

impl Holder {
    /// Takes all of these objects, or none if another release has one. It then names both.
    pub fn claim<'a>(&mut self, ids: &[&'a ObjectId]) -> Result<(), (&'a ObjectId, ReleaseName)> {
        let claims = self.claims.clone();
        let mut by_object = locked(&claims.by_object);
        for id in ids {
            let token = claims.token(id);
            let holder = by_object.get(&token).and_then(|holders| holders.first());
            if let Some(holder) = holder.filter(|_| !self.held.contains(&token)) {
                return Err((id, ReleaseName::clone(holder)));
            }
        }
        self.add_to(&mut by_object, ids.iter().copied());
        Ok(())
    }

    /// Takes these objects, whoever else has them.
    pub fn add<'a>(&mut self, ids: impl IntoIterator<Item = &'a ObjectId>) {
        let claims = self.claims.clone();
        self.add_to(&mut locked(&claims.by_object), ids);
    }

    fn add_to<'a>(&mut self, by_object: &mut HashMap<Token, Holders>, ids: impl IntoIterator<Item = &'a ObjectId>) {
        for id in ids {
            let token = self.claims.token(id);
            if self.held.insert(token) {
                by_object.entry(token).or_default().push(self.release.clone());
            }
        }
    }

    pub fn keep_only<'a>(&mut self, ids: impl IntoIterator<Item = &'a ObjectId>) {
        let kept: HashSet<_> = ids.into_iter().map(|id| self.claims.token(id)).collect();
        let mut by_object = locked(&self.claims.by_object);
        for token in self.held.extract_if(|token| !kept.contains(token)) {
            let holders = by_object.entry(token).or_default();
            holders.retain(|holder| !Arc::ptr_eq(holder, &self.release));
            if holders.is_empty() {
                by_object.remove(&token);
            }
        }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.keep_only([]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_release_has_an_object_until_it_lets_go_and_a_refused_claim_takes_nothing() {
        let claims = Arc::<Claims>::default();
        let [mut first, mut second, mut third] =
            ["a", "b", "c"].map(|name| claims.holder(&ReleaseName::new("x", name)));
        let [shared, other] = ["shared", "other"].map(|name| ObjectId::new("", "ConfigMap", "x", name));
        assert_eq!(first.claim(&[&shared]), Ok(()));
        assert_eq!(first.claim(&[&shared]), Ok(()));
        assert_eq!(second.claim(&[&other, &shared]), Err((&shared, ReleaseName::new("x", "a"))));
        assert_eq!(third.claim(&[&other]), Ok(()));
        drop(first);
        assert_eq!(second.claim(&[&shared]), Ok(()));
    }
}
