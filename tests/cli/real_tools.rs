//! Runs the project's own cases through the real kustomize and ytt, which must be on PATH: `make compare`.
//!
//! Where one side fails, the other must too, in words of its own. Otherwise the output and the files that are
//! written must be the same bytes.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use walkdir::WalkDir;

use crate::support::{Project, Run};
use crate::{kustomize, pages};

const KUSTOMIZE_VERSION: &str = "v5.8.1";
const YTT_VERSION: &str = "ytt version 0.48.0";

/// Its cases need a later ytt than the one that is compared.
const LATER_YTT: &str = "tests/cases/ytt-later.md";

/// The commands that are trel's own on purpose: the page, the section, a part of the command, and why.
const OWN: &[[&str; 4]] = &[
    ["docs/k8s.md", "Making objects", "trel ytt", "ytt has no @trel:k8s"],
    ["docs/references.md", "Explicit references", "trel ytt", "ytt has no @ytt:ref"],
    ["docs/references.md", "Reference types", "trel ytt", "ytt has no reference types"],
    [
        "tests/cases/policies.md",
        "app adds an Ingress, an autoscaler and a budget on request",
        "trel ytt",
        "ytt has no @trel:k8s",
    ],
    ["tests/cases/policies.md", "Resource strings, secrets and edits", "trel ytt", "ytt has no @trel:k8s"],
    ["tests/cases/ytt-errors.md", "Input past a limit", "trel ytt", "ytt has no limits"],
    ["tests/cases/ytt-language.md", "Marks, aliases and output files", "-o pos", "trel names a file by its path"],
];

/// A part of the one mistake that only trel refuses. kustomize takes this patch, and silently empties the list.
const OWN_MISTAKE: &str = "{containers: [{image: a}]}";

#[test]
#[ignore = "it needs the real kustomize: make compare"]
fn kustomize_agrees() {
    require("kustomize", KUSTOMIZE_VERSION);
    let mut comparison = Comparison::of("kustomize");
    let cases = kustomize::cases().into_iter().map(|case| (case.name, case.project));
    let mistakes = kustomize::mistakes().into_iter().map(|(fields, _)| (fields.clone(), kustomize::with_pod(&fields)));
    for (name, project) in cases.chain(mistakes) {
        let [own, real] =
            [&comparison.own, &comparison.real].map(|side| side.observe(&project, "trel kustomize build"));
        if name.contains(OWN_MISTAKE) {
            assert!(own != real, "kustomize now agrees on {OWN_MISTAKE}");
        } else {
            comparison.add(&name, &own, &real);
        }
    }
    comparison.add_pages();
    comparison.conclude();
}

#[test]
#[ignore = "it needs the real ytt: make compare"]
fn ytt_agrees() {
    require("ytt", YTT_VERSION);
    let mut comparison = Comparison::of("ytt");
    comparison.add_pages();
    comparison.conclude();
}

#[test]
fn each_command_that_is_marked_as_our_own_exists() {
    for [page, heading, part, _] in OWN {
        let is_meant = |(section, command): &(String, String)| section == heading && command.contains(part);
        assert!(commands(&read(page)).iter().any(is_meant), "{page} has no `{part}` under `{heading}`");
    }
}

fn require(tool: &str, version: &str) {
    let mut command = Command::new(tool);
    assert!(command.arg("version").output().is_ok(), "{tool} is not on PATH");
    assert_eq!(Run::of(&mut command).ok().trim(), version, "another version of {tool} is on PATH");
}

fn read(page: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap()
}

/// Each command of a page, after the heading of its section.
fn commands(page: &str) -> Vec<(String, String)> {
    let mut commands = Vec::new();
    pages::replay(page, |_, heading, command| {
        commands.push((heading.to_owned(), command.to_owned()));
        String::new()
    });
    commands
}

struct Comparison {
    tool: &'static str,
    own: Side,
    real: Side,
    compared: usize,
    differences: String,
}

