//! Which of a tree's resources move to trel, and which stay with their tool.

use std::collections::HashSet;

use super::account::Accounts;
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
    pub accounts: Accounts,
    /// The branches whose ServiceAccounts are not the import's to give rights to.
    pub kept_accounts: HashSet<usize>,
    /// Each with the index of the branch that it is about.
    pub cautions: Vec<(usize, Diagnostic)>,
}

impl Plan {
    pub fn of(tree: &Tree<'_>) -> Self {
        let mut plan = Self {
            fates: Vec::new(),
            removed: HashSet::new(),
            accounts: Accounts::of(tree),
            kept_accounts: HashSet::new(),
            cautions: Vec::new(),
        };
        for index in 0..tree.branches.len() {
            let fate = plan.decide(tree, index);
            plan.fates.push(fate);
        }
        for index in 0..tree.branches.len() {
            plan.check_generator(tree, index);
            plan.check_dependencies(tree, index);
        }
        plan
    }

    /// It can stay only if nothing that it generates moves, since it would bring that back.
    fn check_generator(&mut self, tree: &Tree<'_>, index: usize) {
        if !matches!(tree.branches[index].state, State::Generator) || !self.moves(index) {
            return;
        }
        let (moving, staying): (Vec<_>, Vec<_>) = tree.children(index).partition(|child| self.moves(*child));
        if moving.is_empty() {
            self.fates[index] = Fate::Stays("nothing that it generates moves".to_owned());
            return;
        }
        for child in staying {
            let caution = Diagnostic::warning("it stays, and the set that has generated it goes");
            self.cautions.push((child, caution.help("write it down in git")));
        }
    }

    fn check_dependencies(&mut self, tree: &Tree<'_>, index: usize) {
        if !matches!(self.fates[index], Fate::Stays(_)) {
            return;
        }
        for id in tree.branches[index].needs() {
            if tree.index_of(&id).is_some_and(|needed| self.moves(needed)) {
                let caution = Diagnostic::warning(format!("it stays, and would wait for ever for {id}, which moves"));
                self.cautions.push((index, caution.help("take that out of its dependsOn")));
            }
        }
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
        // The root release would create it where the tenant may not be able to.
        if let Some(tenant) =
            self.accounts.tenant_above(tree, index).filter(|it| it.id.namespace != branch.id.namespace)
        {
            return Fate::Stays(format!("it is outside the namespace of {}, whose rights are limited", tenant.id));
        }
        let Some(release) = &branch.release else { return without_release(branch) };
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

fn without_release(branch: &Branch) -> Fate {
    match &branch.state {
        State::Unsupported(error) | State::Failed(error) => {
            Fate::Stays(branch.without_name(error.message()).to_owned())
        }
        _ => Fate::Dissolved,
    }
}
