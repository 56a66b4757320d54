//! Overlays: a right-hand tree whose annotations say how to edit a left-hand one.

mod count;
mod matcher;
mod plan;

use starlark::values::Value;
use starlark::values::tuple::TupleRef;

use super::runtime::{self, Eval, Runtime};
use super::values::{Maps, from_value, to_node, to_str, type_name};
use crate::yaml::{self, Diagnostic, Document, Map, Node, Result};
use count::Count;
pub use matcher::{Matcher, is_subset, select};
use plan::{Operation, Plan};

/// A document or an array item.
pub trait Member {
    fn node(&self) -> &Node;
    fn node_mut(&mut self) -> &mut Node;
    /// A new member that goes next to `neighbour`.
    fn beside(neighbour: Option<&Self>, node: Node) -> Self;
}

impl Member for Node {
    fn node(&self) -> &Node {
        self
    }

    fn node_mut(&mut self) -> &mut Node {
        self
    }

    fn beside(_: Option<&Self>, node: Node) -> Self {
        node
    }
}

impl Member for Document {
    fn node(&self) -> &Node {
        &self.root
    }

    fn node_mut(&mut self) -> &mut Node {
        &mut self.root
    }

    fn beside(_: Option<&Self>, node: Node) -> Self {
        Self::new(node)
    }
}

pub fn is_overlay(runtime: &Runtime<'_>, document: &Node) -> bool {
    runtime.annotations.of(document).get(plan::MATCH).is_some()
}

pub fn apply_to_documents(eval: &mut Eval<'_, '_, '_>, left: &mut Vec<impl Member>, right: &[Node]) -> Result<()> {
    right.iter().try_for_each(|overlay| apply_to_members(eval, left, overlay, &Count::One, true))
}

pub fn matches_any(eval: &mut Eval<'_, '_, '_>, left: &[impl Member], right: &Node) -> Result<bool> {
    match Plan::of(eval, right, &Count::One)? {
        // These act when nothing matches.
        Plan { by: None, .. } | Plan { operation: Operation::Append | Operation::Replace { or_add: true, .. }, .. } => {
            Ok(true)
        }
        Plan { by: Some(by), .. } => {
            Ok(!select(eval, by, left.iter().map(|member| (None, member.node())), right)?.is_empty())
        }
    }
}

/// Applies one document to another, with no matching.
pub fn apply_to_document(eval: &mut Eval<'_, '_, '_>, left: &mut Node, right: &Node) -> Result<()> {
    let plan = Plan::of(eval, right, &Count::One)?;
    match plan.operation {
        Operation::Remove => left.value = yaml::Value::Null,
        _ => edit(eval, left, right, &plan)?,
    }
    Ok(())
}

/// Applies the entries or the items of `right`.
pub fn apply_to_value(eval: &mut Eval<'_, '_, '_>, left: &mut Node, right: &Node) -> Result<()> {
    apply_children(eval, left, right, &Count::One)
}

fn apply_children<'v>(eval: &mut Eval<'v, '_, '_>, left: &mut Node, right: &Node, defaults: &Count<'v>) -> Result<()> {
    let found = left.type_name();
    let place = &left.origin;
    let clash = || {
        Diagnostic::error(format!("the overlay expected {}, found {found}", right.type_name()))
            .at(&right.origin)
            .related(place, "set here")
            .help("to change the type, annotate it with #@overlay/replace")
    };
    match &right.value {
        yaml::Value::Map(entries) => {
            let map = left.value.as_map_mut().ok_or_else(clash)?;
            entries.iter().try_for_each(|(key, entry)| apply_to_map(eval, map, key, entry, defaults))
        }
        yaml::Value::Seq(items) => {
            let members = left.value.as_seq_mut().ok_or_else(clash)?;
            items.iter().try_for_each(|item| apply_to_members(eval, members, item, defaults, false))
        }
        _ => Ok(()),
    }
}

fn apply_to_map<'v>(
    eval: &mut Eval<'v, '_, '_>,
    map: &mut Map,
    key: &yaml::Value,
    right: &Node,
    defaults: &Count<'v>,
) -> Result<()> {
    let plan = Plan::of(eval, right, defaults)?;
    if let Operation::Insert { .. } | Operation::Append = plan.operation {
        return Err(Diagnostic::error("only documents and array items can be inserted or appended")
            .at(&right.origin)
            .help("to add a key, annotate it with #@overlay/match missing_ok=True"));
    }
    let matched = match plan.by {
        Some(by) => select(eval, by, map.iter().map(|(key, node)| (Some(key), node)), right)?,
        None => map.get_index_of(key).into_iter().collect(),
    };
    let nodes = matched.iter().filter_map(|&index| map.get_index(index)).map(|(_, node)| node);
    let counted = plan.count.allows(eval, nodes, right).map_err(|error| match (plan.by, matched.len()) {
        (None, 0) => error
            .context(format_args!("key `{key}`"))
            .help("to add it, annotate it with #@overlay/match missing_ok=True")
            .suggest(&key.to_string(), map.keys().filter_map(yaml::Value::as_str)),
        _ => error,
    });
    if !counted? {
        return Ok(());
    }
    if matched.is_empty()
        && let Some(node) = addition(eval, right, &plan)?
    {
        map.insert(key.clone(), node);
    }
    if let Operation::Remove = plan.operation {
        matched.iter().rev().for_each(|&index| drop(map.shift_remove_index(index)));
        return Ok(());
    }
    let mut renames = false;
    for (index, (own_key, left)) in map.iter_mut().enumerate().skip(matched.first().copied().unwrap_or(usize::MAX)) {
        if matched.binary_search(&index).is_ok() {
            edit(eval, left, right, &plan)?;
            renames |= own_key != key && matches!(plan.operation, Operation::Replace { .. });
        }
        if Some(&index) == matched.last() {
            break;
        }
    }
    // An entry is replaced whole, with its key.
    if renames {
        let count = map.len();
        let entries = std::mem::take(map).into_iter().enumerate();
        let renamed = |index, own_key| if matched.binary_search(&index).is_ok() { key.clone() } else { own_key };
        *map = entries.map(|(index, (own_key, node))| (renamed(index, own_key), node)).collect();
        if map.len() < count {
            return Err(Diagnostic::error(format!("replacing these entries would give several the key `{key}`"))
                .at(&right.origin)
                .help("a replacement takes the overlay's key too; replace the whole map, with via="));
        }
    }
    Ok(())
}

