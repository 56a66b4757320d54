//! When a step changes a pod's labels, the selectors that matched it follow, unless the step changed those too.
//!
//! A selector must select the same pods afterwards. Where no selector could, that is an error.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};

use super::change::{Change, Ids};
use crate::engine::object::{Draft, fail_with};
use crate::engine::workloads::{PodHolder, Workloads};
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Map, Node, Origin, Path, Result, Value};

/// By group and kind, the paths of selectors of pods in the same namespace. A workload's own is not among them.
const SELECTORS: [(&str, &str, &str); 6] = [
    ("", "Service", "spec.selector"),
    ("policy", "PodDisruptionBudget", "spec.selector"),
    ("networking.k8s.io", "NetworkPolicy", "spec.podSelector"),
    ("networking.k8s.io", "NetworkPolicy", "spec.ingress[].from[].podSelector"),
    ("networking.k8s.io", "NetworkPolicy", "spec.egress[].to[].podSelector"),
    ("monitoring.coreos.com", "PodMonitor", "spec.selector"),
];

type Labels = BTreeMap<String, String>;

struct Pod<'a> {
    id: &'a ObjectId,
    old_namespace: &'a str,
    old: Labels,
    new: Labels,
    origin: Origin,
}

/// Pods by namespace and label, before and after the step.
#[derive(Default)]
struct Index<'p, 'a> {
    by_old: HashMap<(&'p str, &'p str, &'p str), Vec<&'p Pod<'a>>>,
    by_new: HashMap<(&'p str, &'p str, &'p str), Vec<&'p Pod<'a>>>,
    all: Vec<&'p Pod<'a>>,
}

fn labels_of(map: Option<&Node>) -> Labels {
    map.into_iter().flat_map(|map| map.entries()).map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn selectors() -> Result<Vec<(&'static str, &'static str, Path)>> {
    SELECTORS.iter().map(|(group, kind, path)| Ok((*group, *kind, path.parse()?))).collect()
}

fn pods_of<'a>(workloads: &Workloads, objects: &'a [Draft]) -> Vec<Pod<'a>> {
    let pod = |Draft { id, root }: &'a Draft| {
        let template = workloads.of(id)?.template(root)?;
        let labels = template.at(&["metadata", "labels"]);
        let origin = labels.unwrap_or(template).origin.clone();
        Some(Pod { id, old_namespace: &id.namespace, old: labels_of(labels), new: Labels::new(), origin })
    };
    objects.iter().filter_map(pod).collect()
}

/// A warning for each selector that misses the pods which it is meant for: a workload's own, or those of the workload
/// that a Service or a budget is named after. Any other may be meant for pods that the release does not hold.
pub fn missed_pods(workloads: &Workloads, objects: &[Draft]) -> Vec<Diagnostic> {
    let pods = pods_of(workloads, objects);
    let by_name: HashMap<_, _> = pods.iter().map(|pod| ((&pod.id.namespace, &pod.id.name), pod)).collect();
    let by_id: HashMap<_, _> = pods.iter().map(|pod| (pod.id, pod)).collect();
    let index = LazyCell::new(|| Index::new(pods.iter()));
    let warning = |Draft { id, root }: &Draft| {
        let selector = root.at(&["spec", "selector"]).filter(|selector| selector.as_map().is_some())?;
        let is_other = SELECTORS[..2].iter().any(|(group, kind, _)| (*group, *kind) == (&id.group, &id.kind));
        let pod = if is_other { by_name.get(&(&id.namespace, &id.name)) } else { by_id.get(id) }?;
        let mut missing = required_labels(selector);
        missing.retain(|key, value| pod.old.get(key) != Some(value) && !is_set_on_pods(key, pod));
        let (key, value) = missing.pop_first()?;
        if is_other && !index.matching(selector, &id.namespace).is_empty() {
            return None;
        }
        let found = pod.old.get(&key).map_or(format!("no `{key}`"), |own| format!("`{key}: {own}`"));
        let whose = if is_other { format!("the pods of {}", pod.id) } else { "its own pods".to_owned() };
        let warning = Diagnostic::warning(format!("the selector of {id} misses {whose}")).at(&selector.origin);
        Some(
            warning
                .related(&pod.origin, "their labels")
                .help(format!("it needs `{key}: {value}`, and they have {found}")),
        )
    };
    objects.iter().filter_map(warning).collect()
}

/// Whether a controller may add the label to running pods. A program often marks its leader among a StatefulSet's.
fn is_set_on_pods(key: &str, pod: &Pod<'_>) -> bool {
    let is_of_controller =
        ["pod-template-hash", "job-name", "controller-uid", "deploymentconfig"].iter().any(|end| key.ends_with(end));
    !pod.old.contains_key(key) && (is_of_controller || (pod.id.kind == "StatefulSet" && !pod.old.is_empty()))
}

