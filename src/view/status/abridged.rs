//! The few fields of a release or a set that its summary comes from.
//!
//! Passing over the rest makes a list of thousands quick to read, and lets no spec of a later trel spoil it.

use kube::core::Object;
use serde::Deserialize;

use super::summary::Summary;
use crate::api::set::{TemplateReleaseSetSpec, TemplateReleaseSetStatus};
use crate::api::{
    ClusterRef, Conditions, Pin, Plan, TemplateRelease, TemplateReleaseSet, TemplateReleaseSpec, TemplateReleaseStatus,
};
use crate::view::target::{Target, TargetKind};

pub type Abridged = Object<Spec, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    suspend: bool,
    target_namespace: Option<String>,
    cluster: Option<Box<ClusterRef>>,
    pin: Option<Pin>,
    /// That of a set.
    template: Option<Box<Template>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Template {
    spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    conditions: Conditions,
    revision: Option<i64>,
    plan: Option<Plan>,
}

pub fn summary(kind: TargetKind, Abridged { metadata, spec, status, .. }: Abridged) -> Summary {
    let Status { conditions, revision, plan } = status.unwrap_or_default();
    let target = match kind {
        TargetKind::Release => {
            let status = Some(TemplateReleaseStatus { conditions, revision, plan, ..Default::default() });
            Target::Release(TemplateRelease { metadata, spec: spec.into(), status }.into())
        }
        TargetKind::Set => {
            let status = Some(TemplateReleaseSetStatus { conditions, revision, plan, ..Default::default() });
            let mut own = TemplateReleaseSetSpec { suspend: spec.suspend, ..Default::default() };
            own.blueprint.template.spec = spec.template.map(|template| template.spec.into()).unwrap_or_default();
            Target::Set(TemplateReleaseSet { metadata, spec: own, status }.into())
        }
    };
    Summary::without_status(&target)
}

impl From<Spec> for TemplateReleaseSpec {
    fn from(Spec { suspend, target_namespace, cluster, pin, .. }: Spec) -> Self {
        Self { suspend, target_namespace, cluster, pin, ..Default::default() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::fixtures::{condition, release, set};

    #[test]
    fn it_gives_the_summary_that_the_whole_object_does() {
        let conditions = [condition("Ready", "False", "Halted"), condition("Stalled", "True", "Halted")];
        let status = json!({"conditions": conditions, "revision": 2, "plan": {"id": "a", "summary": "b"}});
        let pin = json!({"set": "base", "digest": "c", "seal": "d"});
        let spec = json!({"suspend": true, "targetNamespace": "e", "cluster": {"secretName": "f"}, "pin": pin});
        let release = release(json!({"spec": spec, "status": status}));
        let mut set = set(&status);
        set.spec.blueprint.template.spec.target_namespace = Some("g".to_owned());
        for (whole, target) in
            [(json!(release), Target::Release(release.into())), (json!(set), Target::Set(set.into()))]
        {
            let abridged = summary(target.kind(), serde_json::from_value(whole).unwrap());
            assert_eq!(json!(abridged), json!(Summary::without_status(&target)));
        }
    }
}
