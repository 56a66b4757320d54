//! Functions from objects to objects. Each takes one object or a list, and returns the same.

use starlark::values::list::AllocList;
use starlark::values::{Value, ValueLike};

use super::{Given, missing};
use crate::k8s::{Scope, Workload, split_api_version};
use crate::yaml::{self, Diagnostic, Node, Path, Result, Segment};
use crate::ytt::runtime::{Eval, Runtime};
use crate::ytt::values::{Args, Fragment, Maps, from_value, sequence, to_node};

pub fn each<'v>(
    eval: &Eval<'v, '_, '_>,
    args: &Args<'v>,
    parameters: &[&'static str],
    edit: fn(&mut Node, &Given) -> Result<()>,
) -> Result<Value<'v>> {
    let given = Given::new(eval, args, parameters, 1)?;
    let heap = eval.heap();
    let objects = args.by_parameter(parameters)?[0].ok_or_else(|| missing("objects"))?;
    if let Some(name) = parameters[1..].iter().find(|name| given.get(name).is_none()) {
        return Err(missing(name));
    }
    let edited = |object: Value<'v>| {
        let mut root = to_node(object, &given.origin)?;
        if root.as_map().is_none() {
            return Err(Diagnostic::error(format!(
                "expected an object or a list of objects, found {}",
                root.type_name()
            )));
        }
        edit(&mut root, &given)?;
        let result = from_value(&root, Maps::Dict, heap);
        Runtime::of(eval).edits.borrow_mut().push((result, object));
        Ok(result)
    };
    let is_list = objects.downcast_ref::<Fragment>().is_some_and(|fragment| fragment.as_map().is_none());
    let members =
        sequence(objects).map(Vec::from).or_else(|| Some(objects.iterate(heap).ok().filter(|_| is_list)?.collect()));
    match members {
        Some(members) => Ok(heap.alloc(AllocList(members.into_iter().map(edited).collect::<Result<Vec<_>>>()?))),
        None => edited(objects),
    }
}

fn group_and_kind(object: &Node) -> (&str, &str) {
    (
        split_api_version(object.str_at(&["apiVersion"]).unwrap_or_default()).0,
        object.str_at(&["kind"]).unwrap_or_default(),
    )
}

pub fn in_namespace(object: &mut Node, given: &Given) -> Result<()> {
    let ((group, kind), namespace) = (group_and_kind(object), given.text("namespace")?);
    if Scope::of_built_in(group, kind) != Some(Scope::Cluster) {
        object.entry("metadata", &given.origin).entry("namespace", &given.origin).value = namespace.into();
    }
    Ok(())
}

fn set_metadata(holder: &mut Node, field: &str, given: &Given) -> Result<()> {
    for (key, text) in given.texts(field)? {
        ["metadata", field, &key].iter().fold(&mut *holder, |node, key| node.entry(key, &given.origin)).value =
            text.into();
    }
    Ok(())
}

/// Pods get the labels too. Selectors do not, since they are immutable.
pub fn label(object: &mut Node, given: &Given) -> Result<()> {
    let (group, kind) = group_and_kind(object);
    if let Some(template) = Workload::of(group, kind).and_then(|workload| workload.template_mut(object)) {
        set_metadata(template, "labels", given)?;
    }
    set_metadata(object, "labels", given)
}

pub fn annotate(object: &mut Node, given: &Given) -> Result<()> {
    set_metadata(object, "annotations", given)
}

pub fn merge(object: &mut Node, given: &Given) -> Result<()> {
    given.typed("patch", "a dict", yaml::Value::as_map)?;
    given.get("patch").into_iter().for_each(|patch| merge_into(object, patch));
    Ok(())
}

/// Maps merge, and null removes a key. Lists whose items all have a `name` merge by it, and other lists are replaced.
fn merge_into(base: &mut Node, patch: &Node) {
    let are_named =
        |list: &Node| !list.items().is_empty() && list.items().iter().all(|item| item.get("name").is_some());
    if patch.as_map().is_some() {
        let map = base.make_map();
        for (key, child) in patch.entries() {
            if child.is_null() {
                drop(map.shift_remove(key))
            } else {
                merge_into(map.entry(key.clone()).or_default(), child)
            }
        }
    } else if are_named(base)
        && are_named(patch)
        && let Some(items) = base.as_seq_mut()
    {
        for addition in patch.items() {
            match items.iter_mut().find(|item| item.get("name") == addition.get("name")) {
                Some(item) => merge_into(item, addition),
                None => items.push(addition.clone()),
            }
        }
    } else {
        *base = patch.clone();
    }
}

pub fn delete(object: &mut Node, given: &Given) -> Result<()> {
    remove(object, given.text("path")?.parse()?);
    Ok(())
}

fn remove(object: &mut Node, mut path: Path) {
    let Some(last) = path.0.pop() else { return };
    path.for_each_mut(object, &mut |holder| match (&last, holder.as_seq_mut()) {
        (Segment::Key(key), _) => drop(holder.remove(key)),
        (segment, Some(items)) => {
            *items = std::mem::take(items)
                .into_iter()
                .enumerate()
                .filter(|(index, item)| !segment.picks(*index, item))
                .map(|(_, item)| item)
                .collect();
        }
        _ => {}
    });
}

pub fn copy(object: &mut Node, given: &Given) -> Result<()> {
    transfer(object, given, false)
}

pub fn relocate(object: &mut Node, given: &Given) -> Result<()> {
    transfer(object, given, true)
}

/// An object that lacks the source is left as it is, so that a list of mixed kinds can be given.
fn transfer(object: &mut Node, given: &Given, removes_source: bool) -> Result<()> {
    let (source, mut destination): (Path, Path) = (given.text("source")?.parse()?, given.text("destination")?.parse()?);
    let value = match source.select(object)[..] {
        [] => return Ok(()),
        [only] => only.clone(),
        ref several => {
            return Err(Diagnostic::error(format!("`{source}` leads to {} values, expected 1", several.len())));
        }
    };
    if removes_source {
        remove(object, source);
    }
    // Keys at the end of the path are made, and list items are not.
    let start =
        destination.0.iter().rposition(|segment| !matches!(segment, Segment::Key(_))).map_or(0, |last| last + 1);
    let whole = destination.to_string();
    let tail = Path(destination.0.split_off(start));
    let mut is_set = false;
    destination.for_each_mut(object, &mut |holder| {
        *tail.keys().into_iter().flatten().fold(holder, |node, key| node.entry(key, &given.origin)) = value.clone();
        is_set = true;
    });
    if is_set { Ok(()) } else { Err(Diagnostic::error(format!("`{whole}` leads to no list item"))) }
}
