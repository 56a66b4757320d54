//! Runs another program, such as git, with limits on its time, its memory and what it writes.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Signal, kill_process_group};

use super::{Size, child};
use crate::yaml::{Diagnostic, Result};

/// How much of a failed program's standard error is reported.
const LONGEST_COMPLAINT: u64 = 4 << 10;

#[derive(Clone, Copy)]
pub struct Tool {
    pub time: Duration,
    pub memory: Size,
    /// The limit on its output, and on any other file that it writes.
    pub output: Size,
    /// Whether it may use the terminal, to ask for a password. Otherwise it gets a process group of its own, which
    /// lets everything that it started be stopped with it.
    pub is_interactive: bool,
}

impl Tool {
    /// The program's standard output, in a file that has no name. It fails unless the program exits with 0.
    pub fn run(&self, mut command: Command, input: &[u8]) -> Result<File> {
        let program = command.get_program().to_string_lossy().into_owned();
        let fail = |cause: String| Diagnostic::error(format!("{program} {cause}"));
        match self.execute(&mut command, input) {
            Ok((status, output, _)) if status.success() => Ok(output),
            Ok((status, ..)) if status.signal() == Some(Signal::XFSZ.as_raw()) => {
                Err(fail(format!("exceeded its size limit of {}", self.output)))
            }
            Ok((status, _, complaint)) if complaint.is_empty() => Err(fail(format!("failed ({status})"))),
            Ok((_, _, complaint)) => Err(fail(format!("failed: {complaint}"))),
            Err(error) => Err(fail(match error.kind() {
                ErrorKind::TimedOut => format!("exceeded its time limit of {}", humantime::format_duration(self.time)),
                ErrorKind::NotFound => "was not found; is it installed and on PATH?".to_owned(),
                _ => format!("could not be run: {error}"),
            })),
        }
    }

    /// As [`Self::run`], with the output read.
    pub fn output(&self, command: Command, input: &[u8]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self.run(command, input)?.read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| Diagnostic::error(format!("cannot read a program's output: {error}")))
    }

    fn execute(&self, command: &mut Command, input: &[u8]) -> io::Result<(ExitStatus, File, String)> {
        // Files, unlike pipes, never fill up and need no thread to drain them.
        let (mut stdin, mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
        stdin.write_all(input)?;
        stdin.rewind()?;
        command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        if !self.is_interactive {
            command.process_group(0);
        }
        let limits = [(Resource::Data, self.memory.0), (Resource::Fsize, self.output.0), (Resource::Core, 0)];
        // SAFETY: `lower` makes only system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(move || limits.iter().try_for_each(|&(resource, to)| child::lower(resource, to))) };

        let status = self.wait(command.spawn()?)?;
        let mut complaint = Vec::new();
        stderr.rewind()?;
        stderr.take(LONGEST_COMPLAINT).read_to_end(&mut complaint)?;
        stdout.rewind()?;
        Ok((status, stdout, String::from_utf8_lossy(&complaint).trim().to_owned()))
    }

    fn wait(&self, mut process: Child) -> io::Result<ExitStatus> {
        let started = Instant::now();
        while started.elapsed() < self.time {
            if let Some(status) = process.try_wait()? {
                return Ok(status);
            }
            thread::sleep((started.elapsed() / 8).clamp(Duration::from_micros(500), Duration::from_millis(50)));
        }
        if self.is_interactive {
            process.kill()?
        } else {
            kill_process_group(Pid::from_child(&process), Signal::KILL)?
        }
        process.wait()?;
        Err(ErrorKind::TimedOut.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(time: Duration, script: &str) -> Result<Vec<u8>> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Tool { time, memory: Size::mebibytes(64), output: Size(4 << 10), is_interactive: false }
            .output(command, b"input")
    }

    #[test]
    fn a_program_gives_its_output_or_the_reason_why_not() {
        let patient = |script| shell(Duration::from_secs(60), script).map_err(|error| error.to_string());
        assert_eq!(patient("cat").unwrap(), b"input");
        assert_eq!(patient("echo no >&2; exit 3").unwrap_err(), "sh failed: no");
        assert_eq!(patient("exec yes").unwrap_err(), "sh exceeded its size limit of 4 KiB");
        let endless = shell(Duration::from_millis(50), "sleep 600");
        assert_eq!(endless.unwrap_err().message(), "sh exceeded its time limit of 50ms");
    }
}
