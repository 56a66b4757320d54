//! What will exist although no object of the release names it in a field: Kubernetes, an operator or a pod makes it.

use std::collections::{HashMap, HashSet};

use super::rules::{Rules, Site};
use super::table::Trait;
use crate::engine::glob;
use crate::engine::object::Draft;
use crate::k8s::{ObjectId, Scope, Workload};
use crate::yaml::Node;

/// By kind and the start of the name: what Kubernetes itself provides, and subjects that are not objects.
const PROVIDED: [(&str, &[&str]); 8] = [
    ("ServiceAccount", &["default"]),
    (
        "ConfigMap",
        &["kube-root-ca.crt", "openshift-service-ca.crt", "extension-apiserver-authentication", "istio-ca-root-cert"],
    ),
    ("Service", &["kubernetes", "kube-dns"]),
    ("Role", &["extension-apiserver-authentication-reader", "system:*"]),
    ("ClusterRole", &["admin", "edit", "view", "cluster-admin", "system:*"]),
    ("PriorityClass", &["system-*"]),
    ("User", &["*"]),
    ("Group", &["*"]),
];

fn is_provided(site: &Site<'_>) -> bool {
    let names = PROVIDED.iter().filter(|(kind, _)| *kind == site.kind).flat_map(|(_, names)| *names);
    names
        .into_iter()
        .any(|name| name.strip_suffix('*').map_or(*name == site.name, |start| site.name.starts_with(start)))
}

/// By the group and kind of a custom resource: the kind and names of what its operator makes. `{}` is its own name.
const OPERATED: [(&str, &str, &str, &[&str]); 11] = [
    ("postgresql.cnpg.io", "Cluster", "Secret", &["{}-app", "{}-superuser", "{}-ca", "{}-server", "{}-replication"]),
    ("postgresql.cnpg.io", "Cluster", "Service", &["{}-rw", "{}-ro", "{}-r"]),
    ("acid.zalan.do", "postgresql", "Secret", &["*.{}.credentials*"]),
    ("postgres-operator.crunchydata.com", "PostgresCluster", "Secret", &["{}-pguser-*", "{}-cluster-cert"]),
    ("elasticsearch.k8s.elastic.co", "Elasticsearch", "Secret", &["{}-es-*"]),
    ("elasticsearch.k8s.elastic.co", "Elasticsearch", "Service", &["{}-es-*"]),
    ("rabbitmq.com", "RabbitmqCluster", "Secret", &["{}-default-user"]),
    ("serving.knative.dev", "Service", "Service", &["{}"]),
    (TRUST_MANAGER, "Bundle", "ConfigMap", &["{}"]),
    (TRUST_MANAGER, "Bundle", "Secret", &["{}"]),
    ("kafka.strimzi.io", "KafkaUser", "Secret", &["{}"]),
];

/// It writes into every namespace.
const TRUST_MANAGER: &str = "trust.cert-manager.io";

#[derive(Default)]
pub struct Made<'a> {
    /// Each StatefulSet with the name of a volume that one of its `volumeClaimTemplates` replaces.
    volumes: HashSet<(&'a ObjectId, &'a str)>,
    /// The namespaces and names of the templates' claims, without their last number.
    claims: HashSet<(&'a str, String)>,
    /// Patterns of names, by namespace and kind. No namespace is all of them.
    operated: HashMap<(&'a str, &'a str), Vec<String>>,
    /// The namespaces in which a Role allows creating Secrets.
    creators: HashSet<&'a str>,
    /// By namespace: the Secrets that such a Role singles out, and the arguments of Jobs.
    mentioned: HashSet<(&'a str, &'a str)>,
    /// The namespaces and names of the ExternalSecrets that give their Secret another name.
    retargeted: HashSet<(&'a str, &'a str)>,
}

impl<'a> Made<'a> {
    pub fn by(objects: &'a [Draft]) -> Self {
        let mut made = Self::default();
        for Draft { id, root } in objects {
            match (id.group.as_str(), id.kind.as_str()) {
                (_, "StatefulSet") => made.add_claims(id, root),
                ("rbac.authorization.k8s.io", "Role") => made.add_role(id, root),
                ("batch", "Job") => made.add_arguments(id, root),
                ("external-secrets.io", "ExternalSecret") => made.add_target(id, root),
                _ => made.add_operated(id, root),
            }
        }
        made
    }

    fn add_claims(&mut self, id: &'a ObjectId, root: &'a Node) {
        let templates = items(root, &["spec", "volumeClaimTemplates"]).iter();
        for name in templates.filter_map(|template| template.str_at(&["metadata", "name"])) {
            self.volumes.insert((id, name));
            self.claims.insert((&id.namespace, format!("{name}-{}-", id.name)));
        }
    }

