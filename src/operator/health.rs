//! Judges an object's health, by the release's own rule for its kind if there is one.

use std::sync::Arc;

use super::Context;
use super::deployed::{Deployed, Sighting};
use crate::api::HealthRule;
use crate::cluster::{self, Fingerprint, Finished, Health, Live};
use crate::k8s::ObjectId;
use crate::yaml::Diagnostic;

pub struct Judge {
    pub context: Arc<Context>,
    /// The release's.
    pub namespace: String,
    pub rules: Vec<HealthRule>,
}

impl Judge {
    fn rule_for(&self, id: &ObjectId) -> Option<&HealthRule> {
        self.rules.iter().find(|rule| rule.judges(id))
    }

    /// Whether such an object's health is worth a read.
    pub fn has_health(&self, id: &ObjectId) -> bool {
        cluster::has_health(id) || self.rule_for(id).is_some()
    }

    pub async fn health(&self, id: &ObjectId, live: &Live) -> Health {
        let Some(rule) = self.rule_for(id).filter(|_| !live.is_terminating()) else {
            return cluster::health_of(id, &live.value);
        };
        let (context, source, object) = (self.context.clone(), rule.starlark.clone(), live.value.to_string());
        let verdict = self.context.workers.run(&self.namespace, move || context.pool.health(source, object)).await;
        Health::by_rule(id, verdict.unwrap_or_else(|error| Err(Diagnostic::error(error.to_string()))))
    }

    pub async fn sight(&self, id: &ObjectId, live: &Live, fingerprint: Option<Fingerprint>) -> Sighting {
        let health = self.health(id, live).await;
        let has_ended = !matches!(health, Health::Progressing(_)) && live.value["spec"]["suspend"] != true;
        Sighting { uid: live.uid().to_owned(), version: live.version().to_owned(), fingerprint, health, has_ended }
    }

    /// The last that is known of an object's health, without any request.
    pub fn known(&self, deployed: &Deployed, id: &ObjectId) -> Option<Health> {
        match &deployed.state.inventory.get(id)?.finished {
            Some(Finished::Succeeded) => Some(Health::Healthy),
            Some(Finished::Failed(why)) => Some(Health::Failed(why.clone())),
            None => {
                let seen = deployed.observed.get(id).and_then(|observed| observed.health.clone());
                seen.or_else(|| (!self.has_health(id)).then_some(Health::Healthy))
            }
        }
    }
}
