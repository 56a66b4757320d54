//! Finds the namespaces of a set, and resolves the release of each.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Loader;
use crate::api::TemplateReleaseSet;
use crate::api::set::Member;
use crate::cli::output;
use crate::engine::Key;
use crate::fetch::{self, Pins, Resolved, Tenant};
use crate::yaml::{Diagnostic, Result};

/// Kubernetes gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

impl Loader<'_> {
    pub(super) fn members_of(&self, set: &TemplateReleaseSet) -> Result<Vec<Member>> {
        let mut by_name = self.around.namespaces()?;
        let target = self.args.target.as_ref().map(|name| (name, by_name.contains_key(name)));
        for (name, meta) in &mut by_name {
            meta.labels.get_or_insert_default().insert(NAME_LABEL.to_owned(), name.clone());
        }
        let mut members = set.members(&by_name.into_values().collect::<Vec<ObjectMeta>>());
        let Some((name, is_known)) = target else {
            let size = |wave| members.iter().filter(|member| member.wave == wave).count();
            let sizes: Vec<_> = (0..=set.spec.rollout.waves.len()).map(size).collect();
            if let Some(warning) = set.spec.rollout.empty_waves(&sizes).filter(|_| self.around.on.is_some()) {
                output::report(&Diagnostic::warning(warning).help("check the selector: an empty wave passes at once"));
            }
            let none = Diagnostic::error("the set matches no Namespace in its file")
                .help("name one with --for, or take the cluster's with --live");
            return if members.is_empty() && self.around.on.is_none() { Err(none) } else { Ok(members) };
        };
        members.retain(|member| member.namespace == *name);
        match (members.is_empty(), is_known) {
            (false, _) => Ok(members),
            (true, true) => Err(Diagnostic::error(format!("--for: the set does not match the namespace {name}"))),
            (true, false) => {
                let labels = BTreeMap::from([(NAME_LABEL.to_owned(), name.clone())]);
                Ok(vec![Member { namespace: name.clone(), labels, wave: 0 }])
            }
        }
    }

    pub(super) async fn resolve_member(
        &self,
        set: &TemplateReleaseSet,
        Member { namespace, labels, .. }: &Member,
        pins: &Pins,
    ) -> Result<Resolved, fetch::Error> {
        let blueprint = &set.spec.blueprint;
        let overrides = match &blueprint.overrides {
            Some(own) => {
                self.around.read("ConfigMap", namespace, &own.config_map.name).await.map_err(fetch::Error::Values)?
            }
            None => None,
        };
        let [set_namespace, set_name] =
            [&set.metadata.namespace, &set.metadata.name].map(|it| it.as_deref().unwrap_or_default());
        let tenant = Tenant { blueprint, set_namespace, set_name, namespace, labels: Some(labels), overrides };
        fetch::resolve_member(tenant, &self.around, &self.fetcher, &Key::offline(), pins).await
    }
}
