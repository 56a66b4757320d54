//! The latest version of every release, or of every set, in this shard.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use crate::api::{Kind, Received, ReleaseName};
use crate::sync::locked;

/// The versions of one object. It closes when the object leaves the registry.
pub type Feed<K> = watch::Receiver<Received<K>>;

pub struct Registry<K>(Mutex<Objects<K>>);

struct Objects<K> {
    by_name: HashMap<ReleaseName, watch::Sender<Received<K>>>,
    /// Who needs each name, so that no deletion has to visit every object.
    by_need: HashMap<ReleaseName, BTreeSet<ReleaseName>>,
}

impl<K> Default for Registry<K> {
    fn default() -> Self {
        Self(Mutex::new(Objects { by_name: HashMap::new(), by_need: HashMap::new() }))
    }
}

impl<K: Kind> Objects<K> {
    fn wake(&self, name: &ReleaseName) {
        if let Some(sender) = self.by_name.get(name) {
            sender.send_modify(|_| {});
        }
    }

    /// What it no longer needs may have been waiting for that.
    fn change_needs(&mut self, name: &ReleaseName, old: Vec<ReleaseName>, new: Vec<ReleaseName>) {
        for dropped in old.iter().filter(|needed| !new.contains(needed)) {
            let others = self.by_need.entry(dropped.clone()).or_default();
            others.remove(name);
            if others.is_empty() {
                self.by_need.remove(dropped);
            }
            self.wake(dropped);
        }
        for needed in new {
            self.by_need.entry(needed).or_default().insert(name.clone());
        }
    }

    fn remove(&mut self, name: &ReleaseName) {
        let Some(sender) = self.by_name.remove(name) else { return };
        let needs = sender.borrow().object.needs();
        self.change_needs(name, needs, Vec::new());
    }
}

impl<K: Kind> Registry<K> {
    pub fn get(&self, name: &ReleaseName) -> Option<Arc<K>> {
        locked(&self.0).by_name.get(name).map(|sender| sender.borrow().object.clone())
    }

    pub fn filter(&self, is_wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        let all = &locked(&self.0).by_name;
        all.values().map(|sender| sender.borrow().object.clone()).filter(|object| is_wanted(object)).collect()
    }

    /// Those that have this name among their [`Kind::needs`], in order.
    pub fn needing(&self, name: &ReleaseName) -> Vec<ReleaseName> {
        locked(&self.0).by_need.get(name).into_iter().flatten().cloned().collect()
    }

    pub fn count(&self) -> usize {
        locked(&self.0).by_name.len()
    }

    pub fn wake(&self, name: &ReleaseName) {
        locked(&self.0).wake(name);
    }

    pub fn wake_all(&self, is_concerned: impl Fn(&K) -> bool) {
        for sender in locked(&self.0).by_name.values() {
            sender.send_if_modified(|received| is_concerned(&received.object));
        }
    }

    /// Returns the feed of an object that is new, and so needs a task.
    pub fn update(&self, mut received: Received<K>) -> Option<Feed<K>> {
        let name = ReleaseName::of(&*received.object);
        let needs = received.object.needs();
        let mut objects = locked(&self.0);
        if let Some(sender) = objects.by_name.get(&name) {
            // The garbage collector takes its finalizer off at once, and a task sees only the latest version.
            let old = sender.borrow().clone();
            received.is_orphaning |= old.is_orphaning && old.object.meta().uid == received.object.meta().uid;
            sender.send_replace(received);
            objects.change_needs(&name, old.object.needs(), needs);
            return None;
        }
        let (sender, feed) = watch::channel(received);
        objects.change_needs(&name, Vec::new(), needs);
        objects.by_name.insert(name, sender);
        Some(feed)
    }

    pub fn remove(&self, name: &ReleaseName) {
        locked(&self.0).remove(name);
    }

    /// Returns whether any are gone.
    pub fn keep_only(&self, names: &HashSet<ReleaseName>) -> bool {
        let mut objects = locked(&self.0);
        let gone: Vec<_> = objects.by_name.keys().filter(|name| !names.contains(name)).cloned().collect();
        for name in &gone {
            objects.remove(name);
        }
        !gone.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use kube::core::DynamicObject;
    use serde_json::{Value, json};

    use super::*;
    use crate::api::TemplateRelease;

    #[test]
    fn a_release_is_needed_from_its_own_namespace_only_and_is_woken_when_that_ends() {
        let registry = Registry::<TemplateRelease>::default();
        let update = |namespace: &str, name: &str, needs: Value| {
            let spec = json!({"sources": [], "dependsOn": needs});
            let object = json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec});
            registry.update(serde_json::from_value::<DynamicObject>(object).unwrap().into())
        };
        let [db, web, api] = ["db", "web", "api"].map(|name| ReleaseName::new("shop", name));
        let mut feed = update("shop", "db", json!([])).unwrap();
        for (namespace, name) in [("shop", "web"), ("shop", "api"), ("other", "stranger")] {
            update(namespace, name, json!([{"name": "db", "namespace": "shop"}]));
        }
        assert_eq!(registry.needing(&db), [api.clone(), web]);
        assert!(!feed.has_changed().unwrap());

        update("shop", "web", json!([]));
        assert!(feed.borrow_and_update().has_changed());
        registry.remove(&api);
        assert!(feed.has_changed().unwrap() && registry.needing(&db).is_empty());
    }
}
