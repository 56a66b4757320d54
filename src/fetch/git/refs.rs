//! Asks a server which commits its references stand for.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};

use super::access::{Access, cannot_write};
use crate::fetch::MAX_LISTING_SIZE;
use crate::sandbox::Size;
use crate::yaml::Result;

pub const SHA1_DIGITS: usize = 40;
const SHA256_DIGITS: usize = 64;
/// A server without protocol 2 sends all its references, and git can note each of them several times.
const LARGEST_TRACE: Size = Size(4 * MAX_LISTING_SIZE.0);

/// By the reference's full name. An annotated tag stands for its commit.
pub type Commits = BTreeMap<String, String>;

pub fn is_hash(text: &str) -> bool {
    [SHA1_DIGITS, SHA256_DIGITS].contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// All of them, or with an option of `ls-remote` all of one sort.
pub fn list(access: &Access, options: &[&str]) -> Result<Commits> {
    let mut command = access.command();
    command.arg("ls-remote").args(options).args(["--", &access.url]);
    let listing = access.tool(MAX_LISTING_SIZE).output(command, &[])?;
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(parse).collect())
}

/// Those of the `wanted` that exist, which are the full names that `name` can have.
///
/// `ls-remote` has the server send every branch, or every reference. Only `fetch` asks for one by name. So this is a
/// fetch that leaves out all that it finds, and the server's answer is read from git's trace.
pub fn find(access: &Access, name: &str, wanted: &[String]) -> Result<Commits> {
    let repository = access.empty_repository()?;
    let trace = repository.join("trace");
    let mut command = access.command();
    command.env("GIT_TRACE_PACKET", &trace).env("GIT_TRACE_BARE", "1").arg("--git-dir").arg(&repository);
    command.args(["fetch", "--quiet", "--dry-run", "--no-tags", "--no-recurse-submodules", "--", &access.url]);
    command.args([&format!("+{name}"), "^refs/*", "^HEAD"]);
    match access.tool(LARGEST_TRACE).run(command, &[]) {
        Err(error) if error.message().contains("couldn't find remote ref") => return Ok(Commits::new()),
        other => other?,
    };
    let found = match File::open(trace) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Commits::new(),
        file => read_trace(file.map_err(cannot_write)?, wanted),
    };
    // A static web server speaks no protocol that could be traced.
    if found.is_empty() { list(access, &[]) } else { Ok(found) }
}

fn read_trace(trace: impl io::Read, wanted: &[String]) -> Commits {
    let lines = BufReader::new(trace).split(b'\n').map_while(Result::ok);
    let found = lines.filter_map(|line| parse(str::from_utf8(&line).ok()?.split_once("< ")?.1));
    found.filter(|(name, _)| wanted.contains(name)).collect()
}

/// In protocol 2, a tag's commit is an attribute. Elsewhere it is a second line, with `^{}` after the name.
fn parse(line: &str) -> Option<(String, String)> {
    let mut words = line.split(r"\0").next()?.split([' ', '\t']);
    let (hash, name) = (words.next()?, words.next()?);
    let commit = words.find_map(|word| word.strip_prefix("peeled:")).unwrap_or(hash);
    is_hash(commit).then(|| (name.trim_end_matches("^{}").to_owned(), commit.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_stands_for_its_commit_in_either_protocol() {
        let [tag, commit] = ["a", "c"].map(|digit| digit.repeat(SHA1_DIGITS));
        let wanted = ["HEAD", "refs/tags/v1"].map(str::to_owned);
        for lines in [
            [
                format!("{commit} HEAD symref-target:refs/heads/main"),
                format!("{tag} refs/tags/v1 peeled:{commit}"),
                format!("{tag} refs/tags/v10"),
            ],
            [
                format!(r"{commit} HEAD\0multi_ack thin-pack"),
                format!("{tag} refs/tags/v1"),
                format!("{commit} refs/tags/v1^{{}}"),
            ],
        ] {
            let trace = lines.map(|line| format!("packet:        fetch< {line}\n")).concat();
            assert_eq!(read_trace(trace.as_bytes(), &wanted), wanted.clone().map(|name| (name, commit.clone())).into());
        }
    }
}
