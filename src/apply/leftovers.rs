//! Fields that an apply would leave behind although the render does not want them. It is pure.
//!
//! An apply removes only what its manager alone owns. So the release takes these over first.

use serde_json::{Map, Value};

use super::fields::{FieldSet, locate};
use crate::k8s::{ObjectId, Workload};

/// Maps whose entries have nothing to do with each other.
const COLLECTIONS: [&str; 5] = ["f:metadata", "f:annotations", "f:labels", "f:data", "f:binaryData"];

/// One object as it is and as it is rendered, and the fields that the release holds in it.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub live: &'a Value,
    pub wanted: &'a Value,
    pub own: &'a FieldSet,
    /// The render is the one that was applied, so an item that the live object lacks was edited or removed.
    pub was_applied: bool,
}

/// The fields that tell one item of a list from another, if this key of a field set stands for an item.
fn item_keys(key: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(key.strip_prefix("k:")?).ok()
}

/// A rendered item can leave a key to the server's default, such as a port's protocol.
fn is_item(rendered: &Value, keys: &Map<String, Value>) -> bool {
    keys.iter().all(|(name, value)| rendered.get(name).is_none_or(|own| own == value))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn find_rendered<'a>(wanted: &'a Value, key: &str) -> Option<&'a Value> {
    match item_keys(key) {
        Some(keys) => items(wanted).iter().find(|item| is_item(item, &keys)),
        None => locate(wanted, key).map(|(_, value)| value),
    }
}

impl Comparison<'_> {
    /// What one other manager holds of the fields that leave the render, and the rendered items whose key it changed.
    /// One that does not use server-side apply also `owns_defaults`, which mean nothing without the rendered fields.
    pub fn held_by(self, theirs: &FieldSet, owns_defaults: bool) -> FieldSet {
        let nothing = FieldSet::default();
        let mut found = FieldSet::default();
        for (key, held) in theirs.children() {
            let own = self.own.child(key).unwrap_or(&nothing);
            let Some((index, live)) = locate(self.live, key) else { continue };
            let wanted = find_rendered(self.wanted, key);
            let is_one_thing = index.is_some()
                || held.children().next().is_none()
                || (owns_defaults && !live.is_array() && !COLLECTIONS.contains(&key.as_str()));
            let is_leaving = is_one_thing && held.overlaps(own);
            let taken = if wanted.is_none()
                && (is_leaving || index.is_some_and(|index| self.is_edited_item(key, index, live)))
            {
                held.clone()
            } else {
                Comparison { live, wanted: wanted.unwrap_or(&Value::Null), own, ..self }.held_by(held, owns_defaults)
            };
            if !taken.is_empty() {
                found.add(&taken.under(std::slice::from_ref(key)));
            }
        }
        found
    }

    /// Whether an item of the live list, which the render lacks, is a rendered one under another key.
    fn is_edited_item(self, key: &str, index: usize, item: &Value) -> bool {
        let Some(keys) = item_keys(key) else { return false };
        let is_live = |rendered: &Value| {
            let is_it = |live: &Value| keys.keys().all(|name| rendered.get(name).is_none_or(|own| *own == live[name]));
            items(self.live).iter().any(is_it)
        };
        let mut missing = items(self.wanted).iter().enumerate().filter(|(_, rendered)| !is_live(rendered));
        missing.any(|(place, rendered)| {
            let has_its_name = rendered.get("name").is_some_and(|name| *name == item["name"]);
            let mut others = rendered.as_object().into_iter().flatten().filter(|(name, _)| !keys.contains_key(*name));
            let is_alike = others.all(|(name, value)| item.get(name) == Some(value));
            has_its_name || (self.was_applied && place == index && is_alike)
        })
    }

    /// What the server copied or defaulted from a field that now changes. Nobody owns these.
    pub fn stale_defaults(self, id: &ObjectId) -> FieldSet {
        let mut found = FieldSet::default();
        let Some(workload) = Workload::of(&id.group, &id.kind) else { return found };
        let path: Vec<_> = workload.template.iter().chain(&["spec"]).collect();
        let [live, wanted] = [self.live, self.wanted].map(|object| path.iter().fold(object, |value, key| &value[key]));
        let keys: Vec<_> = path.iter().map(|key| format!("f:{key}")).collect();
        let own = keys.iter().try_fold(self.own, |set, key| set.child(key));
        let mut add = |rest: &[&str]| {
            let rest: Vec<_> = rest.iter().map(|key| (*key).to_owned()).collect();
            found.add(&FieldSet::at(&rest).under(&keys));
        };

        // The server keeps each of the two as a copy of the other.
        let aliases = ["serviceAccountName", "serviceAccount"];
        let account = |pod: &Value| {
            aliases.iter().find_map(|name| pod[name].as_str().filter(|it| !it.is_empty())).map(str::to_owned)
        };
        let fields = aliases.map(|name| format!("f:{name}"));
        let was_rendered = own.is_some_and(|own| fields.iter().any(|field| own.child(field).is_some()));
        if was_rendered && account(live) != account(wanted) && wanted[aliases[0]].as_str().is_none_or(str::is_empty) {
            for field in &fields {
                add(&[field]);
            }
        }
        for list in ["initContainers", "containers", "volumes"] {
            for rendered in items(&wanted[list]) {
                let Some(live) = items(&live[list]).iter().find(|live| live["name"] == rendered["name"]) else {
                    continue;
                };
                let field =
                    if list == "volumes" { stale_source(live, rendered) } else { stale_pull_policy(live, rendered) };
                if let Some(field) = field {
                    add(&[&format!("f:{list}"), &format!(r#"k:{{"name":{}}}"#, rendered["name"]), field]);
                }
            }
        }
        found
    }
}

/// A volume without a source is an `emptyDir`.
fn stale_source(live: &Value, rendered: &Value) -> Option<&'static str> {
    let has_source = rendered.as_object()?.iter().any(|(field, value)| field != "name" && !value.is_null());
    (has_source && live.get("emptyDir").is_some() && rendered["emptyDir"].is_null()).then_some("f:emptyDir")
}

fn stale_pull_policy(live: &Value, rendered: &Value) -> Option<&'static str> {
    let before = default_pull_policy(live["image"].as_str()?);
    let is_stale = live["imagePullPolicy"] == before && before != default_pull_policy(rendered["image"].as_str()?);
    (is_stale && rendered["imagePullPolicy"].is_null()).then_some("f:imagePullPolicy")
}

