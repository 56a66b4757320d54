//! `make test-pods`: the chart, the image and docs/getting-started.md, with a real kubelet, containerd and runc.
//!
//! It first gets the programs and makes the images. Then it starts itself again under `isolate`, with no network.

#[allow(dead_code, reason = "the harness is the cluster tests' too")]
#[path = "../control_plane/mod.rs"]
mod control_plane;
mod images;
mod node;
mod scenario;
mod shell;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use control_plane::binaries::{self, Binaries};
use control_plane::process::Scratch;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// They are unpacked and not installed, which would start containerd as a service.
const PACKAGES: [&str; 4] = ["busybox-static", "containerd", "containernetworking-plugins", "runc"];

#[derive(Parser)]
struct Options {
    /// The trel program to run.
    trel: PathBuf,
    /// The folder of the images. It is given to the run under `isolate`.
    #[arg(long, hide = true)]
    images: Option<PathBuf>,
    #[arg(long, hide = true)]
    tools: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some((images, tools)) = options.images.zip(options.tools) {
        let node = node::Node::start(&images, &tools)?;
        return scenario::run(&node).with_context(|| node.diagnosis());
    }
    let (trel, binaries, images) = (std::path::absolute(options.trel)?, Binaries::find()?, Scratch::new()?);
    for name in ["kubelet", "kube-scheduler"] {
        binaries::peer(name).context("it comes with the control plane from conda-forge")?;
    }
    let tools = unpack_packages()?;
    images::make(&images, &trel, &binaries.helm, &tools)?;

    let first =
        [trel.parent(), Some(&tools.join("usr/bin")), Some(&tools.join("usr/sbin"))].map(|it| it.map(Path::to_owned));
    let path = binaries.search_path()?;
    let path = env::join_paths(first.into_iter().flatten().chain(env::split_paths(&path)).chain(["/usr/sbin".into()]))?;
    let mut command = Command::new(if rustix::process::geteuid().is_root() { "env" } else { "sudo" });
    command.arg("env").arg(format!("PATH={}", path.display()));
    command.arg(format!("{REPOSITORY}/e2e/pods/isolate")).arg(node::ADDRESS.to_string()).arg(env::current_exe()?);
    command.arg(trel).arg("--images").arg(images.join("")).arg("--tools").arg(tools);

    let before = machine()?;
    let status = command.status()?;
    let after = machine()?;
    ensure!(before == after, "the machine was changed from:\n{before}\nto:\n{after}");
    ensure!(status.success(), "the test with real pods failed");
    println!("\n== Passed. The machine's kernel settings, mounts, interfaces and cgroups are as they were.");
    Ok(())
}

/// What a node would change if it got out.
fn machine() -> Result<String> {
    shell::run(
        Path::new("/proc/sys"),
        "grep . vm/{overcommit_memory,panic_on_oom} kernel/{hostname,panic,panic_on_oops,keys/root_max*} net/ipv4/ip_forward
         ls /sys/class/net; cut -d' ' -f5 /proc/self/mountinfo
         find /sys/fs/cgroup -name 'trel-pods-*' -o -name 'kubepods*' -o -name k8s.io 2>/dev/null || true",
    )
}

fn unpack_packages() -> Result<PathBuf> {
    let cache = binaries::cache_folder()?;
    let tools = cache.join(PACKAGES.join("-"));
    if !tools.exists() {
        let (staging, names) = (tempfile::tempdir_in(&cache)?, PACKAGES.join(" "));
        let script =
            format!(r#"apt-get download {names}; for file in *.deb; do dpkg-deb --extract "$file" root; done"#);
        shell::run(staging.path(), &script).context("real pods need Debian or Ubuntu, after `apt-get update`")?;
        fs::rename(staging.path().join("root"), &tools)?;
    }
    Ok(tools)
}
