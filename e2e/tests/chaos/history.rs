//! Answers questions about the past from the log and the model: what an object was, and what may have been in force.

use std::collections::{BTreeMap, HashMap};

use super::log::{Actor, Outcome, Write};
use super::model::{HOME, Model, Render, Time, place_of};
use crate::support::Value;

/// How long a change may take to come through a watch and a pass on a busy machine, in seconds.
const LAG: Time = 3.0;
/// How long watches may back off once the API server is back.
const RECONNECTION: Time = 10.0;

pub struct History<'a> {
    pub log: &'a [Write],
    pub model: &'a Model,
    /// By namespace and id: the writes that are known to have landed, in the order in which they did.
    pub landed: BTreeMap<(&'a str, &'a str), Vec<&'a Write>>,
    /// By a release's UID and a revision's number: the index of the version that it came from.
    origins: HashMap<(&'a str, u64), usize>,
}

/// A revision that may have been in force.
pub struct Revision<'a> {
    pub number: u64,
    pub render: &'a Render,
}

/// The Ready condition, if it is true.
pub fn ready(object: &Value) -> Option<&Value> {
    object["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == "Ready" && it["status"] == "True")
}

fn revision_of(write: &Write) -> u64 {
    write.object().and_then(|release| release["status"]["revision"].as_u64()).unwrap_or(0)
}

impl<'a> History<'a> {
    pub fn new(log: &'a [Write], model: &'a Model) -> Self {
        let mut landed = BTreeMap::<_, Vec<_>>::new();
        let mut first_seen = HashMap::new();
        let mut origins = HashMap::new();
        for (index, write) in log.iter().enumerate() {
            let Some(uid) = write.uid() else { continue };
            first_seen.entry(uid).or_insert(index);
            landed.entry((&*write.namespace, &*write.id)).or_default().push(write);
            for revision in write.object().and_then(|it| it["status"]["history"].as_array()).into_iter().flatten() {
                let version = revision["sources"][0]["name"].as_str().unwrap()[1..].parse().unwrap();
                origins.insert((uid, revision["revision"].as_u64().unwrap()), version);
            }
        }
        // Requests overlap, so only the resourceVersion gives their order. A delete has none, and comes last.
        for writes in landed.values_mut() {
            writes
                .sort_by_key(|write| (first_seen[write.uid().unwrap()], write.resource_version().unwrap_or(u64::MAX)));
        }
        Self { log, model, landed, origins }
    }

    pub fn writes(&self, namespace: &str, id: &str) -> &[&'a Write] {
        let found = self.landed.iter().find(|(key, _)| **key == (namespace, id));
        found.map_or(&[], |(_, writes)| writes)
    }

    /// The operator's status writes for a release.
    pub fn reports(&self, release: &str) -> Vec<&'a Write> {
        let writes = self.writes(HOME, &format!("TemplateRelease/{release}")).iter().copied();
        writes.filter(|write| write.is_status && write.actor == Actor::Operator).collect()
    }

    /// The render of the revision that a status write names.
    pub fn render_of(&self, release: &str, report: &Write) -> Option<&'a Render> {
        let version = self.origins.get(&(report.uid()?, revision_of(report)))?;
        Some(&self.model.versions[place_of(release).0][*version].render)
    }

    /// A revision is stored before it is reported. So those in force lie between the reports before and after.
    pub fn in_force(&self, release: &str, from: Time, to: Time) -> Vec<Revision<'a>> {
        let reports = self.reports(release);
        let versions = &self.model.versions[place_of(release).0];
        let before = reports.iter().rposition(|report| report.ended <= from).unwrap_or(0);
        let after = reports.iter().position(|report| report.began >= to).map_or(reports.len(), |index| index + 1);
        let mut found = Vec::new();
        // A namespace that joins the set again gets a new release, which counts from 1.
        for life in reports[before..after].chunk_by(|a, b| a.uid() == b.uid()) {
            let first = if life[0].ended <= from { revision_of(life[0]).max(1) } else { 1 };
            let last = life.iter().map(|report| revision_of(report)).max().unwrap();
            for number in first..=last {
                let possible = match self.origins.get(&(life[0].uid().unwrap(), number)) {
                    Some(version) => &versions[*version..=*version],
                    // It left the history before any report had it.
                    None => versions,
                };
                let asked = possible.iter().filter(|version| version.asked <= to);
                found.extend(asked.map(|version| Revision { number, render: &version.render }));
            }
        }
        found
    }

    /// Whether the release or set that had this id at that time had been deleted.
    pub fn was_deleted(&self, id: &str, at: Time) -> bool {
        let writes = self.log.iter().filter(|write| write.id == id && write.began <= at);
        let mut is_deleted = false;
        let mut uid = None;
        for write in writes.filter(|write| write.outcome != Outcome::Refused) {
            if write.uid().is_some() && write.uid() != uid {
                uid = write.uid();
                is_deleted = false;
            }
            is_deleted |= write.is_delete;
        }
        is_deleted
    }

    /// What happened before the time that this returns, an operator has seen by `at`.
    pub fn seen_by(&self, at: Time) -> Time {
        let outage = self.model.outages.iter().find(|outage| outage.from <= at && at <= outage.to + RECONNECTION);
        outage.map_or(at, |outage| outage.from) - LAG
    }

    /// Whether the log may lack the state that an object had at that time.
    pub fn is_unknown(&self, namespace: &str, id: &str, at: Time) -> bool {
        let mut writes = self.log.iter().filter(|it| it.id == id && it.namespace == namespace && it.began <= at);
        let Some(lost) = writes.rfind(|write| write.outcome == Outcome::Unknown) else { return false };
        !self.writes(namespace, id).iter().any(|write| write.began > lost.ended && write.ended <= at)
    }
}
