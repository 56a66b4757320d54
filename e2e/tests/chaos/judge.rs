//! Judges all that the operators did. It is a pure function of the log and the model.

use super::history::{History, Revision, ready};
use super::log::{Actor, Write};
use super::model::*;
use crate::support::{Value, json};

const CHECKSUM: &str = "trel.dev/config-checksum";

/// How much each check had to judge, and what was wrong.
#[derive(Debug, Default)]
pub struct Verdict {
    pub deletes: usize,
    pub template_changes: usize,
    pub readies: usize,
    pub faults: Vec<Fault>,
}

#[derive(Debug)]
pub struct Fault {
    pub at: Time,
    pub namespace: String,
    pub id: String,
    pub why: String,
}

type Check = Result<(), String>;

impl Verdict {
    fn note(&mut self, write: &Write, check: Check) {
        if let Err(why) = check {
            self.faults.push(Fault { at: write.began, namespace: write.namespace.clone(), id: write.id.clone(), why });
        }
    }
}

fn require(holds: bool, why: impl Into<String>) -> Check {
    if holds { Ok(()) } else { Err(why.into()) }
}

pub fn judge(log: &[Write], model: &Model) -> Verdict {
    let history = History::new(log, model);
    let mut verdict = Verdict::default();
    for write in log.iter().filter(|write| write.actor == Actor::Operator) {
        // One that was refused counts too: only luck stood in its way.
        if write.is_delete {
            verdict.deletes += 1;
            verdict.note(write, delete_was_due(&history, write));
        }
        if write.is_status && write.object().and_then(ready).is_some() {
            verdict.readies += 1;
            let check = match write.id.strip_prefix("TemplateRelease/") {
                Some(release) => release_was_ready(&history, release, write),
                None => set_was_ready(&history, write),
            };
            verdict.note(write, check);
        }
    }
    for (_, writes) in history.landed.iter().filter(|((_, id), _)| id.starts_with("Deployment/")) {
        let mut restarts = Vec::new();
        for pair in writes.windows(2).filter(|pair| pair[1].actor == Actor::Operator && pair[0].uid() == pair[1].uid())
        {
            let (Some(old), Some(new)) = (pair[0].object(), pair[1].object()) else { continue };
            if old["spec"]["template"] != new["spec"]["template"] {
                verdict.template_changes += 1;
                verdict.note(pair[1], change_had_a_cause(&history, pair[1], old, new, &mut restarts));
            }
        }
    }
    verdict
}

fn delete_was_due(history: &History, delete: &Write) -> Check {
    let Write { id, namespace, .. } = delete;
    if let Some(release) = id.strip_prefix("TemplateRelease/") {
        let has_left = was_absent(history, place_of(release).1, delete);
        let is_set_deleted = history.was_deleted(&resource(SET), delete.began);
        let is_due = place_of(release).0 == SET && (has_left || is_set_deleted);
        return require(is_due, "deleted a release whose namespace had not left the set");
    }
    require(!is_kept(id), "deleted what was marked to be kept")?;
    let release = release_of(owner_of(id).ok_or("deleted what no release rendered")?, namespace);
    if history.was_deleted(&format!("TemplateRelease/{release}"), delete.began) {
        return Ok(());
    }
    let in_force = history.in_force(&release, delete.began, delete.ended);
    if is_hook(id) && is_earlier_run(history, &release, delete, &in_force) {
        return Ok(());
    }
    let mut without: Vec<_> = in_force.iter().filter(|revision| !revision.render.contains_key(id)).collect();
    require(!without.is_empty(), "deleted what was in every render that could have been in force")?;
    without.retain(|revision| !revision.render.values().any(|object| object.fails));
    require(!without.is_empty(), "pruned for a revision that was never healthy")
}

/// Whether the operator may have taken the tenant to be outside the set.
fn was_absent(history: &History, tenant: &str, write: &Write) -> bool {
    let seen = history.seen_by(write.began);
    history.model.absences.iter().any(|(absent, span)| *absent == tenant && span.from <= write.ended && span.to >= seen)
}

/// Whether a revision may have come since the hook was created.
fn is_earlier_run(history: &History, release: &str, delete: &Write, in_force: &[Revision]) -> bool {
    let writes = history.writes(&delete.namespace, &delete.id);
    let Some(last) = writes.iter().rfind(|write| write.began < delete.began) else { return false };
    let created = writes.iter().find(|write| write.uid() == last.uid()).unwrap();
    let ran_for = history.in_force(release, created.began, created.ended).iter().map(|it| it.number).min();
    in_force.iter().map(|revision| revision.number).max() > ran_for
}

