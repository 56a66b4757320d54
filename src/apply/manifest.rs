//! Rendered objects, made ready to apply and to store.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::digest::Digest;
use super::marks::{self, MANAGED_LABEL};
use super::needs::is_namespace;
use super::order::{Stage, Step};
use crate::engine::{CHECKSUM, Crds, Handling, Key};
use crate::k8s::{
    ARGO_DELETE_POLICY, ARGO_HOOK, ARGO_WAVE, CREATE, Hook, IF_MISSING, MAX_DEPTH, NAME_PLACEHOLDER, ObjectId,
    Occasion, Phase, Wish, Workload, depth, find_mark, mark_names, parse_weight, runs_to_an_end, split_api_version,
};

/// The API server's limit on a request. An object that has no dry run before its turn would be stored all the same.
const MAX_OBJECT_BYTES: usize = 3 << 20;

/// In seconds. A hook that expired before its result was read would have to count as failed.
const MIN_HOOK_TTL: u64 = 60;

/// It has no `Debug`, since it may be a Secret.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub id: ObjectId,
    pub api_version: String,
    /// The `file:line` that it came from.
    pub origin: String,
    pub digest: Digest,
    wave: i32,
    /// The annotations that tell trel what to do.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    directives: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Handling::is_default")]
    handling: Handling,
    json: String,
    /// It is one run of a hook. Otherwise even a hook's manifest is applied like any other.
    #[serde(skip)]
    is_run: bool,
}

impl Manifest {
    #[cfg(test)]
    pub fn new(id: ObjectId, origin: String, json: &str, key: &Key) -> Result<Self, String> {
        Self::handled(id, origin, json, Handling::default(), key)
    }

