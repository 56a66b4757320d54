//! Makes the next revision of a new render, of new checksums or of a stored render, and dry-runs it.
//!
//! Nothing is written to a managed object here. If any step fails, the current revision stays as it is.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::checksums::{Moment, Running, Stamped};
use super::deployed::{Deployed, Intent};
use super::env::Env;
use super::ledger::Ledger;
use super::policy::{enforce, has_policies};
use super::preflight::{learn_plural, preflight};
use crate::api::{Approval, Reason};
use crate::apply::{Action, Manifest, Render};
use crate::k8s::Occasion;
use crate::operator::inputs::{Candidate, guessed_wrong};
use crate::operator::report::NotReady;
use crate::state::{Outcome, Purpose, Revision, Rollback};

pub async fn of_render(env: &Env<'_>, deployed: &mut Deployed, candidate: &Candidate) -> Result<Intent, NotReady> {
    let mut intent = of_objects(env, deployed, candidate, &candidate.render.look()).await?;
    intent.next.basis.clone_from(&candidate.basis);
    Ok(intent)
}

async fn of_objects(
    env: &Env<'_>,
    deployed: &mut Deployed,
    candidate: &Candidate,
    render: &Arc<Render>,
) -> Result<Intent, NotReady> {
    env.notices.hide(&render.secrets);
    let offer = &candidate.offer;
    let (mut running, _) = deployed.stamper(env)?.running().await?;
    let ledger = &deployed.ledger;
    let occasion = match ledger.loss() {
        Some(loss) if loss.digest == Some(offer.render.to_string()) => Occasion::Recovery,
        None if ledger.state().is_installing() => Occasion::Install,
        _ => Occasion::Upgrade,
    };
    let mut revision = Revision {
        render_digest: Some(offer.render),
        shown_digest: Some(offer.render),
        inputs: offer.inputs,
        capabilities: offer.capabilities,
        charts: offer.charts.clone(),
        sources: candidate.sources.clone(),
        is_sensitive: offer.is_sensitive,
        occasion,
        runs_delete_hooks: candidate.has_delete_hooks,
        // An approved plan listed what it deletes.
        peak_size: ledger.state().current().filter(|_| !is_manual(env)).map_or(0, |current| current.peak_size),
        notes: ledger.loss().iter().map(|loss| loss.message.clone()).collect(),
        ..Revision::default()
    };
    let stamped = deployed.stamper(env)?.stamp(render, &running, Moment::After(occasion)).await?;
    let intent = checked(env, &deployed.ledger, revision.clone(), &stamped).await?;
    if guessed_wrong(&env.client, &candidate.unknown_kinds) {
        return Err(NotReady::new(Reason::Progressing, "rendering again, now that all kinds are known"));
    }

    // Only the dry runs show what exists already.
    let has_adopted = adopt(env, deployed, &intent, &stamped, &mut running).await?;
    if occasion == Occasion::Install && intent.dry_runs.values().any(|found| found.action == Action::AdoptFromHelm) {
        // Helm has run the install hooks already.
        revision.occasion = Occasion::Upgrade;
    }
    let mut again = None;
    if has_adopted || revision.occasion != occasion {
        again = Some(deployed.stamper(env)?.stamp(render, &running, Moment::After(revision.occasion)).await?);
    }
    // The first release showed the digest of the objects with their checksums.
    let digest = again.as_ref().unwrap_or(&stamped).render.digest(env.key());
    if deployed.ledger.loss().is_some_and(|loss| loss.digest == Some(digest.to_string())) {
        revision.occasion = Occasion::Recovery;
    }
    if again.is_none() && revision.occasion == occasion {
        return Ok(intent);
    }
    checked(env, &deployed.ledger, revision, again.as_ref().unwrap_or(&stamped)).await
}

/// `stamped` is the current render with other checksums.
pub async fn of_restart(env: &Env<'_>, ledger: &Ledger, stamped: &Stamped) -> Result<Intent, NotReady> {
    let current = ledger.state().current().cloned().unwrap_or_default();
    let revision = Revision { is_restart: true, shown_digest: Some(current.shown_digest()), ..current };
    checked(env, ledger, revision, stamped).await
}

