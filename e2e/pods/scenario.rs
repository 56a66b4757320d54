//! Follows the getting-started page, checks its promises, harms and replaces the operator, and opens the web page.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::control_plane::process::Process;
use crate::control_plane::{require, wait_for};
use crate::node::{ADDRESS, Node};
use crate::{REPOSITORY, images, shell};

const PAGE: &str = include_str!("../../docs/getting-started.md");

type Step = fn(&Node) -> Result<()>;

const STEPS: &[(&str, Step)] = &[
    ("helm installs the chart, and the operator runs as restricted pods", install),
    ("A changed value restarts the pod that uses it, and no other", change),
    ("A crashing revision is rolled back", crash),
    ("The image's git, ssh and helm work, and a standby takes a push", fetch),
    ("Killing the leader loses nothing", kill),
    ("An upgrade, an uninstall and a reinstall touch no workload", replace),
    ("The web page runs with no token of its own, and shows a real log", show),
];

pub fn run(node: &Node) -> Result<()> {
    for (title, step) in STEPS {
        println!("\n== {title}");
        let start = Instant::now();
        step(node).context(*title)?;
        println!("({} s)", start.elapsed().as_secs());
    }
    Ok(())
}

impl Node {
    fn follow(&self, heading: &str) -> Result<String> {
        let printed = self.run(&format!("IMAGE={}\n{}", images::TREL, shell::section(PAGE, heading)?))?;
        println!("{printed}");
        Ok(printed)
    }

    fn field(&self, namespace: &str, what: &str, path: &str) -> Result<String> {
        self.run(&format!("kubectl --namespace {namespace} get {what} --output 'jsonpath={path}'"))
    }

    /// Tells the running containers of an app from any before or after them.
    fn containers(&self, app: &str) -> Result<String> {
        let what = format!("pods --selector app={app} --field-selector status.phase=Running");
        let found = self.field("shop", &what, "{.items[*].status.containerStatuses[*].containerID}")?;
        require!(found.split_whitespace().count() == 1, "{app} has the containers `{found}`").map(|()| found)
    }

    fn until_web_prints(&self, greeting: &str) -> Result<String> {
        wait_for(greeting, || {
            let container = self.containers("web")?;
            let printed = self.run("kubectl --namespace shop logs deployment/web")?;
            require!(printed == greeting, "it prints {printed}").map(|()| container)
        })
    }

    /// The name of the pod that holds the Lease.
    fn leader(&self) -> Result<String> {
        let holder = self.field("trel-system", "lease/trel", "{.spec.holderIdentity}")?;
        Ok(holder.rsplit_once('_').context("nobody leads")?.0.to_owned())
    }

    /// How often the operator has written to a managed object.
    fn writes(&self) -> Result<usize> {
        let log = fs::read_to_string(self.plane.folder.join("audit.log"))?;
        let is_write = |event: &Value| {
            let is_read = ["get", "list"].iter().any(|verb| event["verb"] == *verb);
            event["impersonatedUser"].is_object() && !is_read && !event["requestURI"].to_string().contains("dryRun")
        };
        Ok(log.lines().filter_map(|line| line.parse().ok()).filter(is_write).count())
    }
}

fn install(node: &Node) -> Result<()> {
    node.run(&format!("cp -r '{REPOSITORY}/charts' .; kubectl apply -f '{REPOSITORY}/config/namespace.yaml'"))?;
    wait_for("the node", || node.run("kubectl wait --for=condition=Ready --timeout=0 node/node"))?;
    node.follow("Install")?;
    node.follow("Deploy")?;
    node.until_web_prints("Hello").map(drop)
}

fn change(node: &Node) -> Result<()> {
    let (web, worker) = (node.containers("web")?, node.containers("worker")?);
    node.follow("Change a value")?;
    ensure!(node.until_web_prints("Good evening")? != web, "web was not restarted");
    ensure!(node.containers("worker")? == worker, "the worker was restarted");
    node.follow("Edit by hand")?;
    node.until_web_prints("Good evening").map(drop)
}

