//! A render that is kept, to be shown and to be compared with a later one.

use super::against::{self, Side};
use super::mask::Mask;
use super::report::to_yaml;
use super::{Diff, groups};
use crate::engine::spec::Checksums;
use crate::engine::{Object, Secrets};
use crate::k8s::ObjectId;
use crate::yaml::Result;

/// It holds secrets, and masks all that it returns.
pub struct Snapshot {
    pub(in crate::view) objects: Vec<Object>,
    pub(in crate::view) secrets: Secrets,
    pub(in crate::view) checksums: Checksums,
}

impl Snapshot {
    pub fn len(&self) -> usize {
        self.objects.len()
    }

    /// In the order of the render.
    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.objects.iter().map(|object| &object.id)
    }

    /// The objects at these places of that order, each with the `file:line` of its document and its YAML.
    pub fn documents(&self, places: impl Iterator<Item = usize>) -> Vec<(&ObjectId, &str, String)> {
        let mask = Mask::new(&self.secrets, None);
        let mut documents = Vec::new();
        for Object { id, json, origin, .. } in places.filter_map(|place| self.objects.get(place)) {
            let mut object = json.parse().unwrap_or_default();
            mask.pair(id, None, Some(&mut object));
            documents.push((id, origin.as_str(), to_yaml(Some(object))));
        }
        documents
    }

    pub fn changes_since(&self, older: &Self) -> Result<Diff> {
        let side = |snapshot: &Self| Side::of_objects(&snapshot.objects, &snapshot.secrets, &snapshot.checksums);
        let groups = groups::group(vec![against::report(side(older), side(self), None)?], &[], false);
        Ok(Diff { summary: groups::summary(&groups), groups, warnings: Vec::new() })
    }
}
