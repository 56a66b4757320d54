//! The cluster benchmarks: the real operator against a real kube-apiserver, each on a control plane of its own.
//!
//! `cargo bench --bench cluster` prints a Markdown table. Words after `--` select benchmarks by name.

// The harness is the cluster tests', and the benchmarks use only a part of it.
#![allow(dead_code, unused_imports)]

#[path = "../control_plane/mod.rs"]
mod control_plane;
mod report;
mod rollout;
#[path = "../support/mod.rs"]
mod support;

type Benchmark = fn(&support::World);

const BENCHMARKS: &[(&str, Benchmark)] = &[("rollout", rollout::run)];

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    report::head();
    for (name, run) in BENCHMARKS {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            run(&support::World::alone());
        }
    }
}
