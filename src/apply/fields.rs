//! Sets of fields, in the `FieldsV1` form that `managedFields` uses.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::yaml::{Path, Segment};

/// A tree whose keys are `f:<field>`, `k:<keys of a list item>`, `v:<value in a set>` and `i:<index>`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldSet {
    /// Whether this node is itself in the set, or only leads to some that are.
    member: bool,
    children: BTreeMap<String, FieldSet>,
}

impl FieldSet {
    pub fn parse(fields: &Value) -> Self {
        Self { member: false, ..Self::parse_node(fields) }
    }

    fn parse_node(node: &Value) -> Self {
        let entries = || node.as_object().into_iter().flatten();
        Self {
            member: entries().next().is_none() || node.get(".").is_some(),
            children: (entries().filter(|(key, _)| *key != "."))
                .map(|(key, child)| (key.clone(), Self::parse_node(child)))
                .collect(),
        }
    }

    /// The one field that these keys of the tree lead to.
    pub fn at(keys: &[String]) -> Self {
        Self { member: true, children: BTreeMap::new() }.under(keys)
    }

    /// The set, moved to where these keys of the tree lead.
    pub fn under(self, keys: &[String]) -> Self {
        keys.iter().rfold(self, |inner, key| Self { member: false, children: [(key.clone(), inner)].into() })
    }

    pub fn child(&self, key: &str) -> Option<&Self> {
        self.children.get(key)
    }

    pub fn children(&self) -> impl Iterator<Item = (&String, &Self)> {
        self.children.iter()
    }

    /// Sorted, so equal sets have equal text.
    pub fn to_json(&self) -> Value {
        let own = (self.member && !self.children.is_empty()).then(|| (".".to_owned(), Value::Object(Map::new())));
        own.into_iter().chain(self.children.iter().map(|(key, child)| (key.clone(), child.to_json()))).collect()
    }

    pub fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        self.member |= other.member;
        for (key, child) in &other.children {
            self.children.entry(key.clone()).or_default().add(child);
        }
    }

    pub fn minus(&self, other: &Self) -> Self {
        let children =
            self.map_children(|key, child| other.children.get(key).map_or(child.clone(), |o| child.minus(o)));
        Self { member: self.member && !other.member, children }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.minus(other) != *self
    }

    /// Leaves out the maps that are in the set only as containers of fields that `others` hold.
    pub fn without_shells(&self, others: &Self) -> Self {
        let children = self.map_children(|key, child| match others.children.get(key) {
            Some(other) => child.without_shells(other),
            None => child.clone(),
        });
        Self { member: self.member && others.children.keys().all(|key| self.children.contains_key(key)), children }
    }

    /// The fields of `object` that none of the paths covers. Whatever contains a covered field goes too, since
    /// removing it would remove that field.
    pub fn outside(&self, object: &Value, paths: &[Path]) -> Self {
        self.outside_segments(Some(object), &paths.iter().map(|path| path.0.as_slice()).collect::<Vec<_>>())
    }

    fn outside_segments(&self, value: Option<&Value>, paths: &[&[Segment]]) -> Self {
        if paths.is_empty() {
            return self.clone();
        }
        if paths.iter().any(|path| path.is_empty()) {
            return Self::default();
        }
        let children = self.map_children(|key, child| {
            let found = value.and_then(|value| locate(value, key));
            let leads_here = |segment: &Segment| match (segment, &found) {
                (Segment::Key(name), _) => key.strip_prefix("f:") == Some(name),
                (segment, Some((Some(index), item))) => picks(segment, *index, item),
                (segment, _) => *segment == Segment::Each,
            };
            let inner: Vec<_> = paths.iter().filter(|path| leads_here(&path[0])).map(|path| &path[1..]).collect();
            child.outside_segments(found.map(|(_, value)| value), &inner)
        });
        Self { member: self.member && children == self.children, children }
    }

    /// Those that are in `object`, as an empty text or as null.
    pub fn blank_in(&self, object: &Value) -> Self {
        let children = self
            .map_children(|key, child| locate(object, key).map(|(_, value)| child.blank_in(value)).unwrap_or_default());
        Self { member: self.member && (object.is_null() || *object == ""), children }
    }

    /// Names the fields of the set whose value in `object` is not the same in `other`.
    pub fn differing(&self, object: &Value, other: &Value) -> Vec<Path> {
        let mut found = Vec::new();
        self.collect_differing(object, Some(other), &mut Vec::new(), &mut found);
        found
    }

    fn collect_differing(&self, value: &Value, other: Option<&Value>, at: &mut Vec<Segment>, found: &mut Vec<Path>) {
        let is_whole_item = other.is_none() && !matches!(at.last(), Some(Segment::Key(_)));
        if self.member && (self.children.is_empty() || is_whole_item) {
            found.extend((other != Some(value)).then(|| Path(at.clone())));
            return;
        }
        for (key, child) in &self.children {
            let Some((index, inner)) = locate(value, key) else { continue };
            at.push(index.map_or_else(|| Segment::Key(key[2..].to_owned()), |index| item_segment(index, inner)));
            child.collect_differing(inner, other.and_then(|other| Some(locate(other, key)?.1)), at, found);
            at.pop();
        }
    }

    fn map_children(&self, change: impl Fn(&str, &Self) -> Self) -> BTreeMap<String, Self> {
        let changed = self.children.iter().map(|(key, child)| (key.clone(), change(key, child)));
        changed.filter(|(_, child)| !child.is_empty()).collect()
    }
}

