//! Describes a change for a person to approve.

use std::collections::HashMap;

use serde_json::Value;

use super::job::Candidate;
use super::pass::{Pass, in_parallel};
use super::problem::Problem;
use crate::api::Plan;
use crate::cluster::{self, Action, Change, Manifest, Role, State, abridged};
use crate::k8s::{ObjectId, Workload, rolls_out};

/// These keep the status small whatever the size of the change.
const MOST_LISTED: usize = 50;
const MOST_FIELDS: usize = 8;
const LONGEST_VALUE: usize = 80;

pub async fn describe(
    pass: &mut Pass<'_>,
    id: String,
    next: &State,
    candidate: &Candidate,
    checked: &HashMap<ObjectId, (Action, bool)>,
) -> Result<Plan, Problem> {
    let before = pass.current_render();
    let is_sensitive =
        candidate.is_sensitive || pass.deployed.state.current().is_some_and(|current| current.is_sensitive);
    let mut plan = Plan { id, ..Plan::default() };
    for (id, entry) in next.pending() {
        let Some(new) = candidate.render.get(id) else { continue };
        match (checked.get(id).map(|(action, _)| action), before.get(id)) {
            _ if entry.role == Role::Hook => plan.creates.push(format!("{id} (hook)")),
            (Some(Action::Yield), _) => {}
            (Some(Action::Create), _) | (None, None) => plan.creates.push(id.to_string()),
            (Some(_), None) => plan.changes.push(format!("{id}: adopted")),
            (action, Some(old)) => {
                let is_replaced = action == Some(&Action::Replace);
                let how = if is_replaced { " (deleted and created again)" } else { "" };
                plan.changes.push(format!("{id}{how}: {}", changed_fields(old, new, is_sensitive)));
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
    Ok(summarised(plan))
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
