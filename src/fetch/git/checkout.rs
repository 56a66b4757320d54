//! The git checkout that a folder on this machine is in. It is only read, and no server is asked.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::{Git, Reference, index};
use crate::fetch::credentials::Credentials;
use crate::fetch::folder::Base;
use crate::fetch::snapshot::Snapshot;
use crate::fetch::{Fetcher, Local, MAX_LISTING_SIZE, MAX_SOURCE_SIZE, TIME_LIMIT, versions};
use crate::sandbox::{Profile, Size, Tool};
use crate::yaml::{Diagnostic, Result};

pub struct Checkout {
    /// With every link followed.
    pub root: PathBuf,
    /// The addresses of its remotes, with `origin` first.
    remotes: Vec<String>,
}

impl Checkout {
    pub fn around(folder: &Path) -> Option<Self> {
        let here = Self { root: folder.to_owned(), remotes: Vec::new() };
        let root = Path::new(&here.ask(&["rev-parse", "--show-toplevel"])?).canonicalize().ok()?;
        let listed = here.ask(&["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
        let mut remotes: Vec<_> = listed.lines().filter_map(|line| line.split_once(' ')).collect();
        remotes.sort_by_key(|(key, _)| *key != "remote.origin.url");
        Some(Self { root, remotes: remotes.into_iter().map(|(_, url)| url.to_owned()).collect() })
    }

    /// The address of its first remote that is on a server. It can hold a login.
    pub fn address(&self) -> Option<&str> {
        self.remotes.iter().map(String::as_str).find(|url| !url.starts_with(['/', '.']) && !url.starts_with("file:"))
    }

    /// Whether the address is of one of its remotes, by any protocol.
    pub fn has_remote(&self, url: &str) -> bool {
        self.remotes.iter().any(|own| repository_of(own) == repository_of(url))
    }

    /// The remote's default branch, or else the one that is checked out.
    pub fn default_branch(&self) -> Option<String> {
        let remote = self.ask(&["symbolic-ref", "--short", "refs/remotes/origin/HEAD"]);
        let remote = remote.and_then(|name| name.strip_prefix("origin/").map(str::to_owned));
        remote.or_else(|| self.branch())
    }

    /// The one that is checked out.
    pub fn branch(&self) -> Option<String> {
        self.ask(&["symbolic-ref", "--short", "HEAD"])
    }

    /// The hash of the commit that git takes this name for.
    pub fn commit(&self, name: &str) -> Option<String> {
        self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
    }

    pub fn highest_tag(&self, range: &str) -> Option<String> {
        versions::highest(range, self.ask(&["tag", "--list"])?.lines()).ok().map(str::to_owned)
    }

    /// Whether what is checked out builds on this commit.
    pub fn is_ancestor(&self, commit: &str) -> bool {
        self.ask(&["merge-base", "--is-ancestor", commit, "HEAD"]).is_some()
    }

    /// Whether the commit has this file or folder.
    pub fn has_path(&self, commit: &str, path: &str) -> bool {
        self.ask(&["rev-parse", "--verify", "--quiet", &in_commit(commit, path)]).is_some()
    }

    /// Whether the working tree has other files below these paths than the commit, or lacks the commit.
    pub fn differs_from(&self, commit: &str, paths: &[&str]) -> bool {
        let changed = self.ask(&[&["diff", "--name-only", "--no-ext-diff", commit, "--"], paths].concat());
        let added = self.ask(&[&["ls-files", "--others", "--exclude-standard", "--"], paths].concat());
        changed.zip(added).is_none_or(|(changed, added)| !changed.is_empty() || !added.is_empty())
    }

    /// The files of a commit below a folder.
    pub fn files(&self, commit: &str, folder: &str) -> Result<Local> {
        if !self.has_path(commit, folder) {
            return Ok(Local::of(Base::Empty));
        }
        let list = self.git(&["ls-tree", "-r", "-l", "-z", "--full-tree", &in_commit(commit, folder)]);
        let listing = tool(MAX_LISTING_SIZE).output(list, &[])?;
        let (by_path, hashes, size) = index(&String::from_utf8_lossy(&listing))?;
        let content = tool(Size(size + (1 << 20))).run(self.git(&["cat-file", "--batch"]), hashes.as_bytes())?;
        if !content.as_file().metadata().is_ok_and(|metadata| metadata.len() == size) {
            return Err(Diagnostic::error(format!("the files of commit {commit} are incomplete")));
        }
        let submodules = Default::default();
        let snapshot = Snapshot { content, by_path, size, is_package: false, submodules, commit: None };
        Ok(Local::of(Base::Snapshot(Arc::new(snapshot))))
    }

    fn git(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.root).arg("--literal-pathspecs").args(arguments);
        command
    }

    /// `None` if git fails.
    fn ask(&self, arguments: &[&str]) -> Option<String> {
        let output = self.git(arguments).output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
    }
}

impl Local {
    /// Fetches a branch, tag or commit of a repository, or with "" its default branch, with the user's own logins.
    pub fn fetched(fetcher: &Fetcher, url: &str, name: &str) -> Result<Self> {
        let git = Git { fetcher, url, credentials: &Credentials::default() };
        Ok(Self::of(Base::Snapshot(git.snapshot(&git.pin(&Reference::named(name))?.digest)?)))
    }
}

fn tool(output: Size) -> Tool<'static> {
    Tool { time: TIME_LIMIT, memory: MAX_SOURCE_SIZE, output, profile: Profile::Personal, workspace: None }
}

fn in_commit(commit: &str, path: &str) -> String {
    format!("{commit}:{}", if path == "." { "" } else { path })
}

/// The host and the path, which all addresses of one repository share.
fn repository_of(url: &str) -> String {
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => url.split_once(':').unwrap_or(("", url)),
    };
    let host = authority.rsplit('@').next().unwrap_or_default();
    let host = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(host, _)| host);
    let path = path.trim_matches('/');
    format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path)).to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_the_same_by_any_protocol() {
        for url in [
            "https://example.com/team/fleet",
            "https://me:token@Example.com/Team/fleet.git/",
            "ssh://git@example.com:2222/team/fleet.git",
            "git@example.com:team/fleet.git",
        ] {
            assert_eq!(repository_of(url), "example.com/team/fleet", "{url}");
        }
        assert_eq!(repository_of("https://example.com/team/fleet-2"), "example.com/team/fleet-2");
    }
}
