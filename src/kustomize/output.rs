//! The order of objects and of keys in which kustomize prints.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::fields::Fields;
use super::gvk::Gvk;
use super::resource::{Id, Resource};
use crate::yaml::{Document, Map, Node, Result, Value, Writer};

/// What others depend on comes first.
const FIRST: &[&str] = &[
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "ConfigMap",
    "Secret",
    "Endpoints",
    "Service",
    "LimitRange",
    "PriorityClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
const LAST: &[&str] = &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// A kind's place in the lists, and then its name as text.
type Rank = (isize, bool, String);

fn rank(Gvk { group, version, kind }: &Gvk, first: &[impl AsRef<str>], last: &[impl AsRef<str>]) -> Rank {
    let late = last.iter().rposition(|one| one.as_ref() == kind).map(|index| index as isize + 1);
    let early = first.iter().rposition(|one| one.as_ref() == kind).map(|index| index as isize - first.len() as isize);
    let is_core_namespace = kind == "Namespace" && group.is_empty();
    (late.or(early).unwrap_or(0), !is_core_namespace, [group, version, kind].map(|part| or_last(part)).join("_"))
}

/// What is empty sorts after everything else.
fn or_last(text: &str) -> &str {
    if text.is_empty() { "~" } else { text }
}

pub fn legacy_rank(gvk: &Gvk) -> Rank {
    rank(gvk, FIRST, LAST)
}

/// `options` are the kustomization's `sortOptions`.
pub fn sort(resources: &mut [Resource], options: Option<Fields<'_>>, keeps_order: bool) -> Result<()> {
    let mut lists = None;
    match options {
        None if keeps_order => return Ok(()),
        None => {}
        Some(options) => {
            match (options.only("order legacySortOptions")?.text("order")?.as_str(), options.get("legacySortOptions")) {
                ("fifo", None) => return Ok(()),
                ("fifo", Some(legacy)) => {
                    return Err(legacy.error("`legacySortOptions` needs `order: legacy`, not fifo"));
                }
                ("legacy", None) => {}
                ("legacy", Some(legacy)) => {
                    lists =
                        Some((legacy.only("orderFirst orderLast")?.texts("orderFirst")?, legacy.texts("orderLast")?));
                }
                _ => return Err(options.error("`sortOptions.order` must be fifo or legacy")),
            }
        }
    }
    resources.sort_by_cached_key(|Resource { id, .. }| {
        let rank = lists.as_ref().map_or_else(|| legacy_rank(&id.gvk), |(first, last)| rank(&id.gvk, first, last));
        (rank, format!("{}|{}", or_last(&id.namespace), id.name))
    });
    Ok(())
}

/// The bytes that `kustomize build` prints.
pub fn write(documents: &mut [Document]) -> String {
    let mut writer = Writer::folding();
    for document in documents {
        normalize(&mut document.root);
        writer.document(&document.root);
    }
    writer.finish()
}

/// The file of each document in an output folder. Namespaces are named only if there are several.
pub fn file_names(documents: &[Document]) -> Vec<String> {
    let ids: Vec<_> = documents.iter().map(|document| Id::of(&document.root)).collect();
    let namespaces: HashSet<_> = ids.iter().map(Id::effective_namespace).filter(|name| !name.is_empty()).collect();
    let file_name = |id: &Id| {
        let namespace = if namespaces.len() > 1 { id.effective_namespace() } else { "" };
        let parts = [namespace, &id.gvk.group, &id.gvk.version, &id.gvk.kind, &id.name];
        let name = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_");
        name.to_lowercase().replace('/', "_") + ".yaml"
    };
    ids.iter().map(file_name).collect()
}

/// Sorts keys, and makes numbers what they would be after a trip through JSON.
fn normalize(node: &mut Node) {
    match &node.value {
        Value::Float(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => {
            node.value = Value::Int(*number as i64);
        }
        Value::Seq(_) => node.as_seq_mut().into_iter().flatten().for_each(normalize),
        Value::Map(_) => {
            let map = node.make_map();
            map.values_mut().for_each(normalize);
            let in_order = |a: &Value, b: &Value| a.as_str().zip(b.as_str()).is_some_and(|(a, b)| precedes(a, b));
            if !map.keys().is_sorted_by(|a, b| in_order(a, b)) || map.keys().any(|key| key.as_str().is_none()) {
                let as_text = |key: Value| if key.as_str().is_some() { key } else { key.to_string().into() };
                let entries = std::mem::take(map).into_iter().map(|(key, value)| (as_text(key), value)).collect();
                *map = merge_sort(entries, &|a: &(Value, Node), b| in_order(&a.0, &b.0)).into_iter().collect::<Map>();
            }
        }
        _ => {}
    }
}

/// The standard sorts may panic on an order that is not total, and [`precedes`] is not.
fn merge_sort<T>(mut items: Vec<T>, precedes: &impl Fn(&T, &T) -> bool) -> Vec<T> {
    const FEW: usize = 12;
    if items.len() <= FEW {
        for index in 1..items.len() {
            let place = items[..index].iter().rposition(|item| !precedes(&items[index], item)).map_or(0, |at| at + 1);
            items[place..=index].rotate_right(1);
        }
        return items;
    }
    let mut merged = Vec::with_capacity(items.len());
    let mut right = merge_sort(items.split_off(items.len() / 2), precedes).into_iter().peekable();
    for left in merge_sort(items, precedes) {
        merged.extend(std::iter::from_fn(|| right.next_if(|item| precedes(item, &left))));
        merged.push(left);
    }
    merged.extend(right);
    merged
}

/// The order of keys: letters come after all else, and digits count as numbers, so `a9` precedes `a10`.
fn precedes(a: &str, b: &str) -> bool {
    let mut pairs = a.char_indices().zip(b.chars());
    let Some(((at, x), y)) = pairs.find(|((_, x), y)| x != y) else { return a.len() < b.len() };
    if x.is_alphabetic() || y.is_alphabetic() {
        return (x.is_alphabetic(), x) < (y.is_alphabetic(), y);
    }
    let start = a[..at].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let digits = |text: &'_ str| text[start..at + text[at..].bytes().take_while(u8::is_ascii_digit).count()].to_owned();
    let m = digits(a);
    let n = digits(b);
    let value = |digits: &str| (digits.trim_start_matches('0').len(), digits.trim_start_matches('0').to_owned());
    value(&m).cmp(&value(&n)).then(m.len().cmp(&n.len())).then(x.cmp(&y)) == Ordering::Less
}
