//! `make demo`: trel on a throwaway control plane, driven with kubectl. `--keep` leaves it running to explore.

// The harness is the cluster tests', and the demo uses only a part of it.
#[allow(dead_code)]
mod control_plane;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use control_plane::process::Process;
use control_plane::{ControlPlane, binaries, require, wait_for};

#[derive(Parser)]
struct Options {
    /// The trel program to run.
    trel: PathBuf,
    /// Leaves the cluster and the operator running until Ctrl-C.
    #[arg(long)]
    keep: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let trel = std::path::absolute(options.trel)?;
    std::env::set_current_dir(env!("CARGO_MANIFEST_DIR"))?;

    heading(&format!("Start a throwaway control plane (Kubernetes {})", *binaries::KUBERNETES));
    println!("etcd, kube-apiserver and kube-controller-manager are real, and listen on loopback only.");
    println!("There is no node: a stand-in reports pods as ready, and no container runs.");
    let plane = ControlPlane::start()?;
    let demo = Demo(&plane);

    heading("Install the resource type and start the operator");
    demo.show(&["apply", "--server-side", "-f", "crds/"])?;
    plane.kubectl(&["wait", "--for=condition=Established", "crd", "--all"])?;
    println!("$ trel operator &");
    let kubeconfig = plane.kubeconfig();
    let log = plane.folder.join("operator.log");
    let path = plane.binaries.search_path()?;
    // The other clusters are on loopback.
    let arguments = ["operator", "--allow-networks=127.0.0.0/8"];
    let operator =
        Process::start(&trel, arguments, &[("KUBECONFIG", kubeconfig.as_os_str()), ("PATH", &path)], log.clone())?;

    let shown = demo.run().and_then(|()| demo.run_fleet(&trel));
    let _others = shown.with_context(|| format!("the operator's log ends:\n{}", operator.last_lines(20)))?;

    if options.keep {
        let (_page, address) = start_page(&trel, &plane)?;
        heading("The web page shows all of this. Click any field of an object to see the line that set it:");
        println!("{address}");
        heading("The cluster is yours until you press Ctrl-C. In another terminal:");
        println!("export KUBECONFIG={}", kubeconfig.display());
        println!("{} -n shop get trel,deploy,configmap,service", plane.binaries.kubectl.display());
        println!("tail -f {}", log.display());
        loop {
            std::thread::park();
        }
    }
    heading("Done, and cleaned up. `make demo KEEP=1` leaves the cluster running.");
    Ok(())
}

fn start_page(trel: &Path, plane: &ControlPlane) -> Result<(Process, String)> {
    let (kubeconfig, path) = (plane.kubeconfig(), plane.binaries.search_path()?);
    let environment = [("KUBECONFIG", kubeconfig.as_os_str()), ("PATH", &path), ("no_proxy", "*".as_ref())];
    let page = Process::start(trel, ["ui", "--no-open"], &environment, plane.folder.join("ui.log"))?;
    let address = wait_for("the web page", || {
        let printed = page.last_lines(5);
        require!(printed.starts_with("http://"), "it has printed: {printed}").map(|()| printed)
    })?;
    Ok((page, address))
}

fn heading(text: &str) {
    println!("\n== {text}");
}

fn show_trel(trel: &Path, kubeconfig: &OsStr, arguments: &str) -> Result<()> {
    println!("$ trel {arguments}");
    let status =
        Command::new(trel).args(arguments.split(' ')).env("KUBECONFIG", kubeconfig).env("no_proxy", "*").status()?;
    require!(status.success(), "trel {arguments} failed")
}

struct Demo<'a>(&'a ControlPlane);

