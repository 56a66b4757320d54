//! `replacements`: copies one field's value into fields of other objects.

use std::sync::Arc;

use regex::Regex;
use smol_str::SmolStr;

use super::fields::Fields;
use super::gvk::Gvk;
use super::resource::Resources;
use super::select::{self, Selector};
use super::{field_spec, spelling, transform};
use crate::yaml::{self, Diagnostic, Flavor, Json, Node, Result, SourceFile, Value};

const DEFAULT_FIELD: &str = "metadata.name";

enum Step {
    /// A map's key. In a list it is an index, `*` for every item, or `-` for the last.
    Key(SmolStr),
    /// `[key=text]`: the items of a list with that field, or without a key the scalar items. In a target the text
    /// is a regular expression.
    Where { key: SmolStr, text: SmolStr, pattern: Option<Regex> },
}

/// Dots separate the steps, except after a backslash or inside brackets.
fn parse(path: &str) -> Vec<Step> {
    let mut parts = field_spec::split(path.strip_prefix('.').unwrap_or(path), '.').into_iter();
    let mut steps = Vec::new();
    while let Some(mut part) = parts.next() {
        while part.starts_with('[')
            && !part.ends_with(']')
            && let Some(more) = parts.next()
        {
            part = format!("{part}.{more}").into();
        }
        let inside = part.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        steps.push(match inside.and_then(|inside| inside.split_once('=')) {
            Some((key, text)) => {
                Step::Where { key: key.into(), text: text.into(), pattern: select::regex(text, text).ok() }
            }
            None => Step::Key(inside.unwrap_or(&part).into()),
        });
    }
    steps
}

fn field_text(item: &Node, key: &str) -> Option<SmolStr> {
    if key.is_empty() { Some(item) } else { item.get(key) }.map(spelling::text)
}

struct Options {
    delimiter: SmolStr,
    index: i64,
    create: bool,
}

impl Options {
    fn read(owner: Fields<'_>) -> Result<Self> {
        let Some(options) = owner.get("options") else {
            return Ok(Self { delimiter: SmolStr::default(), index: 0, create: false });
        };
        options.only("delimiter index create encoding")?;
        Ok(Self {
            delimiter: options.text("delimiter")?,
            index: options.number("index")?,
            create: options.flag("create")?,
        })
    }
}

/// Applies one replacement. Targets that match nothing go to `unmatched`.
pub fn apply(resources: &mut Resources, entry: Fields<'_>, unmatched: &mut Vec<Diagnostic>) -> Result<()> {
    entry.only("source sourceValue targets")?;
    let value = match (entry.get("source"), entry.get("sourceValue")) {
        (Some(source), None) => source_value(resources, source)?,
        (None, Some(value)) => Node::new(value.as_text()?, value.origin()),
        _ => return Err(entry.error("a replacement needs exactly one of `source` and `sourceValue`")),
    };
    let targets = entry.section("targets")?;
    for target in targets.as_list()? {
        target.only("select reject fieldPaths options")?;
        let select = Selector::read(target.section("select")?)?;
        let rejects = target.list("reject")?.into_iter().map(Selector::read).collect::<Result<Vec<_>>>()?;
        let mut found = select.for_replacement(resources);
        found
            .retain(|index| resources.get(*index).is_some_and(|one| !rejects.iter().any(|reject| reject.rejects(one))));
        if found.is_empty() {
            unmatched.push(target.error("the replacement's target matches no object"));
        }
        let mut paths = target.texts("fieldPaths")?;
        paths.extend(paths.is_empty().then(|| DEFAULT_FIELD.to_owned()));
        let copy = Copy { value: &value, options: Options::read(target)? };
        for path in paths {
            let steps = parse(&path);
            for index in &found {
                resources.edit(*index, |resource| match copy.descend(&steps, &mut resource.root) {
                    Ok(0) => Err(target.error(format!("there is no field `{path}` to replace"))),
                    outcome => {
                        outcome.map(drop).map_err(|error| error.context(format!("`{path}`")).at(target.origin()))
                    }
                })?;
            }
        }
    }
    Ok(())
}

