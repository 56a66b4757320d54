//! A host that hands out plain text, and the check that no ciphertext is left in the result.

use std::cell::RefCell;

use super::cipher::PREFIX;
use super::file;
use crate::engine::keyring::Keyring;
use crate::engine::secrets::Secrets;
use crate::engine::source::Source;
use crate::engine::values::Values;
use crate::files::{self, Chart, Dependency, Entry, Files, Host};
use crate::yaml::{Diagnostic, Node, Origin, Result, Value};

/// [`PREFIX`] in base64, as it is in a Secret's `data`.
const ENCODED_PREFIX: &str = "RU5DW0FFUzI1Nl9HQ00s";

pub struct Decrypting<'a> {
    host: &'a dyn Host,
    /// Without them, files are read as they are.
    keys: Option<&'a dyn Keyring>,
    /// What has been decrypted.
    pub revealed: RefCell<Secrets>,
}

impl<'a> Decrypting<'a> {
    pub fn new(host: &'a dyn Host, keys: Option<&'a dyn Keyring>) -> Self {
        Self { host, keys, revealed: RefCell::default() }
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
            layer.bytes = self.host.read(&full).map_err(|error| error.context("valuesFrom"))?;
            layer.is_secret = source.is_secret;
        }
        if file::is_encrypted(&layer.bytes) {
            // A tenant could copy in anyone's file for the set's key, and read it in the objects that it gets.
            if layer.only.is_some() {
                let error = Diagnostic::error("a namespace's override cannot be encrypted with SOPS");
                return Err(error.at(&Origin::named(&layer.name)));
            }
            let keys = self.keys.ok_or_else(|| still_encrypted("these values are", &Origin::named(&layer.name)))?;
            layer.bytes = file::decrypt(&layer.name, &layer.bytes, keys, &mut self.revealed.borrow_mut())?;
            layer.is_secret = true;
        }
        Ok(())
    }
}

fn still_encrypted(what: &str, origin: &Origin) -> Diagnostic {
    Diagnostic::error(format!("{what} encrypted with SOPS"))
        .at(origin)
        .help("name the age key in spec.decryption.secretName, and a chart's encrypted values in valuesFrom.file")
}

/// Keeps ciphertext from being applied in the place of a password.
pub fn check_decrypted(root: &Node) -> Result<()> {
    fn find(node: &Node) -> Option<&Node> {
        match &node.value {
            Value::Str(text) => (text.starts_with(PREFIX) || text.starts_with(ENCODED_PREFIX)).then_some(node),
            Value::Seq(items) => items.iter().find_map(find),
            Value::Map(map) => map.values().find_map(find),
            _ => None,
        }
    }
    // Some operators take whole SOPS documents as their custom resources.
    let is_custom = root.str_at(&["apiVersion"]).is_some_and(|version| version.contains('.'));
    match find(root).filter(|_| !(is_custom && root.get("sops").is_some())) {
        Some(node) => Err(still_encrypted("this value is still", node.origin.or(&root.origin))),
        None => Ok(()),
    }
}

impl Files for Decrypting<'_> {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        self.host.locate(path)
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        let bytes = self.host.read(path)?;
        match self.keys.filter(|_| file::is_encrypted(&bytes)) {
            Some(keys) => file::decrypt(path, &bytes, keys, &mut self.revealed.borrow_mut()),
            None => Ok(bytes),
        }
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        self.host.walk(folder)
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        self.host.walk_chart(folder)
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
        self.host.template(chart)
    }

    fn install(&self, chart: &Chart, target: &files::Target, answer: &files::Answer<'_>) -> Result<files::Installed> {
        self.host.install(chart, target, answer)
    }

    fn running(&self, file: &str) {
        self.host.running(file);
    }
}
