//! What is not deleted: what is still needed, what other tools' marks protect, and what was asked to be orphaned.

use crate::support::git::GitServer;
use crate::support::*;

fn allowed(manifest: &str) -> String {
    annotated(manifest, "trel.dev/prune", "allow")
}

fn elsewhere(manifest: &str) -> String {
    with(manifest, json!({"metadata": {"namespace": "$NS-b"}}))
}

#[test]
fn what_a_rendered_object_refers_to_is_dangling_and_stays_until_it_no_longer_does() {
    let world = World::new();
    let web = reading(&deployment("web", "web:1"), &["login"]);
    world.deploy(&[&secret("login", json!({"key": "1"})), &web]);
    world.release_with("app", &[&web], json!({"references": {"dangling": "Fail"}}));
    world.until_blocked("app", "RenderFailed", &["Secret $NS/login, which has left the release"]);

    let mark = world.mark();
    assert_has(&world.deploy(&[&web]), &[&world.text("kept Secret $NS/login: Deployment $NS/web refers to it")]);
    world.until_event("RenderWarning", &["has left the release"]);
    assert_eq!(world.writes(mark), [""; 0]);
    world.deploy(&[&deployment("web", "web:1")]);
    assert!(!world.exists("Secret/login"));
}

#[test]
fn what_pods_behind_a_partition_read_stays_until_they_are_updated() {
    let world = World::new();
    let release = |name, partition: u8| {
        let spec =
            json!({"serviceName": "db", "replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
        let database = with(&reading(&deployment("db", "db:1"), &[name]), json!({"kind": "StatefulSet", "spec": spec}));
        world.deploy(&[&secret(name, json!({"key": "1"})), &database])
    };
    release("first", 1);
    assert_has(&release("second", 1), &["db-0, which has not been updated"]);
    assert_eq!(world.names("Secret"), ["first", "second"]);
    release("second", 0);
    assert_eq!(world.names("Secret"), ["second"]);
}

#[test]
fn a_workload_that_is_kept_keeps_what_it_reads() {
    let world = World::new();
    let web = annotated(&reading(&deployment("web", "web:1"), &["used"]), "trel.dev/prune", "keep");
    world.deploy(&[&config("a", "1"), &web, &secret("used", json!({})), &secret("unused", json!({}))]);
    assert_has(&world.deploy(&[&config("a", "1")]), &["which stays, refers to it"]);
    assert_eq!(world.names("Secret"), ["used"]);
}

#[test]
fn a_definition_that_has_objects_is_not_recreated() {
    let world = World::new();
    let definition = annotated(&allowed(&widget_definition(&["v1"])), "trel.dev/recreate", "allow");
    world.deploy(&[&definition, &widget("w")]);
    world.release("app", &[&with(&definition, json!({"spec": {"scope": "Cluster"}}))]);
    world.until_blocked("app", "ImmutableField", &["it holds Widget $NS/w"]);
}

#[test]
fn a_namespace_or_a_definition_stays_for_what_it_holds() {
    let world = World::new();
    let holders = [allowed(&namespace("$NS-b")), allowed(&widget_definition(&["v1"]))].join("\n---\n");
    let held = [elsewhere(&config("a", "1")), widget("w")].join("\n---\n");
    world.deploy(&[&holders, &held, &config("c", "1")]);
    assert_has(&world.deploy(&[&held, &config("c", "1")]), &["it holds ConfigMap", "it holds Widget"]);

    world.release("other", &[&widget("theirs")]);
    world.until_ready("other");
    world.annotate("ConfigMap/$NS-b/a", "trel.dev/prune", "keep");
    world.deploy(&[&config("c", "1")]);
    world.until_event("Kept", &["Namespace $NS-b: it holds ConfigMap $NS-b/a, which stays"]);
    world.until_event("Kept", &["it holds Widget $NS/theirs, which stays"]);
    assert_eq!(world.names("Widget"), ["theirs"]);
    assert_eq!(world.field("Namespace/$NS-b", "/status/phase"), "Active");
}

#[test]
fn a_release_that_may_not_list_a_namespace_remembers_what_it_kept_there() {
    let world = World::new();
    world.kubectl("create serviceaccount limited");
    let binding = "create clusterrolebinding $NS-blind --clusterrole=$NS-blind --serviceaccount=$NS:limited";
    world.kubectl("create clusterrole $NS-blind --verb=get,create,patch,delete --resource=namespaces,configmaps");
    world.kubectl(binding);
    let kept = elsewhere(&annotated(&config("a", "1"), "trel.dev/prune", "keep"));
    let spec = json!({"serviceAccountName": "limited"});
    world.deploy_with(&[&allowed(&namespace("$NS-b")), &allowed(&namespace("$NS-c")), &kept], spec);
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    assert!(world.exists("ConfigMap/$NS-b/a") && !world.exists("Namespace/$NS-c"));
}

#[test]
fn what_a_controller_has_taken_over_is_kept_but_a_rendered_owner_keeps_nothing() {
    let world = World::new();
    world.apply(&config("owner", "1"));
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "controller": true, "uid": world.uid("ConfigMap/owner")});
    let owned = json!({"metadata": {"ownerReferences": [owner]}});
    world.deploy(&[&config("a", "1"), &config("taken", "1"), &with(&config("rendered", "1"), owned.clone())]);
    world.patch_as("controller", "ConfigMap/taken", owned);
    assert_has(&world.deploy(&[&config("a", "1")]), &["ConfigMap owner has taken it over"]);
    assert_eq!(world.names("ConfigMap"), ["a", "owner", "taken"]);
}