fn source_value(resources: &Resources, source: Fields<'_>) -> Result<Node> {
    source.only("group version kind name namespace fieldPath options")?;
    let gvk = Gvk::read(source)?;
    let name = source.text("name")?;
    let namespace = source.text("namespace")?;
    let candidates: Vec<_> =
        if name.is_empty() { resources.iter().collect() } else { resources.named(&name).collect() };
    let mut found = candidates.into_iter().map(|(_, resource)| resource).filter(|resource| {
        resource.ids().any(|id| {
            let is_there = namespace.is_empty() || id.is_cluster_scoped || id.effective_namespace() == namespace;
            gvk.selects(&id.gvk) && (name.is_empty() || id.name == name) && is_there
        })
    });
    let resource = match (found.next(), found.next()) {
        (Some(only), None) => only,
        (None, _) => return Err(source.error("the replacement's source matches no object")),
        (Some(one), Some(other)) => {
            return Err(source.error(format!("the replacement's source matches both {} and {}", one.id, other.id)));
        }
    };

    let path = Some(source.text("fieldPath")?).filter(|path| !path.is_empty()).unwrap_or(DEFAULT_FIELD.into());
    let value = parse(&path).iter().try_fold(&resource.root, |node, step| match (step, node.as_seq()) {
        (Step::Key(key), Some(items)) if key == "-" => items.last(),
        (Step::Key(key), Some(items)) => items.get(key.parse::<usize>().ok()?),
        (Step::Key(key), None) => node.get(key),
        (Step::Where { key, text, .. }, _) => {
            node.items().iter().find(|item| field_text(item, key).as_ref() == Some(text))
        }
    });
    let value = value.filter(|value| !value.is_blank());
    let value = value.ok_or_else(|| source.error(format!("the source {} has no `{path}`", resource.id)))?;

    let Options { delimiter, index, .. } = Options::read(source)?;
    if delimiter.is_empty() {
        return Ok(value.clone());
    }
    let text = transform::scalar(value)?;
    let part = usize::try_from(index).ok().and_then(|index| text.split(delimiter.as_str()).nth(index));
    let part = part.ok_or_else(|| source.error(format!("split at `{delimiter}`, the source has no part {index}")))?;
    Ok(Node::new(part, &value.origin))
}

struct Copy<'a> {
    value: &'a Node,
    options: Options,
}

