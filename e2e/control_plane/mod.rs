//! A throwaway Kubernetes control plane on loopback: etcd, kube-apiserver and kube-controller-manager.
//!
//! Everything lives in one temporary folder, the kubeconfig included. The user's own is never read or written.

pub mod binaries;
pub mod process;
mod stand_in;

use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use binaries::Binaries;
use process::{Process, Scratch};

/// Long enough for a busy machine. `TREL_E2E_PATIENCE=20s` makes a failing test fail sooner.
fn patience() -> Duration {
    let chosen = std::env::var("TREL_E2E_PATIENCE").ok().and_then(|text| humantime::parse_duration(&text).ok());
    chosen.unwrap_or(Duration::from_secs(300))
}

/// The controllers that matter without nodes.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,ttl-after-finished,namespace,\
    garbagecollector,serviceaccount,serviceaccount-token,clusterrole-aggregation,pvc-protection,pv-protection,resourcequota";
const NODE_CONTROLLERS: &str = "nodelifecycle,root-ca-cert-publisher,endpointslice,disruption";

/// Records the requests of ServiceAccounts, which is what an operator under test runs as.
///
/// In the chaos test's namespaces it also records everyone's writes with their bodies, and as they arrive: a killed
/// API server never logs the end of a write that may have landed.
const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitManagedFields: true
rules:
- level: RequestResponse
  namespaces: [chaos, chaos-a, chaos-b, chaos-c]
  verbs: [create, update, patch, delete]
  resources:
  - {group: '', resources: [configmaps, services]}
  - {group: apps, resources: [deployments, deployments/status]}
  - {group: batch, resources: [jobs, jobs/status]}
  - {group: trel.dev}
- {level: Metadata, userGroups: [system:serviceaccounts], omitStages: [RequestReceived]}
";

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime can be started"));

/// `Ok` if the condition holds, and else the complaint: the end of a probe.
macro_rules! require {
    ($condition:expr, $($complaint:tt)+) => {
        if $condition { anyhow::Ok(()) } else { Err(anyhow::anyhow!($($complaint)+)) }
    };
}
pub(crate) use require;

/// Polls until `probe` succeeds. If it never does, its last complaint is the error.
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match probe() {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() > patience() => bail!("gave up waiting for {what}: {error:#}"),
            Err(_) => {
                std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_secs(1)))
            }
        }
    }
}

/// A program binds it only later. So each is given once, and from below the range that the kernel picks from.
pub fn free_port() -> Result<u16> {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(12_000..30_000).into());
    let mut ports = (0..1000).map(|_| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok()).context("no port is free")
}

/// Fields are dropped in order, so the folder goes last.
pub struct ControlPlane {
    stand_in: Option<JoinHandle<()>>,
    controller_manager: Option<Process>,
    pub api_server: Option<Process>,
    etcd: Process,
    pub binaries: Binaries,
    pub etcd_url: String,
    address: SocketAddrV4,
    pub folder: Scratch,
}

impl ControlPlane {
    pub fn start() -> Result<Self> {
        let mut plane = Self::start_at(SocketAddrV4::new(Ipv4Addr::LOCALHOST, free_port()?), CONTROLLERS)?;
        plane.stand_in = Some(RUNTIME.spawn(stand_in::run(plane.client()?)));
        Ok(plane)
    }

    /// Without the stand-in, on an address of the caller's own network namespace.
    #[allow(dead_code, reason = "only the test with real pods has a node")]
    pub fn start_for_node(address: Ipv4Addr) -> Result<Self> {
        Self::start_at(SocketAddrV4::new(address, 443), &format!("{CONTROLLERS},{NODE_CONTROLLERS}"))
    }

