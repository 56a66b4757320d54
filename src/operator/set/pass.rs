//! One look at a set whose state is loaded and whose namespaces are known: decide, store, act.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;

use super::children::{Child, Children, Write};
use super::namespaces::Namespaces;
use super::removal::Removal;
use super::sets;
use super::state::{Revision, State, Stored};
use super::status::{MOST_FAILURES, View};
use super::step::{self, Health, On, Situation, Stage, Wait};
use crate::api::set::{Failure, Member, Wave};
use crate::api::{Approval, OnFailure, TemplateReleaseSet};
use crate::cluster::{Digest, abridged};
use crate::engine::{Fields, Key};
use crate::operator::controller::name_of;
use crate::operator::events::Events;
use crate::operator::pass::in_parallel;
use crate::operator::problem::{Alarm, Problem, Reason, Retry};
use crate::operator::{Context, annotation};

/// A release that is found to be as Ready as its status says writes nothing, so nothing wakes its set.
const BETWEEN_CONFIRMATIONS: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Retries {
    pub removal: Retry,
    pub state: Retry,
    write: Retry,
}

pub struct Pass<'a> {
    pub context: &'a Context,
    pub set: &'a TemplateReleaseSet,
    pub stored: &'a mut Stored,
    pub namespaces: &'a Namespaces,
    pub children: &'a mut Children,
    pub events: &'a mut Events,
    pub alarm: &'a mut Alarm,
    pub retries: &'a mut Retries,
}

/// How a namespace stands to the stored revisions.
pub fn standing(state: &State, member: &Member, child: Option<&Child>) -> step::Member {
    let digest = child.and_then(|child| child.digest.as_ref());
    let on = match digest {
        None if child.is_some_and(Child::is_leaving) => On::Other,
        None => On::Nothing,
        _ if digest == state.target().map(|target| &target.digest) => On::Target,
        _ if digest == state.good().map(|good| &good.digest) => On::Good,
        _ => On::Other,
    };
    step::Member { wave: member.wave, on, health: child.map_or(Health::Changing, |child| child.health) }
}

/// A digest of which namespaces each wave takes.
fn layout(key: &Key, waves: &[Wave]) -> String {
    Digest::of(key, waves.iter().map(|wave| Fields::default().with("selector", &wave.selector).digest(key))).to_string()
}

impl<'a> Pass<'a> {
    /// `is_current` says whether the latest revision is known to be what the spec asks for.
    pub async fn run(mut self, is_current: bool) -> Result<View<'a>, Problem> {
        let removal = self.remove_leavers().await;
        self.take_request().await?;
        self.take_rollback().await?;
        let (set, mut next) = (self.set, self.stored.state.clone());
        let waves = set.spec.rollout.all_waves();
        let layout = layout(&self.context.key, &waves);
        if std::mem::replace(&mut next.layout, layout) != next.layout && next.progress.stage == Stage::Rolling {
            next.start_over();
        }

        let members = self.participants();
        let standings: Vec<_> = members.iter().map(|member| standing(&next, member, self.child(member))).collect();
        let is_confirmed = next.progress.stage != Stage::Rolling || self.is_confirmed(&members, &standings);
        if !is_confirmed {
            self.alarm.set(Instant::now() + BETWEEN_CONFIRMATIONS);
        }
        let rule = |(index, wave): (usize, &Wave)| step::Wave {
            limit: wave.limit(standings.iter().filter(|member| member.wave == index).count()),
            soak: wave.soak().as_millis().try_into().unwrap_or(i64::MAX),
            is_gated: wave.approval == Some(Approval::Manual),
        };
        let situation = Situation {
            waves: &waves.iter().enumerate().map(rule).collect::<Vec<_>>(),
            members: &standings,
            has_good: next.good().is_some(),
            rolls_back: set.spec.rollout.on_failure == Some(OnFailure::Rollback),
            is_paused: set.spec.suspend,
            // A mistyped selector could leave so few namespaces that they prove nothing.
            is_certain: is_current && is_confirmed && matches!(removal, Ok(Removal::None)),
            has_approval: self.is_approved(&self.gate_id(&next)),
            now: Timestamp::now().as_millisecond(),
        };
        let step = step::next(&situation, next.progress);
        if let Wait::SoakUntil(end) = step.wait {
            self.alarm.set(Instant::now() + Duration::from_millis(end.abs_diff(situation.now)));
        }
        match (std::mem::replace(&mut next.progress, step.progress).stage, step.progress.stage) {
            (Stage::Rolling, Stage::Halted | Stage::Reverting) => next.failures = self.culprits(&members, &standings),
            (_, Stage::Complete) => next.good = Some(next.serial),
            _ => {}
        }
        self.forget_unused_revisions(&mut next);
        self.save(next).await?;

