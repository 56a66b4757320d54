//! The table that the benchmarks print. A row is one piece of work.

use std::time::Instant;

use crate::support::World;

pub fn head() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let build = if cfg!(debug_assertions) { "debug" } else { "release" };
    // The control plane and the operator share the machine, so whatever else it is doing shows in the figures.
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    println!(
        "{cores} cores, a {build} build, load average {} at the start\n",
        load.split(' ').next().unwrap_or("unknown")
    );
    println!("| Work | Time | API requests |\n|---|---|---|");
}

/// Times `work`, which must return only when the operator has done it.
pub fn row(world: &World, title: &str, work: impl FnOnce()) {
    let (mark, start) = (world.mark(), Instant::now());
    work();
    let seconds = start.elapsed().as_secs_f64();
    let requests = world.requests(mark).iter().filter(|request| request.is_finished).count();
    println!("| {title} | {seconds:.1} s | {requests} |");
}
