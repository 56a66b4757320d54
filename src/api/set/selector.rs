//! Selects namespaces or clusters by their labels. It is Kubernetes' label selector, with a schema that refuses a malformed one.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{Expression, SelectorExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that it must have, with these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,

    /// Further requirements, all of which must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
        "message": "In and NotIn need values, and Exists and DoesNotExist take none",
    },
]))]
pub struct Requirement {
    /// The label.
    pub key: String,

    /// In, NotIn, Exists or DoesNotExist.
    pub operator: Operator,

    /// The values for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// The object's labels, if they match and it is not being deleted.
    pub fn select(&self, metadata: &ObjectMeta) -> Option<BTreeMap<String, String>> {
        let labels = metadata.labels.clone().unwrap_or_default();
        (metadata.deletion_timestamp.is_none() && self.matches(&labels)).then_some(labels)
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let equalities = self.match_labels.iter().map(|(key, value)| Expression::Equal(key.clone(), value.clone()));
        let selector: kube::core::Selector =
            equalities.chain(self.match_expressions.iter().map(Requirement::expression)).collect();
        selector.matches(labels)
    }
}

impl Requirement {
    fn expression(&self) -> Expression {
        let key = self.key.clone();
        let values = self.values.iter().cloned().collect();
        match self.operator {
            Operator::In => Expression::In(key, values),
            Operator::NotIn => Expression::NotIn(key, values),
            Operator::Exists => Expression::Exists(key),
            Operator::DoesNotExist => Expression::DoesNotExist(key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_treats_a_missing_label_as_kubernetes_does() {
        let labels = BTreeMap::from([("tier".to_owned(), "app".to_owned())]);
        for (requirement, is_match) in [
            ("{key: tier, operator: In, values: [app, db]}", true),
            ("{key: tier, operator: NotIn, values: [app]}", false),
            ("{key: zone, operator: In, values: [a]}", false),
            ("{key: zone, operator: NotIn, values: [a]}", true),
            ("{key: zone, operator: Exists}", false),
            ("{key: zone, operator: DoesNotExist}", true),
        ] {
            let selector: Selector = serde_yaml::from_str(&format!("matchExpressions: [{requirement}]")).unwrap();
            assert_eq!(selector.matches(&labels), is_match, "{requirement}");
        }
    }
}
