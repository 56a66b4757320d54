//! The strategic merge: maps merge, null deletes, and a list merges by its keys where the schema gives some.

use indexmap::IndexMap;
use smol_str::SmolStr;

use super::schema::Shape;
use super::spelling;
use crate::yaml::{Diagnostic, Node, Result, Value};

const DIRECTIVE: &str = "$patch";

#[derive(Clone, Copy, PartialEq)]
enum Directive {
    Merge,
    Replace,
    Delete,
}

fn directive(patch: &Node) -> Result<Directive> {
    let Some(written) = patch.get(DIRECTIVE) else { return Ok(Directive::Merge) };
    match written.as_str() {
        Some("merge") => Ok(Directive::Merge),
        Some("replace") => Ok(Directive::Replace),
        Some("delete") => Ok(Directive::Delete),
        _ => Err(Diagnostic::error("`$patch` must be merge, replace or delete").at(&written.origin)),
    }
}

/// Patches a whole object, and leaves it null if the patch deletes it.
pub fn object(target: &mut Node, patch: &Node, shape: Shape<'_>, warnings: &mut Vec<Diagnostic>) -> Result<()> {
    if !Merge(warnings).member(target, patch, shape)? {
        target.value = Value::Null;
    }
    Ok(())
}

struct Merge<'a>(&'a mut Vec<Diagnostic>);

/// The values of an item's merge keys. Those that it lacks are empty.
type Key = Vec<SmolStr>;

impl Merge<'_> {
    fn ignore(&mut self, patch: &Node, because: &str, help: &str) {
        let warning = Diagnostic::warning(format!("as in kustomize, this has no effect: {because}"));
        self.0.push(warning.at(&patch.origin).help(help));
    }

    /// An object, or an item of a merged list. Like the others here, it returns whether the target stays.
    fn member(&mut self, target: &mut Node, patch: &Node, shape: Shape<'_>) -> Result<bool> {
        if !target.is_null() && directive(patch)? == Directive::Replace {
            let help = "put it on the fields to replace, or use a JSON patch";
            self.ignore(patch, "`$patch: replace` is on a whole object or list item", help);
            return Ok(true);
        }
        self.node(target, patch, shape)
    }

    /// A target that does not exist yet is null.
    fn node(&mut self, target: &mut Node, patch: &Node, shape: Shape<'_>) -> Result<bool> {
        let kind = |node: &Node| (node.as_map().is_some(), node.as_seq().is_some());
        if patch.is_null() {
            return Ok(false);
        }
        if !target.is_null() && kind(target) != kind(patch) {
            let types = (patch.type_name(), target.type_name());
            let message = format!("the patch has the type {} where the object has the type {}", types.0, types.1);
            return Err(Diagnostic::error(message).at(&patch.origin).related(&target.origin, "the object's value"));
        }
        match (&patch.value, shape.merge_keys()) {
            (Value::Map(_), _) => return self.map(target, patch, shape),
            (Value::Seq(_), Some(keys)) => return self.list(target, patch, &keys, shape.item()),
            (Value::Str(_) | Value::Seq(_), _) => *target = patch.clone(),
            // The quotes of the value that is replaced stay.
            _ if spelling::is_quoted(target) => *target = Node::new(spelling::text(patch), &patch.origin),
            _ => *target = patch.clone(),
        }
        Ok(true)
    }

    fn map(&mut self, target: &mut Node, patch: &Node, shape: Shape<'_>) -> Result<bool> {
        let directive = directive(patch)?;
        if directive == Directive::Delete {
            return Ok(false);
        }
        if directive == Directive::Replace || target.is_null() {
            *target = Node::new(Value::empty_map(), &patch.origin);
        }
        let shape_of = |key: &Value| shape.field(key.as_str().unwrap_or_default());
        let map = target.make_map();
        let changes = patch.as_map();
        for (key, change) in patch.entries().filter(|(key, _)| key.as_str() != Some(DIRECTIVE)) {
            let field = map.entry(key.clone()).or_default();
            if !self.node(field, change, shape_of(key))? {
                *field = Node::default();
            }
        }
        map.retain(|key, field| match changes.and_then(|changes| changes.get(key)) {
            Some(_) => !field.is_null(),
            None => tidy(field, shape_of(key)),
        });
        Ok(true)
    }

    fn list(&mut self, target: &mut Node, patch: &Node, keys: &[&str], shape: Shape<'_>) -> Result<bool> {
        // An item with nothing but a directive speaks for the whole list.
        let is_for_list = |item: &&Node| item.get(DIRECTIVE).is_some() && item.entries().count() == 1;
        match patch.items().iter().find(is_for_list).map(directive).transpose()? {
            Some(Directive::Delete) => return Ok(false),
            Some(Directive::Replace) => *target = Node::default(),
            _ => {}
        }
        let mut changes = IndexMap::new();
        for item in patch.items().iter().filter(|item| !is_for_list(item) && !item.is_null()) {
            match key_of(item, keys) {
                Some(key) => _ = changes.entry(key).or_insert(item),
                None if target.is_null() => {
                    *target = Node::new(
                        Vec::from_iter(patch.items().iter().filter(|item| !is_for_list(item)).cloned()),
                        &patch.origin,
                    );
                    return Ok(true);
                }
                None => {
                    let message =
                        format!("this list is merged by `{}`, which the item lacks", keys.first().unwrap_or(&"value"));
                    return Err(Diagnostic::error(message).at(&item.origin));
                }
            }
        }

        let mut items = index(target, keys);
        // Once any item has a second key, such as a port's protocol, existing items keep their places.
        let has_second = |key: &Key| key.iter().skip(1).any(|part| !part.is_empty());
        let keeps_places = changes.keys().chain(items.keys().flatten()).any(has_second);
        let mut first = Vec::new();
        let mut merged = Vec::new();
        for (key, change) in changes {
            let is_alike = |other: &Key| key.iter().zip(other).all(|(a, b)| a == b || a.is_empty() || b.is_empty());
            let found = items.get_index_of(&Ok(key.clone()));
            if found.is_none() && keeps_places && items.keys().flatten().any(is_alike) {
                let because = format!("only one of this item and the object's has `{}`", keys[1..].join("`, `"));
                self.ignore(change, &because, "give it in both or in neither");
                continue;
            }
            let mut item = found.and_then(|index| items[index].take()).unwrap_or_default();
            match (self.member(&mut item, change, shape)?, found) {
                (false, _) => {}
                (true, Some(index)) if keeps_places => merged.push((index, item)),
                (true, _) => first.push(item),
            }
        }
        for item in items.values_mut().flatten() {
            _ = tidy(item, shape);
        }
        for (index, item) in merged {
            items[index] = Some(item);
        }
        first.extend(items.into_values().flatten());
        *target = Node::new(first, target.origin.or(&patch.origin));
        Ok(true)
    }
}

