//! What goes through the waves, and what takes effect in one namespace at once.

use super::*;
use crate::support::git::GitServer;
use crate::support::tools::Home;
use crate::support::web::{WebServer, files};

#[test]
fn a_moved_branch_and_changed_values_start_again_from_the_first_wave() {
    let (mut world, git) = (World::with_tenants(), GitServer::start());
    let commit = |suffix: &str| {
        git.commit(&[("all.yaml", &TEMPLATE.replace("values.word", &format!("values.word + {suffix:?}")))])
    };
    commit("");
    let sources = json!([{"name": "app", "git": {"url": git.url, "branch": "main"}}]);
    world.gated_set(json!({"template": {"spec": {"sources": sources, "interval": "1s"}}}));

    commit("-x");
    let first_gate = world.until_set("AwaitingApproval", &["revision 2"])["plan"]["id"].clone();
    let head = commit("-y");
    world.until_set("AwaitingApproval", &["revision 3"]);
    world.share("word: two");
    let status = world.until_set("AwaitingApproval", &["revision 4"]);
    assert_eq!(status["sources"][0]["revision"], format!("main@{head}"));

    // Not even with an empty cache and an old approval does the second wave see any of it.
    world.annotate(SET, "trel.dev/approve", first_gate.as_str().unwrap());
    world.restart_operator();
    world.rerender("b");
    world.until_ready("base.$NS-b");
    assert_eq!((world.word("a"), world.word("b")), (json!("two-y"), json!("one")));
    world.approve_set();
    world.until_rolled_out(4, 2);
    assert_eq!(world.word("b"), "two-y");
}

#[test]
fn a_moved_remote_base_goes_through_the_waves() {
    let (mut world, git) = (World::with_tenants(), GitServer::start());
    git.commit(&[("kustomization.yaml", "resources: [out.json]"), ("out.json", &config("out", "one"))]);
    let files = json!({"kustomization.yaml": format!("resources: ['{}?ref=main']", git.url)});
    world.gated_set(json!({"template": {"spec": {"sources": [{"name": "app", "inline": files}], "interval": "1s"}}}));

    git.commit(&[("out.json", &config("out", "two"))]);
    world.until_set("AwaitingApproval", &["revision 2"]);
    world.restart_operator();
    world.rerender("b");
    world.until_ready("base.$NS-b");
    assert_eq!((world.word("a"), world.word("b")), (json!("two"), json!("one")));
    world.approve_set();
    world.until_word("b", "two");
}

#[test]
fn a_download_that_its_server_has_replaced_stays_in_the_snapshot() {
    let (mut world, home) = (World::with_tenants(), Home::new());
    home.write("out.yaml", config("out", "one"));
    let server = WebServer::http(files(home.0.join("")));
    let sources = json!([{"name": "app", "http": {"url": format!("{}/out.yaml", server.url)}}]);
    world.gated_set(json!({"template": {"spec": {"sources": sources, "interval": "1s"}}}));

    home.write("next.yaml", config("out", "two"));
    home.run("mv next.yaml out.yaml");
    world.until_set("AwaitingApproval", &["revision 2"]);
    world.restart_operator();
    world.tenant("c", json!({}));
    world.until_ready("base.$NS-c");
    assert_eq!(["a", "b", "c"].map(|tenant| world.word(tenant)), ["two", "one", "one"]);
}

#[test]
fn a_new_age_key_gives_no_namespace_new_random_values() {
    // A chart's render covers the cluster's APIs, which other tests change.
    let (world, home) = (World::alone().and_tenants(), Home::new());
    let chart = json!({
        "Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}",
        "templates/out.yaml": config("out", "{{ randAlphaNum 16 }}"),
        // A random name cannot be kept, so its Event shows that the chart was rendered again.
        "templates/named.yaml": config("a-{{ randNumeric 9 }}", "1"),
    });
    world.apply(&secret("age", json!({"old": home.age_key()})));
    world.share("{}");
    let spec = json!({"sources": [{"name": "app", "inline": chart}], "decryption": {"secretName": "age"}});
    world.set_with(json!({"template": {"spec": spec}}));
    world.until_rolled_out(1, 2);

    let before = world.word("b");
    world.apply(&secret("age", json!({"new": home.age_key()})));
    world.until_event("UnstableRender", &["ConfigMap $NS-b/a-"]);
    assert_eq!(world.word("b"), before);
}

#[test]
fn a_secret_goes_through_the_waves_and_stays_out_of_every_resource() {
    const MARKER: &str = "hunter2-";
    let world = World::with_tenants();
    let secret = |word: &str, unused: &str| {
        let data = json!({"word": format!("{MARKER}{word}"), "unused": unused});
        world.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": data}).to_string(),
        );
    };
    secret("one", "1");
    world.gated_set(
        json!({"template": {"spec": {"valuesFrom": [{"secret": {"name": "db", "key": "word"}, "toPath": "word"}]}}}),
    );
    secret("one", "2");
    world.annotate(SET, "trel.dev/reconcile", "now");
    world.until_field(SET, "/status/lastHandledReconcile", "now");
    world.until_rolled_out(1, 2);

    secret("two", "2");
    world.until_set("AwaitingApproval", &["revision 2"]);
    world.rerender("b");
    assert_eq!((world.word("a"), world.word("b")), (json!("hunter2-two"), json!("hunter2-one")));
    let public =
        json!([world.list("TemplateRelease"), world.get(SET), world.list("Event"), world.operator_log()]).to_string();
    assert!(!public.contains(MARKER) && !public.contains("aHVudGVyMi"), "{public}");
}

