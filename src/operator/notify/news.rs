//! Decides what there is to say, from a status and from what has been said. It is pure.

#[cfg(test)]
mod tests;

use k8s_openapi::jiff::Timestamp;
use sha2::{Digest as _, Sha256};

use super::message::{CommitStatus, Message, Outcome};
use super::situation::Situation;
use crate::api::notify::{Event, Notified};
use crate::api::{Plan, Reason};
use crate::wording::abridged;

const MAX_NAMED: usize = 5;

#[derive(Default)]
pub struct News {
    pub notified: Notified,
    pub messages: Vec<Message>,
    pub statuses: Vec<CommitStatus>,
}

/// What receivers that are new are taken to know. Good news is old by then, and bad news is not.
pub fn known_at_first(situation: &Situation, git_sources: &[&str]) -> Notified {
    if situation.reason().is_some_and(Reason::is_ready) {
        let all = find(situation, Notified::default(), git_sources, false).notified;
        return Notified { drifted: false, ..all };
    }
    let revision = situation.revision;
    Notified { started: revision, succeeded: revision.filter(|_| !situation.is_rolling), ..Notified::default() }
}

/// `has_lasted` says whether trouble that may pass by itself has lasted long enough to count as a failure.
pub fn find(situation: &Situation, notified: Notified, git_sources: &[&str], has_lasted: bool) -> News {
    let mut news = News { notified, ..News::default() };
    let Some(reason) = situation.reason().filter(|it| !matches!(it, Reason::Suspended | Reason::Deleting)) else {
        return news;
    };
    let has_failed = (reason.is_stall() && situation.plan.is_none()) || (situation.is_in_trouble() && has_lasted);
    if reason.is_ready() {
        news.of_success(situation);
    } else if has_failed {
        news.of_failure(situation, reason);
    } else if situation.is_rolling && reason.is_routine() && situation.revision > news.notified.started {
        news.notified.started = situation.revision;
        news.messages.push(message(situation, Event::Started));
    }
    news.of_plan(situation, reason);
    news.of_drift(situation);
    news.of_commits(situation, git_sources, (reason, has_failed));
    news
}

pub fn message(situation: &Situation, event: Event) -> Message {
    let reason = situation.reason();
    let is_about_revision = event == Event::Started || reason.is_some_and(Reason::is_about_revision);
    Message {
        event,
        also: None,
        reason: reason.map(|reason| reason.to_string()).unwrap_or_default(),
        text: situation.message("Ready").to_owned(),
        cause: situation.cause.filter(|_| is_about_revision && event != Event::Drifted).map(ToString::to_string),
        revision: situation.revision,
        wave: situation.wave.map(str::to_owned),
        remark: None,
        time: Timestamp::now(),
    }
}

impl News {
    fn of_success(&mut self, situation: &Situation) {
        let is_new = situation.revision > self.notified.succeeded;
        if self.notified.failure.take().is_some() {
            let recovered = message(situation, Event::Recovered);
            let cause = recovered.cause.clone().filter(|_| is_new);
            self.messages.push(Message { also: is_new.then_some(Event::Succeeded), cause, ..recovered });
        } else if is_new {
            self.messages.push(message(situation, Event::Succeeded));
        }
        self.notified.started = situation.revision;
        self.notified.succeeded = situation.revision;
    }

    fn of_failure(&mut self, situation: &Situation, reason: Reason) {
        let revision = situation.revision.unwrap_or_default();
        let failure = match reason {
            // These make no revision, so only their words tell one from the next.
            Reason::RenderFailed | Reason::InvalidSpec => {
                format!("{reason} {}", hex::encode(&Sha256::digest(situation.message("Ready"))[..4]))
            }
            _ => format!("{reason} {revision}"),
        };
        let before = self.notified.failure.as_ref();
        // Each retry can meet another obstacle.
        if before == Some(&failure) || (before.is_some() && !reason.is_stall()) {
            return;
        }
        if reason == Reason::RolledBack {
            let also = (before.is_none() && situation.follows_failure).then_some(Event::Failed);
            self.messages.push(Message { also, ..message(situation, Event::RolledBack) });
        } else {
            self.messages.push(message(situation, Event::Failed));
        }
        self.notified.failure = Some(failure);
    }

    fn of_plan(&mut self, situation: &Situation, reason: Reason) {
        match situation.plan {
            Some(plan) if self.notified.plan.as_ref() != Some(&plan.id) => {
                self.notified.plan = Some(plan.id.clone());
                let cause = plan.cause.as_ref().map(ToString::to_string);
                self.messages.push(Message {
                    text: describe(plan),
                    cause,
                    ..message(situation, Event::AwaitingApproval)
                });
            }
            // A plan leaves the status for a moment whenever it is made again.
            None if reason.is_ready() => self.notified.plan = None,
            _ => {}
        }
    }

    fn of_drift(&mut self, situation: &Situation) {
        let Some(condition) = situation.conditions.find("Drifted").filter(|it| it.status != "Unknown") else { return };
        let has_drifted = condition.status == "True";
        if has_drifted && !self.notified.drifted {
            let (reason, text) = (condition.reason.clone(), condition.message.clone());
            self.messages.push(Message { reason, text, ..message(situation, Event::Drifted) });
        }
        self.notified.drifted = has_drifted;
    }

    fn of_commits(&mut self, situation: &Situation, git_sources: &[&str], (reason, has_failed): (Reason, bool)) {
        let outcome = if reason.is_ready() {
            Outcome::Success
        } else if has_failed || reason == Reason::RollingBack {
            Outcome::Failure
        } else {
            Outcome::Pending
        };
        let wave = situation.wave.map(|wave| format!("wave {wave}: ")).unwrap_or_default();
        let said = match (outcome, situation.plan) {
            (Outcome::Pending, Some(_)) => "waiting for approval",
            (Outcome::Pending, None) => "rolling out",
            _ => situation.message("Ready"),
        };
        let mut known = std::mem::take(&mut self.notified.commits);
        for source in situation.sources.iter().filter(|source| git_sources.contains(&&*source.name)) {
            let commit = source.revision.rsplit('@').next().unwrap_or_default();
            // After a change to the spec, the status can still have the version of another kind of source.
            if !matches!(commit.len(), 40 | 64) || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                continue;
            }
            let mut now = format!("{commit} {outcome:?}");
            if outcome == Outcome::Pending {
                now += &format!(" {wave}{said}");
            }
            let before = known.remove(&source.name).unwrap_or_default();
            let mut words = before.split(' ');
            let (old_commit, old_outcome) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
            // What goes wrong later is not the commit's doing, and a retry is no news.
            let stands = old_outcome == "Success" || (old_outcome == "Failure" && outcome == Outcome::Pending);
            if now == before || (old_commit == commit && stands) {
                self.notified.commits.insert(source.name.clone(), before);
                continue;
            }
            let status = |commit: &str, outcome, description| CommitStatus {
                source: source.name.clone(),
                commit: commit.to_owned(),
                outcome,
                description,
            };
            if old_commit != commit && old_outcome == "Pending" {
                self.statuses.push(status(old_commit, Outcome::Superseded, "a later commit has come".to_owned()));
            }
            self.statuses.push(status(commit, outcome, format!("{wave}{said}")));
            self.notified.commits.insert(source.name.clone(), now);
        }
    }
}

fn describe(plan: &Plan) -> String {
    let mut text = plan.summary.to_string();
    for (verb, list) in [("deletes", &plan.deletes), ("restarts", &plan.restarts)] {
        if !list.is_empty() {
            text += &format!(". It {verb} {}", abridged(list, MAX_NAMED, ", "));
        }
    }
    text
}
