//! Fetches one commit of a repository with the git program.
//!
//! Nothing is checked out, so no hook, filter or attribute of a repository ever runs. Addresses and names come
//! after `--`, and git itself is told which protocols it may use.

mod abbreviated;
mod access;
#[cfg(feature = "cli")]
mod checkout;
#[cfg(feature = "cli")]
mod commit;
mod refs;
mod ssh_key;
mod submodules;
#[cfg(feature = "cli")]
mod tag;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, fs};

use self::access::Access;
pub use self::access::SCHEMES;
#[cfg(feature = "cli")]
pub use self::checkout::Checkout;
#[cfg(feature = "cli")]
pub use self::commit::Commit;
pub use self::refs::SHA1_DIGITS;
use self::refs::is_hash;
use super::credentials::Credentials;
use super::lookups::{Lookup, Pin};
use super::snapshot::{Blob, Snapshot, Submodules};
use super::{Fetcher, MAX_FILES, MAX_LISTING_SIZE, MAX_SOURCE_SIZE, versions};
use crate::sandbox::Size;
use crate::yaml::{Diagnostic, Result};

/// The largest object of a commit or a tag whose signature is checked.
pub const LARGEST_OBJECT: Size = Size::mebibytes(1);
const REFUSED: &str = "the server wants credentials, or refused these";

#[derive(Clone, Debug, PartialEq)]
pub enum Reference {
    DefaultBranch,
    Branch(String),
    Tag(String),
    /// The highest tag in a range of versions.
    Semver(String),
    Commit(String),
    /// A tag, a branch or a full reference, looked up in the order in which git does, or else an abbreviated commit.
    Any(String),
}

impl Reference {
    /// What a kustomization's `?ref=` means.
    pub fn named(name: &str) -> Self {
        match name {
            "" => Self::DefaultBranch,
            hash if is_hash(hash) => Self::Commit(hash.to_owned()),
            _ => Self::Any(name.to_owned()),
        }
    }
}

/// One repository, and the credentials for it.
pub struct Git<'a> {
    pub fetcher: &'a Fetcher,
    pub url: &'a str,
    pub credentials: &'a Credentials,
}

