//! The system-call filters.
//!
//! A worker is trel's own code, so it gets a list of what it may call. git and helm come in many builds, so they get a
//! list of what they may not.

use std::collections::BTreeMap;
use std::io;

use libc::c_long;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// A refused call looks as if the kernel lacked it, so the C library falls back on an older one. It must for `clone3`,
/// whose flags no filter can see.
const REFUSE: SeccompAction = SeccompAction::Errno(libc::ENOSYS as u32);

/// A worker can open, start and connect to nothing, and cannot raise its limits.
const WORKER_CALLS: &[c_long] = &[
    // The descriptors that it starts with.
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_recvfrom,
    libc::SYS_sendto,
    libc::SYS_lseek,
    libc::SYS_close,
    libc::SYS_ppoll,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_poll,
    // Memory.
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    // Threads.
    libc::SYS_futex,
    libc::SYS_rseq,
    libc::SYS_set_robust_list,
    libc::SYS_sched_yield,
    libc::SYS_sched_getaffinity,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_exit,
    libc::SYS_exit_group,
    // Signals, by which it reports a full stack.
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_sigaltstack,
    libc::SYS_restart_syscall,
    // The seeds of hash maps, and the interpreter's timers.
    libc::SYS_getrandom,
    libc::SYS_clock_gettime,
];

const FORBIDDEN_CALLS: &[c_long] = &[
    // Other processes' memory, descriptors and keys.
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_kcmp,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // Namespaces and mounts.
    libc::SYS_clone3,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_chroot,
    libc::SYS_pivot_root,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    // Work that is done out of the filter's sight, or inside the kernel.
    libc::SYS_io_uring_setup,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
    libc::SYS_reboot,
];

const NAMESPACE_FLAGS: [i32; 7] = [
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWUTS,
    libc::CLONE_NEWCGROUP,
];

/// The resolver asks nscd over a Unix socket, and the kernel for its addresses over netlink.
const NETWORK_FAMILIES: [i32; 4] = [libc::AF_INET, libc::AF_INET6, libc::AF_UNIX, libc::AF_NETLINK];

/// The x32 interface has each call again with this bit set, and a few under numbers of their own.
const X32_BIT: c_long = 0x4000_0000;
const X32_OWN_CALLS: std::ops::RangeInclusive<c_long> = 512..=547;

/// A call with no rules matches whatever its arguments are. Otherwise it matches if any rule does.
type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

pub struct Filter(BpfProgram);

impl Filter {
    /// For this process.
    pub fn worker() -> io::Result<Self> {
        Self::new(worker_rules(), REFUSE, SeccompAction::Allow)
    }

    /// For a program that needs no socket.
    pub fn offline() -> io::Result<Self> {
        Self::new(program_rules(&[]), SeccompAction::Allow, REFUSE)
    }

    /// For a program that needs only TCP over IPv4, whose ports Landlock can limit.
    pub fn tcp() -> io::Result<Self> {
        Self::new(tcp_rules(), SeccompAction::Allow, REFUSE)
    }

    pub fn online() -> io::Result<Self> {
        Self::new(program_rules(&NETWORK_FAMILIES), SeccompAction::Allow, REFUSE)
    }

    fn new(rules: Result<Rules, BackendError>, otherwise: SeccompAction, on_match: SeccompAction) -> io::Result<Self> {
        let compile =
            || SeccompFilter::new(rules?, otherwise, on_match, std::env::consts::ARCH.try_into()?)?.try_into();
        compile().map(Self).map_err(io::Error::other::<BackendError>)
    }

    /// It makes only system calls, so it is safe between `fork` and `exec`.
    pub fn apply(&self) -> io::Result<()> {
        match seccompiler::apply_filter_all_threads(&self.0) {
            Ok(()) => Ok(()),
            // An emulator of another processor, such as QEMU or Rosetta, has no filters.
            Err(seccompiler::Error::Seccomp(error))
                if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EINVAL)) =>
            {
                Ok(())
            }
            Err(seccompiler::Error::Seccomp(error) | seccompiler::Error::Prctl(error)) => Err(error),
            Err(_) => Err(io::ErrorKind::Other.into()),
        }
    }
}

fn first_argument(operation: SeccompCmpOp, value: i32) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(0, SeccompCmpArgLen::Dword, operation, value as u64)
}

