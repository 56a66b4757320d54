//! The day-to-day commands.

use std::io::{BufRead, BufReader};

use super::*;
use crate::support::proxy::Proxy;

#[test]
fn status_follows_a_rollout_and_draws_health_and_drift() {
    let world = World::new();
    let (tenant, spec) = (User::tenant(&world), json!({"drift": {"mode": "Report"}, "health": {"timeout": "4s"}}));
    assert_has(&tenant.trel("status ap", 1), &["there is no `ap` in the namespace $NS"]);
    world.release_with("app", &[&config("a", "1"), &deployment("web", "shop:1")], json!({"drift": {"mode": "Report"}}));
    assert_has(
        &tenant.trel("status app --watch", 0),
        &["release $NS/app", "Ready", "ConfigMap a\n", "Deployment web\n"],
    );
    assert_has(&tenant.trel("status", 0), &["NAME", "\napp "]);
    assert_has(&tenant.trel("status -A", 1), &["forbidden"]);

    world.edit("ConfigMap/a", json!({"data": {"key": "2"}}));
    world.until_condition("app", "Drifted", "DriftDetected", &[]);
    assert_has(&tenant.trel("status app", 0), &["ConfigMap a  drifted:", "kubectl-edit"]);

    world.release_with("app", &[&config("a", "1"), &deployment("web", "missing:1")], spec);
    world.until_blocked("app", "HealthTimeout", &["ImagePull"]);
    assert_has(&tenant.trel("status app --watch", 1), &["Deployment web", "ImagePull"]);
    let status: Value = tenant.trel("status app -o json", 0).parse().unwrap();
    assert_eq!((&status["objects"][1]["name"], &status["release"]["status"]["revision"]), (&json!("web"), &json!(2)));
}

#[test]
fn a_rollback_holds_until_the_inputs_change() {
    let world = World::new();
    let tenant = User::tenant(&world);
    world.deploy(&[&config("a", "1")]);
    assert_has(&tenant.trel("rollback app", 1), &["no earlier revision"]);
    world.deploy(&[&config("a", "2"), &config("b", "2")]);
    assert_has(&tenant.trel("rollback app 7", 1), &["revision 7 is not kept"]);
    assert_has(&tenant.trel("rollback app", 0), &["back at revision 1"]);
    assert_eq!((world.field("ConfigMap/a", "/data/key"), world.exists("ConfigMap/b")), (json!("1"), false));
    assert_has(
        &tenant.trel("history app", 0),
        &["Install", "Upgrade", "Rollback", "$NS:tenant asked to return to revision 1"],
    );

    let mut world = world;
    world.restart_operator();
    world.edit("ConfigMap/a", json!({"data": {"key": "edited"}}));
    world.until_field("ConfigMap/a", "/data/key", "1");
    world.deploy(&[&config("a", "3")]);
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "3");
}

#[test]
fn history_names_a_restart_and_a_rollback_passes_over_it() {
    let world = World::new();
    let tenant = User::tenant(&world);
    world.apply(&secret("outside", json!({"key": "1"})));
    for image in ["web:1", "web:2"] {
        world.deploy(&[&crate::support::reading(&deployment("web", image), &["outside"])]);
    }
    world.apply(&secret("outside", json!({"key": "2"})));
    world.until_revision("app", 3);
    assert_has(&tenant.trel("history app", 0), &["Restart"]);
    assert_has(&tenant.trel("rollback app", 0), &["back at revision 1"]);
    assert_eq!(world.field("Deployment/web", IMAGE), "web:1");
}

#[test]
fn approve_fails_if_the_change_cannot_begin() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    world.release_with("app", &[&config("a", "2")], json!({"approval": "Manual"}));
    world.until_blocked("app", "AwaitingApproval", &[]);
    world.patch_as("controller", "ConfigMap/a", json!({"immutable": true}));
    assert_has(&User::tenant(&world).trel("approve app --yes", 1), &["is approved, but has not begun", "immutable"]);
}

