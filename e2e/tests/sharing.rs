//! Many releases that read one ConfigMap, with no set over them.

use crate::support::*;

const WEB: &str = r#"
#@ load("@ytt:data", "data")
#@ load("@trel:release", "release")
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: #@ release.name
spec:
  selector:
    matchLabels:
      app: #@ release.name
  template:
    metadata:
      labels:
        app: #@ release.name
    spec:
      containers:
      - name: main
        image: #@ data.values.image
"#;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

fn share(world: &World, image: &str) {
    world.apply(&config("shared", &format!("image: {image}")));
}

fn deploy_all(world: &World) {
    share(world, "web:0");
    for name in NAMES {
        world.release_with(name, &[WEB], json!({"valuesFrom": [{"configMap": {"name": "shared", "key": "key"}}]}));
    }
    NAMES.iter().for_each(|name| drop(world.until_ready(name)));
}

#[test]
fn all_follow_a_burst_of_changes_to_its_end_without_rolling_out_each() {
    const CHANGES: u64 = 60;
    let world = World::new();
    deploy_all(&world);
    let start = std::time::Instant::now();
    (1..=CHANGES).for_each(|number| share(&world, &format!("web:{number}")));
    // The install, four prompt changes, one for each second of the burst, and its end.
    let most_revisions = 7 + start.elapsed().as_secs();
    for name in NAMES {
        world.until_field(&format!("Deployment/{name}"), IMAGE, format!("web:{CHANGES}"));
        world.until_ready(name);
        assert!(world.status(name)["revision"].as_u64().unwrap() <= most_revisions, "{}", world.status(name));
    }
}

#[test]
fn the_operator_caps_how_many_roll_at_once_across_a_restart() {
    let mut world = World::with_arguments(&["--max-rolling=2"]);
    deploy_all(&world);
    share(&world, "web:slow");
    let mut left = NAMES.to_vec();
    while !left.is_empty() {
        let rolling = until("each release to roll or to wait", || {
            let is_rolling = |name: &&str| world.field(&format!("Deployment/{name}"), IMAGE) == "web:slow";
            let (rolling, waiting): (Vec<_>, Vec<_>) = left.iter().copied().partition(is_rolling);
            assert!(rolling.len() <= 2, "{rolling:?} roll at once");
            ensure!(rolling.len() == left.len().min(2), "only {rolling:?} roll");
            ensure!(waiting.iter().all(|name| world.status(name)["conditions"][0]["reason"] == "Queued"), "not queued");
            Ok(rolling)
        });
        if left.len() == 4 {
            world.restart_operator();
            left.iter().for_each(|name| world.reconcile(name));
        }
        world.release_pods(rolling[0]);
        world.until_ready(rolling[0]);
        left.retain(|name| *name != rolling[0]);
    }
}
