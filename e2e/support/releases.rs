//! Making releases, and waiting for what the operator says about them.

use anyhow::Context;

use super::{Value, World, ensure, json, require, until};

impl World {
    /// A release that acts as `deployer`, unless the spec says otherwise.
    pub fn release_object(&self, name: &str, spec: Value) -> Value {
        let mut release = json!({
            "apiVersion": "trel.dev/v1alpha1",
            "kind": "TemplateRelease",
            "metadata": {"name": name, "labels": {"test": "$NS"}},
            "spec": {"serviceAccountName": "deployer"},
        });
        json_patch::merge(&mut release["spec"], &spec);
        self.text(&release.to_string()).parse().unwrap()
    }

    #[track_caller]
    pub fn release_spec(&self, name: &str, spec: Value) {
        self.try_apply(&self.release_object(name, spec)).unwrap();
    }

    /// Creates or replaces a release of one inline file, `app/all.yaml`.
    #[track_caller]
    pub fn release_with(&self, name: &str, documents: &[&str], mut spec: Value) {
        spec["sources"] = json!([{"name": "app", "inline": {"all.yaml": documents.join("\n---\n")}}]);
        self.release_spec(name, spec);
    }

    #[track_caller]
    pub fn release(&self, name: &str, documents: &[&str]) {
        self.release_with(name, documents, json!({}));
    }

    /// Makes the release `app`, and waits until it is Ready.
    #[track_caller]
    pub fn deploy_with(&self, documents: &[&str], spec: Value) -> String {
        self.release_with("app", documents, spec);
        self.until_ready("app")
    }

    #[track_caller]
    pub fn deploy(&self, documents: &[&str]) -> String {
        self.deploy_with(documents, json!({}))
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> Value {
        self.field(&format!("TemplateRelease/{name}"), "/status")
    }

    /// Waits for a condition of the current generation to have this reason and these words, and returns it.
    #[track_caller]
    pub fn until_condition(&self, name: &str, kind: &str, reason: &str, words: &[&str]) -> Value {
        until(&format!("{name} to have {kind} with {reason} and {words:?}"), || {
            let release = self.get(&format!("TemplateRelease/{name}")).context("it does not exist")?;
            let conditions = release["status"]["conditions"].as_array().context("it has no conditions")?;
            let found = conditions.iter().find(|condition| condition["type"] == kind).context("it lacks it")?;
            ensure!(found["observedGeneration"] == release["metadata"]["generation"], "it is outdated: {found}");
            let says = |word: &&str| found["message"].as_str().unwrap().contains(&self.text(word));
            ensure!(found["reason"] == reason && words.iter().all(says), "it has {found}");
            Ok(found.clone())
        })
    }

    /// Waits for the release to be not Ready for this reason, and returns the message.
    #[track_caller]
    pub fn until_blocked(&self, name: &str, reason: &str, words: &[&str]) -> String {
        let ready = self.until_condition(name, "Ready", reason, words);
        assert_eq!(ready["status"], "False");
        ready["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn until_ready(&self, name: &str) -> String {
        let ready = self.until_condition(name, "Ready", "Healthy", &[]);
        assert_eq!(ready["status"], "True");
        ready["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn until_revision(&self, name: &str, number: u32) {
        self.until_condition(name, "Ready", "Healthy", &[&format!("revision {number} ")]);
    }

    /// Asks for a full reconcile and waits for its end. Whatever the operator would do, it has then done.
    #[track_caller]
    pub fn reconcile(&self, name: &str) {
        let (release, token) = (format!("TemplateRelease/{name}"), fastrand::u64(..).to_string());
        self.annotate(&release, "trel.dev/reconcile", &token);
        self.until_field(&release, "/status/lastHandledReconcile", token);
    }

    /// Approves the plan that the release has published, and returns it.
    #[track_caller]
    pub fn approve(&self, name: &str) -> Value {
        let plan = self.status(name)["plan"].clone();
        self.annotate(&format!("TemplateRelease/{name}"), "trel.dev/approve", plan["id"].as_str().unwrap());
        plan
    }

    pub fn events(&self, reason: &str) -> Vec<String> {
        let events = self.list("Event").into_iter().filter(|event| event["reason"] == reason);
        events.map(|event| event["message"].as_str().unwrap_or_default().to_owned()).collect()
    }

    #[track_caller]
    pub fn until_event(&self, reason: &str, words: &[&str]) {
        until(&format!("an Event {reason} with {words:?}"), || {
            let events = self.events(reason);
            let is_it = |message: &String| words.iter().all(|word| message.contains(&self.text(word)));
            require!(events.iter().any(is_it), "there are {events:?}")
        });
    }
}
