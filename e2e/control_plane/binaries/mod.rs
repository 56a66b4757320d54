//! Finds the pinned programs that the tests run: on PATH, else from conda-forge, else from the official releases.

mod download;

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

/// `TREL_E2E_KUBERNETES` names another version to test on.
pub static KUBERNETES: LazyLock<String> =
    LazyLock::new(|| env::var("TREL_E2E_KUBERNETES").unwrap_or_else(|_| NEWEST_KUBERNETES.to_owned()));
const NEWEST_KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
pub const HELM: &str = "4.2.0";

/// The further programs that tests and benchmarks run and that Debian lacks, and their packages in conda-forge.
const PEERS: [&str; 8] = ["age-keygen", "cosign", "crane", "flux", "kustomize", "oras", "sops", "vault"];
const PEER_PACKAGES: [&str; 8] = [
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
    let folders = env::split_paths(&*SEARCH_PATH).chain(["/usr/sbin".into()]);
    if let Some(found) = folders.map(|folder| folder.join(name)).find(|path| path.is_file()) {
        return Ok(found);
    }
    ensure!(PEERS.contains(&name), "{name} is not on PATH; .ci/install lists the packages that the tests need");
    Ok(peers().with_context(|| format!("{name} is not on PATH"))?.join(name))
}

/// The folder with the pinned peers.
pub fn peers() -> Result<PathBuf> {
    from_conda_forge(&PEER_PACKAGES)
}

/// The folder with the programs of these packages, each given as `NAME=VERSION`. They are installed once.
pub fn from_conda_forge(packages: &[&str]) -> Result<PathBuf> {
    let (_lock, prefix) = (lock_cache()?, cache_folder()?.join(packages.join("-").replace('=', "-")));
    // An interrupted installation leaves its folder behind.
    let complete = prefix.join("complete");
    if !complete.exists() {
        install_with_conda(&prefix, packages)?;
        File::create(complete)?;
    }
    Ok(prefix.join("bin"))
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
        let kubernetes = KUBERNETES.as_str();
        let prefix = cache.join(format!("kubernetes-{kubernetes}-etcd-{ETCD}-helm-{HELM}"));
        let folders: Vec<_> = path_folders().chain([prefix.join("bin")]).collect();
        if let Some(found) = Self::in_folders(&folders) {
            return Ok(found);
        }
        let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={kubernetes}"));
        let packages = [server, client, format!("etcd={ETCD}"), format!("kubernetes-helm={HELM}")];
        if let Err(error) = install_with_conda(&prefix, &packages.each_ref().map(String::as_str)) {
            eprintln!("not using conda-forge: {error:#}");
            download::control_plane(&prefix.join("bin"))?;
        }
        Self::in_folders(&folders).with_context(|| format!("the programs in {} do not run", prefix.display()))
    }

    /// PATH, with the pinned helm first.
    pub fn search_path(&self) -> Result<OsString> {
        Ok(env::join_paths(self.helm.parent().map(Path::to_owned).into_iter().chain(path_folders()))?)
    }

    fn in_folders(folders: &[PathBuf]) -> Option<Self> {
        // Each program, the arguments that make it print its version, and the version it must print.
        let programs: [(&str, &[&str], &str); 5] = [
            ("etcd", &["--version"], ETCD),
            ("helm", &["version", "--short"], HELM),
            ("kube-apiserver", &["--version"], &KUBERNETES),
            ("kube-controller-manager", &["--version"], &KUBERNETES),
            ("kubectl", &["version", "--client"], &KUBERNETES),
        ];
        let [etcd, helm, api_server, controller_manager, kubectl] = programs.map(|(name, arguments, version)| {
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

fn install_with_conda(prefix: &Path, packages: &[&str]) -> Result<()> {
    let on_path = |name| path_folders().map(|folder| folder.join(name)).find(|path| path.is_file());
    let conda = match ["micromamba", "conda"].into_iter().find_map(on_path) {
        Some(found) => found,
        None => download::micromamba(&cache_folder()?).context("neither micromamba nor conda is on PATH")?,
    };
    eprintln!("installing {} from conda-forge into {}", packages.join(", "), prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    download::run(
        Command::new(conda)
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(prefix)
            .args(packages),
    )
}
