//! Reading and changing objects as the administrator. An object is written `Kind/name`, or `Kind/namespace/name`.

use anyhow::{Context, Result};
use http::{Method, Request, header};

use super::{Value, World, documents, json, require, until};
use crate::control_plane::RUNTIME;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// Kinds outside the core group.
const GROUPS: &[(&str, &[&str])] = &[
    ("apps/v1", &["Deployment", "ReplicaSet", "StatefulSet"]),
    ("autoscaling/v2", &["HorizontalPodAutoscaler"]),
    ("batch/v1", &["Job"]),
    ("coordination.k8s.io/v1", &["Lease"]),
    (RBAC, &["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"]),
    (
        ADMISSION,
        &[
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
        ],
    ),
    ("apiextensions.k8s.io/v1", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io/v1", &["APIService"]),
    ("trel.dev/v1alpha1", &["TemplateRelease", "TemplateReleaseSet"]),
    ("$NS.example.com/v1", &["Widget"]),
];

fn is_cluster_scoped(kind: &str) -> bool {
    kind.starts_with("Cluster")
        || kind.ends_with("WebhookConfiguration")
        || kind.starts_with("ValidatingAdmission")
        || ["APIService", "CustomResourceDefinition", "Namespace", "Node", "PersistentVolume"].contains(&kind)
}

impl World {
    pub fn request(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(self.text(path)).header(header::CONTENT_TYPE, content_type);
        Ok(RUNTIME.block_on(self.client.request_text(request.body(body)?))?.parse()?)
    }

    /// With an empty name, the path of the collection.
    pub fn path(&self, object: &str) -> String {
        let (kind, rest) = object.split_once('/').expect("Kind/name");
        let (namespace, name) = rest.split_once('/').unwrap_or(("$NS", rest));
        let group = GROUPS.iter().find(|(_, kinds)| kinds.contains(&kind));
        let root = group.map_or("/api/v1".to_owned(), |(api_version, _)| format!("/apis/{api_version}"));
        let scope = if is_cluster_scoped(kind) { String::new() } else { format!("/namespaces/{namespace}") };
        let plural = format!("{}s", kind.to_lowercase()).replace("policys", "policies");
        self.text(format!("{root}{scope}/{plural}/{name}").trim_end_matches('/'))
    }

    /// Applies YAML documents server-side.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        for object in documents(&self.text(yaml)) {
            self.try_apply(&object).unwrap();
        }
    }

    pub fn try_apply(&self, object: &Value) -> Result<Value> {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap());
        let path = self.path(&format!("{kind}/{}/{name}", object["metadata"]["namespace"].as_str().unwrap_or("$NS")));
        let path = format!("{path}?fieldManager=test&force=true&fieldValidation=Strict");
        self.request(Method::PATCH, &path, "application/apply-patch+yaml", object)
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Option<Value> {
        let read = || match self.request(Method::GET, &self.path(object), "application/json", &Value::Null) {
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404) => {
                Ok(None)
            }
            other => other.map(Some),
        };
        until(object, read)
    }

    pub fn list(&self, kind: &str) -> Vec<Value> {
        let mut list = self.get(&format!("{kind}/")).unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind).iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    pub fn exists(&self, object: &str) -> bool {
        self.get(object).is_some()
    }

    /// The value at a JSON pointer, which is null if the object lacks it. The object must exist.
    #[track_caller]
    pub fn field(&self, object: &str, pointer: &str) -> Value {
        let found = self.get(object).with_context(|| format!("{object} does not exist")).unwrap();
        found.pointer(pointer).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn uid(&self, object: &str) -> Value {
        self.field(object, "/metadata/uid")
    }

    /// A JSON merge patch under this field manager.
    #[track_caller]
    pub fn patch_as(&self, manager: &str, object: &str, patch: Value) {
        self.try_patch(manager, &self.path(object), &patch).unwrap();
    }

    pub fn try_patch(&self, manager: &str, path: &str, patch: &Value) -> Result<Value> {
        self.request(Method::PATCH, &format!("{path}?fieldManager={manager}"), "application/merge-patch+json", patch)
    }

    /// What `kubectl edit` would do.
    #[track_caller]
    pub fn edit(&self, object: &str, patch: Value) {
        self.patch_as("kubectl-edit", object, patch);
    }

    #[track_caller]
    pub fn annotate(&self, object: &str, name: &str, value: &str) {
        self.patch_as("kubectl-annotate", object, json!({"metadata": {"annotations": {name: value}}}));
    }

    pub fn try_delete(&self, object: &str) -> Result<Value> {
        self.request(
            Method::DELETE,
            &self.path(object),
            "application/json",
            &json!({"propagationPolicy": "Background"}),
        )
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.try_delete(object).unwrap();
    }

    #[track_caller]
    pub fn until_field(&self, object: &str, pointer: &str, wanted: impl Into<Value>) {
        let wanted = wanted.into();
        until(&format!("{object} to have {wanted} at {pointer}"), || {
            let found = self.get(object).context("it does not exist")?.pointer(pointer).cloned().unwrap_or_default();
            require!(found == wanted, "it has {found}")
        });
    }

    #[track_caller]
    pub fn until_exists(&self, object: &str) -> Value {
        until(object, || self.get(object).context("it does not exist"))
    }

    #[track_caller]
    pub fn until_gone(&self, object: &str) {
        until(&format!("{object} to be gone"), || self.get(object).map_or(Ok(()), |found| anyhow::bail!("{found}")));
    }

    /// Lets the stand-in start the slow pods with this `app` label, once there are some.
    #[track_caller]
    pub fn release_pods(&self, app: &str) {
        let is_held =
            |pod: &Value| pod["metadata"]["labels"]["app"] == app && pod["status"]["containerStatuses"].is_null();
        let held = until("a slow pod", || self.list("Pod").into_iter().find(is_held).context("there is none"));
        self.annotate(&format!("Pod/{}", held["metadata"]["name"].as_str().unwrap()), "stand-in/go", "");
    }
}