fn crash(node: &Node) -> Result<()> {
    let web = node.containers("web")?;
    let printed = node.follow("Break it")?;
    ensure!(printed.contains("RolledBack") && printed.contains("Failed"), "the history does not show it");
    ensure!(node.until_web_prints("Good evening")? == web, "the good pod was replaced");
    let crashes = node.field("shop", "events --field-selector reason=BackOff", "{.items[*].involvedObject.name}")?;
    ensure!(crashes.starts_with("web-"), "no container crashed");
    node.run("kubectl apply --server-side --force-conflicts -f shop.yaml; trel reconcile --namespace shop shop")?;
    node.until_web_prints("Hello").map(drop)
}

fn fetch(node: &Node) -> Result<()> {
    let commit = |value: &str| {
        node.run(&format!(
            "mkdir -p chart/templates; cd chart; git init --quiet
             echo '{{apiVersion: v2, name: chart, version: 1.0.0}}' > Chart.yaml
             echo '{{apiVersion: v1, kind: ConfigMap, metadata: {{name: chart}}, data: {{key: {{{{ upper \"{value}\" }}}} }}}}' > templates/a.yaml
             git add .; git -c user.name=test -c user.email=test@example.com commit --quiet --message {value}"
        ))
    };
    let until_applied = |value| {
        wait_for(value, || require!(node.field("shop", "configmap/chart", "{.data.key}")? == value, "it is not there"))
    };
    commit("one")?;
    let folder = &node.plane.folder;
    let arguments = ["daemon", "--export-all", &format!("--base-path={}", folder.join("").display())];
    let _server = Process::start(Path::new("git"), arguments, &[], folder.join("git.log"))?;
    node.run(&format!(
        "kubectl --namespace shop create secret generic hook --from-literal token=shared
         kubectl apply -f - <<< '{{apiVersion: trel.dev/v1alpha1, kind: TemplateRelease, metadata: {{name: chart, namespace: shop}},
           spec: {{serviceAccountName: deployer, interval: 24h, webhook: {{secretName: hook}},
             sources: [{{name: chart, git: {{url: \"git://{ADDRESS}/chart\"}}}}]}}}}'"
    ))?;
    until_applied("ONE")?;

    commit("two")?;
    let leader = node.leader()?;
    let standby = node.field(
        "trel-system",
        &format!("pods --field-selector metadata.name!={leader}"),
        "{.items[0].status.podIP}",
    )?;
    let endpoints =
        node.field("trel-system", "endpointslices", "{.items[*].endpoints[*].addresses[0]} {.items[*].ports[*].port}")?;
    ensure!(
        [&*standby, "9292"].iter().all(|word| endpoints.split(' ').any(|it| it == *word)),
        "the Service has {endpoints}"
    );
    node.run(&format!(
        "curl --fail --silent --header 'X-Gitlab-Token: shared' --data '' http://{standby}:9292/hooks/shop"
    ))?;
    until_applied("TWO")?;
    node.run("kubectl --namespace shop delete trel/chart")?;

    // The API server is the one HTTPS server at hand. Its refusal shows that git got through TLS.
    let inside = node.run(&format!(
        "kubectl --namespace trel-system exec {leader} -- sh -c 'exec 2>&1; git --version; ssh -G {ADDRESS}; echo > /usr/bin/new
           GIT_SSL_CAINFO=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt git ls-remote https://{ADDRESS}/none
           read line < /etc/ssl/certs/ca-certificates.crt; echo $line'"
    ))?;
    for expected in ["git version 2.", "user trel", "Read-only file system", "error: 403", "BEGIN CERTIFICATE"] {
        ensure!(inside.contains(expected), "no `{expected}` in: {inside}");
    }
    Ok(())
}

fn kill(node: &Node) -> Result<()> {
    let (leader, worker) = (node.leader()?, node.containers("worker")?);
    let revision: u32 = node.field("shop", "trel/shop", "{.status.revision}")?.parse()?;
    let container =
        node.field("trel-system", &format!("pod/{leader}"), "{.status.containerStatuses[0].containerID}")?;
    let container = container.trim_start_matches("containerd://");
    let process =
        node.run(&format!("ctr --namespace k8s.io tasks ps {container} | awk 'NR > 1 {{print $1}}' | xargs"))?;
    // It is stopped in mid-rollout, so that it cannot hand over while its pod is taken away, as on a node that died.
    node.run(&format!(
        r#"kubectl --namespace shop patch trel/shop --type merge --patch '{{"spec": {{"values": {{"greeting": "Still here"}}}}}}'
           kubectl --namespace shop wait --for 'jsonpath={{.data.GREETING}}=Still here' configmap/web
           kill -STOP {process}
           kubectl --namespace trel-system get lease/trel --output jsonpath={{.spec.renewTime}} > renewed
           kubectl --namespace shop delete service/web
           kubectl --namespace trel-system delete pod/{leader} --force
           kill -KILL {process} || true"#
    ))?;
    node.run(
        "kubectl --namespace shop wait --for create --timeout 2m service/web; trel reconcile --namespace shop shop",
    )?;
    node.until_web_prints("Still here")?;
    let [renewed, taken] = [node.run("cat renewed")?, node.field("trel-system", "lease/trel", "{.spec.acquireTime}")?];
    let wait = humantime::parse_rfc3339(&taken)?.duration_since(humantime::parse_rfc3339(&renewed)?)?.as_secs();
    println!("{} took over {wait} s after the last renewal by {leader}", node.leader()?);
    ensure!(wait >= 15, "it did not wait for the Lease to run out");
    ensure!(node.leader()? != leader && node.containers("worker")? == worker, "the worker was restarted");
    let status = node.field("shop", "trel/shop", "{.status.revision} {.status.conditions[0].reason}")?;
    require!(status == format!("{} Healthy", revision + 1), "the release has {status}")
}

fn replace(node: &Node) -> Result<()> {
    let snapshot = || {
        let revision = node.field("shop", "trel/shop", "{.status.revision}")?;
        anyhow::Ok((node.containers("web")?, node.containers("worker")?, node.writes()?, revision))
    };
    let (before, leader) = (snapshot()?, node.leader()?);
    ensure!(before.2 > 0, "the audit log shows no writes at all");
    node.run(
        "sed -i 's/^    - trel$/&\\n    - upgraded/' charts/trel/files/templatereleases.yaml
         helm upgrade trel charts/trel --namespace trel-system --reuse-values --set log.level=debug --wait",
    )?;
    wait_for("a new pod to lead", || require!(node.leader()? != leader, "the old one does"))?;
    node.run("trel reconcile --namespace shop shop")?;
    let names = node.field("default", "crd/templatereleases.trel.dev", "{.spec.names.shortNames}")?;
    ensure!(names.contains("upgraded"), "the upgrade left the definition as it was");

    node.follow("Uninstall")?;
    wait_for("the operator to go", || {
        require!(node.field("trel-system", "pods", "{.items[*].kind}")?.is_empty(), "it runs")
    })?;
    node.follow("Install")?;
    node.run("trel reconcile --namespace shop shop")?;
    let (after, lost) =
        (snapshot()?, node.field("shop", "events --field-selector reason=StateLost", "{.items[*].message}")?);
    require!(after == before && lost.is_empty(), "{before:?} became {after:?}. {lost}")
}

fn show(node: &Node) -> Result<()> {
    node.run(
        "helm upgrade trel charts/trel --namespace trel-system --reuse-values --set ui.enabled=true --wait
         kubectl --namespace shop create serviceaccount viewer
         kubectl --namespace shop create rolebinding viewer --clusterrole view --serviceaccount shop:viewer
         kubectl --namespace shop create token viewer > token
         kubectl --namespace trel-system exec deploy/trel-ui -- \
           sh -c 'cd /var/run/secrets/kubernetes.io/serviceaccount && test -f ca.crt && test ! -e token'",
    )?;
    let page = "endpointslices --selector kubernetes.io/service-name=trel-ui";
    let pod = node.field("shop", "pods --selector app=web", "{.items[0].metadata.name}")?;
    for (path, expected) in [
        (format!("pods/shop/{pod}"), "Still here"),
        ("objects/Deployment.apps/shop/web?field=kind".to_owned(), "source app"),
    ] {
        wait_for(expected, || {
            let address = node.field("trel-system", page, "{.items[0].endpoints[0].addresses[0]}")?;
            let url = format!("http://{address}:8080/releases/shop/shop/{path}");
            let page = node.run(&format!("curl --silent --oauth2-bearer \"$(cat token)\" '{url}'"))?;
            require!(page.contains(expected), "{page}")
        })?;
    }
    Ok(())
}