    fn start_at(address: SocketAddrV4, controllers: &str) -> Result<Self> {
        let (binaries, folder) = (Binaries::find()?, Scratch::new()?);
        let etcd_url = format!("http://127.0.0.1:{}", free_port()?);
        let etcd = start_etcd(&binaries.etcd, &etcd_url, &folder)?;
        let mut plane = Self {
            stand_in: None,
            controller_manager: None,
            api_server: None,
            etcd,
            binaries,
            etcd_url,
            address,
            folder,
        };

        let mut token = [0; 24];
        getrandom::fill(&mut token).context("cannot make a token")?;
        let token = hex::encode(token);
        plane.folder.write("tokens.csv", &format!("{token},admin,admin,system:masters\n"))?;
        plane.folder.write("audit-policy.yaml", AUDIT_POLICY)?;
        plane.write_kubeconfig("kubeconfig", &token, "default")?;

        plane.api_server = Some(plane.start_api_server()?);
        plane.controller_manager = Some(plane.start_controller_manager(controllers)?);
        Ok(plane)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    pub fn write_kubeconfig(&self, name: &str, token: &str, namespace: &str) -> Result<PathBuf> {
        let server = format!("https://{}", self.address);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "e2e",
            "clusters": [{"name": "e2e", "cluster": {"server": server, "certificate-authority": self.certificate()}}],
            "users": [{"name": "e2e", "user": {"token": token}}],
            "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e", "namespace": namespace}}],
        });
        self.folder.write(name, &config.to_string())
    }

    /// The API server's self-signed certificate chain, valid for 127.0.0.1.
    pub fn certificate(&self) -> PathBuf {
        self.folder.join("pki/apiserver.crt")
    }

    pub fn private_key(&self) -> PathBuf {
        self.folder.join("pki/apiserver.key")
    }

    /// A client with the administrator's rights.
    pub fn client(&self) -> Result<Client> {
        RUNTIME.block_on(async {
            let kubeconfig = Kubeconfig::read_from(self.kubeconfig())?;
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
            config.default_retry = false;
            config.proxy_url = None;
            Ok(Client::try_from(config)?)
        })
    }

    /// Runs kubectl as the administrator, and returns what it printed.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        let output = Command::new(&self.binaries.kubectl)
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.folder.join("kubectl-cache"))
            .env("KUBERC", "off")
            .args(arguments)
            .stdin(Stdio::null())
            .output()?;
        ensure!(
            output.status.success(),
            "kubectl {}: {}",
            arguments.join(" "),
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Starts the API server and waits until it is ready.
    pub fn start_api_server(&self) -> Result<Process> {
        let path = |name| self.folder.join(name).display().to_string();
        let key = self.private_key().display().to_string();
        let arguments = [
            format!("--etcd-servers={}", self.etcd_url),
            format!("--bind-address={}", self.address.ip()),
            format!("--advertise-address={}", self.address.ip()),
            format!("--secure-port={}", self.address.port()),
            format!("--cert-dir={}", path("pki")),
            format!("--token-auth-file={}", path("tokens.csv")),
            format!("--audit-policy-file={}", path("audit-policy.yaml")),
            format!("--audit-log-path={}", path("audit.log")),
            // It makes its serving key before it reads this one, so one key does for both.
            format!("--service-account-key-file={key}"),
            format!("--service-account-signing-key-file={key}"),
        ];
        let fixed = [
            "--kubelet-preferred-address-types=InternalIP",
            // The reconciler refuses to publish a loopback address.
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--audit-log-maxsize=100000",
        ];
        // With this gate, which only 1.30 has on, the audit log says that each watch ends as soon as it starts.
        let gate = binaries::KUBERNETES.starts_with("1.30.").then_some("--feature-gates=APIServingWithRoutine=false");
        let arguments = arguments.iter().map(String::as_str).chain(fixed).chain(gate);
        let process = Process::start(&self.binaries.api_server, arguments, &[], self.folder.join("api-server.log"))?;
        let ready = wait_for("the API server", || {
            let request = http::Request::get("/readyz").body(Vec::new())?;
            Ok(RUNTIME.block_on(self.client()?.request_text(request))?)
        });
        ready.with_context(|| {
            format!("etcd:\n{}\nkube-apiserver:\n{}", self.etcd.last_lines(5), process.last_lines(15))
        })?;
        Ok(process)
    }

    fn start_controller_manager(&self, controllers: &str) -> Result<Process> {
        let arguments = [
            &format!("--kubeconfig={}", self.kubeconfig().display()),
            &format!("--controllers={controllers}"),
            &format!("--root-ca-file={}", self.certificate().display()),
            &format!("--service-account-private-key-file={}", self.private_key().display()),
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ];
        Process::start(&self.binaries.controller_manager, arguments, &[], self.folder.join("controller-manager.log"))
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.stand_in.iter().for_each(JoinHandle::abort);
        self.controller_manager.take();
        self.api_server.take();
    }
}

fn start_etcd(program: &Path, url: &str, folder: &Scratch) -> Result<Process> {
    let peer = format!("http://127.0.0.1:{}", free_port()?);
    let arguments = [
        format!("--data-dir={}", folder.join("etcd").display()),
        format!("--listen-client-urls={url}"),
        format!("--advertise-client-urls={url}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
        "--unsafe-no-fsync".to_owned(),
    ];
    // This release refuses to start on Arm without being told that it may.
    let arm = [("ETCD_UNSUPPORTED_ARCH", "arm64".as_ref())];
    Process::start(program, arguments, if cfg!(target_arch = "aarch64") { &arm } else { &[] }, folder.join("etcd.log"))
}
