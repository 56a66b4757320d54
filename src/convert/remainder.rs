//! What is left of a foreign resource's spec as its fields are carried over. All that is left at the end is reported.

use serde_json::Value;

use crate::yaml::{self, Diagnostic, Json, Node, Path, Segment};

pub struct Remainder {
    /// `Kind namespace/name`.
    pub owner: String,
    pub api_version: String,
    pub name: String,
    pub namespace: Option<String>,
    /// Why the release cannot take the resource's place.
    pub stays: Option<String>,
    /// Whether its objects are for a cluster that its release does not name.
    pub is_remote: bool,
    spec: Node,
    warnings: Vec<Diagnostic>,
}

fn parsed(path: &str) -> Path {
    path.parse().unwrap_or_default()
}

impl Remainder {
    pub fn of(document: &Node) -> Self {
        let name = document.str_at(&["metadata", "name"]).unwrap_or_default().to_owned();
        Self {
            owner: format!("{} {name}", document.str_at(&["kind"]).unwrap_or_default()),
            namespace: document.str_at(&["metadata", "namespace"]).map(str::to_owned),
            spec: document.get("spec").cloned().unwrap_or_default(),
            api_version: document.str_at(&["apiVersion"]).unwrap_or_default().to_owned(),
            stays: None,
            is_remote: false,
            warnings: Vec::new(),
            name,
        }
    }

    /// Null if it is not there.
    pub fn peek(&self, path: &str) -> Value {
        let text = parsed(path).select(&self.spec).first().and_then(|node| Json::default().write(node).ok());
        text.and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    pub fn take(&mut self, path: &str) -> Value {
        let value = self.peek(path);
        parsed(path).for_each_mut(&mut self.spec, &mut |node| node.value = yaml::Value::Null);
        value
    }

    pub fn take_text(&mut self, path: &str) -> Option<String> {
        self.peek(path).is_string().then(|| self.take(path))?.as_str().map(str::to_owned)
    }

    /// Takes the field if it has this value, and says whether it had.
    pub fn take_if(&mut self, path: &str, value: impl Into<Value>) -> bool {
        self.peek(path) == value.into() && !self.take(path).is_null()
    }

    /// Takes a Go duration, rounded up to the seconds that a release can state.
    pub fn take_duration(&mut self, path: &str) -> Option<String> {
        let seconds = humantime::parse_duration(self.peek(path).as_str()?).ok()?.as_secs().max(1);
        self.take(path);
        let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
        Some(parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect())
    }

    /// The paths of a list's items.
    pub fn items(&self, path: &str) -> Vec<String> {
        (0..self.peek(path).as_array().map_or(0, Vec::len)).map(|index| format!("{path}[{index}]")).collect()
    }

    /// Reports a field as not carried over, if it is set, with what to do instead.
    pub fn give_up(&mut self, path: &str, advice: &str) {
        if let Some(warning) =
            parsed(path).select(&self.spec).into_iter().find(|node| is_set(node)).map(|node| self.lost(path, node))
        {
            self.warnings.push(warning.help(advice));
        }
        self.take(path);
    }

    /// It deploys to another cluster, which its release could not reach.
    pub fn lack_login(&mut self, why: String) {
        self.is_remote = true;
        self.stays = Some(why);
    }

    /// Says that the release will act differently.
    pub fn caution(&mut self, difference: &str, advice: &str) {
        self.warnings.push(Diagnostic::warning(format!("{}: {difference}", self.owner)).help(advice));
    }

    pub fn absorb(&mut self, other: Self) {
        self.warnings.extend(other.into_warnings());
    }

    fn lost(&self, path: impl std::fmt::Display, node: &Node) -> Diagnostic {
        Diagnostic::warning(format!("{}: spec.{path} is not carried over", self.owner)).at(&node.origin)
    }

    pub fn into_warnings(mut self) -> Vec<Diagnostic> {
        let mut warnings = std::mem::take(&mut self.warnings);
        self.collect(&self.spec, &mut Path::default(), &mut warnings);
        warnings
    }

    /// A part of which nothing was taken is reported as a whole.
    fn collect(&self, node: &Node, path: &mut Path, found: &mut Vec<Diagnostic>) {
        if !path.0.is_empty() && is_set(node) && !has_gap(node) {
            return found.push(self.lost(&*path, node));
        }
        let entries = node.entries().map(|(key, child)| (Segment::from(key), child));
        for (segment, child) in
            entries.chain(node.items().iter().enumerate().map(|(index, item)| (Segment::Index(index), item)))
        {
            path.0.push(segment);
            self.collect(child, path, found);
            path.0.pop();
        }
    }
}

fn children(node: &Node) -> impl Iterator<Item = &Node> {
    node.entries().map(|(_, child)| child).chain(node.items())
}

/// `false` is what the API server fills in for a switch that nobody set.
fn is_set(node: &Node) -> bool {
    if node.is_scalar() { !node.is_null() && node.as_bool() != Some(false) } else { children(node).any(is_set) }
}

fn has_gap(node: &Node) -> bool {
    node.is_null() || children(node).any(has_gap)
}

/// Drops the fields that are null or empty, but for those among a user's own values and patches.
pub fn without_blanks(mut value: Value) -> Value {
    let is_blank = |value: &Value| match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null(),
    };
    match &mut value {
        Value::Array(items) => {
            *items = items.drain(..).map(without_blanks).filter(|item| !is_blank(item)).collect();
        }
        Value::Object(fields) => fields.retain(|key, field| {
            if key != "values" && key != "patches" {
                *field = without_blanks(field.take());
            }
            !is_blank(field)
        }),
        _ => {}
    }
    value
}

/// Whether the warning is of a lost field that has a say in the objects, and not only in how they are applied.
pub fn shapes_objects(warning: &Diagnostic) -> bool {
    let fields = ["chart", "fetch", "patches", "postBuild", "postRenderers", "source", "template"];
    let lost = warning.message().strip_suffix(" is not carried over").and_then(|text| text.split_once(": spec."));
    lost.is_some_and(|(_, path)| fields.iter().any(|field| path.starts_with(field)))
}
