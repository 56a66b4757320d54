//! References between objects: they follow their target through every step, and are checked at the end.

mod change;
mod dangling;
mod graph;
mod labels;
mod names;
mod rules;
mod table;

use std::cell::RefCell;
use std::collections::HashSet;

pub use graph::{Edge, Graph, Link};

use self::change::Change;
use self::rules::Rules;
use super::object::{Scopes, written_id};
use super::spec::References;
use super::workloads::Workloads;
use super::{Cluster, Offline};
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Document, Node, Origin, Result, trace};
use crate::ytt::{self, Output};

/// Takes the objects through the steps of a render, and keeps the references between them true.
pub struct Linker<'a> {
    pub scopes: RefCell<Scopes<'a>>,
    pub documents: Vec<Document>,
    pub warnings: Vec<Diagnostic>,
    target_namespace: &'a str,
    workloads: &'a Workloads,
    follows: bool,
    rules: Rules,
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
        match self.scopes.borrow_mut().peek(&id, root)?.or(Scope::of_well_known(&id.group, &id.kind)) {
            Some(Scope::Cluster) => id.namespace.clear(),
            _ if id.namespace.is_empty() => self.target_namespace.clone_into(&mut id.namespace),
            _ => {}
        }
        Ok(Some(id))
    }

    /// Starts with the outputs of the sources, which ran side by side.
    pub fn start(&mut self, mut outputs: Vec<Output>) -> Result<()> {
        outputs.iter_mut().for_each(|output| self.learn(output));
        self.follow(Change::of_sources(outputs))
    }

    /// Goes on with what an overlay made of the documents.
    pub fn advance(&mut self, mut output: Output) -> Result<()> {
        self.learn(&mut output);
        let before = std::mem::take(&mut self.documents);
        self.follow(Change::of_overlay(before, output.documents))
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
        output.reference_types.drain(..).for_each(|declared| self.rules.declare(declared));
    }

    fn follow(&mut self, mut change: Change) -> Result<()> {
        trace::step("", &Origin::default(), change.after.iter().cloned());
        change.after.iter().for_each(|document| self.scopes.get_mut().learn(&document.root));
        let known: HashSet<_> = self.first_written.iter().map(|document| document.identity).collect();
        let new = change.after.iter().filter(|document| !known.contains(&document.identity));
        self.first_written.extend(
            new.map(|document| Document {
                root: change.before(document).unwrap_or(&document.root).clone(),
                ..*document
            }),
        );
        if self.follows && change.is_any() {
            let ids = change.ids(self)?;
            trace::enter("references");
            names::follow(&self.rules, &mut change, &ids)?;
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
