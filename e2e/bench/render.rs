//! The renderers, which need no cluster. benches/render.py times them.

use std::env;
use std::process::Command;

use crate::control_plane::binaries::{SEARCH_PATH, peer};

pub fn run() {
    let kustomize = peer("kustomize").unwrap();
    let path = env::join_paths(env::split_paths(&*SEARCH_PATH).chain(kustomize.parent().map(Into::into))).unwrap();
    let checkouts = [("CF_FOR_K8S", "--cf-for-k8s"), ("ARGO_CD", "--argo-cd")];
    let checkouts =
        checkouts.iter().filter_map(|(variable, flag)| Some(format!("{flag}={}", env::var(variable).ok()?)));
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/render.py"));
    let status = script.arg(env!("CARGO_BIN_EXE_trel")).args(checkouts).env("PATH", path).status().unwrap();
    crate::report::count(status.success());
}
