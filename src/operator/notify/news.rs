//! Decides what there is to say, from a status and from what has been said. It is pure.

#[cfg(test)]
mod tests;

use k8s_openapi::jiff::Timestamp;

use super::commits::{self, GitSource, short_digest};
use super::message::{CommitStatus, Message};
use super::situation::Situation;
use crate::api::notify::{Event, Notified};
use crate::api::{Plan, Reason, SourceStatus};
use crate::wording::abridged;

const MAX_NAMED: usize = 5;

#[derive(Default)]
pub struct News {
    pub notified: Notified,
    pub messages: Vec<Message>,
    pub statuses: Vec<CommitStatus>,
}

/// What receivers that are new are taken to know. Good news is old by then, and bad news is not.
pub fn known_at_first(situation: &Situation, git_sources: &[GitSource]) -> Notified {
    if situation.reason().is_some_and(Reason::is_ready) {
        let all = find(situation, Notified::default(), git_sources, Moment::default()).notified;
        return Notified { drifted: false, ..all };
    }
    let revision = situation.revision;
    Notified { started: revision, succeeded: revision.filter(|_| !situation.is_rolling), ..Notified::default() }
}

/// What no status shows.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    /// Trouble that may pass by itself has lasted long enough to count as a failure.
    pub has_lasted: bool,
    /// A receiver may lack the status that the commits were last given.
    pub repeats_statuses: bool,
}

pub fn find(situation: &Situation, notified: Notified, git_sources: &[GitSource], moment: Moment) -> News {
    let mut news = News { notified, ..News::default() };
    if situation.reason() == Some(Reason::Deleting) {
        news.statuses = commits::abandoned(&mut news.notified.commits, git_sources);
    }
    let Some(reason) = situation.reason().filter(|it| !matches!(it, Reason::Suspended | Reason::Deleting)) else {
        return news;
    };
    let has_failed =
        (reason.is_stall() && situation.plan.is_none()) || (situation.is_in_trouble() && moment.has_lasted);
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
    let state = (reason, has_failed, moment.repeats_statuses);
    news.statuses = commits::statuses(situation, &mut news.notified.commits, git_sources, state);
    news
}

/// The last message was held back, and is lost. With this, the state of things is said again.
pub fn without_the_last(notified: Notified) -> Notified {
    Notified { failure: notified.failure.is_none().then(String::new), ..notified }
}

/// For a failure that has made no revision: the commits that have come since the last.
fn new_commits(situation: &Situation) -> Option<String> {
    let new = situation.sources.iter().filter(|source| !situation.deployed_sources.contains(source));
    let named = |source: &SourceStatus| {
        Some(format!("{} is at commit {}", source.name, &commits::commit_of(&source.revision)?[..8]))
    };
    Some(abridged(new.filter_map(named), MAX_NAMED, "; ")).filter(|text| !text.is_empty())
}

pub fn message(situation: &Situation, event: Event) -> Message {
    let reason = situation.reason();
    let is_about_revision = event == Event::Started
        || reason.is_some_and(|reason| reason.is_about_revision() || reason == Reason::RollingBack);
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
        let failure = match (reason.is_stall(), reason.is_about_revision()) {
            // Each retry can meet another obstacle.
            (false, _) => "Trouble".to_owned(),
            // These make no revision, so only their words tell one from the next.
            (true, false) => format!("{reason} {}", short_digest(situation.message("Ready"))),
            (true, true) => format!("{reason} {revision}"),
        };
        let before = self.notified.failure.as_ref();
        if before == Some(&failure) {
            return;
        }
        if reason == Reason::RolledBack {
            let also = (before.is_none() && situation.follows_failure).then_some(Event::Failed);
            self.messages.push(Message { also, ..message(situation, Event::RolledBack) });
        } else {
            let failed = message(situation, Event::Failed);
            let cause = failed.cause.clone().or_else(|| new_commits(situation).filter(|_| reason.is_stall()));
            self.messages.push(Message { cause, ..failed });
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
