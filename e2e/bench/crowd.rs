//! A cluster full of Secrets and ConfigMaps that are none of trel's business.

use crate::fleet::{self, apply_all};
use crate::report::row;
use crate::support::*;
use crate::usage;

const STRANGERS: usize = 20_000;

pub fn run() {
    let mut world = World::alone();
    let object = |kind: &str, name: String| {
        let field = if kind == "Secret" { "stringData" } else { "data" };
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: {"key": format!("text: {}", "x".repeat(1024))}})
    };
    // A release that reads one of each has the operator watch all of both kinds.
    apply_all(&world, &["ConfigMap", "Secret"].map(|kind| object(kind, "input".to_owned())));
    let from = ["configMap", "secret"].map(|kind| json!({kind: {"name": "input", "key": "key"}}));
    world.deploy_with(&[&config("own", "1")], json!({"valuesFrom": from}));
    let after_a_start = |world: &mut World| {
        world.restart_operator();
        usage::peak_mebibytes(|| {
            world.reconcile("app");
            (0..5).for_each(|_| fleet::settle(world));
        })
    };
    let alone = after_a_start(&mut world);
    let strangers: Vec<_> =
        (0..STRANGERS).map(|number| object(["ConfigMap", "Secret"][number % 2], format!("s{number}"))).collect();
    let watching = usage::peak_mebibytes(|| apply_all(&world, &strangers));
    let more = watching.max(after_a_start(&mut world)) - alone;
    row(
        "20,000 unrelated Secrets and ConfigMaps",
        format!("{more:.1} MiB more than {alone:.0} MiB"),
        "at most 10 MiB more",
        more <= 10.0,
    );
}
