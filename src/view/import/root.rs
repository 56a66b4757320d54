//! The root release, which keeps an import's folder applied, and where that folder is.

use std::path::Path;

use serde_json::{Value, json};

use super::fate::Plan;
use crate::api::{GitSource, Verify};
use crate::engine::Renderer;
use crate::files::{self, Files};
use crate::k8s::{CREATE, IF_MISSING};
use crate::view::rights::{RBAC, service_account};
use crate::view::tree::{Branch, Session, Tree, is_placeholder_address};
use crate::yaml::{Diagnostic, Result};
use crate::{convert, kustomize};

pub const ROOT_FILE: &str = "root.yaml";
/// Not the old tool's namespace, which goes when that is uninstalled.
const ROOT_NAMESPACE: &str = "trel-root";
const ROOT: &str = "root";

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

/// Releases and their rights need their namespaces first. Whichever release renders one goes on to own it.
pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": {CREATE: IF_MISSING}}})
}

pub fn root(tree: &Tree<'_>, plan: &mut Plan, path: PathInCheckout) -> Vec<Value> {
    let (git, verify) = own_source(tree);
    let secrets: Vec<_> = git.secret_name.iter().chain(verify.as_ref().map(|it| &it.secret_name)).collect();
    let mut warn = |message: String, advice: &str| plan.cautions.push((0, Diagnostic::warning(message).help(advice)));
    for name in &secrets {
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
    let source = json!({"name": "app", "git": git, "verify": verify, "path": path, "renderer": "Plain"});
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
        secrets.iter().map(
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
                "sources": [convert::without_blanks(source)],
                // One release in trouble is not to hold up changes to the others.
                "health": {"wait": false},
                "deletionPolicy": "Orphan",
            },
        }),
    ]
}

/// The checkout as the tree's own resources fetch and verify it, on the branch that holds the tree.
fn own_source(tree: &Tree<'_>) -> (GitSource, Option<Box<Verify>>) {
    let default = tree.own_repository();
    let specs = tree.branches.iter().enumerate().skip(1).filter_map(|(index, branch)| Some((index, branch.spec()?)));
    for (index, spec) in specs {
        for (source, git) in spec.sources.iter().filter_map(|source| Some((source, source.git.as_deref()?))) {
            let branch = git.branch.as_ref().or(git.reference.as_ref());
            let is_fixed = git.tag.is_some() || git.semver.is_some() || git.commit.is_some();
            let is_default = !is_fixed && branch.is_none_or(|branch| Some(branch) == default.branch.as_ref());
            if (tree.applies_itself && index == 1) || (is_default && tree.is_working_tree(git)) {
                return (git.clone(), source.verify.clone());
            }
        }
    }
    (default, None)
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
