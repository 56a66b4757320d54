//! Which sources of a tree are read from its checkout, on one side of a diff.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::request::{Purpose, Session};
use crate::api::GitSource;
use crate::convert::Repository;
use crate::fetch::{self, Local};
use crate::files;
use crate::sync::locked;
use crate::yaml::Result;

/// For a checkout without a remote. No name under `.invalid` resolves, so a release that keeps it changes nothing.
const PLACEHOLDER_ADDRESS: &str = "https://repository.invalid/checkout.git";

pub fn is_placeholder_address(url: &str) -> bool {
    url == PLACEHOLDER_ADDRESS
}

/// Files that are at hand.
#[derive(Clone)]
pub struct Place {
    pub files: Local,
    /// What a person calls their root: a path from the checkout's, after `NAME:` if it is of another commit.
    pub shown: String,
}

impl Place {
    pub fn show(&self, path: &str) -> String {
        if self.shown.ends_with(':') { format!("{}{path}", self.shown) } else { files::join(&self.shown, path) }
    }
}

pub struct Sources<'a> {
    session: &'a Session,
    /// The commit that takes the working tree's place.
    base: Option<String>,
    pub top: Place,
    /// What `--source` gives, by name.
    given: HashMap<&'a str, Place>,
    by_revision: Mutex<HashMap<String, Option<Place>>>,
    default_branch: String,
}

impl<'a> Sources<'a> {
    pub fn new(session: &'a Session, base: Option<&str>) -> Result<Self> {
        let checkout = &session.checkout;
        let inside = |folder: String| -> Result<Place> {
            let files = match base {
                Some(commit) => checkout.files(commit, &folder)?,
                None => Local::folder(checkout.root.join(&folder)),
            };
            Ok(Place { files, shown: folder })
        };
        let mut given = HashMap::new();
        for (name, folder) in &session.request.options.sources {
            let outside = || Ok(Place { files: Local::folder(folder.clone()), shown: folder.display().to_string() });
            given.insert(name.as_str(), session.in_checkout(folder).map_or_else(outside, inside)?);
        }
        Ok(Self {
            session,
            base: base.map(str::to_owned),
            top: inside(".".to_owned())?,
            given,
            by_revision: Mutex::default(),
            default_branch: checkout.default_branch().unwrap_or_else(|| "main".to_owned()),
        })
    }

    pub fn is_base(&self) -> bool {
        self.base.is_some()
    }

    pub fn given(&self, name: &str) -> Option<&Place> {
        self.given.get(name)
    }

    /// The source that a cluster would fetch the checkout from.
    pub fn own_repository(&self) -> GitSource {
        let url = self.session.checkout.address().map_or(PLACEHOLDER_ADDRESS.to_owned(), fetch::without_login);
        GitSource { url, branch: Some(self.default_branch.clone()), ..GitSource::default() }
    }

    /// `None` if it has to be fetched.
    pub fn of_git(&self, git: &GitSource) -> Result<Option<Place>> {
        let revision = git.commit.as_ref().or(git.tag.as_ref()).or(git.branch.as_ref()).or(git.reference.as_ref());
        let range = git.semver.as_ref().filter(|_| self.session.checkout.has_remote(&git.url));
        let highest = range.and_then(|range| self.session.checkout.highest_tag(range));
        if range.is_some() && highest.is_none() && self.session.purpose == Purpose::Import {
            return Ok(None);
        }
        self.of_revision(&git.url, revision.or(highest.as_ref()).map_or("", String::as_str))
    }

    pub fn repository(&self, url: &str, revision: &str) -> Result<Repository> {
        let revision = if revision == "HEAD" { "" } else { revision };
        Ok(Arc::new(match self.of_revision(url, revision)? {
            Some(place) => place.files,
            None => Local::fetched(&self.session.shared.fetcher, url, revision)?,
        }))
    }

    fn of_revision(&self, url: &str, revision: &str) -> Result<Option<Place>> {
        if !is_placeholder_address(url) && !self.session.checkout.has_remote(url) {
            return Ok(None);
        }
        let mut known = locked(&self.by_revision);
        if !known.contains_key(revision) {
            let files = self.other_commit(revision).map(|commit| self.session.checkout.files(&commit, "."));
            let place = files.transpose()?.map(|files| Place { files, shown: format!("{revision}:") });
            known.insert(revision.to_owned(), place);
        }
        Ok(Some(known[revision].clone().unwrap_or_else(|| self.top.clone())))
    }

    /// The working tree will become part of a branch. It will not change a tag or a commit, nor a branch that holds
    /// something else than this tree.
    fn other_commit(&self, revision: &str) -> Option<String> {
        if revision.is_empty() || revision == self.default_branch {
            return None;
        }
        let checkout = &self.session.checkout;
        let name = revision.strip_prefix("refs/heads/").unwrap_or(revision);
        let branch = checkout.commit(&format!("refs/remotes/origin/{name}"));
        match branch.or_else(|| checkout.commit(&format!("refs/heads/{name}"))) {
            // An import takes what the cluster runs, and not what is on its way there.
            Some(commit) if self.session.purpose == Purpose::Import => {
                (checkout.branch().as_deref() != Some(name)).then_some(commit)
            }
            Some(commit) => {
                let is_new = || !checkout.has_path("HEAD", &self.session.folder) || checkout.is_ancestor(&commit);
                (!checkout.has_path(&commit, &self.session.folder) && !is_new()).then_some(commit)
            }
            None => checkout.commit(revision),
        }
    }
}
