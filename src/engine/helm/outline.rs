//! What a chart and its subcharts say about themselves: names, dependencies, default values and schemas.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use crate::files::{self, Files};
use crate::yaml::{self, Diagnostic, Node, Origin, Result, SourceFile};

pub const VALUES_FILE: &str = "values.yaml";
pub const SCHEMA_FILE: &str = "values.schema.json";

/// In each pair, the file of Helm 2 wins.
const MANIFESTS: [&str; 2] = ["requirements.yaml", "Chart.yaml"];
const LOCKS: [&str; 2] = ["requirements.lock", "Chart.lock"];

/// helm's own limit on what a package unpacks to.
const MAX_UNPACKED_BYTES: u64 = 100 << 20;
/// A package can hold itself, and a folder can depend on itself.
pub const DEEPEST_SUBCHART: usize = 20;

/// The files that matter here, by their path in the chart.
type Contents = BTreeMap<String, Arc<[u8]>>;

#[derive(Clone, Default)]
pub struct Outline {
    /// As messages name it. For a packed subchart it is the package.
    pub folder: String,
    pub name: String,
    pub version: String,
    pub requirements: Vec<Requirement>,
    /// The lock file's name, and its entries.
    pub lock: Option<(&'static str, Vec<Requirement>)>,
    pub values: Option<Arc<[u8]>>,
    pub schema: Option<Arc<[u8]>>,
    pub subcharts: Vec<Outline>,
}

/// An entry of `dependencies`. What it does not give is empty.
#[derive(Clone, Default)]
pub struct Requirement {
    pub name: String,
    pub version: String,
    pub repository: String,
    pub alias: String,
    pub condition: String,
    pub tags: Vec<String>,
    /// Each with its path in the subchart's values, and in the parent's.
    pub imports: Vec<(String, String)>,
    pub origin: Origin,
}

impl Outline {
    pub fn read(files: &dyn Files, folder: &str) -> Result<Self> {
        let mut contents = Contents::new();
        for path in files.walk_chart(folder)?.into_iter().filter(|path| matters(path)) {
            let bytes = files.read(&files::join(folder, &path))?;
            contents.insert(path, bytes.into());
        }
        Self::of(folder, &contents, 0)
    }

    fn of(folder: &str, contents: &Contents, depth: usize) -> Result<Self> {
        if depth > DEEPEST_SUBCHART {
            return Err(Diagnostic::error(format!("`{folder}` is past the limit of {DEEPEST_SUBCHART} nested charts")));
        }
        let parse = |name: &str| contents.get(name).map(|bytes| first_document(folder, name, bytes)).transpose();
        let [old, new] = MANIFESTS.map(parse);
        let chart = new?.ok_or_else(|| Diagnostic::error(format!("`{folder}` holds no Chart.yaml")))?;
        let old = old?.filter(|old| old.get("dependencies").is_some());
        let mut lock = None;
        if let Some(name) = LOCKS.into_iter().find(|name| contents.contains_key(*name)) {
            lock = parse(name)?.map(|document| (name, requirements(&document)));
        }
        Ok(Self {
            folder: folder.to_owned(),
            name: text(chart.get("name")),
            version: text(chart.get("version")),
            requirements: requirements(old.as_ref().unwrap_or(&chart)),
            lock,
            values: contents.get(VALUES_FILE).cloned(),
            schema: contents.get(SCHEMA_FILE).cloned(),
            subcharts: subcharts(folder, contents, depth)?,
        })
    }

    /// The dependencies that `charts/` lacks. helm goes by the name alone.
    pub fn missing(&self) -> impl Iterator<Item = (usize, &Requirement)> {
        let is_missing = |wanted: &Requirement| self.subcharts.iter().all(|subchart| subchart.name != wanted.name);
        self.requirements.iter().enumerate().filter(move |(_, wanted)| is_missing(wanted))
    }

    pub fn has_schema(&self) -> bool {
        self.schema.is_some() || self.subcharts.iter().any(Self::has_schema)
    }
}

fn matters(mut path: &str) -> bool {
    while let Some(rest) = path.strip_prefix("charts/") {
        match rest.split_once('/') {
            _ if rest.starts_with(['.', '_']) => return false,
            Some((_, inner)) => path = inner,
            None => return rest.ends_with(".tgz"),
        }
    }
    MANIFESTS.iter().chain(&LOCKS).chain(&[VALUES_FILE, SCHEMA_FILE]).any(|name| *name == path)
}

fn subcharts(folder: &str, contents: &Contents, depth: usize) -> Result<Vec<Outline>> {
    let mut by_name = BTreeMap::<&str, Contents>::new();
    for (path, bytes) in contents {
        let Some(rest) = path.strip_prefix("charts/") else { continue };
        match rest.split_once('/') {
            Some((name, inner)) => {
                by_name.entry(name).or_default().insert(inner.to_owned(), bytes.clone());
            }
            None => {
                let unreadable = |error| Diagnostic::error(format!("cannot unpack `{folder}/{path}`: {error}"));
                by_name.insert(rest, unpack(bytes).map_err(unreadable)?);
            }
        }
    }
    by_name.iter().map(|(name, inner)| Outline::of(&format!("{folder}/charts/{name}"), inner, depth + 1)).collect()
}

fn unpack(package: &[u8]) -> io::Result<Contents> {
    let mut archive = tar::Archive::new(flate2::read::MultiGzDecoder::new(package).take(2 * MAX_UNPACKED_BYTES));
    let mut contents = Contents::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        let path = files::join(".", name.split_once('/').map_or("", |(_, rest)| rest));
        if entry.header().entry_type().is_file() && matters(&path) {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            contents.insert(path, bytes.into());
        }
    }
    Ok(contents)
}

fn first_document(folder: &str, name: &str, bytes: &[u8]) -> Result<Node> {
    let documents = yaml::read(&Arc::new(SourceFile::decode(files::join(folder, name), bytes)?))?;
    Ok(documents.into_iter().find(|document| !document.is_null()).unwrap_or_default())
}

/// helm takes a number where it wants a string, as in `version: 1.2`.
fn text(node: Option<&Node>) -> String {
    node.filter(|node| node.is_scalar() && !node.is_null()).map(|node| node.to_string()).unwrap_or_default()
}

fn requirements(document: &Node) -> Vec<Requirement> {
    let requirement = |entry: &Node| {
        let list = |key| entry.get(key).map_or(&[][..], |list| list.items()).iter();
        let import = |import: &Node| match import.as_str() {
            Some(export) => (format!("exports.{export}"), ".".to_owned()),
            None => (text(import.get("child")), text(import.get("parent"))),
        };
        Requirement {
            name: text(entry.get("name")),
            version: text(entry.get("version")),
            repository: text(entry.get("repository")),
            alias: text(entry.get("alias")),
            condition: text(entry.get("condition")),
            tags: list("tags").map(|tag| text(Some(tag))).collect(),
            imports: list("import-values").map(import).collect(),
            origin: entry.origin.clone(),
        }
    };
    document.get("dependencies").map_or(&[][..], |list| list.items()).iter().map(requirement).collect()
}
