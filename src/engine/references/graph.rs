//! The references between a release's objects, and out of it, as data.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::labels;
use super::linker::Linker;
use crate::engine::cluster::{Cluster, Found, Offline};
use crate::engine::object::Draft;
use crate::engine::spec::Pipeline;
use crate::engine::workloads::Workloads;
use crate::k8s::ObjectId;
use crate::yaml::{Node, Result};

#[derive(Serialize, Deserialize)]
pub struct Graph {
    /// In the order of the render.
    pub objects: Vec<ObjectId>,
    pub edges: Vec<Edge>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Edge {
    pub from: ObjectId,
    pub to: ObjectId,
    pub link: Link,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Link {
    /// It names an object of the release.
    Names,
    /// It selects a workload's pods by their labels.
    Selects,
    /// It names something outside the release that exists, is provided, or is optional.
    Outside,
    Dangling,
    /// In a tree, a release renders the object.
    Applies,
    /// In a tree, a release waits for another.
    DependsOn,
}

impl Graph {
    /// Of objects that are rendered already. It runs no template, and asks no cluster, so whatever they need from
    /// outside dangles.
    pub fn of_objects(objects: Vec<(ObjectId, Node)>, pipeline: &Pipeline) -> Result<Self> {
        let workloads = Workloads::new(&pipeline.checksums.clone().unwrap_or_default().workloads)?;
        let linker = Linker::new(&pipeline.references.clone().unwrap_or_default(), &workloads, "", &Offline)?;
        let drafts: Vec<_> = objects.into_iter().map(|(id, root)| Draft { id, root }).collect();
        linker.graph(&drafts, &Offline)
    }
}

impl Linker<'_> {
    pub fn graph(&self, objects: &[Draft], cluster: &dyn Cluster) -> Result<Graph> {
        let mut edges = BTreeSet::new();
        let mut answers = HashMap::new();
        for reference in self.references(objects) {
            let link = if reference.is_held {
                Link::Names
            } else if reference.is_required {
                if !answers.contains_key(&reference.target) {
                    let is_there =
                        matches!(cluster.find(&reference.target, false)?, Found::Present(_) | Found::Forbidden(_));
                    answers.insert(reference.target.clone(), if is_there { Link::Outside } else { Link::Dangling });
                }
                answers[&reference.target]
            } else {
                Link::Outside
            };
            edges.insert(Edge { from: reference.from.clone(), to: reference.target, link });
        }
        let selections = labels::selections(self.workloads, objects)?.into_iter();
        edges.extend(selections.map(|(from, to)| Edge { from: from.clone(), to: to.clone(), link: Link::Selects }));
        Ok(Graph {
            objects: objects.iter().map(|object| object.id.clone()).collect(),
            edges: edges.into_iter().collect(),
        })
    }
}
