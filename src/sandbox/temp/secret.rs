//! A secret that a program must read from a file. On Linux it is in memory and has no name.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use rustix::io::{FdFlags, fcntl_setfd};

use super::Workspace;

pub enum SecretFile {
    Nameless(Arc<File>),
    /// Its path in a workspace.
    Named(String),
}

impl SecretFile {
    /// `name` is its name in the workspace, on a system where it needs one.
    pub fn new(workspace: &Workspace, name: &str, content: &[u8]) -> io::Result<Self> {
        match in_memory(content)? {
            Some(file) => Ok(Self::Nameless(file.into())),
            None => Ok(Self::Named(workspace.write(name, content)?.to_string_lossy().into_owned())),
        }
    }

    /// Lets this program, and no other, open [`Self::path`].
    pub fn pass_to(&self, command: &mut Command) {
        if let Self::Nameless(file) = self {
            let file = file.clone();
            // SAFETY: it makes one system call, and neither allocates nor locks.
            unsafe { command.pre_exec(move || Ok(fcntl_setfd(&*file, FdFlags::empty())?)) };
        }
    }

    pub fn path(&self) -> String {
        match self {
            Self::Nameless(file) => format!("/proc/self/fd/{}", file.as_raw_fd()),
            Self::Named(path) => path.clone(),
        }
    }

    /// The same as a word for a shell that the program starts. It serves a command that closes what it inherits.
    pub fn shell_word(&self) -> String {
        match self {
            Self::Nameless(file) => format!("/proc/$PPID/fd/{}", file.as_raw_fd()),
            Self::Named(path) => format!("'{}'", path.replace('\'', r"'\''")),
        }
    }
}

#[cfg(target_os = "linux")]
fn in_memory(content: &[u8]) -> io::Result<Option<File>> {
    use std::io::Write;

    use rustix::fs::{MemfdFlags, Mode, fchmod, memfd_create};

    let mut file = File::from(memfd_create("secret", MemfdFlags::CLOEXEC)?);
    // ssh refuses a key that others may read.
    fchmod(&file, Mode::RUSR)?;
    file.write_all(content)?;
    Ok(Some(file))
}

#[cfg(not(target_os = "linux"))]
fn in_memory(_: &[u8]) -> io::Result<Option<File>> {
    Ok(None)
}
