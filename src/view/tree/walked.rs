//! A tree's branches, and the questions that the commands ask of them.

use std::collections::{HashMap, HashSet};

use super::branch::{Branch, State};
use super::catalog::Catalog;
use super::inputs;
use super::parallel::parallel;
use super::render::{self, Beside};
use super::request::{Partial, Purpose, Session};
use super::sources::Sources;
use crate::api::GitSource;
use crate::convert;
use crate::engine::{Object, Secrets};
use crate::k8s::ObjectId;
use crate::view::load::{Loader, distinct};
use crate::view::progress::{OnProgress, Progress};
use crate::yaml::{Diagnostic, Node, Result};

pub struct Tree<'a> {
    pub session: &'a Session,
    /// A parent comes before its children.
    pub branches: Vec<Branch>,
    pub(super) by_id: HashMap<ObjectId, usize>,
    /// Whether a resource in the folder applies that same folder, as Flux's `flux-system` does. The folder's objects
    /// are then that one's.
    pub applies_itself: bool,
    pub(super) sources: Sources<'a>,
    pub(super) catalog: Catalog,
    pub(super) warnings: Vec<Diagnostic>,
}

impl Tree<'_> {
    pub fn index_of(&self, id: &ObjectId) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Branch> {
        Some(&self.branches[self.index_of(id)?])
    }

    /// The branch that an object of the branch `holder` is.
    pub fn branch_of(&self, holder: usize, id: &ObjectId) -> Option<usize> {
        self.index_of(&self.branches[holder].placed(id))
    }

    /// A branch and those above it, up to the folder.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = &Branch> {
        std::iter::successors(self.branches.get(index), |branch| self.branches.get(branch.parent?))
    }

    pub fn children(&self, index: usize) -> impl Iterator<Item = usize> {
        (index..self.branches.len()).filter(move |child| self.branches[*child].parent == Some(index))
    }

    pub fn objects(&self, index: usize) -> &[Object] {
        let render = self.branches[index].render().filter(|_| index > 0 || !self.applies_itself);
        render.map_or(&[], |render| &render.objects)
    }

    /// Each with the index of its branch.
    pub fn all_objects(&self) -> impl Iterator<Item = (usize, &Object)> {
        (0..self.branches.len()).flat_map(|index| self.objects(index).iter().map(move |object| (index, object)))
    }

    /// The same without those for other clusters.
    pub fn local_objects(&self) -> impl Iterator<Item = (usize, &Object)> {
        self.all_objects().filter(|(index, _)| !self.branches[*index].is_remote())
    }

    /// A branch's spec can hold its parent's secrets, and a ConfigMap that it reads those of whoever renders that. Its
    /// own render does not know them as such.
    pub fn secrets(&self, index: usize) -> Secrets {
        let mut seen = HashSet::new();
        let mut pending = vec![index];
        let mut secrets = Vec::new();
        while let Some(next) = pending.pop() {
            let Some(branch) = self.branches.get(next).filter(|_| seen.insert(next)) else { continue };
            secrets.extend(branch.render().map(|render| render.secrets.clone()));
            let read = branch.release.iter().flat_map(|it| inputs::read_by(it, &branch.id.namespace).into_keys());
            pending.extend(read.filter_map(|id| self.catalog.producers.get(&id).copied()).chain(branch.parent));
        }
        Secrets::union(&secrets)
    }

    pub fn own_repository(&self) -> GitSource {
        self.sources.own_repository()
    }

    pub fn is_working_tree(&self, git: &GitSource) -> bool {
        self.sources.of_git(git).is_ok_and(|place| place.is_some_and(|place| place.shown == self.sources.top.shown))
    }

    /// The GitRepositories that are taken to be the checkout.
    pub fn assumed(&self) -> impl Iterator<Item = &ObjectId> {
        self.catalog.assumed.iter()
    }

    /// The ConfigMaps and Secrets that a branch reads, or what stands in for them.
    pub fn inputs(&self, index: usize) -> Vec<Node> {
        let branch = &self.branches[index];
        let beside = branch.release.as_ref().map(|release| Beside::of(self.session, &self.catalog, branch, release));
        beside.unwrap_or_default().objects
    }

    pub fn loader(&self, index: usize) -> Option<Loader> {
        let branch = &self.branches[index];
        Some(render::loader(self.session, &self.catalog, branch, branch.release.as_ref()?, self.inputs(index)))
    }

    /// For a release that is only charts, the text of all that it will read here. It needs no server.
    pub fn chart_inputs(&self, index: usize) -> Option<String> {
        let release = self.branches[index].release.as_ref()?;
        let files = inputs::files_of_charts(release)?;
        Some(inputs::settings(release, &self.inputs(index)) + &files)
    }

    /// Renders those of the charts that were put off for which `is_wanted` holds.
    pub fn render_charts(&mut self, is_wanted: impl Fn(usize) -> bool) {
        let is_due = |index: &usize| matches!(self.branches[*index].state, State::Chart) && is_wanted(*index);
        let due: Vec<_> = (0..self.branches.len()).filter(is_due).collect();
        if !self.session.request.skips_charts {
            self.render(&due, None);
        }
    }

    pub(super) fn render(&mut self, due: &[usize], other: Option<&Tree<'_>>) {
        // The base of a diff is rendered beside the working tree, and one bar is enough.
        let silent = OnProgress::default();
        let progress = if self.sources.is_base() { &silent } else { &self.session.request.options.on_progress };
        let _progress = progress.start(due.len());
        let results = parallel(due, |index| {
            let branch = &self.branches[*index];
            let other = other.and_then(|other| other.get(&branch.id)?.render());
            let render =
                branch.release.as_ref().map(|it| render::render(self.session, &self.catalog, branch, it, other));
            progress.send(Progress::RenderedOne);
            render
        });
        for (index, result) in due.iter().zip(results) {
            match result {
                Some(Ok(render)) => self.branches[*index].state = State::Rendered(render),
                Some(Err(error)) => self.fail(*index, error),
                None => {}
            }
        }
    }

    pub fn fail(&mut self, index: usize, mut error: Diagnostic) {
        let branch = &self.branches[index];
        branch.localize(&mut error);
        self.secrets(index).scrub(std::slice::from_mut(&mut error));
        if index > 0 {
            let message = format!("{}: {}", branch.id, branch.without_name(error.message()));
            error = error.with_message(message).at(&branch.document.origin);
        }
        self.branches[index].state = State::Failed(error);
    }

    pub fn failures(&self) -> impl Iterator<Item = &Diagnostic> {
        self.branches.iter().filter_map(|it| if let State::Failed(error) = &it.state { Some(error) } else { None })
    }

    /// Fails with all that could not be fetched or rendered, unless the request keeps going.
    pub fn check(&self) -> Result<()> {
        let goes_on = self.session.request.keeps_going && self.branches[0].render().is_some();
        if goes_on { Ok(()) } else { Diagnostic::all(self.failures().cloned()) }
    }

    /// The warnings of one branch.
    pub fn warnings_of(&self, index: usize) -> Vec<Diagnostic> {
        let mut warnings = match &self.branches[index].state {
            State::Rendered(_) if index == 0 && self.applies_itself => Vec::new(),
            State::Rendered(render) => render.warnings.clone(),
            State::Unsupported(error) => vec![error.clone().into_warning().context("left out")],
            _ => Vec::new(),
        };
        if self.session.purpose == Purpose::Review {
            warnings.extend(self.branches[index].notes.iter().filter(|note| convert::shapes_objects(note)).cloned());
        }
        if !warnings.is_empty() {
            self.secrets(index).scrub(&mut warnings);
        }
        warnings
    }

    pub fn partial<T>(&self, value: T) -> Partial<T> {
        self.partial_of(value, 0..self.branches.len())
    }

    /// With the warnings of only these branches.
    pub fn partial_of<T>(&self, value: T, branches: impl IntoIterator<Item = usize>) -> Partial<T> {
        let own = branches.into_iter().flat_map(|index| self.warnings_of(index));
        let warnings = distinct(self.warnings.iter().cloned().chain(own));
        Partial { value, warnings, failures: self.failures().cloned().collect() }
    }
}
