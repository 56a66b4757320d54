//! Unpacks tar and zip archives into a snapshot, and stops as soon as they are past a limit.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use flate2::read::MultiGzDecoder;
use tar::EntryType;

use super::snapshot::{Blob, Snapshot};
use super::{MAX_FILES, MAX_LISTING_SIZE, MAX_SOURCE_SIZE};
use crate::files;
use crate::sandbox::temp::TempFile;
use crate::yaml::{Diagnostic, Result};

/// The most that a tar archive may have between the contents of two files. Its reader holds all of that in memory.
const LONGEST_HEADERS: u64 = 256 << 10;
/// In an image's layer, the start of a name that deletes the rest of that name from the layers below.
const WHITEOUT: &str = ".wh.";
/// The same for all that its folder held.
const OPAQUE: &str = ".wh..wh..opq";

#[derive(Clone, Copy)]
pub enum Format {
    Tar,
    GzippedTar,
    Zip,
}

impl Format {
    pub fn of(file: &TempFile) -> Option<Self> {
        let has = |magic: &[u8], offset| {
            let mut found = vec![0; magic.len()];
            file.as_file().read_exact_at(&mut found, offset).is_ok() && found == magic
        };
        let signs: [(&[u8], _, _); 3] =
            [(b"\x1f\x8b", 0, Self::GzippedTar), (b"PK\x03\x04", 0, Self::Zip), (b"ustar\0", 257, Self::Tar)];
        let found = signs.into_iter().find(|(magic, offset, _)| has(magic, *offset)).map(|(.., format)| format);
        found.or(has(b"ustar  \0", 257).then_some(Self::Tar))
    }
}

/// A snapshot in the making. A later file replaces an earlier one of its path.
pub struct Builder {
    content: BufWriter<TempFile>,
    by_path: BTreeMap<String, Blob>,
    /// The paths in the layer that is being read, if one is.
    layer: Option<BTreeSet<String>>,
    size: u64,
    largest: u64,
    /// Folders count too, since they take time to skip.
    entries: usize,
    name_bytes: u64,
    /// `helm package` names itself in the gzip header.
    is_from_helm: bool,
    /// Whether the one folder that holds everything is left out of the paths, as for a chart.
    pub drops_top_folder: bool,
}

fn cannot_unpack(error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot unpack it: {error}"))
}

fn past_limit() -> io::Error {
    io::Error::other(format!("it is past the limit of {MAX_FILES} files or {MAX_SOURCE_SIZE}"))
}

impl Builder {
    pub fn new() -> Result<Self> {
        let content = BufWriter::new(TempFile::new().map_err(cannot_unpack)?);
        let (by_path, size, entries, name_bytes, is_from_helm, drops_top_folder) = Default::default();
        Ok(Self {
            content,
            by_path,
            layer: None,
            size,
            largest: MAX_SOURCE_SIZE.0,
            entries,
            name_bytes,
            is_from_helm,
            drops_top_folder,
        })
    }

    pub fn finish(self) -> Result<Snapshot> {
        let content = self.content.into_inner().map_err(|error| cannot_unpack(error.into_error()))?;
        let is_package = self.drops_top_folder || self.is_from_helm;
        Ok(Snapshot {
            content,
            by_path: self.by_path,
            size: self.size,
            is_package,
            submodules: Default::default(),
            commit: None,
        })
    }

    pub fn add_file(&mut self, name: &str, content: impl Read) -> Result<()> {
        self.count(name).and_then(|()| self.add(name, content, false)).map_err(cannot_unpack)
    }

    pub fn add_archive(&mut self, file: TempFile) -> Result<()> {
        let format = Format::of(&file).ok_or_else(|| Diagnostic::error("it is not a tar, tar.gz or zip archive"))?;
        let file = BufReader::new(file);
        match format {
            Format::Tar => self.add_tar(file),
            Format::GzippedTar => {
                let stream = MultiGzDecoder::new(file);
                self.is_from_helm |= stream.header().and_then(|header| header.comment()) == Some(b"Helm");
                self.add_tar(stream)
            }
            Format::Zip => self.add_zip(file),
        }
        .map_err(cannot_unpack)
    }

    /// An archive that can also delete the files of earlier ones.
    pub fn add_layer(&mut self, file: TempFile) -> Result<()> {
        self.layer = Some(BTreeSet::new());
        self.add_archive(file)?;
        self.end_layer();
        Ok(())
    }

    fn end_layer(&mut self) {
        let own = self.layer.take().unwrap_or_default();
        for path in &own {
            let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
            let hidden = format!("{folder}{}", name.strip_prefix(WHITEOUT).unwrap_or(name));
            let inside = if name == OPAQUE { folder.to_owned() } else { format!("{hidden}/") };
            let below = self.by_path.range(inside.clone()..).map(|(path, _)| path);
            let below = below.take_while(|path| path.starts_with(&inside)).chain([&hidden]);
            let mut gone: Vec<_> = below.filter(|path| !own.contains(*path)).cloned().collect();
            gone.extend(name.starts_with(WHITEOUT).then(|| path.clone()));
            gone.iter().for_each(|path| _ = self.by_path.remove(path));
        }
    }

    fn insert(&mut self, path: String, blob: Blob) {
        if let Some(layer) = &mut self.layer {
            layer.insert(path.clone());
        }
        self.by_path.insert(path, blob);
    }

