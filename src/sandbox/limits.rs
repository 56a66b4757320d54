//! The limits on one render, their flags, and the errors that name them.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::str::FromStr;
use std::time::Duration;

use rustix::process::Signal;

use super::child::{OUT_OF_MEMORY, STACK};
use crate::yaml::{Diagnostic, Result};

const TIME: &str = "30s";
const MEMORY: &str = "512Mi";
const OUTPUT: &str = "128Mi";

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Stop a render that takes longer than this
    #[arg(id = "time-limit", long, value_name = "DURATION", default_value = TIME, value_parser = humantime::parse_duration)]
    pub time: Duration,

    /// Stop a render that needs more memory than this
    #[arg(id = "memory-limit", long, value_name = "SIZE", default_value = MEMORY)]
    pub memory: Size,

    /// Refuse a render whose output is larger than this
    #[arg(id = "output-limit", long, value_name = "SIZE", default_value = OUTPUT)]
    pub output: Size,
}

impl Default for Limits {
    fn default() -> Self {
        let [memory, output] = [MEMORY, OUTPUT].map(|text| text.parse().unwrap_or(Size(0)));
        Self { time: humantime::parse_duration(TIME).unwrap_or_default(), memory, output }
    }
}

impl Limits {
    /// A health rule judges one object, and needs far less than a render.
    pub fn of_health_rule() -> Self {
        Self { time: Duration::from_secs(5), memory: Size::mebibytes(128), output: Size::mebibytes(1) }
    }

    pub fn check_output(&self, bytes: usize) -> Result<()> {
        if bytes as u64 <= self.output.0 { Ok(()) } else { Err(self.too_much_output()) }
    }

    /// For work that a render causes outside its child, where nothing can stop it.
    pub fn check_time(&self, elapsed: Duration) -> Result<()> {
        if elapsed <= self.time { Ok(()) } else { Err(self.out_of_time()) }
    }

    pub(super) fn too_much_output(&self) -> Diagnostic {
        exceeded("output", &self.output)
    }

    pub(super) fn out_of_time(&self) -> Diagnostic {
        exceeded("time", &humantime::format_duration(self.time))
    }

    /// Why a child ended without an answer.
    pub(super) fn explain(&self, status: ExitStatus) -> Diagnostic {
        match status.signal().and_then(Signal::from_named_raw) {
            None if status.code() == Some(OUT_OF_MEMORY) => exceeded("memory", &self.memory),
            Some(Signal::XCPU) => self.out_of_time(),
            Some(Signal::ABORT | Signal::SEGV | Signal::BUS) => {
                Diagnostic::error(format!("the render nests too deeply for its stack of {STACK}"))
                    .help("look for endless recursion, or for an expression or value with thousands of levels")
            }
            Some(Signal::KILL) => Diagnostic::error(
                "the render was killed, most likely because the machine or container ran out of memory",
            )
            .help("give it more memory, or lower --memory-limit"),
            _ => Diagnostic::error(format!("the render ended unexpectedly ({status})")),
        }
    }
}

fn exceeded(what: &str, limit: &dyn fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("the render exceeded its {what} limit of {limit}"))
        .help(format!("if it really needs more, raise --{what}-limit"))
}

/// A number of bytes, written as Kubernetes writes it: `512Mi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

const UNITS: [(&str, u64); 4] = [("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10), ("", 1)];

impl Size {
    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.strip_suffix('B').unwrap_or(text);
        let bytes =
            UNITS.iter().find_map(|(unit, size)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(*size));
        bytes.filter(|bytes| *bytes > 0).map(Self).ok_or("expected a size such as 512Mi or 2Gi")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, size) = UNITS.into_iter().find(|(_, size)| self.0.is_multiple_of(*size)).unwrap_or(("", 1));
        write!(f, "{} {unit}B", self.0 / size)
    }
}
