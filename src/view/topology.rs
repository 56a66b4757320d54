//! A deployed release as a graph: its live objects, the references between them, and their pods.
//!
//! It fetches and renders nothing, so it is quick, and works while a source is down.

use std::collections::{BTreeSet, HashMap};

use futures::StreamExt;
use futures::future::join_all;

use super::graph::Diagram;
use super::pods::{self, Pod};
use super::status::{self, Inspection, ObjectHealth, ObjectStatus};
use crate::api::TemplateRelease;
use crate::apply::MANAGED_LABEL;
use crate::connection::{self, Live, Scoped, Selection};
use crate::engine::{Graph, Link};
use crate::k8s::{ObjectId, Workload};
use crate::yaml::{Node, Origin, Result};

/// Each of these costs a request.
const MAX_WORKLOADS_WITH_PODS: usize = 16;
const MAX_OUTSIDE_CHECKED: usize = 200;
const MAX_IN_FLIGHT: usize = 16;

pub struct Topology {
    /// The cluster that the objects are in, unless it cannot be reached.
    pub client: Option<Scoped>,
    pub diagram: Diagram,
    /// As `trel status` has them.
    pub objects: Vec<ObjectStatus>,
    /// By their workload. In a large release only some workloads have them, the unhealthy ones first.
    pub pods: HashMap<ObjectId, Vec<Pod>>,
    /// The workloads that have a message, or whose pods have one. They are not masked.
    pub troubled: Vec<(ObjectId, Live)>,
    /// Where a change could change it.
    pub selections: Vec<Selection>,
}

pub async fn of(home: &Scoped, release: &TemplateRelease) -> Result<Topology> {
    let Inspection { client, objects, mut live } = status::inspect(home, release).await?;
    let named = objects.iter().filter(|object| !object.id.name.is_empty());
    let document = |id| live.get(id).map(|live| Node::from_json(&live.value, &Origin::default())).unwrap_or_default();
    let documents = named.map(|object| (object.id.clone(), document(&object.id))).collect();
    let mut graph = Graph::of_objects(documents, &release.spec.pipeline)?;
    let mut pods = HashMap::new();
    let mut selections = Vec::new();
    if let Some(client) = &client {
        (pods, ()) = futures::join!(read_pods(client, &objects, &live), check_outside(client, &mut graph));
        selections = inventory_selections(client, release);
        let namespaces: BTreeSet<_> = pods.keys().map(|workload| &workload.namespace).collect();
        selections.extend(namespaces.into_iter().map(|namespace| Selection::all(pods::resource(), Some(namespace))));
    }
    let has_trouble = |id| pods.get(id).into_iter().flatten().any(|pod: &Pod| pod.trouble.is_some());
    let troubled = objects.iter().filter(|object| object.message.is_some() || has_trouble(&object.id));
    let troubled = troubled.filter(|object| Workload::of(&object.id.group, &object.id.kind).is_some());
    let troubled = troubled.filter_map(|object| live.remove_entry(&object.id)).take(MAX_WORKLOADS_WITH_PODS).collect();
    let namespace = release.spec.target_namespace.as_ref().or(release.metadata.namespace.as_ref());
    let diagram = Diagram::new(graph, namespace.map_or("", String::as_str));
    Ok(Topology { client, diagram, objects, pods, troubled, selections })
}

impl Topology {
    /// A kubelet or a controller can quote a secret, so these must be masked before they are shown.
    pub fn messages(&mut self) -> impl Iterator<Item = &mut String> {
        let objects = self.objects.iter_mut().filter(|object| !object.id.name.is_empty());
        let troubles = self.pods.values_mut().flatten().map(|pod| &mut pod.trouble);
        objects.map(|object| &mut object.message).chain(troubles).flatten()
    }
}

/// Pods only add detail, so a workload whose pods cannot be read has none.
async fn read_pods(
    client: &Scoped,
    objects: &[ObjectStatus],
    live: &HashMap<ObjectId, Live>,
) -> HashMap<ObjectId, Vec<Pod>> {
    let mut workloads: Vec<_> = objects.iter().filter(|it| Workload::of(&it.id.group, &it.id.kind).is_some()).collect();
    workloads.sort_by_key(|workload| workload.health == ObjectHealth::Healthy);
    let mut reads = Vec::new();
    for ObjectStatus { id, .. } in workloads.into_iter().take(MAX_WORKLOADS_WITH_PODS) {
        let Some(workload) = live.get(id) else { continue };
        reads.push(
            async move { (id.clone(), pods::of_workload(client, id, &workload.value).await.unwrap_or_default()) },
        );
    }
    join_all(reads).await.into_iter().collect()
}

/// A reference dangles only if the cluster says that its target is not there.
async fn check_outside(client: &Scoped, graph: &mut Graph) {
    let dangling = graph.edges.iter().filter(|edge| edge.link == Link::Dangling);
    let targets: BTreeSet<_> = dangling.map(|edge| edge.to.clone()).collect();
    let checks: Vec<_> = targets.into_iter().take(MAX_OUTSIDE_CHECKED).map(|id| if_absent(client, id)).collect();
    let absent: Vec<_> = futures::stream::iter(checks).buffered(MAX_IN_FLIGHT).collect().await;
    for edge in &mut graph.edges {
        if edge.link == Link::Dangling && !absent.iter().flatten().any(|id| *id == edge.to) {
            edge.link = Link::Outside;
        }
    }
}

async fn if_absent(client: &Scoped, id: ObjectId) -> Option<ObjectId> {
    let is_absent = match client.discovery().resource_in_any_version(&id.group, &id.kind).await {
        Ok(resource) => matches!(client.get(&resource.api_version, &id).await, Ok(None)),
        Err(error) => matches!(error, connection::Error::UnknownKind { .. }),
    };
    is_absent.then_some(id)
}

fn inventory_selections(client: &Scoped, release: &TemplateRelease) -> Vec<Selection> {
    let mut selections = Vec::new();
    for kind in release.status.iter().flat_map(|status| &status.inventory) {
        let Some(resource) = client.discovery().known_resource(&kind.api_version, &kind.kind) else { continue };
        let namespaces = kind.namespaces.iter().map(|name| Some(name.as_str()));
        for namespace in namespaces.chain(kind.namespaces.is_empty().then_some(None)) {
            selections.push(Selection::all(resource.clone(), namespace).with_labels(MANAGED_LABEL));
        }
    }
    selections
}
