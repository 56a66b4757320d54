//! A source's Helm options. From weakest to strongest, its values are `valueFiles`, `values` or `valuesObject`,
//! `parameters`, those with `forceString`, and `fileParameters`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::location::Location;
use super::nodes::{self, to_json};
use super::{glob, variables};
use crate::convert::{Remainder, Repository};
use crate::yaml::{self, Diagnostic, Node, Origin, Result};
use crate::{engine, files};

/// Where value files can be, other than in the chart's own source.
pub struct ValueSources {
    /// The name and the files of each source, by `$REF`.
    pub by_ref: BTreeMap<String, (String, Option<Repository>)>,
    /// The sources that only hold values: a file at a URL, or parameters.
    pub added: Vec<Value>,
}

/// A file of one of the release's sources.
#[derive(PartialEq)]
struct File {
    source: String,
    path: String,
}

struct Parameter {
    name: String,
    value: String,
    is_literal: bool,
}

struct Finder<'a> {
    location: &'a Location,
    own: (String, Option<Repository>),
    others: &'a mut ValueSources,
}

pub fn convert(
    spec: &mut Remainder,
    location: &Location,
    repository: Option<&Repository>,
    others: &mut ValueSources,
    source: &mut Value,
) -> Result<()> {
    let at = format!("{}.helm", location.at);
    let release_name = spec.take_text(&format!("{at}.releaseName")).filter(|name| !name.is_empty());
    source["releaseName"] = release_name.unwrap_or_else(|| spec.name.clone()).into();
    source["crds"] = json!(spec.take_if(&format!("{at}.skipCrds"), true).then_some("Skip"));
    // Test hooks run only on request.
    spec.take(&format!("{at}.skipTests"));
    spec.take_if(&format!("{at}.version"), "v3");
    let destination = spec.peek("destination.namespace");
    spec.take_if(&format!("{at}.namespace"), destination);

    let own = (source["name"].as_str().unwrap_or_default().to_owned(), repository.cloned());
    let mut finder = Finder { location, own, others };
    let mut layers = value_files(spec, &at, &mut finder)?;
    let mut values = inline_values(spec, &at)?;
    let late = parameters(spec, location, &at, &mut values, !layers.is_empty())?;
    layers.extend(finder.others.keep(&late));
    for entry in spec.items(&format!("{at}.fileParameters")) {
        let written = spec.take(&entry);
        let (file, _) = finder.find(spec, written["path"].as_str().unwrap_or_default())?;
        let file = json!({"source": file.source, "path": file.path});
        layers.push(json!({"file": file, "helmSet": written["name"], "literal": true}));
    }
    source["valuesFrom"] = layers.into();
    source["values"] = to_json(&values);
    Ok(())
}

fn value_files(spec: &mut Remainder, at: &str, finder: &mut Finder<'_>) -> Result<Vec<Value>> {
    let is_optional = spec.take_if(&format!("{at}.ignoreMissingValueFiles"), true);
    let mut listed = Vec::new();
    for entry in spec.items(&format!("{at}.valueFiles")) {
        if let Some(written) = spec.take_text(&entry) {
            listed.push(finder.find(spec, &written)?);
        }
    }
    let mut found = Vec::new();
    for (file, repository) in &listed {
        let mut paths = vec![file.path.clone()];
        if file.path.contains(['*', '?', '[']) {
            paths = matches(spec, &file.path, repository.as_ref(), is_optional)?;
            // A file that is also named by itself keeps that place.
            paths.retain(|path| !listed.iter().any(|(named, _)| named.source == file.source && named.path == *path));
        }
        for path in paths {
            let file = File { source: file.source.clone(), path };
            if !found.contains(&file) {
                found.push(file);
            }
        }
    }
    let optional = is_optional.then_some(true);
    Ok(found
        .iter()
        .map(|file| json!({"file": {"source": file.source, "path": file.path}, "optional": optional}))
        .collect())
}

fn matches(spec: &mut Remainder, pattern: &str, files: Option<&Repository>, is_optional: bool) -> Result<Vec<String>> {
    let unread = || Diagnostic::error(format!("the value files {pattern} cannot be listed without their repository"));
    let matcher = glob::within_folders(pattern)?;
    let mut paths = glob::candidates(files.ok_or_else(unread)?, pattern)?;
    paths.retain(|path| matcher.is_match(path));
    if paths.is_empty() && !is_optional {
        return Err(Diagnostic::error(format!("no value file matches {pattern}")));
    }
    spec.caution(&format!("the value files {pattern} are listed as they are now"), "add later ones to `valuesFrom`");
    Ok(paths)
}

