//! Removes the releases of namespaces and clusters that a set no longer matches, unless that looks like an accident.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::Instant;

use super::children::Children;
use super::env::Env;
use super::ledger::Ledger;
use super::members::{Departure, Members};
use crate::api::set::Place;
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
    members: &Members,
    children: &mut Children,
    retry: &mut Retry,
) -> Result<Removal, NotReady> {
    // The guard cannot tell yet how many will stay.
    if members.is_pending {
        return Ok(Removal::None);
    }
    let keys: HashSet<_> = members.all.iter().map(|member| &member.key).collect();
    let staying = children.by_key.iter().filter(|(_, child)| !child.is_leaving());
    let (kept, leavers): (Vec<_>, Vec<_>) = staying.partition(|(key, _)| keys.contains(key));
    let leavers =
        leavers.into_iter().filter_map(|(key, child)| Some((key, child, members.departure(env, key, child)?)));
    // A namespace that is deleted takes its objects with it anyway. A cluster's Secret does not.
    let (mut due, unmatched): (Vec<_>, Vec<_>) = leavers.partition(|(.., why)| *why == Departure::NamespaceDeleted);

    let before = kept.len() + unmatched.len();
    let is_suspicious = shrinks_suspiciously(before, kept.len());
    let since = ledger.state().removal_since.or(Some(Timestamp::now().as_millisecond())).filter(|_| is_suspicious);
    if since != ledger.state().removal_since {
        ledger.save(env, State { removal_since: since, ..ledger.state().clone() }).await?;
    }
    let uids = unmatched.iter().map(|(_, child, _)| child.release.uid().unwrap_or_default());
    let id = env.plan_id(&uids.chain([format!("remove {}", since.unwrap_or(0))]).collect::<Vec<_>>());
    let removal = if unmatched.is_empty() {
        Removal::None
    } else if is_suspicious && !env.is_approved(&id) {
        let why = "s would be deleted, since the selector no longer matches them";
        let summary =
            Masked::of(&[&"the releases of ", &unmatched.len(), &" of ", &before, &" ", &env.set.spec.noun(), &why]);
        let named = unmatched.iter().take(MAX_NAMED).map(|(_, child, _)| child.release.name_any());
        let deletes = named.map(|name| env.notices.mask(&format!("TemplateRelease {name}"))).collect();
        Removal::Held(Plan { id, summary, deletes, ..Plan::default() })
    } else if env.set.spec.suspend || Instant::now() < members.shrunk + CALM {
        Removal::Waiting
    } else {
        due.extend(unmatched);
        Removal::None
    };
    if due.is_empty() {
        return Ok(removal);
    }
    let named = abridged(due.iter().map(|(_, child, _)| Place::of(&child.release).name()), MAX_NAMED, ", ");
    let keys = |without_secret: bool| -> Vec<String> {
        let chosen = due.iter().filter(|(.., why)| (*why == Departure::SecretDeleted) == without_secret);
        chosen.map(|(key, ..)| (*key).clone()).collect()
    };
    let [without_secret, others] = [true, false].map(keys);
    let work = async {
        // A Secret that is made again in a moment must not let the release uninstall everything.
        for key in &without_secret {
            children.remove_without_objects(env, key).await?;
        }
        children.remove(env, &others, DeletionPolicy::Delete).await
    };
    retry.run(work).await?;
    env.notices.add(Reason::Pruned, format!("deleted the release of {named}"));
    Ok(removal)
}
