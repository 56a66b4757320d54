//! The folder of a kustomization, and the rules on what it may read from there.

use super::build::Build;
use super::fields::Fields;
use super::remote::{self, Remote};
use super::spelling;
use crate::files::{self, Entry, Host};
use crate::yaml::{self, Diagnostic, Node, Result, SourceFile};

#[derive(Clone, Default)]
pub struct Place {
    /// With every link followed.
    pub real: String,
    /// As messages show it.
    shown: String,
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
        let (shown, relative) = (files::join(&root, &remote.path), files::join(".", &remote.path));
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

impl Build<'_> {
    pub fn bytes(&self, place: &Place, path: &str) -> Result<Vec<u8>> {
        if remote::is_web_file(path) {
            return self.host.download(path);
        }
        let fail = |cause: &str| Diagnostic::error(format!("`{}` {cause}", place.show(path)));
        match place.locate(path, self.host)? {
            None => Err(fail("does not exist")),
            Some(entry) if entry.is_folder => Err(fail("is a folder, where a file is needed")),
            Some(entry) => self.check_reach(place, path, &entry).and_then(|()| self.host.read(&entry.path)),
        }
    }

    /// The load restrictor.
    pub fn check_reach(&self, place: &Place, path: &str, entry: &Entry) -> Result<()> {
        if files::is_within(&entry.path, &place.real) || (self.options.is_unrestricted && place.repository.is_none()) {
            return Ok(());
        }
        let message = format!("`{}` is outside `{}`, the folder of its kustomization", place.show(path), place.shown);
        Err(Diagnostic::error(message).help("include a folder with a kustomization of its own instead"))
    }

    /// The file that a field names.
    pub fn read(&self, place: &Place, field: Fields<'_>) -> Result<SourceFile> {
        self.read_path(place, &field.as_text()?).map_err(|error| error.at(field.origin()))
    }

    pub fn read_path(&self, place: &Place, path: &str) -> Result<SourceFile> {
        Ok(SourceFile::decode(place.show(path), &self.bytes(place, path)?)?.in_step(&self.options.step))
    }

    /// Text inside a kustomization as a file. Its lines are counted as in the kustomization.
    pub fn inline(&self, field: Fields<'_>) -> Result<SourceFile> {
        let origin = field.origin();
        let lines_before = origin.line().saturating_sub(u32::from(!spelling::is_block(field.node)));
        let name = origin.file().map_or("the inline text", |file| &file.name);
        Ok(SourceFile { lines_before, ..SourceFile::new(name, field.as_text()?).in_step(&self.options.step) })
    }

    /// The one document of the file that a field names.
    pub fn read_document(&self, place: &Place, field: Fields<'_>) -> Result<Node> {
        yaml::read_one(&self.read(place, field)?.into())
    }
}
