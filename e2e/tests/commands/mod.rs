//! The commands that talk to a cluster, run by a tenant who has rights in one namespace and no others.

mod charts;
mod diff;
mod operate;
mod rbac;
mod takeover;
mod tree;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use http::Method;

use crate::support::*;

const EVERYTHING: &str = r#"[{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]"#;

struct User<'a> {
    world: &'a World,
    kubeconfig: PathBuf,
}

impl<'a> User<'a> {
    fn tenant(world: &'a World) -> Self {
        Self::with(world, "tenant", "Role", EVERYTHING)
    }

    /// The rules must allow reading releases.
    fn with(world: &'a World, name: &str, role: &str, rules: &str) -> Self {
        let rbac = "rbac.authorization.k8s.io";
        world.apply(&format!(
            "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}}}}}
---
{{apiVersion: {rbac}/v1, kind: {role}, metadata: {{name: $NS-{name}}}, rules: {rules}}}
---
apiVersion: {rbac}/v1
kind: {role}Binding
metadata: {{name: $NS-{name}}}
roleRef: {{apiGroup: {rbac}, kind: {role}, name: $NS-{name}}}
subjects: [{{kind: ServiceAccount, name: {name}, namespace: $NS}}]"
        ));
        let reading =
            json!({"namespace": world.namespace, "verb": "get", "group": "trel.dev", "resource": "templatereleases"});
        world.until_allowed(&world.text(&format!("$NS:{name}")), reading, true);
        let path = format!("/api/v1/namespaces/$NS/serviceaccounts/{name}/token");
        let token = world.request(Method::POST, &path, "application/json", &json!({"spec": {}})).unwrap();
        let (file, token) = (world.text(&format!("$NS-{name}")), token["status"]["token"].as_str().unwrap());
        Self { world, kubeconfig: world.plane().write_kubeconfig(&file, token, &world.namespace).unwrap() }
    }

    /// Standard output and then standard error, with `$NS` for the namespace, after checking the exit code.
    #[track_caller]
    fn given(&self, input: &Value, arguments: &str, code: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trel"));
        command.args(self.world.text(arguments).split(' ')).env("KUBECONFIG", &self.kubeconfig);
        command.env("PATH", self.world.plane().binaries.search_path().unwrap());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A command that takes no input may have ended already.
        let _ = child.stdin.take().unwrap().write_all(input.to_string().as_bytes());
        let output = child.wait_with_output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{text}");
        regex::Regex::new(&format!(r"\b{}\b", self.world.namespace)).unwrap().replace_all(&text, "$$NS").into_owned()
    }

    #[track_caller]
    fn trel(&self, arguments: &str, code: i32) -> String {
        self.given(&Value::Null, arguments, code)
    }
}

/// The release `app`, as its file would hold it.
fn release(world: &World, documents: &[&str], mut spec: Value) -> Value {
    spec["sources"] = json!([{"name": "app", "inline": {"all.yaml": documents.join("\n---\n")}}]);
    world.release_object("app", spec)
}

fn reading(workload: &str, kind: &str, name: &str) -> String {
    with_container(workload, json!({"env": [{"name": "IT", "valueFrom": {kind: {"name": name, "key": "key"}}}]}))
}

#[track_caller]
fn assert_lacks(text: &str, parts: &[&str]) {
    assert!(!parts.iter().any(|part| text.contains(part)), "expected none of {parts:?} in: {text}");
}
