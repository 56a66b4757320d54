//! Random steps against two operators and two clusters. All that they did is judged from the audit log, and in the end the cluster
//! must equal what was asked for.
//!
//! `TREL_CHAOS_SEED` picks the steps, and `TREL_CHAOS_STEPS` how many. Their timing is not reproducible.

mod history;
mod judge;
mod judge_tests;
mod log;
mod model;
mod steps;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use anyhow::Result;

use crate::support::*;
use judge::{Fault, judge};
use log::Write;
use model::*;
use steps::{Chaos, within};

const KINDS: [&str; 4] = ["ConfigMap", "Service", "Deployment", "Job"];
const FOREIGN: [&str; 2] = ["ConfigMap/foreign", "Service/foreign"];
/// How many faults are shown with the writes around them.
const MAX_EXPLAINED: usize = 4;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

#[test]
fn in_chaos_all_that_is_done_is_due_and_the_cluster_ends_as_asked() {
    let (seed, steps) = (setting("TREL_CHAOS_SEED", 1), setting("TREL_CHAOS_STEPS", 120));
    let mut chaos = Chaos::start(seed);
    for manifest in [config("foreign", "1"), service("foreign", 80)] {
        chaos.world.apply(&with(&manifest, json!({"metadata": {"labels": {"trel.dev/managed": "true"}}})));
    }
    let foreign = FOREIGN.map(|id| chaos.world.get(id));

    let start = now();
    for step in 1..=steps {
        let at = now() - start;
        let done = match step % 200 {
            50 => chaos.restart_api_server(),
            90 => chaos.stop_other_cluster(),
            _ => chaos.step(),
        };
        println!("{at:8.3} seed {seed}, step {step}: {done}");
    }
    // If the cluster never gets there, the judge may know why.
    let ending = catch_unwind(AssertUnwindSafe(|| {
        settle(&mut chaos);
        delete_all(&chaos);
    }));

    let logs = [&chaos.world, &chaos.other_cluster].map(|it| std::io::read_to_string(it.audit_log()).unwrap());
    let log = log::parse(&logs.join("\n"));
    let verdict = judge(&log, &chaos.model);
    let counts = [verdict.deletes, verdict.template_changes, verdict.readies];
    println!("{:8.3} judged deletes, template changes and Ready conditions: {counts:?}", now() - start);
    println!("status writes: {:?}", tally(&log));
    for fault in verdict.faults.iter().take(MAX_EXPLAINED) {
        explain(fault, &log, start);
    }
    let faults =
        verdict.faults.iter().map(|it| format!("{:8.3} {}: {}", it.at - start, within(&it.namespace, &it.id), it.why));
    assert!(verdict.faults.is_empty(), "seed {seed}:\n{}", faults.collect::<Vec<_>>().join("\n"));
    if let Err(panic) = ending {
        resume_unwind(panic);
    }
    assert!(!counts.contains(&0), "a check had nothing to judge: {counts:?}");
    assert_eq!(FOREIGN.map(|id| chaos.world.get(id)), foreign);
}

/// Changes only what would otherwise never be Ready, since a new revision could hide a missed repair.
fn settle(chaos: &mut Chaos) {
    for owner in OWNERS {
        if chaos.model.latest(owner).values().any(|object| object.fails) {
            chaos.change_anchor(owner);
        }
    }
    until("the cluster to equal what was asked for", || {
        let mut reasons = Vec::new();
        for owner in OWNERS {
            chaos.approve_plan(owner);
            let reason = chaos.reason(owner).unwrap_or_default();
            if reason == "RolledBack" || reason == "Halted" {
                chaos.change_anchor(owner);
            }
            if reason != "Healthy" {
                reasons.push(format!("{owner}: {}", chaos.world.field(&resource(owner), "/status/conditions")));
            }
        }
        ensure!(reasons.is_empty(), "{}", reasons.join("\n"));
        for namespace in TENANTS.into_iter().chain([HOME]) {
            holds_exactly(&chaos.world, namespace, &chaos.model.wanted_in(namespace))?;
        }
        holds_exactly(&chaos.other_cluster, HOME, chaos.model.latest(AWAY))
    });
}

fn delete_all(Chaos { world, other_cluster, .. }: &Chaos) {
    for owner in OWNERS {
        world.delete(&resource(owner));
    }
    for owner in OWNERS {
        world.until_gone(&resource(owner));
    }
    for namespace in TENANTS.into_iter().chain([HOME]) {
        holds_exactly(world, namespace, &Render::new()).unwrap();
    }
    holds_exactly(other_cluster, HOME, &Render::new()).unwrap();
}

fn holds_exactly(world: &World, namespace: &str, render: &Render) -> Result<()> {
    let mut found = BTreeMap::new();
    for kind in KINDS {
        for object in world.get(&format!("{kind}/{namespace}/")).unwrap()["items"].as_array().unwrap() {
            let id = format!("{kind}/{}", object["metadata"]["name"].as_str().unwrap());
            if FOREIGN.contains(&&*id) || (is_kept(&id) && !render.contains_key(&id)) {
                continue;
            }
            ensure!(object["metadata"]["labels"]["trel.dev/managed"] == "true", "{id} in {namespace} lacks its label");
            found.insert(id, essence(object));
        }
    }
    let mut wanted: BTreeMap<_, _> = render.iter().map(|(id, it)| (id.clone(), essence(&it.manifest(id)))).collect();
    // After a rollback, which runs no hook, the last run may be another revision's, or there may be none.
    for id in render.keys().filter(|id| is_hook(id)) {
        wanted.remove(id);
        found.remove(id);
    }
    require!(found == wanted, "in {namespace}, expected {}\nbut found {}", json!(wanted), json!(found))
}

/// How often each reason of Ready was written, which shows what a run has reached.
fn tally(log: &[Write]) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    for object in log.iter().filter(|write| write.is_status).filter_map(Write::object) {
        let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        for ready in conditions.filter(|condition| condition["type"] == "Ready") {
            let is_automatic = ready["message"].as_str().unwrap().contains("and was rolled back");
            let reason = if is_automatic { "RolledBack after a failure" } else { ready["reason"].as_str().unwrap() };
            *counts.entry(reason).or_default() += 1;
        }
    }
    counts
}

/// Prints the writes around a fault that concern the same owner.
fn explain(fault: &Fault, log: &[Write], start: Time) {
    println!("\n{:8.3} {} in {}: {}", fault.at - start, fault.id, fault.namespace, fault.why);
    let owner = OWNERS.into_iter().find(|owner| fault.id.contains(owner)).unwrap_or(&fault.id);
    for write in log.iter().filter(|it| it.id.contains(owner) && (-5.0..1.0).contains(&(it.began - fault.at))) {
        let result = match write.object() {
            Some(object) if write.id.starts_with("TemplateRelease") => {
                let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
                let ready: Vec<_> = conditions.filter(|it| it["type"] == "Ready").map(|it| &it["message"]).collect();
                json!([object["metadata"]["generation"], object["status"]["revision"], ready]).to_string()
            }
            Some(object) => {
                let counts = ["observedGeneration", "replicas", "updatedReplicas", "availableReplicas"];
                let status = counts.map(|count| &object["status"][count]);
                json!([essence(object), object["metadata"]["generation"], status]).to_string()
            }
            None if write.uid().is_some() => "deleted".to_owned(),
            None => format!("{:?}", write.outcome),
        };
        let (id, part) = (within(&write.namespace, &write.id), if write.is_status { " status" } else { "" });
        println!("{:8.3} {:?} {id}{part}: {result}", write.began - start, write.actor);
    }
}
