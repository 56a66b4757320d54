//! Removes the releases of namespaces that a set no longer matches, unless that looks like an accident.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::Instant;

use super::children::Children;
use super::env::Env;
use super::ledger::Ledger;
use super::namespaces::Namespaces;
use crate::api::{DeletionPolicy, Masked, Plan, Reason};
use crate::apply::shrinks_suspiciously;
use crate::operator::report::{MAX_NAMED, NotReady};
use crate::operator::runtime::Retry;
use crate::state::set::State;
use crate::wording::abridged;

/// Namespaces that are relabelled together arrive one by one, and must be judged together.
pub const CALM: Duration = Duration::from_secs(3);

pub enum Removal {
    None,
    /// Some releases are due to go.
    Waiting,
    Held(Plan),
}

pub async fn remove_leavers(
    env: &Env<'_>,
    ledger: &mut Ledger,
    namespaces: &Namespaces,
    children: &mut Children,
    retry: &mut Retry,
) -> Result<Removal, NotReady> {
    let members: HashSet<_> = namespaces.members.iter().map(|member| &member.key).collect();
    let staying = children.by_key.iter().filter(|(_, child)| !child.is_leaving());
    let (kept, leavers): (Vec<_>, Vec<_>) = staying.partition(|(namespace, _)| members.contains(namespace));
    // A namespace that is deleted takes its objects with it anyway. A cluster's Secret does not.
    let is_fleet = env.set.spec.is_fleet();
    let (unmatched, mut due): (Vec<_>, Vec<_>) =
        leavers.into_iter().partition(|(key, _)| is_fleet || namespaces.living.contains(*key));

    let before = kept.len() + unmatched.len();
    let is_suspicious = shrinks_suspiciously(before, kept.len());
    let since = ledger.state().removal_since.or(Some(Timestamp::now().as_millisecond())).filter(|_| is_suspicious);
    if since != ledger.state().removal_since {
        ledger.save(env, State { removal_since: since, ..ledger.state().clone() }).await?;
    }
    let uids = unmatched.iter().map(|(_, child)| child.release.uid().unwrap_or_default());
    let id = env.plan_id(&uids.chain([format!("remove {}", since.unwrap_or(0))]).collect::<Vec<_>>());
    let removal = if unmatched.is_empty() {
        Removal::None
    } else if is_suspicious && !env.is_approved(&id) {
        let why = "s would be deleted, since the selector no longer matches them";
        let summary =
            Masked::of(&[&"the releases of ", &unmatched.len(), &" of ", &before, &" ", &env.set.spec.noun(), &why]);
        let named = unmatched.iter().take(MAX_NAMED).map(|(_, child)| child.release.name_any());
        let deletes = named.map(|name| env.notices.mask(&format!("TemplateRelease {name}"))).collect();
        Removal::Held(Plan { id, summary, deletes, ..Plan::default() })
    } else if env.set.spec.suspend || Instant::now() < namespaces.shrunk + CALM {
        Removal::Waiting
    } else {
        due.extend(unmatched);
        Removal::None
    };
    let due: Vec<_> = due.into_iter().map(|(namespace, _)| namespace.clone()).collect();
    if !due.is_empty() {
        let removal = async {
            // A Secret that is made again in a moment must not let the release uninstall everything.
            let (gone, others): (Vec<_>, Vec<_>) =
                due.iter().cloned().partition(|key| is_fleet && !namespaces.living.contains(key));
            for key in &gone {
                children.remove_without_objects(env, key).await?;
            }
            children.remove(env, &others, DeletionPolicy::Delete).await
        };
        retry.run(removal).await?;
        env.notices.add(Reason::Pruned, format!("deleted the release of {}", abridged(due, MAX_NAMED, ", ")));
    }
    Ok(removal)
}
