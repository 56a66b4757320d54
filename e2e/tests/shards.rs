//! Operators that split the releases by a label.

use crate::support::audit::Mark;
use crate::support::sets::{SET, child};
use crate::support::webhook::Webhook;
use crate::support::*;

const LABEL: &str = "/metadata/labels/trel.dev~1shard";

fn move_to(world: &World, object: &str, shard: Option<&str>) {
    world.edit(object, json!({"metadata": {"labels": {"trel.dev/shard": shard}}}));
}

fn ready(shard: &str, kind: &str, count: usize) -> String {
    format!(r#"trel_resources{{shard="{shard}",kind="{kind}",state="ready",reason="Healthy"}} {count}"#)
}

#[test]
fn a_release_moves_between_shards_and_nothing_is_written() {
    let world = World::without_operator();
    let (default, blue) = (world.replica("default", &[]), world.replica("blue", &["--shard=blue"]));
    let web = with_container(&deployment("web", "web:1"), json!({"envFrom": [{"configMapRef": {"name": "a"}}]}));
    world.deploy(&[&config("a", "1"), &config("b", "1"), &web]);
    world.release("stays", &[&config("c", "1")]);
    default.until_metric(&ready("default", "TemplateRelease", 2));
    blue.until_says("leader");
    assert!(!blue.get("/metrics").1.contains("trel_resources{"));
    assert_eq!(world.kubectl("get leases -n $NS-operator -o jsonpath={.items[*].metadata.name}"), "trel trel-blue");

    let mark = world.mark();
    move_to(&world, "TemplateRelease/app", Some("blue"));
    default.until_metric(&ready("default", "TemplateRelease", 1));
    world.reconcile("app");
    blue.until_metric(&ready("blue", "TemplateRelease", 1));
    assert_eq!((world.writes(mark).len(), world.events("StateLost").len()), (0, 0));

    // The inventory came along, and goes back again.
    world.deploy(&[&config("a", "1"), &web]);
    move_to(&world, "TemplateRelease/app", None);
    drop(blue);
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    assert_eq!(world.names("ConfigMap"), ["c"]);

    let requests = world.requests(Mark::default());
    let watches = requests.iter().filter(|request| request.verb == "watch" && request.target == "templatereleases/");
    let selects = |text| watches.clone().filter(|watch| watch.uri.contains(text)).count();
    let (default, blue) = (selects("%21trel.dev%2Fshard"), selects("trel.dev%2Fshard%3Dblue"));
    assert!(default > 0 && blue > 0 && default + blue == watches.count(), "{requests:#?}");
}

#[test]
fn a_shard_breaks_off_the_rollout_of_a_release_that_leaves_it() {
    let world = World::without_operator();
    let default = world.replica("default", &[]);
    world.deploy(&[&config("a", "1"), &deployment("web", "web:1")]);
    let (_webhook, is_writing, may_go_on) = Webhook::holding(&world, "a");
    world.release("app", &[&config("a", "2"), &deployment("web", "web:2")]);
    is_writing.until_raised();
    move_to(&world, "TemplateRelease/app", Some("blue"));
    until("the release to leave", || require!(!default.get("/metrics").1.contains("trel_resources{"), "it has not"));

    // A drain waits for any pass that still runs.
    may_go_on.raise();
    default.process.signal("TERM").unwrap();
    default.until_logged("exited with status 0");
    let image = "/spec/template/spec/containers/0/image";
    assert_eq!(world.field("Deployment/web", image), "web:1");

    let _blue = world.replica("blue", &["--shard=blue"]);
    world.until_ready("app");
    assert_eq!([world.field("ConfigMap/a", "/data/key"), world.field("Deployment/web", image)], ["2", "web:2"]);
}

#[test]
fn the_releases_of_a_set_follow_it_from_shard_to_shard() {
    let world = World::without_operator();
    let (default, blue) = (world.replica("default", &[]), world.replica("blue", &["--shard=blue"]));
    ["a", "b"].into_iter().for_each(|tenant| world.tenant(tenant, json!({})));
    let spec = |value| {
        json!({"template": {
            "metadata": {"labels": {"trel.dev/shard": "nowhere"}},
            "spec": {"sources": [{"name": "app", "inline": {"all.yaml": config("out", value)}}]},
        }})
    };
    world.apply_set(spec("1"));
    world.until_rolled_out(1, 2);
    default.until_metric(&ready("default", "TemplateRelease", 2));

    let (mark, uid) = (world.mark(), world.uid(&child("a")));
    move_to(&world, SET, Some("blue"));
    blue.until_metric(&ready("blue", "TemplateRelease", 2));
    move_to(&world, &child("b"), None);
    world.until_field(&child("b"), LABEL, "blue");
    ["base.$NS-a", "base.$NS-b"].into_iter().for_each(|name| world.reconcile(name));
    world.until_rolled_out(1, 2);
    assert_eq!((world.writes(mark).len(), world.uid(&child("a"))), (0, uid));

    world.tenant("c", json!({}));
    world.until_rolled_out(1, 3);
    assert_eq!(world.field(&child("c"), LABEL), "blue");
    move_to(&world, SET, None);
    world.apply_set(spec("2"));
    world.until_rolled_out(2, 3);
    default.until_metric(&ready("default", "TemplateRelease", 3));
    assert!(world.writes(mark).iter().all(|write| write == "patch configmaps/out"), "{:?}", world.writes(mark));
}

#[test]
fn two_shards_that_write_one_object_at_once_agree_on_its_owner() {
    for exists in [false, true] {
        let world = World::without_operator();
        let _shards = (world.replica("default", &[]), world.replica("blue", &["--shard=blue"]));
        let contested = |value| annotated(&config("contested", value), "trel.dev/wave", "1");
        if exists {
            world
                .request(
                    http::Method::POST,
                    &world.path("ConfigMap/"),
                    "application/json",
                    &contested("0").parse().unwrap(),
                )
                .unwrap();
        }
        // Its dry runs have passed by the time that it is held up.
        let (_webhook, is_writing, may_go_on) = Webhook::holding(&world, "first");
        world.release("slow", &[&config("first", "1"), &contested("slow")]);
        is_writing.until_raised();
        let source = json!({"name": "app", "inline": {"a.yaml": contested("quick")}});
        let quick = world.release_object("quick", json!({"sources": [source]})).to_string();
        world.apply(&with(&quick, json!({"metadata": {"labels": {"trel.dev/shard": "blue"}}})));
        world.until_ready("quick");

        may_go_on.raise();
        world.until_blocked("slow", "OwnedElsewhere", &["belongs to the release $NS/quick"]);
        world.reconcile("quick");
        assert_eq!((world.field("ConfigMap/contested", "/data/key"), world.events("Moved").len()), ("quick".into(), 0));
    }
}
