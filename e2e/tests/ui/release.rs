//! From a release that is not Ready to its failing pod's log, and from an object to the line that set a field.

use super::{ENTER, MARKUP, PASSWORD, shop};
use crate::support::kubelet::Kubelet;
use crate::support::*;

const RELEASE_LINK: &str = "a[href='/releases/shop/shop']";

#[test]
fn a_release_leads_to_its_failing_pod_and_to_the_line_that_set_a_field() {
    let mut world = World::named("shop");
    world.start_operator();
    let kubelet = Kubelet::start(&world);
    let spec = |values| {
        let mut spec = shop(values);
        json_patch::merge(&mut spec, &json!({"drift": {"mode": "Report"}, "dependsOn": [{"name": "platform"}]}));
        spec
    };
    world.release("platform", &[&config("platform", "1")]);
    world.release_spec("shop", spec(json!({})));
    world.until_ready("shop");
    let ui = world.ui();
    let browser = ui.browser();
    browser.click(RELEASE_LINK);
    browser.until_text("#verdict", &["Ready: revision 1"]);
    browser.until_text("#dependencies", &["platform", "Ready"]);
    browser.until_text("#sources", &["app", "inline", "shop.yaml"]);
    browser.until_texts(".node.bad .caption", &["Service · Dangling"]);
    assert_eq!(browser.texts(".edge.dangling").len(), 2, "one in the graph, and one in its legend");

    world.edit("ConfigMap/settings", json!({"data": {"GREETING": format!("{MARKUP} {PASSWORD}")}}));
    browser.until_text("#verdict", &["Ready, but drifted", "ConfigMap"]);
    browser.until_texts(".node.warning .name", &["settings"]);
    browser.click(".node.warning a");
    browser.follow("In the cluster");
    browser.until_text("#yaml", &["GREETING", MARKUP, "(secret)"]);
    browser.open(&ui.at(&world.text("/releases/$NS/shop/objects/Secret/$NS/database")));
    browser.until_text(".yaml", &["PASSWORD: (secret)"]);
    browser.follow("In the cluster");
    browser.until_text("#yaml", &["uid", "PASSWORD: (secret)"]);

    browser.click(RELEASE_LINK);
    world.release_spec("shop", spec(json!({"worker": "1.5.0-failing"})));
    browser.until_text("#verdict", &["Not Ready", "worker", "CrashLoopBackOff"]);
    browser.until_text("#needs-attention", &["CrashLoopBackOff", "Pod", "worker-"]);
    browser.until_text("#history", &["Revision 2", "Pending", "Revision 1", "Healthy"]);
    browser.audit("release");
    browser.follow("List");
    browser.press("#search", "deploy");
    browser.until_texts(".subject a", &["worker", "cache", "web"]);
    browser.audit("release-list");

    let (start, end) = PASSWORD.split_at(3);
    kubelet.log(&format!("\x1b[31mERROR\x1b[0m cannot log in with \x1b[1m{start}\x1b[0m{end}"));
    browser.follow("Events and log");
    let pod = browser.until_text("h1", &["Pod worker-"]).replace("Pod ", "");
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "back-off"}, "type": "Warning", "reason": "BackOff",
        "involvedObject": {"kind": "Pod", "namespace": "$NS", "name": pod}, "count": 4,
        "message": format!("Back-off restarting failed container, whose password is {PASSWORD}"),
    });
    world.apply(&event.to_string());
    browser.until_text("#events", &["BackOff", "4 times", "whose password is (secret)"]);
    kubelet.log(MARKUP);
    browser.until_text(".log", &["ERROR cannot log in with (secret)", MARKUP]);
    browser.audit("pod");
    browser.open(&format!("{}?run=previous", browser.url()));
    browser.until_texts(".log", &["the run before"]);

    browser.click(RELEASE_LINK);
    browser.press("a[href$='/Deployment.apps/shop/web']", ENTER);
    browser.press("a[data-key$='.image']", ENTER);
    let steps =
        ["source app", "shop/web:1.4.2", "shop.yaml:21", "image: #@", "overlay production", "registry.example.com"];
    let origin = browser.until_text("#origin", &steps);
    assert_eq!(origin.matches("shop.yaml").count(), 1, "the template did not set what the overlay did: {origin}");
    browser.audit("object");
    browser.click("a[data-key='spec.replicas']");
    browser.until_text("#origin", &["spec.replicas", "shop.yaml:9", "values.replicas = 2"]);
    world.release_spec("shop", spec(json!({"replicas": 3})));
    browser.until_text("#origin", &["values.replicas = 3"]);
    browser.follow("In the cluster");
    browser.until_text("#pods", &["web-", "web-", "web-"]);
    browser.audit("object-live");

    browser.open(&ui.at(&world.text("/releases/$NS/later")));
    browser.until_text("main", &["There is no release later"]);
    browser.expect_failed_requests("404");
    world.release("later", &[&config("later", "1")]);
    browser.until_text("#verdict", &["Ready: revision 1"]);
}

#[test]
fn what_a_kubelet_quotes_from_an_outside_secret_is_masked_for_the_release_and_its_workload() {
    let world = World::new();
    world.apply(&secret("outside", json!({"key": "from-outside"})));
    world.release("app", &[&reading(&deployment("web", "slow"), &["outside"])]);
    let pod = until("the pod", || world.names("Pod").pop().ok_or_else(|| anyhow::anyhow!("there is none")));
    let waiting = json!({"waiting": {"reason": "RunContainerError", "message": "cannot set from-outside"}});
    let container =
        json!({"name": "main", "image": "slow", "imageID": "", "ready": false, "restartCount": 0, "state": waiting});
    let path = world.text(&format!("/api/v1/namespaces/$NS/pods/{pod}/status"));
    world.try_patch("kubelet", &path, &json!({"status": {"containerStatuses": [container]}})).unwrap();
    let ui = world.ui();
    let browser = ui.browser();
    browser.open(&ui.at(&world.text("/releases/$NS/app")));
    assert!(!browser.until_text("#needs-attention", &["cannot set (secret)"]).contains("from-outside"));
    browser.open(&ui.at(&world.text("/releases/$NS/app/objects/Deployment.apps/$NS/web")));
    assert!(!browser.until_text("main", &["cannot set (secret)"]).contains("from-outside"));
}
