//! All the manifests of one render, as it is stored.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::manifest::{Manifest, scale_target};
use crate::engine::{Key, Object, Policies, Rendered, Secrets};
use crate::k8s::ObjectId;

/// What one release may hold. Its stored state and one pass over it stay cheap up to here.
const MAX_OBJECTS: usize = 20_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Render {
    /// In the order of their ids, each of which is here once.
    pub manifests: Vec<Manifest>,
    /// The hooks that have another manifest's id or a generated name, and a chart's that no install or upgrade runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_hooks: Vec<Manifest>,
    /// For the objects that can be checked only later in a rollout.
    #[serde(default, skip_serializing_if = "Policies::is_empty")]
    pub policies: Policies,
    /// What the API server and controllers may quote of the objects, and no message may pass on.
    #[serde(default, skip_serializing_if = "Secrets::is_empty")]
    pub secrets: Secrets,
    /// The objects that were left out, each with the mark that says to ignore it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<(ObjectId, String)>,
    /// What the objects need outside the render, each with one that refers to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needed: Vec<(ObjectId, ObjectId)>,
}

impl Render {
    #[cfg(test)]
    pub fn new(manifests: Vec<Manifest>) -> Result<Self, String> {
        Self::with_hooks(manifests, Vec::new())
    }

    /// Takes the objects out of what the engine has rendered.
    pub fn of(rendered: &mut Rendered, key: &Key) -> Result<Self, String> {
        let manifests = |objects: &mut Vec<Object>| -> Result<_, _> {
            let manifest = |it: Object| Manifest::handled(it.id, it.origin, &it.json, it.handling, key);
            std::mem::take(objects).into_iter().map(manifest).collect()
        };
        Self::with_hooks(manifests(&mut rendered.objects)?, manifests(&mut rendered.occasional_hooks)?)
    }

    pub fn with_hooks(mut rendered: Vec<Manifest>, mut other_hooks: Vec<Manifest>) -> Result<Self, String> {
        let count = rendered.len() + other_hooks.len();
        if count > MAX_OBJECTS {
            return Err(format!("the render has {count} objects, and a release can hold {MAX_OBJECTS}"));
        }
        rendered.sort_by(|one, other| {
            one.id.cmp(&other.id).then_with(|| one.hook().is_some().cmp(&other.hook().is_some()))
        });
        let mut manifests = Vec::<Manifest>::with_capacity(rendered.len());
        for manifest in rendered {
            if manifest.has_generated_name() || manifests.last().is_some_and(|last| last.id == manifest.id) {
                other_hooks.push(manifest);
            } else {
                manifests.push(manifest);
            }
        }
        other_hooks.sort_by(|one, other| one.id.cmp(&other.id));
        Ok(Self { manifests, other_hooks, ..Self::default() })
    }

    pub fn all(&self) -> impl Iterator<Item = &Manifest> {
        self.manifests.iter().chain(&self.other_hooks)
    }

    pub fn digest(&self, key: &Key) -> Digest {
        Digest::of(key, self.all().map(|manifest| manifest.digest))
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Manifest> {
        self.manifests.binary_search_by(|manifest| manifest.id.cmp(id)).ok().map(|index| &self.manifests[index])
    }

    /// Gives the pod template that these keys lead to this checksum, or none.
    pub fn set_checksum(&mut self, id: &ObjectId, template: &[String], checksum: Option<&str>, key: &Key) {
        if let Ok(index) = self.manifests.binary_search_by(|manifest| manifest.id.cmp(id)) {
            self.manifests[index] = self.manifests[index].with_checksum(template, checksum, key);
        }
    }

    /// The workloads that an autoscaler in this render targets.
    pub fn autoscaled(&self) -> HashSet<ObjectId> {
        let is_autoscaler = |id: &ObjectId| {
            matches!((&*id.group, &*id.kind), ("autoscaling", "HorizontalPodAutoscaler") | ("keda.sh", "ScaledObject"))
        };
        let autoscalers = self.manifests.iter().filter(|manifest| is_autoscaler(&manifest.id));
        autoscalers.filter_map(|autoscaler| scale_target(&autoscaler.value(), &autoscaler.id.namespace)).collect()
    }

    /// The group and kind that each of its CustomResourceDefinitions defines.
    pub fn defined_kinds(&self) -> Vec<(&Manifest, String, String)> {
        let definitions = self.manifests.iter().filter(|manifest| manifest.id.group == "apiextensions.k8s.io");
        let defined = definitions.filter_map(|definition| {
            let spec = &definition.value()["spec"];
            Some((definition, spec["group"].as_str()?.to_owned(), spec["names"]["kind"].as_str()?.to_owned()))
        });
        defined.collect()
    }
}
