//! How a process becomes a limited child of itself.

use std::alloc::{GlobalAlloc, Layout, System};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io, thread};

use rustix::process::{self, Resource, Rlimit, Signal};

use super::{Limits, Size};
use crate::yaml::{Diagnostic, Result};

pub const STACK: Size = Size::mebibytes(64);

/// The exit code of a child whose allocation failed. Rust would abort, as it does when the stack overflows.
pub const OUT_OF_MEMORY: i32 = 102;

/// glibc grows a thread's own heap a page at a time, and the shared one by this padding.
pub const ALLOCATOR_SETTINGS: [(&str, &str); 2] = [("MALLOC_ARENA_MAX", "1"), ("MALLOC_TOP_PAD_", "1048576")];

/// macOS counts the whole address space against `RLIMIT_DATA`, and refuses a limit below what is already mapped.
pub const CAN_LIMIT_MEMORY: bool = cfg!(target_os = "linux");

/// Runs `body` in a limited copy of this process, with the same arguments, environment and standard streams.
///
/// Call it before reading any input or starting any thread. The time limit counts processor time, so waiting on a pipe
/// is free.
pub fn confine(limits: &Limits, body: impl FnOnce() -> Result<ExitCode> + Send) -> Result<ExitCode> {
    let Some(status) = run_copy().map_err(cannot_start)? else {
        #[cfg(target_os = "linux")]
        process::set_parent_process_death_signal(Some(Signal::KILL)).map_err(|error| cannot_start(error.into()))?;
        let seconds = limits.time.as_secs_f64().ceil().max(1.0) as u64;
        lower(Resource::Cpu, seconds).and_then(|()| limit_memory(limits.memory)).map_err(cannot_start)?;
        return on_big_stack(body)?;
    };
    match status.code() {
        Some(code) if code != OUT_OF_MEMORY => Ok(ExitCode::from(code as u8)),
        _ if status.signal() == Some(Signal::INT.as_raw()) => Ok(ExitCode::FAILURE),
        _ => Err(limits.explain(status)),
    }
}

/// Gives the parent the copy's status, and the copy `None`. Loading the program again would take 3 ms.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn run_copy() -> io::Result<Option<ExitStatus>> {
    // As `ALLOCATOR_SETTINGS`. A command lives for one render, so it also keeps what it frees, for fewer page faults.
    const SETTINGS: [(i32, i32); 4] = [
        (libc::M_ARENA_MAX, 1),
        (libc::M_TOP_PAD, 1 << 20),
        (libc::M_MMAP_THRESHOLD, 4 << 20),
        (libc::M_TRIM_THRESHOLD, 16 << 20),
    ];
    // SAFETY: the process has one thread, so the copy inherits no lock that is held.
    let id = unsafe { libc::fork() };
    if id < 0 {
        return Err(io::Error::last_os_error());
    }
    let Some(copy) = process::Pid::from_raw(id) else {
        for (setting, value) in SETTINGS {
            // SAFETY: it takes no pointer, and no other thread allocates.
            unsafe { libc::mallopt(setting, value) };
        }
        return Ok(None);
    };
    let ended = rustix::io::retry_on_intr(|| process::waitpid(Some(copy), process::WaitOptions::empty()))?;
    let (_, status) = ended.ok_or(io::ErrorKind::NotFound)?;
    Ok(Some(ExitStatus::from_raw(status.as_raw())))
}

/// The same by starting the program again, since the system libraries of macOS do not survive a fork.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn run_copy() -> io::Result<Option<ExitStatus>> {
    // It holds the parent's process id, so that a `trel` started by the copy does not take itself for one.
    const PARENT_VARIABLE: &str = "TREL_SANDBOX_PARENT";
    let parent = process::Pid::as_raw(process::getppid()).to_string();
    if env::var(PARENT_VARIABLE).is_ok_and(|value| value == parent) {
        return Ok(None);
    }
    let mut command = this_program()?;
    command.args(env::args_os().skip(1)).env(PARENT_VARIABLE, std::process::id().to_string());
    command.status().map(Some)
}

pub fn cannot_start(error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot start the sandbox: {error}"))
}

pub fn this_program() -> io::Result<Command> {
    let path = match env::current_exe() {
        // Unit tests run from `deps`, one folder below the program.
        path if cfg!(test) => path?.with_file_name("../trel"),
        // This stays the running version, even after an upgrade has replaced the file.
        _ if cfg!(target_os = "linux") => "/proc/self/exe".into(),
        path => path?,
    };
    let mut command = Command::new(path);
    command.arg0(env::args_os().next().unwrap_or_else(|| "trel".into()));
    Ok(command)
}

/// Lowers a soft limit.
fn lower(resource: Resource, to: u64) -> io::Result<()> {
    let maximum = process::getrlimit(resource).maximum;
    Ok(process::setrlimit(resource, Rlimit { current: Some(to.min(maximum.unwrap_or(to))), maximum })?)
}

pub fn limit_memory(memory: Size) -> io::Result<()> {
    IS_LIMITED.store(true, Ordering::Relaxed);
    // A core dump would write secrets to disk.
    lower(Resource::Core, 0)?;
    if !CAN_LIMIT_MEMORY {
        return Ok(());
    }
    // A thread's whole stack counts as data, used or not.
    lower(Resource::Data, memory.0.saturating_add(STACK.0))
}

/// Runs `body` on a new thread, which also means that it finds no thread-local state of an earlier one.
pub fn on_big_stack<T: Send>(body: impl FnOnce() -> T + Send) -> Result<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("render".into()).stack_size(STACK.0 as usize);
        let thread = builder.spawn_scoped(scope, body).map_err(cannot_start)?;
        thread
            .join()
            .map_err(|_| Diagnostic::error("the render failed inside trel").help("please report this as a bug"))
    })
}

static IS_LIMITED: AtomicBool = AtomicBool::new(false);

#[global_allocator]
static ALLOCATOR: ExitWhenFull = ExitWhenFull;

/// The system's allocator, except that a limited child exits with [`OUT_OF_MEMORY`] when it fails.
struct ExitWhenFull;

fn checked(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() && IS_LIMITED.load(Ordering::Relaxed) {
        std::process::exit(OUT_OF_MEMORY);
    }
    pointer
}

// SAFETY: every method passes its arguments to `System` and returns its result unchanged, or does not return.
unsafe impl GlobalAlloc for ExitWhenFull {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        checked(unsafe { System.realloc(pointer, layout, new_size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}
