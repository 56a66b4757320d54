//! The source for a local folder: its git repository, or the files that rendering it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::login::without_login;
use crate::cli::output;
use crate::cli::releases::{connection, load};
use crate::fetch::{Disk, Fetcher, Fetching};
use crate::files::{self, Entry, Files};
use crate::sync::locked;
use crate::view::load::{Loader, Location};
use crate::wording::abridged;
use crate::yaml::{self, Diagnostic, Result, SourceFile};
use crate::{kustomize, openshift};

/// An object can hold 1.5 MiB, and a release has its status and its field managers too.
pub const MAX_INLINE: usize = 1 << 20;

/// What to name the release after, and the source's fields.
pub fn source(folder: &str, is_inline: bool) -> Result<(String, Value)> {
    let real = Disk.locate(folder)?.map(|entry| entry.path).unwrap_or_default();
    let in_git = if is_inline { None } else { in_git(&real) };
    let is_openshift = holds_template(&real);
    let mut fields = in_git.map_or_else(|| inline(&real), Ok)?;
    if is_openshift {
        fields["renderer"] = "OpenShift".into();
    }
    Ok((files::name(&real).to_owned(), fields))
}

/// Whether a file of the folder is an OpenShift Template, and no other tool's file says what the folder is.
fn holds_template(folder: &str) -> bool {
    let names = Disk.list(folder).unwrap_or_default();
    let is_marker = |name: &String| name == "Chart.yaml" || kustomize::FILE_NAMES.contains(&&**name);
    let documents = |name: &String| {
        let file = SourceFile::decode(name, &Disk.read(&files::join(folder, name)).ok()?).ok()?;
        yaml::read(&file.into()).ok()
    };
    let manifests = names.iter().filter(|name| [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end)));
    !names.iter().any(is_marker) && manifests.filter_map(documents).flatten().any(|root| openshift::is_template(&root))
}

fn in_git(folder: &str) -> Option<Value> {
    let git = |arguments: &[&str]| {
        let output = Command::new("git").args(arguments).current_dir(folder).stderr(Stdio::null()).output().ok()?;
        let text = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    };
    // The operator cannot reach a repository on this machine.
    let url = git(&["config", "remote.origin.url"])
        .filter(|url| !url.starts_with(['/', '.']) && !url.starts_with("file:"))?;
    let branch = git(&["symbolic-ref", "--short", "HEAD"]);
    let commit = git(&["rev-parse", "HEAD"]).filter(|_| branch.is_none());
    if git(&["status", "--porcelain", "."])
        .or_else(|| git(&["log", "--oneline", "HEAD", "--not", "--remotes=origin"]))
        .is_some()
    {
        output::report(&Diagnostic::warning(
            "the release gets only what is pushed, and the folder has changes that are not",
        ));
    }
    let path = git(&["rev-parse", "--show-prefix"]).map(|prefix| prefix.trim_end_matches('/').to_owned());
    Some(json!({"git": {"url": without_login(&url), "branch": branch, "commit": commit}, "path": path}))
}

/// Notes which files are read, since a kustomization's bases lie beside its folder and not in it.
#[derive(Clone, Default)]
struct Recording {
    read: Arc<Mutex<BTreeSet<String>>>,
    /// The hidden files of charts, which helm would see.
    left_out: Arc<Mutex<BTreeSet<String>>>,
}

impl Files for Recording {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        Disk.locate(path)
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        Disk.read(path).inspect(|_| _ = locked(&self.read).insert(files::join("/", path)))
    }

    /// A hidden file may be an .env, so it comes along only if something asks for it by name.
    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        Ok(Disk.walk(folder)?.into_iter().filter(|path| !is_hidden(path)).collect())
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        let (hidden, shown): (Vec<_>, _) = Disk.walk_chart(folder)?.into_iter().partition(|path| is_hidden(path));
        locked(&self.left_out).extend(hidden.into_iter().filter(|path| !path.starts_with(".git")));
        Ok(shown)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        Disk.list(folder)
    }
}

fn is_hidden(path: &str) -> bool {
    path.split('/').any(|part| part.starts_with('.') && part != ".helmignore")
}

fn inline(folder: &str) -> Result<Value> {
    let options = load::Args::default().read()?;
    let recording = Recording::default();
    let files = Arc::new(Fetching::new(recording.clone(), &Fetcher::personal(), options.limits));
    let rendered = connection::wait(None, async |_| {
        let loader = Loader::open(None, &Location::Path(folder.to_owned()), &options).await?;
        let rendered = loader.one(None, async |mut unit| {
            unit.files = files;
            loader.render(&unit).await
        });
        Ok(rendered.await)
    })?;
    let mut read = std::mem::take(&mut *locked(&recording.read));
    if let Err(error) = &rendered {
        read.extend(recording.walk(folder)?.iter().map(|path| files::join(folder, path)));
        if read.is_empty() {
            return Err(Diagnostic::error("the folder holds no files"));
        }
        output::report(&Diagnostic::warning(format!("the folder does not render yet, and may need values: {error}")));
    }
    let mut root = folder.to_owned();
    while !read.iter().all(|path| files::is_within(path, &root)) {
        root = files::join(&root, "..");
    }
    let relative = |path: &str| path[root.len()..].trim_start_matches('/').to_owned();
    let push_it = "push the folder to a git repository, and run trel init there";
    let left_out = std::mem::take(&mut *locked(&recording.left_out));
    if !left_out.is_empty() {
        let warning = format!("the chart's hidden files are left out: {}", abridged(left_out, 5, ", "));
        output::report(&Diagnostic::warning(warning).help(format!("if it reads them, {push_it}")));
    }
    let mut texts = BTreeMap::new();
    for path in &read {
        let file = SourceFile::decode(path, &Disk.read(path)?).map_err(|error| error.help(push_it))?;
        texts.insert(relative(path), file.text);
    }
    let makes_secret = rendered.is_ok_and(|it| !it.is_sensitive && it.objects.iter().any(|one| one.id.is_secret()));
    if makes_secret || texts.values().any(|text| has_plain_secret(text)) {
        let warning = "the files make a Secret, which anyone who can read the release can then read";
        output::report(
            &Diagnostic::warning(warning).help("encrypt it with SOPS, or give its values through valuesFrom"),
        );
    }
    if texts.values().map(String::len).sum::<usize>() > MAX_INLINE {
        return Err(Diagnostic::error("the files are more than the 1 MiB that fits into a release").help(push_it));
    }
    Ok(json!({"path": Some(relative(folder)).filter(|path| !path.is_empty()), "inline": texts}))
}

/// For a folder that does not render, or in which only some files are encrypted.
fn has_plain_secret(text: &str) -> bool {
    let begins_one = |line: &str| ["kind: Secret", "secretGenerator:"].contains(&line.trim_end());
    text.lines().any(begins_one) && !text.contains("ENC[AES256_GCM,")
}