/// `None` for an item that lacks the first key.
fn key_of(item: &Node, keys: &[&str]) -> Option<Key> {
    let part = |key: &&str| item.get(key).filter(|value| !value.is_null()).map(spelling::text).unwrap_or_default();
    let key = if keys.is_empty() { vec![spelling::text(item)] } else { keys.iter().map(part).collect() };
    key.first().is_some_and(|first| !first.is_empty()).then_some(key)
}

/// Takes a list's items, each under its key or else its position. Of two with one key the later takes the first's place.
fn index(list: &mut Node, keys: &[&str]) -> IndexMap<Result<Key, usize>, Option<Node>> {
    let items = list.as_seq_mut().map(std::mem::take).unwrap_or_default();
    items.into_iter().enumerate().map(|(position, item)| (key_of(&item, keys).ok_or(position), Some(item))).collect()
}

/// What a patch does to the parts that it does not mention: a key with nothing after it goes, and so do repeated
/// items of merged lists.
fn tidy(node: &mut Node, shape: Shape<'_>) -> bool {
    match (&node.value, shape.merge_keys()) {
        (Value::Null, _) => return !spelling::text(node).is_empty(),
        (Value::Map(_), _) => node.make_map().retain(|key, field| tidy(field, shape.field(key.as_str().unwrap_or("")))),
        (Value::Seq(_), Some(keys)) => {
            let mut items: Vec<_> = index(node, &keys).into_values().flatten().collect();
            items.retain_mut(|item| tidy(item, shape.item()));
            node.value = items.into();
        }
        _ => {}
    }
    true
}
