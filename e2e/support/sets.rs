//! Making the set `base` and its namespaces. A tenant `a` is the namespace `$NS-a`.

use anyhow::Context;

use super::{Value, World, ensure, json, until};

pub const SET: &str = "TemplateReleaseSet/base";

/// The release of a tenant.
pub fn child(tenant: &str) -> String {
    format!("TemplateRelease/base.$NS-{tenant}")
}

impl World {
    /// Creates or relabels a namespace that the set matches.
    pub fn tenant(&self, name: &str, mut labels: Value) {
        labels["tenant-of"] = "$NS".into();
        let metadata = json!({"name": format!("$NS-{name}"), "labels": labels});
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string());
    }

    pub fn set_object(&self, spec: Value) -> Value {
        let mut set = json!({
            "apiVersion": "trel.dev/v1alpha1",
            "kind": "TemplateReleaseSet",
            "metadata": {"name": "base", "labels": {"test": "$NS"}},
            "spec": {
                "namespaceSelector": {"matchLabels": {"tenant-of": "$NS"}},
                "template": {"spec": {"serviceAccountName": "deployer"}},
            },
        });
        json_patch::merge(&mut set["spec"], &spec);
        self.text(&set.to_string()).parse().unwrap()
    }

    #[track_caller]
    pub fn apply_set(&self, spec: Value) {
        self.try_apply(&self.set_object(spec)).unwrap();
    }

    /// Waits for the set's Ready condition to have this reason and these words, and returns the status.
    #[track_caller]
    pub fn until_set(&self, reason: &str, words: &[&str]) -> Value {
        until(&format!("the set to be {reason} with {words:?}"), || {
            let set = self.get(SET).context("it does not exist")?;
            let ready = &set["status"]["conditions"][0];
            ensure!(ready["observedGeneration"] == set["metadata"]["generation"], "it is outdated: {ready}");
            let says = |word: &&str| ready["message"].as_str().unwrap().contains(&self.text(word));
            ensure!(ready["reason"] == reason && words.iter().all(says), "it has {ready}");
            Ok(set["status"].clone())
        })
    }

    /// Waits for every namespace to be Ready on this revision.
    #[track_caller]
    pub fn until_rolled_out(&self, revision: u32, namespaces: usize) -> Value {
        self.until_set(
            "Healthy",
            &[&format!("{namespaces} of {namespaces} namespace"), &format!("on revision {revision}")],
        )
    }

    /// Approves the plan that the set has published, and returns it.
    #[track_caller]
    pub fn approve_set(&self) -> Value {
        let plan = self.field(SET, "/status/plan");
        self.annotate(SET, "trel.dev/approve", plan["id"].as_str().unwrap());
        plan
    }
}
