//! The ytt dialect: YAML templates with Starlark in their comments, overlays and data values.

use std::sync::Arc;

use crate::yaml::{self, Diagnostic, Document, Node, Result, SourceFile};

/// One input file.
#[derive(Clone)]
pub struct File {
    /// The path that `load` and `data.read` see, with `/` between its parts.
    pub path: String,
    /// The name that messages show.
    pub name: String,
    pub bytes: Arc<[u8]>,
}

/// Fetches a file that a template names by a path above its root, such as `../shared/lib.star`.
pub type Outside<'a> = &'a dyn Fn(&str) -> Result<Option<File>>;

#[derive(Default)]
pub struct Input<'a> {
    /// In order: it decides the order of the output and of overlays.
    pub files: Vec<File>,
    /// Plain data values, merged in order as `--data-values-file` does.
    pub values: Vec<Node>,
    /// Read-only data to load: `("@trel:release", "release", node)` serves `load("@trel:release", "release")`.
    pub modules: Vec<(&'static str, &'static str, Node)>,
    pub outside: Option<Outside<'a>>,
    /// The source or overlay that the files belong to.
    pub step: String,
}

#[derive(Default)]
pub struct Output {
    pub documents: Vec<Document>,
    /// The documents as the templates wrote them, with the same identities.
    pub before_overlays: Vec<Document>,
    /// Also what templates `print`.
    pub warnings: Vec<Diagnostic>,
}

pub fn render(input: Input<'_>) -> Result<Output> {
    let mut documents = Vec::new();
    for file in input.files.iter().filter(|file| file.path.ends_with(".yml") || file.path.ends_with(".yaml")) {
        let source = Arc::new(SourceFile::decode(&file.name, &file.bytes)?.in_step(&input.step));
        documents.extend(yaml::read(&source)?.into_iter().filter(|root| !root.is_blank()).map(Document::new));
    }
    Ok(Output { before_overlays: documents.clone(), documents, warnings: Vec::new() })
}
