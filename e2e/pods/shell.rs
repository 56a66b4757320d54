//! Running commands as a user types them, and as the docs give them.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// What the script printed. It fails with its first command that does.
pub fn run(folder: &Path, script: &str) -> Result<String> {
    let mut command = Command::new("bash");
    let output = command.args(["-euo", "pipefail", "-c", script]).current_dir(folder).stdin(Stdio::null()).output()?;
    let [printed, complaint] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{script}\n{printed}{complaint}");
    Ok(printed.trim_end().to_owned())
}

/// One `##` section of a page as a script: its `sh` blocks, and the files that follow a line such as "`app.yaml`:".
pub fn section(page: &str, heading: &str) -> Result<String> {
    let text = page.split("\n## ").find(|text| text.lines().next() == Some(heading));
    let parts: Vec<_> = text.with_context(|| format!("there is no section `{heading}`"))?.split("```").collect();
    let mut script = String::new();
    for pair in parts.chunks_exact(2) {
        let (language, block) = pair[1].split_once('\n').unwrap_or_default();
        match pair[0].trim_end().lines().last().and_then(|line| line.strip_prefix('`')?.strip_suffix("`:")) {
            Some(file) => script += &format!("cat > {file} <<'END'\n{block}END\n"),
            None if language == "sh" => script += block,
            None => {}
        }
    }
    ensure!(!script.is_empty(), "the section `{heading}` has no commands");
    Ok(script)
}
