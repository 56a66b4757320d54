//! What a write that first claims fields would leave, as the API server works it out.
//!
//! A dry run of the apply still has what the claim lets it remove. So that is taken out here, and a second dry run
//! puts back the defaults among it.

use serde_json::{Value, json};

use super::applier::{ATTEMPTS, Applier};
use super::fields::{FieldSet, locate};
use super::managers::{entries, fields, manager, manager_of};
use super::manifest::Manifest;
use super::ownership::Ownership;
use crate::connection::{Error, Live};

impl Applier {
    /// `guess` stands in for the first dry run, where what is in the way makes the server refuse that.
    pub(super) async fn preview(&self, manifest: &Manifest, live: &Live, guess: &Value) -> Result<Value, Error> {
        for _ in 1..ATTEMPTS {
            match self.preview_once(manifest, live, guess).await {
                // Its controller has written in between.
                Err(error) if error.is_conflict() => {}
                other => return other,
            }
        }
        self.preview_once(manifest, live, guess).await
    }

    async fn preview_once(&self, manifest: &Manifest, live: &Live, guess: &Value) -> Result<Value, Error> {
        let desired = self.desired(manifest, live).await?;
        let Ok(applied) = self.dry_run(manifest, &desired.body).await else {
            return self.with_defaults(manifest, guess).await;
        };
        let mut claimed = Ownership::new(live, &self.release).own_fields();
        claimed.add(&self.in_the_way(&manifest.id, &desired, live));
        let own = manager_of(&self.release);
        let mut kept = FieldSet::default();
        for entry in entries(&applied.meta) {
            kept.add(&if manager(entry) == own { fields(entry) } else { fields(entry).minus(&claimed) });
        }
        let mut after = applied.value.clone();
        prune(&mut after, &claimed, &kept);
        if after == applied.value { Ok(after) } else { self.with_defaults(manifest, &after).await }
    }

    /// A patch needs no right beyond that of an apply.
    async fn with_defaults(&self, manifest: &Manifest, object: &Value) -> Result<Value, Error> {
        let path = self.path(&manifest.api_version, &manifest.id, &manager_of(&self.release)).await?;
        let patch = json!([{"op": "replace", "path": "", "value": object}]);
        Ok(self.client.json_patch::<Live>(&format!("{path}&dryRun=All"), &patch).await?.value)
    }
}

/// Removes the `claimed` fields in which nothing is `kept`, as an apply does with those that it no longer sets.
fn prune(value: &mut Value, claimed: &FieldSet, kept: &FieldSet) {
    for (key, inner) in claimed.children() {
        match kept.child(key) {
            None => remove_child(value, key),
            Some(kept) => {
                if let Some(child) = child_mut(value, key) {
                    prune(child, inner, kept);
                }
            }
        }
    }
}

/// The part of `value` that a key of a [`FieldSet`] stands for.
pub(super) fn child_mut<'a>(value: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    match locate(value, key)?.0 {
        Some(index) => value.get_mut(index),
        None => value.get_mut(key.strip_prefix("f:")?),
    }
}

pub(super) fn remove_child(value: &mut Value, key: &str) {
    let Some((index, _)) = locate(value, key) else { return };
    match (value, index, key.strip_prefix("f:")) {
        (Value::Array(items), Some(index), _) => _ = items.remove(index),
        (Value::Object(fields), _, Some(name)) => _ = fields.shift_remove(name),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_field_goes_unless_someone_still_holds_a_part_of_it() {
        let [one, two] = [r#"k:{"mountPath":"/one"}"#, r#"k:{"mountPath":"/two"}"#];
        let mut object = json!({
            "labels": {"old": "a", "shared": "b", "theirs": "c"},
            "mounts": [{"name": "a", "mountPath": "/one"}, {"name": "a", "mountPath": "/two"}],
            "probe": {"path": "/", "defaulted": 1},
        });
        let claimed = json!({"f:labels": {"f:old": {}, "f:shared": {}}, "f:mounts": {one: {}, two: {}}, "f:probe": {"f:path": {}}});
        let kept = json!({"f:labels": {"f:shared": {}}, "f:mounts": {one: {"f:name": {}}}});
        prune(&mut object, &FieldSet::parse(&claimed), &FieldSet::parse(&kept));
        assert_eq!(
            object,
            json!({"labels": {"shared": "b", "theirs": "c"}, "mounts": [{"name": "a", "mountPath": "/one"}]})
        );
    }
}