impl Demo<'_> {
    fn run(&self) -> Result<()> {
        heading("Apply a release");
        self.show(&["apply", "-f", "examples/demo/shop.yaml"])?;
        self.until_ready()?;
        self.show(&["-n", "shop", "get", "trel"])?;
        self.show(&["-n", "shop", "get", "deploy,service,configmap"])?;

        heading("A manual edit is undone");
        let image = || self.field("deploy/web", ".spec.template.spec.containers[0].image");
        let before = image()?;
        self.show(&["-n", "shop", "set", "image", "deploy/web", "web=registry.example.com/shop/web:by-hand"])?;
        let edited = Instant::now();
        wait_for("the edit to be undone", || require!(image()? == before, "the edit is still there"))?;
        println!("{} ms later, kubectl finds the image is {before} again.", edited.elapsed().as_millis());
        self.show_events("DriftRepaired")?;

        heading("A changed value rolls the workload that uses it");
        let checksum = || self.field("deploy/web", r".spec.template.metadata.annotations.trel\.dev/config-checksum");
        let before = checksum()?;
        self.set_values(r#"{"greeting":"Good evening"}"#)?;
        let after = checksum()?;
        ensure!(before != after, "the pod template did not change");
        println!("The ConfigMap now says \"{}\".", self.field("configmap/web", ".data.GREETING")?);
        println!(
            "The pod template's trel.dev/config-checksum went from {before} to {after}, so its pods were replaced:"
        );
        self.show(&["-n", "shop", "get", "replicaset", "-l", "app=web"])?;

        heading("What leaves the render is pruned");
        self.set_values(r#"{"cache":false}"#)?;
        self.show_events("Pruned")?;
        ensure!(self.field("deploy/cache", ".metadata.name").is_err(), "the cache is still there");
        self.show(&["-n", "shop", "get", "trel,deploy,service"])
    }

    /// Returns the other clusters, which run for as long as they are kept.
    fn run_fleet(&self, trel: &Path) -> Result<Vec<ControlPlane>> {
        heading("Two more clusters join, with nothing installed in them");
        let mut others = Vec::new();
        for (name, stage) in [("eu", "canary"), ("us", "prod")] {
            let other = ControlPlane::start()?;
            let renamed = std::fs::read_to_string(other.kubeconfig())?.replace("\"e2e\"", &format!("\"{name}\""));
            let files = std::env::join_paths([self.0.kubeconfig(), self.0.folder.write(name, &renamed)?])?;
            show_trel(trel, &files, &format!("cluster add {name} --label fleet={stage} --apply -n shop"))?;
            others.push(other);
        }

        heading("One set rolls out to both, the canary first");
        self.show(&["apply", "-f", "examples/demo/fleet.yaml"])?;
        self.show(&["-n", "shop", "wait", "--for=condition=Ready", "--timeout=2m", "trelset/banner"])?;
        show_trel(trel, self.0.kubeconfig().as_os_str(), "status banner -n shop")?;
        for other in &others {
            println!(
                "A cluster now says \"{}\".",
                other.kubectl(&["get", "configmap/banner", "-o=jsonpath={.data.text}"])?
            );
        }
        Ok(others)
    }

    fn show(&self, arguments: &[&str]) -> Result<()> {
        let quoted = arguments.iter().map(|word| if word.contains('{') { format!("'{word}'") } else { (*word).into() });
        println!("$ kubectl {}", quoted.collect::<Vec<_>>().join(" "));
        print!("{}", self.0.kubectl(arguments)?);
        Ok(())
    }

    fn show_events(&self, reason: &str) -> Result<()> {
        let selector = format!("--field-selector=reason={reason}");
        let arguments = ["-n", "shop", "get", "events", &selector, "-o=custom-columns=REASON:reason,MESSAGE:message"];
        wait_for("an Event", || require!(self.0.kubectl(&arguments)?.contains(reason), "there is none"))?;
        self.show(&arguments)
    }

    fn field(&self, object: &str, path: &str) -> Result<String> {
        self.0.kubectl(&["-n", "shop", "get", object, &format!("-o=jsonpath={{{path}}}")])
    }

    fn set_values(&self, values: &str) -> Result<()> {
        let patch = format!(r#"{{"spec":{{"values":{values}}}}}"#);
        self.show(&["-n", "shop", "patch", "trel/shop", "--type=merge", "-p", &patch])?;
        self.until_ready()
    }

    fn until_ready(&self) -> Result<()> {
        self.show(&["-n", "shop", "wait", "--for=condition=Ready", "--timeout=2m", "trel/shop"])
    }
}
