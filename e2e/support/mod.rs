//! What the tests are written in. Every wait is for a condition, and every failure panics.

pub mod audit;
pub mod browser;
pub mod clouds;
pub mod fleet;
pub mod git;
pub mod kubelet;
pub mod manifests;
mod objects;
mod panics;
pub mod proxy;
mod recording;
pub mod registry;
mod releases;
pub mod replica;
pub mod sets;
pub mod signing;
pub mod sigstore;
pub mod tools;
pub mod trial;
pub mod ui;
pub mod web;
pub mod webhook;

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, RwLock, RwLockReadGuard};

use anyhow::Result;
pub use anyhow::ensure;
use http::Method;
use kube::Client;
use serde::Deserialize;
pub use serde_json::{Value, json};

use crate::control_plane::process::Process;
pub(crate) use crate::control_plane::require;
use crate::control_plane::{ControlPlane, wait_for};
pub use manifests::*;

const ACCOUNTS: &str = include_str!("accounts.yaml");
const SHIPPED: &str = include_str!("../../config/operator/manifests.yaml");

static SHARED: LazyLock<Arc<RwLock<ControlPlane>>> = LazyLock::new(|| {
    // Written past the test runner's capture, so that it is always seen.
    let _ =
        writeln!(std::io::stderr(), "(a real control plane with no node: a stand-in reports pods as ready or failed)");
    start_control_plane()
});