impl Comparison {
    fn of(tool: &'static str) -> Self {
        let (own, real) = (Side::new(tool, r#""$trel" "$@""#), Side::new(tool, r#""$@""#));
        Self { tool, own, real, compared: 0, differences: String::new() }
    }

    fn add(&mut self, name: &str, own: &Observed, real: &Observed) {
        assert!(!own.calls.is_empty(), "{name} did not run trel {}", self.tool);
        self.compared += 1;
        if own != real {
            let [own, real] = [own, real].map(Observed::text);
            let diff = similar::TextDiff::from_lines(&real, &own);
            self.differences.push_str(&format!("\n{name}\n{}", diff.unified_diff().header(self.tool, "trel")));
        }
    }

    fn add_pages(&mut self) {
        for path in ["docs", "tests/cases"].into_iter().flat_map(pages::pages) {
            let page = path.strip_prefix(env!("CARGO_MANIFEST_DIR")).unwrap().to_str().unwrap();
            if page != LATER_YTT {
                self.add_page(page);
            }
        }
    }

    fn add_page(&mut self, page: &str) {
        let (text, call) = (read(page), format!("trel {}", self.tool));
        let mut compared = commands(&text);
        compared.retain(|(_, command)| command.contains(&call));
        compared.retain(|(heading, command)| {
            let mark = OWN.iter().find(|own| own[0] == page && own[1] == heading && command.contains(own[2]));
            if let Some([.., why]) = mark {
                println!("Not compared, since {why}: {page}: {command}");
            }
            mark.is_none()
        });
        let headings: BTreeSet<_> = compared.iter().map(|(heading, _)| heading.as_str()).collect();

        let [own, real] = [&self.own, &self.real].map(|side| {
            let mut observed = Vec::new();
            pages::replay(&text, |project, heading, command| {
                if compared.contains(&(heading.to_owned(), command.to_owned())) {
                    observed.push(side.observe(project, command));
                } else if headings.contains(heading) {
                    // It may prepare the files of the next.
                    self.own.observe(project, command);
                }
                String::new()
            });
            observed
        });
        for (((heading, command), own), real) in compared.iter().zip(own).zip(real) {
            self.add(&format!("{page}, {heading}: {command}"), &own, &real);
        }
    }

    fn conclude(self) {
        assert!(self.compared > 0, "nothing was compared");
        assert!(self.differences.is_empty(), "{}", self.differences);
        println!("{} commands agree with {}", self.compared, self.tool);
    }
}

/// A folder with a `trel` that records each call of one subcommand, before a pipe or a redirection can hide it.
struct Side(Project);

impl Side {
    fn new(tool: &str, invocation: &str) -> Self {
        let trel = env!("CARGO_BIN_EXE_trel");
        let script = format!(
            r#"#!/bin/sh
trel='{trel}'
[ "$1" = {tool} ] || exec "$trel" "$@"
here=$(dirname "$0")
{invocation} > "$here/$$"
status=$?
{{ echo "$*"; if [ $status = 0 ]; then cat "$here/$$"; else echo '[failed]'; fi; }} >> "$here/calls"
cat "$here/$$"
exit $status
"#
        );
        Self(Project::new(&[("trel", &script)]))
    }

    fn observe(&self, project: &Project, command: &str) -> Observed {
        self.0.write("calls", "");
        pages::run(project, command, &self.0.path(""));
        let root = project.path("");
        let entries = WalkDir::new(&root).sort_by_file_name().into_iter().filter_entry(|it| it.file_name() != ".git");
        let mut files = Vec::new();
        for entry in entries.map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
            files.extend(format!("=== {}\n", entry.path().strip_prefix(&root).unwrap().display()).bytes());
            files.extend(fs::read(entry.path()).unwrap());
        }
        Observed { calls: fs::read(self.0.path("calls")).unwrap(), files }
    }
}

#[derive(PartialEq)]
struct Observed {
    /// The arguments of each call, with its output or the fact that it failed.
    calls: Vec<u8>,
    /// All that is in the folder afterwards.
    files: Vec<u8>,
}

impl Observed {
    fn text(&self) -> String {
        String::from_utf8_lossy(&[self.calls.as_slice(), &self.files].concat()).into_owned()
    }
}
