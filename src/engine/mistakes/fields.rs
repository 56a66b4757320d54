//! Misspelt fields and wrong types, by the built-in kinds and the definitions among the objects.

use std::collections::{HashMap, HashSet};

use crate::engine::object::{Draft, MAX_REPORTED, is_definition};
use crate::engine::review::PLACEHOLDER;
use crate::k8s::{Fields, ObjectId, SCHEMA_MINOR, Scope, fields_of};
use crate::yaml::{Diagnostic, Node, Path, Segment, Value};

const METADATA: Schema<'static> = Schema::BuiltIn("meta.v1.ObjectMeta");

#[derive(Clone, Copy)]
enum Schema<'a> {
    /// The name of a type in [`fields_of`].
    BuiltIn(&'a str),
    /// A part of an `openAPIV3Schema`.
    Defined(&'a Node),
}

/// What a schema allows at its own level.
enum Shape<'a> {
    Anything,
    /// JSON types, with `|` between them.
    Scalar(&'a str),
    List(Schema<'a>),
    Map(Schema<'a>),
    BuiltIn(&'static Fields),
    /// With the schema that has the `properties`.
    Defined(&'a Node),
}

impl<'a> Schema<'a> {
    fn shape(self) -> Shape<'a> {
        match self {
            Self::BuiltIn("any") => Shape::Anything,
            Self::BuiltIn(name) => match name.split_at_checked(2) {
                Some(("[]", item)) => Shape::List(Self::BuiltIn(item)),
                Some(("{}", value)) => Shape::Map(Self::BuiltIn(value)),
                _ => fields_of(name).map_or(Shape::Scalar(name), Shape::BuiltIn),
            },
            Self::Defined(schema) if is_set(schema, "x-kubernetes-int-or-string") => Shape::Scalar("integer|string"),
            Self::Defined(schema) => match (schema.str_at(&["type"]), schema.get("additionalProperties")) {
                // The server then keeps what its items' schema does not name.
                (Some("array"), _) if is_set(schema, "x-kubernetes-preserve-unknown-fields") => Shape::Anything,
                (Some("array"), _) => schema.get("items").map_or(Shape::Anything, |it| Shape::List(Self::Defined(it))),
                (Some("object"), Some(values)) => Shape::Map(Self::Defined(values)),
                (Some("object"), None) => Shape::Defined(schema),
                (Some(scalar), _) => Shape::Scalar(scalar),
                (None, _) => Shape::Anything,
            },
        }
    }
}

fn is_set(schema: &Node, flag: &str) -> bool {
    schema.get(flag).and_then(|flag| flag.as_bool()) == Some(true)
}

/// By `apiVersion/Kind`.
fn defined(objects: &[Draft]) -> HashMap<String, &Node> {
    let mut schemas = HashMap::new();
    for root in objects.iter().map(|object| &object.root).filter(|root| is_definition(root)) {
        let Some(((group, kind, _), versions)) = Scope::defined_by(root).zip(root.at(&["spec", "versions"])) else {
            continue;
        };
        for version in versions.items() {
            let found = version.str_at(&["name"]).zip(version.at(&["schema", "openAPIV3Schema"]));
            schemas.extend(found.map(|(name, schema)| (format!("{group}/{name}/{kind}"), schema)));
        }
    }
    schemas
}

pub fn check(objects: &[Draft]) -> Vec<Diagnostic> {
    let defined = defined(objects);
    let mut checker = Checker::default();
    for Draft { id, root } in objects {
        let name = format!("{}/{}", root.str_at(&["apiVersion"]).unwrap_or_default(), id.kind);
        let shape = fields_of(&name).map(Shape::BuiltIn).or(defined.get(&name).map(|schema| Shape::Defined(schema)));
        for (key, node) in root.entries().filter_map(|(key, node)| Some((key.as_str()?, node))) {
            match (key, &shape) {
                // The server drops a status.
                ("apiVersion" | "kind" | "status", _) => {}
                ("metadata", _) => checker.visit_at(id, Step::Key(key), node, METADATA),
                (_, Some(shape)) => checker.visit_field(id, key, node, shape),
                (_, None) => {}
            }
        }
    }
    checker.warnings
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

#[derive(Default)]
struct Checker<'a> {
    trail: Vec<Step<'a>>,
    /// A template that makes many objects has its mistake reported once.
    reported: HashSet<(String, String)>,
    warnings: Vec<Diagnostic>,
}

impl<'a> Checker<'a> {
    fn visit_at(&mut self, id: &ObjectId, step: Step<'a>, node: &'a Node, schema: Schema<'_>) {
        self.trail.push(step);
        self.visit(id, node, schema.shape());
        self.trail.pop();
    }

    fn visit(&mut self, id: &ObjectId, node: &'a Node, shape: Shape<'_>) {
        match (&shape, &node.value) {
            (Shape::Anything, _) | (_, Value::Null) => {}
            (Shape::Scalar(types), _) if types.split('|').any(|own| is_of_type(node, own)) => {}
            (Shape::List(item), Value::Seq(items)) => {
                for (index, node) in items.iter().enumerate() {
                    self.visit_at(id, Step::Index(index), node, *item);
                }
            }
            (Shape::Map(_) | Shape::BuiltIn(_) | Shape::Defined(_), Value::Map(_)) => {
                for (key, node) in node.entries().filter_map(|(key, node)| Some((key.as_str()?, node))) {
                    self.visit_field(id, key, node, &shape);
                }
            }
            // It stands for a value of any type.
            (Shape::Scalar(_), Value::Str(text)) if text.contains("${") => {}
            (_, Value::Str(text)) if text.contains(PLACEHOLDER) || text.starts_with("${") => {}
            _ => self.report_type(id, node, &shape),
        }
    }

    fn visit_field(&mut self, id: &ObjectId, key: &'a str, node: &'a Node, shape: &Shape<'_>) {
        let schema = match shape {
            Shape::Map(values) => Some(*values),
            Shape::BuiltIn(fields) => fields.get(key).map(|name| Schema::BuiltIn(name)),
            Shape::Defined(schema) if is_set(schema, "x-kubernetes-embedded-resource") && is_common(key) => return,
            Shape::Defined(schema) => match schema.at(&["properties", key]) {
                None if is_set(schema, "x-kubernetes-preserve-unknown-fields") => return,
                property => property.map(Schema::Defined),
            },
            _ => return,
        };
        match schema {
            Some(schema) => self.visit_at(id, Step::Key(key), node, schema),
            None if self.warnings.len() < MAX_REPORTED => self.report_field(id, key, node, shape),
            None => {}
        }
    }

    fn report_field(&mut self, id: &ObjectId, key: &'a str, node: &Node, shape: &Shape<'_>) {
        let (mut known, authority): (Vec<_>, _) = match shape {
            Shape::BuiltIn(fields) => (fields.keys().copied().collect(), format!("Kubernetes 1.{SCHEMA_MINOR}")),
            Shape::Defined(schema) => {
                let properties = schema.get("properties").into_iter().flat_map(|all| all.entries());
                (properties.filter_map(|(key, _)| key.as_str()).collect(), "its definition".to_owned())
            }
            _ => return,
        };
        known.sort_unstable();
        self.trail.push(Step::Key(key));
        let warning = self.warning(id, node, format!("is no field in {authority}"));
        self.trail.pop();
        self.warnings.extend(warning.map(|it| it.help("check its spelling and indentation").suggest(key, known)));
    }

    fn report_type(&mut self, id: &ObjectId, node: &Node, shape: &Shape<'_>) {
        let wanted = match shape {
            Shape::Scalar(types) => types.replace('|', " or "),
            Shape::List(_) => "array".to_owned(),
            _ => "map".to_owned(),
        };
        let help = match (wanted.as_str(), &node.value) {
            ("string", _) if node.is_scalar() => Some("put it in quotes"),
            ("integer" | "number" | "boolean", Value::Str(_)) => Some("write it without quotes"),
            ("array", _) => Some("start each item with `- `"),
            ("map", Value::Seq(_)) => Some("write its fields without `- `"),
            _ => None,
        };
        let warning = self.warning(id, node, format!("must be of type {wanted}, but is of type {}", node.type_name()));
        self.warnings.extend(warning.map(|warning| help.into_iter().fold(warning, Diagnostic::help)));
    }

    fn warning(&mut self, id: &ObjectId, node: &Node, problem: String) -> Option<Diagnostic> {
        if self.warnings.len() >= MAX_REPORTED {
            return None;
        }
        let segment = |step: &Step<'_>| match *step {
            Step::Key(key) => Segment::Key(key.to_owned()),
            Step::Index(index) => Segment::Index(index),
        };
        let message = format!("{} {problem}", Path(self.trail.iter().map(segment).collect()));
        if !self.reported.insert((node.origin.to_string(), message.clone())) {
            return None;
        }
        // A Secret's line is named, and not quoted.
        Some(match id.kind.as_str() {
            "Secret" => Diagnostic::warning(format!("{id} ({}): {message}", node.origin)),
            _ => Diagnostic::warning(format!("{id}: {message}")).at(&node.origin),
        })
    }
}

fn is_common(key: &str) -> bool {
    ["apiVersion", "kind", "metadata"].contains(&key)
}

fn is_of_type(node: &Node, json_type: &str) -> bool {
    match &node.value {
        Value::Str(_) => json_type == "string",
        Value::Bool(_) => json_type == "boolean",
        Value::Float(number) if number.fract() != 0.0 => json_type == "number",
        Value::Int(_) | Value::BigInt(_) | Value::Float(_) => matches!(json_type, "integer" | "number"),
        Value::Null | Value::Seq(_) | Value::Map(_) => false,
    }
}
