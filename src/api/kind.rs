//! What releases and sets have in common, and reading one whose definition may be newer than this trel.

use std::sync::{Arc, LazyLock};

use kube::CustomResourceExt;
use kube::core::DynamicObject;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::name::ReleaseName;
use super::release::TemplateRelease;
use super::set::{TemplateReleaseSet, TemplateReleaseSetStatus};
use super::status::TemplateReleaseStatus;
use crate::k8s::{MAX_DEPTH, depth};
use crate::wording::abridged;

const MAX_NAMED: usize = 10;

pub trait Kind: kube::Resource<DynamicType = ()> + Send + Sync + 'static {
    type Spec: DeserializeOwned;
    type Status: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync;

    const NOUN: &str;

    fn status(&self) -> Option<&Self::Status>;

    fn empty_status() -> &'static Self::Status;

    /// The others of its kind and namespace that must not be deleted before it.
    fn needs(&self) -> Vec<ReleaseName> {
        Vec::new()
    }

    fn from_parts(spec: Self::Spec, status: Option<Self::Status>) -> Self;

    fn spec_schema() -> &'static Value;

    /// Takes the place of a spec that cannot be read. It is good only for deleting the object without harm.
    fn stand_in(spec: &Value) -> Self::Spec;
}

fn spec_schema<K: CustomResourceExt>() -> Value {
    json!(K::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take()
}

impl Kind for TemplateRelease {
    type Spec = super::release::TemplateReleaseSpec;
    type Status = TemplateReleaseStatus;

    const NOUN: &str = "release";

    fn empty_status() -> &'static Self::Status {
        static EMPTY: LazyLock<TemplateReleaseStatus> = LazyLock::new(Default::default);
        &EMPTY
    }

    /// One in another namespace does not count, since naming a release must not give anyone the power to keep it.
    fn needs(&self) -> Vec<ReleaseName> {
        let mut needed = self.needed_releases();
        needed.retain(|needed| self.metadata.namespace.as_ref() == Some(&needed.namespace));
        needed
    }

    fn status(&self) -> Option<&Self::Status> {
        self.status.as_ref()
    }

    fn from_parts(spec: Self::Spec, status: Option<Self::Status>) -> Self {
        Self { metadata: Default::default(), spec, status }
    }

    fn spec_schema() -> &'static Value {
        static SCHEMA: LazyLock<Value> = LazyLock::new(spec_schema::<TemplateRelease>);
        &SCHEMA
    }

    fn stand_in(spec: &Value) -> Self::Spec {
        Self::Spec {
            service_account_name: spec["serviceAccountName"].as_str().map(str::to_owned),
            deletion_policy: Some(super::operation::DeletionPolicy::Orphan),
            ..Default::default()
        }
    }
}

impl Kind for TemplateReleaseSet {
    type Spec = super::set::TemplateReleaseSetSpec;
    type Status = TemplateReleaseSetStatus;

    const NOUN: &str = "set";

    fn empty_status() -> &'static Self::Status {
        static EMPTY: LazyLock<TemplateReleaseSetStatus> = LazyLock::new(Default::default);
        &EMPTY
    }

    fn status(&self) -> Option<&Self::Status> {
        self.status.as_ref()
    }

    fn from_parts(spec: Self::Spec, status: Option<Self::Status>) -> Self {
        Self { metadata: Default::default(), spec, status }
    }

    fn spec_schema() -> &'static Value {
        static SCHEMA: LazyLock<Value> = LazyLock::new(spec_schema::<TemplateReleaseSet>);
        &SCHEMA
    }

    fn stand_in(_: &Value) -> Self::Spec {
        Self::Spec::default()
    }
}

/// One version of a release or a set, as the API server has it.
pub struct Received<K> {
    pub object: Arc<K>,
    /// Why its spec must not be acted on. Leaving out a field that it does not know could do the wrong thing.
    pub refusal: Option<Arc<str>>,
    /// It was deleted without its dependents, as by `kubectl delete --cascade=orphan`.
    pub is_orphaning: bool,
}

impl<K> Clone for Received<K> {
    fn clone(&self) -> Self {
        Self { object: self.object.clone(), refusal: self.refusal.clone(), is_orphaning: self.is_orphaning }
    }
}

