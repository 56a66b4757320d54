//! The `--data-value*` flags, as layers in ytt's order: files, the environment, then single values.

use std::sync::Arc;

use super::inputs::Reader;
use crate::yaml::syntax::Documents;
use crate::yaml::{self, Diagnostic, Node, Origin, Result, SourceFile, Value, text};
use crate::ytt::{DataValue, File, Kind, Layer, YamlOptions};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Data values (each can start with @LIBRARY:)")]
pub struct Args {
    /// Merge plain YAML from a file, a folder or standard input
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    data_values_file: Vec<String>,

    /// Set strings from variables such as PREFIX_a__b
    #[arg(long, value_name = "PREFIX")]
    data_values_env: Vec<String>,

    /// Set YAML values from variables such as PREFIX_a__b
    #[arg(long, value_name = "PREFIX")]
    data_values_env_yaml: Vec<String>,

    /// Set a string
    #[arg(short = 'v', long, value_name = "A.B=TEXT")]
    data_value: Vec<String>,

    /// Set a YAML value
    #[arg(long, value_name = "A.B=YAML")]
    data_value_yaml: Vec<String>,

    /// Set a string to the content of a file
    #[arg(long, value_name = "A.B=PATH")]
    data_value_file: Vec<String>,

    /// Skip the validation of data values
    #[arg(long)]
    pub dangerous_data_values_disable_validation: bool,
}

impl Args {
    pub fn read(&self, reader: &mut Reader, options: YamlOptions) -> Result<Vec<DataValue>> {
        let mut values = Vec::new();
        for flag in &self.data_values_file {
            let (library, path) = addressed(flag);
            let is_folder = std::path::Path::new(path).is_dir();
            for file in reader.expand(path)?.iter().filter(|file| !is_folder || file.kind == Kind::Yaml) {
                let layers = plain_documents(file, options)?.into_iter().map(Layer::Plain);
                values.extend(layers.map(|layer| DataValue { library: library.clone(), layer }));
            }
        }
        for (flags, parse) in [(&self.data_values_env, None), (&self.data_values_env_yaml, Some(options))] {
            for flag in flags {
                values.extend(from_environment(flag, parse)?);
            }
        }
        for (name, flags, parse) in
            [("--data-value", &self.data_value, None), ("--data-value-yaml", &self.data_value_yaml, Some(options))]
        {
            for flag in flags {
                let (key, text) = assignment(name, flag)?;
                values.push(set(key, leaf(format!("{name} {key}"), text, parse)?)?);
            }
        }
        for flag in &self.data_value_file {
            let (key, path) = assignment("--data-value-file", flag)?;
            let [file] = &reader.expand(path)?[..] else {
                return Err(Diagnostic::error(format!("`{path}` is not one file")));
            };
            values.push(set(key, leaf(format!("--data-value-file {flag}"), &text::from_bytes(&file.bytes), None)?)?);
        }
        Ok(values)
    }
}

fn addressed(flag: &str) -> (Option<String>, &str) {
    match flag.split_once(':').filter(|_| flag.starts_with('@')) {
        Some((library, rest)) => (Some(library.to_owned()), rest),
        None => (None, flag),
    }
}

fn assignment<'a>(name: &str, flag: &'a str) -> Result<(&'a str, &'a str)> {
    flag.split_once('=').ok_or_else(|| Diagnostic::error(format!("{name}: expected KEY=VALUE")))
}

fn set(key: &str, leaf: Node) -> Result<DataValue> {
    let (library, path) = addressed(key);
    if path.contains(':') {
        return Err(Diagnostic::error(format!("the key `{key}` has a `:` that does not end a library's address"))
            .at(&leaf.origin));
    }
    Ok(DataValue { library, layer: Layer::Set(path.split('.').map(str::to_owned).collect(), leaf) })
}

/// The text as a string, or else parsed. It may be a password, so it is never quoted.
fn leaf(name: String, text: &str, parse: Option<YamlOptions>) -> Result<Node> {
    let Some(options) = parse else { return Ok(Node::new(text, &Origin::named(name))) };
    let source = Arc::new(SourceFile::new(name, text).with_secret(true));
    let first = yaml::read_with(&source, options.flavor())?.into_iter().next();
    Ok(first.unwrap_or_else(|| Node::new(Value::Null, &Origin::new(&source, 0, 0))))
}

fn from_environment(flag: &str, parse: Option<YamlOptions>) -> Result<Vec<DataValue>> {
    let (library, prefix) = addressed(flag);
    let mut values = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if let Some(path) = name.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('_')) {
            let leaf = leaf(format!("${name}"), &text::from_bytes(value.as_encoded_bytes()), parse)?;
            values.push(DataValue {
                library: library.clone(),
                layer: Layer::Set(path.split("__").map(str::to_owned).collect(), leaf),
            });
        }
    }
    Ok(values)
}

fn plain_documents(file: &File, options: YamlOptions) -> Result<Vec<Node>> {
    let source = Arc::new(SourceFile::decode(&file.name, &file.bytes)?);
    let mut parser = Documents::new(&source, options.flavor(), true);
    let mut documents = Vec::new();
    while let Some(document) = parser.next_document()? {
        documents.extend(Some(document.item.into_node(options.flavor())?).filter(|node| !node.is_null()));
    }
    match parser.comments.iter().find(|comment| comment.text.starts_with('@')) {
        Some(comment) => Err(Diagnostic::error("--data-values-file takes plain YAML, with no `#@`")
            .at(&comment.origin)
            .help("pass a file with annotations to -f")),
        None => Ok(documents),
    }
}
