//! Groups a release's objects by namespace, and folds the healthy ones of a large release.

use serde::Serialize;

use super::objects::{ObjectHealth, ObjectStatus};

/// With more objects than this, the healthy ones of a kind share a row.
const MAX_UNFOLDED: usize = 60;

#[derive(Serialize)]
pub struct NamespaceRows {
    /// `None` for cluster-scoped objects, and where all objects are in the release's own namespace.
    pub namespace: Option<String>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Row {
    Object(ObjectStatus),
    Healthy { kind: String, count: usize },
}

/// `objects` are sorted by namespace and kind.
pub fn group(objects: &[ObjectStatus], home: &str, is_full: bool) -> Vec<NamespaceRows> {
    let folds = !is_full && objects.len() > MAX_UNFOLDED;
    let mut groups = Vec::new();
    for group in objects.chunk_by(|one, other| one.id.namespace == other.id.namespace) {
        let namespace = &group[0].id.namespace;
        let is_implied = namespace.is_empty() || (namespace == home && group.len() == objects.len());
        let kinds = group.chunk_by(|one, other| one.id.kind == other.id.kind);
        let rows = kinds.flat_map(|objects| rows_of_kind(objects, folds)).collect();
        groups.push(NamespaceRows { namespace: (!is_implied).then(|| namespace.to_string()), rows });
    }
    groups
}

fn rows_of_kind(objects: &[ObjectStatus], folds: bool) -> Vec<Row> {
    let (folded, shown): (Vec<_>, Vec<_>) =
        objects.iter().partition(|object| folds && object.health == ObjectHealth::Healthy && object.drift.is_none());
    let mut rows: Vec<_> = shown.into_iter().cloned().map(Row::Object).collect();
    match folded[..] {
        [] => {}
        [only] => rows.push(Row::Object(only.clone())),
        [first, ..] => rows.push(Row::Healthy { kind: first.id.kind.to_string(), count: folded.len() }),
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::ObjectId;

    fn healthy(kind: &str, namespace: &str, name: &str) -> ObjectStatus {
        let id = ObjectId::new("", kind, namespace, name);
        ObjectStatus { id, health: ObjectHealth::Healthy, message: None, drift: None }
    }

    #[test]
    fn a_namespace_is_named_unless_it_goes_without_saying() {
        for (namespaces, expected) in [
            (&["shop", "shop"][..], &[None][..]),
            (&["other"], &[Some("other")]),
            (&["", "shop"], &[None, Some("shop")]),
            (&["other", "shop"], &[Some("other"), Some("shop")]),
        ] {
            let objects: Vec<_> = namespaces.iter().map(|namespace| healthy("Service", namespace, "a")).collect();
            let groups = group(&objects, "shop", false);
            assert_eq!(groups.iter().map(|group| group.namespace.as_deref()).collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn a_large_release_folds_what_is_healthy_and_has_not_drifted() {
        let rows = |count: usize, is_full| {
            let mut objects: Vec<_> = (1..count).map(|at| healthy("ConfigMap", "shop", &at.to_string())).collect();
            objects[3].health = ObjectHealth::Failed;
            objects[5].drift = Some("edited".to_owned());
            objects.push(healthy("Service", "shop", "web"));
            let label = |row: &Row| match row {
                Row::Object(object) => object.id.name.to_string(),
                Row::Healthy { kind, count } => format!("{count} {kind}"),
            };
            group(&objects, "shop", is_full)[0].rows.iter().map(label).collect::<Vec<_>>()
        };
        assert_eq!(rows(61, false), ["4", "6", "58 ConfigMap", "web"]);
        assert_eq!(rows(61, true).len(), 61);
        assert_eq!(rows(60, false).len(), 60);
    }
}