impl<K: Kind> From<DynamicObject> for Received<K> {
    fn from(DynamicObject { metadata, data, .. }: DynamicObject) -> Self {
        let mut unknown = Vec::new();
        find_unknown(&data["spec"], K::spec_schema(), &mut vec!["spec"], &mut unknown);
        let spec = serde::Deserialize::deserialize(&data["spec"]).ok();
        // The parser's own message could quote a value.
        let problem = match (unknown.is_empty(), &spec) {
            (true, Some(_)) => None,
            (true, None) => Some("this version of trel cannot read the spec".to_owned()),
            (false, _) => Some(format!("this version of trel does not know {}", abridged(unknown, MAX_NAMED, ", "))),
        };
        let status = serde::Deserialize::deserialize(&data["status"]).ok();
        let mut object = K::from_parts(spec.unwrap_or_else(|| K::stand_in(&data["spec"])), status);
        let is_orphaning =
            metadata.deletion_timestamp.is_some() && metadata.finalizers.iter().flatten().any(|name| name == "orphan");
        *object.meta_mut() = metadata;
        let mut refusal = problem.map(|problem| format!("{problem}; upgrade the operator, or change the spec").into());
        // A part of it may have been cut off on the way here.
        if depth(&data["spec"]) > MAX_DEPTH {
            refusal = Some(format!("the spec nests deeper than the limit of {MAX_DEPTH} levels").into());
        }
        Self { object: Arc::new(object), refusal, is_orphaning }
    }
}

/// Lists the fields that the schema lacks, and the values that none of its choices has.
fn find_unknown<'a>(value: &'a Value, schema: &Value, path: &mut Vec<&'a str>, unknown: &mut Vec<String>) {
    let here = |path: &[&str]| path.join(".").replace(".[]", "[]");
    match value {
        Value::Object(fields) => {
            let Some(known) = schema["properties"].as_object() else { return };
            for (name, field) in fields {
                path.push(name);
                match known.get(name) {
                    Some(schema) => find_unknown(field, schema, path, unknown),
                    None => unknown.push(format!("the field {}", here(path))),
                }
                path.pop();
            }
        }
        Value::Array(items) => {
            path.push("[]");
            for item in items {
                find_unknown(item, &schema["items"], path, unknown);
            }
            path.pop();
        }
        Value::String(text) if schema["enum"].as_array().is_some_and(|choices| !choices.contains(value)) => {
            unknown.push(format!("the value {text} of {}", here(path)));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::DeletionPolicy;

    fn receive<K: Kind>(spec: Value) -> Received<K> {
        serde_json::from_value::<DynamicObject>(json!({"metadata": {"name": "a"}, "spec": spec})).unwrap().into()
    }

    #[test]
    fn whatever_a_later_definition_adds_is_refused_by_name() {
        for (spec, expected) in [
            (json!({"sources": [], "values": {"any": {"thing": 1}}, "overlays": [{"kustomize": {"a": 1}}]}), None),
            (json!({"sources": [{"name": "a", "inline": {"any.yaml": ""}}]}), None),
            (json!({"sources": [], "later": {}}), Some("does not know the field spec.later;")),
            (json!({"sources": [{"name": "a", "git": {"url": "a", "later": 1}}]}), Some("spec.sources[].git.later")),
            (json!({"sources": [], "overlays": [{"later": true}]}), Some("the field spec.overlays[].later")),
            (json!({"sources": [], "onFailure": "Later"}), Some("the value Later of spec.onFailure")),
            (json!({"sources": "hunter2"}), Some("cannot read the spec;")),
        ] {
            let refusal = receive::<TemplateRelease>(spec.clone()).refusal;
            assert_eq!(refusal.is_some(), expected.is_some(), "{spec}");
            assert!(refusal.zip(expected).is_none_or(|(refusal, words)| refusal.contains(words)), "{spec}");
        }
        let set = json!({"namespaceSelector": {}, "template": {"spec": {"sources": [], "later": 1}}});
        assert!(receive::<TemplateReleaseSet>(set).refusal.unwrap().contains("spec.template.spec.later"));
    }

    #[test]
    fn a_release_that_cannot_be_read_leaves_its_objects_when_it_is_deleted() {
        let release = receive::<TemplateRelease>(json!({"sources": [], "deletionPolicy": "Later"})).object;
        assert_eq!(release.spec.deletion_policy, Some(DeletionPolicy::Orphan));
    }
}
