//! The overview, and what the page says when it loses the cluster or its server.

use super::{ENTER, MARKUP, TAB};
use crate::support::*;

const NAMES: &str = ".subject a";

#[test]
fn the_overview_follows_the_cluster_with_trouble_first_and_says_when_it_cannot() {
    let world = World::alone();
    let ui = world.ui();
    let browser = ui.browser();
    browser.until_text("main", &["No releases yet", "trel init"]);
    browser.audit("empty");

    world.release("accounts", &[&config("accounts", "1")]);
    world.release_with("billing", &[&config("billing", "1")], json!({"approval": "Manual"}));
    world.release("catalog", &[&deployment("catalog", "catalog:slow")]);
    world.release_with("docs", &[&config("docs", "1")], json!({"suspend": true}));
    world.release_with("edge", &[&config("edge", "1")], json!({"cluster": {"secretName": "prod-eu"}}));
    world.release("search", &[&format!("#@ load('@ytt:assert', 'assert')\n#@ assert.fail('{MARKUP}')")]);
    browser.until_texts(NAMES, &["edge", "search", "billing", "catalog", "docs", "accounts"]);
    browser.until_text("tbody", &["ClusterUnreachable", "RenderFailed", MARKUP, "1 to create", "Review the plan"]);
    browser
        .until_text(".tiles", &["2 Failing", "1 To approve", "0 Drifted", "1 Progressing", "1 Suspended", "1 Ready"]);
    browser.audit("overview");

    // What is typed stays while the rows change.
    browser.press("body", "/");
    browser.press(":focus", "CAT");
    browser.until_texts(NAMES, &["catalog"]);
    world.release_pods("catalog");
    browser.until_texts(".state", &["Ready"]);
    browser.press(":focus", "x");
    browser.until_text("main", &["Nothing matches"]);
    assert_eq!(browser.url(), ui.at("/?q=CATx"));

    browser.follow("Clear the search and the filters");
    browser.press("#state-failing", ENTER);
    browser.until_texts(NAMES, &["edge", "search"]);
    browser.press(":focus", &format!("{TAB}{ENTER}"));
    browser.until_texts(NAMES, &["billing"]);
    browser.back();
    browser.click("#cluster [value=prod-eu]");
    browser.until_texts(NAMES, &["edge"]);
    browser.open(&ui.at("/?namespace=elsewhere"));
    browser.until_text("main", &["Nothing matches"]);
    browser.click(&world.text("#namespace [value=$NS]"));
    browser.until_texts("#count", &["6 releases, 0 sets"]);

    let background = || browser.run("return getComputedStyle(document.body).backgroundColor", &[]).unwrap();
    let light = background();
    browser.click("#theme");
    browser.open(&ui.at("/"));
    assert_ne!(background(), light);
    browser.click("#theme");

    browser.until_texts("#connection", &["Live"]);
    world.without_api_server(|| {
        browser.until_text("#outage", &["The cluster does not answer"]);
        assert_eq!(browser.texts(NAMES).len(), 6);
    });
    world.apply_set(
        json!({"template": {"spec": {"sources": [{"name": "app", "inline": {"a.yaml": config("a", "1")}}]}}}),
    );
    browser.until_texts("#count", &["6 releases, 1 set"]);
    browser.until_texts("#outage", &[""]);

    ui.stop();
    browser.until_text("#outage", &["Disconnected", "open the address that it printed"]);
    browser.audit("disconnected");
    browser.open("about:blank");
    browser.expect_failed_requests("net::ERR_");
}
