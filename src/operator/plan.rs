//! Describes a change for a person to approve.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::job::Candidate;
use super::pass::{Pass, in_parallel};
use super::problem::{Alarm, Problem};
use crate::api::Plan;
use crate::cluster::{self, Action, Change, Digest, Manifest, Role, State, abridged};
use crate::k8s::{ObjectId, Workload, rolls_out};

/// These keep the status small whatever the size of the change.
const MOST_LISTED: usize = 50;
const MOST_FIELDS: usize = 8;
const LONGEST_VALUE: usize = 80;

/// Making a plan dry-runs the whole change, so objects that never rest do not have it made more often than this.
const SHORTEST_LIFE: Duration = Duration::from_secs(5);

/// The plan of a change that needs approval. It depends on the live objects too, so it ages.
pub struct Review {
    pub change: Digest,
    pub plan: Plan,
    made: Instant,
    /// One of the release's objects has changed since.
    pub is_outdated: bool,
}

impl Review {
    /// Follows the dry runs of the same pass, and has `next` spare whatever the plan does not delete.
    pub async fn of(
        pass: &mut Pass<'_>,
        change: Digest,
        next: &mut State,
        candidate: &Candidate,
    ) -> Result<Self, Problem> {
        let (mut plan, mut covered) = describe_writes(pass, next, candidate);
        let doomed = doomed(pass, next).await?;
        plan.deletes = doomed.iter().map(ObjectId::to_string).collect();
        covered.extend(plan.deletes.iter().map(|id| format!("delete {id}")));
        // The id covers what cannot be taken back, so that an approval never destroys more than was shown.
        plan.id = Digest::of(&pass.context.key, covered.into_iter().chain([change.to_string()])).to_string();

        for (id, entry) in &mut next.inventory {
            let is_replaced = pass.checked.get(id).is_some_and(|found| found.action == Action::Replace);
            entry.spared = match entry.role {
                Role::Stale => !doomed.contains(id),
                // A hook's last run makes way for its next.
                role => entry.pending && role != Role::Hook && !is_replaced,
            };
        }
        Ok(Self { change, plan: summarised(plan), made: Instant::now(), is_outdated: false })
    }

    /// Whether it is time to make it again.
    pub fn is_due(&self, alarm: &mut Alarm) -> bool {
        self.is_outdated && alarm.has_come(self.made + SHORTEST_LIFE)
    }
}

/// The plan without its deletes, and a line for each object that is adopted or recreated.
fn describe_writes(pass: &mut Pass<'_>, next: &State, candidate: &Candidate) -> (Plan, Vec<String>) {
    let before = pass.current_render();
    let is_sensitive =
        candidate.is_sensitive || pass.deployed.state.current().is_some_and(|current| current.is_sensitive);
    let (mut plan, mut covered) = (Plan::default(), Vec::new());
    for (id, entry) in next.pending() {
        let Some(new) = candidate.render.get(id) else { continue };
        let (found, old) = (pass.checked.get(id), before.get(id));
        let (action, is_hook) = (found.map(|found| found.action), entry.role == Role::Hook);
        let is_replaced = action == Some(Action::Replace);
        let how = if is_replaced { " (deleted and created again)" } else { "" };
        let adopts = found.is_some_and(|found| found.adopts || (old.is_none() && !is_hook));
        match (action, old) {
            (Some(Action::Yield), _) => {}
            _ if is_hook && !adopts => plan.creates.push(format!("{id} (hook)")),
            (Some(Action::Create), _) | (None, None) => plan.creates.push(id.to_string()),
            (_, Some(old)) if !adopts => {
                plan.changes.push(format!("{id}{how}: {}", changed_fields(old, new, is_sensitive)));
                plan.restarts.extend(restarts(old, new, is_replaced).then(|| id.to_string()));
                covered.extend(is_replaced.then(|| format!("replace {id}")));
            }
            _ => {
                plan.changes.push(format!("{id}{how}: adopted{}", if is_hook { " as a hook" } else { "" }));
                covered.push(format!("adopt {id}{how}"));
            }
        }
    }
    (plan, covered)
}

/// The objects that pruning would delete now.
async fn doomed(pass: &Pass<'_>, next: &State) -> Result<BTreeSet<ObjectId>, Problem> {
    let stale = next.with_role(Role::Stale).filter(|_| pass.release.spec.prune.is_enabled()).collect();
    let applier = &pass.applier(&Default::default());
    let found = in_parallel(stale, |(id, entry)| async move {
        applier.would_delete(id, entry).await.map(|is_doomed| is_doomed.then(|| id.clone()))
    });
    Ok(found.await.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

/// Counts the lists, then cuts them short.
pub fn summarised(mut plan: Plan) -> Plan {
    let lists = [
        (&mut plan.creates, "create"),
        (&mut plan.changes, "change"),
        (&mut plan.deletes, "delete"),
        (&mut plan.restarts, "restart"),
    ];
    let counts = lists.map(|(list, verb)| {
        let count = list.len();
        list.truncate(MOST_LISTED);
        list.extend((count > MOST_LISTED).then(|| format!("and {} more", count - MOST_LISTED)));
        format!("{count} to {verb}")
    });
    plan.summary = counts.join(", ");
    plan
}

fn changed_fields(old: &Manifest, new: &Manifest, is_sensitive: bool) -> String {
    let (before, after) = (old.value(), new.value());
    let show = |value: Option<&Value>| match value.map(Value::to_string) {
        None => "(none)".to_owned(),
        Some(_) if is_sensitive || new.id.kind == "Secret" => "(masked)".to_owned(),
        Some(text) if text.chars().count() > LONGEST_VALUE => text.chars().take(LONGEST_VALUE).chain(['…']).collect(),
        Some(text) => text,
    };
    let describe = |Change { path, before, after }| format!("{path}: {} -> {}", show(before), show(after));
    abridged(cluster::changes(&before, &after).into_iter().map(describe), MOST_FIELDS, ", ")
}

fn restarts(old: &Manifest, new: &Manifest, is_replaced: bool) -> bool {
    let Some(workload) = Workload::of(&new.id.group, &new.id.kind) else { return false };
    let template =
        |manifest: &Manifest| workload.template.iter().fold(manifest.value(), |value, key| value[key].clone());
    // A StatefulSet's pods outlive its replacement.
    (is_replaced && !["CronJob", "StatefulSet"].contains(&workload.kind))
        || (template(old) != template(new) && rolls_out(&new.id, &new.value()))
}
