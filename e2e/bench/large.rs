//! One release of 1,000 objects, beside kubectl and helm on the same objects.

use std::path::Path;
use std::process::Command;

use crate::fleet::{self, Readiness};
use crate::report::{median, row, seconds};
use crate::support::*;

const SERVICES: usize = 250;
const RUNS: usize = 5;

pub fn run() {
    let world = &World::alone();
    let (readiness, plane) = (Readiness::new(world), world.plane());
    let list = |name: &str| {
        json!({"apiVersion": "v1", "kind": "List", "items": fleet::objects(world, name, SERVICES)}).to_string()
    };
    let timed = |work: &dyn Fn()| {
        fleet::settle(world);
        seconds(work)
    };
    // They act as the same ServiceAccount as the release, so the server authorizes and audits the same.
    let path = "/api/v1/namespaces/$NS/serviceaccounts/deployer/token";
    let token = world.request(http::Method::POST, path, "application/json", &json!({"spec": {}})).unwrap();
    let kubeconfig =
        plane.write_kubeconfig("deployer", token["status"]["token"].as_str().unwrap(), &world.namespace).unwrap();
    let peer = |program: &Path, arguments: &[&str], input: &Path| {
        timed(&|| {
            let mut command = Command::new(program);
            command
                .args(arguments)
                .arg(input)
                .env("KUBECONFIG", &kubeconfig)
                .env("KUBECACHEDIR", plane.folder.join("cache"));
            let output = command.output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        })
    };
    let (mut ours, mut kubectl, mut helm) = (Vec::new(), Vec::new(), Vec::new());
    for run in 0..RUNS {
        ours.push(timed(&|| readiness.deploy(world, &[format!("trel{run}")], SERVICES, 0)));

        let file = plane.folder.write("all.json", &list(&format!("kubectl{run}"))).unwrap();
        kubectl.push(peer(&plane.binaries.kubectl, &["apply", "--server-side", "-f"], &file));

        std::fs::create_dir_all(plane.folder.join("chart/templates")).unwrap();
        plane.folder.write("chart/Chart.yaml", "{apiVersion: v2, name: services, version: 1.0.0}").unwrap();
        plane.folder.write("chart/templates/all.yaml", &list(&format!("helm{run}"))).unwrap();
        helm.push(peer(&plane.binaries.helm, &["install", &format!("helm{run}")], &plane.folder.join("chart")));
    }
    let (ours, kubectl, helm) = (median(&ours), median(&kubectl), median(&helm));
    let result =
        format!("{ours:.2} s; kubectl {kubectl:.2} s, helm {helm:.2} s; {:.2} times kubectl's time", ours / kubectl);
    row(
        "One release of 1,000 objects, from apply to Ready",
        result,
        "faster than `kubectl apply --server-side`",
        ours < kubectl,
    );

    fleet::settle(world);
    let mark = world.mark();
    let changes: Vec<_> =
        (1..=RUNS).map(|level| seconds(|| readiness.deploy(world, &["trel0".to_owned()], SERVICES, level))).collect();
    let (time, writes) = (median(&changes), world.writes(mark).len() as f64 / RUNS as f64);
    // The value is in one ConfigMap, which one Deployment reads.
    row(
        "One value changed in it",
        format!("{time:.2} s, {writes} objects written"),
        "under 1 s, 2 objects",
        time < 1.0 && writes == 2.0,
    );
}
