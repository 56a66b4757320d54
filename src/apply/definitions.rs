//! Whether someone else manages a definition from a chart's `crds/`. Writing an older copy would drop their data.

use serde_json::Value;

use super::applier::Applier;
use super::fields::FieldSet;
use super::managers::{MANAGER_PREFIX, RELEASED, is_person};
use super::manifest::Manifest;
use super::marks::MOVE_TO;
use super::ownership::Ownership;
use crate::api::ReleaseName;
use crate::connection::{Error, Live};

impl Applier {
    /// `None` if it is this release's to write.
    pub(super) async fn keeper_of_definition(&self, manifest: &Manifest, live: &Live) -> Result<Option<String>, Error> {
        let mut heirs = manifest.directive(MOVE_TO).into_iter().chain(live.annotation(MOVE_TO));
        if !manifest.is_from_crds() || heirs.any(|heir| self.release.neighbour(heir) == self.release) {
            return Ok(None);
        }
        Ok(match self.other_owner(live).await? {
            Some(owner) => Some(format!("the release {owner}")),
            None => other_manager(&manifest.value(), live, &self.release),
        })
    }

    /// What to say of a definition that is left to someone else, if it is not as the chart has it.
    pub async fn definition_warning(&self, manifest: &Manifest, live: &Live) -> Result<Option<String>, Error> {
        let keeper = self.keeper_of_definition(manifest, live).await?.filter(|_| differs(&manifest.value(), live));
        Ok(keeper.map(|keeper| {
            format!(
                "{} differs from the chart's copy, and is left to {keeper}; to take it over, annotate it with \
                 {MOVE_TO}: {}",
                manifest.id, self.release
            )
        }))
    }
}

fn other_manager(wanted: &Value, live: &Live, release: &ReleaseName) -> Option<String> {
    let ownership = Ownership::new(live, release);
    // The list is atomic, so whoever has set any part of a schema holds it whole.
    let versions = FieldSet::at(&["f:spec".to_owned(), "f:versions".to_owned()]);
    if ownership.own_fields().overlaps(&versions) {
        return None;
    }
    let is_same = !differs(wanted, live);
    // helm installs crds/ and never looks at them again.
    let is_abandoned = is_same && live.annotation("meta.helm.sh/release-name").is_none();
    let gives_way = |manager: &str| match manager {
        "helm" | "helm-controller" => is_abandoned,
        "kubectl-edit" | "kubectl-patch" if ownership.has_applied() => true,
        _ if is_person(manager) => is_same && ownership.has_applied(),
        _ => manager == RELEASED || manager.starts_with(MANAGER_PREFIX),
    };
    ownership.holders_of(&versions).into_iter().find(|manager| !gives_way(manager))
}

fn differs(wanted: &Value, live: &Live) -> bool {
    let field = |object: &Value, name: &str| without_defaults(&object["spec"][name]);
    ["scope", "versions"].into_iter().any(|name| field(wanted, name) != field(&live.value, name))
}

/// The API server does not keep what is false or empty.
fn without_defaults(value: &Value) -> Value {
    let is_set = |value: &Value| match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    };
    match value {
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, field)| is_set(field));
            set.map(|(name, field)| (name.clone(), without_defaults(field))).collect()
        }
        Value::Array(items) => items.iter().map(without_defaults).collect(),
        Value::Number(number) => number.as_f64().into(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_definition_is_the_releases_unless_its_schema_is_someone_elses() {
        let wanted = json!({"spec": {"versions": [{"name": "v1", "deprecated": false}]}});
        for (holder, was_applied, version, is_left) in [
            ("trel/shop/app", true, "v2", false),
            ("trel-released", false, "v2", false),
            ("platform", false, "v1", true),
            ("platform", true, "v2", true),
            ("helm", false, "v1", false),
            ("helm", false, "v2", true),
            ("kubectl", false, "v1", true),
            ("kubectl", true, "v2", true),
            ("kubectl", true, "v1", false),
            ("kubectl-edit", true, "v2", false),
            ("kubectl-edit", false, "v2", true),
        ] {
            let entry = |manager, field: &str| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": {field: {}}}});
            let mut managers = vec![entry(holder, "f:versions")];
            managers.extend(was_applied.then(|| entry("trel/shop/app", "f:group")));
            let live = json!({"metadata": {"managedFields": managers}, "spec": {"versions": [{"name": version}]}});
            let found = other_manager(&wanted, &live.try_into().unwrap(), &ReleaseName::new("shop", "app"));
            assert_eq!(found.is_some(), is_left, "{holder} {was_applied} {version}");
        }
    }
}
