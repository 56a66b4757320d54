//! Finds the patches of a kustomization and what each is for.

use std::sync::Arc;

use super::build::Build;
use super::fields::Fields;
use super::place::Place;
use super::resource::{self, Id, Resource, Resources};
use super::select::Selector;
use super::{json_patch, merge, spelling};
use crate::yaml::{self, Diagnostic, Node, Origin, Result, Value};

/// What a strategic merge patch may change of its target's id.
#[derive(Clone, Copy, Default)]
struct Allowed {
    name: bool,
    kind: bool,
}

/// In Flux a parent hands such a patch to all its children, whether or not they have what it selects.
fn names_no_object(entry: Fields<'_>) -> bool {
    entry.get("target").is_some_and(|target| target.get("name").is_none())
}

impl Build<'_> {
    /// An entry of `patches` or `patchesJson6902`. References follow a rename only by the former.
    pub fn patch(&mut self, entry: Fields<'_>, place: &Place, resources: &mut Resources, is_6902: bool) -> Result<()> {
        entry.only("path patch target options")?;
        let file = match (entry.get("path"), entry.get("patch").or(entry.get("jsonOp"))) {
            (Some(path), None) => self.read(place, path)?,
            (None, Some(text)) => self.inline(text)?,
            _ => return Err(entry.error("a patch needs exactly one of `path` and `patch`")),
        };
        let target = entry.get("target").map(Selector::read).transpose()?.map(|target| target.for_patch(resources));
        if target.as_ref().is_some_and(Vec::is_empty) && !(self.options.is_flux && names_no_object(entry)) {
            let mut error = entry.error("the patch's target matches no object");
            // It may be a Secret's.
            error.unquote(&|line| line.contains("patch:") || line.contains("\"patch\""));
            self.unmatched.push(error);
        }
        if is_list(&file.text) {
            let target = target.ok_or_else(|| entry.error("a JSON patch needs a `target`"))?;
            let operations = yaml::read_one(&Arc::new(file))?;
            return target.into_iter().try_for_each(|index| {
                resources.edit(index, |resource| apply_operations(resource, &operations, !is_6902))
            });
        }
        if is_6902 {
            return Err(entry.error("a JSON patch must be a list of operations"));
        }

        let flag = |key| entry.get("options").map_or(Ok(false), |options| options.flag(key));
        let allowed = Allowed { name: flag("allowNameChange")?, kind: flag("allowKindChange")? };
        let mut patches = resource::objects(file)?;
        match (target, &mut patches[..]) {
            (None, patches) => patches
                .iter()
                .try_for_each(|patch| self.merge(resources, only_target(patch, resources)?, patch, allowed)),
            (Some(_), []) => Ok(()),
            (Some(target), [patch]) => {
                self.stringify_metadata(patch);
                patch.remove("apiVersion");
                target.into_iter().try_for_each(|index| self.merge(resources, index, patch, allowed))
            }
            (Some(_), _) => Err(entry.error("a patch with a `target` must be a single document")),
        }
    }

    /// The entries of `patchesStrategicMerge`, each a path or a patch.
    pub fn merge_patches(&mut self, entries: &[Fields<'_>], place: &Place, resources: &mut Resources) -> Result<()> {
        let mut patches = Vec::new();
        for entry in entries {
            let file = if is_inline(&entry.as_text()?) { self.inline(*entry)? } else { self.read(place, *entry)? };
            patches.extend(resource::objects(file)?);
        }
        if let ([first, ..], []) = (entries, &patches[..]) {
            return Err(first.error("the strategic merge patches are all empty"));
        }
        for mut patch in patches {
            self.stringify_metadata(&mut patch);
            self.merge(resources, only_target(&patch, resources)?, &patch, Allowed::default())?;
        }
        Ok(())
    }

    fn merge(&mut self, resources: &mut Resources, index: usize, patch: &Node, allowed: Allowed) -> Result<()> {
        // The patch's own id only said what it is for.
        let mut patch = patch.clone();
        if let Some(metadata) = patch.get_mut("metadata") {
            metadata.remove("namespace");
            if !allowed.name {
                metadata.remove("name");
            }
        }
        if !allowed.kind {
            patch.remove("kind");
        }
        resources.edit(index, |resource| {
            if allowed.name || allowed.kind {
                resource.remember_id();
            }
            let metadata = resource.root.get("metadata");
            let kept = ["name", "namespace"].map(|key| (key, metadata.and_then(|fields| fields.get(key)).cloned()));
            merge::object(&mut resource.root, &patch, self.schema.shape(&resource.id.gvk), &mut self.warnings)?;
            for (key, value) in kept.into_iter().filter_map(|(key, value)| Some((key, value?))) {
                if !resource.root.is_null() && !value.is_null() && resource.root.at(&["metadata", key]).is_none() {
                    resource.set_metadata(key, value);
                }
            }
            Ok(())
        })
    }

    /// Outside a plain entry of `patches`, kustomize takes a patch's labels and annotations as text, even a null.
    fn stringify_metadata(&mut self, patch: &mut Node) {
        let Some(metadata) = patch.get_mut("metadata") else { return };
        for key in ["labels", "annotations"] {
            let Some(map) = metadata.get_mut(key) else { continue };
            self.warnings.extend(map.entries().filter(|(_, value)| value.is_null()).map(|(name, value)| {
                Diagnostic::warning(format!("as in kustomize, this null becomes text and does not remove `{name}`"))
                    .at(&value.origin)
                    .help("use a JSON patch, or an entry of `patches` without a `target`")
            }));
            spelling::stringify(map);
            if map.is_blank() {
                metadata.remove(key);
            }
        }
    }
}

