//! Fetches the object of an annotated tag, which holds its signature.

use super::access::Access;
use super::{Git, LARGEST_OBJECT, about, is_name, object_format};
use crate::fetch::MAX_SOURCE_SIZE;
use crate::yaml::{Diagnostic, Result};

impl Git<'_> {
    /// `None` for a lightweight tag. `commit` only says which hash the repository has.
    pub fn tag(&self, name: &str, commit: &str) -> Result<Option<Vec<u8>>> {
        if !is_name(name) {
            return Err(Diagnostic::error(format!("the tag `{name}` is not valid")));
        }
        self.reach(|access| fetch(access, name, commit)).map_err(|error| about(self.url, error))
    }
}

fn fetch(access: &Access, name: &str, commit: &str) -> Result<Option<Vec<u8>>> {
    const LOCAL: &str = "refs/tags/fetched";
    let git = |arguments: &[&str]| {
        let mut command = access.command();
        command.arg("--git-dir").arg(access.repository()).args(arguments);
        command
    };
    let run = |arguments: &[&str]| access.tool(MAX_SOURCE_SIZE).run(git(arguments), &[]).map(drop);
    run(&["init", "--quiet", "--bare", "--template=", object_format(commit)])?;
    // A server that knows no filter sends the commit's files too.
    let options =
        ["fetch", "--quiet", "--keep", "--no-tags", "--no-recurse-submodules", "--depth=1", "--filter=tree:0"];
    run(&[&options[..], &["--", &access.url, &format!("+refs/tags/{name}:{LOCAL}")]].concat())?;
    let read = |arguments: &[&str]| access.tool(LARGEST_OBJECT).output(git(arguments), &[]);
    if read(&["cat-file", "-t", LOCAL])?.trim_ascii() != b"tag" {
        return Ok(None);
    }
    read(&["cat-file", "tag", LOCAL]).map(Some)
}