impl Copy<'_> {
    /// Sets the fields that the steps lead to, and counts them.
    fn descend(&self, steps: &[Step], node: &mut Node) -> Result<usize> {
        let Some((step, rest)) = steps.split_first() else { return self.set(node).map(|()| 1) };
        if let Some(text) = node.as_str() {
            let (count, edited) = self.inside_text(steps, text)?;
            node.value = edited.into();
            return Ok(count);
        }
        let create = self.options.create;
        let origin = &self.value.origin;
        if node.is_null() && create {
            let is_key = matches!(step, Step::Key(key) if key != "*" && key.parse::<usize>().is_err());
            node.value = if is_key { Value::empty_map() } else { Vec::new().into() };
        }
        if let (Step::Key(key), Some(_)) = (step, node.as_map()) {
            let child = if create && key != "*" { Some(node.entry(key, origin)) } else { node.get_mut(key) };
            return child.map_or(Ok(0), |child| self.descend(rest, child));
        }
        let Some(items) = node.as_seq_mut() else { return Ok(0) };
        let picks = |index: usize, item: &Node| match step {
            Step::Key(key) => key == "*" || key.parse() == Ok(index),
            Step::Where { key, text, pattern } => field_text(item, key)
                .is_some_and(|found| pattern.as_ref().map_or(found == *text, |pattern| pattern.is_match(&found))),
        };
        let mut picked: Vec<_> = (0..items.len()).filter(|index| picks(*index, &items[*index])).collect();
        if picked.is_empty() && create {
            let mut item = Node::new(Value::Null, origin);
            match step {
                Step::Key(key) if key.parse() != Ok(items.len()) => return Ok(0),
                Step::Where { key, text, .. } if !key.is_empty() => item.entry(key, origin).value = plain(text),
                _ => {}
            }
            picked.push(items.len());
            items.push(item);
        }
        picked.into_iter().map(|index| self.descend(rest, &mut items[index])).sum()
    }

    /// A scalar keeps its type, and a new field gets the type that the text would have without quotes.
    fn set(&self, field: &mut Node) -> Result<()> {
        let Options { delimiter, index, .. } = &self.options;
        if delimiter.is_empty() && (!field.is_scalar() || (field.is_null() && !self.value.is_scalar())) {
            *field = self.value.clone();
            return Ok(());
        }
        if !self.value.is_scalar() {
            return Err(Diagnostic::error(format!("a {} cannot be copied into a scalar", self.value.type_name())));
        }
        let mut text = spelling::text(self.value).to_string();
        if !delimiter.is_empty() {
            let old = transform::scalar(field)?;
            let mut parts: Vec<_> = old.split(delimiter.as_str()).collect();
            match usize::try_from(*index) {
                Err(_) => parts.insert(0, &text),
                Ok(index) if index >= parts.len() => parts.push(&text),
                Ok(index) => parts[index] = &text,
            }
            text = parts.join(delimiter);
        }
        let value = match (&field.value, plain(&text)) {
            (Value::Str(_), _) => text.into(),
            (Value::Null, value) | (Value::Float(_), value @ Value::Int(_)) => value,
            (old, new) if old.type_name() == new.type_name() => new,
            (old, _) => {
                return Err(Diagnostic::error(format!("the value does not fit the field's type, {}", old.type_name())));
            }
        };
        *field = Node::new(value, &self.value.origin);
        Ok(())
    }

    /// Goes on into a string that holds JSON or YAML, and returns that text edited.
    fn inside_text(&self, steps: &[Step], text: &str) -> Result<(usize, String)> {
        let read = |text: &str| {
            let documents = yaml::read_with(&Arc::new(SourceFile::new("the field's text", text)), Flavor::Kustomize)?;
            Ok(documents.into_iter().next().unwrap_or_default())
        };
        let before = read(text).map_err(|error: Diagnostic| Diagnostic::error(error.message()))?;
        let mut after = before.clone();
        let count = if before.is_scalar() { 0 } else { self.descend(steps, &mut after)? };
        if text.trim_start().starts_with(['{', '[']) {
            return Ok((count, Json { indent: if text.contains('\n') { 2 } else { 0 }, ..Json::GO }.write(&after)?));
        }
        // Editing the text itself keeps its comments.
        let mut edited = text.to_owned();
        splice(&before, &after, &mut edited);
        if !read(&edited).is_ok_and(|reread| reread == after) {
            edited = yaml::write_documents([&after.value]);
        }
        Ok((count, edited.trim().to_owned()))
    }
}

fn plain(text: &str) -> Value {
    yaml::resolve(text, Flavor::Kustomize)
}

/// Rewrites the scalars that changed, last first so that the offsets of the others hold.
fn splice(before: &Node, after: &Node, text: &mut String) {
    let values = |node| Value::entries(node).map(|(_, value)| value).chain(Value::items(node)).collect::<Vec<_>>();
    for (before, after) in values(before).into_iter().zip(values(after)).rev() {
        splice(before, after, text);
    }
    if before.is_scalar()
        && before != after
        && let Some(range) = spelling::range(before)
        && let Some(old) = text.get(range.clone())
    {
        let new = match old.chars().next() {
            Some(quote @ ('"' | '\'')) => format!("{quote}{}{quote}", after.value),
            _ => yaml::write_documents([&after.value]),
        };
        text.replace_range(range, new.trim_end());
    }
}