/// The stored render gets the checksums of the config as it is now, and not as it was.
pub async fn of_rollback(env: &Env<'_>, deployed: &mut Deployed, rollback: Rollback) -> Result<Intent, NotReady> {
    let Rollback { to, rejection } = rollback;
    let lost = || NotReady::new(Reason::RollbackFailed, format!("the stored render of revision {} is lost", to.number));
    let render: Arc<Render> = deployed.ledger.stored_render(&to).await?.ok_or_else(lost)?.into();
    env.notices.hide(&render.secrets);
    let occasion = Occasion::Rollback;
    let moment = if is_manual(env) { Moment::AfterUnapproved(occasion) } else { Moment::After(occasion) };
    let mut stamper = deployed.stamper(env)?;
    let (running, _) = stamper.running().await?;
    let stamped = stamper.stamp(&render, &running, moment).await?;

    let revision =
        Revision { occasion, is_restart: false, shown_digest: Some(to.shown_digest()), notes: Vec::new(), ..to };
    let mut intent = checked(env, &deployed.ledger, revision, &stamped).await?;
    // Some objects have no preview before their turn, and a stored render has not met today's policies.
    let changed = intent.changed.iter().filter(|_| has_policies(env, &render)).filter_map(|id| intent.render.get(id));
    let is_unseen = |manifest: &&Manifest| intent.dry_runs.get(&manifest.id).is_none_or(|found| !found.was_previewed);
    let unseen = changed.filter(is_unseen).map(|manifest| manifest.value().to_string()).collect();
    enforce(env, &render, unseen, to.is_sensitive).await?;
    intent.next.rejected = rejection;
    Ok(intent)
}

pub fn is_manual(env: &Env<'_>) -> bool {
    env.spec().approval == Some(Approval::Manual)
}

/// Adds what the workloads that are adopted run on, and returns whether there are any.
async fn adopt(
    env: &Env<'_>,
    deployed: &mut Deployed,
    intent: &Intent,
    stamped: &Stamped,
    running: &mut Running,
) -> Result<bool, NotReady> {
    let exists =
        |id| intent.dry_runs.get(id).is_some_and(|found| !matches!(found.action, Action::Create | Action::Yield));
    let ids: Vec<_> = stamped.running.keys().filter(|id| !running.contains_key(id) && exists(*id)).collect();
    if ids.is_empty() {
        return Ok(false);
    }
    running.extend(deployed.stamper(env)?.adopted(&stamped.render, ids).await?);
    Ok(true)
}

async fn checked(env: &Env<'_>, ledger: &Ledger, revision: Revision, stamped: &Stamped) -> Result<Intent, NotReady> {
    let state = ledger.state();
    let render = stamped.render.clone();
    let held = env.tools().allowance.pack(&env.grant.name().namespace, render.clone());
    let revision = Revision {
        digest: render.digest(env.key()),
        render: ledger.place(held.packed()),
        created: Timestamp::now().as_second(),
        outcome: Outcome::Pending,
        ..revision
    };
    let is_restart = revision.is_restart;
    let mut next = if is_restart {
        state.restarting(revision, &render)
    } else {
        state.intending(revision, &render, &env.tools().keys.of(Purpose::HookRun))
    };
    if !is_restart {
        next.rejected = None;
    }
    stamped.note_in(&mut next);

    // What a restart finds pending has been through all this before.
    let is_new = |id, wanted| !is_restart || state.inventory.get(id).is_none_or(|old| old.wanted != wanted);
    let changed: Vec<_> =
        next.pending().filter(|(id, entry)| is_new(*id, entry.wanted)).map(|(id, _)| id.clone()).collect();
    let dry_runs = preflight(env, &mut next, &render, &changed).await?;
    for (id, entry) in next.inventory.iter_mut().filter(|(_, entry)| entry.pending) {
        learn_plural(env, id, entry);
    }
    Ok(Intent { next, render, held, changed, dry_runs })
}
