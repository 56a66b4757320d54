//! When a step renames an object, the references to it follow.

use std::collections::{HashMap, HashSet};

use super::object::written_id;
use crate::k8s::{ObjectId, POD_REFERENCES, Scope, Workload};
use crate::yaml::{Diagnostic, Document, Identity, Node, Origin, Result, Segment};

/// Documents before and after something changed them. An identity in both is one object.
pub struct Step {
    before: Vec<Document>,
    pub after: Vec<Document>,
}

impl Step {
    /// Drops empty documents, and replaces each `kind: List` by its items.
    pub fn new(before: Vec<Document>, after: Vec<Document>) -> Self {
        let mut identities = HashMap::new();
        Self { before: flatten(before, &mut identities), after: flatten(after, &mut identities) }
    }
}

/// An item is known by its list, the list's length and its place, so it keeps its identity while the list its shape.
fn flatten(documents: Vec<Document>, identities: &mut HashMap<(Identity, usize, usize), Identity>) -> Vec<Document> {
    let mut flat = Vec::with_capacity(documents.len());
    for document in documents.into_iter().filter(|document| !document.root.is_blank()) {
        let Some(items) = crate::k8s::list_items(&document.root) else {
            flat.push(document);
            continue;
        };
        let items = items.iter().enumerate().map(|(index, item)| Document {
            identity: *identities.entry((document.identity, items.len(), index)).or_insert_with(Identity::fresh),
            root: item.clone(),
        });
        flat.extend(flatten(items.collect(), identities));
    }
    flat
}

/// An object that bore some id before, and its id now.
struct Successor {
    step: usize,
    id: ObjectId,
    origin: Origin,
}

struct Renames {
    by_old_id: HashMap<ObjectId, Vec<Successor>>,
    current: HashSet<ObjectId>,
}

/// Updates references after steps that ran side by side, one for each source.
pub fn follow(steps: &mut [Step], target_namespace: &str) -> Result<()> {
    let id_of = |document: &Document| {
        let id = written_id(&document.root).ok()?;
        Some(match Scope::of_built_in(&id.group, &id.kind) {
            Some(Scope::Cluster) => ObjectId { namespace: String::new(), ..id },
            _ if id.namespace.is_empty() => ObjectId { namespace: target_namespace.to_owned(), ..id },
            _ => id,
        })
    };
    let Some(renames) = Renames::find(steps, &id_of) else { return Ok(()) };
    let mut errors = Vec::new();
    for (index, Step { before, after }) in steps.iter_mut().enumerate() {
        let earlier: HashMap<_, _> = before.iter().map(|document| (document.identity, document)).collect();
        for document in after {
            let Some(id) = id_of(document) else { continue };
            let Some(workload) = Workload::of(&id.group, &id.kind) else { continue };
            let earlier = earlier.get(&document.identity);
            let referrer = Referrer {
                step: index,
                old_namespace: earlier.and_then(|earlier| id_of(earlier)).unwrap_or_else(|| id.clone()).namespace,
                old_pod: earlier.and_then(|earlier| workload.pod_spec(&earlier.root)),
                id,
            };
            if let Some(pod) = workload.template_mut(&mut document.root).and_then(|template| template.get_mut("spec")) {
                renames.update(&referrer, pod, &mut errors);
            }
        }
    }
    super::object::fail_with(errors)
}

struct Referrer<'a> {
    step: usize,
    id: ObjectId,
    old_namespace: String,
    old_pod: Option<&'a Node>,
}

impl Renames {
    /// `None` if nothing was renamed.
    fn find(steps: &[Step], id_of: &dyn Fn(&Document) -> Option<ObjectId>) -> Option<Self> {
        let (mut by_old_id, mut current, mut any) = (HashMap::<_, Vec<_>>::new(), HashSet::new(), false);
        for (step, Step { before, after }) in steps.iter().enumerate() {
            let mut old_ids: HashMap<_, _> = before.iter().map(|old| (old.identity, id_of(old))).collect();
            for document in after {
                let Some(id) = id_of(document) else { continue };
                if let Some(old) = old_ids.remove(&document.identity).flatten().filter(|old| old.kind == id.kind) {
                    any |= old.name != id.name;
                    let successor = Successor { step, id: id.clone(), origin: document.root.origin.clone() };
                    by_old_id.entry(old).or_default().push(successor);
                }
                current.insert(id);
            }
        }
        any.then_some(Self { by_old_id, current })
    }

