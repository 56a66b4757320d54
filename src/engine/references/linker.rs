//! Compares the objects before and after each step, and has references follow what changed.

use std::cell::RefCell;
use std::collections::HashSet;

use super::change::Change;
use super::rules::Rules;
use super::{labels, names};
use crate::engine::cluster::{Cluster, Offline};
use crate::engine::object::{Scopes, written_id};
use crate::engine::spec::References;
use crate::engine::workloads::Workloads;
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Document, Node, Origin, Result, trace};
use crate::ytt::{self, Output};

/// Takes the objects through the steps of a render, and keeps the references between them true.
pub struct Linker<'a> {
    pub scopes: RefCell<Scopes<'a>>,
    pub documents: Vec<Document>,
    pub warnings: Vec<Diagnostic>,
    pub(super) target_namespace: &'a str,
    pub(super) workloads: &'a Workloads,
    follows: bool,
    pub(super) rules: Rules,
    /// What `ref.to` has made so far, and the documents among which it finds its targets.
    explicit: Vec<ytt::Reference>,
    first_written: Vec<Document>,
}

impl<'a> Linker<'a> {
    pub fn new(
        spec: &References,
        workloads: &'a Workloads,
        target_namespace: &'a str,
        cluster: &'a dyn Cluster,
    ) -> Result<Self> {
        Ok(Self {
            scopes: RefCell::new(Scopes::new(cluster)),
            documents: Vec::new(),
            warnings: Vec::new(),
            target_namespace,
            workloads,
            follows: spec.follow != Some(false),
            rules: Rules::new(workloads, &spec.rules)?,
            explicit: Vec::new(),
            first_written: Vec::new(),
        })
    }

    /// The id that the document would be applied with. `None` if it is not an object, which a later step may mend.
    pub fn id_of(&self, root: &Node) -> Result<Option<ObjectId>> {
        let Ok(mut id) = written_id(root) else { return Ok(None) };
        let mut scopes = self.scopes.borrow_mut();
        match scopes.peek(&id, root)?.unwrap_or(scopes.guess(&id)) {
            Scope::Cluster => id = id.in_namespace(""),
            _ if id.namespace.is_empty() => id = id.in_namespace(self.target_namespace),
            _ => {}
        }
        Ok(Some(id))
    }

    /// Starts with the outputs of the sources, which ran side by side.
    pub fn start(&mut self, mut outputs: Vec<Output>) -> Result<()> {
        for output in &mut outputs {
            self.learn(output);
        }
        self.follow(Change::of_sources(outputs))
    }

    /// Goes on with what an overlay made of the documents.
    pub fn advance(&mut self, mut output: Output) -> Result<()> {
        self.learn(&mut output);
        let before = std::mem::take(&mut self.documents);
        self.follow(Change::of_overlay(before, output.documents))
    }

    /// The same, but no reference follows what changed.
    pub fn advance_unlinked(&mut self, output: Output) -> Result<()> {
        let follows = std::mem::replace(&mut self.follows, false);
        let result = self.advance(output);
        self.follows = follows;
        result
    }

    /// Resolves `ref.to`, once nothing else can change its targets.
    pub fn finish(&mut self) -> Result<()> {
        if self.explicit.is_empty() {
            return Ok(());
        }
        trace::enter("references, ref.to");
        let mut resolved = self.documents.clone();
        ytt::resolve_references(&self.explicit, &self.first_written, &mut resolved, self.target_namespace)?;
        self.advance(Output::of(resolved))
    }

    fn learn(&mut self, output: &mut Output) {
        self.explicit.append(&mut output.references);
        for declared in output.reference_types.drain(..) {
            self.rules.declare(declared);
        }
    }

    fn follow(&mut self, mut change: Change) -> Result<()> {
        trace::step("", &Origin::default(), change.after.iter().cloned());
        for document in &change.after {
            self.scopes.get_mut().learn(&document.root);
            self.rules.infer(&document.root);
        }
        let known: HashSet<_> = self.first_written.iter().map(|document| document.identity).collect();
        let new = change.after.iter().filter(|document| !known.contains(&document.identity));
        self.first_written.extend(
            new.map(|document| Document {
                root: change.before(document).unwrap_or(&document.root).clone(),
                ..*document
            }),
        );
        if self.follows && change.is_any() {
            let ids = change.ids(|root| self.id_of(root))?;
            trace::enter("references");
            self.warnings.extend(names::follow(&self.rules, &mut change, &ids)?);
            trace::step("follows a rename", &Origin::default(), change.after.iter().cloned());
            self.warnings.extend(labels::follow(self.workloads, &mut change, &ids)?);
            trace::step("follows its pods' labels", &Origin::default(), change.after.iter().cloned());
        }
        self.documents = change.after;
        Ok(())
    }
}

/// For `trel ytt`, where there is no release: links the output of templates that asked for it.
pub fn link(output: &mut Output) -> Result<Vec<Diagnostic>> {
    let workloads = Workloads::new(&[])?;
    let mut linker = Linker::new(&References::default(), &workloads, "", &Offline)?;
    linker.learn(output);
    linker.follow(Change::keeping_lists(output))?;
    ytt::resolve_references(&linker.explicit, &linker.first_written, &mut linker.documents, "")?;
    output.documents = linker.documents;
    Ok(linker.warnings)
}