#[test]
fn approve_suspend_resume_and_reconcile() {
    let world = World::new();
    let (tenant, manual) = (User::tenant(&world), json!({"approval": "Manual"}));
    world.release_with("app", &[&config("a", "1")], manual);
    world.until_blocked("app", "AwaitingApproval", &[]);
    assert_has(&tenant.trel("approve app", 1), &["ConfigMap $NS/a", "no terminal"]);
    assert_has(&tenant.trel("approve app 0123", 1), &["not 0123"]);
    assert!(!world.exists("ConfigMap/a"));
    world.apply(&config("a", "other"));
    assert_has(&tenant.trel("approve app --yes", 1), &["was out of date", "has taken its place"]);
    tenant.trel(&format!("approve app {}", world.status("app")["plan"]["id"].as_str().unwrap()), 0);
    tenant.trel("status app --watch", 0);
    assert_has(&tenant.trel("history app", 0), &["approved by system:serviceaccount:$NS:tenant"]);
    assert_has(&tenant.trel("approve app --yes", 1), &["not waiting"]);

    tenant.trel("suspend app", 0);
    assert_eq!(world.field("TemplateRelease/app", "/spec/suspend"), true);
    assert_has(&tenant.trel("reconcile app", 1), &["is suspended"]);
    world.delete("ConfigMap/a");
    tenant.trel("resume app", 0);
    assert_has(&tenant.trel("reconcile app", 0), &["is Ready at revision 1"]);
    assert!(world.exists("ConfigMap/a"));
}

#[test]
fn a_live_release_is_explained_at_the_commit_that_is_deployed() {
    let world = World::new();
    let (tenant, repository) = (User::tenant(&world), git::GitServer::start());
    let template = |suffix: &str| {
        format!(
            "#@ load(\"@ytt:data\", \"data\")\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  key: #@ data.values.word + \"{suffix}\"\n"
        )
    };
    repository.commit(&[("a.yml", &template("-old"))]);
    world.apply(&config("words", "word: hello"));
    let (sources, from) = (
        json!([{"name": "app", "git": {"url": repository.url}}]),
        json!([{"configMap": {"name": "words", "key": "key"}}]),
    );
    world.release_spec("app", json!({"sources": sources, "valuesFrom": from, "interval": "1h"}));
    world.until_ready("app");
    repository.commit(&[("a.yml", &template("-new"))]);
    let explained = tenant.trel("explain release/app cm/a data.key", 0);
    assert_has(
        &explained,
        &["\"hello-old\"", "app/a.yml:7", "values.word = \"hello\", set at ConfigMap $NS/words, key key:1"],
    );
}

#[test]
fn a_graph_asks_the_cluster_what_dangles() {
    let world = World::new();
    let file = release(&world, &[&reading(&deployment("web", "shop:1"), "configMapKeyRef", "outside")], json!({}));
    let tenant = User::tenant(&world);
    assert_has(&tenant.given(&file, "graph - --live", 0), &["ConfigMap outside  ✗ dangling"]);
    world.apply(&config("outside", "1"));
    assert_has(&tenant.given(&file, "graph - --live", 0), &["ConfigMap outside  (outside the release)"]);
}

#[test]
fn the_cluster_is_reached_through_a_proxy_unless_it_is_exempt() {
    let (world, proxy) = (World::new(), Proxy::start());
    let tenant = User::tenant(&world);
    world.deploy(&[&config("a", "1")]);
    for (exempt, is_direct) in [("127.0.0.1", true), ("example.com", false)] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trel"));
        command.env_clear().env("KUBECONFIG", &tenant.kubeconfig);
        assert_has(
            &tools::run(command.env("HTTPS_PROXY", &proxy.url).env("NO_PROXY", exempt), "status app"),
            &["Ready"],
        );
        assert_eq!(proxy.targets().is_empty(), is_direct);
    }
}

#[test]
fn a_kubeconfig_is_read_as_kubectl_reads_it() {
    let world = World::new();
    let home = crate::support::tools::Home::new();
    let mut config = documents(&std::fs::read_to_string(User::tenant(&world).kubeconfig).unwrap()).remove(0);
    home.write("token", format!("{}\n", config["users"][0]["user"]["token"].as_str().unwrap()));
    config["users"][0]["user"] = json!({"tokenFile": "token"});
    home.write("second", config.to_string());
    home.write("first", r#"{"apiVersion": "v1", "kind": "Config", "current-context": ""}"#);
    home.write("bare", config.to_string().replace("https://", ""));
    let status = |files: &str| home.command("trel").arg("status").env("KUBECONFIG", files).output().unwrap();
    let found = status("gone:first:second");
    assert!(found.status.success(), "{found:?}");
    assert_has(&String::from_utf8_lossy(&status("bare").stderr), &["does not start with https://"]);
}

#[test]
fn a_command_that_waits_says_what_for_long_before_its_timeout() {
    let world = World::new();
    world.release_with("app", &[&config("a", "1")], json!({"serviceAccountName": "absent"}));
    world.until_blocked("app", "ServiceAccountMissing", &[]);
    let mut command = Command::new(env!("CARGO_BIN_EXE_trel"));
    command.args(["reconcile", "app", "--timeout=30s"]).env("KUBECONFIG", User::tenant(&world).kubeconfig);
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_has(&first, &["waiting for the operator", "ServiceAccountMissing", "absent"]);
}
