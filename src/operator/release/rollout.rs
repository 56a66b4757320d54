//! Takes the current revision as far as it can go now, and records whether it is healthy or has failed.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::deployed::Deployed;
use super::env::Env;
use super::outcome::Situation;
use super::prune::prune;
use super::repair::{Scope, repair};
use super::write::write;
use super::{hooks, rollback, sequence};
use crate::api::Reason;
use crate::apply::{self, Health};
use crate::k8s::{ObjectId, Phase, Workload};
use crate::operator::report::{NotReady, Stage};
use crate::state::{Next, Outcome, Role};
use crate::sync::Backoff;
use crate::wording::abridged;

const MAX_UNHEALTHY_NAMED: usize = 5;
/// A pod's trouble does not show in its workload's metadata, so it is looked for at growing intervals.
const DIAGNOSIS: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));

/// `rendered` says why the inputs are not known to give a render now.
pub async fn roll_out(env: &Env<'_>, deployed: &mut Deployed, rendered: &Result<(), NotReady>) -> Result<(), NotReady> {
    let result = attempt(env, deployed, rendered).await;
    if result.is_err() && sequence::after_failure(env, deployed).await && rollback::if_failed(env, deployed).await? {
        return attempt(env, deployed, rendered).await;
    }
    result
}

async fn attempt(env: &Env<'_>, deployed: &mut Deployed, rendered: &Result<(), NotReady>) -> Result<(), NotReady> {
    let stalls = &env.tools().stalls;
    let began = Instant::now();
    deployed.progress.clock.allow_for(stalls.total(began), began);
    deployed.progress.waits_for_others = false;
    deployed.progress.is_unjudged = false;
    let is_pending = deployed.ledger.state().current().is_some_and(|current| current.outcome == Outcome::Pending);
    let is_late = is_pending && deployed.progress.clock.started + env.spec().health.timeout() <= began;
    let result = advance(env, deployed, rendered, is_late).await;
    deployed.ask_rules(env);
    let now = Instant::now();
    deployed.progress.clock.allow_for(stalls.total(now), now);
    // A deadline that has passed meanwhile is for the next pass, which reads everything again.
    conclude(env, deployed, result, began).await
}

/// Until the revision's time is up, an object whose controller has yet to report is on its way whatever it says.
fn known_health(env: &Env<'_>, deployed: &Deployed, id: &ObjectId, is_late: bool) -> Option<Health> {
    let state = deployed.ledger.state();
    let health = deployed.observed.health(state, id, env.judge())?;
    let is_pending = state.current().is_some_and(|current| current.outcome == Outcome::Pending);
    let is_verdict = matches!(health, Health::Healthy | Health::Failed(_));
    if is_pending && is_verdict && !is_late && deployed.observed.awaits_report(id, Instant::now()) {
        return Some(Health::Progressing("its controller has not reported on the change yet".to_owned()));
    }
    Some(health)
}

async fn advance(
    env: &Env<'_>,
    deployed: &mut Deployed,
    rendered: &Result<(), NotReady>,
    is_late: bool,
) -> Result<(), NotReady> {
    let mut read = HashSet::new();
    loop {
        let state = deployed.ledger.state();
        let next = state.next(env.spec().health.waits(), |id| known_health(env, deployed, id, is_late));
        if hooks::are_through(state, &next) {
            deployed.progress.write_retry.check(Instant::now())?;
            let settled = Box::pin(hooks::settle(env, deployed)).await;
            deployed.progress.write_retry.record(settled, Instant::now())?;
            continue;
        }
        match next {
            Next::Done => return Ok(()),
            Next::WaitFor(ids) => {
                // A revision fails only on what was read after its deadline.
                let is_due = |id: &&ObjectId| is_late || known_health(env, deployed, id, is_late).is_none();
                let due: Vec<_> = ids.iter().filter(is_due).filter(|id| !read.contains(*id)).cloned().collect();
                if due.is_empty() {
                    return Err(waiting_for(env, deployed, &ids, is_late).await);
                }
                for id in &due {
                    if is_late {
                        deployed.observed.read_again(id, Instant::now());
                    }
                    deployed.observed.object(id).needs_reading = true;
                }
                read.extend(due);
                repair(env, &mut deployed.ledger, &mut deployed.observed, Scope::Settled).await?;
            }
            Next::Write(ids) => {
                if is_late {
                    deployed.progress.write_retry.hurry();
                }
                deployed.progress.write_retry.check(Instant::now())?;
                // The hooks that could still stop this revision come first.
                let mut entries = ids.iter().filter_map(|id| deployed.ledger.entry(id));
                let is_past_hooks = entries.any(|entry| entry.role == Role::Managed && entry.step.phase != Phase::Pre);
                if env.spec().prune.comes_first() && is_past_hooks {
                    if deployed.ledger.state().with_role(Role::Stale).next().is_some()
                        && deployed.progress.still_needed.is_empty()
                    {
                        rendered.clone()?;
                    }
                    if rendered.is_ok() {
                        prune(env, deployed).await?;
                    }
                }
                let Deployed { ledger, observed, progress, .. } = deployed;
                progress.write_retry.run(write(env, ledger, observed, &mut progress.dry_runs, &ids)).await?;
            }
            Next::EndHooks(ids) => {
                deployed.progress.write_retry.run(hooks::clear(env, &mut deployed.ledger, &ids)).await?;
                deployed.ledger.move_on(&ids);
            }
        }
    }
}

