//! `trel diff` against a cluster.

use super::*;

const READ_ONLY: &str = r#"[{apiGroups: ["", apps, trel.dev], resources: [configmaps, services, deployments, templatereleases], verbs: [get, list]}]"#;

#[test]
fn it_foretells_changes_prunes_and_restarts_and_writes_nothing() {
    let world = World::new();
    let (web, other) = (
        reading(&deployment("web", "shop:1"), "configMapKeyRef", "web"),
        reading(&deployment("other", "shop:1"), "configMapKeyRef", "outside"),
    );
    // The server spells these differently, and adds a default inside the reference.
    let own_name = json!({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let other =
        with_container(&other, json!({"resources": {"limits": {"cpu": 0.5}}, "ports": [{"containerPort": 80}]}));
    let other = other.replace(r#""env":["#, &format!(r#""env":[{own_name},"#));
    let kept = annotated(&config("kept", "1"), "trel.dev/prune", "keep");
    world.apply(&config("outside", "1"));
    let (tenant, old) = (
        User::tenant(&world),
        release(&world, &[&config("web", "1"), &web, &other, &service("old", 80), &kept], json!({})),
    );
    assert_has(&tenant.given(&old, "diff -", 1), &["+ Deployment $NS/web", "5 to create\n"]);
    assert!(!world.exists("ConfigMap/web"));
    world.try_apply(&old).unwrap();
    world.until_ready("app");
    assert_eq!(tenant.given(&old, "diff -", 0), "no changes\n");

    let new = release(&world, &[&config("web", "2"), &web, &other, &service("new", 80)], json!({}));
    let expected = [
        "~ ConfigMap $NS/web\n  @@ data @@\n",
        "  -  key: \"1\"\n  +  key: \"2\"\n",
        "- Service $NS/old\n",
        "= ConfigMap $NS/kept (it stays, since it has trel.dev/prune: keep)",
        "Deployment $NS/web restarts, because of ConfigMap web, key key\n",
        "1 to create, 2 to change, 1 to prune, 1 to leave behind, 1 to restart\n",
    ];
    let viewer = User::with(&world, "viewer", "Role", READ_ONLY);
    for user in [&tenant, &viewer] {
        let diff = user.given(&new, "diff -", 1);
        assert_has(&diff, &expected);
        assert_lacks(&diff, &["$NS/other"]);
    }
    assert_has(&viewer.given(&old, "diff -", 0), &["no changes", "may not ask for a dry run"]);

    // What it foretold is what happens.
    let generations = || {
        ["web", "other"]
            .map(|name| world.field(&format!("Deployment/{name}"), "/metadata/generation").as_i64().unwrap())
    };
    let before = generations();
    world.try_apply(&new).unwrap();
    world.until_ready("app");
    assert!(generations()[0] > before[0] && generations()[1] == before[1]);
    assert_eq!(tenant.given(&new, "diff -", 0), "no changes\n");

    let refused = release(&world, &[&service("new", 0), &with(&web, json!({"spec": {"replica": 1}}))], json!({}));
    assert_has(
        &tenant.given(&refused, "diff -", 2),
        &["app/all.yaml:1: Service $NS/new would be refused", "app/all.yaml:3: Deployment"],
    );
}

#[test]
fn adoption_restarts_only_if_it_changes_what_the_pods_read() {
    let world = World::new();
    let web = reading(&deployment("web", "shop:1"), "configMapKeyRef", "web");
    world.apply(&config("web", "1"));
    world.apply(&web);
    let tenant = User::tenant(&world);
    let diff = |value| tenant.given(&release(&world, &[&config("web", value), &web], json!({})), "diff -", 1);
    let same = diff("1");
    assert_has(&same, &["~ Deployment $NS/web (adopted)"]);
    assert_lacks(&same, &["checksum", "restart"]);
    assert_has(&diff("2"), &["(checksum)", "Deployment $NS/web restarts, because of ConfigMap web, key key\n"]);
}

#[test]
fn excluding_config_for_reloader_foretells_no_restart() {
    let world = World::new();
    let web = reading(&deployment("web", "shop:1"), "configMapKeyRef", "web");
    world.deploy(&[&config("web", "1"), &web]);
    let excluding = annotated(&web, "configmaps.exclude.reloader.stakater.com/reload", "web");
    let new = release(&world, &[&config("web", "2"), &excluding], json!({}));
    let diff = User::tenant(&world).given(&new, "diff -", 1);
    assert_has(&diff, &["~ ConfigMap $NS/web", "~ Deployment $NS/web"]);
    assert_lacks(&diff, &["checksum", "restart"]);
}

#[test]
fn it_shows_no_secret_and_no_false_restart() {
    let world = World::new();
    let secret = |name: &str, value: &str| {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": value}})
            .to_string()
    };
    let url = "#@ load(\"@ytt:data\", \"data\")\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: url}\ndata:\n  key: #@ \"db://\" + data.values.password";
    let (web, from) = (
        reading(&deployment("web", "shop:1"), "secretKeyRef", "own"),
        json!({"valuesFrom": [{"secret": {"name": "db", "key": "key"}, "toPath": "password"}]}),
    );
    world.apply(&secret("db", "rose-petal"));
    world.deploy_with(&[url, &secret("own", "fern-leaf"), &web], from);

    // The new release no longer reads the Secret that the old values came from.
    let new = |own| release(&world, &[&config("url", "none"), &secret("own", own), &web], json!({}));
    let diff = User::tenant(&world).given(&new("moss-bank"), "diff -", 1);
    assert_has(
        &diff,
        &[
            "-  key: db://(secret)",
            "-  key: (old secret)\n  +  key: (new secret)",
            "restarts, because of Secret own, key key",
        ],
    );
    assert_lacks(&diff, &["rose-petal", "fern-leaf", "moss-bank", "ZmVybi1sZWFm", "bW9zcy1iYW5r"]);

    let diff = User::with(&world, "viewer", "Role", READ_ONLY).given(&new("fern-leaf"), "diff -", 1);
    assert_has(&diff, &["? Secret $NS/own (you may not read it)", "web may restart", "old values are masked"]);
    assert_lacks(&diff, &["rose-petal", "fern-leaf", "to restart", "~ Deployment"]);
}

#[test]
fn it_shows_no_secret_that_the_release_no_longer_reads() {
    let mut world = World::new();
    let url = "#@ load(\"@ytt:data\", \"data\")\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: url}\ndata:\n  key: #@ \"db://\" + data.values.password";
    let from = json!([{"secret": {"name": "db", "key": "key"}, "toPath": "password"}]);
    let documents = [url, &config("plain", "public")];
    world.apply(&secret("db", json!({"key": "rose-petal"})));
    world.deploy_with(&documents, json!({"valuesFrom": from}));
    let assert_hidden = |world: &World| {
        let new = release(world, &[&config("url", "none"), &config("plain", "other")], json!({}));
        let diff = User::tenant(world).given(&new, "diff -", 1);
        assert_has(&diff, &["-  key: (old secret)", "-  key: public"]);
        assert_lacks(&diff, &["rose-petal"]);
    };

    // The status still says Ready.
    world.kill_operator();
    world.apply(&secret("db", json!({"key": "moss-bank"})));
    assert_hidden(&world);

    // The spec that waits for an approval names no Secret at all.
    world.release_with("app", &documents, json!({"approval": "Manual", "values": {"password": "none"}}));
    world.start_operator();
    world.until_condition("app", "Ready", "AwaitingApproval", &[]);
    assert_hidden(&world);
}

#[test]
fn generated_parameters_and_ignored_fields_are_no_change() {
    let world = World::new();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "stringData": {"key": "${PASSWORD}"}});
    let web: Value = reading(&deployment("web", "shop:1"), "secretKeyRef", "own").parse().unwrap();
    let parameter = json!({"name": "PASSWORD", "generate": "expression", "from": "[a-z]{16}"});
    let template = json!({"apiVersion": "template.openshift.io/v1", "kind": "Template", "objects": [secret, web], "parameters": [parameter]});
    let mut file =
        release(&world, &[&template.to_string()], json!({"drift": {"ignore": [{"paths": ["spec.replicas"]}]}}));
    file["spec"]["sources"][0]["renderer"] = "OpenShift".into();
    world.try_apply(&file).unwrap();
    world.until_ready("app");
    world.edit("Deployment/web", json!({"spec": {"replicas": 0}}));
    assert_eq!(User::tenant(&world).given(&file, "diff -", 0), "no changes\n");
}

#[test]
fn a_set_is_grouped_by_wave_and_its_status_shows_them() {
    let world = World::new();
    for (name, stage) in [("a", "canary"), ("b", "late"), ("c", "late"), ("d", "gone")] {
        world.tenant(name, json!({"stage": stage}));
    }
    let spec = |value| {
        let sources = json!([{"name": "app", "inline": {"all.yaml": config("base", value)}}]);
        json!({"template": {"spec": {"sources": sources}}, "rollout": {"waves": [{"name": "canary", "selector": {"matchLabels": {"stage": "canary"}}}]}})
    };
    let admin = User::with(&world, "admin", "ClusterRole", EVERYTHING);
    world.apply_set(spec("1"));
    assert_has(&admin.trel("status set/base --watch", 0), &["wave 1 (canary)", "wave 2"]);
    assert_lacks(&admin.trel("status set/base", 0), &["(checked", "not deployed"]);
    assert_has(&admin.trel("explain set/base --for $NS-c cm/base data.key", 0), &["ConfigMap $NS-c/base"]);
    assert_has(&admin.given(&world.set_object(spec("1")), "diff -", 0), &["no changes"]);
    assert_has(
        &admin.trel("explain release/base.$NS-b cm/base data.key", 0),
        &["ConfigMap $NS-b/base", "app/all.yaml:1"],
    );
    assert_has(&admin.trel("history base", 0), &["Passed"]);

    let mut new = world.set_object(spec("2"));
    new["spec"]["namespaceSelector"]["matchExpressions"] =
        json!([{"key": "stage", "operator": "NotIn", "values": ["gone"]}]);
    let groups = [
        "wave 1 (canary), 1 namespace: $NS-a\n",
        "wave 2, 2 namespaces: $NS-b, $NS-c\n",
        "leaving the set, 1 namespace: $NS-d\n",
    ];
    let diff = admin.given(&new, "diff -", 1);
    assert_has(&diff, &groups);
    assert_has(&diff, &["3 to change, 1 to prune"]);
}

#[test]
fn a_namespace_that_only_has_to_exist_is_no_change() {
    let world = World::new();
    let admin = User::with(&world, "admin", "ClusterRole", EVERYTHING);
    let release = release(&world, &[&config("a", "1")], json!({"createNamespace": true}));
    assert_has(&admin.given(&release, "diff -", 1), &["1 to create\n"]);
    world.try_apply(&release).unwrap();
    world.until_ready("app");
    assert_eq!(admin.given(&release, "diff -", 0), "no changes\n");
}
