//! Checks a chart's values against its `values.schema.json`.
//!
//! helm is told not to, since a `$ref` makes it read any file or address, and its complaints quote the values.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use boon::{CompileError, Compiler, ErrorKind, InstanceToken, SchemaIndex, Schemas, UrlLoader, ValidationError};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::coalesce::Scope;
use super::outline::SCHEMA_FILE;
use crate::files;
use crate::wording::{abridged, shortened};
use crate::yaml::{Diagnostic, Origin, Path, Segment};

/// The address that helm gives a schema.
const ADDRESS: &str = "file:///values.schema.json";
/// For each schema.
const MAX_PROBLEMS: usize = 10;
const MAX_PROBLEM_BYTES: usize = 500;

#[derive(Default)]
pub struct Findings {
    pub errors: Vec<Diagnostic>,
    /// Of what could not be checked.
    pub warnings: Vec<Diagnostic>,
}

impl Findings {
    pub fn check(&mut self, Scope { chart, path, values }: Scope<'_>) {
        let Some(bytes) = &chart.schema else { return };
        let file = Origin::named(files::join(&chart.folder, SCHEMA_FILE));
        let error = |message: String| Diagnostic::error(shortened(&message, MAX_PROBLEM_BYTES)).at(&file);
        let mut schema: Value = match serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)) {
            Ok(schema) => schema,
            Err(cause) => return self.errors.push(error(format!("the schema is not valid JSON: {cause}"))),
        };
        let mut dropped = BTreeSet::new();
        drop_unreadable_patterns(&mut schema, &mut dropped);
        if !dropped.is_empty() {
            let message = format!("a pattern cannot be read, and is not checked: {}", abridged(&dropped, 3, ", "));
            self.warnings.push(Diagnostic::warning(shortened(&message, MAX_PROBLEM_BYTES)).at(&file));
        }
        let asked = Rc::default();
        let mut compiler = Compiler::new();
        compiler.use_loader(Box::new(StandIn { document: accepting_all(&schema), asked: Rc::clone(&asked) }));
        let mut schemas = Schemas::new();
        let compiled = compile(compiler, schema, &mut schemas);
        let outside = asked.take();
        // helm, too, takes a `urn:` to accept everything.
        if outside.iter().any(|address| !address.starts_with("urn:")) {
            let message = format!("what the schema leaves to {} is not checked", abridged(&outside, 3, ", "));
            self.warnings.push(Diagnostic::warning(message).at(&file).help("trel reads no file and no address for it"));
        }
        let index = match compiled {
            Ok(index) => index,
            Err(cause) if outside.is_empty() && !is_about_syntax_of_text(&cause) => {
                return self.errors.push(error(format!("the schema is not valid: {cause:#}")));
            }
            Err(cause) => {
                let message = shortened(&format!("the values are not checked: {cause:#}"), MAX_PROBLEM_BYTES);
                return self.warnings.push(Diagnostic::warning(message).at(&file));
            }
        };
        let values = Value::Object(values);
        let Err(failure) = schemas.validate(&values, index) else { return };
        let mut problems = causes(&failure);
        // These are about accepting too much, which what is not checked does.
        let is_whole = outside.is_empty() && dropped.is_empty();
        problems.retain(|it| is_whole || !matches!(it.kind, ErrorKind::Not | ErrorKind::OneOf(Some(_))));
        let problems: BTreeSet<_> = problems.into_iter().map(|problem| describe(&path, problem)).collect();
        self.errors.extend(problems.into_iter().take(MAX_PROBLEMS).map(error));
    }
}

fn compile(mut compiler: Compiler, schema: Value, into: &mut Schemas) -> Result<SchemaIndex, Box<CompileError>> {
    compiler.add_resource(ADDRESS, schema)?;
    Ok(compiler.compile(ADDRESS, into)?)
}

/// Stands in for every document outside the schema, and notes their addresses.
struct StandIn {
    document: Value,
    asked: Rc<RefCell<BTreeSet<String>>>,
}

impl UrlLoader for StandIn {
    fn load(&self, address: &str) -> Result<Value, Box<dyn std::error::Error>> {
        self.asked.borrow_mut().insert(address.to_owned());
        Ok(self.document.clone())
    }
}

