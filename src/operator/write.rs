//! Writes the objects of one step of a rollout, once all of them have passed a dry run and the policies.

use std::borrow::Cow;

use super::metrics::Stage;
use super::pass::{DryRun, MOST_NAMED, Pass, in_parallel, refuse};
use super::policy::evidence;
use super::preflight::{label, to_write, with_clash_hint};
use super::problem::{Problem, Reason};
use crate::cluster::{Action, Applier, Cause, Checked, Manifest, Refusal, Render, abridged};
use crate::k8s::ObjectId;

const UNLISTED: &str = "it would be deleted and created again, which the approved plan did not list; once the \
    revision has timed out, `trel reconcile` makes a new plan";

struct Write<'a> {
    manifest: &'a Manifest,
    action: Action,
    /// Whether the policies have seen a preview of it. If not, they see the result.
    was_previewed: bool,
}

impl Pass<'_> {
    pub async fn write(&mut self, ids: &[ObjectId]) -> Result<(), Problem> {
        let _timer = self.context.metrics.time(Stage::Apply);
        self.deployed.save_intent().await?;
        let render = self.current_render();
        let inventory = &self.deployed.state.inventory;
        let manifests: Option<Vec<_>> = ids.iter().map(|id| to_write(&render, id, inventory.get(id)?)).collect();
        let manifests =
            manifests.ok_or_else(|| Problem::new(Reason::StateFailed, "the stored render lacks an object"))?;
        let applier = self.applier(&render);
        let mut writes = self.check_step(&applier, &render, &manifests).await?;
        for yielded in writes.extract_if(.., |write| write.action == Action::Yield) {
            self.hand_over(&yielded.manifest.id);
        }
        self.write_step(&applier, &render, writes).await
    }

    fn is_sensitive(&self) -> bool {
        self.deployed.state.current().is_some_and(|current| current.is_sensitive)
    }

    /// Checks the objects that this pass has not checked already.
    async fn check_step<'a>(
        &mut self,
        applier: &Applier,
        render: &Render,
        manifests: &'a [Cow<'a, Manifest>],
    ) -> Result<Vec<Write<'a>>, Problem> {
        let (mut writes, mut unchecked) = (Vec::new(), Vec::new());
        for manifest in manifests {
            match self.checked.remove(&manifest.id) {
                Some(DryRun { action, was_previewed, .. }) => writes.push(Write { manifest, action, was_previewed }),
                None => unchecked.push(&**manifest),
            }
        }
        let state = &self.deployed.state;
        let results = in_parallel(unchecked, |manifest| async move {
            let is_new = state.inventory.get(&manifest.id).is_none_or(|entry| entry.uid.is_none());
            let result = applier.check(manifest, is_new).await;
            (manifest, result.map(|Checked { action, preview, .. }| (action, evidence(render, preview.as_ref()))))
        });
        let (mut previews, mut refusals) = (Vec::new(), Vec::new());
        for (manifest, result) in results.await {
            let is_spared = || state.inventory.get(&manifest.id).is_some_and(|entry| entry.spared);
            match result {
                Ok((Action::Replace, _)) if is_spared() => {
                    refusals.push((label(manifest), Refusal { cause: Cause::Immutable, message: UNLISTED.to_owned() }))
                }
                Ok((action, preview)) => {
                    writes.push(Write { manifest, action, was_previewed: preview.is_some() });
                    previews.extend(preview);
                }
                Err(refusal) => refusals.push((label(manifest), with_clash_hint(refusal, &manifest.id, state))),
            }
        }
        refuse(&refusals)?;
        self.enforce(render, previews, self.is_sensitive()).await?;
        Ok(writes)
    }

    async fn write_step(&mut self, applier: &Applier, render: &Render, writes: Vec<Write<'_>>) -> Result<(), Problem> {
        let judge = &self.judge();
        let results = in_parallel(writes, |write| async move {
            let result = match applier.write(write.manifest, write.action).await {
                Ok(Some(applied)) => {
                    let unseen = evidence(render, Some(&applied.live).filter(|_| !write.was_previewed));
                    Ok(Some((judge.sight(&write.manifest.id, &applied.live, applied.fingerprint).await, unseen)))
                }
                other => other.map(|_| None),
            };
            (write, result)
        });
        let mut results = results.await;
        let unseen = results.iter_mut().filter_map(|(_, result)| result.as_mut().ok()?.as_mut()?.1.take()).collect();
        let verdict = self.enforce(render, unseen, self.is_sensitive()).await;

        let (mut lingering, mut refusals) = (Vec::new(), Vec::new());
        for (Write { manifest, action, was_previewed }, result) in results {
            let id = &manifest.id;
            // Where the old object may be gone or changed already, drift repair must not bring it back.
            if action == Action::Replace || result.as_ref().is_err_and(|refusal| refusal.cause == Cause::Transient) {
                self.deployed.change_entry(id, |entry| entry.applied = None);
            }
            match result {
                Ok(Some((sighting, _))) => {
                    self.deployed.change_entry(id, |entry| {
                        // What a policy denies stays pending, so the revision cannot become healthy.
                        (entry.applied, entry.pending) = (Some(entry.wanted), verdict.is_err() && !was_previewed);
                        entry.learn_plural(id, &self.client);
                    });
                    self.deployed.confirmed(id, &sighting);
                    self.deployed.observed(id).pod_trouble = None;
                }
                Ok(None) => lingering.push(id),
                Err(refusal) => refusals.push((label(manifest), refusal)),
            }
        }
        refuse(&refusals).and(verdict)?;
        if lingering.is_empty() {
            return Ok(());
        }
        let objects = abridged(lingering, MOST_NAMED, ", ");
        Err(Problem::new(Reason::Progressing, format!("waiting for {objects} to be deleted, to create it again")))
    }
}
