//! One pass over a set whose state is loaded and whose namespaces are known: decide, store, act.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::child::standing;
use super::children::Children;
use super::env::Env;
use super::ledger::Ledger;
use super::members::Members;
use super::removal::{Removal, remove_leavers};
use super::status::{MAX_FAILURES, Stepped};
use super::write::{Write, has_stale_label, write_all};
use crate::api::set::{Failure, Member, Wave};
use crate::api::{Approval, OnFailure, ReleaseName, annotation};
use crate::apply::Digest;
use crate::engine::{Fields, Key};
use crate::operator::report::NotReady;
use crate::operator::runtime::{Retry, instant_of};
use crate::state::set::State;
use crate::state::set::step::{self, Health, On, Situation, Stage, Wait};

/// A release that is found to be as Ready as its status says writes nothing, so nothing wakes its set.
const BETWEEN_CONFIRMATIONS: Duration = Duration::from_millis(250);

/// What the rollout remembers between passes, besides its stored state.
#[derive(Default)]
pub struct Rollout {
    removal_retry: Retry,
    write_retry: Retry,
    /// The end of a soak, or the next look for confirmations.
    next_step: Option<Instant>,
}

impl Rollout {
    /// `is_current` says whether the latest revision is known to be what the spec asks for.
    pub async fn run(
        &mut self,
        env: &Env<'_>,
        ledger: &mut Ledger,
        members: &Members,
        children: &mut Children,
        is_current: bool,
    ) -> Result<Stepped, NotReady> {
        let removal = remove_leavers(env, ledger, members, children, &mut self.removal_retry).await;
        let is_current = is_current && !members.is_pending;
        let members: Vec<_> = members.all.iter().filter(|member| !children.is_skipped(member)).collect();
        self.take_request(env, ledger, children, &members).await?;
        take_rollback(env, ledger).await?;

        // A mistyped selector could leave so few namespaces that they prove nothing.
        let is_certain = is_current && matches!(removal, Ok(Removal::None));
        let (next, step) = self.decide(env, ledger.state(), children, &members, is_certain);
        ledger.save(env, next).await?;
        children.move_stand_ins(env, ledger.state());
        let writes = writes(env, ledger.state(), children, &members, &step.moves);
        let written = self.write(env, ledger, children, writes).await;

        let (removal, obstacle) = match removal {
            Ok(removal) => (removal, written.err()),
            Err(obstacle) => (Removal::Waiting, written.err().or(Some(obstacle))),
        };
        Ok(Stepped { wait: step.wait, gate_id: gate_id(env, ledger.state(), children, &members), removal, obstacle })
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        [self.removal_retry.timer(), self.write_retry.timer(), self.next_step].into_iter().flatten()
    }

    /// The next step, and the state that intends it.
    fn decide(
        &mut self,
        env: &Env<'_>,
        state: &State,
        children: &Children,
        members: &[&Member],
        is_certain: bool,
    ) -> (State, step::Step) {
        let spec = &env.set.spec;
        let waves = spec.rollout.all_waves();
        let mut next = State { layout: layout(env.keys().root(), &waves), ..state.clone() };
        if next.layout != state.layout && next.progress.stage == Stage::Rolling {
            next.start_over();
        }
        let standings: Vec<_> = members.iter().map(|member| standing(&next, member, children.of(member))).collect();
        let done = members.iter().zip(&standings).filter(|(_, standing)| standing.is_done());
        let is_confirmed = next.progress.stage != Stage::Rolling
            || done
                .filter_map(|(member, _)| children.of(member))
                .all(|child| env.shared.tools.snapshots.is_confirmed(&ReleaseName::of(&*child.release)));
        let rule = |(index, wave): (usize, &Wave)| step::Wave {
            limit: wave.limit(standings.iter().filter(|member| member.wave == index).count()),
            soak: wave.soak().as_millis().try_into().unwrap_or(i64::MAX),
            is_gated: wave.approval == Some(Approval::Manual),
        };
        let situation = Situation {
            waves: &waves.iter().enumerate().map(rule).collect::<Vec<_>>(),
            members: &standings,
            has_good: next.good().is_some(),
            rolls_back: spec.rollout.on_failure == Some(OnFailure::Rollback),
            is_paused: spec.suspend,
            is_certain: is_certain && is_confirmed,
            has_approval: env.is_approved(&gate_id(env, &next, children, members)),
            now: Timestamp::now().as_millisecond(),
        };
        let step = step::next(&situation, next.progress);
        self.next_step = match step.wait {
            _ if !is_confirmed => Some(Instant::now() + BETWEEN_CONFIRMATIONS),
            Wait::SoakUntil(end) => Timestamp::from_millisecond(end).ok().and_then(instant_of),
            _ => None,
        };
        match (next.progress.stage, step.progress.stage) {
            (Stage::Rolling, Stage::Halted | Stage::Reverting) => {
                next.failures = culprits(env, children, members, &standings)
            }
            (_, Stage::Complete) => next.good = Some(next.serial),
            _ => {}
        }
        next.progress = step.progress;
        let is_pinned = |digest: &String| children.by_key.values().any(|child| child.digest.as_ref() == Some(digest));
        let in_use = [Some(next.serial), next.good];
        next.revisions.retain(|old| in_use.contains(&Some(old.number)) || is_pinned(&old.digest));
        (next, step)
    }