#[test]
fn labels_and_overrides_take_effect_at_once_on_the_pinned_revision() {
    let world = World::with_tenants();
    let sentence = r#"" ".join([data.values.word, release.name, release.target.name.split("-")[1], getattr(release.target.annotations, "owner", "nobody")])"#;
    let template =
        format!("#@ load(\"@trel:release\", \"release\")\n{}", TEMPLATE.replace("data.values.word", sentence));
    world.apply(&config("large", "word: large"));
    world.gated_set(json!({
        "template": {"spec": {"sources": [{"name": "app", "inline": {"all.yaml": template}}]}},
        "namespaceValues": [
            {"selector": {"matchLabels": {"size": "large"}}, "valuesFrom": [{"configMap": {"name": "large", "key": "key"}}]},
            {"selector": {"matchExpressions": [{"key": "special", "operator": "Exists"}]}, "values": {"word": "special"}},
        ],
        "overrides": {"configMap": {"name": "own", "key": "key"}, "paths": ["word"]},
    }));
    assert_eq!(world.word("b"), "one base b nobody");
    world.apply(&config("large", "word: huge"));
    world.until_set("AwaitingApproval", &["revision 2"]);

    world.tenant("b", json!({"size": "large"}));
    world.until_word("b", "large base b nobody");
    world.tenant("b", json!({"size": "large", "special": ""}));
    world.annotate("Namespace/$NS-b", "owner", "shop");
    world.until_word("b", "special base b shop");
    let own = |text: &str| world.apply(&with(&config("own", text), json!({"metadata": {"namespace": "$NS-b"}})));
    own("word: mine");
    world.until_word("b", "mine base b shop");
    own("word: greedy\nimage: mine");
    world.until_blocked("base.$NS-b", "RenderFailed", &["ConfigMap $NS-b/own", "may not set `image`"]);
    assert_eq!(world.word("b"), "mine base b shop");
    world.delete("ConfigMap/$NS-b/own");
    world.until_word("b", "special base b shop");
}

#[test]
fn the_baseline_example_rolls_out() {
    let world = World::new();
    let example = include_str!("../../../examples/baseline/baseline.yaml").replace("platform", "$NS");
    let tenants = include_str!("../../../examples/baseline/namespaces.yaml").replace("name: team-", "name: $NS-");
    let example = example
        .replace("soak: 5m", "soak: 1s")
        .replace("labels: {app.kubernetes.io/part-of: baseline}", "labels: {test: $NS}");
    world.apply(&format!("{tenants}\n---\n{example}").replace("tier: app", "tier: $NS"));
    world.until_field("TemplateReleaseSet/baseline", "/status/conditions/0/reason", "Healthy");
    assert_eq!(world.field("TemplateReleaseSet/baseline", "/status/ready"), 3);
    let pods = |tenant| world.field(&format!("ResourceQuota/$NS-{tenant}/baseline"), "/spec/hard/pods");
    assert_eq!(["sandbox", "search", "shop"].map(pods), ["20", "100", "20"]);
    assert_has(&world.kubectl("get networkpolicy,configmap --namespace=$NS-shop"), &["/baseline", "/ca-bundle"]);

    let values = "{quota: {pods: 30, memory: 16Gi}, allowFrom: []}";
    world.edit("ConfigMap/baseline", json!({"data": {"values.yaml": values, "ca.crt": "renewed"}}));
    world.until_field("TemplateReleaseSet/baseline", "/status/goodRevision", 2);
    assert_eq!(["sandbox", "search", "shop"].map(pods), ["30", "100", "30"]);
    assert_eq!(world.field("ConfigMap/$NS-search/ca-bundle", "/data/ca.crt"), "renewed");
}

#[test]
fn a_commit_that_changes_nothing_read_starts_no_rollout_and_disturbs_no_gate() {
    let (mut world, git) = (World::with_tenants(), GitServer::start());
    git.commit(&[("app/all.yaml", TEMPLATE)]);
    world.gated_set(json!({"template": {"spec": {"sources": [git.source("app")], "interval": "1s"}}}));
    let commit_readme = |world: &World, text| {
        let head = git.commit(&[("README.md", text)]);
        world.until_field(SET, "/status/sources/0/revision", format!("main@{head}"));
    };
    commit_readme(&world, "one");
    world.until_rolled_out(1, 2);

    world.share("word: two");
    let gate = world.until_set("AwaitingApproval", &["revision 2"])["plan"].clone();
    world.restart_operator();
    commit_readme(&world, "two");
    assert_eq!(world.approve_set(), gate);
    world.until_rolled_out(2, 2);

    git.commit(&[("app/more.json", &config("more", "1"))]);
    world.until_set("AwaitingApproval", &["revision 3"]);
}
