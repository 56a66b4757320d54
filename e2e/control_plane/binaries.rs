//! Finds the pinned control plane programs: on PATH, else from conda-forge, else from the official releases.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

pub const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
pub const HELM: &str = "4.2.0";

/// Each program, the arguments that make it print its version, and the version it must print.
const PROGRAMS: [(&str, &[&str], &str); 5] = [
    ("etcd", &["--version"], ETCD),
    ("helm", &["version", "--short"], HELM),
    ("kube-apiserver", &["--version"], KUBERNETES),
    ("kube-controller-manager", &["--version"], KUBERNETES),
    ("kubectl", &["version", "--client"], KUBERNETES),
];

/// The further programs that tests and benchmarks run and that Debian lacks, and their packages in conda-forge.
const PEERS: [&str; 9] = ["actionlint", "age-keygen", "cosign", "crane", "flux", "kustomize", "oras", "sops", "vault"];
const PEER_PACKAGES: [&str; 9] = [
    "actionlint=1.7.12",
    "age=1.3.1",
    "cosign=3.0.4",
    "crane=0.21.6",
    "flux=2.8.8",
    "kustomize=5.8.1",
    "oras=1.2.3",
    "go-sops=3.13.1",
    "vault=2.0.1",
];

pub static SEARCH_PATH: LazyLock<OsString> =
    LazyLock::new(|| Binaries::find().and_then(|found| found.search_path()).expect("the control plane can be had"));

/// Another program that tests run: from PATH, else from conda-forge.
pub fn peer(name: &str) -> Result<PathBuf> {
    let prefix = cache_folder()?.join(PEER_PACKAGES.join("-").replace('=', "-"));
    let folders = env::split_paths(&*SEARCH_PATH).chain(["/usr/sbin".into()]);
    if let Some(found) = folders.map(|folder| folder.join(name)).find(|path| path.is_file()) {
        return Ok(found);
    }
    ensure!(PEERS.contains(&name), "{name} is not on PATH; .ci/install lists the packages that the tests need");
    let (_lock, program) = (lock_cache()?, prefix.join("bin").join(name));
    if !program.is_file() {
        install_with_conda(&prefix, &PEER_PACKAGES.map(String::from))
            .with_context(|| format!("{name} is not on PATH"))?;
    }
    Ok(program)
}

/// Several test runs may start at once.
fn lock_cache() -> Result<File> {
    fs::create_dir_all(cache_folder()?)?;
    let lock = File::create(cache_folder()?.join("lock"))?;
    lock.lock()?;
    Ok(lock)
}

pub struct Binaries {
    pub etcd: PathBuf,
    pub helm: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub kubectl: PathBuf,
}

impl Binaries {
    pub fn find() -> Result<Self> {
        let (_lock, cache) = (lock_cache()?, cache_folder()?);
        let prefix = cache.join(format!("kubernetes-{KUBERNETES}-etcd-{ETCD}-helm-{HELM}"));
        let folders: Vec<_> = path_folders().chain([prefix.join("bin")]).collect();
        if let Some(found) = Self::in_folders(&folders) {
            return Ok(found);
        }
        let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES}"));
        let packages = [server, client, format!("etcd={ETCD}"), format!("kubernetes-helm={HELM}")];
        if let Err(error) = install_with_conda(&prefix, &packages) {
            eprintln!("not using conda-forge: {error:#}");
            download(&prefix.join("bin"))?;
        }
        Self::in_folders(&folders).with_context(|| format!("the programs in {} do not run", prefix.display()))
    }

    /// PATH, with the pinned helm first.
    pub fn search_path(&self) -> Result<OsString> {
        Ok(env::join_paths(self.helm.parent().map(Path::to_owned).into_iter().chain(path_folders()))?)
    }

    fn in_folders(folders: &[PathBuf]) -> Option<Self> {
        let [etcd, helm, api_server, controller_manager, kubectl] = PROGRAMS.map(|(name, arguments, version)| {
            folders.iter().map(|folder| folder.join(name)).find(|path| has_version(path, arguments, version))
        });
        Some(Self {
            etcd: etcd?,
            helm: helm?,
            api_server: api_server?,
            controller_manager: controller_manager?,
            kubectl: kubectl?,
        })
    }
}

fn path_folders() -> impl Iterator<Item = PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>().into_iter()
}

pub fn cache_folder() -> Result<PathBuf> {
    let home = || env::home_dir().map(|home| home.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
    Ok(cache.context("set XDG_CACHE_HOME or HOME, for a place to keep the control plane")?.join("trel-e2e"))
}

fn has_version(program: &Path, arguments: &[&str], version: &str) -> bool {
    // Some kubectl wrappers ask the current context's server which version to be.
    let output = Command::new(program).args(arguments).env("KUBECONFIG", "/dev/null").output();
    output.is_ok_and(|output| {
        String::from_utf8_lossy(&output.stdout)
            .split(|c: char| c.is_whitespace() || c == '+')
            .any(|word| word.trim_start_matches('v') == version)
    })
}

fn install_with_conda(prefix: &Path, packages: &[String]) -> Result<()> {
    let on_path = |name| path_folders().map(|folder| folder.join(name)).find(|path| path.is_file());
    let conda =
        ["micromamba", "conda"].into_iter().find_map(on_path).context("neither micromamba nor conda is on PATH")?;
    eprintln!("installing {} from conda-forge into {}", packages.join(", "), prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    run(Command::new(conda)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages))
}

fn download(bin: &Path) -> Result<()> {
    let architecture = match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        (os, architecture) => bail!("there is no official kube-apiserver for {os} on {architecture}"),
    };
    eprintln!("downloading Kubernetes {KUBERNETES}, etcd {ETCD} and helm {HELM} into {}", bin.display());
    fs::create_dir_all(bin)?;
    // Nothing is put where it would be run before its checksum has matched.
    let staging = tempfile::tempdir_in(bin)?;

    for (name, ..) in &PROGRAMS[2..] {
        let url = format!("https://dl.k8s.io/release/v{KUBERNETES}/bin/linux/{architecture}/{name}");
        let file = fetch_verified(&url, &format!("{url}.sha256"), name, staging.path())?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
        fs::rename(file, bin.join(name))?;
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

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