/// Each object that selects pods, with each workload whose pods it selects.
pub fn selections<'a>(workloads: &Workloads, objects: &'a [Draft]) -> Result<Vec<(&'a ObjectId, &'a ObjectId)>> {
    let pods = pods_of(workloads, objects);
    let selectors = selectors()?;
    let index = Index::new(pods.iter());
    let mut found = Vec::new();
    for Draft { id, root } in objects {
        for (.., path) in selectors.iter().filter(|(group, kind, _)| (*group, *kind) == (&id.group, &id.kind)) {
            for_each_local(path, &mut root.clone(), &mut |selector| {
                found.extend(index.matching(selector, &id.namespace).into_iter().map(|pod| (id, pod.id)));
            });
        }
    }
    Ok(found)
}

/// Returns a warning for each workload whose own selector changed.
pub fn follow(workloads: &Workloads, change: &mut Change, ids: &[Ids]) -> Result<Vec<Diagnostic>> {
    if !ids.iter().flat_map(|ids| &ids.new).any(|id| workloads.is_advisory(id)) {
        return follow_pods(&|id| workloads.of(id), change, ids);
    }
    let untouched = change.after.clone();
    follow_pods(&|id| workloads.of(id), change, ids).or_else(|error| {
        change.after = untouched;
        let warnings = follow_pods(&|id| workloads.of(id).filter(|holder| !holder.is_advisory), change, ids)?;
        Ok(warnings.into_iter().chain([error.into_warning()]).collect())
    })
}

fn follow_pods<'w>(
    holder_of: &dyn Fn(&ObjectId) -> Option<&'w PodHolder>,
    change: &mut Change,
    ids: &[Ids],
) -> Result<Vec<Diagnostic>> {
    let templates = |index: usize| {
        let document = &change.after[index];
        let Ids { old, new } = &ids[index];
        let holder = holder_of(new.as_ref()?)?;
        let [before, after] =
            [change.before(document)?, &document.root].map(|root| holder.template(root)?.at(&["metadata", "labels"]));
        Some((old.as_ref()?, new.as_ref()?, before, after))
    };
    if (0..ids.len()).filter_map(templates).all(|(_, _, before, after)| before == after) {
        return Ok(Vec::new());
    }
    let pod = |index| {
        let (old, id, before, after) = templates(index)?;
        let origin = after.map(|labels| labels.origin.clone()).unwrap_or_default();
        Some(Pod { id, old_namespace: &old.namespace, old: labels_of(before), new: labels_of(after), origin })
    };
    let pods: Vec<_> = (0..ids.len()).map(pod).collect();
    let index = Index::new(pods.iter().flatten());
    let selectors = selectors()?;
    let own_selector: Path = "spec.selector".parse()?;

    let mut warnings = Vec::new();
    let mut errors = Vec::new();
    for (position, Ids { old, new }) in ids.iter().enumerate() {
        let (Some(old), Some(id)) = (old, new) else { continue };
        let Some(before) = change.before(&change.after[position]).cloned() else { continue };
        let own = pods[position].as_ref();
        let paths =
            selectors.iter().filter(|(group, kind, _)| (*group, *kind) == (&id.group, &id.kind)).map(|(.., path)| path);
        for path in paths.chain(own.map(|_| &own_selector)) {
            let earlier = path.select(&before);
            for_each_local(path, &mut change.after[position].root, &mut |selector| {
                if !earlier.contains(&&*selector) {
                    return;
                }
                let matched = own.map_or_else(|| index.matching(selector, &old.namespace), |own| vec![own]);
                match retarget(selector, &matched, own.is_none().then_some((&index, id.namespace.as_str()))) {
                    Ok(true)
                        if own.is_some() && !["ReplicationController", "DeploymentConfig"].contains(&&*id.kind) =>
                    {
                        warnings.push(immutable(id, selector))
                    }
                    Ok(_) => {}
                    Err(error) => errors.push(error.context(format_args!("the selector of {id}")).at(&selector.origin)),
                }
            });
        }
    }
    fail_with(errors).map(|()| warnings)
}

fn immutable(id: &ObjectId, selector: &Node) -> Diagnostic {
    Diagnostic::warning(format!("the selector of {id} follows its pods' new labels, and a selector is immutable"))
        .at(&selector.origin)
        .help("if the object exists with the old one, it must be replaced: annotate it trel.dev/recreate: allow")
}

/// Leaves out a NetworkPolicy's peer that has a `namespaceSelector`, since its pods are elsewhere.
fn for_each_local(path: &Path, root: &mut Node, visit: &mut dyn FnMut(&mut Node)) {
    let Some((last, parents)) = path.0.split_last() else { return };
    Path(parents.to_vec()).for_each_mut(root, &mut |holder| {
        if !(parents.len() > 1 && holder.get("namespaceSelector").is_some()) {
            Path(vec![last.clone()]).for_each_mut(holder, visit);
        }
    });
}

