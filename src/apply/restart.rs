//! Whether a change to a workload replaces its running pods.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::k8s::{ObjectId, rolls_out};

/// Whether a StatefulSet that is created again can adopt the pods of the old one, so that they and their data stay up.
/// Pods that its selector does not match would only hold on to the names that it needs.
pub(super) fn adopts_old_pods(id: &ObjectId, before: &Value, after: &Value) -> bool {
    let labels = BTreeMap::<String, String>::deserialize(&before["spec"]["template"]["metadata"]["labels"]);
    let selector = Selector::try_from(LabelSelector::deserialize(&after["spec"]["selector"]).unwrap_or_default());
    id.kind == "StatefulSet" && selector.is_ok_and(|selector| selector.matches(&labels.unwrap_or_default()))
}

/// Whether its pods go when it is deleted and created again. A CronJob has none.
pub fn loses_pods_when_replaced(id: &ObjectId, before: &Value, after: &Value) -> bool {
    id.kind != "CronJob" && !adopts_old_pods(id, before, after)
}

/// `template` is the keys that lead to the pod template.
pub fn restarts(id: &ObjectId, template: &[String], before: &Value, after: &Value, is_replaced: bool) -> bool {
    let pods = |workload| template.iter().try_fold(workload, |value: &Value, key| value.get(key));
    (is_replaced && loses_pods_when_replaced(id, before, after))
        || (pods(before) != pods(after) && rolls_out(id, after))
}
