//! 100 and then 1,000 releases of one inline service: installing, resting, repairing, upgrading and restarting.

use std::time::Duration;

use crate::fleet::{self, EDITS_WHILE_DOWN, Readiness, Repairs, names};
use crate::report::{median, quantile, row, seconds};
use crate::support::*;
use crate::usage;

const RUNS: usize = 3;
const REST: Duration = Duration::from_secs(60);

pub fn run() {
    let hundred = hundred();
    let (mut world, all) = (World::alone(), names("r", 1000));
    let (readiness, repairs) = (Readiness::new(&world), Repairs::new(&world));
    let (mark, mut time) = (world.mark(), 0.0);
    let installing = usage::peak_mebibytes(|| time = seconds(|| readiness.deploy(&world, &all, 1, 0)));
    let requests = fleet::requests_each(&world, mark, all.len());
    let result = format!(
        "{time:.1} s, {:.1} times that for 100; {requests:.1} requests and {:.0} ms of the operator's processor each",
        time / hundred,
        usage::processor_seconds()
    );
    row("1,000 releases", result, "at most 12 times", time <= 12.0 * hundred);

    let resting = at_rest(&world);
    let (middle, p99) = fleet::time_repairs(&world, &repairs, &all);
    row(
        "Undoing a manual edit among them",
        format!("median {middle:.0} ms, p99 {p99:.0} ms"),
        "under 50 ms and 250 ms",
        middle < 50.0 && p99 < 250.0,
    );

    let upgrading = usage::peak_mebibytes(|| upgrade(&world, &readiness, &repairs, &all));
    let restarting = usage::peak_mebibytes(|| restart(&mut world, &repairs, &all));
    let peak = installing.max(upgrading).max(restarting);
    row(
        "Memory of the operator and its workers with them",
        format!("{resting:.0} MiB at rest, {peak:.0} MiB at most"),
        "under 100 MiB",
        peak < 100.0,
    );
    stored(&world, all.len());
}

/// Returns the time for 100 releases.
fn hundred() -> f64 {
    let world = &World::alone();
    let (readiness, mut ours, mut floor) = (Readiness::new(world), Vec::new(), Vec::new());
    for run in 0..RUNS {
        fleet::settle(world);
        ours.push(seconds(|| readiness.deploy(world, &names(&format!("r{run}-"), 100), 1, 0)));
        let objects = fleet::objects(world, &format!("floor{run}"), 100);
        fleet::settle(world);
        floor.push(seconds(|| fleet::apply_all(world, &objects)));
    }
    let (ours, floor) = (median(&ours), median(&floor));
    let result = format!("{ours:.2} s; 16 parallel raw applies {floor:.2} s; {:.1} times that", ours / floor);
    row("100 releases of one service", result, "at most 6 times", ours <= 6.0 * floor);
    ours
}

/// Returns the memory.
fn at_rest(world: &World) -> f64 {
    fleet::settle(world);
    let (mark, before) = (world.mark(), usage::processor_seconds());
    std::thread::sleep(REST);
    let share = (usage::processor_seconds() - before) / REST.as_secs_f64() * 100.0;
    let requests = world.requests(mark).iter().filter(|it| it.verb != "watch").count();
    let result = format!("{requests} requests beyond watches and the lease, {share:.2}% of a core");
    row("A minute at rest with them", result, "none, under 1%", requests == 0 && share < 1.0);
    usage::mebibytes()
}

fn upgrade(world: &World, readiness: &Readiness, repairs: &Repairs, all: &[String]) {
    let mut times = Vec::new();
    let time = std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| seconds(|| readiness.deploy(world, all, 1, 1)));
        while !upgrade.is_finished() {
            times.push(repairs.time_one(world, &all[times.len() * 37 % all.len()]));
            std::thread::sleep(Duration::from_millis(100));
        }
        upgrade.join().unwrap()
    });
    let (middle, worst) = (median(&times), quantile(&times, 1.0));
    let result =
        format!("median {middle:.0} ms, at worst {worst:.0} ms of {}; the upgrade took {time:.1} s", times.len());
    row("The same while all are upgraded", result, "under 1 s", worst < 1000.0);
}

fn restart(world: &mut World, repairs: &Repairs, all: &[String]) {
    let (time, others) = fleet::restart(world, repairs, all);
    let result = format!("{EDITS_WHILE_DOWN} edits from the downtime undone in {time:.1} s; {others} other writes");
    row("A restart with them", result, "within 15 s, none", time < 15.0 && others == 0);
}

fn stored(world: &World, releases: usize) {
    let size = |path: &str| {
        world.request(http::Method::GET, path, "application/json", &Value::Null).unwrap().to_string().len() / releases
    };
    let (state, own) = (size("/api/v1/namespaces/$NS-operator/secrets"), size(&world.path("TemplateRelease/")));
    println!("| Stored for each, after two revisions | {own} bytes of release and {state} of state, as JSON | | |");
}
