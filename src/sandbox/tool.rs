//! Runs another program, such as git, with limits on its time, its memory and what it writes.

use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process_group, setrlimit};

use super::Size;
use super::child::CAN_LIMIT_MEMORY;
use super::family::Family;
use super::profile::Profile;
use super::temp::{TempFile, Workspace};
use crate::yaml::{Diagnostic, Result, text};

/// How much of a failed program's standard error is reported.
const LONGEST_COMPLAINT: usize = 16 << 10;

/// A program is measured again as soon as it could reach its memory limit, at this many bytes a second.
const FASTEST_GROWTH: f64 = (8u64 << 30) as f64;
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// How Go and git begin a line when the kernel refuses them memory.
const OUT_OF_MEMORY: [&str; 4] = [
    "fatal error: out of memory",
    "fatal error: runtime: out of memory",
    "fatal error: runtime: cannot allocate memory",
    "fatal: Out of memory",
];

#[derive(Clone, Copy)]
pub struct Tool<'a> {
    pub time: Duration,
    /// The limit for the program, and for each process that it starts.
    pub memory: Size,
    /// The limit on its output, and on any other file that it writes.
    pub output: Size,
    pub profile: Profile,
    /// The folder that holds its files. The operator's programs can read no other workspace.
    pub workspace: Option<&'a Workspace>,
}

/// Files, unlike pipes, never fill up and need no thread to drain them.
struct Streams {
    stdout: TempFile,
    stderr: TempFile,
}

impl Tool<'_> {
    /// The program's standard output. It fails unless the program exits with 0.
    pub fn run(&self, mut command: Command, input: &[u8]) -> Result<TempFile> {
        let program = command.get_program().to_string_lossy().into_owned();
        let cause = match self.execute(&mut command, input) {
            Ok((status, output, _)) if status.success() => return Ok(output),
            Ok((status, ..)) if status.signal() == Some(Signal::XFSZ.as_raw()) => {
                format!("exceeded its size limit of {}", self.output)
            }
            Ok((status, _, complaint)) if complaint.is_empty() => format!("failed ({status})"),
            Ok((_, _, complaint)) => format!("failed: {complaint}"),
            Err(error) => match error.kind() {
                ErrorKind::TimedOut => format!("exceeded its time limit of {}", humantime::format_duration(self.time)),
                ErrorKind::OutOfMemory => format!("exceeded its memory limit of {}", self.memory),
                ErrorKind::StorageFull => format!("was stopped: {error}"),
                ErrorKind::NotFound => "was not found; is it installed and on PATH?".to_owned(),
                _ => format!("could not be run: {error}"),
            },
        };
        Err(Diagnostic::error(format!("{program} {cause}")))
    }

    /// As [`Self::run`], with the output read.
    pub fn output(&self, command: Command, input: &[u8]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self.run(command, input)?.read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| Diagnostic::error(format!("cannot read a program's output: {error}")))
    }

    fn execute(&self, command: &mut Command, input: &[u8]) -> io::Result<(ExitStatus, TempFile, String)> {
        let mut stdin = TempFile::new()?;
        stdin.write_all(input)?;
        stdin.rewind()?;
        let mut streams = Streams { stdout: TempFile::new()?, stderr: TempFile::new()? };
        command.stdin(stdin.as_file().try_clone()?);
        command.stdout(streams.stdout.as_file().try_clone()?).stderr(streams.stderr.as_file().try_clone()?);
        self.restrict(command)?;

        let mut process = command.spawn()?;
        let status = self.watch(&mut process, &mut streams).inspect_err(|_| self.stop(&mut process))?;
        self.measure_files(&mut streams)?;
        let complaint = complaint(&mut streams.stderr)?;
        let is_refusal = |line: &str| OUT_OF_MEMORY.iter().any(|start| line.starts_with(start));
        if !status.success() && complaint.lines().any(is_refusal) {
            return Err(ErrorKind::OutOfMemory.into());
        }
        streams.stdout.rewind()?;
        Ok((status, streams.stdout, complaint))
    }

    fn restrict(&self, command: &mut Command) -> io::Result<()> {
        if !self.profile.is_personal() {
            // With a process group of its own, all that it starts can be stopped with it.
            command.process_group(0).envs(self.workspace.map(|own| ("TMPDIR", own.path())));
        }
        let limits = [(Resource::Data, self.memory.0), (Resource::Fsize, self.output.0), (Resource::Core, 0)];
        let set_limits = move || {
            for (resource, wanted) in limits {
                if resource == Resource::Data && !CAN_LIMIT_MEMORY {
                    continue;
                }
                let limit = Some(wanted.min(getrlimit(resource).maximum.unwrap_or(wanted)));
                setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
            }
            Ok(())
        };
        // SAFETY: it makes only system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(set_limits) };
        #[cfg(target_os = "linux")]
        super::linux::restrict(command, self.profile, self.workspace)?;
        Ok(())
    }

    /// Waits for the program, and fails as soon as it is past a limit.
    ///
    /// Memory has to be measured: `RLIMIT_DATA` does not refuse a mapping that replaces a reserved one, which is how Go
    /// grows its heap, and Go does not start under `RLIMIT_AS`.
    fn watch(&self, process: &mut Child, streams: &mut Streams) -> io::Result<ExitStatus> {
        let started = Instant::now();
        let mut next_measurement = started + time_to_fill(self.memory.0);
        while started.elapsed() < self.time {
            if let Some(status) = process.try_wait()? {
                return Ok(status);
            }
            let now = Instant::now();
            if now >= next_measurement {
                let held = Family::of(Pid::from_child(process)).memory();
                let room = self.memory.0.checked_sub(held).ok_or(ErrorKind::OutOfMemory)?;
                next_measurement = now + time_to_fill(room);
                self.measure_files(streams)?;
            }
            let pause = (started.elapsed() / 8).clamp(Duration::from_micros(500), Duration::from_millis(50));
            thread::sleep(pause.min(next_measurement - now));
        }
        Err(ErrorKind::TimedOut.into())
    }

    fn measure_files(&self, streams: &mut Streams) -> io::Result<()> {
        streams.stdout.measure()?;
        streams.stderr.measure()?;
        // The others only read their folder, which was counted as it was written.
        match self.workspace {
            Some(workspace) if matches!(self.profile, Profile::Git | Profile::HelmWithPort(_)) => workspace.measure(),
            _ => Ok(()),
        }
    }

    fn stop(&self, process: &mut Child) {
        let id = Pid::from_child(process);
        Family::of(id).kill();
        if !self.profile.is_personal() {
            let _ = kill_process_group(id, Signal::KILL);
        }
        let _ = process.wait();
    }
}