        let written = self.write(&members, &step.moves).await;
        let gate_id = self.gate_id(&self.stored.state);
        let (removal, problem) = match removal {
            Ok(removal) => (removal, written.err()),
            Err(problem) => (Removal::Waiting, written.err().or(Some(problem))),
        };
        let (state, members, children) = (&self.stored.state, &self.namespaces.members, &*self.children);
        Ok(View { set, state, members, children, waves, wait: step.wait, gate_id, removal, problem })
    }

    fn child(&self, member: &Member) -> Option<&Child> {
        self.children.by_namespace.get(&member.namespace)
    }

    fn is_confirmed(&self, members: &[&Member], standings: &[step::Member]) -> bool {
        let done = members.iter().zip(standings).filter(|(_, standing)| standing.is_done());
        done.filter_map(|(member, _)| self.child(member)).all(|child| self.context.confirmed.has(&child.release))
    }

    fn participants(&self) -> Vec<&'a Member> {
        self.namespaces.members.iter().filter(|member| !self.child(member).is_some_and(Child::is_skipped)).collect()
    }

    pub fn is_approved(&self, plan_id: &str) -> bool {
        self.set.annotations().get(annotation::APPROVE).is_some_and(|approved| approved == plan_id)
    }

    /// It covers the namespaces that the gate's plan lists.
    fn gate_id(&self, state: &State) -> String {
        let is_due = |member: &&Member| {
            member.wave == state.progress.wave && standing(state, member, self.child(member)).on != On::Target
        };
        let due: BTreeSet<_> = self.participants().into_iter().filter(is_due).map(|member| &member.namespace).collect();
        let (State { set_uid, serial, starts, progress, .. }, target) = (state, state.target());
        let gate = json!(["wave", set_uid, serial, target.map(|target| &target.digest), starts, progress.wave, due]);
        Digest::of(&self.context.key, [gate.to_string()]).to_string()
    }

    async fn save(&mut self, next: State) -> Result<(), Problem> {
        self.retries.state.wait(self.alarm)?;
        let result = self.stored.save(next).await;
        self.retries.state.record(result, self.alarm)
    }

    /// A new value of the reconcile annotation gives failed releases, and a stopped rollout, another try.
    async fn take_request(&mut self) -> Result<(), Problem> {
        let request = self.set.annotations().get(annotation::RECONCILE);
        let Some(request) = request.filter(|request| self.stored.state.request.as_ref() != Some(request)) else {
            return Ok(());
        };
        let is_failed = |member: &&Member| self.child(member).is_some_and(|child| child.health == Health::Failed);
        let failed = self.participants().into_iter().filter(is_failed).map(|member| (member, None)).collect();
        self.send(failed, Some(request)).await?;
        let mut next = State { request: Some(request.clone()), ..self.stored.state.clone() };
        if matches!(next.progress.stage, Stage::Halted | Stage::Reverting) {
            next.start_over();
        }
        self.save(next).await
    }

    /// The annotation is taken away once it has worked, since a second try of the revision has the same numbers.
    async fn take_rollback(&mut self) -> Result<(), Problem> {
        let asked = self.set.annotations().get(annotation::ROLLBACK).and_then(|text| annotation::rollback(text));
        let mut next = self.stored.state.clone();
        let possible = next.good().map(|good| (good.number.unsigned_abs(), next.serial.unsigned_abs()));
        if asked.is_none() || asked != possible || next.progress.stage == Stage::Complete {
            return Ok(());
        }
        (next.progress.stage, next.progress.soak_since) = (Stage::Reverting, None);
        self.save(next).await?;
        let name = name_of(self.set);
        let (path, patch) = (
            sets().path(&name.namespace, &name.name)?,
            json!({"metadata": {"annotations": {annotation::ROLLBACK: null}}}),
        );
        let result = self.context.client.merge_patch::<IgnoredAny>(&path, &patch).await;
        self.retries.state.record(result.map(drop).map_err(Problem::from), self.alarm)
    }

    fn culprits(&self, members: &[&Member], standings: &[step::Member]) -> Vec<Failure> {
        let has_failed =
            standings.iter().any(|standing| (standing.on, standing.health) == (On::Target, Health::Failed));
        let is_culprit = |standing: &step::Member| {
            standing.on == On::Target && !standing.is_done() && (standing.health == Health::Failed || !has_failed)
        };
        let culprits = members.iter().zip(standings).filter(|(_, standing)| is_culprit(standing));
        let failures = culprits.filter_map(|(member, _)| Some(self.child(member)?.failure(&member.namespace)));
        failures.take(MOST_FAILURES).collect()
    }

    fn forget_unused_revisions(&self, state: &mut State) {
        let is_pinned =
            |digest: &String| self.children.by_namespace.values().any(|child| child.digest.as_ref() == Some(digest));
        let is_needed =
            |old: &&Revision| old.number == state.serial || Some(old.number) == state.good || is_pinned(&old.digest);
        state.revisions = self.stored.state.revisions.iter().filter(is_needed).cloned().collect();
    }

    /// Makes the step's moves, undoes edits to the releases, and keeps their labels true.
    async fn write(&mut self, members: &[&'a Member], moves: &[(usize, On)]) -> Result<(), Problem> {
        let (state, mut digests) = (&self.stored.state, vec![None; members.len()]);
        for (index, to) in moves {
            let revision = if *to == On::Target { state.target() } else { state.good() };
            digests[*index] = revision.map(|revision| revision.digest.clone());
        }
        let due = members.iter().zip(digests).filter_map(|(member, digest)| match self.child(member) {
            // It is made again once it has gone.
            Some(child) if child.is_leaving() => None,
            _ if digest.is_some() => Some((*member, digest)),
            Some(child) if child.is_edited => Some((*member, child.digest.clone())),
            Some(child) if Write::has_stale_label(member, child) || !child.is_owned_by(self.set) => {
                Some((*member, None))
            }
            _ => None,
        });
        self.send(due.collect(), None).await
    }

    /// A release also loses its owner when the set is deleted without it, which the watch may not have said yet.
    /// Taking it back then would have it deleted after all.
    async fn may_adopt(&self) -> Result<(), Problem> {
        let name = name_of(self.set);
        match self.context.client.metadata(&sets(), &name.namespace, &name.name).await? {
            Some(live) if live.uid == self.set.metadata.uid && live.deletion_timestamp.is_none() => Ok(()),
            _ => Err(Problem::new(Reason::Deleting, "the set is being deleted")),
        }
    }

    async fn send(&mut self, due: Vec<(&Member, Option<String>)>, request: Option<&str>) -> Result<(), Problem> {
        if due.is_empty() {
            return Ok(());
        }
        self.retries.write.wait(self.alarm)?;
        if due.iter().any(|(member, _)| self.child(member).is_some_and(|child| !child.is_owned_by(self.set))) {
            let result = self.may_adopt().await;
            self.retries.write.record(result, self.alarm)?;
        }
        let (context, set, snapshots) = (self.context, self.set, &self.stored.snapshots);
        let writes = due.iter().map(|(member, digest)| Write {
            member,
            old: self.child(member),
            digest: digest.as_deref(),
            request,
        });
        let results =
            in_parallel(writes.collect(), |write| async move { write.send(context, set, snapshots).await }).await;
        let mut failures = Vec::new();
        for ((Member { namespace, .. }, _), result) in due.iter().zip(results) {
            match result {
                Ok(release) => self.children.written(context, namespace, release),
                Err(error) => {
                    self.children.is_gathered &= !error.is_conflict();
                    failures.push(format!("cannot write the release of {namespace}: {error}"));
                }
            }
        }
        let result = if failures.is_empty() {
            Ok(())
        } else {
            Err(Problem::new(Reason::ApplyFailed, abridged(failures, 3, "; ")))
        };
        self.retries.write.record(result, self.alarm)
    }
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
