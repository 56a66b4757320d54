//! Why each workload restarts. Whether it does is for `apply::restarts` to say.

use serde::Serialize;
use serde_json::Value;

use super::checksum;
use super::configs::ConfigChange;
use super::pair::{Effect, Pair, Pairs};
use crate::apply;
use crate::k8s::{ObjectId, rolls_out};
use crate::wording::abridged;

const MAX_FIELDS: usize = 4;

#[derive(Serialize)]
pub struct Restart {
    pub workload: ObjectId,
    /// Otherwise it depends on config that could not be compared.
    pub certain: bool,
    pub causes: Vec<String>,
}

pub fn forecast(change: &ConfigChange, pairs: &Pairs) -> Vec<Restart> {
    pairs.iter().filter_map(|(id, pair)| restart(change, id, pair)).collect()
}

fn restart(change: &ConfigChange, id: &ObjectId, pair: &Pair) -> Option<Restart> {
    let template = change.template(id)?;
    let before = pair.before.as_ref()?;
    let after = pair.after.as_ref()?;
    let is_replaced = pair.effect == Effect::Replace;
    let mut causes = Vec::new();
    if apply::restarts(id, template, before, after, is_replaced) {
        causes = template_causes(change, id, template, before, after)?;
        if is_replaced && apply::loses_pods_when_replaced(id, before, after) {
            causes.push("its replacement".to_owned());
        }
    }
    let certain = !causes.is_empty();
    if !certain && rolls_out(id, after) && change.can_restart(id, after) {
        for config in change.unknown(id, after) {
            causes.push(format!("{} {}, which could not be compared", config.kind, config.name));
        }
    }
    (!causes.is_empty()).then(|| Restart { workload: id.clone(), certain, causes })
}

/// Of a workload whose config changes where its own render does not see that, or that has no checksum.
pub fn by_config(change: &ConfigChange, id: &ObjectId, pair: &Pair, has_checksums: bool) -> Option<Restart> {
    let (before, after) = pair.before.as_ref().zip(pair.after.as_ref())?;
    if !rolls_out(id, after) || !change.changes_content(id, after) {
        return None;
    }
    let mut causes = config_causes(change, id, before, after);
    if !has_checksums {
        causes.last_mut()?.push_str(", if something reloads it");
    }
    Some(Restart { workload: id.clone(), certain: has_checksums, causes })
}

fn config_causes(change: &ConfigChange, id: &ObjectId, before: &Value, after: &Value) -> Vec<String> {
    let mut causes = Vec::new();
    for (config, keys) in change.changed_keys(id, before, after) {
        let noun = if keys.count == 1 { "key" } else { "keys" };
        let more = match keys.count - keys.named.len() {
            0 => String::new(),
            more => format!(", and {more} more"),
        };
        causes.push(format!("{} {}, {noun} {}{more}", config.kind, config.name, keys.named.join(", ")));
    }
    causes
}

/// `None` if a side has no pod template.
fn template_causes(
    change: &ConfigChange,
    id: &ObjectId,
    template: &[String],
    before: &Value,
    after: &Value,
) -> Option<Vec<String>> {
    let old_pod = pod_without_checksum(template, before)?;
    let new_pod = pod_without_checksum(template, after)?;
    let old_checksum = checksum::read(template, before);
    let new_checksum = checksum::read(template, after);
    let mut causes = Vec::new();
    if old_checksum != new_checksum {
        causes = config_causes(change, id, before, after);
    }
    if old_pod != new_pod {
        let fields = apply::changes(&old_pod, &new_pod).into_iter().map(|field| field.path);
        causes.push(format!("its pod template: {}", abridged(fields, MAX_FIELDS, ", ")));
    }
    if causes.is_empty() && old_checksum != new_checksum {
        let what = match (old_checksum, new_checksum) {
            (None, _) => "is new",
            (_, None) => "goes",
            _ => "changes",
        };
        causes.push(format!("its config checksum, which {what}"));
    }
    Some(causes)
}

fn pod_without_checksum(template: &[String], workload: &Value) -> Option<Value> {
    let mut pod = template.iter().try_fold(workload, |value, key| value.get(key))?.clone();
    checksum::remove(&mut pod);
    Some(pod)
}
