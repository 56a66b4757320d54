//! What must hold of archives, file paths, addresses and ranges of versions, for any input.

use std::io::{Seek, Write};

use super::address::Address;
use super::archive::Builder;
use super::folder::{Base, Folder, Tree};
use super::git::SCHEMES;
use super::versions;
use crate::files::{self, Files};
use crate::sandbox::Size;
use crate::sandbox::temp::{self, TempFile};

const TAR_BLOCK: usize = 512;
const TAR_CHECKSUM: std::ops::Range<usize> = 148..156;

pub fn archive(bytes: &[u8]) {
    // A sparse file would fill the whole limit of a source in each run.
    temp::set_limit(Size::mebibytes(1));
    let mut file = TempFile::new().unwrap();
    file.write_all(&with_tar_checksums(bytes)).and_then(|()| file.rewind()).unwrap();
    let mut builder = Builder::new().unwrap();
    builder.drops_top_folder = bytes.len() % 2 == 1;
    let Ok(snapshot) = builder.add_archive(file).and_then(|()| builder.finish()) else { return };
    for path in snapshot.by_path.keys() {
        assert!(!path.split('/').any(|part| matches!(part, "" | "." | "..")), "{path:?}");
    }
    let mut folder = Folder::default();
    folder.insert("app", Tree { base: Base::Snapshot(snapshot.into()), ..Tree::default() }).unwrap();
    for path in folder.walk("app").unwrap_or_default() {
        // The links on the way to a file that is listed can be past their limit together.
        let Ok(found) = folder.locate(&files::join("app", &path)) else { continue };
        let real = found.expect("a listed file exists").path;
        assert!(files::is_within(&real, "app"));
        folder.read(&real).unwrap();
    }
}

/// A fuzzer cannot change a header and its checksum at once.
fn with_tar_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for header in bytes.chunks_exact_mut(TAR_BLOCK).filter(|block| block[257..].starts_with(b"ustar")) {
        header[TAR_CHECKSUM].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[TAR_CHECKSUM].copy_from_slice(format!("{sum:07o}\0").as_bytes());
    }
    bytes
}

/// Its two lines are a folder and a path in it, or an address and a link from there.
pub fn place(text: &str) {
    let (base, link) = text.split_once('\n').unwrap_or((".", text));
    let joined = files::join(base, link);
    assert_eq!(files::join(".", &joined), joined);
    assert!(!files::is_within(&joined, ".") || !joined.split('/').any(|part| part == ".."));

    // What is fetched must be on the server that the guard was asked about.
    let Ok(address) = Address::parse(base, SCHEMES) else { return };
    for address in address.join(link).into_iter().chain([address]) {
        let url = address.to_url();
        assert!(Address::parse(&url, SCHEMES).is_ok_and(|again| again.is_same_server(&address)), "{url:?}");
    }
}

/// Its first line is a range, and the others are tags.
pub fn range(text: &str) {
    let mut lines = text.lines();
    let range = lines.next().unwrap_or_default();
    let highest = versions::highest(range, lines.clone()).ok();
    assert_eq!(versions::highest(range, lines.rev()).ok(), highest);
    assert_eq!(versions::highest(range, highest).ok(), highest);
}
