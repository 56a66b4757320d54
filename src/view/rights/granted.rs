//! Whether a ServiceAccount may do something: by the roles among some objects, or as a cluster says.

use std::collections::HashMap;
use std::fmt;

use http::Method;
use serde_json::{Value, json};

use super::grants::RBAC;
use crate::connection::Scoped;
use crate::engine::Object;
use crate::k8s::{ObjectId, likely_plural};

pub struct Account<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Account<'_> {
    fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    fn groups(&self) -> [String; 3] {
        let own = format!("system:serviceaccounts:{}", self.namespace);
        ["system:authenticated".to_owned(), "system:serviceaccounts".to_owned(), own]
    }

    /// `None` if the caller may not ask.
    pub async fn may(&self, client: &Scoped, verb: &str, id: &ObjectId) -> Option<bool> {
        let served = client.discovery().resource_in_any_version(&id.group, &id.kind).await;
        let plural = served.map_or_else(|_| likely_plural(&id.kind), |resource| resource.plural);
        let attributes = json!({"verb": verb, "group": id.group, "resource": plural, "namespace": request_namespace(id), "name": id.name});
        let spec = json!({"user": self.user(), "groups": self.groups(), "resourceAttributes": attributes});
        let api = "/apis/authorization.k8s.io/v1";
        let mut paths = vec![format!("{api}/subjectaccessreviews")];
        // The admin of a namespace may ask only this way.
        if !id.namespace.is_empty() {
            paths.push(format!("{api}/namespaces/{}/localsubjectaccessreviews", id.namespace));
        }
        for path in paths {
            if let Ok(answer) = client.send_json::<Value>(Method::POST, &path, &json!({"spec": spec})).await {
                return answer["status"]["allowed"].as_bool();
            }
        }
        None
    }
}

impl fmt::Display for Account<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ServiceAccount {}/{}", self.namespace, self.name)
    }
}

/// The API server counts a request for a Namespace as one within it.
fn request_namespace(id: &ObjectId) -> &str {
    if id.group.is_empty() && id.kind == "Namespace" { &id.name } else { &id.namespace }
}

#[derive(Default)]
pub struct Roles {
    roles: HashMap<ObjectId, Value>,
    /// Each with its namespace, which is empty for the whole cluster.
    bindings: Vec<(String, Value)>,
}

impl Roles {
    pub fn among<'a>(objects: impl Iterator<Item = &'a Object>) -> Self {
        let mut found = Self::default();
        for Object { id, json, .. } in objects.filter(|object| object.id.group == RBAC) {
            found.add(id, json.parse().unwrap_or_default());
        }
        found
    }

    fn add(&mut self, id: &ObjectId, object: Value) {
        if id.kind.ends_with("Binding") {
            self.bindings.push((id.namespace.to_string(), object));
        } else {
            self.roles.insert(id.clone(), object);
        }
    }

    /// `None` if no binding names the account, whose rights must then be given elsewhere. A role that is not here, or
    /// that gathers its rules from others, is taken to allow everything where it is bound.
    pub fn allow(&self, account: &Account<'_>, verb: &str, id: &ObjectId) -> Option<bool> {
        let binds = |binding: &Value, is_it: &dyn Fn(&Value) -> bool| {
            binding["subjects"].as_array().is_some_and(|all| all.iter().any(is_it))
        };
        let mut is_named = false;
        for (namespace, binding) in &self.bindings {
            let is_account = |subject: &Value| {
                let home = subject["namespace"].as_str().unwrap_or(namespace);
                (subject["kind"] == "ServiceAccount" && subject["name"] == account.name && home == account.namespace)
                    || (subject["kind"] == "User" && subject["name"] == account.user())
            };
            let is_group =
                |it: &Value| it["kind"] == "Group" && account.groups().iter().any(|group| it["name"] == *group);
            is_named |= binds(binding, &is_account);
            let reaches = namespace.is_empty() || namespace == request_namespace(id);
            if reaches
                && (binds(binding, &is_account) || binds(binding, &is_group))
                && self.grants(namespace, binding, verb, id)
            {
                return Some(true);
            }
        }
        is_named.then_some(false)
    }

    fn grants(&self, namespace: &str, binding: &Value, verb: &str, id: &ObjectId) -> bool {
        let [kind, name] = ["kind", "name"].map(|field| binding["roleRef"][field].as_str().unwrap_or_default());
        let role = self.roles.get(&ObjectId::new(RBAC, kind, if kind == "Role" { namespace } else { "" }, name));
        let Some(role) = role.filter(|role| role["aggregationRule"].is_null()) else { return name != "view" };
        let plural = likely_plural(&id.kind);
        let allows = |rule: &Value| {
            let lists = |field: &str, wanted: &str| {
                rule[field].as_array().is_some_and(|all| all.iter().any(|it| it == wanted || it == "*"))
            };
            let has_names = rule["resourceNames"].as_array().is_some_and(|all| !all.is_empty());
            lists("verbs", verb)
                && lists("apiGroups", &id.group)
                && lists("resources", &plural)
                && (!has_names || lists("resourceNames", &id.name))
        };
        role["rules"].as_array().is_some_and(|rules| rules.iter().any(allows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binding_reaches_only_its_namespace_and_its_role_s_rules() {
        let mut roles = Roles::default();
        let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["patch"], "resourceNames": ["a"]});
        roles.add(&ObjectId::new(RBAC, "Role", "shop", "some"), json!({"rules": [rule]}));
        for (namespace, kind, role) in [("shop", "Role", "some"), ("open", "ClusterRole", "cluster-admin")] {
            let subject = json!({"kind": "ServiceAccount", "name": "deployer", "namespace": "shop"});
            let binding = json!({"subjects": [subject], "roleRef": {"kind": kind, "name": role}});
            roles.add(&ObjectId::new(RBAC, "RoleBinding", namespace, "b"), binding);
        }
        for (account, verb, kind, namespace, name, expected) in [
            ("deployer", "patch", "ConfigMap", "shop", "a", Some(true)),
            ("deployer", "patch", "ConfigMap", "shop", "b", Some(false)),
            ("deployer", "delete", "ConfigMap", "shop", "a", Some(false)),
            ("deployer", "patch", "Secret", "shop", "a", Some(false)),
            ("deployer", "delete", "Secret", "open", "a", Some(true)),
            ("deployer", "create", "PersistentVolume", "", "a", Some(false)),
            ("other", "patch", "ConfigMap", "shop", "a", None),
        ] {
            let account = Account { namespace: "shop", name: account };
            assert_eq!(
                roles.allow(&account, verb, &ObjectId::new("", kind, namespace, name)),
                expected,
                "{verb} {kind} {name}"
            );
        }
    }
}
