//! Runs a release's policies on its objects as the API server has them, with its defaults and its webhooks' changes.

use super::env::Env;
use crate::api::Reason;
use crate::apply::Render;
use crate::connection::Live;
use crate::engine::Violation;
use crate::operator::report::{MAX_NAMED, NotReady};
use crate::wording::abridged;

pub fn has_policies(env: &Env<'_>, render: &Render) -> bool {
    !render.policies.is_empty() || !env.tools().policies.is_empty()
}

/// An object's JSON, if there are policies to run on it.
pub fn evidence(env: &Env<'_>, render: &Render, live: Option<&Live>) -> Option<String> {
    live.filter(|_| has_policies(env, render)).map(|live| live.value.to_string())
}

/// With `is_sensitive`, what a policy says is left out, since it may quote a secret.
pub async fn enforce(env: &Env<'_>, render: &Render, objects: Vec<String>, is_sensitive: bool) -> Result<(), NotReady> {
    if objects.is_empty() {
        return Ok(());
    }
    // The administrator's may have changed since the render was stored.
    let policies = env.tools().policies.with_stored(&render.policies);
    let report = env.tools().workers.run(&env.grant.name().namespace, move |pool| pool.check(&policies, objects)).await;
    let report = report.map_err(|error| {
        let cause = if is_sensitive { "its error may quote a secret".to_owned() } else { error.to_string() };
        NotReady::new(Reason::PolicyDenied, format!("a policy failed on what the API server returned: {cause}"))
    })?;
    let describe = |violation: &Violation| {
        if is_sensitive || violation.object.kind == "Secret" {
            Violation { message: "(masked)".to_owned(), ..violation.clone() }.to_string()
        } else {
            violation.to_string()
        }
    };
    let (denials, warnings): (Vec<_>, Vec<_>) = report.violations.iter().partition(|violation| violation.is_denial);
    for warning in warnings {
        // The render has usually said the same.
        if !env.notices.mentions(&warning.to_string()) {
            env.notices.add(Reason::RenderWarning, format!("as the API server has it: {}", describe(warning)));
        }
    }
    if denials.is_empty() {
        return Ok(());
    }
    let denials = abridged(denials.into_iter().map(describe), MAX_NAMED, "; ");
    Err(NotReady::new(Reason::PolicyDenied, format!("as the API server has it: {denials}")))
}
