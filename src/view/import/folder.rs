//! The folder that an import writes: releases, their rights, and a root release that keeps it all applied.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::fate::Plan;
use super::release::own_account;
use super::summary::Handover;
use crate::api::{GitSource, TemplateRelease};
use crate::convert;
use crate::engine::Renderer;
use crate::files::{self, Files};
use crate::kustomize;
use crate::view::load::Asked;
use crate::view::rights::{Deployer, RBAC, service_account};
use crate::view::tree::{Branch, Session, State, Tree, is_placeholder_address, objects_read};
use crate::yaml::{Diagnostic, Result};

pub const ROOT_FILE: &str = "root.yaml";
/// Not the old tool's namespace, which goes when that is uninstalled.
const ROOT_NAMESPACE: &str = "trel-root";
const ROOT: &str = "root";

/// A release or a set to write.
pub struct Deployment {
    pub document: Value,
    /// The branches that it stands for.
    branches: Vec<usize>,
    /// For a set, one of its releases.
    release: TemplateRelease,
    set: Option<(String, BTreeSet<String>)>,
}

/// Where the folder will be in the repository. `Err` if that is outside, with its name.
pub type PathInCheckout = std::result::Result<String, String>;

pub fn path_in_checkout(session: &Session, out: &str) -> Result<PathInCheckout> {
    let absolute = std::path::absolute(out).map_err(|error| Diagnostic::error(format!("--write: {error}")))?;
    if absolute.read_dir().map_or(absolute.exists(), |mut entries| entries.next().is_some()) {
        return Err(
            Diagnostic::error(format!("--write: `{out}` is not an empty folder")).help("nothing is overwritten")
        );
    }
    let existing = absolute.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("/"));
    let rest = absolute.strip_prefix(existing).unwrap_or(&absolute).to_string_lossy();
    match session.in_checkout(existing).map(|folder| files::join(&folder, &rest)) {
        Some(path) if files::is_within(&path, &session.folder) => {
            let error =
                Diagnostic::error(format!("--write: `{out}` is inside the tree, so the old tool would apply it"));
            Err(error.help("name a folder beside it"))
        }
        Some(path) => Ok(Ok(path)),
        None => Ok(Err(files::name(&absolute.to_string_lossy()).to_owned())),
    }
}

/// The releases of one generator become a set where that gives the same objects.
pub fn deployments(tree: &Tree<'_>, plan: &Plan) -> Vec<Deployment> {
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
        if !matches!(branch.state, State::Generator) {
            continue;
        }
        let branches: Vec<_> = tree.children(index).collect();
        // A set reaches only the namespaces that exist, and it must be known that the releases make none.
        let makes_none = |child: &usize| {
            tree.branches[*child].render().is_some_and(|it| it.objects.iter().all(|it| it.id.kind != "Namespace"))
        };
        if !branches.iter().all(makes_none) {
            continue;
        }
        let releases: Option<Vec<_>> = branches.iter().map(|child| plan.release(*child).cloned()).collect();
        let Some((set, releases)) = releases.and_then(|all| Some((convert::as_set(&branch.id.name, &all)?, all)))
        else {
            continue;
        };
        let members: BTreeSet<_> = releases.iter().filter_map(|it| it.spec.target_namespace.clone()).collect();
        let release = set.release(members.first().map_or("", String::as_str));
        in_sets.extend(branches.iter().copied());
        deployments.push(Deployment { document: json!(set), branches, release, set: Some((set.name_any(), members)) });
    }
    deployments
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
        if deployment.release.spec.service_account() != account || has_own_account(tree, deployment) {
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
    let root = root(tree, plan, deployments, path);
    files.push((ROOT_FILE.to_owned(), root));
    files.extend(Handover::of(tree, plan).into_iter().map(|handover| (handover.file, handover.resources)));
    files
}

fn has_own_account(tree: &Tree<'_>, deployment: &Deployment) -> bool {
    deployment.branches.iter().any(|index| own_account(&tree.branches[*index]).is_some())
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
    for branch in deployment.branches.iter().map(|index| &tree.branches[*index]) {
        let render = branch.render()?;
        let all = render.objects.iter().chain(&render.occasional_hooks);
        objects.extend(all.filter(|object| !plan.removed.contains(&branch.placed(&object.id))));
        asked.read.extend(render.asked.read.difference(&render.asked.named).cloned());
        asked.looked_up.extend(render.asked.looked_up.iter().cloned());
    }
    // The release reads what its resource did not: variables that the parent put in, or optional values yet to come.
    let release = &deployment.release;
    asked.named.extend(objects_read(&release.spec, &[], &release.namespace().unwrap_or_default()).into_keys());
    Some(Deployer { release, set: deployment.set.clone(), objects, asked })
}

