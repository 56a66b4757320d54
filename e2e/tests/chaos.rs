//! Random changes, edits, deletions and crashes, after which the cluster must equal the last render.
//!
//! `TREL_CHAOS_SEED` picks the steps, and `TREL_CHAOS_STEPS` how many. Their timing is not reproducible.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

const KINDS: [&str; 3] = ["ConfigMap", "Service", "Deployment"];
const RELEASES: [&str; 2] = ["one", "two"];
/// Few enough that no prune is held.
const NAMES_PER_KIND: u8 = 3;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

/// For each `Kind/name`, the number that varies in it.
type Model = BTreeMap<String, u16>;

fn manifest(object: &str, number: u16) -> String {
    match object.split_once('/').unwrap() {
        ("ConfigMap", name) => {
            with(&config(name, &number.to_string()), json!({"data": {format!("only-{number}"): "1"}}))
        }
        ("Service", name) => service(name, number),
        (_, name) => deployment(name, &format!("web:{number}")),
    }
}

/// The part of an object that `manifest` and `vandalism` have a say in.
fn essence(object: &Value) -> Value {
    let ports =
        object["spec"]["ports"].as_array().map(|ports| ports.iter().map(|port| &port["port"]).collect::<Vec<_>>());
    json!([
        object["data"],
        ports,
        object.pointer(IMAGE),
        object["spec"]["replicas"],
        object["metadata"]["labels"]["added"]
    ])
}

fn vandalism(kind: &str, random: &mut Rng) -> Value {
    match (random.u8(..4), kind) {
        (0, _) => json!({"metadata": {"labels": {"added": "by-hand"}}}),
        (1, _) => json!({"metadata": {"labels": null}}),
        (2, "ConfigMap") => json!({"data": null}),
        (_, "ConfigMap") => json!({"data": {"key": "edited", "added": "by-hand"}}),
        (_, "Service") => json!({"spec": {"ports": [{"name": "http", "port": 9999}]}}),
        _ => json!({"spec": {"replicas": 2}}),
    }
}

fn publish(world: &World, release: &str, model: &Model) {
    let manifests: Vec<_> = model.iter().map(|(object, number)| manifest(object, *number)).collect();
    world.release(release, &manifests.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn after_chaos_the_cluster_equals_the_last_render() {
    let (seed, steps) = (setting("TREL_CHAOS_SEED", 1), setting("TREL_CHAOS_STEPS", 60));
    let (mut world, mut random) = (World::alone(), Rng::with_seed(seed));
    let labelled = |manifest: &str| with(manifest, json!({"metadata": {"labels": {"trel.dev/managed": "true"}}}));
    let foreign = [("ConfigMap/foreign", config("foreign", "1")), ("Service/foreign", service("foreign", 80))];
    foreign.iter().for_each(|(_, manifest)| world.apply(&labelled(manifest)));
    let foreign_before = foreign.each_ref().map(|(object, _)| world.get(object));

    // One object never leaves, since an empty render would wait for approval.
    let mut models = RELEASES.map(|release| Model::from([(format!("ConfigMap/{release}-anchor"), 1)]));
    RELEASES.iter().zip(&models).for_each(|(release, model)| publish(&world, release, model));
    for step in 1..=steps {
        let index = random.usize(..RELEASES.len());
        let (release, model, kind) = (RELEASES[index], &mut models[index], KINDS[random.usize(..KINDS.len())]);
        let object = format!("{kind}/{release}-{}", random.u8(..NAMES_PER_KIND));
        let existing = random.choice(model.keys()).unwrap().clone();
        // Edits and deletions may find their object not there yet, or just deleted.
        let done = match random.u8(..100) {
            _ if step % 50 == 0 => {
                publish(&world, release, model);
                world.restart_api_server();
                "restart the API server".to_owned()
            }
            0..35 => {
                model.insert(object.clone(), random.u16(1..5));
                publish(&world, release, model);
                format!("render {object}")
            }
            35..50 => {
                model.remove(&object);
                publish(&world, release, model);
                format!("drop {object}")
            }
            50..72 => {
                let patch = vandalism(existing.split_once('/').unwrap().0, &mut random);
                format!(
                    "edit {existing} with {patch}: {}",
                    world.try_patch("kubectl-edit", &world.path(&existing), &patch).is_ok()
                )
            }
            72..86 => format!("delete {existing}: {}", world.try_delete(&existing).is_ok()),
            _ => {
                world.restart_operator();
                "kill the operator".to_owned()
            }
        };
        println!("seed {seed}, step {step}: {done}");
        // Not a wait for anything: it spreads the next step over the phases of the operator's work.
        let longest = if random.bool() { 40 } else { 400 };
        std::thread::sleep(Duration::from_millis(random.u64(..longest)));
    }

    let expected = models.iter().flatten().map(|(object, number)| (object.clone(), manifest(object, *number)));
    let expected = expected.chain(foreign.iter().map(|(object, manifest)| (object.to_string(), manifest.clone())));
    let expected: BTreeMap<_, _> =
        expected.map(|(object, manifest)| (object, essence(&manifest.parse().unwrap()))).collect();
    until("the cluster to equal the last render", || {
        let mut actual = BTreeMap::new();
        for (kind, object) in
            KINDS.iter().flat_map(|kind| world.list(kind).into_iter().map(move |object| (kind, object)))
        {
            let name = format!("{kind}/{}", object["metadata"]["name"].as_str().unwrap());
            ensure!(object["metadata"]["labels"]["trel.dev/managed"] == "true", "{name} lacks its label");
            actual.insert(name, essence(&object));
        }
        require!(actual == expected, "expected {}\nbut found {}", json!(expected), json!(actual))
    });
    for release in RELEASES {
        world.until_ready(release);
        world.delete(&format!("TemplateRelease/{release}"));
        world.until_gone(&format!("TemplateRelease/{release}"));
    }
    assert_eq!(KINDS.map(|kind| world.names(kind).join(" ")), ["foreign", "foreign", ""]);
    assert_eq!(foreign.each_ref().map(|(object, _)| world.get(object)), foreign_before);
    assert!(!world.operator_log().contains("panicked"));
}
