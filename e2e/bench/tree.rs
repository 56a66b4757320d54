//! The tree commands, which need no cluster. benches/tree.py times them.

use std::env;
use std::process::Command;

use crate::control_plane::binaries::{SEARCH_PATH, peer};

pub fn run() {
    let Ok(checkout) = env::var("HOME_OPS") else {
        return println!("| A tree | left out: no checkout was named | | |");
    };
    let flux = peer("flux").unwrap();
    let path = env::join_paths(env::split_paths(&*SEARCH_PATH).chain(flux.parent().map(Into::into))).unwrap();
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/tree.py"));
    let status = script.args([env!("CARGO_BIN_EXE_trel"), &checkout]).env("PATH", path).status().unwrap();
    crate::report::count(status.success());
}
