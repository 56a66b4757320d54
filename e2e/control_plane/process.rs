//! Child processes and a scratch folder that cannot outlive their owner.
//!
//! Destructors do not run on Ctrl-C, on SIGKILL or for statics. So each resource has a small shell beside it that
//! waits on a pipe from this process, and cleans up when the pipe closes, for whatever reason.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// Runs its arguments until standard input closes. A program that ends first says so in its log.
const RUN_UNTIL_EOF: &str = r#"
exec 3<&0
"$@" 3<&- &
program=$!
echo "$program" > "$TREL_E2E_LOG.$$"
(read -r _ <&3; kill -9 "$program" 2>/dev/null) &
watcher=$!
wait "$program"
echo "exited with status $?"
rm -f "$TREL_E2E_LOG.$$"
kill "$watcher" 2>/dev/null
"#;

/// The programs die at the same moment and may still be writing, hence the second attempt.
const REMOVE_AT_EOF: &str = r#"read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

struct Janitor(Child);

impl Janitor {
    fn command(script: &str) -> Command {
        let mut command = Command::new("sh");
        // Its own process group keeps Ctrl-C from ending it before it has cleaned up.
        command.args(["-c", script, "sh"]).stdin(Stdio::piped()).process_group(0);
        command
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

/// A program that gets SIGKILL when this is dropped or its owner dies.
pub struct Process {
    janitor: Janitor,
    log: PathBuf,
}

impl Process {
    /// Starts the program with its output appended to `log`.
    pub fn start<A: AsRef<OsStr>>(
        program: &Path,
        arguments: impl IntoIterator<Item = A>,
        environment: &[(&str, &OsStr)],
        log: PathBuf,
    ) -> Result<Self> {
        let output = File::options().create(true).append(true).open(&log)?;
        let mut command = Janitor::command(RUN_UNTIL_EOF);
        command.arg(program).args(arguments).envs(environment.iter().copied()).env("TREL_E2E_LOG", &log);
        let child = command.stdout(output.try_clone()?).stderr(output).spawn();
        Ok(Self { janitor: Janitor(child.with_context(|| format!("cannot start {}", program.display()))?), log })
    }

    /// Sends a signal, such as `TERM`, to the program if it is still running.
    #[allow(dead_code, reason = "not every user of the harness sends signals")]
    pub fn signal(&self, name: &str) -> Result<()> {
        let id = fs::read_to_string(format!("{}.{}", self.log.display(), self.janitor.0.id()))?;
        let status = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, id.trim()]).status()?;
        super::require!(status.success(), "cannot send SIG{name}")
    }

    /// The end of what it has printed.
    pub fn last_lines(&self, count: usize) -> String {
        let text = String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }
}

/// A temporary folder that is removed when this is dropped or its owner dies.
pub struct Scratch {
    _janitor: Janitor,
    path: PathBuf,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let path = tempfile::Builder::new().prefix("trel-e2e-").tempdir()?.keep();
        let child = Janitor::command(REMOVE_AT_EOF).arg(&path).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { _janitor: Janitor(child), path })
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
