//! A render's host: its own files, plus the repositories and charts that it finds it needs.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::folder::{Base, Tree};
use super::{Folder, Git, LARGEST_FILE, Reference, helm};
use crate::files::{Chart, Entry, Files, Host};
use crate::sandbox::{Limits, Tool};
use crate::yaml::{Diagnostic, Result};

/// The most repositories and revisions that one render may take bases from.
const MOST_REMOTE_BASES: usize = 32;

pub struct Fetching<F> {
    own: F,
    git: Git,
    limits: Limits,
    /// The helm program.
    pub helm: String,
    /// Each remote base with the name of its folder in `checkouts`.
    bases: Mutex<BTreeMap<String, RemoteBase>>,
    checkouts: Mutex<Folder>,
}

/// A repository that a kustomization named, and the commit that was taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteBase {
    url: String,
    reference: String,
    commit: String,
}

impl RemoteBase {
    /// Whether a new render would take another commit. It blocks for one `ls-remote`.
    pub fn has_moved(&self, git: &Git) -> Result<bool> {
        Ok(git.commit(&self.url, &Reference::named(&self.reference))? != self.commit)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<F: Files> Fetching<F> {
    pub fn new(own: F, git: &Git, limits: Limits) -> Self {
        let (bases, checkouts) = Default::default();
        Self { own, git: git.clone(), limits, helm: "helm".to_owned(), bases, checkouts }
    }

    /// Those that were fetched so far. No digest of a release's inputs covers them.
    pub fn remote_bases(&self) -> Vec<RemoteBase> {
        lock(&self.bases).values().cloned().collect()
    }

    fn ask<T>(&self, path: &str, question: impl FnOnce(&dyn Files) -> T) -> T {
        let checkouts = lock(&self.checkouts);
        let is_fetched = path.split('/').next().is_some_and(|first| checkouts.by_name.contains_key(first));
        question(if is_fetched { &*checkouts } else { &self.own })
    }

    fn tool(&self) -> Tool {
        let Limits { time, memory, output } = self.limits;
        Tool { time, memory, output, is_interactive: self.git.is_personal }
    }
}

impl<F: Files> Files for Fetching<F> {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        self.ask(path, |files| files.locate(path))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.ask(path, |files| files.read(path))
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        self.ask(folder, |files| files.walk(folder))
    }
}

impl<F: Files> Host for Fetching<F> {
    fn checkout(&self, url: &str, reference: &str) -> Result<String> {
        let mut bases = lock(&self.bases);
        if let Some((folder, _)) = bases.iter().find(|(_, base)| base.url == url && base.reference == reference) {
            return Ok(folder.clone());
        }
        if bases.len() == MOST_REMOTE_BASES {
            return Err(Diagnostic::error(format!("the render is past its limit of {MOST_REMOTE_BASES} remote bases")));
        }
        let commit = self.git.commit(url, &Reference::named(reference))?;
        let tree = Tree { base: Base::Snapshot(self.git.snapshot(url, &commit)?), ..Tree::default() };
        // No source can have an `@` in its name.
        let name = url.trim_end_matches('/').rsplit(['/', ':', '@']).next().unwrap_or_default();
        let mut folder = format!("{}@{}", name.trim_end_matches(".git"), &commit[..12]);
        while bases.contains_key(&folder) {
            folder.push('+');
        }
        lock(&self.checkouts).by_name.insert(folder.clone(), tree);
        bases.insert(folder.clone(), RemoteBase { url: url.to_owned(), reference: reference.to_owned(), commit });
        Ok(folder)
    }

    fn download(&self, url: &str) -> Result<Vec<u8>> {
        if !self.git.is_personal {
            return Err(Diagnostic::error("the operator does not download single files, which have no revision")
                .help("add the file to a source, or name its git repository as a base"));
        }
        let mut command = Command::new("curl");
        command.args(["--fail", "--silent", "--show-error", "--location", "--globoff", "--proto", "=http,https"]);
        command.args(["--url", url]);
        Tool { output: LARGEST_FILE, ..self.tool() }.output(command, &[])
    }

    fn template(&self, chart: &Chart) -> Result<Vec<u8>> {
        helm::Helm { program: &self.helm, tool: self.tool(), is_personal: self.git.is_personal }.template(chart, self)
    }
}
