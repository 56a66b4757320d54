//! Writes results: to standard output in one of ytt's formats, or as files.

use std::path::{Component, Path};

use indexmap::IndexMap;

use crate::cli::output;
use crate::sandbox::Limits;
use crate::yaml::{Diagnostic, Json, Node, Origin, Result, Value, Writer, text, write_documents};
use crate::ytt::Output;

/// The column of positions grows by this much more than it has to.
const SPARE_WIDTH: usize = 10;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
    Pos,
    OpenapiV3,
}

impl Format {
    pub fn choose(given: &[Self], inspects_schema: bool) -> Result<Self> {
        let (schemas, formats): (Vec<Self>, Vec<Self>) = given.iter().partition(|format| **format == Self::OpenapiV3);
        match &formats[..] {
            _ if schemas.is_empty() == inspects_schema => {
                Err(Diagnostic::error("--data-values-schema-inspect and -o openapi-v3 only work together"))
            }
            [first, rest @ ..] if rest.iter().any(|other| other != first) => {
                Err(Diagnostic::error("-o names more than one format"))
            }
            _ => Ok(formats.first().copied().unwrap_or(Self::Yaml)),
        }
    }

    pub fn write<'a>(self, documents: impl IntoIterator<Item = &'a Node>, limits: &Limits) -> Result<String> {
        let mut yaml = Writer::default();
        let mut other = String::new();
        let mut width = 0;
        for document in documents {
            match self {
                Self::Json => other.push_str(&Json::GO.write(document)?),
                Self::Pos => positions(&mut other, &mut width, "[doc]", document, 0),
                Self::Yaml | Self::OpenapiV3 => yaml.document(document),
            }
            limits.check_output(yaml.len() + other.len())?;
        }
        Ok(yaml.finish() + &other)
    }
}

/// Each node after the file and line that set it.
fn positions(out: &mut String, width: &mut usize, label: &str, node: &Node, depth: usize) {
    let mut line = |origin: Option<&Origin>, depth: usize, text: &str| {
        let place = origin.map(|origin| if origin.is_known() { origin.to_string() } else { "?".to_owned() });
        let place = place.unwrap_or_default();
        if place.len() > *width {
            *width = place.len() + SPARE_WIDTH;
        }
        out.push_str(&format!("{place:>0$} | {1}{text}\n", *width, "  ".repeat(depth)));
    };
    let scalar = node.is_scalar().then(|| write_documents([&node.value]));
    match scalar.as_deref().map(str::trim_end) {
        Some(scalar) if depth > 0 && !scalar.contains('\n') => {
            line(Some(&node.origin), depth, &format!("{label} {scalar}"))
        }
        scalar => {
            line(Some(&node.origin), depth, label);
            scalar.into_iter().flat_map(str::lines).for_each(|text| line(None, depth + 1, text));
        }
    }
    let items = node.items().iter().enumerate().map(|(index, item)| (format!("[{index}]"), item));
    for (label, child) in node.entries().map(|(key, child)| (format!("{key}:"), child)).chain(items) {
        positions(out, width, &label, child, depth + 1);
    }
}

pub fn files(rendered: &Output, folder: &Path, empty_first: bool, limits: &Limits) -> Result<()> {
    // A file that has lost all its documents is written too, or an earlier run's would stay.
    let mut by_path: IndexMap<&str, Vec<&Value>> =
        rendered.paths_before_overlays.iter().map(|path| (path.as_str(), Vec::new())).collect();
    for (path, document) in rendered.paths.iter().zip(&rendered.documents) {
        by_path.entry(if path.is_empty() { "overlays.yml" } else { path }).or_default().push(&document.root);
    }
    let texts = rendered.texts.iter().map(|(path, text)| (path.as_str(), text.clone()));
    let mut contents = IndexMap::new();
    for (path, content) in texts.chain(by_path.into_iter().map(|(path, documents)| (path, write_documents(documents))))
    {
        if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(Diagnostic::error(format!("`{path}` would be written outside the output folder")));
        }
        if contents.insert(path, content).is_some() {
            return Err(Diagnostic::error(format!("two templates would both be written to `{path}`")));
        }
    }
    limits.check_output(contents.values().map(String::len).sum())?;
    let failed = |path: &Path, error| Diagnostic::error(format!("cannot write `{}`: {error}", path.display()));
    if empty_first && let Ok(real) = folder.canonicalize() {
        if std::env::current_dir().is_ok_and(|current| current.starts_with(&real)) {
            return Err(Diagnostic::error(format!(
                "`{}` holds the current folder, so it is not emptied",
                folder.display()
            )));
        }
        std::fs::remove_dir_all(folder).map_err(|error| failed(folder, error))?;
    }
    for (path, content) in contents {
        let path = folder.join(path);
        output::print(format!("creating: {}\n", path.display()))?;
        std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| std::fs::write(&path, text::to_bytes(&content)))
            .map_err(|error| failed(&path, error))?;
    }
    Ok(())
}
