//! Finds all the rights that a release lacks, where the API server names only the first for each object.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::apply::Manifest;
use crate::connection::{Resource, Scoped};
use crate::operator::runtime::in_parallel;

/// What it takes to apply an object and keep it applied.
const VERBS: [&str; 3] = ["get", "create", "patch"];
/// Each costs a request for each verb, at each attempt.
const MAX_KINDS: usize = 64;

/// The missing verbs for each resource and namespace of these objects, such as `create, patch services in shop`.
pub async fn lacking(client: &Scoped, refused: Vec<&Manifest>) -> Vec<String> {
    let examples: BTreeMap<_, _> =
        refused.into_iter().map(|it| ((&it.id.namespace, &it.id.group, &it.id.kind), it)).collect();
    let found = in_parallel(examples.into_values().take(MAX_KINDS).collect(), |manifest| async move {
        let id = &manifest.id;
        let reviews = Resource::new("authorization.k8s.io/v1", "selfsubjectaccessreviews", false);
        let plural = client.resource(&manifest.api_version, &id.kind).await.ok()?.plural;
        let mut verbs = Vec::new();
        for verb in VERBS {
            let attributes = json!({"verb": verb, "group": id.group, "resource": plural, "namespace": id.namespace, "name": id.name});
            let review: Value =
                client.create(&reviews, "", &json!({"spec": {"resourceAttributes": attributes}})).await.ok()?;
            verbs.extend((review["status"]["allowed"] != true).then_some(verb));
        }
        let group = if id.group.is_empty() { String::new() } else { format!(".{}", id.group) };
        let place = if id.namespace.is_empty() { "the cluster" } else { &id.namespace };
        (!verbs.is_empty()).then(|| format!("{} {plural}{group} in {place}", verbs.join(", ")))
    });
    found.await.into_iter().flatten().collect()
}