fn time_to_fill(bytes: u64) -> Duration {
    Duration::from_secs_f64(bytes as f64 / FASTEST_GROWTH).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

/// The first lines, whole: secrets are masked later and line by line, and half of one would not be recognised.
fn complaint(stderr: &mut TempFile) -> io::Result<String> {
    let mut bytes = Vec::new();
    stderr.rewind()?;
    stderr.take(LONGEST_COMPLAINT as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > LONGEST_COMPLAINT {
        bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |newline| newline + 1));
        bytes.extend(b"(the rest is too long to show)");
    }
    Ok(text::from_bytes(&bytes).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHELL: Tool<'_> = Tool {
        time: Duration::from_secs(60),
        memory: Size::mebibytes(64),
        output: Size(32 << 10),
        profile: Profile::Helm,
        workspace: None,
    };

    fn shell(tool: Tool<'_>, script: &str) -> Result<String, String> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        let output = tool.output(command, b"input").map_err(|error| error.message().to_owned())?;
        Ok(String::from_utf8(output).unwrap())
    }

    #[test]
    fn a_program_gives_its_output_or_the_reason_why_not() {
        assert_eq!(shell(SHELL, "cat").unwrap(), "input");
        assert_eq!(shell(SHELL, "echo no >&2; exit 3").unwrap_err(), "sh failed: no");
        assert_eq!(shell(SHELL, "exec yes").unwrap_err(), "sh exceeded its size limit of 32 KiB");
        let endless = shell(Tool { time: Duration::from_millis(50), ..SHELL }, "sleep 600");
        assert_eq!(endless.unwrap_err(), "sh exceeded its time limit of 50ms");
    }

    #[test]
    fn a_long_complaint_is_cut_between_lines() {
        let script = format!("printf 'first\\n%{}s\\n' password >&2; exit 1", LONGEST_COMPLAINT - 2);
        assert_eq!(shell(SHELL, &script).unwrap_err(), "sh failed: first\n(the rest is too long to show)");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn helm_reaches_its_own_port_and_no_other() {
        let listeners = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let [own, other] = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
        let tool = Tool { profile: Profile::HelmWithPort(own), ..SHELL };
        let connect = |port| shell(tool, &format!("bash -c ': > /dev/tcp/127.0.0.1/{port}'"));
        assert_eq!(connect(own), Ok(String::new()));
        assert!(connect(other).is_err_and(|why| why.contains("Permission denied")), "it takes Linux 6.7 with Landlock");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_program_reads_its_own_workspace_and_no_other() {
        let own = Workspace::new().unwrap();
        let other = Workspace::new().unwrap();
        for profile in [Profile::Helm, Profile::Git] {
            let read = |workspace: &Workspace| {
                let path = workspace.write("file", b"text").unwrap();
                shell(Tool { profile, workspace: Some(&own), ..SHELL }, &format!("cat {}", path.display()))
            };
            assert_eq!(read(&own).unwrap(), "text");
            assert!(
                read(&other).is_err_and(|why| why.contains("Permission denied")),
                "it takes a kernel with Landlock"
            );
        }
    }
}
