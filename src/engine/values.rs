//! Merges a release's layers of values into the one map that a source gets.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::digest::Fields;
use super::helm_set::helm_set_at;
use crate::yaml::{self, Diagnostic, Node, Origin, Path, Result, SourceFile, Value, did_you_mean};

/// One layer of values.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Values {
    /// Where it was set, for messages.
    pub name: String,
    pub bytes: Vec<u8>,
    /// A source and a path in it, from which the bytes are yet to be read.
    pub file: Option<(String, String)>,
    /// With a path, the bytes are one string to put there. Without, they are YAML or JSON.
    pub to_path: Option<String>,
    /// With a path, the bytes are what `helm --set` is to put there.
    pub helm_set: Option<String>,
    /// Whether that takes them as one string.
    pub is_literal: bool,
    /// Whether its file may be missing.
    pub is_optional: bool,
    /// Whether `spec.substituteValues` applies to it.
    pub is_substituted: bool,
    pub is_secret: bool,
    /// The only paths that it may set, where a set lets a namespace override values.
    pub only: Option<Vec<String>>,
}

impl Values {
    pub(super) fn fields(&self) -> Fields {
        let Self { name: _, bytes, file, to_path, helm_set, is_literal, is_optional, is_substituted, is_secret, only } =
            self;
        Fields::default()
            .with("bytes", &hex::encode(bytes))
            .with("file", file)
            .with("toPath", to_path)
            .with("helmSet", helm_set)
            .with("literal", is_literal)
            .with("optional", is_optional)
            .with("substituted", is_substituted)
            .with("secret", is_secret)
            .with("only", only)
    }

    /// The layer as maps, one for each of its documents.
    pub(super) fn read(&self) -> Result<Vec<Node>> {
        if let Some(path) = &self.to_path {
            return Ok(vec![self.nest(path)?]);
        }
        if let Some(path) = &self.helm_set {
            let mut root = Value::empty_map().into();
            return self.assign(path, &mut root).map(|()| vec![root]);
        }
        let file = Arc::new(SourceFile::decode(&self.name, &self.bytes)?.with_secret(self.is_secret));
        let mut documents = yaml::read(&file).map_err(|error| {
            // Even the cause can quote the text, and what is not yet parsed cannot be masked.
            if self.is_secret { error.reworded("the Secret's key is not valid YAML") } else { error }
        })?;
        documents.retain(|document| !document.is_null());
        match documents.iter().find(|document| document.as_map().is_none()) {
            None => Ok(documents),
            Some(other) => Err(Diagnostic::error(format!("values must be a map, not a {}", other.type_name()))
                .at(&other.origin)
                .help("to use the content as one string, set `toPath`")),
        }
    }

    /// What Flux does for a `targetPath`.
    fn assign(&self, path: &str, values: &mut Node) -> Result<()> {
        const QUOTES: [char; 2] = ['\'', '"'];
        let content = yaml::text::from_bytes(&self.bytes);
        let is_quoted = QUOTES.iter().any(|quote| content.starts_with(*quote) && content.ends_with(*quote));
        let value = match content.as_ref() {
            text if self.is_literal => text.chars().flat_map(|character| ['\\', character]).collect(),
            text if is_quoted => text.trim_matches(QUOTES).to_owned(),
            text => text.to_owned(),
        };
        let origin = Origin::named(&self.name);
        helm_set_at(values, &format!("{path}={value}"), self.is_literal || is_quoted, &origin)
            .map_err(|error| error.context(format_args!("helmSet `{path}`")).at(&origin))
    }

    fn nest(&self, path: &str) -> Result<Node> {
        let origin = Origin::named(&self.name);
        let parsed: Path = path.parse().map_err(|error: Diagnostic| error.context("toPath").at(&origin))?;
        let keys = parsed.keys().ok_or_else(|| {
            Diagnostic::error(format!("toPath `{path}` leads into a list, which cannot be set item by item"))
                .at(&origin)
        })?;
        let mut root = Node::new(Value::empty_map(), &origin);
        let leaf = keys.iter().fold(&mut root, |node, key| node.entry(key, &origin));
        leaf.value = yaml::text::from_bytes(&self.bytes).as_ref().into();
        Ok(root)
    }
}

/// The layers merged in order over `base`.
pub fn merge(base: Node, layers: &[Values]) -> Result<Node> {
    merge_edited(base, layers, |_, document| Ok(document))
}

