//! One source, tried on both the operator and the command line.

use super::tools::Home;
use super::web::authority;
use super::{Value, World, assert_has, config, json, secret};

/// A release of one source, which is given to both the operator and the command line.
pub struct Trial {
    pub world: World,
    pub home: Home,
    /// What is beside the release in its file.
    pub beside: String,
}

impl Trial {
    pub fn new(arguments: &[&str]) -> Self {
        let mut trial = Self { world: World::with_arguments(arguments), home: Home::new(), beside: String::new() };
        trial.add_secret("ca", json!({"ca.crt": authority()}));
        trial.add_secret("login", json!({"username": "me", "password": "open-sesame\n", "ca.crt": authority()}));
        trial.add_secret("wrong", json!({"username": "me", "password": "guess", "ca.crt": authority()}));
        trial
    }

    pub fn add_secret(&mut self, name: &str, data: Value) {
        let secret = secret(name, data);
        self.world.apply(&secret);
        self.beside += &format!("\n---\n{secret}");
    }

    pub fn submit(&self, mut source: Value) -> Result<Vec<Value>, String> {
        source["name"] = "app".into();
        let mut release = self.world.release_object("app", json!({"sources": [source]}));
        release["metadata"]["namespace"] = self.world.text("$NS").into();
        self.world.try_apply(&release).unwrap();
        self.home.write("release.yaml", format!("{release}{}", self.beside));
        self.home.render("release.yaml")
    }

    /// Both make the ConfigMap `a` with this value. Returns the revision in the status.
    #[track_caller]
    pub fn gives(&self, source: Value, value: &str) -> String {
        assert_eq!(self.submit(source).unwrap()[0]["data"]["key"], value);
        self.world.until_ready("app");
        assert_eq!(self.world.field("ConfigMap/a", "/data/key"), value);
        self.world.status("app")["sources"][0]["revision"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn refuses(&self, source: Value, words: &[&str]) {
        assert_has(&self.submit(source).unwrap_err(), words);
        self.world.until_blocked("app", "SourceFailed", words);
    }

    /// Packs a chart into `site/`, and returns the archive's path.
    pub fn chart(&self, version: &str) -> String {
        self.home.write("chart/Chart.yaml", format!("{{apiVersion: v2, name: shop, version: {version}}}"));
        self.home.write("chart/templates/a.yaml", config("a", "{{ .Chart.Version }}"));
        self.home.run("helm package chart --destination site");
        format!("site/shop-{version}.tgz")
    }
}
