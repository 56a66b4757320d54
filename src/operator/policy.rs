//! Runs a release's policies on its objects as the API server has them, with its defaults and its webhooks' changes.

use super::pass::{MOST_NAMED, Pass};
use super::problem::{Problem, Reason};
use crate::cluster::{Live, Render, abridged};
use crate::engine::Violation;

/// An object's JSON, if the render has policies to run on it.
pub fn evidence(render: &Render, live: Option<&Live>) -> Option<String> {
    live.filter(|_| !render.policies.is_empty()).map(|live| live.value.to_string())
}

impl Pass<'_> {
    /// With `is_sensitive`, what a policy says is left out, since it may quote a secret.
    pub async fn enforce(&mut self, render: &Render, objects: Vec<String>, is_sensitive: bool) -> Result<(), Problem> {
        if objects.is_empty() {
            return Ok(());
        }
        let (context, policies) = (self.context.clone(), render.policies.clone());
        let namespace = self.release.metadata.namespace.as_deref().unwrap_or_default();
        let verdict = self.context.workers.run(namespace, move || context.pool.check(&policies, objects)).await;
        let verdict = verdict.map_err(|error| error.to_string()).and_then(|run| run.map_err(|error| error.to_string()));
        let verdict = verdict.map_err(|error| {
            let cause = if is_sensitive { "its error may quote a secret" } else { &error };
            Problem::new(Reason::PolicyDenied, format!("a policy failed on what the API server returned: {cause}"))
        })?;
        let describe = |violation: &Violation| {
            let is_masked = is_sensitive || violation.object.kind == "Secret";
            let shown = if is_masked {
                Violation { message: "(masked)".to_owned(), ..violation.clone() }
            } else {
                violation.clone()
            };
            shown.to_string()
        };
        let (denials, warnings): (Vec<_>, Vec<_>) =
            verdict.violations.iter().partition(|violation| violation.is_denial);
        for warning in warnings {
            // The render has usually said the same.
            if !self.events.mentions(&warning.to_string()) {
                self.events.add(Reason::RenderWarning, format!("as the API server has it: {}", describe(warning)));
            }
        }
        if denials.is_empty() {
            return Ok(());
        }
        let denials = abridged(denials.into_iter().map(describe), MOST_NAMED, "; ");
        Err(Problem::new(Reason::PolicyDenied, format!("as the API server has it: {denials}")))
    }
}
