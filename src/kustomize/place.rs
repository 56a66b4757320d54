//! The folder of a kustomization, and the way from there to its bases.

use super::remote::{self, Remote};
use crate::files::{self, Entry, Host};
use crate::yaml::{Diagnostic, Result};

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, Default)]
pub struct Place {
    /// With every link followed.
    pub real: String,
    /// As messages show it.
    pub shown: String,
    /// Relative to the first kustomization, or to the root of its repository.
    pub relative: String,
    /// The repository that it was fetched from, and the folder that holds that.
    pub repository: Option<(Remote, String)>,
    /// The folders of the kustomizations that led here.
    above: Vec<String>,
    /// The nearest `namespace` of those kustomizations, which charts take as theirs.
    pub namespace: String,
}

impl Place {
    pub fn at(folder: &str, host: &dyn Host) -> Result<Self> {
        let Entry { path, .. } = expect_folder(folder, host.locate(folder)?)?;
        Ok(Self { real: path, shown: files::join(".", folder), relative: ".".to_owned(), ..Self::default() })
    }

    pub fn top(location: &str, host: &dyn Host) -> Result<Self> {
        match Remote::parse(location) {
            Some(remote) if host.locate(location)?.is_none() => Self::default().fetch(remote, host),
            _ => Self::at(location, host),
        }
    }

    pub fn locate(&self, path: &str, host: &dyn Host) -> Result<Option<Entry>> {
        let full = files::join(&self.real, path);
        if self.repository.as_ref().is_some_and(|(_, root)| !files::is_within(&full, root)) {
            return Err(Diagnostic::error(format!("`{path}` leads out of the repository that it is named in")));
        }
        host.locate(&full)
    }

    /// The place of a base or a component.
    pub fn enter(&self, path: &str, host: &dyn Host) -> Result<Self> {
        let found = self.locate(path, host)?;
        if let (None, Some(remote)) = (&found, Remote::parse(path)) {
            return self.fetch(remote, host);
        }
        let shown = files::join(&self.shown, path);
        let real = expect_folder(&shown, found)?.path;
        if path.starts_with('/') {
            return Err(Diagnostic::error(format!("the base `{path}` must be given by a relative path")));
        }
        self.below(Self { real, shown, relative: files::join(&self.relative, path), ..self.clone() })
    }

    fn fetch(&self, remote: Remote, host: &dyn Host) -> Result<Self> {
        if self.repository.as_ref().is_some_and(|(from, _)| !from.url.starts_with("file:"))
            && remote.url.starts_with("file:")
        {
            return Err(Diagnostic::error("a remote base cannot name a repository on this machine"));
        }
        let root = host.checkout(&remote.url, &remote.reference)?;
        let shown = files::join(&root, &remote.path);
        let relative = files::join(".", &remote.path);
        let repository = Self { real: root.clone(), repository: Some((remote, root)), ..self.clone() };
        let real = expect_folder(&shown, repository.locate(&relative, host)?)?.path;
        self.below(Self { real, shown, relative, ..repository })
    }

    fn below(&self, mut inner: Self) -> Result<Self> {
        inner.above.push(self.real.clone());
        if inner.above.iter().any(|outer| !outer.is_empty() && files::is_within(outer, &inner.real)) {
            let message = format!("`{}` is, or holds, a kustomization that includes it: that is a cycle", inner.shown);
            return Err(Diagnostic::error(message));
        }
        Ok(inner)
    }

    pub fn show(&self, path: &str) -> String {
        if remote::is_web_file(path) { path.to_owned() } else { files::join(&self.shown, path) }
    }
}

fn expect_folder(shown: &str, found: Option<Entry>) -> Result<Entry> {
    match found {
        Some(entry) if entry.is_folder => Ok(entry),
        Some(_) => {
            Err(Diagnostic::error(format!("`{shown}` is a file, where a folder with a kustomization is needed")))
        }
        None => Err(Diagnostic::error(format!("`{shown}` does not exist"))),
    }
}
