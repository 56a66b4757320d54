//! The benchmarks: the renderers, and the real operator on a real control plane of its own for each.
//!
//! `cargo bench --bench cluster` prints a Markdown table, and fails if a target is missed. Words after `--` select
//! benchmarks by name.

mod clusters;
#[path = "../control_plane/mod.rs"]
mod control_plane;
mod crowd;
mod fleet;
mod large;
mod many;
mod render;
mod report;
mod rollout;
mod scale;
mod soak;
#[allow(dead_code, unused_imports, reason = "the benchmarks use only a part of the cluster tests' helpers")]
#[path = "../support/mod.rs"]
mod support;
mod tree;
mod ui;
mod usage;

use std::process::ExitCode;

const BENCHMARKS: &[(&str, fn())] = &[
    ("render", render::run),
    ("tree", tree::run),
    ("large", large::run),
    ("many", many::run),
    ("scale", scale::thousand),
    ("crowd", crowd::run),
    ("rollout", rollout::run),
    ("clusters", clusters::run),
    ("ui", ui::run),
    ("soak", soak::run),
];

/// These run only when they are named.
const ON_REQUEST: &[(&str, fn())] = &[("huge", scale::ten_thousand)];

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    report::head();
    for (name, run) in BENCHMARKS {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            run();
        }
    }
    for (_, run) in ON_REQUEST.iter().filter(|(name, _)| words.iter().any(|word| word == name)) {
        run();
    }
    report::verdict()
}
