//! A release's own health rules, which take the place of trel's for their kinds.

use super::rules::{health_in, rule_for};
use super::verdict::Health;
use crate::api::HealthRule;
use crate::connection::{Live, Scoped};
use crate::engine::HealthCode;
use crate::k8s::ObjectId;
use crate::yaml::Diagnostic;

/// Judges objects by a release's own rule for their kind if there is one, and else by trel's.
#[derive(Clone, Copy)]
pub struct Judge<'a>(pub &'a [HealthRule]);

impl Judge<'_> {
    /// Whether a change to such an object can change its health, and so is worth a read.
    pub fn has_health(self, id: &ObjectId) -> bool {
        rule_for(id).is_some() || self.0.iter().any(|rule| rule.judges(id))
    }

    /// The health that trel's own rules give it. `None` if it is for a rule of the release to say.
    pub async fn without_rules(self, client: &Scoped, id: &ObjectId, live: &Live) -> Option<Health> {
        if self.rule(id, live).is_some() { None } else { Some(health_in(client, id, live).await) }
    }

    fn rule(&self, id: &ObjectId, live: &Live) -> Option<&HealthRule> {
        self.0.iter().find(|rule| rule.judges(id) && !live.is_terminating())
    }

    /// `run` takes a rule's code and the object's JSON to a sandbox, and returns the rule's word and message.
    pub async fn health<F>(
        self,
        client: &Scoped,
        id: &ObjectId,
        live: &Live,
        run: impl FnOnce(HealthCode, String) -> F,
    ) -> Health
    where
        F: Future<Output = Result<(String, String), Diagnostic>>,
    {
        match self.rule(id, live) {
            Some(rule) => Health::by_rule(id, run(rule.code(), live.value.to_string()).await),
            None => health_in(client, id, live).await,
        }
    }
}

impl Health {
    /// What a user's rule has said. A rule often trips over a status that is not there yet, so its failure is not the
    /// object's.
    fn by_rule(id: &ObjectId, verdict: Result<(String, String), Diagnostic>) -> Self {
        match verdict {
            Ok((word, _)) if word == "Healthy" => Self::Healthy,
            Ok(_) | Err(_) if id.kind == "Secret" => {
                Self::Progressing("its health rule does not find it healthy".to_owned())
            }
            Ok((word, message)) if word == "Failed" => Self::Failed(message),
            Ok((_, message)) => Self::Progressing(message),
            Err(error) => Self::Progressing(format!("its health rule failed: {error}")),
        }
    }
}