/// Whether an entry that is a path or a document is a document.
pub fn is_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.starts_with('{')
}

/// Whether YAML or JSON text starts with a list.
fn is_list(text: &str) -> bool {
    let mut lines = text.lines().map(|line| line.strip_prefix("---").unwrap_or(line).trim());
    lines.find(|line| !line.is_empty() && !line.starts_with('#')).is_some_and(|line| line.starts_with(['-', '[']))
}

fn apply_operations(resource: &mut Resource, operations: &Node, is_followed: bool) -> Result<()> {
    if is_followed {
        resource.remember_id();
    }
    // kustomize keeps notes of its own in the annotations, so patches count on the map being there.
    resource.root.entry("metadata", &Origin::default()).entry("annotations", &Origin::default()).make_map();
    json_patch::apply(&mut resource.root, operations)?;
    json_patch::check_result(&resource.root, operations)?;
    if resource.root.at(&["metadata", "annotations"]).is_some_and(|map| map.value == Value::empty_map()) {
        resource.drop_empty_annotations();
    }
    Ok(())
}

/// The one resource that has, or once had, the patch's id.
fn only_target(patch: &Node, resources: &Resources) -> Result<usize> {
    let id = Id::of(patch);
    let error = match resources.with_id(&id)[..] {
        [only] => return Ok(only),
        _ if id.name.is_empty() || id.gvk.kind.is_empty() => {
            Diagnostic::error("a patch without a `target` needs a `kind` and a `metadata.name`")
        }
        [] => {
            let error =
                Diagnostic::error(format!("the patch is for {id} ({}), which is not there", id.gvk.api_version()));
            let of_kind = resources.iter().filter(|(_, resource)| resource.id.gvk.kind == id.gvk.kind);
            match resources.named(&id.name).find(|(_, resource)| resource.id.gvk.kind == id.gvk.kind) {
                Some((_, near)) => error.help(format!("there is {} ({})", near.id, near.id.gvk.api_version())),
                None => error.suggest(&id.name, of_kind.map(|(_, resource)| &resource.first_id().name)),
            }
        }
        _ => Diagnostic::error(format!("the patch is for {id}, which is or was the name of several objects"))
            .help("name one of them by its present name"),
    };
    Err(error.at(&patch.origin))
}
