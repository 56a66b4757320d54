//! Finds the commit whose hash starts with some digits. No server can be asked that, so its history is fetched.

use super::access::Access;
use super::refs::{self, is_hash};
use crate::fetch::MAX_SOURCE_SIZE;
use crate::sandbox::Size;
use crate::yaml::Result;

/// As few as git takes.
const MIN_DIGITS: usize = 4;

/// `None` unless exactly one commit of a branch or a tag has them. `known` is the last answer, which cannot change.
pub fn find(access: &Access, digits: &str, known: Option<&str>) -> Result<Option<String>> {
    let is_hex = digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    if !is_hex || digits.len() < MIN_DIGITS {
        return Ok(None);
    }
    if let Some(known) = known.filter(|known| known.starts_with(digits)) {
        return Ok(Some(known.to_owned()));
    }
    let Some(tip) = refs::list(access, &["--heads", "--tags"])?.into_values().next() else { return Ok(None) };
    let format = super::object_format(&tip);
    let folder = access.repository();
    let git = |arguments: &[&str]| {
        let mut command = access.command();
        command.arg("--git-dir").arg(&folder).args(arguments);
        command
    };
    access.tool(MAX_SOURCE_SIZE).run(git(&["init", "--quiet", "--bare", "--template=", format]), &[])?;
    // A server that knows filters sends no files. The depth rules out static servers, whose download no limit covers.
    let options = ["fetch", "--quiet", "--keep", "--no-tags", "--no-recurse-submodules", "--filter=tree:0"];
    let what = ["--depth=2147483647", "--", &access.url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
    access.tool(MAX_SOURCE_SIZE).run(git(&[&options[..], &what[..]].concat()), &[])?;
    let parse = git(&["rev-parse", "--verify", "--quiet", &format!("{digits}^{{commit}}")]);
    let found = access.tool(Size::mebibytes(1)).output(parse, &[]).unwrap_or_default();
    Ok(Some(String::from_utf8_lossy(&found).trim().to_owned()).filter(|hash| is_hash(hash)))
}
