//! What the steps of one build share, and how they read files.

use super::fields::Fields;
use super::options::Options;
use super::place::Place;
use super::provenance::Provenance;
use super::schema::Schema;
use super::{remote, spelling};
use crate::files::{self, Entry, Host};
use crate::yaml::{self, Diagnostic, Node, Result, SourceFile};

pub struct Build<'a> {
    pub host: &'a dyn Host,
    pub options: &'a Options<'a>,
    pub schema: Schema,
    pub provenance: Provenance,
    pub warnings: Vec<Diagnostic>,
    pub unmatched: Vec<Diagnostic>,
    pub has_charts: bool,
}

impl<'a> Build<'a> {
    pub fn new(host: &'a dyn Host, options: &'a Options<'a>) -> Self {
        Self {
            host,
            options,
            schema: Schema::default(),
            provenance: Provenance::default(),
            warnings: Vec::new(),
            unmatched: Vec::new(),
            has_charts: false,
        }
    }

    pub fn bytes(&self, place: &Place, path: &str) -> Result<Vec<u8>> {
        self.bytes_by(place, path, |path| self.host.read(path))
    }

    pub fn undecrypted_bytes(&self, place: &Place, path: &str) -> Result<Vec<u8>> {
        self.bytes_by(place, path, |path| self.host.read_undecrypted(path))
    }

    fn bytes_by(&self, place: &Place, path: &str, read: impl FnOnce(&str) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        if remote::is_web_file(path) {
            return self.host.download(path);
        }
        let fail = |cause: &str| Diagnostic::error(format!("`{}` {cause}", place.show(path)));
        match place.locate(path, self.host)? {
            None => Err(fail("does not exist")),
            Some(entry) if entry.is_folder => Err(fail("is a folder, where a file is needed")),
            Some(entry) => self.check_reach(place, path, &entry).and_then(|()| read(&entry.path)),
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
        Ok(SourceFile::new(name, field.as_text()?).in_step(&self.options.step).below_lines(lines_before))
    }

    /// The one document of the file that a field names.
    pub fn read_document(&self, place: &Place, field: Fields<'_>) -> Result<Node> {
        yaml::read_one(&self.read(place, field)?.into())
    }
}
