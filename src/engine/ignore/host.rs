//! A host that hides files while one source is rendered. It lies below the other hosts, so that charts obey it too.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::LazyLock;

use super::rules::{self, Rule};
use crate::engine::source::{Renderer, Source};
use crate::files::{
    self, Answer, Chart, ChartLocation, Dependency, Entry, Files, Host, Installed, KeyRequest, Target, Unwrapped,
};
use crate::yaml::{Diagnostic, Result};

const IGNORE_FILE: &str = ".sourceignore";

/// Flux leaves these out of every artifact.
static OF_GIT: LazyLock<Vec<Rule>> =
    LazyLock::new(|| rules::parse(".git/ .gitignore .gitmodules .gitattributes".split(' '), 0));

/// And these, unless the source has patterns of its own.
static DEFAULTS: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let names = ".circleci/ .drone.yml .flux.yaml .github/ .gitlab-ci.yml .goreleaser.yml .sops.yaml .travis.yml \
        appveyor.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml";
    rules::parse(names.split(' '), 0)
});

/// A `.sourceignore` brings these back, and a generator may then read them.
static MEDIA: LazyLock<Vec<Rule>> =
    LazyLock::new(|| rules::parse("*.flv *.gif *.jpeg *.jpg *.png *.tar.gz *.wmv *.zip".split(' '), 0));

pub struct Ignoring<'a> {
    host: &'a dyn Host,
    current: RefCell<Option<Current>>,
}

/// The source that is being rendered.
struct Current {
    /// Its folder as written, and with every link followed.
    roots: [String; 2],
    own: Vec<Rule>,
    is_flux: bool,
    /// The rules of each folder's `.sourceignore`, read when a path first leads through it.
    by_folder: HashMap<String, Vec<Rule>>,
    /// The folders of remote bases and charts.
    fetched: Vec<String>,
}

impl<'a> Ignoring<'a> {
    pub fn new(host: &'a dyn Host) -> Self {
        Self { host, current: RefCell::default() }
    }

    /// Does the work with the source's files hidden. For Flux, all that lies outside the source is refused too.
    pub fn within<T>(&self, source: &Source, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_flux = source.renderer == Renderer::Flux;
        if !is_flux && source.ignore.is_empty() {
            return work();
        }
        let real = self.host.locate(&source.root)?.map_or_else(|| source.root.clone(), |entry| entry.path);
        self.current.replace(Some(Current {
            roots: [files::join(".", &source.root), real],
            own: rules::parse(source.ignore.iter().map(String::as_str), 0),
            is_flux,
            by_folder: HashMap::new(),
            fetched: Vec::new(),
        }));
        let result = work();
        self.current.replace(None);
        result
    }

    fn hides(&self, path: &str, is_folder: bool) -> Result<bool> {
        match self.current.borrow_mut().as_mut() {
            Some(current) => current.hides(self.host, &files::join(".", path), is_folder),
            None => Ok(false),
        }
    }

    fn check_reach(&self, path: &str) -> Result<()> {
        let current = self.current.borrow();
        let Some(current) = current.as_ref().filter(|current| current.is_flux) else { return Ok(()) };
        let path = files::join(".", path);
        if current.roots.iter().chain(&current.fetched).any(|root| files::is_within(&path, root)) {
            return Ok(());
        }
        Err(Diagnostic::error(format!("`{path}` is outside the source `{}`", current.roots[0])))
    }

    /// `paths` are relative to the folder, and those of folders end in `/`.
    fn visible(&self, folder: &str, paths: Vec<String>) -> Result<Vec<String>> {
        let mut visible = Vec::with_capacity(paths.len());
        for path in paths {
            if !self.hides(&files::join(folder, &path), path.ends_with('/'))? {
                visible.push(path);
            }
        }
        Ok(visible)
    }

    fn admit(&self, folder: String) -> String {
        if let Some(current) = self.current.borrow_mut().as_mut() {
            current.fetched.push(folder.clone());
        }
        folder
    }

