//! The limit on this process's open files.

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// `OPEN_MAX`. macOS can refuse a higher soft limit, even where the hard one is unlimited.
const MACOS_MAXIMUM: u64 = 10_240;

/// Each request in flight and each cached source holds a descriptor. The usual soft limit is 1,024, and 256 on macOS.
pub fn raise_open_files() -> io::Result<()> {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let mut wanted = maximum;
    if cfg!(target_os = "macos") {
        let allowed = maximum.unwrap_or(MACOS_MAXIMUM).min(MACOS_MAXIMUM);
        wanted = current.map(|current| current.max(allowed));
    }
    Ok(setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum })?)
}
