//! Takes over a cluster as an earlier release of trel left it: in the middle of a rollout, with plans waiting.
//!
//! `e2e/recordings/` holds what each release really wrote in [`record`]. A recording is never made again, so what it
//! was made from, the git repository here, must not change.

use std::fs;

use crate::support::audit::Mark;
use crate::support::git::GitServer;
use crate::support::sets::SET;
use crate::support::*;

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/recordings");
const NAMESPACE: &str = "upgrade";
/// Recorded specs name it.
const GIT_PORT: u16 = 19418;
const RELEASES: [&str; 7] = ["random", "generated", "rolling", "planned", "returned", "base.$NS-a", "base.$NS-b"];

/// Calls `after_first` between its two commits.
fn repository(after_first: impl FnOnce(&GitServer)) -> GitServer {
    let git = GitServer::on_port(GIT_PORT);
    let password = secret("password", json!({"key": "{{ randAlphaNum 24 }}"}));
    let hook = annotated(&job("migrate", "hook:1"), "helm.sh/hook", "pre-install,pre-upgrade");
    let web = reading(&deployment("web", "web:1"), &["password", "outside"]);
    git.commit_source("random", &chart(&[("password.yaml", &password), ("hook.yaml", &hook), ("web.yaml", &web)]));
    git.commit(&[("set/out.json", &config("out", "one"))]);
    after_first(&git);
    git.commit(&[("set/out.json", &config("out", "two"))]);
    git
}

fn generated(word: &str) -> Value {
    let object: Value = with(&config("generated", "${PASSWORD}"), json!({"data": {"word": word}})).parse().unwrap();
    let template = json!({
        "apiVersion": "template.openshift.io/v1",
        "kind": "Template",
        "metadata": {"name": "t"},
        "parameters": [{"name": "PASSWORD", "generate": "expression", "from": "[a-z]{24}"}],
        "objects": [object],
    });
    json!({"sources": [{"name": "app", "renderer": "OpenShift", "inline": {"template.yaml": template.to_string()}}]})
}

#[test]
#[ignore = "makes a recording: see CONTRIBUTING.md"]
fn record() {
    let mut world = World::named(NAMESPACE);
    world.program = std::env::var_os("TREL_RECORD_PROGRAM").expect("TREL_RECORD_PROGRAM").into();
    let name = std::env::var("TREL_RECORD_NAME").expect("TREL_RECORD_NAME");
    world.start_operator();
    world.apply(&secret("outside", json!({"key": "1"})));
    world.tenant("a", json!({"stage": "canary"}));
    world.tenant("b", json!({}));

    let git = repository(|git| {
        let template = json!({"spec": {"sources": [git.source("set")], "interval": "1s"}});
        world.apply_set(json!({"template": template}));
        world.until_rolled_out(1, 2);
        let waves = json!([{"selector": {"matchLabels": {"stage": "canary"}}}, {"approval": "Manual"}]);
        world.apply_set(json!({"template": template, "rollout": {"waves": waves}}));
        world.until_rolled_out(1, 2);
    });
    world.until_set("AwaitingApproval", &["revision 2"]);
    world.release_spec("random", json!({"sources": [git.source("random")], "interval": "1s"}));
    world.release_spec("generated", generated("one"));

    let workload = |name, image| reading(&deployment(name, image), &["settings"]);
    let later = |value| annotated(&config("later", value), "trel.dev/wave", "1");
    world.apply(&secret("settings", json!({"key": "1"})));
    world.release("rolling", &[&workload("rolling", "web:1"), &later("1")]);
    world.release("planned", &[&workload("planned", "web:1"), &config("old", "1")]);
    world.release("returned", &[&workload("returned", "web:1")]);
    for release in RELEASES {
        world.until_ready(release);
    }
    world.release("rolling", &[&workload("rolling", "slow"), &later("2")]);
    world.release_with("planned", &[&workload("planned", "web:2")], json!({"approval": "Manual"}));
    let impatient = json!({"onFailure": "Rollback", "health": {"timeout": "5s"}});
    world.release_with("returned", &[&workload("returned", "failing")], impatient);
    world.until_blocked("rolling", "Progressing", &["Deployment $NS/rolling"]);
    world.until_blocked("planned", "AwaitingApproval", &[]);
    world.until_blocked("returned", "RolledBack", &[]);
    world.kill_operator();
    fs::write(format!("{RECORDINGS}/{name}.jsonl"), world.record()).unwrap();
}

#[test]
fn the_first_release_is_replaced_without_a_write_and_all_that_it_began_goes_on() {
    let mut world = World::named(NAMESPACE);
    let git = repository(|_| {});
    world.replay(&fs::read_to_string(format!("{RECORDINGS}/08daa9c.jsonl")).unwrap());
    let plan = world.status("planned")["plan"]["id"].clone();
    let gate = world.field(SET, "/status/plan/id");
    let revisions = |world: &World| RELEASES.map(|release| world.status(release)["revision"].clone());
    let before = revisions(&world);

    // First as it starts by itself, then on request, and then from the state as it has stored it again.
    world.start_operator();
    git.until_polled(8);
    for release in RELEASES {
        world.reconcile(release);
    }
    let head = git.commit(&[("README.md", "new")]);
    world.restart_operator();
    for object in ["TemplateRelease/random", SET] {
        world.until_field(object, "/status/sources/0/revision", format!("main@{head}"));
    }
    for release in RELEASES {
        world.reconcile(release);
    }
    world.until_blocked("returned", "RolledBack", &[]);
    assert_eq!(world.writes(Mark::default()), [""; 0]);
    assert_eq!(revisions(&world), before);

    let writes_of = |act: &dyn Fn()| {
        let mark = world.mark();
        act();
        world.writes(mark)
    };
    let rollout = writes_of(&|| {
        world.release_pods("rolling");
        world.until_revision("rolling", 2);
    });
    assert_eq!(rollout, ["patch configmaps/later"]);
    let approval = writes_of(&|| {
        world.annotate("TemplateRelease/planned", "trel.dev/approve", plan.as_str().unwrap());
        world.until_revision("planned", 2);
    });
    assert_eq!(approval, ["patch deployments/planned", "delete configmaps/old"]);
    let wave = writes_of(&|| {
        world.annotate(SET, "trel.dev/approve", gate.as_str().unwrap());
        world.until_rolled_out(2, 2);
    });
    assert_eq!(wave, ["patch configmaps/out"]);
    let rotation = writes_of(&|| {
        world.apply(&secret("outside", json!({"key": "2"})));
        world.until_revision("random", 2);
    });
    assert_eq!(rotation, ["patch deployments/web"]);

    let password = world.field("ConfigMap/generated", "/data/key");
    world.release_spec("generated", generated("two"));
    world.until_revision("generated", 2);
    assert_eq!(world.field("ConfigMap/generated", "/data"), json!({"key": password, "word": "two"}));
    world.annotate("TemplateRelease/rolling", "trel.dev/rollback", "1/2");
    world.until_blocked("rolling", "RolledBack", &[]);
    assert_eq!(world.field("Deployment/rolling", IMAGE), "web:1");
}