impl Git<'_> {
    /// The commit that a reference stands for now. It costs one request for that reference, and nothing for a commit.
    pub fn pin(&self, reference: &Reference) -> Result<Pin> {
        if let Reference::Commit(hash) = reference
            && is_hash(hash)
        {
            return Ok(Pin::new(None, hash));
        }
        let ask = |last: Option<&Lookup>| {
            self.reach(|access| self.look_up(access, reference, last.map(|last| &last.pin))).map(Into::into)
        };
        let question = format!("git {reference:?} {}", self.url);
        self.fetcher.look_up(&question, self.credentials, ask).map_err(|error| about(self.url, error))
    }

    /// The files of a commit, from the cache if they were fetched before.
    pub fn snapshot(&self, commit: &str) -> Result<Arc<Snapshot>> {
        let fetch = || self.reach(|access| self.fetch(access, commit));
        let place = format!("git {}", self.url);
        self.fetcher.cached(&place, commit, self.credentials, fetch).map_err(|error| about(self.url, error))
    }

    #[cfg(not(feature = "cli"))]
    fn reach<T>(&self, action: impl Fn(&Access) -> Result<T>) -> Result<T> {
        self.follow(action)
    }

    #[cfg(feature = "cli")]
    fn reach<T>(&self, action: impl Fn(&Access) -> Result<T>) -> Result<T> {
        let credentials = &super::github::log_in(self.fetcher, self.credentials)?;
        Git { credentials, ..*self }.follow(action).map_err(|error| {
            // A token can be revoked before it expires.
            if error.message() == REFUSED {
                self.fetcher.tokens().forget(&self.credentials.fingerprint());
            }
            credentials.hide(error)
        })
    }

    fn follow<T>(&self, action: impl Fn(&Access) -> Result<T>) -> Result<T> {
        let result = action(&Access::new(self.fetcher, self.url, self.credentials)?);
        #[cfg(feature = "cli")]
        let result = match result {
            Err(error) if error.message().contains("returned error: 30") => action(&self.redirected()?),
            other => other,
        };
        result.map_err(|error| match error.message().contains("could not read Username") {
            true => Diagnostic::error(REFUSED).help("check the Secret that `secretName` names"),
            false => error,
        })
    }

    /// The way to a repository that has moved.
    #[cfg(feature = "cli")]
    fn redirected(&self) -> Result<Access> {
        const FIRST_REQUEST: &str = "/info/refs?service=git-upload-pack";
        let first = super::address::Address::web(&format!("{}{FIRST_REQUEST}", self.url.trim_end_matches('/')))?;
        let mut last =
            super::web::Web::new(self.fetcher, self.credentials)?.get(&first, self.credentials, None)?.address;
        let path = last.path_without_query().strip_suffix("/info/refs").map(|path| format!("{path}/"));
        last.path =
            path.ok_or_else(|| Diagnostic::error(format!("the server redirects to {last}, which is no repository")))?;
        let credentials = if last.is_same_server(&first) { self.credentials } else { &self.credentials.for_others() };
        Access::new(self.fetcher, &last.to_url(), credentials)
    }

    fn look_up(&self, access: &Access, reference: &Reference, last: Option<&Pin>) -> Result<Pin> {
        let (label, name) = match reference {
            Reference::DefaultBranch => (None, "HEAD".to_owned()),
            Reference::Branch(name) if is_name(name) => (Some(name), format!("refs/heads/{name}")),
            Reference::Tag(name) if is_name(name) => (Some(name), format!("refs/tags/{name}")),
            Reference::Any(name) if is_name(name) => (None, name.clone()),
            Reference::Semver(range) => {
                let commits = refs::list(access, &["--tags"])?;
                let tag = versions::highest(range, commits.keys().filter_map(|name| name.strip_prefix("refs/tags/")))?;
                return Ok(Pin::new(Some(tag), &commits[&format!("refs/tags/{tag}")]));
            }
            _ => return Err(Diagnostic::error(format!("{reference} is not valid"))),
        };
        let prefixes = if matches!(reference, Reference::Any(_)) {
            &["", "refs/", "refs/tags/", "refs/heads/"][..]
        } else {
            &[""]
        };
        let names: Vec<_> = prefixes.iter().map(|prefix| format!("{prefix}{name}")).collect();
        let commits = refs::find(access, &name, &names)?;
        let mut commit = names.iter().find_map(|name| commits.get(name)).cloned();
        if commit.is_none() && matches!(reference, Reference::Any(_)) {
            commit = abbreviated::find(access, &name, last.map(|pin| pin.digest.as_str()))?;
        }
        let commit = commit.ok_or_else(|| Diagnostic::error(format!("{reference} does not exist")))?;
        Ok(Pin::new(label.map(String::as_str), &commit))
    }

    fn fetch(&self, access: &Access, commit: &str) -> Result<Snapshot> {
        let url = access.url.as_str();
        let folder = access.repository();
        let git = |arguments: &[&str]| {
            let mut command = access.command();
            command.arg("--git-dir").arg(&folder).args(arguments);
            command
        };
        let run = |arguments: &[&str]| {
            access.tool(MAX_SOURCE_SIZE).run(git(arguments), &[]).map(drop).map_err(|error| {
                // git does not say why the child that stores the download died.
                let mut packs = fs::read_dir(folder.join("objects/pack")).into_iter().flatten().flatten();
                let is_full = packs.any(|pack| pack.metadata().is_ok_and(|pack| pack.len() >= MAX_SOURCE_SIZE.0));
                if is_full {
                    Diagnostic::error(format!("the download is past the limit of {MAX_SOURCE_SIZE}"))
                } else {
                    error
                }
            })
        };
        run(&["init", "--quiet", "--bare", "--template=", object_format(commit)])?;
        // What arrives stays one pack, so the limit on a file's size stops a large download as it streams.
        let fetch = ["fetch", "--quiet", "--keep", "--no-tags", "--no-recurse-submodules"];
        if let Err(error) = run(&[&fetch[..], &["--depth=1", "--", url, commit]].concat()) {
            // Older and static servers hand out only whole branches and tags.
            if !["unadvertised object", "shallow"].iter().any(|cause| error.message().contains(cause)) {
                return Err(error);
            }
            let tip = refs::list(access, &[])?.into_iter().find(|(name, own)| own == commit && is_name(name));
            let has_tip =
                tip.is_some_and(|(name, _)| run(&[&fetch[..], &["--depth=1", "--", url, &name]].concat()).is_ok());
            if !has_tip || run(&["cat-file", "-e", commit]).is_err() {
                // Static servers know no depth, not even an endless one, and send many files that no one limit covers.
                let depth = if self.fetcher.is_personal() { "--no-progress" } else { "--depth=2147483647" };
                run(&[&fetch[..], &[depth, "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]]
                    .concat())?;
            }
        }

        let listing = access.tool(MAX_LISTING_SIZE).output(git(&["ls-tree", "-r", "-l", "-z", commit]), &[])?;
        let listing = String::from_utf8_lossy(&listing);
        let (by_path, hashes, size) = index(&listing)?;
        let mut submodules = Submodules { commits: submodules::commits(&listing), settings: String::new() };
        if !submodules.commits.is_empty() {
            // Only a source that asks for its submodules is to fail over this file.
            let read =
                git(&["config", "--no-includes", "--null", "--list", "--blob", &format!("{commit}:.gitmodules")]);
            let settings = access.tool(Size::mebibytes(1)).output(read, &[]).unwrap_or_default();
            submodules.settings = String::from_utf8_lossy(&settings).into_owned();
        }
        let content = access.tool(Size(size + (1 << 20))).run(git(&["cat-file", "--batch"]), hashes.as_bytes())?;
        if !content.as_file().metadata().is_ok_and(|metadata| metadata.len() == size) {
            return Err(Diagnostic::error(format!("the files of commit {commit} are incomplete")));
        }
        // Only a source that asks for a signature is to fail over a huge message.
        let commit = access.tool(LARGEST_OBJECT).output(git(&["cat-file", "commit", commit]), &[]).ok();
        Ok(Snapshot { content, by_path, size, is_package: false, submodules, commit })
    }
}

fn object_format(commit: &str) -> &'static str {
    if commit.len() == SHA1_DIGITS { "--object-format=sha1" } else { "--object-format=sha256" }
}

