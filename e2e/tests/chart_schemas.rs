//! `values.schema.json` in the operator.

use std::fs;

use crate::support::audit::Mark;
use crate::support::tools::Home;
use crate::support::web::{Reply, WebServer};
use crate::support::*;

/// What the first release stored in [`record`]. It is never made again, so [`lenient`] must not change.
const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/recordings/08daa9c-schema.jsonl");
const NAMESPACE: &str = "schema";
const BROKEN: &str = "the value `word` breaks the schema";

/// A chart with this rule for its value `word`, which it puts into the ConfigMap `name`.
fn with_rule(name: &str, rule: Value) -> Value {
    let mut source = chart(&[("a.yaml", &config(name, "{{ .Values.word }}"))]);
    source["inline"]["values.schema.json"] = json!({"properties": {"word": rule}}).to_string().into();
    source
}

#[test]
fn values_that_break_the_schema_change_nothing_and_are_not_shown() {
    let world = World::new();
    let source = with_rule("a", json!({"maxLength": 4}));
    world.release_spec("app", json!({"sources": [source], "values": {"word": "rose"}}));
    world.until_ready("app");
    world.release_spec("app", json!({"sources": [source], "values": {"word": "rose-petal"}}));
    let message = world.until_blocked("app", "RenderFailed", &[BROKEN, "at most 4", "chart/values.schema.json"]);
    assert!(!message.contains("rose"), "{message}");
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "rose");
}

#[test]
fn a_reference_in_a_schema_reads_no_file_and_no_address() {
    let (world, home) = (World::new(), Home::new());
    // Either would refuse every value.
    home.write("rule.json", "false");
    let server = WebServer::http(|_| Reply::ok("false"));
    let targets = [format!("file://{}", home.0.join("rule.json").display()), format!("{}/rule.json", server.url)];
    let source = with_rule("a", json!({"allOf": [{"$ref": targets[0]}, {"$ref": targets[1]}, {"type": "string"}]}));
    world.release_spec("app", json!({"sources": [source]}));
    world.until_ready("app");
    world.until_event("RenderWarning", &[&targets[0], &targets[1], "is not checked"]);
    world.release_spec("app", json!({"sources": [source], "values": {"word": 1}}));
    world.until_blocked("app", "RenderFailed", &[BROKEN]);
    assert!(server.requests().is_empty());
}

fn lenient(name: &str) -> Value {
    json!({"sources": [with_rule(name, json!({"type": "integer"}))], "values": {"word": "one"}})
}

#[test]
#[ignore = "makes a recording: see CONTRIBUTING.md"]
fn record() {
    let mut world = World::named(NAMESPACE);
    world.program = std::env::var_os("TREL_RECORD_PROGRAM").expect("TREL_RECORD_PROGRAM").into();
    world.start_operator();
    for name in ["values", "chart"] {
        world.release_spec(name, lenient(name));
        world.until_ready(name);
    }
    world.kill_operator();
    fs::write(RECORDING, world.record()).unwrap();
}

#[test]
fn what_the_first_release_accepted_runs_until_its_values_or_its_chart_change() {
    let mut world = World::named(NAMESPACE);
    world.replay(&fs::read_to_string(RECORDING).unwrap());
    world.start_operator();
    world.until_event("RenderWarning", &[BROKEN, "once the values or the chart change"]);
    let go_on = |world: &World| {
        for name in ["values", "chart"] {
            world.reconcile(name);
            world.until_revision(name, 1);
        }
    };
    go_on(&world);
    world.restart_operator();
    go_on(&world);
    assert_eq!(world.writes(Mark::default()), [""; 0]);

    let overlays = json!([{"kustomize": {"commonAnnotations": {"team": "shop"}}}]);
    world.edit("TemplateRelease/values", json!({"spec": {"overlays": overlays}}));
    world.until_revision("values", 2);
    world.edit("TemplateRelease/values", json!({"spec": {"values": {"word": "two"}}}));
    world.until_blocked("values", "RenderFailed", &[BROKEN]);

    let mut sources = lenient("chart")["sources"].take();
    sources[0]["inline"]["templates/b.yaml"] = config("b", "1").into();
    world.edit("TemplateRelease/chart", json!({"spec": {"sources": sources}}));
    world.until_blocked("chart", "RenderFailed", &[BROKEN]);
    world.release_spec("new", lenient("new"));
    world.until_blocked("new", "RenderFailed", &[BROKEN]);
}
