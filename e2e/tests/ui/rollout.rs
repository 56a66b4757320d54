//! The waves of a set, of namespaces and of clusters.

use crate::support::*;

#[test]
fn a_rollout_shows_its_soak_its_gate_and_its_failures() {
    let world = World::new();
    for (tenant, stage) in [("alpha", "canary"), ("beta", "prod"), ("gamma", "prod"), ("delta", "prod")] {
        world.tenant(tenant, json!({"stage": stage}));
    }
    let roll_out = |image: &str, soak: &str, approval: &str| {
        world.apply_set(json!({
            "template": {"spec": {"sources": [{"name": "app", "inline": {"job.yaml": job(image, image)}}]}},
            "rollout": {"waves": [
                {"name": "canary", "selector": {"matchLabels": {"stage": "canary"}}, "soak": soak},
                {"name": "production", "approval": approval, "maxConcurrent": 2},
            ]},
        }));
    };
    roll_out("one", "0s", "Automatic");
    world.until_rolled_out(1, 4);
    let ui = world.ui();
    let browser = ui.browser();
    browser.open(&ui.at(&world.text("/?namespace=$NS")));
    browser.follow("base");
    browser.until_texts(".wave .badge", &["Passed", "Passed"]);

    roll_out("two", "30m", "Manual");
    browser.until_text("#wave-1", &["Soaking", "29m", "of soak left", "alpha", "Ready"]);
    let first = browser.texts(".soak");
    until("the soak to count down", || require!(browser.texts(".soak") != first, "it stands at {first:?}"));
    browser.until_text("#wave-2", &["Pending", "Begins after an approval", "2 at a time", "beta", "Not updated"]);
    browser.until_text("#history", &["Revision 2", "job.yaml", "Revision 1", "the first render"]);
    browser.audit("rollout");

    roll_out("two", "0s", "Manual");
    browser.follow("Review the gate");
    browser.until_text("#changes", &["beta", "delta", "gamma"]);
    browser.until_text("#line-by-line", &["beta", "Delete", "one", "Create", "two"]);
    browser.click("#approve button");
    browser.until_text("#verdict", &["Ready: 4 of 4 namespaces", "revision 2"]);

    roll_out("failing", "0s", "Manual");
    browser.until_text("#failures", &["HealthCheckFailed", "alpha"]);
    browser.until_texts(".wave .badge", &["Halted", "Pending"]);
    browser.audit("rollout-halted");
    browser.follow("Roll back");
    browser.until_text(".dialog", &["revision 3 returns to revision 2"]);
    browser.click("#confirm");
    world.until_set("RolledBack", &[]);
    browser.click("#wave-1 .cell");
    browser.until_text("h1", &["Release base.", "alpha"]);
}

#[test]
fn a_release_in_another_cluster_shows_its_objects_there() {
    let hub = World::new();
    let spoke = hub.spoke(0);
    hub.register("eu", &spoke.login("deployer"), json!({"fleet": "prod"}));
    hub.apply_set(json!({
        "namespaceSelector": null,
        "clusterSelector": {"matchLabels": {"fleet": "prod"}},
        "template": {"spec": {
            "targetNamespace": "$NS",
            "sources": [{"name": "app", "inline": {"web.yaml": deployment("web", "web:slow")}}],
        }},
    }));
    let ui = hub.ui();
    let browser = ui.browser();
    browser.open(&ui.at(&hub.text("/sets/$NS/base")));
    browser.until_texts(".cell strong", &["eu"]);
    browser.click(".cell");
    browser.until_texts(".caption", &["Deployment · Progressing", "Pod · Pending"]);
    spoke.release_pods("web");
    browser.until_texts(".node.good .caption", &["Deployment", "Pod"]);
    browser.click(".node a");
    browser.click("a[data-key$='.image']");
    browser.until_text("#origin", &["web:slow", "web.yaml:1"]);
    browser.follow("In the cluster");
    browser.until_text("#yaml", &[spoke.uid("Deployment/web").as_str().unwrap()]);
}
