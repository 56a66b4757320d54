//! The engine gets parts of a spec as files of their own. This finds the field that a line of one stands for, and the
//! field of another tool's resource that it was converted from.

use serde_json::Value;

use crate::engine::Field;
use crate::engine::spec::AnyMap;
use crate::yaml::{self, Json, Node, Path, Segment, SourceFile};

pub struct SpecField {
    path: Vec<Segment>,
    /// As JSON.
    value: String,
    /// How far below the field's key the line is, in text of several lines.
    pub offset: u32,
}

impl SpecField {
    /// `place` is such as `spec.values:3`.
    pub fn at(release: &Node, place: &str) -> Option<Self> {
        let (name, line) = place.rsplit_once(':')?;
        let (line, Path(mut path)): (u32, _) = (line.parse().ok()?, name.parse().ok()?);
        let part = *Path(path.clone()).select(release).first()?;
        let json = Json::default().write(part).ok()?;
        let Ok(Value::Object(fields)) = json.parse() else { return Some(Self { path, value: json, offset: line }) };
        let given = yaml::read_one(&SourceFile::new(name, AnyMap(fields).to_yaml()).into()).ok()?;
        let mut leaves = Vec::new();
        collect(&given, &mut path, &mut leaves);
        let last_line = |leaf: &Node| {
            leaf.origin.line() + leaf.as_str().filter(|it| it.contains('\n')).map_or(0, |it| it.lines().count() as u32)
        };
        let (path, leaf) = leaves.into_iter().find(|(_, leaf)| last_line(leaf) >= line)?;
        Some(Self { path, value: Json::default().write(leaf).ok()?, offset: line.saturating_sub(leaf.origin.line()) })
    }

    /// The field with this value whose path ends most like this one's, or else one that ends in the same two keys.
    pub fn among<'a>(&self, fields: &'a [Field]) -> Option<&'a Field> {
        let likeness = |field: &Field| {
            let Path(path) = field.path.parse().unwrap_or_default();
            let is_alike = |(one, other): &(&Segment, &Segment)| {
                one == other || matches!((one, other), (Segment::Index(_), Segment::Where { .. }))
            };
            let shared = self.path.iter().rev().zip(path.iter().rev()).take_while(is_alike).count();
            (field.value.as_ref() == Some(&self.value), shared)
        };
        let best =
            fields.iter().rev().filter(|field| field.path.starts_with("spec.")).max_by_key(|field| likeness(field))?;
        matches!(likeness(best), (true, _) | (false, 2..)).then_some(best)
    }
}

fn collect<'a>(node: &'a Node, path: &mut Vec<Segment>, found: &mut Vec<(Vec<Segment>, &'a Node)>) {
    if node.is_scalar() || node.is_blank() {
        return found.push((path.clone(), node));
    }
    let entries = node.entries().map(|(key, child)| (Segment::from(key), child));
    for (segment, child) in entries.chain(node.items().iter().enumerate().map(|(at, it)| (Segment::Index(at), it))) {
        path.push(segment);
        collect(child, path, found);
        path.pop();
    }
}
