//! Removes the releases of namespaces that a set no longer matches, unless that looks like an accident.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::children::{self, Children};
use super::pass::Pass;
use super::state::State;
use crate::api::{DeletionPolicy, Plan};
use crate::cluster::{Digest, abridged, shrinks_suspiciously};
use crate::operator::Context;
use crate::operator::pass::{MOST_NAMED, in_parallel};
use crate::operator::problem::{Problem, Reason};

/// Namespaces that are relabelled together arrive one by one, and must be judged together.
const CALM: Duration = Duration::from_secs(3);

pub enum Removal {
    None,
    /// Some releases are due to go.
    Waiting,
    Held(Plan),
}

impl Pass<'_> {
    pub async fn remove_leavers(&mut self) -> Result<Removal, Problem> {
        let members: HashSet<_> = self.namespaces.members.iter().map(|member| &member.namespace).collect();
        let staying = self.children.by_namespace.iter().filter(|(_, child)| !child.is_leaving());
        let (kept, leavers): (Vec<_>, Vec<_>) = staying.partition(|(namespace, _)| members.contains(namespace));
        // A namespace that is deleted takes its objects with it anyway.
        let (unmatched, mut due): (Vec<_>, Vec<_>) =
            leavers.into_iter().partition(|(namespace, _)| self.namespaces.living.contains(*namespace));

        let is_suspicious = shrinks_suspiciously(kept.len() + unmatched.len(), kept.len());
        let since =
            self.stored.state.removal_since.or(Some(Timestamp::now().as_millisecond())).filter(|_| is_suspicious);
        if since != self.stored.state.removal_since {
            self.retries.state.wait(self.alarm)?;
            let result = self.stored.save(State { removal_since: since, ..self.stored.state.clone() }).await;
            self.retries.state.record(result, self.alarm)?;
        }
        let uids = unmatched.iter().map(|(_, child)| child.release.uid().unwrap_or_default());
        let id = Digest::of(&self.context.key, uids.chain([format!("remove {}", since.unwrap_or(0))])).to_string();
        let removal = if unmatched.is_empty() {
            Removal::None
        } else if is_suspicious && !self.is_approved(&id) {
            let summary = format!(
                "the releases of {} of {} namespaces would be deleted, since the selector no longer matches them",
                unmatched.len(),
                kept.len() + unmatched.len(),
            );
            let named = unmatched.iter().take(MOST_NAMED);
            let deletes = named.map(|(_, child)| format!("TemplateRelease {}", child.release.name_any())).collect();
            Removal::Held(Plan { id, summary, deletes, ..Plan::default() })
        } else if self.set.spec.suspend || !self.alarm.has_come(self.namespaces.shrunk + CALM) {
            Removal::Waiting
        } else {
            due.extend(unmatched);
            Removal::None
        };
        let due: Vec<_> = due.into_iter().map(|(namespace, _)| namespace.clone()).collect();
        if !due.is_empty() {
            self.retries.removal.wait(self.alarm)?;
            let result = self.children.remove(self.context, &due, DeletionPolicy::Delete).await;
            self.retries.removal.record(result, self.alarm)?;
            self.events.add(Reason::Pruned, format!("deleted the release of {}", abridged(due, MOST_NAMED, ", ")));
        }
        Ok(removal)
    }
}

impl Children {
    pub async fn remove(
        &mut self,
        context: &Context,
        namespaces: &[String],
        policy: DeletionPolicy,
    ) -> Result<(), Problem> {
        let due = namespaces.iter().filter_map(|name| Some((name, self.by_namespace.get(name)?.release.clone())));
        let results = in_parallel(due.collect(), |(namespace, release)| async move {
            (namespace, children::remove(context, &release, policy).await)
        });
        let mut failures = Vec::new();
        for (namespace, result) in results.await {
            match result {
                Ok(()) => self.removed(namespace),
                Err(error) => failures.push(format!("cannot remove the release of {namespace}: {error}")),
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(Problem::new(Reason::PruneFailed, abridged(failures, 3, "; "))) }
    }
}