/// `restarts` has the times at which only this workload's checksum changed.
fn change_had_a_cause(history: &History, write: &Write, old: &Value, new: &Value, restarts: &mut Vec<Time>) -> Check {
    let Write { id, namespace, .. } = write;
    let owner = owner_of(id).ok_or("changed a workload that no release rendered")?;
    let release = release_of(owner, namespace);
    let in_force = history.in_force(&release, write.began, write.ended);
    let mut rendered = in_force.iter().filter_map(|revision| revision.render.get(id));
    let Some(object) = rendered.find(|object| pod_essence(&object.manifest(id)) == pod_essence(new)) else {
        return Err(format!("changed the pods to {}, which no render in force had", pod_essence(new)));
    };
    // They differed from a render in force, so this is a changed render, a rollback or a repair.
    if pod_essence(old) != pod_essence(new) {
        return Ok(());
    }
    require(without_checksum(old) == without_checksum(new), "changed a part of the pods that no render changed")?;

    // A release that is Ready has acted on all that it has seen. Each later change of config is good for one restart.
    let reports = history.reports(&release);
    let settled = reports.iter().rfind(|it| it.ended <= write.began && it.object().and_then(ready).is_some());
    let since = settled.map_or(0.0, |report| report.ended);
    let rotations = history.model.rotations.iter().filter(|rotation| {
        let is_read = rotation.namespace == namespace && Some(rotation.secret) == object.secret;
        is_read && rotation.at >= history.seen_by(since) && rotation.at <= write.ended
    });
    let mut causes = rotations.count();
    if object.reads_anchor {
        let revisions = history.in_force(&release, since, write.ended);
        let value = |revision: &Revision| revision.render[&anchor(owner)].number;
        causes += revisions.windows(2).filter(|pair| value(&pair[0]) != value(&pair[1])).count();
    }
    restarts.push(write.began);
    let count = restarts.iter().filter(|at| **at >= since).count();
    require(count <= causes, format!("restarted the pods {count} times for {causes} changes of their config"))
}

fn without_checksum(workload: &Value) -> Value {
    let mut template = workload["spec"]["template"].clone();
    json_patch::merge(&mut template, &json!({"metadata": {"annotations": {CHECKSUM: null}}}));
    template
}

/// The render of the generation that a Ready condition is about.
fn asked_for<'a>(history: &History<'a>, owner: &str, report: &Write) -> Result<&'a Render, String> {
    let generation = &report.object().and_then(ready).unwrap()["observedGeneration"];
    let version = history.model.versions[owner].iter().find(|version| *generation == version.generation);
    Ok(&version.ok_or("Ready for a generation that never was")?.render)
}

fn release_was_ready(history: &History, release: &str, report: &Write) -> Check {
    let (owner, namespace) = place_of(release);
    let render = history.render_of(release, report).ok_or("Ready without a revision")?;
    // Which version a set's release is on is for its set to say.
    if owner != SET {
        require(render == asked_for(history, owner, report)?, "Ready on another render than its generation's")?;
    }
    // A rollback and a restart run no hook.
    let occasion = &report.object().unwrap()["status"]["history"][0]["occasion"];
    let ran_hooks = occasion == "Install" || occasion == "Upgrade";
    for (id, object) in render.iter().filter(|(id, _)| ran_hooks || !is_hook(id)) {
        if !history.is_unknown(namespace, id, report.ended) {
            let check = was_in_place(history, history.writes(namespace, id), &object.manifest(id), report);
            check.map_err(|why| format!("Ready, but {id} {why}"))?;
        }
    }
    Ok(())
}

fn was_in_place(history: &History, writes: &[&Write], manifest: &Value, report: &Write) -> Check {
    let wanted = essence(manifest);
    let is_good = |write: &&Write| {
        write.began <= report.ended && write.object().is_some_and(|it| essence(it) == wanted && is_healthy(it))
    };
    let good = writes.iter().rposition(is_good).ok_or("had never been applied and healthy")?;
    let since: Vec<_> = writes[good + 1..].iter().filter(|write| write.ended <= report.began).collect();
    let Some(first) = since.first() else { return Ok(()) };
    // The answer to its own write shows the operator what the object is like.
    require(since.iter().all(|it| it.actor != Actor::Operator), "was not healthy as rendered since trel wrote it")?;
    require(first.actor == Actor::Test, "was no longer healthy")?;
    require(first.ended >= history.seen_by(report.began), "had been disturbed long before")
}

fn is_healthy(object: &Value) -> bool {
    let status = &object["status"];
    match object["kind"].as_str() {
        Some("Deployment") => {
            let counts = ["replicas", "updatedReplicas", "availableReplicas"];
            status["observedGeneration"] == object["metadata"]["generation"]
                && counts.iter().all(|count| status[count] == object["spec"]["replicas"])
        }
        Some("Job") => status["succeeded"] == 1,
        _ => true,
    }
}

/// A set goes by what its releases say, and that is judged on its own.
fn set_was_ready(history: &History, report: &Write) -> Check {
    let render = asked_for(history, SET, report)?;
    for tenant in TENANTS.into_iter().filter(|tenant| !was_absent(history, tenant, report)) {
        let release = release_of(SET, tenant);
        let reports = history.reports(&release);
        let oldest = reports.iter().rposition(|it| it.ended <= history.seen_by(report.began)).unwrap_or(0);
        let mut visible = reports[oldest..].iter().filter(|it| it.began <= report.ended);
        let was_ready =
            visible.any(|it| it.object().and_then(ready).is_some() && history.render_of(&release, it) == Some(render));
        let is_unknown = history.is_unknown(HOME, &format!("TemplateRelease/{release}"), report.ended);
        require(was_ready || is_unknown, format!("Ready, but {release} was not Ready on that render"))?;
    }
    Ok(())
}
