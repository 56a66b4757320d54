//! Dry-runs a revision's changes before any of them is written.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use k8s_openapi::jiff::Timestamp;

use super::pass::{DryRun, Pass, in_parallel, refuse};
use super::policy::evidence;
use super::problem::{Problem, Reason};
use super::rights;
use crate::cluster::{Cause, Entry, Manifest, Phase, Refusal, Render, Revision, Role, Stage, State, Step, abridged};
use crate::k8s::{ObjectId, split_api_version};

/// From this many changes on, the status says that a rollout has begun before it is over.
const LONG_ROLLOUT: usize = 50;

/// The kinds that admission or RBAC look up while they check another object.
const LOOKED_UP: &[&str] = &["ServiceAccount", "Role", "ClusterRole", "PriorityClass", "RuntimeClass"];

impl Pass<'_> {
    /// The state that intends this revision, if every change in it that can be checked yet passes a dry run.
    pub async fn prepare(&mut self, revision: Revision, render: &Render) -> Result<State, Problem> {
        let (state, applier) = (&self.deployed.state, &self.applier(render));
        let revision = Revision { created: Timestamp::now().as_second(), ..revision };
        let mut next = state.intending(revision, render, &self.context.key);
        let pending: Vec<_> = next.pending().collect();
        if pending.len() >= LONG_ROLLOUT {
            let message = format!("checking and applying {} objects", pending.len());
            self.reporter.report_progress(self.context, self.release, Problem::new(Reason::Progressing, message)).await;
        }
        let results = in_parallel(pending, |(id, entry)| async move {
            let manifest = to_write(render, id, entry)?;
            let result = applier.check(&manifest, entry.uid.is_none()).await;
            let result =
                result.map(|checked| (checked.action, checked.adopts, evidence(render, checked.preview.as_ref())));
            Some((id, entry, result.map_err(|refusal| (label(&manifest), refusal))))
        });
        let results = results.await;

        let changes = Changes::new(render, &next, self.release.spec.prune.comes_first());
        let (mut checked, mut previews, mut refusals) = (HashMap::new(), Vec::new(), Vec::new());
        let mut forbidden = Vec::new();
        for (id, entry, result) in results.into_iter().flatten() {
            match result {
                Ok((action, adopts, preview)) => {
                    checked.insert(id.clone(), DryRun { action, adopts, was_previewed: preview.is_some() });
                    previews.extend(preview);
                }
                Err((_, refusal)) if changes.may_resolve(id, entry, &refusal) => {}
                Err((label, refusal)) => {
                    forbidden.extend(render.get(id).filter(|_| refusal.cause == Cause::Forbidden));
                    refusals.push((label, with_clash_hint(refusal, id, &next)));
                }
            }
        }
        if let Err(mut problem) = refuse(&refusals) {
            // First, since the list of objects is cut short.
            let lacking = rights::lacking(&self.client, forbidden).await;
            if !lacking.is_empty() {
                problem.message = format!("the ServiceAccount may not {}: {}", lacking.join("; nor "), problem.message);
            }
            return Err(problem);
        }
        self.enforce(render, previews, next.current().is_some_and(|current| current.is_sensitive)).await?;
        for (id, entry) in next.inventory.iter_mut().filter(|(_, entry)| entry.pending) {
            entry.learn_plural(id, &self.client);
        }
        self.checked = checked;
        Ok(next)
    }
}

/// The manifest to write for an entry. A hook's is marked with its run.
pub fn to_write<'a>(render: &'a Render, id: &ObjectId, entry: &Entry) -> Option<Cow<'a, Manifest>> {
    let manifest = render.get(id)?;
    Some(if entry.role == Role::Hook { Cow::Owned(manifest.for_run(entry.wanted)) } else { Cow::Borrowed(manifest) })
}

pub fn label(manifest: &Manifest) -> String {
    format!("{} ({})", manifest.id, manifest.origin)
}

pub fn with_clash_hint(mut refusal: Refusal, id: &ObjectId, state: &State) -> Refusal {
    let mut old = state.with_role(Role::Stale).map(|(old, _)| old).filter(|old| old.kind == id.kind).peekable();
    if refusal.cause == Cause::Clash && old.peek().is_some() {
        let old = abridged(old, 3, ", ");
        refusal.message += &format!("; if {old}, which is to be pruned, holds it, set spec.prune.order to BeforeApply");
    }
    refusal
}

/// What a revision is about to change that could turn a refusal into an acceptance.
struct Changes<'a> {
    changing: HashSet<&'a ObjectId>,
    looked_up: Vec<&'a ObjectId>,
    /// The group and kind of each definition that changes.
    kinds: Vec<(String, String)>,
    first_wave: Option<(Phase, i32)>,
    has_webhooks: bool,
    prunes_first: bool,
}

impl<'a> Changes<'a> {
    fn new(render: &Render, next: &'a State, prunes_first: bool) -> Self {
        let changing: HashSet<_> = next.pending().map(|(id, _)| id).collect();
        let defined = render.defined_kinds().into_iter().filter(|(definition, ..)| changing.contains(&definition.id));
        Self {
            kinds: defined.map(|(_, group, kind)| (group, kind)).collect(),
            looked_up: changing.iter().copied().filter(|id| LOOKED_UP.contains(&&*id.kind)).collect(),
            first_wave: next.pending().map(|(_, entry)| wave(entry.step)).min(),
            has_webhooks: render.manifests.iter().any(|manifest| Stage::of(&manifest.id) == Stage::Webhooks),
            prunes_first: prunes_first && next.with_role(Role::Stale).next().is_some(),
            changing,
        }
    }

    /// Whether the object cannot be checked until the rollout gets to it.
    fn may_resolve(&self, id: &ObjectId, entry: &Entry, refusal: &Refusal) -> bool {
        let changes = |group, kind, name: &str| self.changing.contains(&ObjectId::new(group, kind, "", name));
        let is_redefined = || self.kinds.iter().any(|(group, kind)| id.group == *group && id.kind == *kind);
        let version = split_api_version(&entry.api_version).1;
        let gets_api = || changes("apiregistration.k8s.io", "APIService", &format!("{version}.{}", id.group));
        let gets_namespace = || changes("", "Namespace", &id.namespace);
        let gets_binding =
            || self.changing.iter().any(|one| one.kind == "RoleBinding" && one.namespace == id.namespace);
        let gets_referent = || self.looked_up.iter().any(|other| refusal.message.contains(&other.name));
        // A controller or a hook that runs earlier can install anything.
        let comes_later = Some(wave(entry.step)) > self.first_wave;
        match refusal.cause {
            Cause::UnknownKind => comes_later || is_redefined() || gets_api(),
            Cause::Invalid => is_redefined(),
            Cause::Missing => comes_later || gets_namespace() || gets_referent(),
            Cause::Forbidden => entry.step.stage > Stage::Bindings && gets_namespace() && gets_binding(),
            // The release may be about to mend its own webhook.
            Cause::WebhookDown => self.has_webhooks && (comes_later || entry.step.stage == Stage::Custom),
            Cause::Clash => self.prunes_first,
            Cause::Owned(_) | Cause::Immutable | Cause::Denied | Cause::Transient => false,
        }
    }
}

fn wave(step: Step) -> (Phase, i32) {
    (step.phase, step.wave)
}
