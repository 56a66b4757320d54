//! What keeps a pod from starting: a key that its config lacks, and a mount without a volume.

use std::collections::{HashMap, HashSet};

use crate::engine::object::{Draft, MAX_REPORTED};
use crate::engine::workloads::Workloads;
use crate::k8s::{ObjectId, POD_REFERENCES};
use crate::yaml::{Diagnostic, Node};

const DATA_FIELDS: [&str; 3] = ["data", "binaryData", "stringData"];

/// By kind, namespace and name.
type Configs<'a> = HashMap<(&'a str, &'a str, &'a str), &'a Draft>;

pub fn check(objects: &[Draft], workloads: &Workloads) -> Vec<Diagnostic> {
    let configs = objects.iter().filter(|object| has_all_its_keys(object));
    let mut configs: Configs<'_> = configs.map(|it| ((&*it.id.kind, &*it.id.namespace, &*it.id.name), it)).collect();
    // One of these may merge further keys into a Secret.
    for Draft { id, root } in objects.iter().filter(|object| object.id.kind == "ExternalSecret") {
        configs.remove(&("Secret", &id.namespace, root.str_at(&["spec", "target", "name"]).unwrap_or(&id.name)));
    }
    let mut warnings = Vec::new();
    for object in objects {
        let pod = workloads.of(&object.id).and_then(|holder| holder.pod_spec(&object.root));
        if let Some(pod) = pod.filter(|_| warnings.len() < MAX_REPORTED) {
            missing_keys(&object.id, pod, &configs, &mut warnings);
            missing_volumes(object, pod, &mut warnings);
        }
    }
    warnings
}

/// One without data is there to be filled by something else, and so is a ServiceAccount's token.
fn has_all_its_keys(config @ Draft { id, root }: &Draft) -> bool {
    id.group.is_empty()
        && ["ConfigMap", "Secret"].contains(&&*id.kind)
        && keys(config).next().is_some()
        && root.str_at(&["type"]) != Some("kubernetes.io/service-account-token")
}

fn keys(config: &Draft) -> impl Iterator<Item = String> {
    let data = DATA_FIELDS.into_iter().filter_map(|field| config.root.get(field));
    data.flat_map(|data| data.entries()).map(|(key, _)| key.to_string())
}

fn missing_keys(id: &ObjectId, pod: &Node, configs: &Configs<'_>, warnings: &mut Vec<Diagnostic>) {
    for reference in POD_REFERENCES.iter().filter(|_| !configs.is_empty()) {
        for holder in reference.holder.select(pod) {
            let name = holder.str_at(&[reference.field]).unwrap_or_default();
            let is_optional = holder.get("optional").and_then(|optional| optional.as_bool()) == Some(true);
            let Some(config) = configs.get(&(reference.kind, &id.namespace, name)).filter(|_| !is_optional) else {
                continue;
            };
            for node in reference.key_selectors(holder).iter().filter_map(|selector| selector.get("key")) {
                let Some(key) = node.as_str().filter(|_| warnings.len() < MAX_REPORTED) else { continue };
                if DATA_FIELDS.iter().all(|field| config.root.at(&[field, key]).is_none()) {
                    let warning = Diagnostic::warning(format!("{id} reads the key `{key}`, which {} lacks", config.id));
                    warnings.push(warning.at(&node.origin).suggest(key, keys(config)));
                }
            }
        }
    }
}

fn missing_volumes(Draft { id, root }: &Draft, pod: &Node, warnings: &mut Vec<Diagnostic>) {
    let claims = items(root.at(&["spec", "volumeClaimTemplates"])).filter_map(|it| it.str_at(&["metadata", "name"]));
    let volumes: Vec<_> = items(pod.get("volumes")).filter_map(|it| it.str_at(&["name"])).chain(claims).collect();
    let mut known: HashSet<_> = volumes.iter().copied().collect();
    let containers = ["initContainers", "containers"].into_iter().flat_map(|list| items(pod.get(list)));
    let mounts = containers.flat_map(|it| items(it.get("volumeMounts")).chain(items(it.get("volumeDevices"))));
    for node in mounts.filter_map(|mount| mount.get("name")) {
        if let Some(name) = node.as_str().filter(|name| warnings.len() < MAX_REPORTED && known.insert(name)) {
            let warning = Diagnostic::warning(format!("{id} mounts `{name}`, and has no such volume"));
            warnings.push(warning.at(&node.origin).help("add it to `volumes`").suggest(name, &volumes));
        }
    }
}

fn items(list: Option<&Node>) -> impl Iterator<Item = &Node> {
    list.into_iter().flat_map(|list| list.items())
}
