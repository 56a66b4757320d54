//! How a set's namespaces are divided into waves, and how fast each goes.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Labels, Place, Selector};
use crate::api::{Approval, DURATION, OnFailure};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// In order. A namespace joins the first wave that matches it, and the rest go last, all at once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub waves: Vec<Wave>,

    /// Halt, the default, stops the rollout at the first failure. Rollback also returns the namespaces that were
    /// changed to the last good revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    /// A name for the status and for messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub name: Option<String>,

    /// Its namespaces. Without it, all that no earlier wave has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,

    /// Its clusters, by the labels of their Secrets. With both selectors, both must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<Selector>,

    /// How many of its namespaces may be changing at once: a count, or a percentage of the wave such as "10%", which
    /// is rounded down, but not below 1. Defaults to all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "count_or_percentage")]
    pub max_concurrent: Option<IntOrString>,

    /// How long all its namespaces must stay healthy before the next wave begins, such as "10m".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    pub soak: Option<String>,

    /// With Manual, the wave begins only once the set has the annotation trel.dev/approve, with the id in
    /// `status.plan`. Defaults to Automatic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
}

fn count_or_percentage(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "x-kubernetes-int-or-string": true,
        "pattern": "^(100|[1-9][0-9]?)%$",
        "minimum": 1,
        "maximum": 1_000_000,
    })
}

impl Rollout {
    /// The waves as written, and one for the rest unless some wave takes them.
    pub fn all_waves(&self) -> Vec<Wave> {
        let takes_rest = self.waves.iter().any(|wave| !wave.has_selector());
        self.waves.iter().cloned().chain((!takes_rest).then(Wave::default)).collect()
    }

    /// Names the waves whose selector matches no namespace. One may be mistyped, and then a canary is skipped.
    pub fn empty_waves(&self, sizes: &[usize]) -> Option<String> {
        let is_empty = |(index, wave): &(usize, &Wave)| wave.has_selector() && sizes.get(*index) == Some(&0);
        let titles: Vec<_> = self.waves.iter().enumerate().filter(is_empty).map(|(at, wave)| wave.title(at)).collect();
        let is_odd = !titles.is_empty() && sizes.iter().any(|size| *size > 0);
        let noun = if self.waves.iter().any(|wave| wave.selector.is_some()) { "namespace" } else { "cluster" };
        is_odd.then(|| format!("no {noun} is in {}", titles.join(" or ")))
    }

    pub(super) fn wave_of(&self, place: &Place, labels: &Labels) -> usize {
        let matches = |wave: &Wave| {
            let of_namespaces = wave.selector.as_ref().filter(|_| place.namespace().is_some());
            wave.cluster_selector.as_ref().is_none_or(|selector| selector.matches(&labels.cluster))
                && of_namespaces.is_none_or(|selector| selector.matches(&labels.namespace))
        };
        self.waves.iter().position(matches).unwrap_or(self.waves.len())
    }
}

impl Wave {
    fn has_selector(&self) -> bool {
        self.selector.is_some() || self.cluster_selector.is_some()
    }

    /// How many may change at once in a wave of this size.
    pub fn limit(&self, size: usize) -> usize {
        let limit = match &self.max_concurrent {
            None => size,
            Some(IntOrString::Int(count)) => usize::try_from(*count).unwrap_or(1),
            Some(IntOrString::String(text)) => {
                size * usize::from(text.trim_end_matches('%').parse::<u8>().unwrap_or(0)) / 100
            }
        };
        limit.max(1)
    }

    pub fn soak(&self) -> Duration {
        self.soak.as_deref().and_then(|text| humantime::parse_duration(text).ok()).unwrap_or_default()
    }

    /// `wave 2`, or `wave 2 (staging)`.
    pub fn title(&self, index: usize) -> String {
        let name = self.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        format!("wave {}{name}", index + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_rounded_down_but_never_to_nothing() {
        let limit = |text: &str, size| serde_yaml::from_str::<Wave>(text).unwrap().limit(size);
        assert_eq!([5, 19, 20].map(|size| limit("maxConcurrent: 10%", size)), [1, 1, 2]);
        assert_eq!((limit("maxConcurrent: 3", 50), limit("{}", 50)), (3, 50));
    }
}