/// From the output of `ls-tree`: where each file will be in the output of `cat-file --batch`, the input that asks
/// for them, and the output's length.
fn index(listing: &str) -> Result<(BTreeMap<String, Blob>, String, u64)> {
    let mut by_path = BTreeMap::new();
    let mut hashes = String::new();
    let mut end = 0u64;
    for (details, path) in listing.split('\0').filter_map(|entry| entry.split_once('\t')) {
        if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(Diagnostic::error(format!("the repository holds the invalid path `{path}`")));
        }
        // Submodules are not blobs.
        let [mode, "blob", hash, size] = details.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        let offset = end + format!("{hash} blob {size}\n").len() as u64;
        let size = size.parse().unwrap_or(u64::MAX);
        end = offset.saturating_add(size).saturating_add(1);
        by_path.insert(path.to_owned(), Blob { offset, size, is_link: mode == "120000" });
        hashes.extend([hash, "\n"]);
        if end > MAX_SOURCE_SIZE.0 || by_path.len() > MAX_FILES {
            return Err(Diagnostic::error(format!(
                "the commit is past the limit of {MAX_FILES} files or {MAX_SOURCE_SIZE}"
            )));
        }
    }
    Ok((by_path, hashes, end))
}

/// Refuses what git would read as a pattern or an expression.
fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
}

/// Names the repository, without a password that its address may hold.
fn about(url: &str, error: Diagnostic) -> Diagnostic {
    let mut error = error.context(url);
    let authority = url.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    if let Some((user, _)) = authority.and_then(|authority| authority.rsplit_once('@')) {
        error.scrub(&|text| text.replace(&format!("{user}@"), ""));
    }
    error
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DefaultBranch => f.write_str("the default branch"),
            Self::Branch(name) => write!(f, "the branch `{name}`"),
            Self::Tag(name) => write!(f, "the tag `{name}`"),
            Self::Semver(range) => write!(f, "a tag in the range `{range}`"),
            Self::Any(name) => write!(f, "the reference `{name}`"),
            Self::Commit(hash) => write!(f, "the commit `{hash}`"),
        }
    }
}

#[cfg(test)]
mod tests;
