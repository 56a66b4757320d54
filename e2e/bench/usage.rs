//! What the operator and its workers take of the machine, from /proc.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Linux reports processor time in hundredths of a second on every architecture that trel runs on.
const TICKS_PER_SECOND: f64 = 100.0;

fn read(pid: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

/// A field of `stat`, counted from the one after the program's name.
fn stat(pid: u32, index: usize) -> u64 {
    read(pid, "stat").rsplit(") ").next().and_then(|rest| rest.split(' ').nth(index)?.parse().ok()).unwrap_or(0)
}

/// The `trel` processes below this one.
fn processes() -> Vec<u32> {
    let trel = fs::canonicalize(env!("CARGO_BIN_EXE_trel")).unwrap();
    let is_own = |pid: &u32| {
        let mut ancestors = std::iter::successors(Some(*pid), |pid| Some(stat(*pid, 1) as u32).filter(|pid| *pid != 0));
        fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe == trel)
            && ancestors.any(|pid| pid == std::process::id())
    };
    let all = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    all.filter(is_own).collect()
}

/// The proportional set size, which counts the program that they share once.
pub fn mebibytes() -> f64 {
    let kibibytes = |pid| {
        read(pid, "smaps_rollup")
            .lines()
            .find_map(|line| line.strip_prefix("Pss:")?.trim_end_matches("kB").trim().parse::<f64>().ok())
    };
    processes().into_iter().filter_map(kibibytes).sum::<f64>() / 1024.0
}

/// The most that was seen during the work.
pub fn peak_mebibytes(work: impl FnOnce()) -> f64 {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = mebibytes();
            while !is_done.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(250));
                peak = peak.max(mebibytes());
            }
            peak
        });
        let stop = Stop(&is_done);
        work();
        drop(stop);
        sampler.join().unwrap()
    })
}

/// With that of workers that have ended.
pub fn processor_seconds() -> f64 {
    processes().into_iter().flat_map(|pid| (11..=14).map(move |index| stat(pid, index))).sum::<u64>() as f64
        / TICKS_PER_SECOND
}

pub fn descriptors() -> usize {
    processes().into_iter().filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok()).map(Iterator::count).sum()
}
