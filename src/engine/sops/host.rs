//! A host that hands out plain text.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use super::data_key::{self, Unlocked};
use super::file::{self, Format, Sealed};
use crate::engine::keyring::Keyring;
use crate::engine::review::Review;
use crate::engine::secrets::Secrets;
use crate::engine::source::Source;
use crate::engine::values::Values;
use crate::files::{self, Chart, ChartLocation, Dependency, Entry, Files, Host};
use crate::k8s;
use crate::yaml::{Diagnostic, Node, Origin, Result};

pub(super) struct Opened {
    pub bytes: Vec<u8>,
    /// Not if it has only placeholders.
    pub is_secret: bool,
}

pub struct Decrypting<'a> {
    host: &'a dyn Host,
    /// Without them, files are read as they are.
    keys: Option<&'a dyn Keyring>,
    review: Option<Review>,
    /// What has been decrypted.
    pub revealed: RefCell<Secrets>,
    is_waiting: Cell<bool>,
    has_looked_up: Cell<bool>,
    /// The paths that were read.
    files: RefCell<BTreeSet<String>>,
    /// The folders that helm has read.
    charts: RefCell<BTreeSet<String>>,
}

impl<'a> Decrypting<'a> {
    pub fn new(host: &'a dyn Host, keys: Option<&'a dyn Keyring>, review: Option<Review>) -> Self {
        Self {
            host,
            keys,
            review,
            revealed: RefCell::default(),
            is_waiting: Cell::default(),
            has_looked_up: Cell::default(),
            files: RefCell::default(),
            charts: RefCell::default(),
        }
    }

    /// `None` if the file stays encrypted. While its key is pending, the render goes on with the ciphertext: that finds
    /// the other files too, so that all their keys are asked for at once. [`Self::check_not_waiting`] then fails it.
    pub(super) fn open(&self, sealed: Sealed, name: &str, wanted: Option<Format>) -> Result<Option<Opened>> {
        let keys = self.keys.filter(|_| self.review.is_none_or(|review| review.opens_files));
        let unlock = |keys| data_key::unlock(&sealed.metadata, keys, |request| self.host.unwrap_keys(request));
        let opened = match keys.map_or(Ok(Unlocked::Unasked), unlock) {
            Ok(Unlocked::Open(cipher)) => {
                let plain = sealed.decrypt(name, wanted, &cipher, &mut self.revealed.borrow_mut());
                plain.map(|bytes| Some(Opened { bytes, is_secret: true }))
            }
            Ok(Unlocked::Pending) => {
                self.is_waiting.set(true);
                Ok(None)
            }
            Ok(Unlocked::Unasked) | Err(_) if self.review.is_some() => {
                sealed.with_placeholders(name, wanted).map(|bytes| Some(Opened { bytes, is_secret: false }))
            }
            Ok(Unlocked::Unasked) => Ok(None),
            Err(error) => Err(error),
        };
        opened.map_err(|error| error.context("cannot decrypt the SOPS file").at(&Origin::named(name)))
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.is_waiting.get()
    }

    pub fn check_not_waiting(&self) -> Result<()> {
        if self.is_waiting() { Err(Diagnostic::error("the key of a SOPS file is not unwrapped yet")) } else { Ok(()) }
    }

    /// Whether a chart has read from the cluster.
    pub(super) fn has_looked_up(&self) -> bool {
        self.has_looked_up.get()
    }

    /// The content of each file that the render or helm has read.
    pub(super) fn own_files(&self) -> impl Iterator<Item = Vec<u8>> {
        let mut of_charts = Vec::new();
        for folder in self.charts.borrow().iter() {
            of_charts.extend(self.host.walk_chart(folder).into_iter().flatten().map(|path| files::join(folder, &path)));
        }
        let read = self.files.borrow().clone().into_iter().filter_map(|path| self.read(&path).ok());
        read.chain(of_charts.into_iter().filter_map(|path| self.host.read(&path).ok()))
    }

    fn note(&self, chart: &Chart) {
        if let ChartLocation::Folder(folder) = &chart.location {
            self.charts.borrow_mut().insert(folder.clone());
        }
    }

