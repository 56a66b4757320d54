//! A commit's submodules, each at the commit that it records, as one tree of files.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use super::access::SCHEMES;
use super::{Git, about};
use crate::fetch::address::Address;
use crate::fetch::snapshot::{Blob, Snapshot, Submodules};
use crate::fetch::{MAX_FILES, MAX_SOURCE_SIZE};
use crate::files;
use crate::sandbox::temp::TempFile;
use crate::yaml::{Diagnostic, Result};

/// At any depth.
const MAX_SUBMODULES: usize = 32;
const COPY_BYTES: u64 = 1 << 20;

/// From the output of `ls-tree`, each submodule's path and commit.
pub fn commits(listing: &str) -> BTreeMap<String, String> {
    let entries = listing.split('\0').filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'));
    let found = entries.filter_map(|(details, path)| Some((path.to_owned(), details.split(' ').next()?.to_owned())));
    // One more is enough to refuse them.
    found.take(MAX_SUBMODULES + 1).collect()
}

impl Git<'_> {
    pub fn snapshot_with_submodules(&self, commit: &str) -> Result<Arc<Snapshot>> {
        let top = self.snapshot(commit)?;
        if top.submodules.commits.is_empty() {
            return Ok(top);
        }
        let place = format!("git with submodules {}", self.url);
        self.fetcher
            .cached(&place, commit, self.credentials, || self.assemble(top))
            .map_err(|error| about(self.url, error))
    }

    fn assemble(&self, top: Arc<Snapshot>) -> Result<Snapshot> {
        let content = TempFile::new().map_err(cannot_copy)?;
        let mut whole = Snapshot {
            content,
            by_path: BTreeMap::new(),
            size: 0,
            is_package: false,
            submodules: Submodules::default(),
            commit: top.commit.clone(),
        };
        append(&mut whole, ".", &top)?;
        let mut pending = vec![(".".to_owned(), self.url.to_owned(), top.submodules.clone())];
        let mut count = 0;
        while let Some((folder, parent, Submodules { commits, settings })) = pending.pop() {
            for (path, commit) in commits {
                count += 1;
                if count > MAX_SUBMODULES {
                    return Err(Diagnostic::error(format!("it is past the limit of {MAX_SUBMODULES} submodules")));
                }
                let place = files::join(&folder, &path);
                let fetch = || {
                    let Some(url) = address_of(&settings, &path, &parent)? else { return Ok(None) };
                    let is_near = Address::parse(self.url, SCHEMES).is_ok_and(|own| own.is_same_server(&url));
                    let credentials = if is_near { self.credentials } else { &self.credentials.for_others() };
                    let url = url.to_url();
                    let files = Git { fetcher: self.fetcher, url: &url, credentials }.snapshot(&commit)?;
                    Ok(Some((url, files)))
                };
                let fetched =
                    fetch().map_err(|error: Diagnostic| error.context(format_args!("the submodule `{place}`")))?;
                let Some((url, files)) = fetched else { continue };
                append(&mut whole, &place, &files)?;
                pending.push((place, url, files.submodules.clone()));
            }
        }
        Ok(whole)
    }
}

/// `None` for one that git would not check out either. No address may lead to a local folder, even at the command line.
fn address_of(settings: &str, path: &str, parent: &str) -> Result<Option<Address>> {
    let settings: BTreeMap<_, _> = settings.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
    let section = settings.iter().find_map(|(key, value)| key.strip_suffix(".path").filter(|_| *value == path));
    let setting = |name: &str| settings.get(&*format!("{}.{name}", section?)).copied();
    if section.is_none() || setting("update") == Some("none") {
        return Ok(None);
    }
    let url = setting("url").ok_or_else(|| Diagnostic::error(".gitmodules gives it no address"))?;
    if !url.starts_with("./") && !url.starts_with("../") {
        return Address::parse(url, SCHEMES).map(Some);
    }
    let mut address = Address::parse(parent, SCHEMES)?;
    address.path = files::join(&address.path, url);
    Address::parse(&address.to_url(), SCHEMES).map(Some)
}

fn append(whole: &mut Snapshot, folder: &str, part: &Snapshot) -> Result<()> {
    if whole.size + part.size > MAX_SOURCE_SIZE.0 || whole.by_path.len() + part.by_path.len() > MAX_FILES {
        let limit = format!("the limit of {MAX_FILES} files or {MAX_SOURCE_SIZE}");
        return Err(Diagnostic::error(format!("with its submodules, the commit is past {limit}")));
    }
    for offset in (0..part.size).step_by(COPY_BYTES as usize) {
        let bytes = part.read(Blob { offset, size: COPY_BYTES.min(part.size - offset), is_link: false });
        bytes.and_then(|bytes| whole.content.write_all(&bytes)).map_err(cannot_copy)?;
    }
    for (path, blob) in &part.by_path {
        whole.by_path.insert(files::join(folder, path), Blob { offset: whole.size + blob.offset, ..*blob });
    }
    whole.size += part.size;
    Ok(())
}

fn cannot_copy(error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot store the submodules: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_absolute_or_relative_to_its_parent_and_never_local() {
        for (parent, written, expected) in [
            ("https://example.com/team/app.git", "../base.git", Some("https://example.com/team/base.git")),
            ("git@example.com:team/app.git", "../../other/base", Some("git@example.com:other/base")),
            ("https://example.com/app", "ssh://git@other.example/a", Some("ssh://git@other.example/a")),
            ("https://example.com/app", "/etc", None),
            ("https://example.com/app", "file:///etc", None),
            ("https://example.com/app", "--upload-pack=true", None),
        ] {
            let settings = format!("submodule.a.b.path\nlib\0submodule.a.b.url\n{written}\0");
            let found = address_of(&settings, "lib", parent).ok().flatten().map(|address| address.to_url());
            assert_eq!(found.as_deref(), expected, "{written}");
            assert!(address_of(&settings, "stray", parent).unwrap().is_none());
        }
    }
}