/// Releases and their rights need their namespaces first. Whichever release renders one goes on to own it.
fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": {"trel.dev/create": "if-missing"}}})
}

fn root(tree: &Tree<'_>, plan: &mut Plan, deployments: &[Deployment], path: PathInCheckout) -> Vec<Value> {
    let git = own_repository(tree, deployments);
    let mut warn = |message: String, advice: &str| plan.cautions.push((0, Diagnostic::warning(message).help(advice)));
    if let Some(name) = &git.secret_name {
        warn(format!("the root release needs the Secret {name}"), "copy it to the namespace trel-root");
    }
    if is_placeholder_address(&git.url) {
        warn(format!("the checkout has no remote, so the releases fetch {}", git.url), "put its address there");
    }
    let path = path.unwrap_or_else(|name| {
        warn(
            "the folder is outside the checkout".to_owned(),
            "move it to the checkout's root, where the root release looks for it",
        );
        name
    });
    if let Some(branch) = tree.branches.iter().find(|branch| would_apply(branch, &path)) {
        let advice = "move it and mend the path in root.yaml, or list it in .sourceignore";
        warn(format!("the folder is inside the path of {}, which would apply it too", branch.id), advice);
    }
    let account = convert::deployer(ROOT);
    let role = format!("trel:{ROOT_NAMESPACE}:{ROOT}");
    let manage = ["get", "create", "patch", "delete"];
    let delegate = ["get", "create", "patch", "delete", "bind", "escalate"];
    let mut rules = vec![
        json!({"apiGroups": ["trel.dev"], "resources": ["templatereleases", "templatereleasesets"], "verbs": manage}),
        json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": manage[..3]}),
        json!({"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": manage}),
        json!({"apiGroups": [RBAC], "resources": ["clusterrolebindings", "rolebindings"], "verbs": manage}),
        json!({"apiGroups": [RBAC], "resources": ["clusterroles", "roles"], "verbs": delegate}),
    ];
    rules.extend(
        git.secret_name.iter().map(
            |name| json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [name], "verbs": ["get"]}),
        ),
    );
    vec![
        namespace(ROOT_NAMESPACE),
        service_account(ROOT_NAMESPACE, &account),
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": role}, "rules": rules}),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": role},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": ROOT_NAMESPACE}],
        }),
        json!({
            "apiVersion": "trel.dev/v1alpha1",
            "kind": "TemplateRelease",
            "metadata": {"name": ROOT, "namespace": ROOT_NAMESPACE},
            "spec": {
                "serviceAccountName": account,
                "sources": [{"name": "app", "git": git, "path": path, "renderer": "Plain"}],
                // One release in trouble is not to hold up changes to the others.
                "health": {"wait": false},
                "deletionPolicy": "Orphan",
            },
        }),
    ]
}

/// The checkout as the tree's own resources fetch it.
fn own_repository(tree: &Tree<'_>, deployments: &[Deployment]) -> GitSource {
    let sources = deployments.iter().flat_map(|deployment| &deployment.release.spec.sources);
    let mut own = sources.filter_map(|source| source.git.as_deref()).filter(|git| tree.is_working_tree(git));
    own.next().cloned().unwrap_or_else(|| tree.own_repository())
}

/// Whether it takes all that it finds below a folder that holds `path`.
fn would_apply(branch: &Branch, path: &str) -> bool {
    let Some(release) = &branch.release else { return false };
    release.reviewed.spec().sources.iter().any(|source| {
        let Some(place) = release.local.get(&source.name) else { return false };
        let folder = source.path.as_deref().unwrap_or(".");
        let has = |name: &&str| place.files.locate(&files::join(folder, name)).is_ok_and(|found| found.is_some());
        matches!(source.renderer, Some(Renderer::Flux | Renderer::Plain))
            && files::is_within(path, &place.show(folder))
            && !kustomize::FILE_NAMES.iter().any(has)
    })
}