    /// Reads the layer if it is in a file, and decrypts it if it is encrypted.
    pub fn open_layer(&self, sources: &[Source], layer: &mut Values) -> Result<()> {
        if let Some((name, path)) = layer.file.take() {
            let source = sources.iter().find(|source| source.name == name).ok_or_else(|| {
                Diagnostic::error(format!("valuesFrom: the release has no source `{name}`"))
                    .suggest(&name, sources.iter().map(|source| &source.name))
            })?;
            let full = files::join(&source.root, &path);
            if !files::is_within(&full, &source.root) {
                return Err(Diagnostic::error(format!("valuesFrom: the path `{path}` leads out of its source")));
            }
            if layer.is_optional && self.host.locate(&full)?.is_none() {
                *layer = Values::default();
                return Ok(());
            }
            layer.bytes = self.host.read(&full).map_err(|error| error.context("valuesFrom"))?;
            layer.is_secret = source.is_secret;
        }
        if file::is_encrypted(&layer.bytes) {
            // A tenant could copy in anyone's file for the set's key, and read it in the objects that it gets.
            if layer.only.is_some() {
                let error = Diagnostic::error("a namespace's override cannot be encrypted with SOPS");
                return Err(error.at(&Origin::named(&layer.name)));
            }
            let opened = Sealed::read(&layer.name, &layer.bytes)?.map(|sealed| self.open(sealed, &layer.name, None));
            let opened = match opened.transpose()?.flatten() {
                Some(plain) => plain,
                None if self.is_waiting() => return Ok(()),
                None => return Err(still_encrypted("these values are", &Origin::named(&layer.name))),
            };
            layer.bytes = opened.bytes;
            layer.is_secret |= opened.is_secret;
        }
        Ok(())
    }
}

pub fn still_encrypted(what: &str, origin: &Origin) -> Diagnostic {
    Diagnostic::error(format!("{what} encrypted with SOPS")).at(origin).help(
        "name the Secret with its key in spec.decryption.secretName, and a chart's encrypted values in valuesFrom.file",
    )
}

/// Whether the object is marked to be applied with its ciphertext.
pub fn stays_encrypted(root: &Node) -> bool {
    k8s::keeps_ciphertext(|name| root.str_at(&["metadata", "annotations", name]))
}

impl Files for Decrypting<'_> {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        self.host.locate(path)
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        let bytes = self.host.read(path)?;
        self.files.borrow_mut().insert(path.to_owned());
        if self.keys.is_none() && self.review.is_none() {
            return Ok(bytes);
        }
        match Sealed::read(path, &bytes)? {
            Some(sealed) if !sealed.documents.iter().all(stays_encrypted) || sealed.documents.is_empty() => {
                Ok(self.open(sealed, path, None)?.map_or(bytes, |opened| opened.bytes))
            }
            _ => Ok(bytes),
        }
    }

    fn read_undecrypted(&self, path: &str) -> Result<Vec<u8>> {
        self.host.read(path)
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        self.host.walk(folder)
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        self.host.walk_chart(folder)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.host.list(folder)
    }
}

impl Host for Decrypting<'_> {
    fn checkout(&self, url: &str, reference: &str) -> Result<String> {
        self.host.checkout(url, reference)
    }

    fn dependency(&self, dependency: &Dependency) -> Result<String> {
        self.host.dependency(dependency)
    }

    fn download(&self, url: &str) -> Result<Vec<u8>> {
        self.host.download(url)
    }

    fn template(&self, chart: &Chart) -> Result<Vec<u8>> {
        self.note(chart);
        self.host.template(chart)
    }

    fn install(&self, chart: &Chart, target: &files::Target, answer: &files::Answer<'_>) -> Result<files::Installed> {
        self.note(chart);
        let installed = self.host.install(chart, target, answer)?;
        self.has_looked_up.set(self.has_looked_up() || !installed.lookups.is_empty());
        Ok(installed)
    }

    fn running(&self, file: &str) {
        self.host.running(file);
    }
}
