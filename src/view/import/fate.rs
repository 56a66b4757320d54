//! Which of a tree's resources move to trel, and which stay with their tool.

use std::collections::HashSet;

use super::values;
use crate::api::TemplateRelease;
use crate::engine::PLACEHOLDER;
use crate::k8s::ObjectId;
use crate::view::load::Loaded;
use crate::view::tree::{Branch, State, Tree};
use crate::yaml::Diagnostic;

pub enum Fate {
    Release(Box<TemplateRelease>),
    /// It moves, and needs no release: all that it gave has releases of its own.
    Dissolved,
    /// With the reason.
    Stays(String),
    /// It is trel's already.
    Native,
}

pub struct Plan {
    /// One for each branch.
    pub fates: Vec<Fate>,
    /// The objects that no release will apply.
    pub removed: HashSet<ObjectId>,
    /// Each with the index of the branch that it is about.
    pub cautions: Vec<(usize, Diagnostic)>,
}

impl Plan {
    pub fn of(tree: &Tree<'_>) -> Self {
        let mut plan = Self { fates: Vec::new(), removed: HashSet::new(), cautions: Vec::new() };
        for index in 0..tree.branches.len() {
            let fate = plan.decide(tree, index);
            plan.fates.push(fate);
        }
        plan
    }

    fn decide(&mut self, tree: &Tree<'_>, index: usize) -> Fate {
        let branch = &tree.branches[index];
        if !branch.is_foreign() {
            return Fate::Native;
        }
        if index == 0 && tree.applies_itself {
            return Fate::Dissolved;
        }
        if let Some(parent) = branch.parent.filter(|parent| !self.moves(*parent)) {
            return Fate::Stays(format!("{} applies it", tree.branches[parent].id));
        }
        let Some(release) = &branch.release else { return self.without_release(branch, index) };
        let (Loaded::Release(written), None) = (&release.written, &release.stays) else {
            return Fate::Stays(release.stays.clone().unwrap_or_default());
        };
        let mut written = written.clone();
        let cautions = match values::keep_sources(tree, index, &mut written) {
            Ok(cautions) => cautions,
            Err(reason) => return Fate::Stays(reason),
        };
        if serde_json::json!(written.spec).to_string().contains(PLACEHOLDER) {
            return Fate::Stays("its spec holds a secret, which has no place in a release".to_owned());
        }
        self.cautions.extend(cautions.into_iter().map(|caution| (index, caution)));
        Fate::Release(written)
    }

    fn without_release(&mut self, branch: &Branch, index: usize) -> Fate {
        let (State::Unsupported(error) | State::Failed(error)) = &branch.state else {
            let caution =
                Diagnostic::warning("its releases are those that it generates today, and no new one will come");
            self.cautions.push((index, caution));
            return Fate::Dissolved;
        };
        Fate::Stays(branch.without_name(error.message()).to_owned())
    }

    pub fn moves(&self, index: usize) -> bool {
        matches!(self.fates[index], Fate::Release(_) | Fate::Dissolved)
    }

    pub fn release(&self, index: usize) -> Option<&TemplateRelease> {
        if let Fate::Release(release) = &self.fates[index] { Some(release) } else { None }
    }

    pub fn release_mut(&mut self, index: usize) -> Option<&mut TemplateRelease> {
        if let Fate::Release(release) = &mut self.fates[index] { Some(release) } else { None }
    }
}