/// The same, with each document of a layer changed first.
pub fn merge_edited(mut base: Node, layers: &[Values], edit: impl Fn(&Values, Node) -> Result<Node>) -> Result<Node> {
    for layer in layers {
        if let Some(path) = &layer.helm_set {
            layer.assign(path, &mut base)?;
            continue;
        }
        for document in layer.read()? {
            let document = edit(layer, document)?;
            if let Some(paths) = &layer.only {
                check_override(&document, paths)?;
            }
            merge_node(&mut base, &document);
        }
    }
    Ok(base)
}

fn check_override(document: &Node, paths: &[String]) -> Result<()> {
    let in_spec = |error: Diagnostic| error.context("spec.overrides.paths");
    let parsed = paths.iter().map(|text| text.parse()).collect::<Result<Vec<Path>>>().map_err(in_spec)?;
    let allowed = parsed.iter().map(Path::keys).collect::<Option<Vec<_>>>();
    let allowed =
        allowed.ok_or_else(|| in_spec(Diagnostic::error("a path leads into a list, which is set as a whole")))?;
    stay_within(document, &mut Vec::new(), &allowed)
        .map_err(|error| error.help(format!("the set allows {}", paths.join(", "))))
}

/// Above an allowed path there may only be maps, since anything else would replace its siblings too.
fn stay_within(node: &Node, path: &mut Vec<String>, allowed: &[Vec<&str>]) -> Result<()> {
    if allowed.iter().any(|one| one == path) {
        return Ok(());
    }
    if node.as_map().is_none() || !allowed.iter().any(|one| one.get(..path.len()).is_some_and(|start| start == path)) {
        return Err(Diagnostic::error(format!("a namespace may not set `{}`", path.join("."))).at(&node.origin));
    }
    for (key, child) in node.entries() {
        path.push(key.to_string());
        stay_within(child, path, allowed)?;
        path.pop();
    }
    Ok(())
}

fn merge_node(base: &mut Node, over: &Node) {
    match (base.as_map_mut(), over.as_map()) {
        (Some(base), Some(over)) => {
            for (key, node) in over {
                merge_node(base.entry(key.clone()).or_insert_with(Node::default), node);
            }
        }
        _ => *base = over.clone(),
    }
}

/// The map that a `valuesPath` leads to.
pub fn subtree(values: &Node, path: &str) -> Result<Node> {
    let parsed: Path = path.parse().map_err(|error: Diagnostic| error.context("valuesPath"))?;
    match parsed.select(values)[..] {
        [found] if found.as_map().is_some() => Ok(found.clone()),
        [found] if !found.is_null() => {
            Err(Diagnostic::error(format!("valuesPath `{path}` must lead to a map, not a {}", found.type_name()))
                .at(&found.origin))
        }
        // A source whose part of the values is not set runs on its defaults.
        [] | [_] => Ok(Value::empty_map().into()),
        _ => Err(Diagnostic::error(format!("valuesPath `{path}` leads to several values"))),
    }
}

/// A warning if a `valuesPath` leads nowhere although there are values.
pub fn misleading_path(values: &Node, path: &str) -> Option<Diagnostic> {
    let parsed: Path = path.parse().ok()?;
    let mut node = Some(values).filter(|values| !values.is_blank())?;
    for key in parsed.keys()? {
        let Some(child) = node.get(key) else {
            let warning =
                Diagnostic::warning(format!("valuesPath `{path}` leads nowhere, so its source has its defaults"));
            let present = || node.entries().filter_map(|(key, _)| key.as_str());
            let nearest = did_you_mean(key, present()).and_then(|likely| node.get(&likely)).unwrap_or(node);
            let warning = warning.at(&nearest.origin).help(format!("if that is meant, set `{path}` to {{}}"));
            return Some(warning.suggest(key, present()));
        };
        node = child;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_reaches_nothing_beside_or_above_its_paths() {
        let is_allowed = |text: &str| {
            let only = Some(vec!["quota.pods".into(), "labels".into()]);
            merge(Node::default(), &[Values { bytes: text.into(), only, ..Values::default() }]).is_ok()
        };
        for text in ["", "quota: {}", "quota: {pods: 5}", "labels: {a: {b: c}}", "labels: null"] {
            assert!(is_allowed(text), "{text}");
        }
        let merged = "labels: &a {cpu: 1}\nquota: {<<: *a}";
        for text in
            ["quota: null", "quota: [1]", "quota: {cpu: 1}", "quota.pods: 5", "other: {}", "{}\n---\na: 1", merged]
        {
            assert!(!is_allowed(text), "{text}");
        }
    }
}
