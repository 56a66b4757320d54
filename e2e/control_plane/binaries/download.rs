//! Downloads programs from their makers' releases, and checks them against the published checksums.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::{ETCD, HELM, KUBERNETES};

const MICROMAMBA: &str = "2.9.0-0";

/// For a machine that has nothing to install from conda-forge with.
pub fn micromamba(cache: &Path) -> Result<PathBuf> {
    let bin = cache.join(format!("micromamba-{MICROMAMBA}"));
    let program = bin.join("micromamba");
    if program.is_file() {
        return Ok(program);
    }
    let platform = match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => "linux-64",
        ("linux", "aarch64") => "linux-aarch64",
        (os, architecture) => bail!("the tests do not run on {os} on {architecture}"),
    };
    eprintln!("downloading micromamba {MICROMAMBA} into {}", bin.display());
    fs::create_dir_all(&bin)?;
    let staging = tempfile::tempdir_in(&bin)?;
    let url = format!(
        "https://github.com/mamba-org/micromamba-releases/releases/download/{MICROMAMBA}/micromamba-{platform}"
    );
    fetch_program(&url, "micromamba", staging.path(), &bin)?;
    Ok(program)
}

pub fn control_plane(bin: &Path) -> Result<()> {
    let architecture = match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        (os, architecture) => bail!("there is no official kube-apiserver for {os} on {architecture}"),
    };
    let kubernetes = KUBERNETES.as_str();
    eprintln!("downloading Kubernetes {kubernetes}, etcd {ETCD} and helm {HELM} into {}", bin.display());
    fs::create_dir_all(bin)?;
    // Nothing is put where it would be run before its checksum has matched.
    let staging = tempfile::tempdir_in(bin)?;

    for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
        let url = format!("https://dl.k8s.io/release/v{kubernetes}/bin/linux/{architecture}/{name}");
        fetch_program(&url, name, staging.path(), bin)?;
    }

    let (etcd, helm) = (format!("etcd-v{ETCD}-linux-{architecture}"), format!("helm-v{HELM}-linux-{architecture}"));
    let etcd_site = format!("https://github.com/etcd-io/etcd/releases/download/v{ETCD}");
    let archives = [
        ("etcd", &*etcd_site, &etcd, "SHA256SUMS".to_owned(), etcd.clone()),
        ("helm", "https://get.helm.sh", &helm, format!("{helm}.tar.gz.sha256sum"), format!("linux-{architecture}")),
    ];
    for (program, site, archive, sums, folder) in archives {
        let (name, member) = (format!("{archive}.tar.gz"), format!("{folder}/{program}"));
        let archive = fetch_verified(&format!("{site}/{name}"), &format!("{site}/{sums}"), &name, staging.path())?;
        run(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(staging.path()).arg(&member))?;
        fs::rename(staging.path().join(member), bin.join(program))?;
    }
    Ok(())
}

/// For a program that is published bare, with its checksum beside it.
fn fetch_program(url: &str, name: &str, staging: &Path, bin: &Path) -> Result<()> {
    let file = fetch_verified(url, &format!("{url}.sha256"), name, staging)?;
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
    Ok(fs::rename(file, bin.join(name))?)
}

/// Downloads `name` into `folder`. The sums are one bare checksum, or lines of a checksum and a name.
fn fetch_verified(url: &str, sums_url: &str, name: &str, folder: &Path) -> Result<PathBuf> {
    let (file, sums) = (folder.join(name), folder.join("sums"));
    for (url, path) in [(url, &file), (sums_url, &sums)] {
        run(Command::new("curl")
            .args(["--fail", "--silent", "--show-error", "--location", "--output"])
            .arg(path)
            .arg(url))?;
    }
    let actual = hex::encode(Sha256::digest(fs::read(&file)?));
    let listed = fs::read_to_string(sums)?.lines().any(|line| {
        let mut words = line.split_whitespace();
        words.next() == Some(&actual) && words.next().is_none_or(|listed| listed == name)
    });
    ensure!(listed, "{url} has the checksum {actual}, which {sums_url} does not list");
    Ok(file)
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
