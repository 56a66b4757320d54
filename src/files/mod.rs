//! How pure code asks for files, and for what others must fetch or run. Paths have `/` between their parts on every system.

mod keys;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::keys::{KeyRequest, MasterKey, Unwrapped, WrappedKey};
use crate::yaml::Result;

/// What a path leads to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The path with every link followed.
    pub path: String,
    pub is_folder: bool,
}

pub trait Files {
    /// `None` if nothing is there.
    fn locate(&self, path: &str) -> Result<Option<Entry>>;

    fn read(&self, path: &str) -> Result<Vec<u8>>;

    /// The same, but a file that is encrypted stays so.
    fn read_undecrypted(&self, path: &str) -> Result<Vec<u8>> {
        self.read(path)
    }

    /// The files below a folder, relative to it and in order. Hidden folders, such as `.git`, are left out.
    fn walk(&self, folder: &str) -> Result<Vec<String>>;

    /// The same for the files that helm takes as a chart's: all of a package, and of any other folder those that its
    /// `.helmignore` leaves.
    fn walk_chart(&self, folder: &str) -> Result<Vec<String>>;

    /// The names in one folder, hidden ones too, in order. A folder's name ends in `/`. Links to folders are left out.
    fn list(&self, folder: &str) -> Result<Vec<String>>;
}

/// What a render can find that it needs, beyond its own files.
pub trait Host: Files {
    /// Fetches a branch, tag or commit, or with "" the default branch, and names the folder that now holds it.
    fn checkout(&self, url: &str, reference: &str) -> Result<String>;

    /// Fetches a chart, and names the folder that now holds it.
    fn dependency(&self, dependency: &Dependency) -> Result<String>;

    fn download(&self, url: &str) -> Result<Vec<u8>>;

    /// What `helm template` prints.
    fn template(&self, chart: &Chart) -> Result<Vec<u8>>;

    /// The same as `helm install` or `helm upgrade` would render it, in a cluster that `answer` speaks for.
    fn install(&self, chart: &Chart, target: &Target, answer: &Answer<'_>) -> Result<Installed>;

    /// Asks the master keys of a SOPS file, apart from those of age.
    fn unwrap_keys(&self, _request: &KeyRequest) -> Result<Unwrapped> {
        Ok(Unwrapped::Refused(Vec::new()))
    }

    /// Hears whose code runs now, or "" for nobody's. A render that is stopped at a limit can no longer say.
    fn running(&self, _file: &str) {}
}

/// A chart, and what to render it with. It can hold secrets, so it cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Chart {
    pub location: ChartLocation,
    /// Merged in order, over the chart's defaults.
    pub values: Vec<ChartValues>,
    pub release_name: Option<String>,
    pub name_template: Option<String>,
    pub namespace: Option<String>,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    pub include_crds: bool,
    pub skip_hooks: bool,
    pub skip_tests: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum ChartLocation {
    Folder(String),
    /// A chart and the dependencies that were added to it. Its values have been checked against the schemas.
    Assembled(Vec<ChartPart>),
    Repository {
        url: String,
        name: String,
        version: Option<String>,
        devel: bool,
    },
}

/// The chart in one folder, and its place in a whole.
#[derive(Clone, Serialize, Deserialize)]
pub struct ChartPart {
    pub folder: String,
    /// "." for the top chart.
    pub place: String,
    /// Its files that the source's `ignore` hides, relative to the folder.
    pub hidden: BTreeSet<String>,
}

impl ChartPart {
    pub fn new(folder: impl Into<String>, place: impl Into<String>) -> Self {
        Self { folder: folder.into(), place: place.into(), hidden: BTreeSet::new() }
    }
}

/// A chart in a repository.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub repository: String,
    pub name: String,
    /// Or a range.
    pub version: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum ChartValues {
    /// The chart's own values.yaml, to lay it over earlier values.
    Defaults,
    Text(Vec<u8>),
}

/// The release and the cluster that a chart is rendered for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Target {
    pub revision: u32,
    pub is_install: bool,
    /// Whether the chart's version and APIs are all that there is. If not, they add to helm's own.
    pub is_exact: bool,
    /// As the API server spells it, such as `34+`.
    pub minor_version: Option<String>,
    /// Kinds that may be looked up in any API, where there is no cluster to say which has them.
    pub kinds: Vec<String>,
    pub withheld: Vec<Withheld>,
    /// The render is to differ from the one before it in all that comes from the clock.
    pub needs_new_second: bool,
}

/// A Secret, or one of its keys, that no lookup is to find.
#[derive(Clone, Serialize, Deserialize)]
pub struct Withheld {
    pub namespace: String,
    pub name: String,
    pub key: Option<String>,
    /// It is found, but with other values.
    pub is_scrambled: bool,
}

/// The arguments of a chart's call of `lookup`. Without a name it asks for a list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lookup {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// Gives the JSON of what a lookup finds.
pub type Answer<'a> = dyn Fn(&Lookup) -> Result<Option<String>> + 'a;

/// It can hold secrets, so it cannot be printed.
#[derive(Serialize, Deserialize)]
pub struct Installed {
    /// What `helm template` would print. An error can quote what was looked up.
    pub output: Result<Vec<u8>>,
    pub lookups: Vec<Lookup>,
}

/// `path` as seen from `folder`, with `.` and `..` worked out. The current folder is ".".
pub fn join(folder: &str, path: &str) -> String {
    let folder = if path.starts_with('/') { "/" } else { folder };
    let is_absolute = folder.starts_with('/');
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            ".." if is_absolute => {}
            _ => parts.push(part),
        }
    }
    match parts.join("/") {
        joined if is_absolute => format!("/{joined}"),
        joined if joined.is_empty() => ".".to_owned(),
        joined => joined,
    }
}

/// Whether `path` is `folder` or below it. Both are as [`join`] returns them.
pub fn is_within(path: &str, folder: &str) -> bool {
    match folder {
        "." => !path.starts_with('/') && path != ".." && !path.starts_with("../"),
        "/" => path.starts_with('/'),
        _ => path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
    }
}

/// The way from `folder` to `path`. Both are as [`join`] returns them, and start at the same place.
pub fn relative(path: &str, folder: &str) -> String {
    let [path, folder] = [path, folder].map(|text| text.split('/').filter(|part| *part != ".").collect::<Vec<_>>());
    let shared = path.iter().zip(&folder).take_while(|(one, other)| one == other).count();
    join(".", &("../".repeat(folder.len() - shared) + &path[shared..].join("/")))
}

/// The last part of a path.
pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_works_out_dots() {
        for (folder, path, joined) in [
            ("a/b", "../c", "a/c"),
            ("a", "..", "."),
            ("a", "../../b", "../b"),
            (".", "./a//b/", "a/b"),
            ("/a", "../../b", "/b"),
            ("a", "/b", "/b"),
        ] {
            assert_eq!(join(folder, path), joined);
        }
    }

    #[test]
    fn a_relative_path_leads_there_from_the_folder() {
        for (path, folder, way) in [("a/b/c", "a", "b/c"), ("a", "a/b/c", "../.."), ("a", "a", "."), ("b", ".", "b")] {
            assert_eq!((&*relative(path, folder), &*join(folder, way)), (way, path));
        }
    }

    #[test]
    fn a_shared_prefix_is_not_containment() {
        assert!(is_within("app/a", "app") && is_within("app", "app") && is_within("..a", "."));
        assert!(!is_within("apple", "app") && !is_within("../a", ".") && !is_within("/a", "."));
    }
}
