//! Runs the hooks of an event that is no part of a revision, one at a time: tests, delete hooks and SyncFail hooks.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::deployed::Deployed;
use super::env::Env;
use super::hooks;
use super::ledger::Ledger;
use super::policy::{enforce, evidence, has_policies};
use super::preflight::{label, learn_plural};
use crate::api::{Reason, annotation};
use crate::apply::{self, Action, Digest, Health, Manifest, Render, Scheduled};
use crate::k8s::{HookEvent, ObjectId, runs_to_an_end};
use crate::operator::report::NotReady;
use crate::state::{Finished, Outcome, Purpose, Role, Sequence};

/// Runs the test hooks if someone has asked. Their result has no say in whether the release is Ready.
pub async fn test(env: &Env<'_>, deployed: &mut Deployed) {
    let state = deployed.ledger.state();
    let is_settled = state.current().is_some_and(|current| current.outcome != Outcome::Pending);
    let is_running = state.sequence(HookEvent::Test).is_some_and(|sequence| sequence.ending.is_none());
    if let Some(request) = env.release.annotations().get(annotation::TEST).filter(|_| is_settled || is_running) {
        run_and_report(env, deployed, HookEvent::Test, request).await;
    }
}

/// Runs the SyncFail hooks of a revision that has failed. Returns whether none is still to end.
pub async fn after_failure(env: &Env<'_>, deployed: &mut Deployed) -> bool {
    let current =
        deployed.ledger.state().current().filter(|current| env.spec().pipeline.argo_hooks && !current.is_restart);
    let Some(failed) = current.filter(|current| matches!(current.outcome, Outcome::Failed(_))) else { return true };
    let request = failed.number.to_string();
    run_and_report(env, deployed, HookEvent::SyncFail, &request).await
}

/// Returns whether it has ended. Unless the cluster is only out of reach, a hook that is refused has failed.
async fn run_and_report(env: &Env<'_>, deployed: &mut Deployed, event: HookEvent, request: &str) -> bool {
    let Deployed { ledger, progress, .. } = deployed;
    let ending = |ledger: &Ledger| ledger.state().sequence(event).filter(|it| it.request == request)?.ending.clone();
    let had_ended = ending(ledger).is_some();
    let result = progress.hook_retry.run(Box::pin(run(env, ledger, event, request))).await;
    if let Err(cause) = result
        && !matches!(cause.reason, Reason::ApiUnavailable | Reason::StateFailed)
        && let Some(mut sequence) = ledger.state().sequence(event).filter(|it| it.request == request).cloned()
    {
        // It was the clearing that failed, and the result stands.
        sequence.is_cleared = sequence.ending.is_some();
        sequence.ending.get_or_insert(Finished::Failed(cause.message));
        ledger.set_sequence(&sequence);
        progress.hook_retry.hurry();
    }
    if let Some(Finished::Failed(why)) = ending(ledger).filter(|_| !had_ended) {
        env.notices.add(Reason::HookFailed, format!("a {event:?} hook has failed: {why}"));
    }
    ending(ledger).is_some()
}

/// Takes the hooks as far as they can go now, and returns how far that is. It fails if one cannot be written.
pub async fn run(env: &Env<'_>, ledger: &mut Ledger, event: HookEvent, request: &str) -> Result<Sequence, NotReady> {
    let known = ledger.state().sequence(event).filter(|sequence| sequence.request == request).cloned();
    let mut sequence = known.unwrap_or_else(|| Sequence::new(event, request, ledger.state().serial));
    if sequence.is_cleared {
        return Ok(sequence);
    }
    let render = ledger.render(env.notices);
    let key = env.tools().keys.of(Purpose::HookRun);
    let run = Digest::of(&key, [format!("{} {} {event:?} {request}", ledger.state().epoch, sequence.revision)]);
    let mut hooks = render.hooks_at(event);
    if !ledger.state().is_at(sequence.revision) {
        sequence.ending.get_or_insert(Finished::Failed(format!("revision {} has begun", ledger.state().serial)));
        hooks.clear();
    }
    let runner = Runner { env, render: &render, event };
    while sequence.ending.is_none() {
        ledger.set_sequence(&sequence);
        let Some(hook) = hooks.get(sequence.succeeded.len()) else {
            sequence.ending = Some(Finished::Succeeded);
            break;
        };
        let manifest = hook.manifest.for_run(&hook.id(run, &key), run);
        let health = match sequence.deadline(env.spec().health.timeout()) {
            Some(deadline) => Some(runner.judge(ledger, hook, &manifest, deadline).await?),
            None => runner.start(ledger, &mut sequence, &manifest).await?,
        };
        match health {
            None => {}
            Some(Health::Healthy) => {
                sequence.succeeded.push(manifest.id);
                sequence.started = None;
            }
            Some(Health::Failed(why)) => sequence.ending = Some(Finished::Failed(format!("{}: {why}", manifest.id))),
            Some(Health::Progressing(_) | Health::Held(_)) => return Ok(sequence),
        }
    }
    ledger.set_sequence(&sequence);

    let succeeded = sequence.succeeded.iter().zip(&hooks).filter(|(_, it)| it.hook.delete_on_success).map(|(id, _)| id);
    let deletes_failed = hooks.get(sequence.succeeded.len()).is_some_and(|it| it.hook.delete_on_failure);
    let failed = sequence.started.iter().filter(|_| deletes_failed).map(|(id, _)| id);
    let due = succeeded.chain(failed).filter(|id| !is_plain(ledger, id)).collect();
    hooks::delete(env, ledger, due).await?;
    sequence.is_cleared = true;
    ledger.set_sequence(&sequence);
    Ok(sequence)
}