fn default_pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    if tag == Some("latest") || (tag.is_none() && digest.is_empty()) { "Always" } else { "IfNotPresent" }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn held(live: Value, wanted: Value, own: Value, theirs: &Value, was_applied: bool) -> Value {
        let own = FieldSet::parse(&own);
        Comparison { live: &live, wanted: &wanted, own: &own, was_applied }
            .held_by(&FieldSet::parse(theirs), true)
            .to_json()
    }

    #[test]
    fn a_shared_field_that_leaves_is_taken_with_its_defaults_but_not_with_its_neighbours() {
        let live = json!({"probe": {"port": 80, "period": 10}, "labels": {"a": "", "b": ""}, "size": 1});
        let own = json!({"f:probe": {"f:port": {}}, "f:labels": {"f:a": {}}, "f:size": {}});
        let probe = json!({".": {}, "f:period": {}, "f:port": {}});
        let theirs = json!({"f:probe": probe, "f:labels": {"f:a": {}, "f:b": {}}, "f:size": {}});
        let taken = held(live.clone(), json!({"size": 1}), own.clone(), &theirs, false);
        assert_eq!(taken, json!({"f:labels": {"f:a": {}}, "f:probe": probe}));
        assert_eq!(held(live, json!({}), own, &json!({"f:probe": {"f:period": {}}}), false), json!({}));
    }

    #[test]
    fn an_item_whose_key_was_edited_is_taken_and_one_that_was_added_is_not() {
        let theirs = json!({"f:ports": {r#"k:{"port":9,"protocol":"TCP"}"#: {".": {}, "f:port": {}}}});
        let port = |number: u8, name: Option<&str>| json!({"port": number, "protocol": "TCP", "name": name});
        let named = json!({"port": 80, "name": "web"});
        for (live, wanted, was_applied, is_taken) in [
            (json!([port(9, Some("web"))]), named.clone(), false, true),
            (json!([port(9, None)]), json!({"port": 80}), true, true),
            (json!([port(9, None)]), json!({"port": 80}), false, false),
            (json!([port(9, Some("injected"))]), named.clone(), true, false),
            (json!([port(9, Some("extra")), port(80, Some("web"))]), named, true, false),
        ] {
            let taken = held(json!({"ports": live}), json!({"ports": [wanted]}), json!({}), &theirs, was_applied);
            assert_eq!(taken == theirs, is_taken, "{live}");
        }
    }

    #[test]
    fn the_default_pull_policy_follows_the_tag() {
        for (image, expected) in [
            ("web", "Always"),
            ("example.com:5000/web", "Always"),
            ("web:latest@sha256:0", "Always"),
            ("web:1", "IfNotPresent"),
            ("web@sha256:0", "IfNotPresent"),
        ] {
            assert_eq!(default_pull_policy(image), expected, "{image}");
        }
    }
}
