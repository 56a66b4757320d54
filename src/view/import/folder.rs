//! The folder that an import writes: releases, their rights, and a root release that keeps it all applied.

use std::collections::{BTreeSet, HashMap};

use kube::ResourceExt;
use serde_json::{Value, json};

use super::fate::Plan;
use super::root::{PathInCheckout, ROOT_FILE, namespace, root};
use super::summary::Handover;
use crate::api::TemplateRelease;
use crate::api::set::Place;
use crate::convert;
use crate::view::load::Asked;
use crate::view::rights::{Deployer, service_account};
use crate::view::tree::{State, Tree, objects_read};
use crate::yaml::Diagnostic;

/// A release or a set to write.
pub struct Deployment {
    pub document: Value,
    /// The branches that it stands for.
    branches: Vec<usize>,
    /// For a set, one of its releases.
    release: TemplateRelease,
    set: Option<(String, BTreeSet<String>)>,
}

/// The releases of one generator become a set where that gives the same objects.
pub fn deployments(tree: &Tree<'_>, plan: &mut Plan) -> Vec<Deployment> {
    let mut deployments = Vec::new();
    let mut in_sets = BTreeSet::new();
    for (index, branch) in tree.branches.iter().enumerate() {
        if let Some(release) = plan.release(index).filter(|_| !in_sets.contains(&index)) {
            deployments.push(Deployment {
                document: json!(release),
                branches: vec![index],
                release: release.clone(),
                set: None,
            });
        }
        if !matches!(branch.state, State::Generator) || !plan.moves(index) {
            continue;
        }
        let set = as_set(tree, plan, index);
        if set.as_ref().is_none_or(|set| set.release.spec.cluster.is_none()) {
            let caution = "its releases are those that it generates today, and no new one will come";
            plan.cautions.push((index, Diagnostic::warning(caution)));
        }
        in_sets.extend(set.iter().flat_map(|set| set.branches.iter().copied()));
        deployments.extend(set);
    }
    deployments
}

fn as_set(tree: &Tree<'_>, plan: &Plan, generator: usize) -> Option<Deployment> {
    let branch = &tree.branches[generator];
    // It would share its ServiceAccount with a release of its name.
    let is_namesake = |it: &TemplateRelease| {
        it.name_any() == branch.id.name && it.namespace().as_deref() == Some(&branch.id.namespace)
    };
    if (0..tree.branches.len()).filter_map(|it| plan.release(it)).any(is_namesake) {
        return None;
    }
    let branches: Vec<_> = tree.children(generator).collect();
    let releases: Vec<_> = branches.iter().map(|child| plan.release(*child).cloned()).collect::<Option<_>>()?;
    // A set reaches only the namespaces that exist, and it must be known that the releases make none.
    let makes_none = |child: &usize| {
        tree.branches[*child].render().is_some_and(|it| it.objects.iter().all(|it| it.id.kind != "Namespace"))
    };
    let of_namespaces = || convert::as_set(&branch.id.name, &releases).filter(|_| branches.iter().all(makes_none));
    let set = convert::as_fleet(&branch.document, &releases).or_else(of_namespaces)?;
    let members: BTreeSet<_> = releases.iter().filter_map(|it| it.spec.target_namespace.clone()).collect();
    let release = set.release(&Place::of(releases.first()?));
    Some(Deployment { document: json!(set), branches, release, set: Some((set.name_any(), members)) })
}

pub fn files(
    tree: &Tree<'_>,
    plan: &mut Plan,
    deployments: &[Deployment],
    path: PathInCheckout,
) -> Vec<(String, Vec<Value>)> {
    let plurals = plurals(tree);
    let mut files = Vec::new();
    let mut namespaces = BTreeSet::new();
    for deployment in deployments {
        let home = deployment.release.namespace().unwrap_or_default();
        let name = deployment.document["metadata"]["name"].as_str().unwrap_or_default();
        let file = format!("{home}/{name}{}.yaml", if deployment.set.is_some() { ".set" } else { "" });
        files.push((format!("releases/{file}"), vec![deployment.document.clone()]));
        namespaces.insert(home.clone());
        let account = convert::deployer(name);
        if deployment.release.spec.service_account() != account
            || deployment.branches.iter().any(|it| plan.kept_accounts.contains(it))
        {
            continue;
        }
        match deployer(tree, plan, deployment) {
            Some(deployer) => {
                let rights =
                    deployer.rights(false, &|id| plurals.get(&(id.group.to_string(), id.kind.to_string())).cloned());
                namespaces.extend(rights.namespaces);
                files.push((format!("rights/{file}"), rights.objects));
            }
            None => {
                let caution = Diagnostic::warning("it was not rendered, so its ServiceAccount has no rights yet");
                plan.cautions.push((
                    deployment.branches[0],
                    caution.help("add what `trel rbac` prints for its release to rights/"),
                ));
                files.push((format!("rights/{file}"), vec![service_account(&home, &account)]));
            }
        }
    }
    if !namespaces.is_empty() {
        files.push(("namespaces.yaml".to_owned(), namespaces.iter().map(|name| namespace(name)).collect()));
    }
    let root = root(tree, plan, path);
    files.push((ROOT_FILE.to_owned(), root));
    files.extend(Handover::of(tree, plan).into_iter().map(|handover| (handover.file, handover.resources)));
    files
}

/// By group and kind, from all the definitions in the tree.
fn plurals(tree: &Tree<'_>) -> HashMap<(String, String), String> {
    let definitions = tree.all_objects().filter(|(_, object)| object.id.kind == "CustomResourceDefinition");
    let read = |json: &str| {
        let spec = json.parse::<Value>().ok()?["spec"].take();
        let [group, kind, plural] =
            [&spec["group"], &spec["names"]["kind"], &spec["names"]["plural"]].map(Value::as_str);
        Some(((group?.to_owned(), kind?.to_owned()), plural?.to_owned()))
    };
    definitions.filter_map(|(_, object)| read(&object.json)).collect()
}

/// `None` if it has not been rendered.
fn deployer<'a>(tree: &'a Tree<'_>, plan: &Plan, deployment: &'a Deployment) -> Option<Deployer<'a>> {
    let mut objects = Vec::new();
    let mut asked = Asked::default();
    let release = &deployment.release;
    // What goes to another cluster is applied with the rights of its login.
    let at_home = deployment.branches.iter().filter(|_| release.spec.cluster.is_none());
    for branch in at_home.map(|index| &tree.branches[*index]) {
        let render = branch.render()?;
        let all = render.objects.iter().chain(&render.occasional_hooks);
        objects.extend(all.filter(|object| !plan.removed.contains(&branch.placed(&object.id))));
        asked.read.extend(render.asked.read.difference(&render.asked.named).cloned());
        asked.looked_up.extend(render.asked.looked_up.iter().cloned());
    }
    // The release reads what its resource did not: variables that the parent put in, or optional values yet to come.
    asked.named.extend(objects_read(&release.spec, &[], &release.namespace().unwrap_or_default()).into_keys());
    Some(Deployer { release, set: deployment.set.clone(), objects, asked })
}
