//! A control plane with one real node. It expects to be under `isolate`, where /run and /var/lib are its own.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::control_plane::process::Process;
use crate::control_plane::{ControlPlane, wait_for};
use crate::{images, shell};

/// The address of the Service `kubernetes`. The API server listens on it, so pods need no kube-proxy to get there.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);

/// What is switched off would load kernel modules or AppArmor profiles, or write to /opt.
const CONTAINERD: &str = r#"
version = 2
root = "/run/images"
disabled_plugins = [
  "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs", "io.containerd.nri.v1.nri",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$SANDBOX"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$TOOLS/usr/lib/cni", conf_dir = "/run/networks"}
"#;

pub struct Node {
    kubelet: Process,
    containerd: Process,
    _scheduler: Process,
    pub plane: ControlPlane,
}

impl Node {
    pub fn start(images: &Path, tools: &Path) -> Result<Self> {
        let plane = ControlPlane::start_for_node(ADDRESS)?;
        let folder = &plane.folder;
        let start = |name: &str, arguments: &[&str]| {
            Process::start(Path::new(name), arguments, &[], folder.join(&format!("{name}.log")))
        };
        let addresses = json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
        let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]});
        fs::create_dir("/run/networks")?;
        fs::write("/run/networks/pods.conflist", network.to_string())?;
        let settings = CONTAINERD.replace("$SANDBOX", images::BUSYBOX).replace("$TOOLS", &tools.to_string_lossy());
        let settings = folder.write("containerd.toml", &settings)?;
        let containerd = start("containerd", &["--config", &settings.to_string_lossy()])?;
        wait_for("containerd", || shell::run(images, "ctr version"))?;
        shell::run(images, r#"for file in *.tar; do ctr --namespace k8s.io images import "$file"; done"#)?;

        let settings = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            // Nothing but this test is in its network.
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "failSwapOn": false,
            "makeIPTablesUtilChains": false,
            "oomScoreAdj": 0,
            "resolvConf": "",
            "volumePluginDir": "/run/volume-plugins",
        });
        let settings = format!("--config={}", folder.write("kubelet.json", &settings.to_string())?.display());
        let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig().display());
        let kubelet =
            start("kubelet", &[&settings, &kubeconfig, &format!("--node-ip={ADDRESS}"), "--root-dir=/run/kubelet"])?;
        let _scheduler = start("kube-scheduler", &[&kubeconfig, "--leader-elect=false", "--secure-port=0"])?;
        Ok(Self { kubelet, containerd, _scheduler, plane })
    }

    /// Runs a script as the cluster's administrator.
    pub fn run(&self, script: &str) -> Result<String> {
        shell::run(&self.plane.folder.join(""), &format!("export KUBECONFIG=$PWD/kubeconfig\n{script}"))
    }

    pub fn diagnosis(&self) -> String {
        let cluster = self.run(
            "kubectl get nodes,pods,trel,leases --all-namespaces || true
             kubectl events --all-namespaces | tail -n 25
             kubectl --namespace trel-system logs --selector app.kubernetes.io/name=trel --tail 15 || true",
        );
        let (kubelet, containerd) = (self.kubelet.last_lines(10), self.containerd.last_lines(5));
        format!("{}\nkubelet:\n{kubelet}\ncontainerd:\n{containerd}", cluster.unwrap_or_else(|error| error.to_string()))
    }
}
