//! Results go to standard output, and diagnostics to standard error.

use std::io::{self, ErrorKind, IsTerminal, Write};

use crate::yaml::{Diagnostic, Result};

/// Writes a command's result. A reader that has gone away, such as `head`, is not an error.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Diagnostic::error(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Shows an error or a warning, in colour on a terminal.
pub fn report(diagnostic: &Diagnostic) {
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let _ = writeln!(io::stderr(), "{}", diagnostic.render(colour));
}

/// Shows a warning on one line, as suits what a template prints.
pub fn notice(diagnostic: &Diagnostic) {
    let _ = writeln!(io::stderr(), "{diagnostic}");
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}
