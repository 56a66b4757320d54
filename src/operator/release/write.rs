//! Writes the objects of one step of a rollout, once all of them have passed a dry run and the policies.

use std::borrow::Cow;

use super::env::Env;
use super::health::{after_write, note_in_sync};
use super::ledger::Ledger;
use super::observed::Observed;
use super::policy::{enforce, evidence};
use super::preflight::{DryRun, DryRuns, label, learn_plural, to_write, with_clash_hint};
use crate::api::Reason;
use crate::apply::{Action, Applier, Cause, Checked, Manifest, Refusal, Render, possible_bridge};
use crate::k8s::{ObjectId, runs_to_an_end};
use crate::operator::report::{MAX_NAMED, NotReady, Stage};
use crate::operator::runtime::in_parallel;
use crate::state::{Finished, Role};
use crate::wording::abridged;

const UNLISTED: &str = "it would be deleted and created again, which the approved plan did not list; once the \
    revision has timed out, `trel reconcile` makes a new plan";

struct Write<'a> {
    manifest: &'a Manifest,
    action: Action,
    /// Whether the policies have seen a preview of it. If not, they see the result.
    was_previewed: bool,
}

pub async fn write(
    env: &Env<'_>,
    ledger: &mut Ledger,
    observed: &mut Observed,
    dry_runs: &mut DryRuns,
    ids: &[ObjectId],
) -> Result<(), NotReady> {
    let _timer = env.tools().metrics.time(Stage::Apply);
    ledger.save_intent(env.notices).await?;
    let render = ledger.render(env.notices);
    let manifests: Option<Vec<_>> = ids.iter().map(|id| to_write(&render, id, ledger.entry(id)?)).collect();
    let manifests = manifests.ok_or_else(|| NotReady::new(Reason::StateFailed, "the stored render lacks an object"))?;
    let step = Step { env, applier: &env.applier_for(&render), render: &render };
    let mut writes = step.check(ledger, dry_runs, &manifests).await?;
    ledger.claim(writes.iter().map(|write| (&write.manifest.id, write.action)))?;
    for yielded in writes.extract_if(.., |write| write.action == Action::Yield) {
        ledger.hand_over(&yielded.manifest.id);
        observed.forget(&yielded.manifest.id);
        step.warn_of_definition(yielded.manifest).await;
    }
    for provided in writes.extract_if(.., |write| write.action == Action::Provide) {
        step.provide(ledger, observed, provided.manifest).await?;
    }
    if writes.iter().any(|write| write.manifest.hook().is_some() && runs_to_an_end(&write.manifest.id)) {
        ledger.expect_hooks_work();
    }
    let replaced = writes.iter().filter(|write| write.action == Action::Replace).map(|write| &write.manifest.id);
    for (bridge, binding) in replaced.filter_map(|id| Some((possible_bridge(id)?, id))) {
        ledger.intend_temporary(bridge, binding);
    }
    ledger.save_intent(env.notices).await?;
    step.write(ledger, observed, writes).await
}

#[derive(Clone, Copy)]
struct Step<'a> {
    env: &'a Env<'a>,
    applier: &'a Applier,
    render: &'a Render,
}

