//! Describes a change for a person to approve.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::job::Candidate;
use super::pass::{Pass, in_parallel};
use super::problem::{Alarm, Problem};
use crate::api::Plan;
use crate::cluster::{self, Action, Change, Digest, Manifest, Role, State, abridged};
use crate::k8s::{Workload, rolls_out};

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
    /// Follows the dry runs of the same pass.
    pub async fn of(pass: &mut Pass<'_>, change: Digest, next: &State, candidate: &Candidate) -> Result<Self, Problem> {
        let plan = describe(pass, change, next, candidate).await?;
        Ok(Self { change, plan, made: Instant::now(), is_outdated: false })
    }

    /// Whether it is time to make it again.
    pub fn is_due(&self, alarm: &mut Alarm) -> bool {
        self.is_outdated && alarm.has_come(self.made + SHORTEST_LIFE)
    }
}

async fn describe(pass: &mut Pass<'_>, change: Digest, next: &State, candidate: &Candidate) -> Result<Plan, Problem> {
    let before = pass.current_render();
    let is_sensitive =
        candidate.is_sensitive || pass.deployed.state.current().is_some_and(|current| current.is_sensitive);
    let mut plan = Plan::default();
    // The id covers what cannot be taken back, so that an approval never destroys more than was shown.
    let mut covered = vec![change.to_string()];
    for (id, entry) in next.pending() {
        let Some(new) = candidate.render.get(id) else { continue };
        match (pass.checked.get(id).map(|(action, _)| action), before.get(id)) {
            _ if entry.role == Role::Hook => plan.creates.push(format!("{id} (hook)")),
            (Some(Action::Yield), _) => {}
            (Some(Action::Create), _) | (None, None) => plan.creates.push(id.to_string()),
            (Some(action), None) => {
                plan.changes.push(format!("{id}: adopted{}", how(Some(action))));
                covered.push(format!("adopt {id}{}", how(Some(action))));
            }
            (action, Some(old)) => {
                let is_replaced = action == Some(&Action::Replace);
                plan.changes.push(format!("{id}{}: {}", how(action), changed_fields(old, new, is_sensitive)));
                covered.extend(is_replaced.then(|| format!("replace {id}")));
                plan.restarts.extend(restarts(old, new, is_replaced).then(|| id.to_string()));
            }
        }
    }
    if pass.release.spec.prune.is_enabled() {
        let applier = &pass.applier(&before);
        let doomed = in_parallel(next.with_role(Role::Stale).collect(), |(id, entry)| async move {
            applier.would_delete(id, entry).await.map(|is_doomed| is_doomed.then(|| id.to_string()))
        });
        plan.deletes = doomed.await.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
    }
    covered.extend(plan.deletes.iter().map(|id| format!("delete {id}")));
    plan.id = Digest::of(&pass.context.key, covered).to_string();
    Ok(summarised(plan))
}

fn how(action: Option<&Action>) -> &'static str {
    if action == Some(&Action::Replace) { " (deleted and created again)" } else { "" }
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
