//! What only Linux can keep from a child: system calls, the operator's files, and life after its parent.

mod filter;
mod hidden;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, io};

use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

pub use self::filter::Filter;
use super::profile::Profile;
use super::temp::Workspace;

/// `CAP_SYS_ADMIN` and `CAP_PERFMON`, with which root reads another process's environment in spite of Landlock.
const PRYING_CAPABILITIES: [libc::c_ulong; 2] = [21, 38];

/// The thread that starts the command must wait for it: the signal of a parent's death comes when that thread ends.
pub fn restrict(command: &mut Command, profile: Profile, workspace: Option<&Workspace>) -> io::Result<()> {
    let filter = match profile {
        Profile::Helm => Some(Filter::offline()?),
        Profile::HelmWithPort(_) => Some(Filter::tcp()?),
        Profile::Git => Some(Filter::online()?),
        Profile::PersonalHelm if !is_snap(command) => Some(Filter::online()?),
        Profile::PersonalHelm | Profile::Personal => None,
    };
    let port = if let Profile::HelmWithPort(port) = profile { Some(port) } else { None };
    let mut rules = if profile.is_personal() { None } else { Some(hidden::rules(command, workspace, port)?) };
    let parent = getpid();
    let enter = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() != Some(parent) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        if let Some(rules) = rules.take() {
            for capability in PRYING_CAPABILITIES {
                // SAFETY: it takes no pointer. It fails for a user other than root, whose programs get none anyway.
                unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) };
            }
            rules.restrict_self().map_err(|_| io::Error::last_os_error())?;
        }
        filter.as_ref().map_or(Ok(()), Filter::apply)
    };
    // SAFETY: it makes only system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

/// A snap starts through a privileged launcher, which no filter lets through.
fn is_snap(command: &Command) -> bool {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let mut places = env::split_paths(&search_path).map(|folder| folder.join(command.get_program()));
    places.find_map(|place| place.canonicalize().ok()).is_some_and(|real| real == Path::new("/usr/bin/snap"))
}
