//! A tree for tests: some documents, and one repository.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::convert::{Repository, Tree};
use crate::files::{self, Entry, Files};
use crate::k8s::ObjectId;
use crate::yaml::{self, Node, Result, SourceFile};

pub struct Fixture {
    pub documents: Vec<Node>,
    files: Repository,
}

struct Memory(BTreeMap<String, String>);

impl Fixture {
    pub fn new(documents: &str, files: &[(&str, &str)]) -> Self {
        let files = files.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect();
        let documents = yaml::read(&SourceFile::new("apps.yaml", documents).into()).unwrap();
        Self { documents, files: Arc::new(Memory(files)) }
    }
}

impl Tree for Fixture {
    fn find(&self, id: &ObjectId) -> Option<Node> {
        self.documents.find(id)
    }

    fn all(&self, group: &str, kind: &str) -> Vec<Node> {
        Tree::all(&self.documents, group, kind)
    }

    fn repository(&self, _: &str, _: &str) -> Result<Option<Repository>> {
        Ok(Some(self.files.clone()))
    }
}

impl Files for Memory {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        let exists = self.0.keys().any(|file| files::is_within(file, path));
        Ok(exists.then(|| Entry { path: path.to_owned(), is_folder: !self.0.contains_key(path) }))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(self.0[path].clone().into_bytes())
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        let start = if folder == "." { String::new() } else { format!("{folder}/") };
        Ok(self.0.keys().filter_map(|file| file.strip_prefix(&start)).map(str::to_owned).collect())
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        self.walk(folder)
    }

    fn list(&self, _: &str) -> Result<Vec<String>> {
        unimplemented!("no converter of Argo CD's kinds lists a folder")
    }
}
