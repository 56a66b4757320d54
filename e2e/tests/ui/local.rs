//! Local work, which needs no cluster.

use std::path::Path;
use std::process::Command;

use super::{PASSWORD, SHOP, shop};
use crate::support::browser::Browser;
use crate::support::tools::{Home, run};
use crate::support::ui::Ui;
use crate::support::*;

fn start(arguments: &[&str]) -> Ui {
    Ui::start(Path::new("/dev/null"), arguments)
}

#[test]
fn a_release_is_drawn_again_as_its_files_are_saved() {
    let home = Home::new();
    let path = |name: &str| home.0.join(name).display().to_string();
    let release = json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": {"name": "shop"}, "spec": shop(json!({}))});
    home.write("release.yaml", serde_yaml::to_string(&release).unwrap());
    home.write("app/shop.yaml", SHOP);
    let ui = start(&[&path("release.yaml"), "--source", &format!("app={}", path("app"))]);
    let browser = ui.browser();
    browser.until_text("#verdict", &["Rendered 8 objects"]);
    browser.until_text("#problems", &["Service default/search", "shop.yaml:63"]);

    // As an editor saves.
    let edited = SHOP.replace("#@ data.values.greeting", "Hi").replace(PASSWORD, "another-long-password");
    home.write("app/.shop.yaml.new", &edited);
    std::fs::rename(path("app/.shop.yaml.new"), path("app/shop.yaml")).unwrap();
    let changes = ["Restart", "web", "- GREETING: Hello", "+ GREETING: Hi", "(old secret)", "(new secret)"];
    browser.until_text("#last-change", &changes);
    browser.audit("local");
    browser.follow("YAML");
    let page = browser.until_text("main", &["GREETING: Hi", "PASSWORD: (secret)"]);
    assert!(!page.contains(PASSWORD) && !page.contains("another-long"), "{page}");

    home.write("app/shop.yaml", edited.replace("data.values.replicas", "data.values.replica"));
    browser.until_text("#failure", &["replica", "shop.yaml:65"]);
    browser.until_text("#objects", &["GREETING: Hi"]);
    browser.audit("local-error");

    home.write("app/shop.yaml", &edited);
    home.write("app/more/extra.yaml", config("extra", "1"));
    browser.follow("ConfigMap default/extra");
    browser.click("a[data-key='data.key']");
    browser.until_text("#origin", &["\"1\"", "more/extra.yaml:1"]);
    home.write("app/more/extra.yaml", config("extra", "2"));
    browser.until_text("#origin", &["\"2\"", "more/extra.yaml:1"]);
}

#[test]
fn a_folder_follows_its_bases_and_a_tree_its_checkout() {
    let home = Home::new();
    let path = |name: &str| home.0.join(name).display().to_string();
    home.write("base/kustomization.yaml", "resources: [settings.yaml]");
    home.write("base/settings.yaml", config("settings", "1"));
    home.write("prod/kustomization.yaml", "{resources: [../base], namespace: shop, namePrefix: prod-}");
    home.write(
        "cluster/apps.yaml",
        "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps, namespace: flux-system},
          spec: {interval: 1h, prune: true, path: ./prod, sourceRef: {kind: GitRepository, name: flux-system}}}",
    );
    run(Command::new("git").arg("-C").arg(path("")), "init --quiet");
    let [folder, tree] = [start(&[&path("prod")]), start(&["--tree", &path("cluster")])];
    let browser = Browser::start();
    for (ui, value, nodes) in
        [(&folder, "2", &["prod-settings"][..]), (&tree, "3", &["cluster", "apps", "prod-settings"])]
    {
        browser.open(&ui.url);
        browser.until_texts(".node .name", nodes);
        home.write("base/settings.yaml", config("settings", value));
        browser.until_text("#last-change", &[&format!("+ key: \"{value}\"")]);
        browser.click(".node.busy a");
        browser.click("a[data-key='metadata.name']");
        browser.until_text("#origin", &["base/settings.yaml:1", "prod-settings"]);
    }
}