impl Finder<'_> {
    fn find(&mut self, spec: &mut Remainder, written: &str) -> Result<(File, Option<Repository>)> {
        let referred = written.split_once('/').and_then(|(first, rest)| Some((self.others.by_ref.get(first)?, rest)));
        let ((source, repository), folder, path) = match referred {
            Some((other, rest)) => (other.clone(), ".".to_owned(), rest),
            None if written.starts_with('$') && !written.contains("ARGOCD_") => {
                return Err(Diagnostic::error(format!("no source has the `ref` that {written} starts with")));
            }
            None => (self.own.clone(), self.location.folder(), written),
        };
        let path = variables::expand(spec, self.location, path);
        if path.contains("://") {
            return Ok((self.download(&path)?, None));
        }
        let path = match path.strip_prefix('/') {
            Some(from_root) => files::join(".", from_root),
            None => files::join(&folder, &path),
        };
        if !files::is_within(&path, ".") {
            return Err(Diagnostic::error(format!("the value file {written} is outside its repository")));
        }
        Ok((File { source, path }, repository))
    }

    fn download(&mut self, url: &str) -> Result<File> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        if !matches!(scheme, "http" | "https") {
            return Err(Diagnostic::error(format!("Helm plugins are not supported ({scheme}://)"))
                .help("for a file that SOPS encrypted, name it in `valuesFrom` and set `decryption`"));
        }
        let source = format!("values-url-{}", self.others.added.len() + 1);
        self.others.added.push(json!({"name": source, "http": {"url": url}, "renderer": "None"}));
        // The name that an `http` source gives its one file.
        let path = rest.split(['?', '#']).next().and_then(|rest| rest.split_once('/')).unwrap_or_default().1;
        let path = match &*percent_encoding::percent_decode_str(files::name(path)).decode_utf8_lossy() {
            "" => "index.yaml".to_owned(),
            name if name.contains('.') => name.to_owned(),
            name => format!("{name}.yaml"),
        };
        Ok(File { source, path })
    }
}

/// `valuesObject` takes the place of `values`, and is not merged with it.
fn inline_values(spec: &mut Remainder, at: &str) -> Result<Node> {
    let text = spec.take(&format!("{at}.values"));
    let object = spec.take(&format!("{at}.valuesObject"));
    let values = match if object.is_null() { text } else { object } {
        Value::String(text) => nodes::parse(&format!("spec.{at}.values"), &text)?,
        other => Node::from_json(&other, &Origin::default()),
    };
    if values.is_null() {
        return Ok(yaml::Value::empty_map().into());
    }
    if !to_json(&values).is_object() {
        return Err(Diagnostic::error(format!("the values of spec.{at} must be a map that JSON can hold")));
    }
    Ok(values)
}

/// Sets them in `values`, and returns those that reach into a list which only a value file can have.
fn parameters(
    spec: &mut Remainder,
    location: &Location,
    at: &str,
    values: &mut Node,
    has_files: bool,
) -> Result<Vec<Parameter>> {
    let mut written: Vec<_> = spec.items(&format!("{at}.parameters")).iter().map(|entry| spec.take(entry)).collect();
    written.sort_by_key(|parameter| parameter["forceString"] == true);
    let mut late = Vec::new();
    for parameter in written {
        let name = parameter["name"].as_str().unwrap_or_default();
        let is_string = parameter["forceString"] == true;
        let value = match &parameter["value"] {
            Value::Null => String::new(),
            Value::String(text) => variables::expand(spec, location, text),
            other => other.to_string(),
        };
        if let Some((list, _)) = name.split_once('[')
            && has_files
            && keys_of(list).iter().try_fold(&*values, |node, key| node.get(key)).is_none()
        {
            // To `helmSet`, quotes are no part of the value.
            let is_literal = is_string || value.starts_with(['"', '\'']);
            let value = if is_literal { value.replace("\\,", ",") } else { escape_commas(&value) };
            late.push(Parameter { name: name.to_owned(), value, is_literal });
            continue;
        }
        engine::helm_set(values, &format!("{name}={}", escape_commas(&value)), is_string)
            .map_err(|error| error.context(format_args!("the parameter {name}")))?;
    }
    Ok(late)
}

impl ValueSources {
    /// `helmSet` reads its value from a file, so each parameter becomes one. Returns the entries of `valuesFrom`.
    fn keep(&mut self, parameters: &[Parameter]) -> Vec<Value> {
        let name = format!("parameters-{}", self.added.len() + 1);
        let mut source = json!({"name": name, "renderer": "None"});
        let mut layers = Vec::new();
        for (index, parameter) in parameters.iter().enumerate() {
            let path = format!("{index}.txt");
            source["inline"][&path] = parameter.value.as_str().into();
            let file = json!({"source": name, "path": path});
            layers.push(json!({"file": file, "helmSet": parameter.name, "literal": parameter.is_literal}));
        }
        self.added.extend((!parameters.is_empty()).then_some(source));
        layers
    }
}

/// A comma is part of the value, except in a list such as `{a,b}`.
fn escape_commas(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        return value.to_owned();
    }
    value.replace("\\,", ",").replace(',', "\\,")
}

/// Splits a parameter's name at the dots that have no backslash.
fn keys_of(name: &str) -> Vec<String> {
    name.replace("\\.", "\0").split('.').map(|key| key.replace('\0', ".")).collect()
}
