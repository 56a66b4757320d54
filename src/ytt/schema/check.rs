//! Checks data values against their types. Messages give types and paths, never values, which may be secret.

use super::{Shape, Type};
use crate::yaml::{Diagnostic, Node, Path, Result, Segment, Value};

impl Type<'_> {
    /// Reports every value of the wrong type, and fills in the defaults of missing keys.
    pub fn conform(&self, node: &mut Node) -> Result<()> {
        let mut problems = Vec::new();
        self.check(node, &mut Path::default(), &mut problems);
        Diagnostic::all(problems)
    }

    fn check(&self, node: &mut Node, path: &mut Path, problems: &mut Vec<Diagnostic>) {
        let found = node.type_name();
        match (&self.shape, &mut node.value) {
            (Shape::Any, _) => {}
            (_, Value::Null) if self.nullable => {}
            (Shape::Scalar(expected), _) if *expected == found || (*expected, found) == ("float", "integer") => {}
            (Shape::Array(item_type), items @ Value::Seq(_)) => {
                for (index, item) in items.as_seq_mut().into_iter().flatten().enumerate() {
                    path.0.push(Segment::Index(index));
                    item_type.check(item, path, problems);
                    path.0.pop();
                }
            }
            (Shape::Map(fields), map @ Value::Map(_)) => {
                let map = map.make_map();
                for (key, child) in map.iter_mut() {
                    path.0.push(key.into());
                    match fields.get(key) {
                        Some(field) => field.check(child, path, problems),
                        None => problems.push(self.undeclared(path, key, child)),
                    }
                    path.0.pop();
                }
                for (key, field) in fields {
                    map.entry(key.clone()).or_insert_with(|| field.default.clone());
                }
            }
            (shape, _) => {
                let expected = match shape {
                    Shape::Scalar(name) => name,
                    Shape::Array(_) => "array",
                    _ => "map",
                };
                let message = format!("{}: expected {expected}, found {found}", subject(path));
                problems
                    .push(Diagnostic::error(message).at(&node.origin).related(&self.default.origin, "declared here"));
            }
        }
    }

    fn undeclared(&self, path: &Path, key: &Value, node: &Node) -> Diagnostic {
        let error = Diagnostic::error(format!("{} is not in the schema", subject(path))).at(&node.origin);
        let Shape::Map(fields) = &self.shape else { return error };
        error
            .related(&self.default.origin, "its siblings are declared here")
            .suggest(&key.to_string(), fields.keys().filter_map(Value::as_str))
    }

    /// The first key of a data values overlay that the schema does not declare.
    pub fn unknown_key(&self, overlay: &Node) -> Option<Diagnostic> {
        let mut first = None;
        self.walk(overlay, &mut Path::default(), &mut |own, node, path| {
            if let Shape::Map(fields) = &own.shape
                && let Some((key, child)) =
                    node.entries().find(|(key, child)| !fields.contains_key(*key) && child.mark.is_none())
            {
                let path = Path([&path.0[..], &[key.into()]].concat());
                first.get_or_insert_with(|| own.undeclared(&path, key, child));
            }
        });
        first
    }

    /// A warning for each deprecated value that was changed from its default.
    pub fn deprecations(&self, values: &Node) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        self.walk(values, &mut Path::default(), &mut |own, node, path| {
            if let Some(notice) = own.deprecated.as_ref().filter(|_| *node != own.default) {
                let separator = if notice.is_empty() { "" } else { ": " };
                warnings.push(
                    Diagnostic::warning(format!("{} is deprecated{separator}{notice}", subject(path))).at(&node.origin),
                );
            }
        });
        warnings
    }

    fn walk(&self, node: &Node, path: &mut Path, visit: &mut impl FnMut(&Self, &Node, &Path)) {
        visit(self, node, path);
        for (segment, own, child) in children(Some(self), node) {
            if let Some(own) = own {
                path.0.push(segment);
                own.walk(child, path, visit);
                path.0.pop();
            }
        }
    }
}

/// The children of a value, each with its type if it has one.
pub(super) fn children<'t, 'v, 'n>(
    own: Option<&'t Type<'v>>,
    node: &'n Node,
) -> impl Iterator<Item = (Segment, Option<&'t Type<'v>>, &'n Node)> {
    let (fields, item_type) = match own.map(|own| &own.shape) {
        Some(Shape::Map(fields)) => (Some(fields), None),
        Some(Shape::Array(item_type)) => (None, Some(&**item_type)),
        _ => (None, None),
    };
    let entries =
        node.entries().map(move |(key, child)| (key.into(), fields.and_then(|fields| fields.get(key)), child));
    entries.chain(node.items().iter().enumerate().map(move |(index, item)| (Segment::Index(index), item_type, item)))
}

pub(super) fn subject(path: &Path) -> String {
    if path.0.is_empty() { "the value".to_owned() } else { format!("data value `{path}`") }
}