/// Says what is not healthy and why, failures first.
async fn waiting_for(env: &Env<'_>, deployed: &mut Deployed, ids: &[ObjectId], is_late: bool) -> NotReady {
    let mut ids: Vec<_> = ids.iter().map(|id| (id, known_health(env, deployed, id, is_late))).collect();
    ids.sort_by_key(|(_, health)| !matches!(health, Some(Health::Failed(_))));
    let has_failed = matches!(ids.first(), Some((_, Some(Health::Failed(_)))));

    let is_held = |health: &Option<Health>| matches!(health, Some(Health::Held(_)));

    let now = Instant::now();
    let progress = &mut deployed.progress;
    progress.waits_for_others = ids.iter().all(|(id, health)| id.group == "trel.dev" || is_held(health));
    progress.is_unjudged = ids.iter().all(|(id, _)| deployed.observed.get(id).is_some_and(|it| it.is_unjudged));
    let is_undecided = deployed.ledger.state().current().is_some_and(|current| current.outcome == Outcome::Pending);
    let is_last_chance = is_late || (is_undecided && has_failed);
    let (time, earlier) = *progress.diagnosis.get_or_insert((now + DIAGNOSIS.delay(0), 1));
    if time <= now || is_last_chance {
        progress.diagnosis = Some((now + DIAGNOSIS.delay(earlier), earlier + 1));
        if is_last_chance || !env.shared.has_backlog(env.grant.name()) || env.shared.backlog_reports.try_take(now) {
            for (id, health) in ids.iter().take(MAX_UNHEALTHY_NAMED) {
                // It has no new pods yet, and the watch will say when its controller gets to it.
                let is_untouched =
                    health.as_ref().is_some_and(Health::is_unobserved) && deployed.ledger.watched_version(id).is_some();
                if is_last_chance || !is_untouched {
                    diagnose(env, deployed, id).await;
                }
            }
        }
    }
    let lines = ids.iter().map(|(id, health)| {
        let object = deployed.observed.get(id);
        let why = match (object.and_then(|object| object.failure.as_ref()), health) {
            (Some(failure), _) => &failure.why,
            (_, Some(Health::Progressing(why) | Health::Held(why) | Health::Failed(why))) => why,
            _ => "not read yet",
        };
        match object.and_then(|object| object.pod_trouble.as_ref()) {
            Some(trouble) => format!("{id}: {why} ({trouble})"),
            None => format!("{id}: {why}"),
        }
    });
    let is_unread = |id| deployed.observed.get(id).and_then(|it| it.failure.as_ref()).is_some_and(|it| it.is_outage);
    let reason = if has_failed {
        Reason::HealthCheckFailed
    } else if is_late && ids.iter().all(|(id, _)| is_unread(*id)) {
        Reason::ApiUnavailable
    } else if ids.iter().all(|(_, health)| is_held(health)) {
        Reason::DependencyNotReady
    } else {
        Reason::Progressing
    };
    NotReady::new(reason, abridged(lines, MAX_UNHEALTHY_NAMED, "; "))
}

async fn diagnose(env: &Env<'_>, deployed: &mut Deployed, id: &ObjectId) {
    let Some(entry) = deployed.ledger.entry(id) else { return };
    let Ok(Some(live)) = env.client.get(&entry.api_version, id).await else { return };
    let has_pods = Workload::of(&id.group, &id.kind).is_some();
    let trouble = if has_pods { apply::pod_trouble(&env.client, id, &live.value).await } else { None };
    let object = deployed.observed.object(id);
    object.pod_trouble = trouble;
    // This also keeps a rollout going where the kind cannot be watched, or a claim's class has only now arrived.
    if object.version != live.version() || id.kind == "PersistentVolumeClaim" {
        deployed.observed.read_soon(id, Instant::now());
    }
}

/// Records the revision's outcome, and words the result to match it.
async fn conclude(
    env: &Env<'_>,
    deployed: &mut Deployed,
    result: Result<(), NotReady>,
    now: Instant,
) -> Result<(), NotReady> {
    let Deployed { ledger, progress, verdicts, .. } = deployed;
    let Some(current) = ledger.state().current() else { return result };
    let age = Duration::from_secs((Timestamp::now().as_second() - current.created).try_into().unwrap_or(0));
    let timeout = env.spec().health.timeout();
    let situation = Situation { outcome: &current.outcome, age, timeout, awaits_rules: !verdicts.is_idle(), now };
    let was_pending = current.outcome == Outcome::Pending;
    let (outcome, result) = progress.clock.conclude(&situation, result);
    ledger.change_revision(|revision| revision.outcome = outcome.clone());
    if result.is_ok() {
        progress.diagnosis = None;
    }
    match outcome {
        Outcome::Healthy if was_pending => {
            drop(env.tools().metrics.time_since(Stage::Health, progress.clock.started.into_std()));
        }
        Outcome::Failed(_) if was_pending => {
            if let Err(cause) = hooks::clear_after_failure(env, ledger).await {
                env.notices.add(cause.reason, cause.message);
            }
        }
        _ => {}
    }
    result
}
