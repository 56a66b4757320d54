//! The table that the benchmarks print. A row is one piece of work.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

static HAS_MISSED: AtomicBool = AtomicBool::new(false);

pub fn head() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let build = if cfg!(debug_assertions) { "debug" } else { "release" };
    // The control plane and the operator share the machine, so whatever else it is doing shows in the figures.
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let load = load.split(' ').next().unwrap_or("unknown");
    println!("\n{cores} cores, a {build} build, load average {load} at the start\n");
    println!("| Work | Result | Target | |\n|---|---|---|---|");
}

pub fn row(work: &str, result: String, target: &str, is_met: bool) {
    count(is_met);
    println!("| {work} | {result} | {target} | {} |", if is_met { "met" } else { "MISSED" });
}

pub fn count(is_met: bool) {
    HAS_MISSED.fetch_or(!is_met, Ordering::Relaxed);
}

pub fn verdict() -> ExitCode {
    ExitCode::from(u8::from(HAS_MISSED.load(Ordering::Relaxed)))
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The sample that this share of them does not exceed.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * share).ceil() as usize).max(1) - 1]
}

pub fn median(samples: &[f64]) -> f64 {
    quantile(samples, 0.5)
}
