//! A source's kustomize options, which Argo CD writes into the kustomization before it builds it.

use serde_json::{Value, json};

use super::location::Location;
use super::{nodes, variables};
use crate::convert::{Remainder, Repository};
use crate::{files, kustomize};

pub fn convert(spec: &mut Remainder, location: &Location, repository: Option<&Repository>, source: &mut Value) {
    let at = |field: &str| format!("{}.kustomize.{field}", location.at);
    let mut fields = json!({});
    for field in ["namespace", "namePrefix", "nameSuffix"] {
        fields[field] = json!(spec.take_text(&at(field)).filter(|text| !text.is_empty()));
    }
    let mut images = Vec::new();
    for entry in spec.items(&at("images")) {
        if let Some(text) = spec.take_text(&entry) {
            let image = image(&variables::expand(spec, location, &text));
            let has_no_version = image.get("newTag").or(image.get("digest")).is_none();
            if has_no_version && may_set_version(repository, &location.folder(), &image["name"]) {
                let difference = format!("the image {text} now keeps any tag that the kustomization gives it");
                spec.caution(&difference, "set its `newTag`");
            }
            images.push(image);
        }
    }
    fields["images"] = images.into();
    fields["replicas"] = spec.items(&at("replicas")).iter().map(|entry| replicas(spec.take(entry))).collect();

    let labels = expanded(spec, location, &at("commonLabels"));
    let has_templates = spec.take_if(&at("labelIncludeTemplates"), true);
    if !spec.take_if(&at("labelWithoutSelector"), true) {
        fields["commonLabels"] = labels;
    } else if labels.as_object().is_some_and(|pairs| !pairs.is_empty()) {
        fields["labels"] = json!([{"pairs": labels, "includeTemplates": has_templates.then_some(true)}]);
    }
    fields["commonAnnotations"] = if spec.take_if(&at("commonAnnotationsEnvsubst"), true) {
        expanded(spec, location, &at("commonAnnotations"))
    } else {
        spec.take(&at("commonAnnotations"))
    };
    fields["patches"] = spec.take(&at("patches"));
    if spec.take_if(&at("ignoreMissingComponents"), true) {
        source["optionalComponents"] = spec.take(&at("components"));
    } else {
        fields["components"] = spec.take(&at("components"));
    }
    // Without the two switches, a key that the kustomization has is an error. trel has one kustomize, built in.
    for field in ["forceCommonLabels", "forceCommonAnnotations", "version"] {
        spec.take(&at(field));
    }
    source["kustomize"] = fields;
}

fn expanded(spec: &mut Remainder, location: &Location, path: &str) -> Value {
    let mut map = spec.take(path);
    for value in map.as_object_mut().into_iter().flat_map(|map| map.values_mut()) {
        if let Value::String(text) = value {
            *text = variables::expand(spec, location, text);
        }
    }
    map
}

/// From `[NAME=]IMAGE[:TAG][@DIGEST]`. It replaces the kustomization's entry, except in a part that is `*`. trel merges
/// the two, so `newName` is set even if it is no change.
fn image(text: &str) -> Value {
    let (name, image) = text.split_once('=').map_or((None, text), |(name, image)| (Some(name), image));
    let (image, digest) = image.split_once('@').map_or((image, None), |(image, digest)| (image, Some(digest)));
    // A colon before a slash is that of a port.
    let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (image, tag) = tagged.map_or((image, None), |(image, tag)| (image, Some(tag)));
    let mut entry = json!({"name": name.unwrap_or(image)});
    for (field, part) in [("newName", Some(image)), ("newTag", tag), ("digest", digest)] {
        if let Some(part) = part {
            entry[field] = json!((part != "*").then_some(part));
        }
    }
    entry
}

fn may_set_version(repository: Option<&Repository>, folder: &str, image: &Value) -> bool {
    let Some(repository) = repository else { return true };
    let paths = kustomize::FILE_NAMES.iter().map(|name| files::join(folder, name));
    let mut present = paths.filter(|path| matches!(repository.locate(path), Ok(Some(_))));
    let Some(Ok(kustomization)) = present.next().map(|path| nodes::read(repository, &path)) else { return false };
    let entries = nodes::to_json(&kustomization)["images"].as_array().cloned().unwrap_or_default();
    entries.iter().any(|entry| entry["name"] == *image && entry.get("newTag").or(entry.get("digest")).is_some())
}

/// The count can be a string.
fn replicas(entry: Value) -> Value {
    let count = entry["count"].as_str().and_then(|text| text.parse::<u64>().ok());
    json!({"name": entry["name"], "count": count.map_or_else(|| entry["count"].clone(), Value::from)})
}