    /// `create` cannot be limited to a name, so a pod that makes its own Secret has a second rule to read it.
    fn add_role(&mut self, id: &'a ObjectId, root: &'a Node) {
        let has = |rule, list, word| texts(rule, list).any(|own| own == word);
        let rules = items(root, &["rules"]).iter().filter(|rule| has(rule, "resources", "secrets"));
        if rules.clone().any(|rule| has(rule, "verbs", "create")) {
            self.creators.insert(&id.namespace);
            let names = rules.flat_map(|rule| texts(rule, "resourceNames"));
            self.mentioned.extend(names.map(|name| (id.namespace.as_str(), name)));
        }
    }

    /// A Job that issues a webhook's certificate is told `--secret-name=NAME`.
    fn add_arguments(&mut self, id: &'a ObjectId, root: &'a Node) {
        let Some(pod) = Workload::of(&id.group, &id.kind).and_then(|job| job.pod_spec(root)) else { return };
        let arguments = items(pod, &["containers"]).iter().flat_map(|container| texts(container, "args"));
        let values = arguments.filter_map(|argument| argument.rsplit('=').next());
        self.mentioned.extend(values.map(|value| (id.namespace.as_str(), value)));
    }

    fn add_target(&mut self, id: &'a ObjectId, root: &Node) {
        if has_another_target(id, root) {
            self.retargeted.insert((&id.namespace, &id.name));
        }
    }

    /// Whether a Secret of this name is what an ExternalSecret would make, had it not named another.
    pub fn is_retargeted(&self, namespace: &str, site: &Site<'_>) -> bool {
        site.kind == "Secret" && self.retargeted.contains(&(namespace, &site.name))
    }

    fn add_operated(&mut self, id: &'a ObjectId, root: &'a Node) {
        // Any of Crossplane's kinds can have it.
        if let Some(secret) = root.at(&["spec", "writeConnectionSecretToRef"]) {
            let namespace = secret.str_at(&["namespace"]).unwrap_or(&id.namespace);
            self.operated.entry((namespace, "Secret")).or_default().extend(secret.str_at(&["name"]).map(str::to_owned));
        }
        let namespace = if id.group == TRUST_MANAGER { "" } else { &id.namespace };
        for (_, _, kind, names) in OPERATED.iter().filter(|(group, kind, ..)| id.group == *group && id.kind == *kind) {
            let patterns = names.iter().map(|name| name.replace("{}", &id.name));
            self.operated.entry((namespace, kind)).or_default().extend(patterns);
        }
    }

    /// Whether what `from` names at this site, in this namespace, is among them.
    pub fn includes(&self, from: &ObjectId, site: &Site<'_>, namespace: &str) -> bool {
        let is_implied = match site.kind.as_str() {
            "PersistentVolumeClaim" => {
                let stem = site.name.trim_end_matches(|it: char| it.is_ascii_digit()).to_owned();
                self.volumes.contains(&(from, site.place.trim_start_matches('/')))
                    || self.claims.contains(&(namespace, stem))
            }
            "Secret" => self.creators.contains(namespace) && self.mentioned.contains(&(namespace, &site.name)),
            _ => false,
        };
        let mut patterns = [namespace, ""].into_iter().filter_map(|it| self.operated.get(&(it, &site.kind))).flatten();
        is_implied || is_provided(site) || patterns.any(|pattern| glob::matches(pattern, &site.name))
    }
}

fn has_another_target(id: &ObjectId, root: &Node) -> bool {
    id.kind == "ExternalSecret" && root.str_at(&["spec", "target", "name"]).is_some_and(|name| name != id.name)
}

/// What a custom resource makes under its own name, as a SealedSecret makes a Secret.
pub fn namesakes(rules: &Rules, id: &ObjectId, root: &Node) -> Vec<ObjectId> {
    if Scope::of_built_in(&id.group, &id.kind).is_some() || has_another_target(id, root) {
        return Vec::new();
    }
    let sites = rules.sites(id, root);
    let made = sites.iter().filter(|site| site.rule.has(Trait::Makes) && site.name == id.name);
    made.map(|site| ObjectId::new("", &site.kind, &id.namespace, &id.name)).collect()
}

fn items<'a>(node: &'a Node, keys: &[&str]) -> &'a [Node] {
    node.at(keys).map(|list| list.items()).unwrap_or_default()
}

fn texts<'a>(node: &'a Node, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    items(node, &[key]).iter().filter_map(|item| item.as_str())
}