fn has_flag(flag: i32) -> Result<SeccompRule, BackendError> {
    SeccompRule::new(vec![first_argument(SeccompCmpOp::MaskedEq(flag as u64), flag)?])
}

fn equals(value: i32) -> Result<SeccompRule, BackendError> {
    SeccompRule::new(vec![first_argument(SeccompCmpOp::Eq, value)?])
}

fn worker_rules() -> Result<Rules, BackendError> {
    let mut allowed: Rules = WORKER_CALLS.iter().map(|call| (*call, Vec::new())).collect();
    allowed.insert(libc::SYS_clone, vec![has_flag(libc::CLONE_THREAD)?]);
    allowed.insert(libc::SYS_prctl, vec![equals(libc::PR_SET_NAME)?]);
    // `abort` signals its own process.
    allowed.insert(libc::SYS_tgkill, vec![equals(std::process::id() as i32)?]);
    Ok(allowed)
}

fn program_rules(socket_families: &[i32]) -> Result<Rules, BackendError> {
    let mut refused: Rules = FORBIDDEN_CALLS.iter().map(|call| (*call, Vec::new())).collect();
    refused.insert(libc::SYS_clone, NAMESPACE_FLAGS.into_iter().map(has_flag).collect::<Result<_, _>>()?);
    let is_other = socket_families.iter().map(|family| first_argument(SeccompCmpOp::Ne, *family));
    let is_other = is_other.collect::<Result<Vec<_>, _>>()?;
    refused.insert(libc::SYS_socket, if is_other.is_empty() { Vec::new() } else { vec![SeccompRule::new(is_other)?] });
    if cfg!(target_arch = "x86_64") {
        let calls: Vec<_> = refused.keys().copied().chain(X32_OWN_CALLS).collect();
        refused.extend(calls.into_iter().map(|call| (call | X32_BIT, Vec::new())));
    }
    Ok(refused)
}

fn tcp_rules() -> Result<Rules, BackendError> {
    let mut refused = program_rules(&[libc::AF_INET])?;
    let argument = |index, operation, value| SeccompCondition::new(index, SeccompCmpArgLen::Dword, operation, value);
    // A stream is type 1, and the bits above the fourth are flags.
    let other_types = [2, 4, 8].map(|bit| argument(1, SeccompCmpOp::MaskedEq(bit), bit));
    let other_protocol = argument(2, SeccompCmpOp::Gt, libc::IPPROTO_TCP as u64);
    for condition in other_types.into_iter().chain([other_protocol]) {
        refused.entry(libc::SYS_socket).or_default().push(SeccompRule::new(vec![condition?])?);
    }
    Ok(refused)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::net::{TcpListener, UdpSocket};
    use std::os::unix::net::UnixDatagram;
    use std::process::Command;
    use std::thread;

    use super::*;

    /// What still works on a thread that has the filter.
    fn possible(filter: Filter) -> Vec<&'static str> {
        let attempt = move || {
            seccompiler::apply_filter(&filter.0).unwrap();
            // SAFETY: without flags it changes nothing.
            let unshares = unsafe { libc::unshare(0) } == 0;
            let outcomes = [
                ("thread", thread::Builder::new().spawn(|| ()).is_ok_and(|thread| thread.join().is_ok())),
                ("file", File::open("/dev/null").is_ok()),
                ("program", Command::new("true").status().is_ok()),
                ("tcp", TcpListener::bind("127.0.0.1:0").is_ok()),
                ("udp", UdpSocket::bind("127.0.0.1:0").is_ok()),
                ("unix", UnixDatagram::unbound().is_ok()),
                ("namespace", unshares),
            ];
            outcomes.into_iter().filter(|(_, works)| *works).map(|(name, _)| name).collect()
        };
        thread::spawn(attempt).join().unwrap()
    }

    #[test]
    fn each_filter_leaves_only_what_its_child_needs() {
        assert_eq!(possible(Filter::worker().unwrap()), ["thread"]);
        assert_eq!(possible(Filter::offline().unwrap()), ["thread", "file", "program"]);
        assert_eq!(possible(Filter::tcp().unwrap()), ["thread", "file", "program", "tcp"]);
        assert_eq!(possible(Filter::online().unwrap()), ["thread", "file", "program", "tcp", "udp", "unix"]);
    }
}
