//! Finds a tree's branches: it renders what it can, looks for resources among the objects, and goes on with those.
//!
//! A resource may need a source or a ConfigMap that any other renders. So it waits for as long as others make
//! progress, and only then does without. If what it lacked turns up after all, the tree is walked again.

use std::collections::HashMap;

use super::branch::{Branch, FOLDER, Release, State, Written};
use super::catalog::Catalog;
use super::inputs;
use super::parallel::parallel;
use super::prepare::{self, Outcome, Prepared};
use super::request::{Purpose, Session};
use super::sources::Sources;
use super::walked::Tree;
use crate::convert::flux::{GENERATOR_GROUP, SOURCE_GROUP};
use crate::convert::group_and_kind;
use crate::engine::Renderer;
use crate::files::{self, Files};
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Node, Origin, Result};

const MAX_BRANCHES: usize = 20_000;
/// Each further walk resolves one more link in a chain of config that is made from config.
const MAX_WALKS: usize = 4;
const MAX_DEPTH: usize = 32;

/// Walks the working tree, or the commit `base`. What `other` has rendered from the same inputs is not rendered again.
pub fn walk<'a>(session: &'a Session, base: Option<&str>, other: Option<&Tree<'_>>) -> Result<Tree<'a>> {
    let mut tree = walk_once(session, base, other, &[])?;
    let mut known = Vec::new();
    for _ in 1..MAX_WALKS {
        let latecomers = tree.latecomers();
        if latecomers.is_empty() {
            break;
        }
        known.extend(latecomers);
        tree = walk_once(session, base, Some(&tree), &known)?;
    }
    Ok(tree)
}

fn walk_once<'a>(
    session: &'a Session,
    base: Option<&str>,
    other: Option<&Tree<'_>>,
    known: &[(ObjectId, Node)],
) -> Result<Tree<'a>> {
    let sources = Sources::new(session, base)?;
    let namespace = session.request.options.namespace.as_deref().unwrap_or("default");
    let id = ObjectId::new("", FOLDER, namespace, &session.folder);
    let mut folder = Branch::new(id.clone(), None, Node::default());
    let mut catalog = Catalog::default();
    for document in &session.given {
        catalog.add_given(document, namespace);
    }
    for (id, document) in known {
        catalog.add(id.clone(), document.clone());
    }
    // A base may not have the folder yet.
    if sources.top.files.locate(&session.folder)?.is_some() {
        folder.release = Some(prepare::of_folder(session, &sources, namespace)?);
    } else {
        folder.state = State::Generator;
    }
    let by_id = HashMap::from([(id, 0)]);
    let mut tree =
        Tree { session, branches: vec![folder], by_id, applies_itself: false, sources, catalog, warnings: Vec::new() };
    tree.grow(&[0], other)?;
    tree.unhide_folder(other)?;
    tree.follow_own_resource(other)?;
    while tree.advance(other)? {}
    Ok(tree)
}

/// The working tree with its charts.
pub fn walk_whole(session: &Session) -> Result<Tree<'_>> {
    let mut tree = walk(session, None, None)?;
    tree.check()?;
    tree.render_charts(|_| true);
    tree.check().map(|()| tree)
}

