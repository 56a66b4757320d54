//! Runs the examples in the docs, and the cases in tests/cases, which have the same form.
//!
//! Each `##` section is a fresh folder. A code block after a line such as "`values.yml`:" is a file in it, and a
//! `console` block holds shell commands with what they print. `TREL_BLESS=1` writes what they print into the page.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::support::Project;

pub fn pages(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// What a command prints. It finds `trel` in the folder `programs`.
pub fn run(project: &Project, command: &str, programs: &Path) -> String {
    let inherited = env::var_os("PATH").unwrap();
    let path = env::join_paths([programs.to_owned()].into_iter().chain(env::split_paths(&inherited))).unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-o", "pipefail", "-c", &format!("exec 2>&1; {command}")]).current_dir(project.path("."));
    shell.env("TREL_CACHE_DIR", project.path(".git/cache")).env("GIT_CONFIG_GLOBAL", "/dev/null");
    for role in ["AUTHOR", "COMMITTER"] {
        shell.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    let output = shell.env("PATH", path).env("REPOSITORY", env!("CARGO_MANIFEST_DIR")).output().unwrap();
    let mut printed: String =
        String::from_utf8(output.stdout).unwrap().lines().map(|line| format!("{}\n", line.trim_end())).collect();
    if !output.status.success() {
        printed.push_str(&format!("[exit {}]\n", output.status.code().unwrap()));
    }
    printed
}

/// The page with what `run` gives for each command. It is called with the section's folder and heading too.
pub fn replay(page: &str, mut run: impl FnMut(&Project, &str, &str) -> String) -> String {
    let (mut project, mut heading, mut replayed) = (Project::new(&[]), "", String::new());
    let (mut lines, mut file) = (page.lines(), None);
    while let Some(line) = lines.next() {
        replayed.extend([line, "\n"]);
        if let Some(language) = line.strip_prefix("```") {
            let block: Vec<_> = lines.by_ref().take_while(|line| *line != "```").collect();
            let text: String = block.iter().flat_map(|line| [line, "\n"]).collect();
            if language == "console" {
                for command in block.iter().filter_map(|line| line.strip_prefix("$ ")) {
                    replayed.push_str(&format!("$ {command}\n{}", run(&project, heading, command)));
                }
            } else {
                file.take().into_iter().for_each(|path| project.write(path, &text));
                replayed.push_str(&text);
            }
            replayed.push_str("```\n");
        } else if let Some(next) = line.strip_prefix("## ") {
            heading = next;
            project = Project::new(&[]);
        } else if !line.is_empty() {
            file = line
                .strip_prefix('`')
                .and_then(|rest| rest.strip_suffix("`:"))
                .filter(|path| !path.contains(['`', ' ']));
        }
    }
    replayed
}

fn check(folder: &str) {
    let (mut differences, mut commands) = (String::new(), 0);
    let programs = Path::new(env!("CARGO_BIN_EXE_trel")).parent().unwrap();
    for path in pages(folder) {
        let page = fs::read_to_string(&path).unwrap();
        let replayed = replay(&page, |project, _, command| {
            commands += 1;
            run(project, command, programs)
        });
        if env::var_os("TREL_BLESS").is_some() {
            fs::write(&path, replayed).unwrap();
        } else {
            let diff = similar::TextDiff::from_lines(&page, &replayed);
            differences.push_str(&diff.unified_diff().header(&path.to_string_lossy(), "printed").to_string());
        }
    }
    assert!(commands > 0, "{folder} has no commands");
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn the_docs_show_what_trel_prints() {
    check("docs");
}

#[test]
fn each_case_prints_what_it_records() {
    check("tests/cases");
}
