//! Dry-runs a revision's changes before any of them is written.

use std::borrow::Cow;
use std::collections::HashMap;

use super::env::Env;
use super::policy::{enforce, evidence};
use super::rights;
use super::upcoming::Upcoming;
use crate::api::Masked;
use crate::apply::{Action, Cause, Manifest, Refusal, Render};
use crate::k8s::ObjectId;
use crate::operator::report::NotReady;
use crate::operator::runtime::in_parallel;
use crate::state::{Entry, Role, State};
use crate::wording::abridged;

/// From this many changes on, the status says that a rollout has begun before it is over.
const LONG_ROLLOUT: usize = 50;

#[derive(Clone, Copy)]
pub struct DryRun {
    pub action: Action,
    pub adopts: bool,
    /// Whether the policies have seen its result.
    pub was_previewed: bool,
}

/// They are not trusted across a wait.
pub type DryRuns = HashMap<ObjectId, DryRun>;

/// Fails unless each of these objects of the `next` state passes a dry run and the policies, or cannot be checked yet.
/// What makes way for another object of its wave is moved ahead of that.
pub async fn preflight(
    env: &Env<'_>,
    next: &mut State,
    render: &Render,
    ids: &[ObjectId],
) -> Result<DryRuns, NotReady> {
    if ids.len() >= LONG_ROLLOUT {
        let message = Masked::of(&[&"checking and applying ", &ids.len(), &" objects"]);
        env.reporter.lock().await.report_progress(env.grant, env.release, &message).await;
    }
    let applier = &env.applier_for(render);
    let entries = ids.iter().filter_map(|id| next.inventory.get_key_value(id)).collect();
    let results = in_parallel(entries, |(id, entry)| async move {
        let manifest = to_write(render, id, entry)?;
        let result = applier.check(&manifest, entry.uid.is_none()).await;
        let result =
            result.map(|checked| (checked.action, checked.adopts, evidence(env, render, checked.preview.as_ref())));
        Some((id, entry, result.map_err(|refusal| (label(&manifest), refusal))))
    });
    let results = results.await;

    let results: Vec<_> = results.into_iter().flatten().collect();
    let passed = results.iter().filter(|(.., result)| result.is_ok()).map(|(id, ..)| *id).collect();
    let upcoming = Upcoming::new(render, next, passed, env.spec().prune.comes_first());
    let mut moved = Vec::new();
    let mut dry_runs = DryRuns::new();
    let mut previews = Vec::new();
    let mut refusals = Vec::new();
    let mut forbidden = Vec::new();
    for (id, entry, result) in results {
        match result {
            Ok((action, adopts, preview)) => {
                dry_runs.insert(id.clone(), DryRun { action, adopts, was_previewed: preview.is_some() });
                previews.extend(preview);
            }
            Err((_, refusal)) if upcoming.may_resolve(id, entry, &refusal) => {}
            Err((label, refusal)) => {
                if let Some(ahead) = upcoming.making_way(id, entry, &refusal) {
                    moved.extend(ahead);
                    continue;
                }
                forbidden.extend(render.hook(id, entry.hook).filter(|_| refusal.cause == Cause::Forbidden));
                refusals.push((label, with_clash_hint(refusal, id, next)));
            }
        }
    }
    if let Err(refused) = NotReady::unless_none(&refusals) {
        // First, since the list of objects is cut short.
        let lacking = rights::lacking(&env.client, forbidden).await;
        if lacking.is_empty() {
            return Err(refused);
        }
        return Err(refused.context(format!("the ServiceAccount may not {}", lacking.join("; nor "))));
    }
    enforce(env, render, previews, next.current().is_some_and(|current| current.is_sensitive)).await?;
    for (id, stage) in moved {
        if let Some(entry) = next.inventory.get_mut(&id) {
            entry.step.stage = entry.step.stage.min(stage);
        }
    }
    Ok(dry_runs)
}

/// It is how an object's definition is found once its kind is no longer served.
pub fn learn_plural(env: &Env<'_>, id: &ObjectId, entry: &mut Entry) {
    if let Some(resource) = env.client.discovery().known_resource(&entry.api_version, &id.kind) {
        entry.plural = Some(resource.plural);
    }
}

/// The manifest to write for an entry. A hook's is marked with its run.
pub fn to_write<'a>(render: &'a Render, id: &ObjectId, entry: &Entry) -> Option<Cow<'a, Manifest>> {
    let manifest = render.hook(id, entry.hook)?;
    Some(if entry.role == Role::Hook {
        Cow::Owned(manifest.for_run(id, entry.wanted))
    } else {
        Cow::Borrowed(manifest)
    })
}

pub fn label(manifest: &Manifest) -> String {
    format!("{} ({})", manifest.id, manifest.origin)
}

pub fn with_clash_hint(mut refusal: Refusal, id: &ObjectId, state: &State) -> Refusal {
    let mut old = state.with_role(Role::Stale).map(|(old, _)| old).filter(|old| old.kind == id.kind).peekable();
    if (refusal.cause == Cause::Clash || refusal.is_over_quota()) && old.peek().is_some() {
        let old = abridged(old, 3, ", ");
        refusal.message += &format!("; if {old}, which is to be pruned, holds it, set spec.prune.order to BeforeApply");
    }
    refusal
}