impl Tree<'_> {
    fn in_state(&self, is_it: impl Fn(&State) -> bool) -> Vec<usize> {
        (0..self.branches.len()).filter(|index| is_it(&self.branches[*index].state)).collect()
    }

    /// Takes one step, the least presuming that there is. False if all is done.
    fn advance(&mut self, other: Option<&Tree<'_>>) -> Result<bool> {
        let unconverted = self.in_state(|state| matches!(state, State::Unconverted));
        let is_due = |index: &usize| {
            let branch = &self.branches[*index];
            !prepare::is_generator(&branch.id) && self.lacks(&branch.asked).next().is_none()
        };
        let due: Vec<_> = unconverted.iter().copied().filter(is_due).collect();
        if !due.is_empty() {
            return self.convert(&due, false).map(|()| true);
        }
        let waiting = self.in_state(|state| matches!(state, State::Waiting));
        let ready: Vec<_> = waiting.iter().copied().filter(|index| self.has_inputs(*index)).collect();
        if !ready.is_empty() {
            return self.grow(&ready, other).map(|()| true);
        }
        let lacked = unconverted.iter().flat_map(|index| self.lacks(&self.branches[*index].asked));
        let repository = lacked.filter(|id| id.kind == "GitRepository").min_by_key(|id| id.name != "flux-system");
        // Any other one may yet come from a release that is waiting.
        if let Some(id) = repository.filter(|id| id.name == "flux-system" || waiting.is_empty()).cloned() {
            self.catalog.assume(&id, self.sources.own_repository());
            return Ok(true);
        }
        if !waiting.is_empty() {
            let first = self.least_dependent(&waiting);
            return self.grow(&first, other).map(|()| true);
        }
        // These lead on more often than charts do, and may bring the charts' repositories.
        let (charts, others): (Vec<_>, Vec<_>) =
            unconverted.iter().partition(|it| self.branches[**it].id.kind == "HelmRelease");
        let last = if others.is_empty() { charts } else { others };
        self.convert(&last, true).map(|()| !last.is_empty())
    }

    /// Those of the objects that have not been met.
    fn lacks<'a>(&'a self, asked: &'a [ObjectId]) -> impl Iterator<Item = &'a ObjectId> {
        let is_generated = |id: &ObjectId| {
            let mut generators = self.catalog.of_kind(GENERATOR_GROUP, "ArtifactGenerator");
            generators.any(|(_, generator)| {
                let artifacts = generator.at(&["spec", "artifacts"]).map_or(&[][..], |all| all.items());
                artifacts.iter().any(|artifact| artifact.str_at(&["name"]) == Some(&id.name))
            })
        };
        asked.iter().filter(move |id| {
            let is_given =
                id.group == SOURCE_GROUP && id.kind != "GitRepository" && self.sources.given(&id.name).is_some();
            self.catalog.get(id).is_none() && !is_given && !(id.kind == "ExternalArtifact" && is_generated(id))
        })
    }

    fn has_inputs(&self, index: usize) -> bool {
        let branch = &self.branches[index];
        let read = branch.release.iter().flat_map(|it| inputs::read_by(it, &branch.id.namespace));
        read.into_iter().all(|(id, _)| self.catalog.get(&id).is_some())
    }

    /// Those that depend on none of the others, or else all.
    fn least_dependent(&self, waiting: &[usize]) -> Vec<usize> {
        let is_waiting = |name: &str| waiting.iter().any(|index| self.branches[*index].id.name == name);
        let is_free = |index: &usize| {
            self.branches[*index].spec().is_none_or(|spec| !spec.depends_on.iter().any(|it| is_waiting(&it.name)))
        };
        let free: Vec<_> = waiting.iter().copied().filter(is_free).collect();
        if free.is_empty() { waiting.to_vec() } else { free }
    }

    /// Unless it is the last try, a resource that lacks something stays as it is.
    fn convert(&mut self, due: &[usize], is_last_try: bool) -> Result<()> {
        let all =
            parallel(due, |index| prepare::prepare(self.session, &self.sources, &self.catalog, &self.branches[*index]));
        for (index, Prepared { outcome, notes, asked }) in due.iter().copied().zip(all) {
            let is_complete = is_last_try || self.lacks(&asked).next().is_none();
            self.branches[index].asked = asked;
            if !is_complete {
                continue;
            }
            self.branches[index].notes = notes;
            match outcome {
                Ok(Outcome::Release(release)) => self.settle(index, *release),
                Ok(Outcome::Generated(documents)) => {
                    self.branches[index].state = State::Generator;
                    for document in documents {
                        let (group, kind) = group_and_kind(&document);
                        let text = |field| document.str_at(&["metadata", field]).unwrap_or_default();
                        let id = ObjectId::new(group, kind, text("namespace"), text("name"));
                        self.add(Branch::new(id, Some(index), document))?;
                    }
                }
                Ok(Outcome::Unsupported(error)) => self.branches[index].state = State::Unsupported(error),
                Err(error) => self.fail(index, error),
            }
        }
        Ok(())
    }

    fn settle(&mut self, index: usize, release: Release) {
        let is_skipped = self.session.request.skips_charts && release.local.is_empty();
        self.branches[index].release = Some(release);
        let is_leaf = self.chart_inputs(index).is_some_and(|text| is_skipped || !inputs::may_lead_on(&text));
        self.branches[index].state = if is_leaf { State::Chart } else { State::Waiting };
    }

    /// Renders these branches, and adds the resources among their objects.
    fn grow(&mut self, due: &[usize], other: Option<&Tree<'_>>) -> Result<()> {
        self.render(due, other);
        due.iter().try_for_each(|index| self.take_objects(*index))
    }

    fn take_objects(&mut self, index: usize) -> Result<()> {
        let branch = &self.branches[index];
        let Some(render) = branch.render().cloned() else { return Ok(()) };
        // That cluster's sources and config can have the same names as this one's.
        if branch.is_remote() {
            if render.objects.iter().any(|object| prepare::leads_on(&object.id)) {
                let warning = format!("the resources that {} applies to another cluster are not followed", branch.id);
                self.warnings.push(Diagnostic::warning(warning).help("their folder is a tree of its own"));
            }
            return Ok(());
        }
        let unsubstituted: HashMap<_, _> = render.unsubstituted.iter().map(|(id, json)| (id, json)).collect();
        let mut written = Written::default();
        for object in &render.objects {
            self.catalog.learn(object);
            if object.id.kind == "ResourceSet" && object.id.group == "fluxcd.controlplane.io" {
                self.warnings.push(Diagnostic::warning(format!("what {} generates is left out", object.id)));
            }
            let leads_on = prepare::leads_on(&object.id);
            if !leads_on && !Catalog::keeps(&object.id) {
                continue;
            }
            let parent = &self.branches[index];
            // Only an import's warnings point at fields.
            let needs_lines = self.session.purpose == Purpose::Import && !object.id.group.is_empty();
            let mut document = parent.document_of(object, needs_lines.then_some(&mut written))?;
            let id = parent.placed(&object.id);
            if id != object.id {
                let nowhere = Origin::default();
                document.entry("metadata", &nowhere).entry("namespace", &nowhere).value = id.namespace.clone().into();
            }
            self.catalog.add(id.clone(), document.clone());
            self.catalog.producers.insert(id.clone(), index);
            if leads_on {
                let before = unsubstituted.get(&object.id).map(|json| Node::parse_json(json, &document.origin));
                self.add(Branch { unsubstituted: before.transpose()?, ..Branch::new(id, Some(index), document) })?;
            }
        }
        Ok(())
    }

    /// The ConfigMaps and Secrets that turned up only after a branch had done without them.
    fn latecomers(&self) -> Vec<(ObjectId, Node)> {
        let absent = self.branches.iter().filter_map(Branch::render).flat_map(|render| &render.absent);
        absent.filter_map(|id| Some((id.clone(), self.catalog.get(id)?.clone()))).collect()
    }

    fn add(&mut self, branch: Branch) -> Result<()> {
        if let Some(first) = self.index_of(&branch.id) {
            let is_own_ancestor = self.lineage(branch.parent.unwrap_or(0)).any(|above| above.id == branch.id);
            let first = &self.branches[first].document;
            if !is_own_ancestor && first.get("spec") != branch.document.get("spec") {
                let warning = Diagnostic::warning(format!("{} is defined twice, and only the first counts", branch.id));
                self.warnings.push(warning.at(&branch.document.origin).related(&first.origin, "the first"));
            }
            return Ok(());
        }
        if self.branches.len() > MAX_BRANCHES || self.lineage(branch.parent.unwrap_or(0)).count() > MAX_DEPTH {
            let limit = format!("the limit of {MAX_BRANCHES} resources or {MAX_DEPTH} levels");
            return Err(Diagnostic::error(format!("with {}, the tree is past {limit}", branch.id)));
        }
        self.by_id.insert(branch.id.clone(), self.branches.len());
        self.branches.push(branch);
        Ok(())
    }

    /// A `.sourceignore` that lists what Flux may see hides a folder of releases, which is not for Flux.
    fn unhide_folder(&mut self, other: Option<&Tree<'_>>) -> Result<()> {
        let folder = &mut self.branches[0];
        let is_hidden = matches!(&folder.state, State::Failed(error) if error.message().contains("the path `"));
        let Some(release) = folder.release.as_mut().filter(|_| is_hidden) else { return Ok(()) };
        release.reviewed.spec_mut().sources[0].ignore = vec![format!("!/{}", self.session.folder)];
        self.grow(&[0], other)
    }

    /// If one of the folder's resources applies that same folder, its patches and variables count for the others.
    fn follow_own_resource(&mut self, other: Option<&Tree<'_>>) -> Result<()> {
        let Some(index) = (1..self.branches.len()).find(|index| self.applies_the_folder(*index)) else { return Ok(()) };
        let own = self.branches.swap_remove(index);
        self.branches.truncate(1);
        self.catalog.producers.clear();
        self.by_id.retain(|_, index| *index == 0);
        self.add(own)?;
        self.applies_itself = true;
        self.convert(&[1], true)?;
        self.grow(&[1], other)
    }

    fn applies_the_folder(&mut self, index: usize) -> bool {
        let folder = &self.session.folder;
        let is_folder = |path: &str| files::join(".", path.trim_start_matches('/')) == *folder;
        let spec = self.branches[index].document.get("spec").cloned().unwrap_or_default();
        let sources =
            spec.get("sources").map_or(&[][..], |all| all.items()).iter().chain(spec.get("source")).chain([&spec]);
        if !sources.into_iter().any(|holder| is_folder(holder.str_at(&["path"]).unwrap_or("."))) {
            return false;
        }
        let attempt = |tree: &Self| prepare::prepare(tree.session, &tree.sources, &tree.catalog, &tree.branches[index]);
        let mut prepared = attempt(self);
        let repository = self.lacks(&prepared.asked).find(|id| id.kind == "GitRepository").cloned();
        if let Some(id) = repository {
            self.catalog.assume(&id, self.sources.own_repository());
            prepared = attempt(self);
        }
        let Ok(Outcome::Release(release)) = prepared.outcome else { return false };
        release.reviewed.spec().sources.iter().any(|source| {
            let path = source.path.as_deref().unwrap_or(".");
            let renders = source.renderer != Some(Renderer::None);
            renders && release.local.get(&source.name).is_some_and(|place| place.show(path) == *folder)
        })
    }
}