    fn add_tar(&mut self, stream: impl Read) -> io::Result<()> {
        let allowance = Cell::new(LONGEST_HEADERS);
        let mut archive = tar::Archive::new(Metered { inner: stream, allowance: &allowance });
        let mut header_bytes = 0;
        for entry in archive.entries()? {
            let mut entry = entry?;
            header_bytes += LONGEST_HEADERS - allowance.replace(u64::MAX);
            if header_bytes > MAX_SOURCE_SIZE.0 {
                return Err(past_limit());
            }
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
            self.count(&name)?;
            match entry.header().entry_type() {
                EntryType::Regular | EntryType::Continuous if name.ends_with('/') => {}
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    self.add(&name, &mut entry, false)?
                }
                EntryType::Symlink => self.add(&name, target.as_bytes(), true)?,
                EntryType::Link => {
                    let blob = self.by_path.get(&self.path(&target)?).copied();
                    let blob = blob.ok_or_else(|| io::Error::other(format!("the link `{name}` leads nowhere")))?;
                    self.insert(self.path(&name)?, blob);
                }
                _ => {}
            }
            allowance.set(LONGEST_HEADERS);
        }
        Ok(())
    }

    fn add_zip(&mut self, file: impl Read + Seek) -> io::Result<()> {
        let allowance = Cell::new(MAX_LISTING_SIZE.0);
        let mut archive = zip::ZipArchive::new(Metered { inner: file, allowance: &allowance })?;
        // Entries can overlap, and so be read many times.
        allowance.set(2 * MAX_SOURCE_SIZE.0);
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let name = entry.name()?.into_owned();
            let is_link = entry.is_symlink();
            self.count(&name)?;
            if !entry.is_dir() {
                self.add(&name, entry, is_link)?;
            }
        }
        Ok(())
    }

    fn count(&mut self, name: &str) -> io::Result<()> {
        self.entries += 1;
        self.name_bytes += name.len() as u64;
        if self.entries > 2 * MAX_FILES || self.by_path.len() > MAX_FILES || self.name_bytes > MAX_LISTING_SIZE.0 {
            return Err(past_limit());
        }
        Ok(())
    }

    fn path(&self, name: &str) -> io::Result<String> {
        let path = files::join(".", name);
        if path == "." || path.starts_with('/') || name.split('/').any(|part| part == "..") {
            return Err(io::Error::other(format!("the path `{name}` leads out of the archive")));
        }
        Ok(path.split_once('/').filter(|_| self.drops_top_folder).map_or(&*path, |(_, rest)| rest).to_owned())
    }

    fn add(&mut self, name: &str, content: impl Read, is_link: bool) -> io::Result<()> {
        let path = self.path(name)?;
        let offset = self.size;
        let size = io::copy(&mut content.take(self.largest - offset + 1), &mut self.content)?;
        self.size += size;
        self.insert(path, Blob { offset, size, is_link });
        if self.size > self.largest || self.by_path.len() > MAX_FILES { Err(past_limit()) } else { Ok(()) }
    }
}

/// A reader that fails when it has used up an allowance, which its owner can renew.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("its headers are past their limit"))?);
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use super::*;

    /// Written by hand, since the crate refuses to write a bad path.
    fn header(kind: EntryType, name: &str, target: &str, size: u64) -> Vec<u8> {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        header.as_bytes().to_vec()
    }

    fn refusal(stream: impl Read) -> String {
        Builder { largest: 1 << 20, ..Builder::new().unwrap() }.add_tar(stream).unwrap_err().to_string()
    }

    #[test]
    fn no_path_leads_out_of_an_archive() {
        for name in ["../a", "/etc/a", "a/../../b"] {
            assert!(refusal(&header(EntryType::Regular, name, "", 0)[..]).contains("leads out"), "{name}");
            assert!(refusal(&header(EntryType::Link, "a", name, 0)[..]).contains("leads out"), "{name}");

            let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
            let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
            zip.start_file(name, stored).unwrap();
            zip.write_all(b"a").unwrap();
            let error = Builder::new().unwrap().add_zip(zip.finish().unwrap()).unwrap_err();
            assert!(error.to_string().contains("leads out"), "{name}");
        }
    }

    #[test]
    fn a_layer_deletes_only_from_those_below_it() {
        let mut builder = Builder::new().unwrap();
        for names in [
            &["a", "ab", "b/1", "b.c", "c/1", "c/d/2", "e/1", "f"][..],
            &[".wh.a", ".wh.b", "c/3", "c/.wh..wh..opq", "c/4", "e", "f", ".wh.f", ".wh.missing"],
        ] {
            let layer: Vec<_> = names.iter().flat_map(|name| header(EntryType::Regular, name, "", 0)).collect();
            builder.layer = Some(BTreeSet::new());
            builder.add_tar(&layer[..]).unwrap();
            builder.end_layer();
        }
        assert_eq!(builder.by_path.keys().collect::<Vec<_>>(), ["ab", "b.c", "c/3", "c/4", "e", "f"]);
    }

    #[test]
    fn an_endless_archive_is_refused_while_it_streams() {
        let endless = |kind| Cursor::new(header(kind, "a", "", 1 << 50)).chain(io::repeat(b'a'));
        assert!(refusal(endless(EntryType::Regular)).contains("past the limit"));
        for kind in [EntryType::GNULongName, EntryType::XHeader, EntryType::Directory] {
            assert!(refusal(endless(kind)).contains("headers are past their limit"));
        }
        let mut full = Builder { entries: 2 * MAX_FILES, ..Builder::new().unwrap() };
        assert!(full.add_tar(&header(EntryType::Directory, "a/", "", 0)[..]).is_err());
    }
}
