//! Local work as it stands: one render of a file, a folder or a tree, with its graph and the folders that it read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::diff::{self, Snapshot};
use super::explain::{self, Provenance};
use super::graph::{self, Diagram};
use super::load::{Loaded, Loader, Location, Options};
use super::tree::{self, Purpose, Session, walk_whole};
use crate::connection::Scoped;
use crate::engine::{Object, Secrets, Subject};
use crate::fetch::{Checkout, Disk, Fetcher, Fetching, Keys};
use crate::files::{Entry, Files};
use crate::sync::locked;
use crate::yaml::{Diagnostic, Result};

#[derive(Clone)]
pub enum Work {
    /// A release's file, or a folder as one source.
    Path(String, Options),
    Tree(tree::Request),
}

pub struct Draft {
    pub snapshot: Snapshot,
    pub diagram: Diagram,
    /// Warnings, and in a tree that keeps going the failures too.
    pub problems: Vec<Diagnostic>,
    /// For a set, the namespace or the cluster that was rendered.
    pub member: Option<String>,
}

/// Where an edit can change a render.
#[derive(Default)]
pub struct Reach {
    /// With all that is below them.
    pub trees: BTreeSet<PathBuf>,
    /// Only what is directly in them.
    pub folders: BTreeSet<PathBuf>,
}

impl Work {
    pub fn name(&self) -> &str {
        match self {
            Self::Path(path, _) => path,
            Self::Tree(request) => &request.folder,
        }
    }

    /// What one render fetches then serves the next. A tree has a cache of its own, on disk.
    pub fn keeping_fetches(mut self) -> Self {
        if let Self::Path(_, options) = &mut self {
            options.fetcher = Some(Fetcher::personal());
        }
        self
    }

    /// What is known without a render. It blocks.
    pub fn reach(&self) -> Reach {
        let mut reach = Reach::default();
        let path = Path::new(self.name());
        let options = match self {
            Self::Path(_, options) if path.is_dir() => {
                reach.trees.insert(path.to_owned());
                options
            }
            Self::Path(_, options) => {
                reach.folders.insert(folder_of(path));
                options
            }
            Self::Tree(request) => {
                reach.trees.insert(Checkout::around(path).map_or_else(|| path.to_owned(), |checkout| checkout.root));
                &request.options
            }
        };
        reach.trees.extend(options.sources.iter().map(|(_, folder)| folder.clone()));
        reach.folders.extend(options.with.iter().map(|location| folder_of(Path::new(location.name()))));
        reach
    }

    /// With the further folders that it read from, such as a kustomization's bases, also if it fails.
    pub async fn draft(&self, client: Option<&Scoped>) -> (Result<Draft>, BTreeSet<PathBuf>) {
        let noting = Noting::default();
        let draft = match self {
            Self::Path(path, options) => of_path(client, &Location::Path(path.clone()), options, &noting).await,
            Self::Tree(request) => Session::run(client, request, Purpose::Review, of_tree).await,
        };
        (draft, std::mem::take(&mut locked(&noting.0)))
    }

    pub async fn explain(&self, client: Option<&Scoped>, subject: &Subject) -> Result<Provenance> {
        match self {
            Self::Path(path, options) => explain::local(client, &Location::Path(path.clone()), options, subject).await,
            Self::Tree(request) => explain::in_tree(client, request, subject).await,
        }
    }
}

fn folder_of(file: &Path) -> PathBuf {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned()
}

async fn of_path(client: Option<&Scoped>, location: &Location, options: &Options, noting: &Noting) -> Result<Draft> {
    let loader = Loader::open(client, location, options).await?;
    let member = loader.pick_member(None).await?;
    let mut unit = loader.one(member, async |unit| Ok(unit)).await?;
    if let Loaded::Folder(..) = loader.loaded() {
        let fetcher = options.fetcher.clone().unwrap_or_else(Fetcher::personal);
        let files = Fetching::new(noting.clone(), &fetcher, options.limits);
        unit.files = Arc::new(files.with_keys(Keys::personal().for_folder()));
    }
    let rendered = loader.render(&unit).await?;
    let diagram = graph::of_unit(&loader, &unit).await?;
    let mut problems = rendered.warnings;
    problems.extend(diff::working_tree_warnings(&loader, location).await?);
    let checksums = unit.input.pipeline.checksums.unwrap_or_default();
    Ok(Draft {
        snapshot: Snapshot { objects: rendered.objects, secrets: rendered.secrets, checksums },
        diagram,
        problems,
        member: unit.member.map(|member| member.place.to_string()),
    })
}

fn of_tree(session: &Session) -> Result<Draft> {
    let tree = walk_whole(session)?;
    let mut objects = Vec::new();
    for (index, object) in tree.all_objects() {
        objects.push(Object { origin: tree.branches[index].show(&object.origin), ..object.clone() });
    }
    let renders = tree.branches.iter().filter_map(|branch| branch.render());
    let secrets = Secrets::union(&renders.map(|render| render.secrets.clone()).collect::<Vec<_>>());
    let partial = tree.partial(graph::of_branches(&tree));
    Ok(Draft {
        snapshot: Snapshot { objects, secrets, checksums: Default::default() },
        diagram: partial.value,
        problems: [partial.failures, partial.warnings].concat(),
        member: None,
    })
}

/// This machine's files, with a note of each folder that is looked into.
#[derive(Clone, Default)]
struct Noting(Arc<Mutex<BTreeSet<PathBuf>>>);

impl Noting {
    fn note(&self, folder: impl Into<PathBuf>) -> Disk {
        locked(&self.0).insert(folder.into());
        Disk
    }
}

impl Files for Noting {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        let found = Disk.locate(path)?;
        // A folder's own parent may be as busy as a home folder.
        if !found.as_ref().is_some_and(|entry| entry.is_folder) {
            self.note(folder_of(Path::new(path)));
        }
        Ok(found)
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.note(folder_of(Path::new(path))).read(path)
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        self.note(folder).walk(folder)
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        self.note(folder).walk_chart(folder)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.note(folder).list(folder)
    }
}
