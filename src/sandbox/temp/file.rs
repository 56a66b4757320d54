//! A temporary file that has no name, so that it goes with the process.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use super::space::Claim;

pub struct TempFile {
    file: File,
    claim: Claim,
}

impl TempFile {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, claim: Claim::default() })
    }

    pub fn as_file(&self) -> &File {
        &self.file
    }

    /// Counts what another process has written to it.
    pub(in crate::sandbox) fn measure(&mut self) -> io::Result<()> {
        self.claim.grow_to(self.file.metadata()?.len())
    }
}

impl Write for TempFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.claim.grow_by(bytes.len() as u64)?;
        self.file.write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Read for TempFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Seek for TempFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
