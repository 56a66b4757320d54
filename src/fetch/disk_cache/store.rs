//! A folder of entries that several processes share without a lock, up to a size.
//!
//! An entry is one file: the length of its header, the header, a body, and the SHA-256 of its key and all that. Its name
//! is the digest of its key, and its time of change is that of its last use.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

const LENGTH_BYTES: u64 = 8;
const CHECKSUM_BYTES: u64 = 32;
/// What even the smallest file takes on disk.
const BLOCK: u64 = 4096;
const PRIVATE: u32 = 0o700;

pub struct Store {
    folder: PathBuf,
    capacity: u64,
}

/// Hashes what passes through it.
struct Hashing<T> {
    inner: T,
    hash: Sha256,
}

impl<T: Read> Read for Hashing<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hash.update(&buffer[..count]);
        Ok(count)
    }
}

impl Store {
    pub fn open(folder: PathBuf, capacity: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(PRIVATE).create(&folder)?;
        let found = fs::symlink_metadata(&folder)?;
        // Whoever else can write there decides what is rendered, and files are deleted in it.
        if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
            return Err(ErrorKind::PermissionDenied.into());
        }
        if found.mode() & 0o077 != 0 {
            fs::set_permissions(&folder, Permissions::from_mode(PRIVATE))?;
        }
        Ok(Self { folder, capacity })
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(hex::encode(Sha256::digest(key)))
    }

    /// Returns the header, and the size of the body. After an error, what `body` got is of no use.
    pub fn read(&self, key: &str, body: &mut impl Write) -> io::Result<(Vec<u8>, u64)> {
        let damaged = || io::Error::from(ErrorKind::InvalidData);
        let file = File::open(self.path(key))?;
        let room = file.metadata()?.len().checked_sub(LENGTH_BYTES + CHECKSUM_BYTES).ok_or_else(damaged)?;
        let mut entry = Hashing { inner: BufReader::new(&file), hash: Sha256::new_with_prefix(key) };

        let mut length = [0; LENGTH_BYTES as usize];
        entry.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        let size = room.checked_sub(length).ok_or_else(damaged)?;
        let mut header = vec![0; length as usize];
        entry.read_exact(&mut header)?;
        let mut body = BufWriter::with_capacity(256 << 10, body);
        io::copy(&mut entry.by_ref().take(size), &mut body)?;
        body.flush()?;

        let mut checksum = [0; CHECKSUM_BYTES as usize];
        entry.inner.read_exact(&mut checksum)?;
        if entry.hash.finalize()[..] != checksum {
            return Err(damaged());
        }
        let _ = file.set_modified(SystemTime::now());
        Ok((header, size))
    }

    /// The entry appears whole or not at all. It is not synced, since one that a crash cuts short fails its checksum.
    pub fn write(&self, key: &str, header: &[u8], body: impl Read) -> io::Result<()> {
        let length = (header.len() as u64).to_le_bytes();
        let mut entry = Hashing { inner: length.chain(header).chain(body), hash: Sha256::new_with_prefix(key) };
        // Its mode is 0600.
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        io::copy(&mut entry, &mut file)?;
        file.write_all(&entry.hash.finalize())?;
        file.as_file().set_modified(SystemTime::now())?;
        file.persist(self.path(key))?;
        self.trim()
    }

    pub fn remove(&self, key: &str) {
        let _ = fs::remove_file(self.path(key));
    }

    /// What a killed process left half written goes the same way.
    fn trim(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            // Another process may have just removed it.
            if let Ok(found) = entry.metadata() {
                entries.push((found.modified()?, found.len().max(BLOCK), entry.path()));
            }
        }
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in entries {
            if total <= self.capacity {
                break;
            }
            let _ = fs::remove_file(path);
            total -= size;
        }
        Ok(())
    }
}
