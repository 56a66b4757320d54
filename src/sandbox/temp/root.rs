//! The one folder that holds a process's named files, and how it goes when the process does.
//!
//! The process holds a lock on it, which the kernel releases however the process ends. A janitor, which is a child,
//! waits for that lock and removes the folder. If both are killed, as a container is, the next start removes it.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::time::Duration;
use std::{env, io, thread};

use rustix::fs::{Mode, OFlags};

use crate::sandbox::child;
use crate::sync::locked;

const PREFIX: &str = "trel-tmp-";
/// What git has started can outlive it for a moment, and still write.
const REMOVAL_ATTEMPTS: u32 = 20;
const REMOVAL_PAUSE: Duration = Duration::from_millis(100);

static OWN: Mutex<Option<Root>> = Mutex::new(None);

struct Root {
    path: PathBuf,
    _lock: File,
    janitor: Option<Child>,
}

/// This process's folder, which is made when it is first needed.
pub(in crate::sandbox) fn path() -> io::Result<PathBuf> {
    let mut own = locked(&OWN);
    loop {
        // Another process can take a new folder for a leftover, just before it is locked.
        if let Some(root) = own.as_ref().filter(|root| root.path.is_dir()) {
            return Ok(root.path.clone());
        }
        *own = Root::create()?;
    }
}

impl Root {
    /// `None` if it was removed at once.
    fn create() -> io::Result<Option<Self>> {
        remove_leftovers();
        let path = tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()?.keep();
        let lock = match open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        // On a file system without locks, no other process gets one either, and so none removes the folder.
        let janitor = lock.lock().and_then(|()| start_janitor(&path)).ok();
        Ok(Some(Self { path, _lock: lock, janitor }))
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        remove(&self.path);
        if let Some(janitor) = &mut self.janitor {
            let _ = janitor.kill().and_then(|()| janitor.wait());
        }
    }
}

fn start_janitor(folder: &Path) -> io::Result<Child> {
    let mut command = child::this_program()?;
    command.arg("janitor").arg(folder).env_clear().current_dir("/");
    // Ctrl-C signals a whole group.
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// For the end of a command.
pub fn remove_own() {
    *locked(&OWN) = None;
}

/// Removes the folders of this user's processes that have ended.
pub fn remove_leftovers() {
    for entry in fs::read_dir(env::temp_dir()).into_iter().flatten().flatten() {
        let path = entry.path();
        if let Some(folder) = open_root(&path)
            && folder.try_lock().is_ok()
        {
            remove(&path);
        }
    }
}

/// The janitor's work. It blocks until the folder's process has ended.
pub fn remove_when_abandoned(path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    crate::sandbox::linux::Filter::offline()?.apply()?;
    if let Some(folder) = open_root(path) {
        folder.lock()?;
        remove(path);
    }
    Ok(())
}

/// `None` for anything but a folder that a process of this user made. Anyone can write to the temporary folder.
fn open_root(path: &Path) -> Option<File> {
    if !path.file_name()?.as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
        return None;
    }
    let folder = open(path).ok()?;
    (folder.metadata().ok()?.uid() == rustix::process::geteuid().as_raw()).then_some(folder)
}

fn open(folder: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::open(folder, flags, Mode::empty())?.into())
}

fn remove(folder: &Path) {
    for _ in 0..REMOVAL_ATTEMPTS {
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => thread::sleep(REMOVAL_PAUSE),
            _ => return,
        }
    }
}
