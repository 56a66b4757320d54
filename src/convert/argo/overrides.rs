//! The files `.argocd-source.yaml` and `.argocd-source-NAME.yaml`, which patch the source whose folder they are in.

use serde_json::json;

use super::location::Location;
use super::nodes;
use crate::convert::{Remainder, Tree};
use crate::files;
use crate::yaml::{Diagnostic, Node, Path, Result};

/// A file has no say in where the source is.
const PATCHED: [&str; 4] = ["helm", "kustomize", "directory", "plugin"];

/// Replaces the spec by the patched one, so it must come before anything is taken.
pub fn apply(spec: &mut Remainder, document: &Node, tree: &dyn Tree) -> Result<()> {
    let mut patches = Vec::new();
    for location in Location::all(spec)?.iter().filter(|location| !location.path.is_empty()) {
        let Some(repository) = location.repository(tree)? else { continue };
        for name in [".argocd-source.yaml".to_owned(), format!(".argocd-source-{}.yaml", spec.name)] {
            let path = files::join(&location.folder(), &name);
            if repository.locate(&path)?.is_some_and(|entry| !entry.is_folder) {
                patches.push((format!("spec.{}", location.at).parse::<Path>()?, nodes::read(&repository, &path)?));
            }
        }
    }
    if patches.is_empty() {
        return Ok(());
    }
    let metadata = json!({"name": spec.name, "namespace": spec.namespace});
    let whole = json!({"kind": "Application", "metadata": metadata, "spec": spec.peek("")});
    let mut patched = Node::from_json(&whole, &document.origin);
    patched.keep_origins(document);
    for (source, mut patch) in patches {
        if patch.is_null() {
            continue;
        }
        let origin = patch.origin.clone();
        let fields = patch.as_map_mut().ok_or_else(|| Diagnostic::error("the file must hold a map").at(&origin))?;
        fields.retain(|key, _| key.as_str().is_some_and(|key| PATCHED.contains(&key)));
        source.for_each_mut(&mut patched, &mut |source| nodes::merge_patch(source, &patch));
    }
    *spec = Remainder::of(&patched);
    let difference = "what its .argocd-source files set is now in the release, which does not read them";
    spec.caution(difference, "have whatever writes those files change the release");
    Ok(())
}