impl Step<'_> {
    async fn provide(self, ledger: &mut Ledger, observed: &mut Observed, manifest: &Manifest) -> Result<(), NotReady> {
        let id = &manifest.id;
        match self.applier.provide(manifest).await {
            Ok(true) => {}
            Ok(false) => return Err(still_being_deleted(vec![id])),
            Err(error) => return NotReady::unless_none(&[(label(manifest), error.into())]),
        }
        // Without its UID, nothing can take it for the release's own.
        ledger.change_entry(id, |entry| entry.uid = None);
        ledger.hand_over(id);
        observed.forget(id);
        Ok(())
    }

    /// It is only a warning, so a failed read gives none.
    async fn warn_of_definition(self, manifest: &Manifest) {
        if manifest.is_from_crds()
            && let Ok(Some(live)) = self.env.client.get(&manifest.api_version, &manifest.id).await
            && let Ok(Some(warning)) = self.applier.definition_warning(manifest, &live).await
        {
            self.env.notices.add(Reason::DefinitionDiffers, warning);
        }
    }

    /// Checks the objects that this pass has not checked already.
    async fn check<'m>(
        self,
        ledger: &Ledger,
        dry_runs: &mut DryRuns,
        manifests: &'m [Cow<'m, Manifest>],
    ) -> Result<Vec<Write<'m>>, NotReady> {
        let Self { env, applier, render } = self;
        let mut writes = Vec::new();
        let mut unchecked = Vec::new();
        for manifest in manifests {
            match dry_runs.remove(&manifest.id) {
                Some(DryRun { action, was_previewed, .. }) => writes.push(Write { manifest, action, was_previewed }),
                None => unchecked.push(&**manifest),
            }
        }
        let results = in_parallel(unchecked, |manifest| async move {
            let is_new = ledger.entry(&manifest.id).is_none_or(|entry| entry.uid.is_none());
            let result = applier.check(manifest, is_new).await;
            (manifest, result.map(|Checked { action, preview, .. }| (action, evidence(env, render, preview.as_ref()))))
        });
        let mut previews = Vec::new();
        let mut refusals = Vec::new();
        for (manifest, result) in results.await {
            let is_unapproved = ledger.entry(&manifest.id).is_some_and(|entry| entry.is_unapproved_to_delete);
            match result {
                Ok((Action::Replace, _)) if is_unapproved => {
                    refusals.push((label(manifest), Refusal { cause: Cause::Immutable, message: UNLISTED.to_owned() }))
                }
                Ok((action, preview)) => {
                    writes.push(Write { manifest, action, was_previewed: preview.is_some() });
                    previews.extend(preview);
                }
                Err(refusal) => {
                    refusals.push((label(manifest), with_clash_hint(refusal, &manifest.id, ledger.state())))
                }
            }
        }
        NotReady::unless_none(&refusals)?;
        enforce(env, render, previews, ledger.is_sensitive()).await?;
        Ok(writes)
    }

    async fn write(self, ledger: &mut Ledger, observed: &mut Observed, writes: Vec<Write<'_>>) -> Result<(), NotReady> {
        let Self { env, applier, render } = self;
        let results = in_parallel(writes, |write| async move {
            let applied = match applier.write(write.manifest, write.action).await {
                Ok(Some(applied)) => applied,
                other => return ((write, other.map(|_| None)), None),
            };
            let unseen = evidence(env, render, Some(&applied.live).filter(|_| !write.was_previewed));
            let found = after_write(env, &write.manifest.id, &applied).await;
            ((write, Ok(Some(found))), unseen)
        });
        let (results, unseen): (Vec<_>, Vec<_>) = results.await.into_iter().unzip();
        let allowed = enforce(env, render, unseen.into_iter().flatten().collect(), ledger.is_sensitive()).await;

        let mut lingering = Vec::new();
        let mut refusals = Vec::new();
        for (Write { manifest, action, was_previewed }, result) in results {
            let id = &manifest.id;
            // Where the old object may be gone or changed already, drift repair must not bring it back.
            if action == Action::Replace || result.as_ref().is_err_and(|refusal| refusal.cause == Cause::Transient) {
                ledger.change_entry(id, |entry| entry.applied = None);
            }
            match result {
                Ok(Some(found)) => {
                    ledger.change_entry(id, |entry| {
                        entry.applied = Some(entry.wanted);
                        // What a policy denies stays pending, so the revision cannot become healthy.
                        entry.pending = allowed.is_err() && !was_previewed;
                        if entry.role == Role::Hook && manifest.hook().is_some_and(|hook| !hook.is_awaited(id)) {
                            entry.finished = Some(Finished::Succeeded);
                        }
                        learn_plural(env, id, entry);
                    });
                    if action == Action::Replace {
                        ledger.forget(possible_bridge(id).as_slice());
                    }
                    note_in_sync(ledger, observed, id, &found);
                    observed.object(id).pod_trouble = None;
                }
                Ok(None) => lingering.push(id),
                Err(refusal) => refusals.push((label(manifest), refusal)),
            }
        }
        NotReady::unless_none(&refusals).and(allowed)?;
        if lingering.is_empty() { Ok(()) } else { Err(still_being_deleted(lingering)) }
    }
}

fn still_being_deleted(ids: Vec<&ObjectId>) -> NotReady {
    let objects = abridged(ids, MAX_NAMED, ", ");
    NotReady::new(Reason::Progressing, format!("waiting for {objects} to be deleted, to create it again"))
}
