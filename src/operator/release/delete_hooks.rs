//! The hooks around a release's deletion. They can wipe data, so where there is doubt they do not run.

use kube::ResourceExt;

use super::env::Env;
use super::ledger::Ledger;
use super::sequence;
use crate::api::{Reason, annotation};
use crate::apply::Manifest;
use crate::k8s::HookEvent;
use crate::operator::report::NotReady;
use crate::state::{Finished, Role, Sequence};

/// Whether the release has any that are to run, given that its objects are to be deleted.
pub fn are_due(env: &Env<'_>, ledger: &mut Ledger) -> bool {
    if !ledger.state().current().is_some_and(|current| current.runs_delete_hooks) {
        return false;
    }
    let render = ledger.render(env.notices);
    let moved = ledger.state().with_role(Role::Moved).filter_map(|(id, _)| render.get(id));
    let moving = render.manifests.iter().filter(|manifest| manifest.is_moving());
    let moving = moved.chain(moving).find(|manifest| !manifest.is_from_crds() && !manifest.must_only_exist());
    let why = if env.release.annotations().get(annotation::SKIP_DELETE_HOOKS).is_some_and(|value| value == "true") {
        format!("it has {}", annotation::SKIP_DELETE_HOOKS)
    } else if let Some(Manifest { id, .. }) = moving {
        format!("{id} goes on in another release")
    } else {
        return true;
    };
    skip(env, ledger, &why);
    false
}

fn skip(env: &Env<'_>, ledger: &mut Ledger, why: &str) {
    env.notices.add(Reason::HooksSkipped, format!("the release's delete hooks do not run, since {why}"));
    ledger.change_revision(|revision| revision.runs_delete_hooks = false);
}

/// `Ok` means that the deletion may go on.
pub async fn run(env: &Env<'_>, ledger: &mut Ledger, event: HookEvent) -> Result<(), NotReady> {
    if !ledger.state().current().is_some_and(|current| current.runs_delete_hooks) {
        return Ok(());
    }
    let has_failed = |sequence: &&Sequence| matches!(sequence.ending, Some(Finished::Failed(_)));
    let asked = || env.release.annotations().get(annotation::RECONCILE).cloned().unwrap_or_default();
    let going = ledger.state().sequence(event).filter(|sequence| !has_failed(sequence));
    let request = going.map_or_else(asked, |sequence| sequence.request.clone());
    let way_out = format!("to go on without, annotate the release with {}=true", annotation::SKIP_DELETE_HOOKS);
    let sequence = match Box::pin(sequence::run(env, ledger, event, &request)).await {
        Ok(sequence) => sequence,
        Err(cause) if is_about_a_lost_namespace(&cause.message) => {
            skip(env, ledger, "their namespace is being deleted, or is gone");
            return Ok(());
        }
        Err(NotReady { reason, message }) => {
            return Err(NotReady::new(reason, format!("cannot run the {event:?} hooks: {message}; {way_out}")));
        }
    };
    match (sequence.ending, sequence.started) {
        (Some(Finished::Succeeded), _) => Ok(()),
        (Some(Finished::Failed(why)), _) => Err(NotReady::new(
            Reason::DeleteHookFailed,
            format!("a {event:?} hook has failed: {why}; `trel reconcile` tries again; {way_out}"),
        )),
        (None, Some((id, _))) => Err(NotReady::new(Reason::Deleting, format!("waiting for the {event:?} hook {id}"))),
        (None, None) => Err(NotReady::new(Reason::Deleting, "waiting for a hook's last run to be deleted")),
    }
}

/// The API server creates nothing in such a namespace, which may itself be waiting for the release.
fn is_about_a_lost_namespace(message: &str) -> bool {
    message.contains("because it is being terminated")
        || (message.contains("namespaces \"") && message.ends_with("not found"))
}
