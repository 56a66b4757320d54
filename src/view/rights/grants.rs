//! Collects rights, and writes them as few rules.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::k8s::ObjectId;

pub const RBAC: &str = "rbac.authorization.k8s.io";

type Verbs = BTreeSet<&'static str>;

/// By namespace. The empty one is the whole cluster.
#[derive(Default)]
pub struct Grants(BTreeMap<String, Role>);

#[derive(Default)]
struct Role {
    /// By group, resource and name, which is empty for all names.
    verbs: BTreeMap<(String, String, String), Verbs>,
    /// By their JSON.
    copied: IndexMap<String, Value>,
}

impl Grants {
    pub fn allow(&mut self, id: &ObjectId, plural: &str, verbs: &[&'static str]) {
        let role = self.0.entry(id.namespace.to_string()).or_default();
        role.verbs.entry((id.group.to_string(), plural.to_owned(), id.name.to_string())).or_default().extend(verbs);
    }

    pub fn copy(&mut self, namespace: &str, rule: &Value) {
        self.0.entry(namespace.to_owned()).or_default().copied.insert(rule.to_string(), rule.clone());
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|namespace| !namespace.is_empty())
    }

    /// Whether a resource of the core group is granted under every name, in every namespace.
    pub fn covers_all(&self, plural: &str) -> bool {
        let verbs = self.0.get("").and_then(|role| role.verbs.get(&(String::new(), plural.to_owned(), String::new())));
        verbs.is_some_and(|verbs| verbs.contains("get") || verbs.contains("list"))
    }

    /// A role and a binding for each namespace, and for the cluster.
    pub fn objects(&self, name: &str, home: &str, account: &str) -> Vec<Value> {
        let pair = |(namespace, role): (&String, &Role)| {
            let (kind, metadata) = match namespace.as_str() {
                "" => ("ClusterRole", json!({"name": name})),
                _ => ("Role", json!({"name": name, "namespace": namespace})),
            };
            let binding = json!({
                "apiVersion": format!("{RBAC}/v1"),
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": home}],
            });
            [
                json!({"apiVersion": binding["apiVersion"], "kind": kind, "metadata": metadata, "rules": role.rules()}),
                binding,
            ]
        };
        self.0.iter().flat_map(pair).collect()
    }
}

impl Role {
    fn rules(&self) -> Vec<Value> {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for ((group, plural, name), verbs) in &self.verbs {
            let for_all = self.verbs.get(&(group.clone(), plural.clone(), String::new())).filter(|_| !name.is_empty());
            let verbs: Verbs = for_all.map_or_else(|| verbs.clone(), |for_all| verbs - for_all);
            if !verbs.is_empty() {
                names
                    .entry((group, plural, verbs, name.is_empty()))
                    .or_default()
                    .extend((!name.is_empty()).then_some(name));
            }
        }
        let mut resources = BTreeMap::<_, Vec<_>>::new();
        for ((group, plural, verbs, _), names) in names {
            resources.entry((group, names, verbs)).or_default().push(plural);
        }
        let rules = resources.into_iter().map(|((group, names, verbs), resources)| match names.is_empty() {
            true => json!({"apiGroups": [group], "resources": resources, "verbs": verbs}),
            false => json!({"apiGroups": [group], "resources": resources, "resourceNames": names, "verbs": verbs}),
        });
        rules.chain(self.copied.values().cloned()).collect()
    }
}
