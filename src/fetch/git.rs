//! Fetches one commit of a repository with the git program.
//!
//! Nothing is checked out, so no hook, filter or attribute of a repository ever runs. Addresses and names come
//! after `--`, and git itself is told which protocols it may use.

mod access;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, fs};

use self::access::Access;
pub use self::access::SCHEMES;
use super::credentials::Credentials;
use super::lookups::Pin;
use super::snapshot::{Blob, Snapshot};
use super::{Fetcher, MAX_FILES, MAX_LISTING_SIZE, MAX_SOURCE_SIZE, versions};
use crate::sandbox::Size;
use crate::yaml::{Diagnostic, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Reference {
    DefaultBranch,
    Branch(String),
    Tag(String),
    /// The highest tag in a range of versions.
    Semver(String),
    Commit(String),
    /// A tag, a branch or a full reference, looked up in the order in which git does.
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
    /// The commit that a reference stands for now. It costs one `ls-remote`, and nothing for a commit.
    pub fn pin(&self, reference: &Reference) -> Result<Pin> {
        if let Reference::Commit(hash) = reference
            && is_hash(hash)
        {
            return Ok(Pin::new(None, hash));
        }
        let ask = |_: Option<&_>| self.reach(|access| self.look_up(access, reference)).map(Into::into);
        let question = format!("git {reference:?} {}", self.url);
        self.fetcher.look_up(&question, self.credentials, ask).map_err(|error| about(self.url, error))
    }

    /// The files of a commit, from the cache if they were fetched before.
    pub fn snapshot(&self, commit: &str) -> Result<Arc<Snapshot>> {
        let fetch = || self.reach(|access| self.fetch(access, commit));
        let place = format!("git {}", self.url);
        self.fetcher.cached(&place, commit, self.credentials, fetch).map_err(|error| about(self.url, error))
    }

    fn reach<T>(&self, action: impl Fn(&Access) -> Result<T>) -> Result<T> {
        let result = action(&Access::new(self.fetcher, self.url, self.credentials)?);
        #[cfg(feature = "operator")]
        let result = match result {
            Err(error) if error.message().contains("returned error: 30") => action(&self.redirected()?),
            other => other,
        };
        result.map_err(|error| match error.message().contains("could not read Username") {
            true => Diagnostic::error("the server wants credentials, or refused these")
                .help("check the Secret that `secretName` names"),
            false => error,
        })
    }

    /// The way to a repository that has moved.
    #[cfg(feature = "operator")]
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

    fn look_up(&self, access: &Access, reference: &Reference) -> Result<Pin> {
        let of_tag = |name: &str| vec![format!("refs/tags/{name}^{{}}"), format!("refs/tags/{name}")];
        // An annotated tag is listed twice, and the entry with `^{}` is its commit.
        let (filter, mut wanted): (&[&str], _) = match reference {
            Reference::Semver(_) => (&["--tags"], Vec::new()),
            Reference::DefaultBranch => (&[], vec!["HEAD".to_owned()]),
            Reference::Branch(name) if is_name(name) => (&["--heads"], vec![format!("refs/heads/{name}")]),
            Reference::Tag(name) if is_name(name) => (&["--tags"], of_tag(name)),
            Reference::Any(name) if is_name(name) => {
                let full = ["", "refs/", "refs/tags/", "refs/heads/"].map(|prefix| format!("{prefix}{name}"));
                (&[], full.into_iter().flat_map(|full| [format!("{full}^{{}}"), full]).collect())
            }
            _ => return Err(Diagnostic::error(format!("{reference} is not valid"))),
        };
        let mut command = access.command();
        command.arg("ls-remote").args(filter).args(["--", &access.url]).args(&wanted);
        let listing = access.tool(MAX_LISTING_SIZE).output(command, &[])?;
        let listing = String::from_utf8_lossy(&listing);
        let label = match reference {
            Reference::Branch(name) | Reference::Tag(name) => Some(name.as_str()),
            Reference::Semver(range) => {
                let tags = listing.lines().filter_map(|line| Some(line.split_once("\trefs/tags/")?.1));
                let tag = versions::highest(range, tags)?;
                wanted = of_tag(tag);
                Some(tag)
            }
            _ => None,
        };
        let hash_of = |name: &String| listing.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix('\t'));
        let hash = wanted.iter().find_map(hash_of).filter(|hash| is_hash(hash));
        hash.map(|hash| Pin::new(label, hash)).ok_or_else(|| Diagnostic::error(format!("{reference} does not exist")))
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
        run(&["init", "--quiet", "--bare", "--template="])?;
        // What arrives stays one pack, so the limit on a file's size stops a large download as it streams.
        let fetch = ["fetch", "--quiet", "--keep", "--no-tags", "--no-recurse-submodules"];
        if let Err(error) = run(&[&fetch[..], &["--depth=1", "--", url, commit]].concat()) {
            // Older and static servers hand out only whole branches and tags.
            if !["unadvertised object", "shallow"].iter().any(|cause| error.message().contains(cause)) {
                return Err(error);
            }
            // Static servers know no depth, not even an endless one, and send many files that no one limit covers.
            let depth = if self.fetcher.is_personal() { "--no-progress" } else { "--depth=2147483647" };
            run(&[&fetch[..], &[depth, "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]].concat())?;
        }

        let listing = access.tool(MAX_LISTING_SIZE).output(git(&["ls-tree", "-r", "-l", "-z", commit]), &[])?;
        let (by_path, hashes, size) = index(&String::from_utf8_lossy(&listing))?;
        let content = access.tool(Size(size + (1 << 20))).run(git(&["cat-file", "--batch"]), hashes.as_bytes())?;
        if !content.as_file().metadata().is_ok_and(|metadata| metadata.len() == size) {
            return Err(Diagnostic::error(format!("the files of commit {commit} are incomplete")));
        }
        Ok(Snapshot { content, by_path, size, is_package: false })
    }
}

/// From the output of `ls-tree`: where each file will be in the output of `cat-file --batch`, the input that asks
/// for them, and the output's length.
fn index(listing: &str) -> Result<(BTreeMap<String, Blob>, String, u64)> {
    let mut by_path = BTreeMap::new();
    let mut hashes = String::new();
    let mut end = 0u64;
    for (details, path) in listing.split('\0').filter_map(|entry| entry.split_once('\t')) {
        // Submodules are not blobs.
        let [mode, "blob", hash, size] = details.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(Diagnostic::error(format!("the repository holds the invalid path `{path}`")));
        }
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

fn is_hash(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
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
