//! What a set's pass works with and does not change.

use std::sync::Arc;

use kube::ResourceExt;

use crate::api::{TemplateRelease, TemplateReleaseSet, TemplateReleaseSpec, annotation};
use crate::operator::access::Grant;
use crate::operator::inputs::Tools;
use crate::operator::notify::{Audience, Outbox};
use crate::operator::report::Notices;
use crate::operator::runtime::Registry;
use crate::operator::runtime::shard::Shard;
use crate::state::{Keys, Purpose};

/// What all sets share.
pub struct Shared {
    pub tools: Arc<Tools>,
    pub outbox: Arc<Outbox>,
    pub sets: Registry<TemplateReleaseSet>,
    pub releases: Arc<Registry<TemplateRelease>>,
    pub shard: Shard,
}

pub struct Env<'a> {
    pub shared: &'a Shared,
    pub set: &'a Arc<TemplateReleaseSet>,
    pub grant: &'a Grant<TemplateReleaseSet>,
    pub notices: &'a Notices,
}

impl<'a> Env<'a> {
    pub fn keys(&self) -> &'a Keys {
        &self.shared.tools.keys
    }

    pub fn template(&self) -> &'a TemplateReleaseSpec {
        &self.set.spec.blueprint.template.spec
    }

    pub fn audience(&self) -> Audience<'a, TemplateReleaseSet> {
        Audience { outbox: &self.shared.outbox, grant: self.grant, own: &self.set.spec.notify, spec: self.template() }
    }

    pub fn annotation(&self, name: &str) -> Option<&'a String> {
        self.set.annotations().get(name)
    }

    pub fn plan_id(&self, parts: &[String]) -> String {
        let published = self.set.status.as_ref().and_then(|status| status.plan.as_ref()).map(|plan| &plan.id);
        let issued = published.into_iter().chain(self.annotation(annotation::APPROVE)).map(String::as_str);
        self.keys().issue(Purpose::Plan, parts, issued).to_string()
    }

    pub fn is_approved(&self, plan_id: &str) -> bool {
        self.annotation(annotation::APPROVE).is_some_and(|approved| approved == plan_id)
    }
}
