//! Describes a change for a person to approve.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::cause::changed_config;
use super::deployed::{Deployed, Intent};
use super::env::Env;
use crate::api::{Masked, Plan, annotation};
use crate::apply::{self, Action, Change, Digest, Manifest};
use crate::engine::{CHECKSUM, Consumers};
use crate::k8s::ObjectId;
use crate::operator::report::{NotReady, Notices};
use crate::operator::runtime::in_parallel;
use crate::state::{Role, State};
use crate::wording::abridged;

/// These keep the status small whatever the size of the change.
const MAX_LISTED: usize = 50;
const MAX_FIELDS: usize = 8;
const MAX_VALUE_BYTES: usize = 83;

/// Making a plan dry-runs the whole change, so objects that never rest do not have it made more often than this.
const MIN_LIFE: Duration = Duration::from_secs(5);

/// The plan of a change that needs approval. It depends on the live objects too, so it ages.
pub struct Review {
    pub plan: Plan,
    /// What the release says while the plan waits.
    pub request: Masked,
    made: Instant,
    /// `Observed::edits` at that time.
    edits: u64,
}

impl Review {
    /// It also has the intent keep whatever the plan does not delete.
    pub async fn of(env: &Env<'_>, deployed: &Deployed, intent: &mut Intent) -> Result<Self, NotReady> {
        let revision = intent.next.current().cloned().unwrap_or_default();
        let is_sensitive = revision.is_sensitive || deployed.ledger.is_sensitive();
        let (mut plan, mut covered) = describe_writes(env, deployed, intent, is_sensitive);
        let doomed = if revision.is_restart { BTreeSet::new() } else { doomed(env, intent).await? };
        plan.deletes = doomed.iter().map(|id| env.notices.mask(&id.to_string())).collect();

        // The id covers what cannot be taken back, so that an approval never destroys more than was shown. It covers
        // the state before and after too, and the serial makes an approval work once.
        let State { epoch, serial, .. } = deployed.ledger.state();
        let change = format!("apply {epoch} {serial} {} {}", revision.digest, env.spec().prune.is_enabled());
        covered.extend(doomed.iter().map(|id| format!("delete {id}")));
        covered.push(Digest::of(env.key(), [change]).to_string());
        let id = env.plan_id(&covered);
        let plan = summarised(Plan { id: id.to_string(), cause: revision.cause.clone(), ..plan });

        for id in &intent.changed {
            let is_replaced = intent.dry_runs.get(id).is_some_and(|found| found.action == Action::Replace);
            // A hook's last run makes way for its next.
            if let Some(entry) = intent.next.inventory.get_mut(id).filter(|entry| entry.role != Role::Hook) {
                entry.is_unapproved_to_delete = !is_replaced;
            }
        }
        for (id, entry) in &mut intent.next.inventory {
            if entry.role == Role::Stale && !revision.is_restart {
                entry.is_unapproved_to_delete = !doomed.contains(id);
            }
        }
        let how = "; review status.plan, then annotate the release with ";
        let request = Masked::of(&[&plan.summary, &how, &annotation::APPROVE, &"=", &id]);
        Ok(Self { plan, request, made: Instant::now(), edits: deployed.observed.edits() })
    }

    /// When to make it again, if one of the release's objects has been edited since.
    pub fn expires(&self, edits: u64) -> Option<Instant> {
        (edits != self.edits).then_some(self.made + MIN_LIFE)
    }
}

