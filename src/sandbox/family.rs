//! A running program with all that it has started, as /proc shows them. Without /proc it is the program alone.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// What a process has written to, in memory or in swap. Its program and its mapped files do not count.
const HELD: [&str; 3] = ["RssAnon:", "RssShmem:", "VmSwap:"];

pub struct Family(Vec<Pid>);

impl Family {
    pub fn of(program: Pid) -> Self {
        let mut members = vec![program];
        let mut next = 0;
        while let Some(member) = members.get(next).copied() {
            // A child is listed under the thread that started it.
            for thread in fs::read_dir(format!("/proc/{}/task", member.as_raw_pid())).into_iter().flatten().flatten() {
                let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                members.extend(children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)));
            }
            next += 1;
        }
        Self(members)
    }

    /// The bytes that the largest process holds. A sum would count twice what a new child shares with its parent.
    pub fn memory(&self) -> u64 {
        let held = |member: &Pid| {
            let status = fs::read_to_string(format!("/proc/{}/status", member.as_raw_pid())).unwrap_or_default();
            HELD.iter().filter_map(|field| status_bytes(&status, field)).sum()
        };
        self.0.iter().map(held).max().unwrap_or(0)
    }

    pub fn kill(&self) {
        for member in &self.0 {
            let _ = kill_process(*member, Signal::KILL);
        }
    }
}

/// A size in the text of a process's `status`.
pub fn status_bytes(status: &str, field: &str) -> Option<u64> {
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<u64>().ok()? << 10)
}
