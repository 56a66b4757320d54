//! trel's own policies. Each looks at one container at a time.

use super::report::Complaint;
use crate::engine::object::Draft;
use crate::engine::workloads::Workloads;
use crate::k8s::Quantity;
use crate::yaml::{Diagnostic, Node, Path, Result, Segment};

/// The keys from the container to the field at fault, and what is wrong with it.
type Fault = (Vec<&'static str>, String);

pub struct Rule {
    name: &'static str,
    /// The list of strings that `with` must hold, if any.
    setting: Option<&'static str>,
    faults: fn(&Node, &Node) -> Vec<Fault>,
}

const RULES: [Rule; 6] = [
    Rule { name: "resources-set", setting: None, faults: resources_set },
    Rule { name: "cpu-limit-at-least-request", setting: None, faults: cpu_limit },
    Rule { name: "memory-limit-equals-request", setting: None, faults: memory_limit },
    Rule { name: "allowed-registries", setting: Some("registries"), faults: allowed_registries },
    Rule { name: "no-privileged", setting: None, faults: no_privileged },
    Rule { name: "pinned-image-tag", setting: None, faults: pinned_image_tag },
];

/// Tags that name whatever was pushed last.
const MOVING_TAGS: [&str; 1] = ["latest"];

pub fn names() -> Vec<&'static str> {
    RULES.iter().map(|rule| rule.name).collect()
}

pub fn find(name: &str, settings: &Node) -> Result<&'static Rule> {
    let rule = RULES.iter().find(|rule| rule.name == name).ok_or_else(|| {
        Diagnostic::error(format!("there is no built-in policy `{name}`"))
            .help(format!("there are {}", names().join(", ")))
            .suggest(name, names())
    })?;
    if let Some((key, _)) = settings.entries().find(|(key, _)| key.as_str() != rule.setting) {
        return Err(Diagnostic::error(format!("{name} has no setting `{key}`")).suggest(&key.to_string(), rule.setting));
    }
    let is_list = |key: &&str| {
        settings
            .get(key)
            .and_then(|list| list.as_seq())
            .is_some_and(|list| list.iter().all(|item| item.as_str().is_some()))
    };
    match rule.setting.filter(|key| !is_list(key)) {
        Some(key) => Err(Diagnostic::error(format!("{name} needs `with.{key}`, a list of strings"))),
        None => Ok(rule),
    }
}

impl Rule {
    pub fn check(&self, object: &Draft, workloads: &Workloads, settings: &Node) -> Vec<Complaint> {
        let Some((holder, pod)) =
            workloads.of(&object.id).and_then(|holder| Some((holder, holder.pod_spec(&object.root)?)))
        else {
            return Vec::new();
        };
        let mut violations = Vec::new();
        // An ephemeral container cannot have resources.
        let lists = ["initContainers", "containers", "ephemeralContainers"]
            .into_iter()
            .take(if self.name == RULES[0].name { 2 } else { 3 });
        for (list, containers) in lists.filter_map(|list| Some((list, pod.get(list)?))) {
            for (index, container) in containers.items().iter().enumerate() {
                for (keys, problem) in (self.faults)(container, settings) {
                    let named = container
                        .str_at(&["name"])
                        .map(|name| Segment::Where { key: "name".into(), value: name.into() });
                    let within = [Segment::Key(list.into()), named.unwrap_or(Segment::Index(index))].into_iter();
                    let path = holder
                        .path_to_spec()
                        .into_iter()
                        .chain(within)
                        .chain(keys.into_iter().map(|key| Segment::Key(key.into())));
                    violations.push((Path(path.collect()), problem));
                }
            }
        }
        violations
    }
}

fn amount(container: &Node, side: &str, resource: &str) -> Option<String> {
    container.at(&["resources", side, resource]).filter(|node| !node.is_null()).map(|node| node.to_string())
}

/// Kubernetes takes a limit as the request too, where there is none.
fn request(container: &Node, resource: &str) -> Option<String> {
    amount(container, "requests", resource).or_else(|| amount(container, "limits", resource))
}

/// A CPU limit is left to choice: it throttles, where a memory limit protects the node.
fn resources_set(container: &Node, _: &Node) -> Vec<Fault> {
    let wanted = [
        ("requests", "cpu", request(container, "cpu")),
        ("requests", "memory", request(container, "memory")),
        ("limits", "memory", amount(container, "limits", "memory")),
    ];
    let missing = wanted.into_iter().filter(|(.., found)| found.is_none());
    missing.map(|(side, resource, _)| (vec!["resources", side, resource], "it is not set".to_owned())).collect()
}

fn compare(
    container: &Node,
    resource: &'static str,
    holds: fn(&Quantity, &Quantity) -> bool,
    relation: &str,
) -> Vec<Fault> {
    let Some((limit, request)) = amount(container, "limits", resource).zip(request(container, resource)) else {
        return Vec::new();
    };
    let problem = match limit.parse().and_then(|parsed| Ok(holds(&parsed, &request.parse()?))) {
        Ok(true) => return Vec::new(),
        Ok(false) => format!("the limit {limit} must be {relation} the request {request}"),
        Err(error) => Diagnostic::message(&error).to_owned(),
    };
    vec![(vec!["resources", "limits", resource], problem)]
}

fn cpu_limit(container: &Node, _: &Node) -> Vec<Fault> {
    compare(container, "cpu", Quantity::ge, "at least")
}

fn memory_limit(container: &Node, _: &Node) -> Vec<Fault> {
    match (amount(container, "limits", "memory"), request(container, "memory")) {
        (None, Some(request)) => {
            vec![(vec!["resources", "limits", "memory"], format!("it is not set, and the request is {request}"))]
        }
        _ => compare(container, "memory", Quantity::eq, "equal to"),
    }
}

/// An image's name with its registry, as a container runtime reads it.
fn full_name(image: &str) -> String {
    match image.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => image.to_owned(),
        Some(_) => format!("docker.io/{image}"),
        None => format!("docker.io/library/{image}"),
    }
}

fn allowed_registries(container: &Node, settings: &Node) -> Vec<Fault> {
    let Some(image) = container.str_at(&["image"]) else { return Vec::new() };
    let allowed: Vec<_> =
        settings.get("registries").into_iter().flat_map(|list| list.items()).filter_map(|item| item.as_str()).collect();
    // Whole parts only, so that `example.com` does not let in `example.com.evil.test`.
    if allowed.iter().any(|prefix| full_name(image).starts_with(&format!("{}/", prefix.trim_end_matches('/')))) {
        return Vec::new();
    }
    vec![(vec!["image"], format!("{image} is not from an allowed registry ({})", allowed.join(", ")))]
}

fn no_privileged(container: &Node, _: &Node) -> Vec<Fault> {
    let keys = vec!["securityContext", "privileged"];
    let is_privileged = container.at(&keys).and_then(|flag| flag.as_bool()) == Some(true);
    is_privileged.then(|| (keys, "the container is privileged".to_owned())).into_iter().collect()
}

fn pinned_image_tag(container: &Node, _: &Node) -> Vec<Fault> {
    let Some(image) = container.str_at(&["image"]).filter(|image| !image.contains('@')) else { return Vec::new() };
    match image.rsplit('/').next().and_then(|last| last.split_once(':')) {
        Some((_, tag)) if !MOVING_TAGS.contains(&tag) => Vec::new(),
        _ => vec![(vec!["image"], format!("{image} needs a digest, or a tag other than latest"))],
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_schema_offers_exactly_the_rules_that_exist() {
        assert_eq!(super::names(), crate::engine::spec::BUILTIN_POLICIES);
    }
}