/// A document with an empty schema wherever this one points into another.
fn accepting_all(schema: &Value) -> Value {
    let mut document = json!({});
    let mut pending = vec![schema];
    while let Some(value) = pending.pop() {
        pending.extend(value.as_array().into_iter().flatten());
        pending.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        let target = value.get("$ref").and_then(Value::as_str).and_then(|target| target.split_once("#/"));
        let Some((_, pointer)) = target.filter(|(address, _)| !address.is_empty()) else { continue };
        let mut place = &mut document;
        for key in percent_decode_str(pointer).decode_utf8_lossy().split('/').take(crate::k8s::MAX_DEPTH) {
            place = &mut place[key.replace("~1", "/").replace("~0", "~")];
            if place.is_null() {
                *place = json!({});
            }
        }
    }
    document
}

/// Go reads some patterns that this validator does not, such as `[\w-.]`. One of them must not void all other rules.
fn drop_unreadable_patterns(schema: &mut Value, dropped: &mut BTreeSet<String>) {
    let is_readable =
        |pattern: &str| compile(Compiler::new(), json!({"pattern": pattern}), &mut Schemas::new()).is_ok();
    match schema {
        Value::Object(fields) => {
            if let Some(pattern) = fields.get("pattern").and_then(Value::as_str).filter(|it| !is_readable(it)) {
                dropped.insert(pattern.to_owned());
                fields.shift_remove("pattern");
            }
            fields.values_mut().for_each(|field| drop_unreadable_patterns(field, dropped));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_unreadable_patterns(item, dropped)),
        _ => {}
    }
}

/// Go takes some patterns and addresses that this validator does not, so helm may well accept such a schema.
fn is_about_syntax_of_text(error: &CompileError) -> bool {
    match error {
        CompileError::InvalidRegex { .. } => true,
        CompileError::ValidationError { src, .. } => names_a_format(src),
        _ => false,
    }
}

fn names_a_format(error: &ValidationError<'_, '_>) -> bool {
    matches!(error.kind, ErrorKind::Format { .. }) || error.causes.iter().any(names_a_format)
}

/// The failures that each need a fix of their own.
fn causes<'a, 's, 'v>(error: &'a ValidationError<'s, 'v>) -> Vec<&'a ValidationError<'s, 'v>> {
    let is_group = matches!(
        error.kind,
        ErrorKind::Group | ErrorKind::Schema { .. } | ErrorKind::Reference { .. } | ErrorKind::AllOf
    );
    if is_group && !error.causes.is_empty() { error.causes.iter().flat_map(causes).collect() } else { vec![error] }
}

fn describe(prefix: &[String], error: &ValidationError<'_, '_>) -> String {
    let inner = error.instance_location.tokens.iter().map(|token| match token {
        InstanceToken::Prop(key) => Segment::Key(key.to_string()),
        InstanceToken::Item(index) => Segment::Index(*index),
    });
    let path = Path(prefix.iter().cloned().map(Segment::Key).chain(inner).collect());
    match path.0.is_empty() {
        true => format!("the values break the schema: {}", rule(error)),
        false => format!("the value `{path}` breaks the schema: {}", rule(error)),
    }
}

