//! `syncPolicy`.

use serde_json::{Value, json};

use super::nodes::is_set;
use crate::convert::{Remainder, without_blanks};
use crate::yaml::{self, Node, Origin};

/// Options that ask for what trel does anyway, or for another way to the same objects.
const HARMLESS: [&str; 7] = [
    "ApplyOutOfSyncOnly",
    "ClientSideApplyMigration",
    "FailOnSharedResource",
    "PruneLast",
    "RespectIgnoreDifferences",
    "ServerSideApply",
    "SkipDryRunOnMissingResource",
];

pub fn convert(spec: &mut Remainder, release: &mut Value) {
    let is_automated =
        spec.peek("syncPolicy.automated").is_object() && spec.take("syncPolicy.automated.enabled") != false;
    let prunes = spec.take_if("syncPolicy.automated.prune", true) && is_automated;
    let heals = spec.take_if("syncPolicy.automated.selfHeal", true) && is_automated;
    if !is_automated {
        release["approval"] = "Manual".into();
    }
    if !prunes {
        release["prune"]["enabled"] = false.into();
        spec.take("syncPolicy.automated.allowEmpty");
    }
    if !heals {
        release["drift"]["mode"] = "Report".into();
    }
    spec.take("syncPolicy.retry");
    options(spec, release);
    namespace(spec, release);
}

fn options(spec: &mut Remainder, release: &mut Value) {
    let entries = spec.items("syncPolicy.syncOptions");
    let is_forced = entries.iter().any(|entry| spec.peek(entry) == "Force=true");
    for entry in entries {
        let option = spec.peek(&entry);
        match option.as_str().and_then(|option| option.split_once('=')).unwrap_or_default() {
            ("CreateNamespace", "true") => release["createNamespace"] = true.into(),
            ("Force", "true") => release["force"] = true.into(),
            ("Replace", "true") if !is_forced => {
                spec.give_up(
                    &entry,
                    "trel applies on the server, at any size, and leaves the fields that others added",
                );
            }
            ("Prune", "false") => release["prune"]["enabled"] = false.into(),
            ("Prune", "confirm") => {
                release["prune"]["enabled"] = false.into();
                spec.give_up(&entry, "the release prunes nothing; with `approval: Manual`, a plan lists each deletion");
            }
            ("Delete", "false" | "confirm") => release["deletionPolicy"] = "Orphan".into(),
            ("Validate", "false") => spec.give_up(&entry, "the API server refuses a field that it does not know"),
            ("CreateNamespace" | "Force" | "Replace" | "Prune" | "Delete" | "Validate", _) => {}
            ("PrunePropagationPolicy", "foreground" | "background") => {}
            (name, _) if HARMLESS.contains(&name) => {}
            _ => continue,
        }
        spec.take(&entry);
    }
}

/// A namespace with labels or annotations is rendered. trel keeps a Namespace when its release goes, as Argo CD does.
fn namespace(spec: &mut Remainder, release: &mut Value) {
    let managed = spec.take("syncPolicy.managedNamespaceMetadata");
    if !release["targetNamespace"].is_string() {
        release["createNamespace"] = Value::Null;
    }
    if !is_set(&managed) || release["createNamespace"] != true {
        return;
    }
    let metadata =
        json!({"name": release["targetNamespace"], "labels": managed["labels"], "annotations": managed["annotations"]});
    let object = without_blanks(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    let text = yaml::write_documents([&*Node::from_json(&object, &Origin::default())]);
    if let Some(sources) = release["sources"].as_array_mut() {
        sources.push(json!({"name": "managed-namespace", "inline": {"namespace.yaml": text}, "renderer": "Plain"}));
    }
}