fn is_plain(ledger: &Ledger, id: &ObjectId) -> bool {
    ledger.entry(id).is_some_and(|entry| entry.role == Role::Managed || entry.will_be_managed())
}

#[derive(Clone, Copy)]
struct Runner<'a> {
    env: &'a Env<'a>,
    render: &'a Render,
    event: HookEvent,
}

impl Runner<'_> {
    /// `None` once it is written, and to be judged.
    async fn start(
        self,
        ledger: &mut Ledger,
        sequence: &mut Sequence,
        hook: &Manifest,
    ) -> Result<Option<Health>, NotReady> {
        let Self { env, render, event } = self;
        let id = &hook.id;
        let is_deleting = matches!(event, HookEvent::PreDelete | HookEvent::PostDelete);
        // The revision's own object stands in for a hook of its name.
        if !is_deleting && ledger.entry(id).is_some_and(|entry| entry.is_active()) {
            let clash = Health::Failed("the current revision has an object of that name".to_owned());
            return Ok(Some(if runs_to_an_end(id) { clash } else { Health::Healthy }));
        }
        let applier = env.applier();
        let refused = |refusal| NotReady::refused(label(hook), refusal);
        let checked = applier.check(hook, false).await.map_err(refused)?;
        if checked.action == Action::Yield {
            return Ok(Some(Health::Healthy));
        }
        let seen = evidence(env, render, checked.preview.as_ref())
            .or_else(|| has_policies(env, render).then(|| hook.value().to_string()));
        enforce(env, render, seen.into_iter().collect(), ledger.is_sensitive()).await?;
        ledger.claim([(id, checked.action)].into_iter())?;
        ledger.intend_hook(hook);
        ledger.save_intent(env.notices).await?;
        let Some(applied) = applier.write(hook, checked.action).await.map_err(refused)? else {
            return Ok(Some(Health::Progressing("its last run is being deleted".to_owned())));
        };
        ledger.change_entry(id, |entry| {
            entry.uid = Some(applied.live.uid().to_owned());
            entry.writing = entry.pending;
            learn_plural(env, id, entry);
        });
        sequence.started = Some((id.clone(), Timestamp::now().as_second()));
        Ok(None)
    }

    async fn judge(
        self,
        ledger: &Ledger,
        hook: &Scheduled<'_>,
        run: &Manifest,
        deadline: Timestamp,
    ) -> Result<Health, NotReady> {
        let Self { env, .. } = self;
        let id = &run.id;
        if !hook.hook.is_awaited(id) {
            return Ok(Health::Healthy);
        }
        let uid = ledger.entry(id).and_then(|entry| entry.uid.as_deref()).unwrap_or_default();
        let Some(live) = env.client.get(&run.api_version, id).await?.filter(|live| live.uid() == uid) else {
            let has_succeeded = id.kind == "Job" && env.grant.has_job_completed(&id.namespace, uid).await?;
            let deleted = Health::Failed("it was deleted, and had not been seen to succeed".to_owned());
            return Ok(if has_succeeded { Health::Healthy } else { deleted });
        };
        let timeout = env.spec().health.timeout();
        let is_late = deadline <= Timestamp::now();
        let why = match apply::health_in(&env.client, id, &live).await {
            Health::Failed(why) => why,
            Health::Progressing(why) | Health::Held(why) if is_late => {
                format!("not done after {}: {why}", humantime::format_duration(timeout))
            }
            health => return Ok(health),
        };
        let trouble = apply::pod_trouble(&env.client, id, &live.value).await.filter(|_| id.kind == "Job");
        Ok(Health::Failed(trouble.map_or(why.clone(), |trouble| format!("{why} ({trouble})"))))
    }
}