fn apply_to_members<'v, M: Member>(
    eval: &mut Eval<'v, '_, '_>,
    members: &mut Vec<M>,
    right: &Node,
    defaults: &Count<'v>,
    are_documents: bool,
) -> Result<()> {
    let plan = Plan::of(eval, right, defaults)?;
    let matched = match (plan.by, &plan.operation) {
        (_, Operation::Append) => Vec::new(),
        (Some(by), _) => {
            let matched = select(eval, by, members.iter().map(|member| (None, member.node())), right)?;
            if !plan.count.allows(eval, matched.iter().map(|&index| members[index].node()), right)? {
                return Ok(());
            }
            matched
        }
        (None, _) if !plan.has_match && !are_documents => Vec::new(),
        (None, _) => {
            return Err(Diagnostic::error("a document or an array item needs `by=` to say what it matches")
                .at(&right.origin)
                .help("for example: #@overlay/match by=overlay.all"));
        }
    };
    match plan.operation {
        Operation::Merge if are_documents && matched.is_empty() => {}
        _ if matched.is_empty() => {
            let added = addition(eval, right, &plan)?.map(|node| M::beside(members.last(), node));
            members.extend(added);
        }
        Operation::Remove | Operation::Insert { .. } => {
            for (index, member) in std::mem::take(members).into_iter().enumerate() {
                match plan.operation {
                    _ if matched.binary_search(&index).is_err() => members.push(member),
                    Operation::Insert { before, after, via } => {
                        let node = computed(eval, via, member.node(), right)?;
                        let [first, last] =
                            [before, after].map(|wanted| wanted.then(|| M::beside(Some(&member), node.clone())));
                        members.extend(first.into_iter().chain([member]).chain(last));
                    }
                    _ => {}
                }
            }
        }
        _ => matched.iter().try_for_each(|&index| edit(eval, members[index].node_mut(), right, &plan))?,
    }
    Ok(())
}

/// What to add when nothing matched.
fn addition<'v>(eval: &mut Eval<'v, '_, '_>, right: &Node, plan: &Plan<'v>) -> Result<Option<Node>> {
    match plan.operation {
        Operation::Merge | Operation::Append => Ok(Some(right.clone())),
        Operation::Replace { via, or_add: true } => computed(eval, via, &Node::default(), right).map(Some),
        _ => Ok(None),
    }
}

/// Changes a node that matched.
fn edit<'v>(eval: &mut Eval<'v, '_, '_>, left: &mut Node, right: &Node, plan: &Plan<'v>) -> Result<()> {
    match plan.operation {
        Operation::Replace { via, .. } => *left = computed(eval, via, left, right)?,
        Operation::Assert { via } => {
            assert(eval, via, left, right)
                .map_err(|error| error.at(&right.origin).related(&left.origin, "asserted about this"))?;
            apply_children(eval, left, right, &plan.child_defaults)?;
        }
        _ if left.is_null() || right.is_scalar() => *left = Node { mark: left.mark, ..right.clone() },
        _ => apply_children(eval, left, right, &plan.child_defaults)?,
    }
    Ok(())
}

fn call_via<'v>(eval: &mut Eval<'v, '_, '_>, via: Value<'v>, left: &Node, right: &Node) -> Result<Value<'v>> {
    let arguments = [left, right].map(|node| from_value(node, Maps::Fragment, eval.heap()));
    runtime::call(eval, via, &arguments)
        .map_err(|error| error.at(&right.origin).related(&left.origin, "while overlaying this"))
}

fn computed<'v>(eval: &mut Eval<'v, '_, '_>, via: Option<Value<'v>>, left: &Node, right: &Node) -> Result<Node> {
    let Some(via) = via else { return Ok(right.clone()) };
    let node = to_node(call_via(eval, via, left, right)?, &right.origin).map_err(|error| error.at(&right.origin))?;
    Ok(Node { mark: right.mark, ..node })
}

fn assert<'v>(eval: &mut Eval<'v, '_, '_>, via: Option<Value<'v>>, left: &Node, right: &Node) -> Result<()> {
    let failed = |reason: &str| Err(Diagnostic::error(format!("@overlay/assert failed: {reason}")));
    let Some(via) = via else {
        return if is_subset(right, left) { Ok(()) } else { failed(&format!("expected {right:?}, found {left:?}")) };
    };
    let result = call_via(eval, via, left, right)?;
    match (result.unpack_bool(), TupleRef::from_value(result).map(TupleRef::content)) {
        _ if result.is_none() => Ok(()),
        (Some(true), _) => Ok(()),
        (Some(false), _) => failed("`via` returned False"),
        (_, Some([passed, _])) if passed.unpack_bool() == Some(true) => Ok(()),
        (_, Some([passed, reason])) if passed.unpack_bool() == Some(false) => failed(&to_str(*reason)),
        _ => failed(&format!("`via` must return None, a bool or (bool, message), found {}", type_name(result))),
    }
}