    pub fn handled(
        id: ObjectId,
        origin: String,
        json: &str,
        mut handling: Handling,
        key: &Key,
    ) -> Result<Self, String> {
        let complain = |problem: String| format!("{origin}: {id}: {problem}");
        if json.len() > MAX_OBJECT_BYTES {
            let limit = MAX_OBJECT_BYTES >> 20;
            return Err(complain(format!("it is larger than the API server takes, which is {limit} MiB")));
        }
        let parsed = serde_json::from_str::<Map<String, Value>>(json).ok();
        let mut object = parsed
            .filter(|object| object.values().all(|field| depth(field) < MAX_DEPTH))
            .ok_or_else(|| complain(format!("it nests deeper than an object may, which is {MAX_DEPTH} levels")))?;
        if id.group.is_empty() && id.kind == "Secret" {
            fold_string_data(&mut object).map_err(complain)?;
        }
        let metadata = map_at(&mut object, "metadata").map_err(complain)?;
        map_at(metadata, "labels").map_err(complain)?.insert(MANAGED_LABEL.to_owned(), "true".into());

        let annotations = metadata.get("annotations").and_then(Value::as_object).into_iter().flatten();
        let mut directives: BTreeMap<_, _> = annotations
            .filter(|(name, _)| name.starts_with("trel.dev/") || name.starts_with("helm.sh/"))
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
            .collect();
        for (map, name) in mark_names() {
            if let Some(value) = metadata.get(map).and_then(|map| map[name].as_str()) {
                directives.entry(name.to_owned()).or_insert_with(|| value.to_owned());
            }
        }
        let annotation = |name: &str| Some((name.to_owned(), metadata.get("annotations")?[name].as_str()?.to_owned()));
        let of_argo: Vec<_> = [ARGO_HOOK, ARGO_WAVE, ARGO_DELETE_POLICY].into_iter().filter_map(annotation).collect();
        handling.follows_argo &= !of_argo.is_empty();
        if handling.follows_argo {
            directives.extend(of_argo);
        }
        if is_namespace(&id) && directives.get(CREATE).is_some_and(|value| value != IF_MISSING) {
            return Err(complain(format!("the annotation {CREATE} must be {IF_MISSING}")));
        }
        let wave = check_directives(&directives, handling.follows_argo).map_err(complain)?;

        let api_version = object.get("apiVersion").and_then(Value::as_str).unwrap_or_default().to_owned();
        let json = Value::Object(object).to_string();
        let digest = digest(&json, handling, key);
        Ok(Self { id, api_version, origin, digest, wave, directives, handling, json, is_run: false })
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    pub(super) fn directive(&self, name: &str) -> Option<&str> {
        self.directives.get(name).map(String::as_str)
    }

    pub fn hook(&self) -> Option<Hook> {
        Hook::read(|name| self.directive(name), self.handling.follows_argo)
    }

    pub(super) fn is_run(&self) -> bool {
        self.is_run
    }

    /// A hook with `generateName`, of which each run has a name of its own.
    pub(super) fn has_generated_name(&self) -> bool {
        self.id.name.contains(NAME_PLACEHOLDER)
            && self.hook().is_some()
            && self.value()["metadata"]["generateName"].is_string()
    }

    /// helm leaves what a hook has made, and charts count on that: they render a Secret only at the install.
    pub fn outlasts_its_render(&self) -> bool {
        self.hook().is_some_and(|hook| !hook.delete_on_success)
            && !runs_to_an_end(&self.id)
            && !self.has_generated_name()
    }

    /// Whether it is a definition from a chart's `crds/`.
    pub fn is_from_crds(&self) -> bool {
        self.handling.crds.is_some()
    }

    pub fn is_moving(&self) -> bool {
        self.directive(marks::MOVE_TO).is_some()
    }

    pub fn step(&self, phase: Phase) -> Step {
        Step { phase, wave: self.wave, place: 0, stage: Stage::of(&self.id) }
    }

    pub fn asks_to_be_kept(&self) -> bool {
        self.directive(marks::PRUNE).map_or_else(|| self.wishes(Wish::NeverDelete), |value| value == "keep")
    }

    /// Once it exists, its content is left to others.
    pub fn is_created_once(&self) -> bool {
        match self.hook() {
            // No upgrade touches what only an install makes, so people rotate such a Secret by hand.
            Some(hook) => {
                !self.is_run
                    && !hook.runs_on(Occasion::Upgrade)
                    && Workload::of(&self.id.group, &self.id.kind).is_none()
            }
            None => self.wishes(Wish::CreateOnce) || self.handling.crds == Some(Crds::Create),
        }
    }

    /// A Namespace that is created if it is missing, and belongs to no release.
    pub fn must_only_exist(&self) -> bool {
        is_namespace(&self.id) && self.directive(CREATE) == Some(IF_MISSING) && self.hook().is_none()
    }

    pub(super) fn wishes(&self, wish: Wish) -> bool {
        !self.directives.is_empty() && find_mark(wish, |_, name| self.directive(name)).is_some()
    }

    /// A Job that Kubernetes deletes once it has finished.
    pub fn expires(&self) -> bool {
        self.id.group == "batch" && self.id.kind == "Job" && !self.value()["spec"]["ttlSecondsAfterFinished"].is_null()
    }

    pub(super) fn with_checksum(&self, template: &[String], checksum: Option<&str>, key: &Key) -> Self {
        let mut value = self.value();
        let Some(pods) = template.iter().try_fold(&mut value, |value, key| value.get_mut(key)) else {
            return self.clone();
        };
        if checksum_in(pods) == checksum {
            return self.clone();
        }
        let annotations =
            pods.as_object_mut().and_then(|pods| map_at(map_at(pods, "metadata").ok()?, "annotations").ok());
        // The API server refuses a template of another shape, and says so better.
        let Some(annotations) = annotations else { return self.clone() };
        match checksum {
            Some(checksum) => annotations.insert(CHECKSUM.to_owned(), checksum.into()),
            None => annotations.shift_remove(CHECKSUM),
        };
        if let Some(metadata) = pods["metadata"].as_object_mut() {
            metadata.retain(|name, field| name != "annotations" || field.as_object().is_none_or(|map| !map.is_empty()));
        }
        let json = value.to_string();
        Self { digest: digest(&json, self.handling, key), json, ..self.clone() }
    }

    /// A hook, marked as one particular run of it.
    pub fn for_run(&self, id: &ObjectId, run: Digest) -> Self {
        let mut value = self.value();
        value["metadata"]["name"] = (*id.name).into();
        value["metadata"]["annotations"][marks::HOOK_RUN] = run.to_string().into();
        if let Some(ttl) = value.pointer_mut("/spec/ttlSecondsAfterFinished").filter(|ttl| ttl.is_u64()) {
            *ttl = ttl.as_u64().max(Some(MIN_HOOK_TTL)).into();
        }
        Self { id: id.clone(), json: value.to_string(), digest: run, is_run: true, ..self.clone() }
    }
}

/// What is handled as the first release handled everything has the digest that it had then.
fn digest(json: &str, handling: Handling, key: &Key) -> Digest {
    let notes = [(handling.crds == Some(Crds::Create), "create"), (handling.follows_argo, "argo")];
    Digest::of(key, [json].into_iter().chain(notes.into_iter().filter_map(|(holds, note)| holds.then_some(note))))
}

pub fn checksum_in(pod_template: &Value) -> Option<&str> {
    pod_template["metadata"]["annotations"][CHECKSUM].as_str()
}

/// Returns the object's wave. A misspelt `keep` must not pass for permission to delete.
fn check_directives(directives: &BTreeMap<String, String>, follows_argo: bool) -> Result<i32, String> {
    for (name, allowed) in [(marks::PRUNE, &["keep", "allow"][..]), (marks::RECREATE, &["allow"])] {
        if directives.get(name).is_some_and(|value| !allowed.contains(&value.as_str())) {
            return Err(format!("the annotation {name} must be {}", allowed.join(" or ")));
        }
    }
    let directive = |name: &str| directives.get(name).map(String::as_str);
    if let Some(hook) = Hook::read(directive, follows_argo) {
        return Ok(hook.weight);
    }
    let of_argo = directive(ARGO_WAVE).and_then(parse_weight).unwrap_or(0);
    let wave = directive(marks::WAVE).map_or(Ok(of_argo), str::parse);
    wave.map_err(|_| format!("the annotation {} must be a whole number", marks::WAVE))
}

fn map_at<'a>(parent: &'a mut Map<String, Value>, field: &str) -> Result<&'a mut Map<String, Value>, String> {
    let value = parent.entry(field).or_insert(Value::Null);
    if value.is_null() {
        *value = Value::Object(Map::new());
    }
    value.as_object_mut().ok_or_else(|| format!("`{field}` must be a map"))
}

