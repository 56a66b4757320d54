//! Keeps the order of a tree among releases that are flat.
//!
//! A resource came to be only after its parent's dependencies were ready, and a parent that waited was ready only after
//! its children were. So a release depends on what its parents did, and on the children of what it names.

use kube::ResourceExt;

use super::fate::{Fate, Plan};
use crate::api::Dependency;
use crate::convert::flux::{Awaited, awaited};
use crate::k8s::ObjectId;
use crate::view::tree::{Branch, Tree};
use crate::yaml::Diagnostic;

const MAX_DEPENDENCIES: usize = 64;

#[derive(Clone, PartialEq)]
enum Need {
    Branch(usize),
    /// With its `apiVersion`.
    Object(ObjectId, String),
}

pub fn rewire(tree: &Tree<'_>, plan: &mut Plan) {
    // What the user wrote comes first, and what follows from the nesting must fit in.
    let written = |branch: &Branch| -> Vec<_> { branch.needs().iter().filter_map(|id| tree.index_of(id)).collect() };
    let written: Vec<_> = tree.branches.iter().map(written).collect();
    let mut accepted = written.clone();
    for (index, written) in written.iter().enumerate() {
        if plan.release(index).is_none() {
            continue;
        }
        let home = &tree.branches[index].id.namespace;
        let mut search = Search { tree, plan, found: Vec::new(), visited: Vec::new(), unknown: Vec::new() };
        search.before(index);
        let Search { mut found, unknown, .. } = search;
        let is_written = |need: &Need| matches!(need, Need::Branch(other) if written.contains(other));
        let is_elsewhere = |need: &Need| dependency(tree, plan, need, home).namespace.is_some();
        let is_tenant = plan.kept_accounts.contains(&index);
        // A release looks for an object in the cluster that it deploys to.
        let is_remote = tree.branches[index].is_remote();
        let out_of_sight: Vec<_> = found.extract_if(.., |need| is_remote && matches!(need, Need::Object(..))).collect();
        found.retain(|need| match need {
            Need::Branch(other) if plan.release(*other).is_some_and(|it| it.spec.suspend) => false,
            _ if is_written(need) => true,
            // A tenant may not read what its parents waited for.
            _ if is_tenant && is_elsewhere(need) && tree.branches[index].needs().is_empty() => false,
            Need::Branch(other) => !leads_to(&accepted, *other, index),
            Need::Object(..) => true,
        });
        let reads_elsewhere = is_tenant && found.iter().any(is_elsewhere);
        let mut warn = |message: String| plan.cautions.push((index, Diagnostic::warning(message)));
        if reads_elsewhere {
            warn("its ServiceAccount needs the right to get what it depends on in other namespaces".to_owned());
        }
        for need in out_of_sight {
            if let Need::Object(id, _) = need {
                warn(format!("it deploys to another cluster, and no longer waits for {id} in this one"));
            }
        }
        for id in unknown.into_iter().filter(|_| !is_remote) {
            warn(format!("it depends on {id}, which is not in the tree, and goes on waiting for that object"));
        }
        if found.len() > MAX_DEPENDENCIES {
            warn(format!("it waited for {} others, and a release waits for only {MAX_DEPENDENCIES}", found.len()));
            found.truncate(MAX_DEPENDENCIES);
        }
        let dependencies = found.iter().map(|need| dependency(tree, plan, need, home)).collect();
        if let Some(release) = plan.release_mut(index) {
            release.spec.depends_on = dependencies;
        }
        accepted[index]
            .extend(found.iter().filter_map(|it| if let Need::Branch(other) = it { Some(*other) } else { None }));
    }
}

/// Releases that wait for each other would never start.
fn leads_to(dependencies: &[Vec<usize>], start: usize, goal: usize) -> bool {
    let mut is_visited = vec![false; dependencies.len()];
    let mut pending = vec![start];
    while let Some(next) = pending.pop() {
        if !std::mem::replace(&mut is_visited[next], true) {
            pending.extend(&dependencies[next]);
        }
    }
    is_visited[goal]
}

fn dependency(tree: &Tree<'_>, plan: &Plan, need: &Need, home: &str) -> Dependency {
    let elsewhere = |id: &ObjectId| Some(id.namespace.to_string()).filter(|it| it != home && !it.is_empty());
    match need {
        Need::Branch(index) => {
            let name = plan.release(*index).map(ResourceExt::name_any).unwrap_or_default();
            Dependency { name, namespace: elsewhere(&tree.branches[*index].id), ..Dependency::default() }
        }
        Need::Object(id, api_version) => Dependency {
            api_version: Some(api_version.clone()),
            kind: Some(id.kind.to_string()),
            name: id.name.to_string(),
            namespace: elsewhere(id),
        },
    }
}

struct Search<'a> {
    tree: &'a Tree<'a>,
    plan: &'a Plan,
    found: Vec<Need>,
    visited: Vec<usize>,
    unknown: Vec<ObjectId>,
}

impl Search<'_> {
    fn add(&mut self, need: Need) {
        if !self.found.contains(&need) {
            self.found.push(need);
        }
    }

    /// What had to be ready before this branch was applied.
    fn before(&mut self, index: usize) {
        for branch in self.tree.lineage(index) {
            for id in branch.needs() {
                match self.tree.index_of(&id) {
                    Some(needed) => self.ready(needed),
                    None => {
                        self.unknown.push(id.clone());
                        self.add(Need::Object(id, api_version(branch)));
                    }
                }
            }
        }
    }

    /// What it meant that this branch was ready.
    fn ready(&mut self, index: usize) {
        if self.visited.contains(&index) {
            return;
        }
        self.visited.push(index);
        let branch = &self.tree.branches[index];
        let children: Vec<_> = self.tree.children(index).collect();
        match &self.plan.fates[index] {
            Fate::Stays(_) | Fate::Native => return self.add(Need::Object(branch.id.clone(), api_version(branch))),
            Fate::Release(_) => self.add(Need::Branch(index)),
            // It only wrapped its child, which has taken its place.
            Fate::Dissolved if children.len() == 1 => self.ready(children[0]),
            Fate::Dissolved => self.before(index),
        }
        // Its own release waits for what it checked there.
        if branch.is_remote() {
            return;
        }
        let Awaited::Only(checks) = awaited(&branch.document) else {
            return children.into_iter().for_each(|child| self.ready(child));
        };
        for (id, api_version) in checks {
            let in_namespace = branch.placed(&id);
            let is_own = || self.tree.objects(index).iter().any(|object| object.id == id || object.id == in_namespace);
            match self.tree.index_of(&in_namespace) {
                Some(other) => self.ready(other),
                None if is_own() => {}
                None => self.add(Need::Object(id, api_version)),
            }
        }
    }
}

fn api_version(branch: &Branch) -> String {
    branch.document.str_at(&["apiVersion"]).unwrap_or_default().to_owned()
}
