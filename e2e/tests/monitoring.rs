//! Metrics and logs, and the dashboard, alerts and docs that rely on them.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::support::git::GitServer;
use crate::support::web::{Reply, WebServer};
use crate::support::webhook::Flag;
use crate::support::*;

const DASHBOARD: &str = include_str!("../../charts/trel/files/dashboard.json");
const ALERTS: &str = include_str!("../../charts/trel/files/alerts.yaml");
const DOCS: &str = include_str!("../../docs/monitoring.md");

fn captures<'a>(pattern: &str, text: &'a str) -> BTreeSet<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

/// Each query, with the text around it that uses its labels.
fn queries() -> Vec<String> {
    let (dashboard, alerts): (Value, serde_yaml::Value) =
        (DASHBOARD.parse().unwrap(), serde_yaml::from_str(ALERTS).unwrap());
    let alerts = json!(alerts);
    let panels = dashboard["panels"].as_array().unwrap().iter().map(|panel| &panel["targets"]);
    panels.chain(alerts["groups"][0]["rules"].as_array().unwrap()).map(Value::to_string).collect()
}

#[test]
fn the_metrics_tell_what_happened_and_are_those_that_the_dashboard_alerts_and_docs_name() {
    let (world, git) = (World::without_operator(), GitServer::start());
    let operator = world.replica("operator", &["--max-rolling=1"]);
    git.commit(&[("a.yaml", &config("a", "1"))]);
    world.release_spec("app", json!({"sources": [{"name": "app", "git": {"url": git.url}}]}));
    world.until_ready("app");
    world.reconcile("app");
    world.delete("ConfigMap/a");
    world.release_with("watched", &[&config("b", "1"), &config("c", "1")], json!({"drift": {"mode": "Report"}}));
    world.until_ready("watched");
    world.release_with("watched", &[&config("b", "1")], json!({"drift": {"mode": "Report"}}));
    world.until_ready("watched");
    world.edit("ConfigMap/b", json!({"data": {"key": "edited"}}));
    world.release_with("away", &[&config("e", "1")], json!({"cluster": {"secretName": "absent"}}));
    world.release("broken", &["#@ fail('no')"]);
    world.release("slow", &[&deployment("web", "slow")]);
    world.until_exists("Deployment/web");
    world.release("queued", &[&config("d", "1")]);

    for line in [
        "trel_leader{$S} 1",
        r#"trel_resources{$S,kind="TemplateRelease",state="ready",reason="Healthy"} 2"#,
        r#"trel_not_ready{$S,kind="TemplateRelease",release_namespace="$NS",release="broken",state="stalled",reason="RenderFailed"} 1"#,
        r#"trel_cluster_up{$S,release_namespace="$NS",secret="absent"} 0"#,
        r#"trel_drift_total{$S,reason="DriftRepaired"} 1"#,
        r#"trel_drifted_objects{$S,release_namespace="$NS",release="watched"} 1"#,
        r#"trel_queue_depth{$S,queue="rolling"} 1"#,
        r#"trel_cache_lookups_total{$S,cache="files",result="miss"} 1"#,
        r#"trel_cache_lookups_total{$S,cache="files",result="hit"} 1"#,
        r#"trel_stage_duration_seconds_count{$S,stage="health"} 3"#,
        r#"trel_api_requests_total{$S,method="DELETE",result="ok"} 1"#,
    ] {
        operator.until_metric(&world.text(line).replace("$S", r#"shard="default""#));
    }

    let (_, page) = operator.get("/metrics");
    let stages = ["apply", "fetch", "health", "plan", "prune", "reconcile", "render", "resolve"];
    assert_eq!(captures(r#"stage="(\w+)""#, &page), stages.into());
    let mut served = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, rest) in page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('{')) {
        served.entry(name).or_default().extend(captures(r#"(\w+)=""#, rest));
    }
    for query in queries() {
        let names = captures(r"(trel_\w+)", &query);
        assert!(!names.is_empty() && names.iter().all(|name| served.contains_key(name)), "{query}");
        let grouped = captures(r"by \(([^)]*)\)", &query).into_iter().flat_map(|list| list.split(", "));
        let others =
            [r#"(\w+)[=!]~?\\""#, r"\$labels\.(\w+)", r"\{\{(\w+)\}\}"].map(|pattern| captures(pattern, &query));
        for label in grouped.chain(others.into_iter().flatten()) {
            assert!(names.iter().all(|name| served[name].contains(label)), "no label {label} for {query}");
        }
    }
    let families = served.keys().filter(|name| !name.ends_with("_sum") && !name.ends_with("_count"));
    assert_eq!(captures(r"`(trel_\w+)`", DOCS), families.map(|name| name.trim_end_matches("_bucket")).collect());
    assert_eq!(captures(r"`(Trel\w+)`", DOCS), captures(r"alert: (\w+)", ALERTS));
}

#[test]
fn a_second_failure_is_announced_after_a_slow_fetch_too() {
    let (world, may_answer) = (World::new(), Flag::default());
    world.release("app", &["#@ fail('first')"]);
    world.until_event("RenderFailed", &["first"]);
    let gate = may_answer.clone();
    let server = WebServer::http(move |_| {
        gate.until_raised();
        Reply::ok("#@ fail('second')")
    });
    world.release_spec("app", json!({"sources": [{"name": "app", "http": {"url": format!("{}/a.yaml", server.url)}}]}));
    world.until_blocked("app", "Progressing", &["fetching"]);
    may_answer.raise();
    world.until_event("RenderFailed", &["second"]);
}

#[test]
fn each_line_of_a_json_log_names_its_release_and_its_pass() {
    let world = World::without_operator();
    let operator = world.replica("operator", &["--log-format=json", "--log-level=warn"]);
    for (text, message) in [("#@ fail('first')", "first"), ("#@ fail('second\\nline')", "second")] {
        world.release("app", &[text]);
        operator.until_logged(message);
    }
    let lines: Vec<Value> = operator.log().lines().map(|line| line.parse().unwrap()).collect();
    let lines: Vec<_> = lines.iter().filter(|line| line["reason"] == "RenderFailed").collect();
    let facts =
        |line: &Value| json!([line["level"], line["span"]["kind"], line["span"]["object"], line["span"]["generation"]]);
    let expected = |generation| json!(["WARN", "release", world.text("$NS/app"), generation]);
    assert_eq!([facts(lines[0]), facts(lines[lines.len() - 1])], [expected(1), expected(2)]);
    assert_ne!(lines[0]["span"]["id"], lines[lines.len() - 1]["span"]["id"]);
}