    /// A new value of the reconcile annotation gives failed releases, and a stopped rollout, another try.
    async fn take_request(
        &mut self,
        env: &Env<'_>,
        ledger: &mut Ledger,
        children: &mut Children,
        members: &[&Member],
    ) -> Result<(), NotReady> {
        let request = env.annotation(annotation::RECONCILE);
        let Some(request) = request.filter(|request| ledger.state().request.as_ref() != Some(request)) else {
            return Ok(());
        };
        let failed =
            members.iter().filter(|member| children.of(member).is_some_and(|child| child.health == Health::Failed));
        let writes = failed.map(|member| Write { member, digest: None, request: Some(request) }).collect();
        self.write(env, ledger, children, writes).await?;
        let mut next = State { request: Some(request.clone()), ..ledger.state().clone() };
        if matches!(next.progress.stage, Stage::Halted | Stage::Reverting) {
            next.start_over();
        }
        ledger.save(env, next).await
    }

    async fn write(
        &mut self,
        env: &Env<'_>,
        ledger: &Ledger,
        children: &mut Children,
        mut writes: Vec<Write<'_>>,
    ) -> Result<(), NotReady> {
        writes.retain(|write| !children.has_stand_in(write.member));
        if writes.is_empty() {
            return Ok(());
        }
        self.write_retry.run(write_all(env, children, ledger.snapshots(), writes)).await
    }
}

/// A digest of which namespaces each wave takes.
fn layout(key: &Key, waves: &[Wave]) -> String {
    let selectors = |wave: &Wave| match (&wave.selector, &wave.cluster_selector) {
        (Some(namespaces), Some(clusters)) => Fields::default().with("selector", namespaces).with("clusters", clusters),
        (namespaces, clusters) => Fields::default().with("selector", &namespaces.as_ref().or(clusters.as_ref())),
    };
    Digest::of(key, waves.iter().map(|wave| selectors(wave).digest(key))).to_string()
}

/// It covers the namespaces that the gate's plan lists.
fn gate_id(env: &Env<'_>, state: &State, children: &Children, members: &[&Member]) -> String {
    let State { set_uid, serial, starts, progress, .. } = state;
    let is_due = |member: &&&Member| {
        member.wave == progress.wave && standing(state, member, children.of(member)).on != On::Target
    };
    let due: BTreeSet<_> = members.iter().filter(is_due).map(|member| &member.key).collect();
    let digest = state.target().map(|target| &target.digest);
    env.plan_id(&[json!(["wave", set_uid, serial, digest, starts, progress.wave, due]).to_string()])
}

/// The annotation is taken away once it has worked, since a second try of the revision has the same numbers.
async fn take_rollback(env: &Env<'_>, ledger: &mut Ledger) -> Result<(), NotReady> {
    let asked = env.annotation(annotation::ROLLBACK).and_then(|text| annotation::rollback(text));
    let state = ledger.state();
    let possible = state.good().map(|good| (good.number.unsigned_abs(), state.serial.unsigned_abs()));
    if asked.is_none() || asked != possible || state.progress.stage == Stage::Complete {
        return Ok(());
    }
    let mut next = state.clone();
    next.progress.stage = Stage::Reverting;
    next.progress.soak_since = None;
    ledger.save(env, next).await?;
    let removed = env.grant.remove_annotation(annotation::ROLLBACK).await;
    ledger.retry.record(removed.map_err(NotReady::from), Instant::now())
}

fn culprits(env: &Env<'_>, children: &Children, members: &[&Member], standings: &[step::Member]) -> Vec<Failure> {
    let has_failed = standings.iter().any(|standing| standing.on == On::Target && standing.health == Health::Failed);
    let is_culprit = |standing: &step::Member| {
        standing.on == On::Target && !standing.is_done() && (standing.health == Health::Failed || !has_failed)
    };
    let culprits = members.iter().zip(standings).filter(|(_, standing)| is_culprit(standing));
    let failures = culprits.filter_map(|(member, _)| Some(children.of(member)?.failure(&member.place, env.notices)));
    failures.take(MAX_FAILURES).collect()
}

/// The step's moves, and what undoes edits to the releases and keeps their labels true.
fn writes<'a>(
    env: &Env<'_>,
    state: &State,
    children: &Children,
    members: &[&'a Member],
    moves: &[(usize, On)],
) -> Vec<Write<'a>> {
    let mut digests = vec![None; members.len()];
    for (index, to) in moves {
        let revision = if *to == On::Target { state.target() } else { state.good() };
        digests[*index] = revision.map(|revision| revision.digest.clone());
    }
    let due = members.iter().zip(digests).filter_map(|(member, digest)| {
        let digest = match children.of(member) {
            // It is made again once it has gone.
            Some(child) if child.is_leaving() => return None,
            _ if digest.is_some() => digest,
            Some(child) if child.is_edited => child.digest.clone(),
            Some(child) if has_stale_label(member, child) || !child.is_owned_by(env.set) => None,
            _ => return None,
        };
        Some(Write { member, digest, request: None })
    });
    due.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A change to it would send every rollout back to its first wave at an upgrade. It must never be regenerated.
    #[test]
    fn waves_have_the_layout_that_the_first_release_gave_them() {
        let waves = json!([{"selector": {"matchLabels": {"stage": "canary"}}, "soak": "5m"}, {}]);
        let waves: Vec<Wave> = serde_json::from_value(waves).unwrap();
        assert_eq!(layout(&Key::new("test"), &waves), "ae786bf204e528ac6dce99b7");
    }
}