#[test]
fn other_tools_never_delete_marks_count_in_the_render_and_on_the_live_object() {
    let world = World::new();
    let marked = [
        annotated(&config("argo", "1"), "argocd.argoproj.io/sync-options", "Replace=true,Prune=false"),
        with(&config("flux", "1"), json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}})),
        annotated(&config("helm", "1"), "helm.sh/resource-policy", "Keep"),
        config("kapp", "1"),
        config("plain", "1"),
    ];
    world.deploy(&[&config("a", "1"), &marked.join("\n---\n")]);
    world.until_event("RenderWarning", &["does not follow argocd.argoproj.io/sync-options"]);
    world.annotate("ConfigMap/kapp", "kapp.k14s.io/delete-strategy", "orphan");
    world.reconcile("app");
    world.deploy(&[&config("a", "1")]);
    assert_eq!(world.names("ConfigMap"), ["a", "argo", "flux", "helm", "kapp"]);
}

#[test]
fn create_once_and_ignore_count_only_in_the_render() {
    let world = World::new();
    let ssa = |name, value, mode| annotated(&config(name, value), "kustomize.toolkit.fluxcd.io/ssa", mode);
    let value = |name: &str| world.field(&format!("ConfigMap/{name}"), "/data/key");
    world.apply(&config("there", "theirs"));
    let once = |value| [ssa("there", value, "IfNotPresent"), ssa("seed", value, "IfNotPresent")].join("\n---\n");
    world.deploy(&[&once("1"), &ssa("never", "1", "Ignore"), &config("later", "1"), &config("live", "1")]);

    world
        .edit("ConfigMap/seed", json!({"data": {"key": "filled"}, "metadata": {"labels": {"trel.dev/managed": null}}}));
    world.until_field("ConfigMap/seed", "/metadata/labels/trel.dev~1managed", "true");
    world.annotate("ConfigMap/live", "kustomize.toolkit.fluxcd.io/reconcile", "disabled");
    world.annotate("ConfigMap/later", "trel.dev/prune", "allow");
    world.deploy(&[&once("2"), &ssa("later", "2", "Ignore"), &config("live", "2")]);
    assert_eq!(["there", "seed", "later", "live"].map(value), ["theirs", "filled", "1", "2"]);
    assert_eq!(
        world.field("ConfigMap/live", "/metadata/annotations/kustomize.toolkit.fluxcd.io~1reconcile"),
        "disabled"
    );
    assert!(!world.exists("ConfigMap/never"));

    world.delete("ConfigMap/seed");
    assert_eq!(world.until_exists("ConfigMap/seed")["data"]["key"], "2");
    world.deploy(&[&config("live", "2")]);
    assert_eq!(world.names("ConfigMap"), ["later", "live"]);
}

#[test]
fn deleting_a_release_without_its_dependents_leaves_its_objects() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    world.kubectl("delete templaterelease app --cascade=orphan --wait=false");
    world.until_gone("TemplateRelease/app");
    assert!(world.field("ConfigMap/a", "/metadata/labels").is_null());
}

#[test]
fn pruning_first_deletes_nothing_while_the_source_is_down() {
    let (mut world, git) = (World::new(), GitServer::start());
    let hook = |image| annotated(&job("migrate", image), "helm.sh/hook", "pre-upgrade");
    git.commit(&[("app/old.json", &config("old", "1"))]);
    world.release_spec(
        "app",
        json!({"sources": [git.source("app")], "interval": "1s", "prune": {"order": "BeforeApply"}}),
    );
    world.until_ready("app");
    git.commit(&[("app/old.json", ""), ("app/new.json", &config("new", "1")), ("app/hook.json", &hook("slow"))]);
    world.until_blocked("app", "Progressing", &["Job $NS/migrate"]);
    git.set_down(true);
    world.until_blocked("app", "SourceFailed", &[]);
    world.release_pods("migrate");
    world.kubectl("wait job/migrate --for=condition=Complete");
    world.restart_operator();
    world.reconcile("app");
    assert_eq!(world.names("ConfigMap"), ["old"]);
    git.set_down(false);
    world.until_ready("app");
    assert_eq!(world.names("ConfigMap"), ["new"]);
}

#[test]
fn a_release_that_renders_itself_becomes_ready_does_not_prune_itself_and_can_be_deleted() {
    let (world, git) = (World::new(), GitServer::start());
    let spec = json!({"sources": [git.source("app")], "interval": "1s"});
    let itself = world.release_object("app", spec.clone()).to_string();
    git.commit(&[("app/a.json", &config("a", "1")), ("app/root.json", &itself)]);
    world.release_spec("app", spec);
    world.until_ready("app");
    git.commit(&[("app/root.json", "")]);
    world.until_condition("app", "Ready", "Healthy", &["it is the release itself"]);
    git.commit(&[("app/root.json", &itself)]);
    world.until_revision("app", 3);
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    assert!(!world.exists("ConfigMap/a"));
}