/// What the schema wants. It says nothing of a value but its type and its keys, not even its length.
fn rule(error: &ValidationError<'_, '_>) -> String {
    match &error.kind {
        ErrorKind::Format { want, .. } => format!("must be a valid {want}"),
        ErrorKind::Pattern { want, .. } => format!("must match `{want}`"),
        ErrorKind::MinLength { want, .. } => format!("length must be at least {want}"),
        ErrorKind::MaxLength { want, .. } => format!("length must be at most {want}"),
        ErrorKind::Minimum { want, .. } => format!("must be at least {want}"),
        ErrorKind::Maximum { want, .. } => format!("must be at most {want}"),
        ErrorKind::ExclusiveMinimum { want, .. } => format!("must be above {want}"),
        ErrorKind::ExclusiveMaximum { want, .. } => format!("must be below {want}"),
        ErrorKind::MultipleOf { want, .. } => format!("must be a multiple of {want}"),
        ErrorKind::ContentEncoding { want, .. } | ErrorKind::ContentMediaType { want, .. } => format!("must be {want}"),
        ErrorKind::FalseSchema | ErrorKind::Not => "it is not allowed".to_owned(),
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => {
            let alternatives = error.causes.iter().flat_map(causes).map(rule);
            format!("it fits no alternative ({})", abridged(alternatives, 4, "; "))
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::helm::outline::Outline;

    /// The errors and the warnings for the value `it` of the subchart `db`.
    fn check(mut root: Value, rule: Value, value: Value) -> [String; 2] {
        root["properties"] = json!({"it": rule});
        let chart = Outline { schema: Some(root.to_string().as_bytes().into()), ..Outline::default() };
        let mut findings = Findings::default();
        findings.check(Scope {
            chart: &chart,
            path: vec!["db".into()],
            values: [("it".into(), value)].into_iter().collect(),
        });
        [findings.errors, findings.warnings].map(|all| all.iter().map(Diagnostic::to_string).collect())
    }

    #[test]
    fn an_error_names_the_path_and_the_rule_and_never_the_value() {
        let root = json!({"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"a": {"enum": ["a"]}}});
        for (rule, value, said) in [
            (json!({"type": "integer"}), json!("hunter2"), "want integer, but got string"),
            (json!({"pattern": "^a"}), json!("hunter2"), "must match `^a`"),
            (json!({"format": "ipv4"}), json!("hunter2"), "must be a valid ipv4"),
            (json!({"minLength": 9}), json!("hunter2"), "length must be at least 9"),
            (json!({"maximum": 9}), json!(4242), "must be at most 9"),
            (json!({"multipleOf": 5}), json!(4242), "must be a multiple of 5"),
            (json!({"$ref": "#/definitions/a"}), json!("hunter2"), "value must be 'a'"),
            (json!({"required": ["a"]}), json!({"b": "hunter2"}), "missing properties 'a'"),
            (json!({"anyOf": [{"pattern": "^a"}, false]}), json!("hunter2"), "(must match `^a`; it is not allowed)"),
        ] {
            let [error, _] = check(root.clone(), rule, value);
            assert!(error.contains("the value `db.it` breaks the schema: ") && error.ends_with(said), "{error}");
        }
    }

    #[test]
    fn what_lies_outside_accepts_all_and_the_rest_is_still_checked() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "false").unwrap();
        let on_disk = format!("file://{}", file.path().display());
        for target in [&*on_disk, "other.json", "other.json#/definitions/a~1b/properties/c"] {
            let rule = json!({"allOf": [{"$ref": target}, {"type": "integer"}]});
            let [error, warning] = check(json!({}), rule.clone(), json!(1));
            assert!(error.is_empty() && warning.contains("is not checked"), "{target}: {error} {warning}");
            assert!(check(json!({}), rule, json!("a"))[0].contains("want integer"), "{target}");
        }
        let either = json!({"oneOf": [{"$ref": "urn:a:b"}, {"$ref": "urn:a:c"}]});
        assert_eq!(check(json!({}), either, json!(1)), ["", ""]);
    }

    #[test]
    fn a_broken_schema_is_an_error_unless_helm_may_read_it() {
        assert!(check(json!({}), json!({"type": "word"}), json!(1))[0].contains("the schema is not valid"));
        assert!(check(json!({}), json!({"$ref": "#/nowhere"}), json!(1))[0].contains("the schema is not valid"));
        let [error, warning] = check(json!({}), json!({"patternProperties": {"[\\w-.]": false}}), json!({}));
        assert!(error.is_empty() && warning.contains("the values are not checked"), "{error} {warning}");
    }

    #[test]
    fn a_pattern_that_only_go_reads_leaves_the_other_rules_in_force() {
        let [error, warning] = check(json!({}), json!({"pattern": "^[\\w-.]+$", "maxLength": 2}), json!("a.b"));
        assert!(error.contains("at most 2") && warning.contains("a pattern cannot be read"), "{error} {warning}");
        assert_eq!(check(json!({}), json!({"not": {"pattern": "^[\\w-.]+$"}}), json!("!"))[0], "");
    }
}