/// A Service's selector is a plain map of labels.
fn is_structured(selector: &Node) -> bool {
    ["matchLabels", "matchExpressions"]
        .iter()
        .any(|field| selector.get(field).is_some_and(|value| value.as_str().is_none()))
}

fn required_labels(selector: &Node) -> Labels {
    labels_of(if is_structured(selector) { selector.get("matchLabels") } else { Some(selector) })
}

fn selects(selector: &Node, labels: &Labels) -> bool {
    let expressions = selector.get("matchExpressions").into_iter().flat_map(|list| list.items());
    let holds = |expression: &Node| {
        let found = labels.get(expression.str_at(&["key"]).unwrap_or_default());
        let is_listed = || {
            expression
                .get("values")
                .zip(found)
                .is_some_and(|(values, found)| values.items().iter().any(|value| value.to_string() == *found))
        };
        match expression.str_at(&["operator"]) {
            Some("In") => is_listed(),
            Some("NotIn") => !is_listed(),
            Some("Exists") => found.is_some(),
            _ => found.is_none(),
        }
    };
    required_labels(selector).iter().all(|(key, value)| labels.get(key) == Some(value))
        && expressions.into_iter().all(holds)
}

impl<'p, 'a> Index<'p, 'a> {
    fn new(pods: impl Iterator<Item = &'p Pod<'a>>) -> Self {
        let mut index = Self::default();
        for pod in pods {
            for (key, value) in &pod.old {
                index.by_old.entry((pod.old_namespace, key, value)).or_default().push(pod);
            }
            for (key, value) in &pod.new {
                index.by_new.entry((&pod.id.namespace, key, value)).or_default().push(pod);
            }
            index.all.push(pod);
        }
        index
    }

    /// The pods that may have all of the selector's labels: those with its rarest one.
    fn candidates(&self, selector: &Node, namespace: &str, is_new: bool) -> Vec<&'p Pod<'a>> {
        let by_label = if is_new { &self.by_new } else { &self.by_old };
        let required = required_labels(selector);
        let lists =
            required.iter().map(|(key, value)| by_label.get(&(namespace, key, value)).map_or(&[][..], Vec::as_slice));
        match lists.min_by_key(|list| list.len()) {
            Some(list) => list.to_vec(),
            // An empty selector selects whatever the labels are.
            None if selector.get("matchExpressions").is_none() => Vec::new(),
            None => self.all.iter().copied().filter(|pod| pod.old_namespace == namespace).collect(),
        }
    }

    fn matching(&self, selector: &Node, namespace: &str) -> Vec<&'p Pod<'a>> {
        let mut pods = self.candidates(selector, namespace, false);
        pods.retain(|pod| selects(selector, &pod.old));
        pods
    }
}

/// Makes the selector select `matched` again, and returns whether that took a change.
fn retarget(selector: &mut Node, matched: &[&Pod<'_>], others: Option<(&Index<'_, '_>, &str)>) -> Result<bool> {
    let Some(lost) = matched.iter().find(|pod| selects(selector, &pod.old) && !selects(selector, &pod.new)) else {
        return Ok(false);
    };
    let refuse = |cause: String| {
        Diagnostic::error(cause)
            .related(&lost.origin, format!("the labels of {}", lost.id))
            .help("change the selector in the same overlay")
    };
    // A label keeps its key, or else its value under a key that is new.
    let successor = |key: &String, value: &String| {
        let renamed = || lost.new.iter().find(|(own, own_value)| *own_value == value && !lost.old.contains_key(*own));
        lost.new
            .get_key_value(key)
            .or_else(renamed)
            .ok_or_else(|| refuse(format!("it needs the label `{key}`, which {} has lost", lost.id)))
    };
    let mut labels = Map::new();
    for (key, value) in &required_labels(selector) {
        let (key, value) = successor(key, value)?;
        labels.insert(key.as_str().into(), Node::new(value.as_str(), &selector.origin));
    }
    let mut updated = selector.clone();
    (if is_structured(selector) { updated.entry("matchLabels", &selector.origin) } else { &mut updated }).value =
        Value::from(labels);
    if let Some(missed) = matched.iter().find(|pod| !selects(&updated, &pod.new)) {
        return Err(refuse(match missed.id == lost.id {
            true => format!("its matchExpressions no longer select {}", lost.id),
            false => format!("it selects both {} and {}, whose labels no longer agree", lost.id, missed.id),
        }));
    }
    let candidates = others.map(|(index, namespace)| index.candidates(&updated, namespace, true)).unwrap_or_default();
    if let Some(gained) = candidates.iter().find(|pod| selects(&updated, &pod.new) && !selects(selector, &pod.old)) {
        return Err(refuse(format!("if it followed {} it would select {} too", lost.id, gained.id)));
    }
    *selector = updated;
    Ok(true)
}