/// The server moves `stringData` into `data` without recording an owner, so a key that left it would stay for ever.
fn fold_string_data(secret: &mut Map<String, Value>) -> Result<(), String> {
    if !secret.contains_key("stringData") {
        return Ok(());
    }
    let strings = std::mem::take(map_at(secret, "stringData")?);
    secret.shift_remove("stringData");
    for (key, value) in strings {
        let text = if value.is_null() { Some("") } else { value.as_str() };
        let text = text.ok_or_else(|| format!("`stringData.{key}` must be a string"))?;
        map_at(secret, "data")?.insert(key, BASE64.encode(text).into());
    }
    Ok(())
}

pub(super) fn scale_target(autoscaler: &Value, namespace: &str) -> Option<ObjectId> {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let group = split_api_version(target["apiVersion"].as_str().unwrap_or("apps/v1")).0;
    Some(ObjectId::new(group, target["kind"].as_str().unwrap_or("Deployment"), namespace, target["name"].as_str()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(object: Value) -> Result<Manifest, String> {
        Manifest::new(
            ObjectId::new("", "Secret", "shop", "db"),
            "app/db.yaml:3".into(),
            &object.to_string(),
            &Key::new("test"),
        )
    }

    #[test]
    fn string_data_becomes_data() {
        let object = json!({"data": {"a": "b2xk"}, "stringData": {"a": "new"}});
        let expected = json!({"metadata": {"labels": {MANAGED_LABEL: "true"}}, "data": {"a": "bmV3"}});
        assert_eq!(secret(object).unwrap().value(), expected);
    }

    #[test]
    fn malformed_objects_and_directives_are_refused_with_their_place() {
        for (object, problem) in [
            (json!({"metadata": {"labels": []}}), "`labels` must be a map"),
            (json!({"stringData": {"pin": 1234}}), "`stringData.pin` must be a string"),
            (json!({"metadata": {"annotations": {"trel.dev/prune": "Keep"}}}), "must be keep or allow"),
            (json!({"metadata": {"annotations": {"trel.dev/wave": "first"}}}), "must be a whole number"),
            ((0..MAX_DEPTH).fold(json!({}), |inner, _| json!({"a": inner})), "120 levels"),
            (json!({"data": {"a": "x".repeat(MAX_OBJECT_BYTES)}}), "3 MiB"),
            ((0..150).fold(json!({}), |inner, _| json!({"a": inner})), "120 levels"),
        ] {
            let error = secret(object).err().unwrap();
            assert!(error.starts_with("app/db.yaml:3: ") && error.ends_with(problem), "{error}");
        }
    }
}
