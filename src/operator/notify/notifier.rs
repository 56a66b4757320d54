//! What one release or set remembers between passes of the notifications about it, and whom they go to.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::commits::GitSource;
use super::damper::Damper;
use super::delivery::{Content, Letter};
use super::message::{Message, Subject};
use super::news::{self, Moment, News};
use super::outbox::{Envelope, Outbox, Undelivered};
use super::situation::Situation;
use crate::api::notify::{Event, Notified, Receiver};
use crate::api::{Kind, Reason, TemplateReleaseSpec};
use crate::operator::access::Grant;
use crate::operator::report::Notices;
use crate::sync::locked;
use crate::wording::abridged;

const MAX_NAMED: usize = 5;

pub struct Audience<'a, K> {
    pub outbox: &'a Arc<Outbox>,
    pub grant: &'a Grant<K>,
    pub own: &'a [Receiver],
    /// For a set, that of its template.
    pub spec: &'a TemplateReleaseSpec,
}

impl<K: Kind> Audience<'_, K> {
    /// Each with whether it is the administrator's. To those, a set speaks for its releases.
    fn receivers(&self) -> impl Iterator<Item = (&Receiver, bool)> {
        let for_all = self.outbox.receivers.iter().filter(|_| self.spec.pin.is_none());
        self.own.iter().map(|own| (own, false)).chain(for_all.map(|receiver| (receiver, true)))
    }

    fn forges(&self) -> impl Iterator<Item = &Receiver> {
        self.receivers().map(|(receiver, _)| receiver).filter(|receiver| receiver.format.is_commit_status())
    }

    fn git_sources(&self) -> Vec<GitSource<'_>> {
        let is_wanted = self.forges().next().is_some();
        let sources = self.spec.sources.iter().filter(|_| is_wanted);
        sources.filter_map(|source| Some((&*source.name, &*source.git.as_ref()?.url))).collect()
    }

    fn send(&self, content: &Content, sender: &Arc<Undelivered>) {
        let name = self.grant.name().clone();
        let link = self.outbox.ui_url.as_ref().map(|url| format!("{url}/{}s/{name}", K::NOUN));
        let subject = Arc::new(Subject { noun: K::NOUN, name, hub: self.outbox.hub.clone(), link });
        let is_for = |receiver: &Receiver| match content {
            Content::Message(message) => message.also.into_iter().chain([message.event]).any(|it| receiver.wants(it)),
            Content::Status(..) => receiver.format.is_commit_status(),
        };
        for (receiver, is_for_all) in self.receivers().filter(|(receiver, _)| is_for(receiver)) {
            let secrets = match is_for_all {
                true => self.grant.administrators_secrets(),
                false => self.grant.secrets(self.spec.service_account()),
            };
            let letter =
                Letter { receiver: receiver.clone(), is_for_all, subject: subject.clone(), content: content.clone() };
            self.outbox.send(Envelope { letter, secrets, sender: sender.clone(), written: Instant::now() });
        }
    }
}

/// It is empty while there is no receiver.
#[derive(Default)]
pub struct Notifier(Option<Box<Memory>>);

struct Memory {
    /// When the trouble that may yet pass will count as a failure.
    fails_at: Option<Instant>,
    /// What the status that is about to be written records as said.
    unsent: News,
    health: Damper,
    drift: Damper,
    undelivered: Arc<Undelivered>,
    forges: Vec<Receiver>,
    /// One of those may lack the status that the commits were last given.
    owes_statuses: bool,
    /// Whether a status has been written since the operator's start.
    has_published: bool,
}

impl Notifier {
    /// What the next status is to record. Nothing is sent until that is written.
    pub fn prepare<K: Kind>(
        &mut self,
        audience: &Audience<K>,
        published: Situation,
        next: Situation,
    ) -> Option<Box<Notified>> {
        if audience.receivers().next().is_none() {
            self.0 = None;
            return None;
        }
        let memory = self.0.get_or_insert_with(|| {
            let wake = audience.grant.wake().clone();
            Box::new(Memory {
                fails_at: None,
                unsent: News::default(),
                health: Damper::default(),
                drift: Damper::default(),
                undelivered: Arc::new(Undelivered {
                    wake,
                    causes: Mutex::default(),
                    has_status: AtomicBool::default(),
                }),
                forges: audience.forges().cloned().collect(),
                owes_statuses: false,
                has_published: false,
            })
        });
        let now = Instant::now();
        // A retry begins as progress, and ends the trouble only if it succeeds.
        if next.is_in_trouble() {
            memory.fails_at.get_or_insert(now + audience.outbox.notify_after);
        } else if next.reason() != Some(Reason::Progressing) || next.revision != published.revision {
            memory.fails_at = None;
        }
        let sources = audience.git_sources();
        let notified = match published.notified.cloned() {
            Some(notified) if notified.held && !memory.has_published => news::without_the_last(notified),
            Some(notified) => notified,
            None => news::known_at_first(&published, &sources),
        };
        let is_asked = next.handled_reconcile != published.handled_reconcile;
        if !audience.forges().eq(&memory.forges) {
            memory.forges = audience.forges().cloned().collect();
            memory.owes_statuses = true;
        }
        memory.owes_statuses |= is_asked && memory.undelivered.has_status.swap(false, Ordering::Relaxed);
        let has_lasted = memory.fails_at.is_some_and(|time| time <= now);
        let moment = Moment { has_lasted, repeats_statuses: memory.owes_statuses };
        memory.unsent = news::find(&next, notified, &sources, moment);
        memory.unsent.notified.held = memory.health.timer().is_some();
        Some(Box::new(memory.unsent.notified.clone()))
    }

    /// Ends a pass. `published` is the status as the API server has it now.
    pub fn send<K: Kind>(&mut self, audience: &Audience<K>, published: Situation, notices: &Notices) {
        let Some(memory) = &mut self.0 else { return };
        for why in std::mem::take(&mut *locked(&memory.undelivered.causes)) {
            notices.add(Reason::NotifyFailed, why);
        }
        let now = Instant::now();
        let mut news = std::mem::take(&mut memory.unsent);
        if published.notified == Some(&news.notified) {
            memory.has_published = true;
            memory.owes_statuses &= news.statuses.is_empty();
        } else {
            news = News::default();
        }
        let was_holding = memory.health.timer().is_some();
        let repaired = notices.said(Reason::DriftRepaired);
        if !repaired.is_empty() {
            let (reason, text) = (Reason::DriftRepaired.to_string(), abridged(repaired, MAX_NAMED, "; "));
            news.messages.push(Message { reason, text, ..news::message(&published, Event::Drifted) });
        }
        let mut messages = Vec::new();
        for message in news.messages {
            messages.extend(match message.event {
                Event::Drifted => memory.drift.pass(message, now),
                Event::Started | Event::AwaitingApproval => Some(message),
                _ => memory.health.pass_outcome(message, now),
            });
        }
        messages.extend([&mut memory.health, &mut memory.drift].into_iter().filter_map(|damper| damper.summary(now)));
        for message in messages {
            audience.send(&Content::Message(message), &memory.undelivered);
        }
        for status in news.statuses {
            let urls = audience.git_sources().into_iter().map(|(_, url)| url.to_owned()).collect();
            audience.send(&Content::Status(status, urls), &memory.undelivered);
        }
        // The next pass records that.
        if memory.health.timer().is_some() != was_holding {
            audience.grant.wake().notify_one();
        }
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        self.0.iter().flat_map(|memory| [memory.fails_at, memory.health.timer(), memory.drift.timer()]).flatten()
    }
}