/// The part of `value` that a key of the tree stands for, with its index if it is a list item.
pub fn locate<'a>(value: &'a Value, key: &str) -> Option<(Option<usize>, &'a Value)> {
    let (form, text) = key.split_once(':')?;
    if form == "f" {
        return Some((None, value.get(text)?));
    }
    let wanted: Value = serde_json::from_str(text).ok()?;
    let is_it = |(index, item): &(usize, &Value)| match (form, &wanted) {
        ("k", Value::Object(keys)) => keys.iter().all(|(name, value)| item.get(name) == Some(value)),
        ("i", _) => wanted == *index,
        _ => wanted == **item,
    };
    value.as_array()?.iter().enumerate().find(is_it).map(|(index, item)| (Some(index), item))
}

/// How a user would refer to a list item: by its name if it has one.
pub fn item_segment(index: usize, item: &Value) -> Segment {
    match item.get("name").and_then(Value::as_str) {
        Some(name) => Segment::Where { key: "name".to_owned(), value: name.to_owned() },
        None => Segment::Index(index),
    }
}

pub fn picks(segment: &Segment, index: usize, item: &Value) -> bool {
    match segment {
        Segment::Key(_) => false,
        Segment::Each => true,
        Segment::Index(wanted) => *wanted == index,
        Segment::Where { key, value } => item.get(key).is_some_and(|field| match field {
            Value::String(text) => text == value,
            other => value.parse::<Value>().is_ok_and(|wanted| wanted == *other),
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod() -> (Value, FieldSet) {
        let object = json!({"labels": {"a": "1", "b": "2"}, "env": [{"name": "X", "value": "1"}, {"name": "Y"}]});
        let fields = json!({
            "f:env": {r#"k:{"name":"X"}"#: {".": {}, "f:name": {}, "f:value": {}}},
            "f:labels": {".": {}, "f:a": {}, "f:b": {}},
        });
        (object, FieldSet::parse(&fields))
    }

    #[test]
    fn a_set_survives_its_text_form() {
        let (_, set) = pod();
        assert_eq!(FieldSet::parse(&set.to_json()), set);
        assert!(FieldSet::parse(&json!({})).is_empty());
    }

    #[test]
    fn a_covered_field_takes_its_containers_with_it() {
        let (object, set) = pod();
        let paths = ["labels.a", "env[name=X]"].map(|path| path.parse().unwrap());
        assert_eq!(set.outside(&object, &paths).to_json(), json!({"f:labels": {"f:b": {}}}));
        assert_eq!(set.outside(&object, &["env[1]".parse().unwrap()]), set);
    }

    #[test]
    fn only_fields_that_differ_are_named() {
        let (object, set) = pod();
        let named = |other| set.differing(&object, &other).iter().map(Path::to_string).collect::<Vec<_>>();
        assert_eq!(named(json!({"labels": {"a": "1"}})), ["env[name=X]", "labels.b"]);
        let edited = json!({"labels": {"a": "1", "b": "2"}, "env": [{"name": "Y"}, {"name": "X", "value": "2"}]});
        assert_eq!(named(edited), ["env[name=X].value"]);
    }
}
