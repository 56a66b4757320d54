//! Approving a plan, and the other actions.

use super::shop;
use crate::support::*;

const RELEASE: &str = "TemplateRelease/shop";

#[test]
fn only_the_plan_that_is_shown_can_be_approved() {
    let world = World::new();
    world.release_spec("shop", shop(json!({})));
    world.until_ready("shop");
    let propose = |version: &str| {
        let mut spec = shop(json!({"version": version, "cache": false, "greeting": "Good evening"}));
        spec["approval"] = "Manual".into();
        world.release_spec("shop", spec);
        world.until_blocked("shop", "AwaitingApproval", &[]);
    };
    propose("1.5.0");
    let ui = world.ui();
    let browser = ui.browser();
    browser.open(&ui.at(&world.text("/releases/$NS/shop")));
    browser.follow("Review the plan");
    browser.until_texts("main h2", &["Deletes", "Restarts", "Changes", "Line by line"]);
    browser.until_text("#deletes", &["Deployment", "cache"]);
    browser.until_text("#changes", &["data.GREETING", "\"Hello\" → \"Good evening\""]);
    let lines = [
        "Delete",
        "cache",
        "Restart",
        "web",
        "- GREETING: Hello",
        "+ GREETING: Good evening",
        "web:1.4.2",
        "web:1.5.0",
    ];
    browser.until_text("#line-by-line", &lines);
    browser.audit("plan");

    // As in a tab that has not heard of the newer plan.
    browser.run("document.body.append(approve.cloneNode(true))", &[]).unwrap();
    propose("1.6.0");
    browser.until_text("main", &["Another plan has taken its place"]);
    browser.click("#approve button");
    browser.until_text("main", &["the plan that waits is", "Nothing was changed"]);
    browser.audit("refused");
    browser.expect_failed_requests("409");
    assert_eq!(world.field(RELEASE, "/metadata/annotations"), Value::Null);

    browser.click("main .button");
    browser.follow("Review the plan");
    browser.until_text("#changes", &["web:1.6.0"]);
    browser.click("#approve button");
    browser.until_text("#notice", &["Approved plan"]);
    browser.until_text("#verdict", &["Ready: revision 2"]);
    assert_eq!(world.field("Deployment/web", IMAGE), "registry.example.com/shop/web:1.6.0");
}

#[test]
fn each_action_says_what_will_happen_and_waits_for_its_confirmation() {
    let world = World::new();
    for (revision, value) in [(1, "first"), (2, "second")] {
        world.release("shop", &[&config("settings", value)]);
        world.until_revision("shop", revision);
    }
    let ui = world.ui();
    let browser = ui.browser();
    browser.open(&ui.at(&world.text("/releases/$NS/shop")));
    let act = |label: &str, effect: &str| {
        let asked = || [world.field(RELEASE, "/metadata/annotations"), world.field(RELEASE, "/spec")];
        let before = asked();
        browser.follow(label);
        browser.until_text(".dialog", &[effect]);
        assert_eq!(asked(), before);
        browser.click("#confirm");
    };
    act("Suspend", "stops applying, pruning and repairing drift");
    world.until_field(RELEASE, "/spec/suspend", true);
    browser.until_texts(".heading .actions a", &["Resume"]);
    act("Resume", "applies what has changed");
    browser.until_text("#verdict", &["Ready: revision 2"]);
    act("Reconcile", "fetches, renders and compares it now");
    browser.until_text("#notice", &["Asked for a reconcile"]);
    let token = world.field(RELEASE, "/metadata/annotations/trel.dev~1reconcile");
    assert!(token.is_string());
    world.until_field(RELEASE, "/status/lastHandledReconcile", token);

    browser.follow("Roll back");
    browser.until_text(".dialog", &["render of revision 1", "in the place of revision 2"]);
    browser.audit("confirm");
    world.release("shop", &[&config("settings", "third")]);
    world.until_revision("shop", 3);
    browser.click("#confirm");
    browser.until_text("main", &["no longer at revision 2", "Nothing was changed"]);
    browser.expect_failed_requests("409");
    browser.click("main .button");
    act("Roll back to 1", "in the place of revision 3");
    world.until_field("ConfigMap/settings", "/data/key", "first");
    browser.until_text(".heading", &["RolledBack"]);
}