    /// helm gets its files from the process outside, which has to be told.
    fn with_hidden(&self, chart: &Chart) -> Result<Chart> {
        let mut chart = chart.clone();
        if self.current.borrow().is_some()
            && let ChartLocation::Assembled(parts) = &mut chart.location
        {
            for part in parts {
                for path in self.host.walk_chart(&part.folder)? {
                    if self.hides(&files::join(&part.folder, &path), false)? {
                        part.hidden.insert(path);
                    }
                }
            }
        }
        Ok(chart)
    }
}

impl Current {
    fn hides(&mut self, host: &dyn Host, path: &str, is_folder: bool) -> Result<bool> {
        let Some(root) = self.roots.iter().find(|root| files::is_within(path, root)) else { return Ok(false) };
        let inner = if root == "." { path } else { &path[root.len()..] };
        let parts: Vec<_> = inner.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if !self.is_flux {
            return Ok(rules::git_hides(&self.own.iter().collect::<Vec<_>>(), &parts, is_folder));
        }
        // A fetched repository has none, and a working tree must render the same.
        if parts.contains(&".git") {
            return Ok(true);
        }
        let folders: Vec<_> = (0..parts.len()).map(|depth| parts[..depth].join("/")).collect();
        for (depth, folder) in folders.iter().enumerate() {
            if !self.by_folder.contains_key(folder) {
                let rules = read_rules(host, &files::join(&files::join(root, folder), IGNORE_FILE), depth)?;
                self.by_folder.insert(folder.clone(), rules);
            }
        }
        let of_files: Vec<_> = folders.iter().filter_map(|folder| self.by_folder.get(folder)).flatten().collect();
        let mut all: Vec<_> = OF_GIT.iter().collect();
        if self.own.is_empty() {
            all.extend(DEFAULTS.iter());
            all.extend(MEDIA.iter().filter(|_| of_files.is_empty()));
        }
        all.extend(of_files);
        all.extend(&self.own);
        Ok(rules::flux_hides(&all, &parts, is_folder))
    }
}

fn read_rules(host: &dyn Host, path: &str, depth: usize) -> Result<Vec<Rule>> {
    if host.locate(path)?.is_none_or(|entry| entry.is_folder) {
        return Ok(Vec::new());
    }
    Ok(rules::parse(String::from_utf8_lossy(&host.read(path)?).lines(), depth))
}

impl Files for Ignoring<'_> {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        self.check_reach(path)?;
        let Some(entry) = self.host.locate(path)? else { return Ok(None) };
        self.check_reach(&entry.path)?;
        Ok((!self.hides(path, entry.is_folder)?).then_some(entry))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.check_reach(path)?;
        if self.hides(path, false)? {
            return Err(Diagnostic::error(format!("`{path}` does not exist")));
        }
        self.host.read(path)
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        self.check_reach(folder)?;
        self.visible(folder, self.host.walk(folder)?)
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        self.check_reach(folder)?;
        self.visible(folder, self.host.walk_chart(folder)?)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.check_reach(folder)?;
        self.visible(folder, self.host.list(folder)?)
    }
}

impl Host for Ignoring<'_> {
    fn checkout(&self, url: &str, reference: &str) -> Result<String> {
        self.host.checkout(url, reference).map(|folder| self.admit(folder))
    }

    fn dependency(&self, dependency: &Dependency) -> Result<String> {
        self.host.dependency(dependency).map(|folder| self.admit(folder))
    }

    fn download(&self, url: &str) -> Result<Vec<u8>> {
        self.host.download(url)
    }

    fn template(&self, chart: &Chart) -> Result<Vec<u8>> {
        self.host.template(&self.with_hidden(chart)?)
    }

    fn install(&self, chart: &Chart, target: &Target, answer: &Answer<'_>) -> Result<Installed> {
        self.host.install(&self.with_hidden(chart)?, target, answer)
    }

    fn unwrap_keys(&self, request: &KeyRequest) -> Result<Unwrapped> {
        self.host.unwrap_keys(request)
    }

    fn running(&self, file: &str) {
        self.host.running(file);
    }
}