    fn update(&self, referrer: &Referrer<'_>, pod: &mut Node, errors: &mut Vec<Diagnostic>) {
        for reference in POD_REFERENCES.iter() {
            let is_cluster_scoped = Scope::of_built_in(reference.group, reference.kind) == Some(Scope::Cluster);
            let mut written = Written::default();
            if let Some(old_pod) = referrer.old_pod {
                names(&reference.holder.0, reference.field, &mut old_pod.clone(), "", &mut |place, name| {
                    written.add(place, name.to_string());
                });
            }
            names(&reference.holder.0, reference.field, pod, "", &mut |place, node| {
                let name = node.to_string();
                let namespace = if is_cluster_scoped { String::new() } else { referrer.id.namespace.clone() };
                let target = ObjectId { group: reference.group.into(), kind: reference.kind.into(), namespace, name };
                // A reference that the step added was written with one of the two names in mind.
                let follows = written.was_kept(place, &target.name).unwrap_or_else(|| !self.current.contains(&target));
                match if follows { self.successor(referrer, target) } else { Ok(None) } {
                    Ok(Some(id)) => node.value = id.name.as_str().into(),
                    Ok(None) => {}
                    Err(error) => errors.push(error.at(&node.origin)),
                }
            });
        }
    }

    /// What became of the object that the referrer knew by this name. Its own source's comes before any other's.
    fn successor(&self, referrer: &Referrer<'_>, target: ObjectId) -> Result<Option<&ObjectId>> {
        let old_namespace = if target.namespace.is_empty() { "" } else { &referrer.old_namespace };
        let old = ObjectId { namespace: old_namespace.to_owned(), ..target };
        let mut candidates: Vec<_> = self.by_old_id.get(&old).into_iter().flatten().collect();
        // A pod cannot reach into another namespace.
        candidates.retain(|candidate| candidate.id.namespace == target.namespace);
        if candidates.iter().any(|candidate| candidate.step == referrer.step) {
            candidates.retain(|candidate| candidate.step == referrer.step);
        }
        match candidates[..] {
            [only] => Ok(Some(&only.id)),
            [one, other, ..] if candidates.iter().all(|candidate| candidate.id.name != old.name) => {
                Err(Diagnostic::error(format!("{} refers to {old}, a name that several objects had", referrer.id))
                    .related(&one.origin, format!("now {}", one.id))
                    .related(&other.origin, format!("now {}", other.id))
                    .help("refer to one of them by its new name"))
            }
            _ => Ok(None),
        }
    }
}

/// The names that one kind of reference held before a step, and where.
#[derive(Default)]
struct Written {
    by_place: HashMap<String, HashSet<String>>,
    names: HashSet<String>,
}

impl Written {
    fn add(&mut self, place: &str, name: String) {
        self.by_place.entry(place.to_owned()).or_default().insert(name.clone());
        self.names.insert(name);
    }

    /// Whether the step left this reference alone. `None` if it is new.
    fn was_kept(&self, place: &str, name: &str) -> Option<bool> {
        match self.by_place.get(place) {
            Some(names) => Some(names.contains(name)),
            None => self.names.contains(name).then_some(true),
        }
    }
}

/// Visits each name with its place: the names of the containers, variables and volumes around it, which unlike
/// indexes survive an insertion.
fn names(holder: &[Segment], field: &str, node: &mut Node, place: &str, visit: &mut dyn FnMut(&str, &mut Node)) {
    match holder {
        [] => {
            node.get_mut(field).filter(|name| name.as_str().is_some()).into_iter().for_each(|name| visit(place, name))
        }
        [Segment::Key(key), rest @ ..] => {
            node.get_mut(key).into_iter().for_each(|child| names(rest, field, child, place, visit));
        }
        [_, rest @ ..] => {
            for item in node.as_seq_mut().into_iter().flatten() {
                let own_name = item.str_at(&["name"]).filter(|_| !rest.is_empty()).unwrap_or_default();
                names(rest, field, item, &format!("{place}/{own_name}"), visit);
            }
        }
    }
}
