//! `trel test`: runs a project's Starlark tests, and compares its rendered releases with their snapshots.

use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use similar::TextDiff;

use super::{connection, input, load, output, test_hooks};
use crate::fetch::Disk;
use crate::files::{self, Files};
use crate::sandbox;
use crate::view::load::{Loader, Options};
use crate::yaml::{self, Diagnostic, Node, Result, Value};
use crate::ytt::{self, script};

const STARLARK_SUFFIX: &str = "_test.star";
const RELEASE_SUFFIXES: [&str; 2] = ["_test.yaml", "_test.yml"];

/// Run Starlark tests and snapshot tests, or a live release's test hooks
#[derive(clap::Args)]
#[command(after_help = "Each test_* function in a *_test.star file is a test. So is each *_test.yaml file that holds a
TemplateRelease: its render must equal the *_test.snap file beside it.

Examples:
  trel test
  trel test tests/ --source app=deploy
  trel test tests/prod_test.yaml --update
  trel test --hooks shop -n shop")]
pub struct Args {
    /// Test files, or folders to search for them
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<String>,

    /// Write each snapshot that differs or is missing, instead of failing
    #[arg(long)]
    update: bool,

    /// Have the operator run the test hooks of this release, as `helm test` would
    #[arg(long, value_name = "NAME", conflicts_with_all = ["paths", "update"], help_heading = "Cluster")]
    hooks: Option<String>,

    /// How long to wait for the hooks
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    #[arg(requires = "hooks", help_heading = "Cluster")]
    timeout: Duration,

    #[command(flatten)]
    cluster: connection::Args,

    #[command(flatten, next_help_heading = None)]
    options: load::Args,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
}

impl Tally {
    /// `outcome` is the word for a pass, or what to show for a failure.
    fn record(&mut self, name: &str, outcome: Result<&str, String>) -> Result<()> {
        *(if outcome.is_ok() { &mut self.passed } else { &mut self.failed }) += 1;
        output::print(match outcome {
            Ok(word) => format!("{word:7} {name}\n"),
            Err(details) => format!("FAILED  {name}\n{}\n\n", details.trim_end()),
        })
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if let Some(name) = &args.hooks {
        return test_hooks::run(&args.cluster.connect()?, args.options.namespace.as_deref(), name, args.timeout);
    }
    sandbox::confine(&args.options.limits, || {
        let options = args.options.read()?;
        let mut tally = Tally::default();
        for file in test_files(&args.paths)? {
            if file.ends_with(".star") {
                starlark(&file, &mut tally)?
            } else {
                snapshot(&file, options.clone(), args.update, &mut tally)?
            }
        }
        if tally.passed + tally.failed == 0 {
            return Err(Diagnostic::error("no tests were found").help("see `trel test --help` for how they are named"));
        }
        output::print(format!("\n{} passed, {} failed\n", tally.passed, tally.failed))?;
        Ok(if tally.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

fn test_files(paths: &[String]) -> Result<Vec<String>> {
    let is_test =
        |path: &String| path.ends_with(STARLARK_SUFFIX) || RELEASE_SUFFIXES.iter().any(|suffix| path.ends_with(suffix));
    let mut found = Vec::new();
    for path in paths {
        match Disk.locate(path)? {
            None => return Err(Diagnostic::error(format!("`{path}` does not exist"))),
            Some(entry) if entry.is_folder => {
                found.extend(Disk.walk(path)?.iter().map(|file| files::join(path, file)).filter(is_test))
            }
            Some(_) => found.push(files::join(".", path)),
        }
    }
    Ok(found)
}

/// Lets a test load files beside it, and any others below the current folder.
struct Project {
    folder: String,
}

impl ytt::Host for Project {
    fn notify(&self, notice: Diagnostic) {
        output::remark(&notice);
    }

    fn file(&self, path: &str) -> Result<Option<ytt::File>> {
        let name = files::join(&self.folder, path);
        let Some(entry) = Disk.locate(&name)?.filter(|entry| !entry.is_folder) else { return Ok(None) };
        for root in [".", &self.folder] {
            if Disk.locate(root)?.is_some_and(|root| files::is_within(&entry.path, &root.path)) {
                return Ok(Some(ytt::File::new(path, &name, Disk.read(&name)?)));
            }
        }
        Ok(None)
    }
}

fn starlark(path: &str, tally: &mut Tally) -> Result<()> {
    let file = ytt::File::new(files::name(path), path, Disk.read(path)?);
    let host = Project { folder: files::join(path, "..") };
    let no_values = Node::from(Value::empty_map());
    let names = match script::with(vec![file.clone()], "", &no_values, &host, |script| Ok(script.names())) {
        Ok(names) => names,
        Err(error) => return tally.record(path, Err(error.render(false))),
    };
    for name in names.iter().filter(|name| name.starts_with("test_")) {
        // Each test runs the file afresh, so that none sees what another changed.
        let result = script::with(vec![file.clone()], "", &no_values, &host, |script| script.call(name, &[]));
        tally.record(&format!("{path}: {name}"), result.map(|_| "ok").map_err(|error| error.render(false)))?;
    }
    Ok(())
}

fn snapshot(path: &str, mut options: Options, update: bool, tally: &mut Tally) -> Result<()> {
    if let Ok(documents) = input::documents(path) {
        // Other tools name their tests in the same way.
        let release = documents.iter().find_map(|document| match document.str_at(&["kind"])? {
            "TemplateRelease" => Some(document),
            "TemplateReleaseSet" => Some(document.at(&["spec", "template"]).unwrap_or(document)),
            _ => None,
        });
        let Some(release) = release else { return Ok(()) };
        let sources = release.at(&["spec", "sources"]).map(|sources| sources.items()).unwrap_or_default();
        options.sources.retain(|(name, _)| sources.iter().any(|source| source.str_at(&["name"]) == Some(name)));
    }
    let location = load::location(path)?;
    let rendered = connection::wait(None, async |_| Loader::open(None, &location, &options).await?.objects().await);
    let rendered = match rendered {
        Ok((objects, _)) => yaml::write_documents(objects.iter().map(|object| &object.value)),
        Err(error) => return tally.record(path, Err(error.render(false))),
    };
    let snapshot = Path::new(path).with_extension("snap");
    let failed = |error| Diagnostic::error(format!("cannot use `{}`: {error}", snapshot.display()));
    let stored = match std::fs::read_to_string(&snapshot) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        // git may have checked it out with other line ends.
        other => Some(other.map_err(failed)?.replace("\r\n", "\n")),
    };
    let outcome = match stored {
        Some(stored) if stored == rendered => Ok("ok"),
        _ if update => Ok(std::fs::write(&snapshot, rendered).map(|()| "updated").map_err(failed)?),
        None => Err(format!("there is no snapshot {}; write it with --update", snapshot.display())),
        Some(stored) => {
            let diff = TextDiff::from_lines(&stored, &rendered)
                .unified_diff()
                .header(&snapshot.to_string_lossy(), "rendered")
                .to_string();
            Err(diff + "if the change is intended, accept it with --update")
        }
    };
    tally.record(path, outcome)
}
