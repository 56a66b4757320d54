//! The checksum that the operator would write on a workload that exists.
//!
//! A render's own is made with another key, and so says nothing. The operator changes a checksum only to restart pods
//! that run on other config than they should.

use serde_json::{Value, json};

use super::configs::ConfigChange;
use crate::engine::CHECKSUM;
use crate::k8s::ObjectId;

/// It stands for one that only the operator can work out. A diff shows no checksum.
const NEW: &str = "new";

/// Before the dry run: keeps the live checksum, or the lack of one, unless the content that the pods read changes.
pub fn settle(change: &ConfigChange, id: &ObjectId, live: &Value, rendered: &mut Value) {
    let Some(template) = change.template(id) else { return };
    if !change.is_checksummed(id, rendered) {
        return;
    }
    let is_renewed = change.can_restart(id, rendered) && change.changes_content(id, rendered);
    let checksum = if is_renewed { Some(NEW) } else { read(template, live) };
    write(template, rendered, checksum);
}

/// After the dry run, whose result has the references that other managers added, as the live object does.
pub fn follow_references(change: &ConfigChange, id: &ObjectId, live: &Value, after: &mut Value) {
    let Some(template) = change.template(id) else { return };
    let needs_one = read(template, live).is_some() || change.has_content(id, after);
    if needs_one && change.can_restart(id, after) && change.changes_references(id, live, after) {
        write(template, after, Some(NEW));
    }
}

pub fn read<'a>(template: &[String], workload: &'a Value) -> Option<&'a str> {
    template.iter().fold(workload, |value, key| &value[key])["metadata"]["annotations"][CHECKSUM].as_str()
}

fn write(template: &[String], workload: &mut Value, checksum: Option<&str>) {
    let Some(pod) = template.iter().try_fold(workload, |value, key| value.get_mut(key)) else { return };
    match checksum {
        Some(checksum) => json_patch::merge(pod, &json!({"metadata": {"annotations": {CHECKSUM: checksum}}})),
        None => remove(pod),
    }
}

/// Takes it out of a pod template, with the maps that only it had filled.
pub fn remove(pod: &mut Value) {
    let Some(metadata) = pod.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) else { return };
    annotations.shift_remove(CHECKSUM);
    metadata.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
}
