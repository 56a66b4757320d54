//! Fetches one commit of a repository with the git program.
//!
//! Nothing is checked out, so no hook, filter or attribute of a repository ever runs. Addresses and names come
//! after `--`, and git itself is told which protocols it may use, which also holds for redirects.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, fs};

use super::cache::Cache;
use super::snapshot::{Blob, Snapshot};
use super::{LARGEST_SOURCE, MOST_FILES};
use crate::sandbox::{Size, Tool};
use crate::yaml::{Diagnostic, Result};

const TIME_LIMIT: Duration = Duration::from_secs(120);
const MEMORY_LIMIT: Size = Size::mebibytes(1024);
/// The limit on a list of references or of files.
const LONGEST_LISTING: Size = Size::mebibytes(32);

/// All that git gets of the operator's environment: how to find programs, reach the network and trust servers.
const SHARED_VARIABLES: &[&str] = &[
    "PATH",
    "GIT_EXEC_PATH",
    "GIT_SSL_CAINFO",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// These are set when trel runs in a git hook, and would point git at the user's own repository.
const REPOSITORY_VARIABLES: &[&str] =
    &["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

#[derive(Clone, Debug, PartialEq)]
pub enum Reference {
    DefaultBranch,
    Branch(String),
    Tag(String),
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

/// Clones share one cache.
#[derive(Clone)]
pub struct Git {
    /// Whether git acts as the person at the command line, with their settings, keys and files.
    pub(super) is_personal: bool,
    cache: Arc<Cache>,
}

impl Git {
    /// For the command line.
    pub fn personal() -> Self {
        Self { is_personal: true, cache: Arc::default() }
    }

    /// For the operator, which lends a release none of its settings, credentials or files.
    pub fn anonymous() -> Self {
        Self { is_personal: false, cache: Arc::default() }
    }

    /// The commit that a reference stands for now. It costs one `ls-remote`, and nothing for a commit.
    pub fn commit(&self, url: &str, reference: &Reference) -> Result<String> {
        self.look_up(url, reference).map_err(|error| about(url, error))
    }

    /// The files of a commit, from the cache if they were fetched before.
    pub(super) fn snapshot(&self, url: &str, commit: &str) -> Result<Arc<Snapshot>> {
        self.cache.get(format!("{commit} {url}"), || self.fetch(url, commit)).map_err(|error| about(url, error))
    }

    fn look_up(&self, url: &str, reference: &Reference) -> Result<String> {
        // An annotated tag is listed twice, and the entry with `^{}` is its commit.
        let (filter, wanted): (&[&str], _) = match reference {
            Reference::Commit(hash) if is_hash(hash) => return Ok(hash.clone()),
            Reference::DefaultBranch => (&[], vec!["HEAD".to_owned()]),
            Reference::Branch(name) if is_name(name) => (&["--heads"], vec![format!("refs/heads/{name}")]),
            Reference::Tag(name) if is_name(name) => {
                (&["--tags"], vec![format!("refs/tags/{name}^{{}}"), format!("refs/tags/{name}")])
            }
            Reference::Any(name) if is_name(name) => {
                let full = ["", "refs/", "refs/tags/", "refs/heads/"].map(|prefix| format!("{prefix}{name}"));
                (&[], full.into_iter().flat_map(|full| [format!("{full}^{{}}"), full]).collect())
            }
            _ => return Err(Diagnostic::error(format!("{reference} is not valid"))),
        };
        let mut command = self.command(None);
        command.arg("ls-remote").args(filter).args(["--", url]).args(&wanted);
        let listing = self.tool(LONGEST_LISTING).output(command, &[])?;
        let listing = String::from_utf8_lossy(&listing);
        let hash_of = |name: &String| listing.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix('\t'));
        let hash = wanted.iter().find_map(hash_of).filter(|hash| is_hash(hash));
        hash.map(str::to_owned).ok_or_else(|| Diagnostic::error(format!("{reference} does not exist")))
    }

    fn fetch(&self, url: &str, commit: &str) -> Result<Snapshot> {
        let folder = tempfile::tempdir()
            .map_err(|error| Diagnostic::error(format!("cannot make a temporary folder: {error}")))?;
        let git = |arguments: &[&str]| {
            let mut command = self.command(Some(folder.path()));
            command.args(arguments);
            command
        };
        let run = |arguments: &[&str]| {
            self.tool(LARGEST_SOURCE).run(git(arguments), &[]).map(drop).map_err(|error| {
                // git does not say why the child that stores the download died.
                let mut packs = fs::read_dir(folder.path().join("objects/pack")).into_iter().flatten().flatten();
                let is_full = packs.any(|pack| pack.metadata().is_ok_and(|pack| pack.len() >= LARGEST_SOURCE.0));
                if is_full {
                    Diagnostic::error(format!("the download is past the limit of {LARGEST_SOURCE}"))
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
            run(&[&fetch[..], &["--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]].concat())?;
        }

        let listing = self.tool(LONGEST_LISTING).output(git(&["ls-tree", "-r", "-l", "-z", commit]), &[])?;
        let (by_path, hashes, size) = index(&String::from_utf8_lossy(&listing))?;
        let content = self.tool(Size(size + (1 << 20))).run(git(&["cat-file", "--batch"]), hashes.as_bytes())?;
        if !content.metadata().is_ok_and(|metadata| metadata.len() == size) {
            return Err(Diagnostic::error(format!("the files of commit {commit} are incomplete")));
        }
        Ok(Snapshot { content, by_path, size })
    }

    fn tool(&self, output: Size) -> Tool {
        Tool { time: TIME_LIMIT, memory: MEMORY_LIMIT, output, is_interactive: self.is_personal }
    }

    fn command(&self, repository: Option<&Path>) -> Command {
        let mut command = Command::new("git");
        if self.is_personal {
            REPOSITORY_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
            command.env("GIT_ALLOW_PROTOCOL", "https:http:git:ssh:file");
        } else {
            command.env_clear().envs(SHARED_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))));
            // Without HOME, curl would look for the account's .netrc.
            command.current_dir("/").envs([
                ("GIT_ALLOW_PROTOCOL", "https:http:git"),
                ("GIT_CONFIG_GLOBAL", "/dev/null"),
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("GIT_TERMINAL_PROMPT", "0"),
                ("HOME", "/dev/null"),
            ]);
        }
        command.env("LC_ALL", "C").args(["-c", "maintenance.auto=false", "-c", "gc.auto=0"]);
        if let Some(repository) = repository {
            command.arg("--git-dir").arg(repository);
        }
        command
    }
}

/// From the output of `ls-tree`: where each file will be in the output of `cat-file --batch`, the input that asks
/// for them, and the output's length.
fn index(listing: &str) -> Result<(BTreeMap<String, Blob>, String, u64)> {
    let (mut by_path, mut hashes, mut end) = (BTreeMap::new(), String::new(), 0u64);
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
        if end > LARGEST_SOURCE.0 || by_path.len() > MOST_FILES {
            return Err(Diagnostic::error(format!(
                "the commit is past the limit of {MOST_FILES} files or {LARGEST_SOURCE}"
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
            Self::Any(name) => write!(f, "the reference `{name}`"),
            Self::Commit(hash) => write!(f, "the commit `{hash}`"),
        }
    }
}

#[cfg(test)]
mod tests;