fn start_control_plane() -> Arc<RwLock<ControlPlane>> {
    let plane = ControlPlane::start().unwrap();
    plane.kubectl(&["apply", "--server-side", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/crds")]).unwrap();
    let is_served = || {
        let kinds = plane.kubectl(&["get", "--raw", "/apis/trel.dev/v1alpha1"])?;
        require!(kinds.contains(r#""TemplateRelease""#) && kinds.contains(r#""TemplateReleaseSet""#), "{kinds}")
    };
    wait_for("the definitions", is_served).unwrap();
    Arc::new(RwLock::new(plane))
}

#[track_caller]
pub fn until<T>(what: &str, probe: impl FnMut() -> Result<T>) -> T {
    match wait_for(what, probe) {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected `{part}` in: {text}");
    }
}

pub fn documents(yaml: &str) -> Vec<Value> {
    let parse = |document| json!(serde_yaml::Value::deserialize(document).unwrap());
    serde_yaml::Deserializer::from_str(yaml).map(parse).filter(|object| !object.is_null()).collect()
}

/// The account and the rights that trel ships with, for one test's operator.
fn operator_rights() -> impl Iterator<Item = Value> {
    let shipped = documents(&SHIPPED.replace("trel-system", "$NS-operator"));
    shipped.into_iter().filter(|object| object["metadata"]["name"] == "trel").filter_map(|mut object| {
        match object["kind"].as_str()? {
            "ServiceAccount" | "Role" | "RoleBinding" => {}
            "ClusterRole" => object["metadata"]["name"] = "trel-under-test".into(),
            "ClusterRoleBinding" => {
                object["metadata"]["name"] = "$NS-operator".into();
                object["roleRef"]["name"] = "trel-under-test".into();
            }
            _ => return None,
        }
        Some(object)
    })
}

/// One test's part of a cluster. In any YAML that it is given, `$NS` stands for its namespace.
pub struct World {
    operator: Option<Process>,
    /// Further arguments for the operator's next start.
    pub arguments: Vec<String>,
    /// A folder whose programs come first for the operator's next start.
    pub programs: Option<PathBuf>,
    /// Further environment variables for the operator's next start.
    pub variables: Vec<(&'static str, String)>,
    /// The labels of the releases that the operator takes from its next start on.
    pub selector: &'static str,
    /// The program for the operator's next start.
    pub program: PathBuf,
    pub namespace: String,
    logs: panics::Logs,
    /// The operator's own.
    pub kubeconfig: PathBuf,
    client: Client,
    plane: Arc<RwLock<ControlPlane>>,
}

impl World {
    /// A namespace whose ServiceAccount `deployer` may do anything, and a running operator.
    pub fn new() -> Self {
        Self::with_arguments(&[])
    }

    pub fn with_arguments(arguments: &[&str]) -> Self {
        Self::in_plane(SHARED.clone(), arguments)
    }

    /// For a test that breaks things which others rely on.
    pub fn alone() -> Self {
        Self::in_plane(start_control_plane(), &[])
    }

    fn in_plane(plane: Arc<RwLock<ControlPlane>>, arguments: &[&str]) -> Self {
        let mut world = Self::prepare(plane, arguments);
        world.start_operator();
        world
    }

    fn prepare(plane: Arc<RwLock<ControlPlane>>, arguments: &[&str]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self::prepare_in(format!("t{}", COUNT.fetch_add(1, Ordering::Relaxed)), plane, arguments)
    }

    /// With a control plane of its own, and no operator yet.
    pub fn named(namespace: &str) -> Self {
        Self::prepare_in(namespace.to_owned(), start_control_plane(), &[])
    }

    fn prepare_in(namespace: String, plane: Arc<RwLock<ControlPlane>>, arguments: &[&str]) -> Self {
        let client = plane.read().unwrap().client().unwrap();
        let arguments = ["--allow-networks=127.0.0.0/8"].iter().chain(arguments).map(|it| it.to_string()).collect();
        let mut world = Self {
            operator: None,
            arguments,
            programs: None,
            variables: Vec::new(),
            selector: "test=$NS",
            program: env!("CARGO_BIN_EXE_trel").into(),
            namespace,
            logs: panics::Logs::default(),
            kubeconfig: PathBuf::new(),
            client,
            plane,
        };
        world.apply(ACCOUNTS);
        operator_rights().for_each(|object| world.apply(&object.to_string()));

        let home = world.operator_namespace();
        let path = format!("/api/v1/namespaces/{home}/serviceaccounts/trel/token");
        let token = world.request(Method::POST, &path, "application/json", &json!({"spec": {}})).unwrap();
        let kubeconfig =
            world.plane().write_kubeconfig(&home, token["status"]["token"].as_str().unwrap(), &home).unwrap();
        world.kubeconfig = kubeconfig;
        // Bindings take a moment to reach the authorizer, which sees them in the order in which they were made.
        world.until_allowed(
            &format!("{home}:trel"),
            json!({"namespace": home, "verb": "create", "resource": "secrets"}),
            true,
        );
        world.until_allowed(&format!("{home}:trel"), json!({"verb": "watch", "resource": "nodes"}), true);
        world
    }

    pub fn plane(&self) -> RwLockReadGuard<'_, ControlPlane> {
        self.plane.read().unwrap()
    }

    pub fn operator_namespace(&self) -> String {
        self.text("$NS-operator")
    }

    pub fn text(&self, template: &str) -> String {
        template.replace("$NS", &self.namespace)
    }

    pub fn start_operator(&mut self) {
        // Under the same name it takes the Lease at once, as a restarted container does.
        self.operator = Some(self.spawn_operator("operator", &[]));
    }

    fn spawn_operator(&self, name: &str, further: &[&str]) -> Process {
        let (selector, identity) = (self.text(&format!("--selector={}", self.selector)), format!("--identity={name}"));
        let arguments = ["operator", &selector, &identity].into_iter().chain(self.arguments.iter().map(String::as_str));
        let arguments = arguments.chain(further.iter().copied());
        let log = self.plane().folder.join(&self.text(&format!("$NS-{name}.log")));
        self.logs.add(&log);
        let path = self.plane().binaries.search_path().unwrap();
        let path = std::env::join_paths(self.programs.clone().into_iter().chain(std::env::split_paths(&path))).unwrap();
        let mut environment = vec![("KUBECONFIG", self.kubeconfig.as_os_str()), ("PATH", &path)];
        environment.extend(self.variables.iter().map(|(name, value)| (*name, value.as_ref())));
        Process::start(&self.program, arguments, &environment, log).unwrap()
    }

    /// With SIGKILL.
    pub fn kill_operator(&mut self) {
        self.operator = None;
    }

    pub fn restart_operator(&mut self) {
        self.kill_operator();
        self.start_operator();
    }

    pub fn operator_log(&self) -> String {
        self.operator.as_ref().map(|operator| operator.last_lines(usize::MAX)).unwrap_or_default()
    }

    /// Kills the API server, and returns once a new one is ready.
    pub fn restart_api_server(&self) {
        self.without_api_server(|| ());
    }

    pub fn without_api_server<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        self.plane.write().unwrap().api_server = None;
        let result = meanwhile();
        let mut plane = self.plane.write().unwrap();
        plane.api_server = Some(plane.start_api_server().unwrap());
        result
    }

    /// Runs kubectl in the test's namespace. Arguments are separated by single spaces.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        let arguments = self.text(&format!("--namespace=$NS {arguments}"));
        self.plane().kubectl(&arguments.split(' ').collect::<Vec<_>>()).unwrap()
    }

    /// Waits until RBAC gives this answer about a ServiceAccount, written as `namespace:name`.
    pub fn until_allowed(&self, account: &str, attributes: Value, is_allowed: bool) {
        let review =
            json!({"spec": {"user": format!("system:serviceaccount:{account}"), "resourceAttributes": attributes}});
        until("RBAC", || {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            let answer = self.request(Method::POST, path, "application/json", &review)?;
            require!(answer["status"]["allowed"] == is_allowed, "{answer}")
        });
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let panics = self.logs.panics();
        if std::thread::panicking() {
            println!(
                "the operator's log ends:\n{}",
                self.operator.as_ref().map(|log| log.last_lines(40)).unwrap_or_default()
            );
            // A second panic would abort all tests.
            println!("{panics}");
        } else {
            assert!(panics.is_empty(), "an operator panicked:\n{panics}");
        }
    }
}