/// The plan without its deletes, and a line for each object that is adopted or recreated.
fn describe_writes(env: &Env<'_>, deployed: &Deployed, intent: &Intent, is_sensitive: bool) -> (Plan, Vec<String>) {
    let before = deployed.ledger.render(env.notices);
    let consumers = Consumers::new(&env.spec().pipeline.checksums.clone().unwrap_or_default()).ok();
    let mask = |text: String| env.notices.mask(&text);
    let mut plan = Plan::default();
    let mut covered = Vec::new();
    for id in &intent.changed {
        let Some(new) = intent.next.entry(id).and_then(|entry| intent.render.hook(id, entry.hook)) else { continue };
        let old = before.get(id);
        let found = intent.dry_runs.get(id);
        let action = found.map(|found| found.action);
        let is_hook = intent.next.inventory.get(id).is_some_and(|entry| entry.role == Role::Hook);
        let is_replaced = action == Some(Action::Replace);
        let how = if is_replaced { " (deleted and created again)" } else { "" };
        let adopts = found.is_some_and(|found| found.adopts || (old.is_none() && !is_hook));
        match (action, old) {
            (Some(Action::Yield), _) => {}
            (Some(Action::Provide), Some(old)) if !old.must_only_exist() => {}
            (Some(Action::Label), _) if !adopts => {}
            _ if is_hook && !adopts => plan.creates.push(mask(format!("{id} (hook)"))),
            (Some(Action::Create | Action::Provide), _) | (None, None) => plan.creates.push(mask(id.to_string())),
            (_, Some(old)) if !adopts => {
                let config = changed_config(deployed.ledger.state(), &intent.next, id, &deployed.config);
                let config = abridged(BTreeSet::from_iter(config.into_iter().map(|(_, name)| name)), MAX_FIELDS, "; ");
                let fields = changed_fields(env.notices, (old, new), &config, is_sensitive);
                plan.changes.push(Masked::of(&[&mask(id.to_string()), &how, &": ", &fields]));
                if consumers.as_ref().is_some_and(|consumers| restarts(consumers, old, new, is_replaced)) {
                    plan.restarts.push(mask(id.to_string()));
                }
                covered.extend(is_replaced.then(|| format!("replace {id}")));
            }
            _ => {
                plan.changes.push(mask(format!("{id}{how}: adopted{}", if is_hook { " as a hook" } else { "" })));
                covered.push(format!("adopt {id}{how}"));
            }
        }
    }
    (plan, covered)
}

fn restarts(consumers: &Consumers, old: &Manifest, new: &Manifest, is_replaced: bool) -> bool {
    match consumers.template(&new.id) {
        Some(template) => apply::restarts(&new.id, template, &old.value(), &new.value(), is_replaced),
        None => is_replaced && crate::k8s::Workload::of(&new.id.group, &new.id.kind).is_some(),
    }
}

/// The objects that pruning would delete now.
async fn doomed(env: &Env<'_>, Intent { next, render, .. }: &Intent) -> Result<BTreeSet<ObjectId>, NotReady> {
    let needs = env.needs(next, render);
    let stale =
        next.with_role(Role::Stale).filter(|(id, _)| env.spec().prune.is_enabled() && needs.reason(id).is_none());
    let stale = stale.collect();
    let applier = &env.applier();
    let found = in_parallel(stale, |(id, entry)| async move {
        applier.would_delete(id, entry.record()).await.map(|is_doomed| is_doomed.then(|| id.clone()))
    });
    Ok(found.await.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

/// Counts the lists, then cuts them short.
pub fn summarised(mut plan: Plan) -> Plan {
    let lists = [
        (&mut plan.creates, " to create"),
        (&mut plan.changes, " to change"),
        (&mut plan.deletes, " to delete"),
        (&mut plan.restarts, " to restart"),
    ];
    let mut counts = Vec::new();
    for (list, verb) in lists {
        let count = list.len();
        counts.push(Masked::of(&[&count, &verb]));
        if count > MAX_LISTED {
            list.truncate(MAX_LISTED);
            list.push(Masked::of(&[&"and ", &(count - MAX_LISTED), &" more"]));
        }
    }
    plan.summary = Masked::abridged(counts, usize::MAX, ", ");
    plan
}

/// `config` names what has changed of that which its pods read.
fn changed_fields(notices: &Notices, (old, new): (&Manifest, &Manifest), config: &str, is_sensitive: bool) -> Masked {
    // A value is masked before it is cut short, since half of a secret would not be recognised.
    let show = |value: Option<&Value>| match value {
        None => "(none)".into(),
        Some(_) if is_sensitive || new.id.kind == "Secret" => "(masked)".into(),
        Some(value) => notices.mask(&value.to_string()).shortened(MAX_VALUE_BYTES),
    };
    let describe = |Change { path, before, after }| {
        // Two digests would tell nobody anything.
        if path.to_string().contains(CHECKSUM) {
            let what = if config.is_empty() { "which config they read".into() } else { notices.mask(config) };
            return Masked::of(&[&"its pods restart for a change to ", &what]);
        }
        Masked::of(&[&notices.mask(&path.to_string()), &": ", &show(before), &" -> ", &show(after)])
    };
    let before = old.value();
    let after = new.value();
    let mut changes = apply::changes(&before, &after);
    changes.sort_by_cached_key(|change| change.path.to_string().contains(CHECKSUM));
    Masked::abridged(changes.into_iter().map(describe), MAX_FIELDS, ", ")
}
