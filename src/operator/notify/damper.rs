//! Sums up the messages of something that keeps changing back and forth. It is pure.

use std::time::Duration;

use tokio::time::Instant;

use super::message::Message;
use crate::api::notify::Event;

const WINDOW: Duration = Duration::from_secs(15 * 60);
/// In one window. The last of them says that the rest are summed up.
const MAX_MESSAGES: usize = 4;

#[derive(Default)]
pub struct Damper {
    /// `None` until there is a message.
    window_ends: Option<Instant>,
    sent: usize,
    /// The latest that was not sent, and how many there were.
    held: Option<(Message, usize)>,
    revision: Option<i64>,
}

impl Damper {
    /// The message, if it is to be sent now.
    pub fn pass(&mut self, mut message: Message, now: Instant) -> Option<Message> {
        if self.held.is_none() && self.window_ends.is_none_or(|end| end <= now) {
            *self = Self { window_ends: Some(now + WINDOW), ..Self::default() };
        }
        if self.sent >= MAX_MESSAGES {
            let count = self.held.take().map_or(0, |(_, count)| count);
            self.held = Some((message, count + 1));
            return None;
        }
        self.sent += 1;
        if self.sent == MAX_MESSAGES {
            let minutes = WINDOW.as_secs() / 60;
            message.remark = Some(format!("It keeps changing, so what follows is summed up every {minutes} minutes."));
        }
        Some(message)
    }

    /// At the end of a window, the latest of those that were held. It goes on holding them until a window has none.
    pub fn summary(&mut self, now: Instant) -> Option<Message> {
        self.window_ends.filter(|end| *end <= now)?;
        let (message, count) = self.held.take()?;
        self.window_ends = Some(now + WINDOW);
        let remark = format!("Changes since the last message: {count}. This is the latest.");
        Some(Message { remark: Some(remark), ..message })
    }

    /// The same, but what becomes of a new revision is never flapping, and takes the place of what is held.
    pub fn pass_outcome(&mut self, mut message: Message, now: Instant) -> Option<Message> {
        let is_new = message.revision != self.revision;
        if is_new && std::mem::take(self).held.is_some() && message.event == Event::Succeeded {
            // The last that a receiver has heard may be a failure.
            message.also = Some(Event::Recovered);
        }
        let revision = message.revision;
        let passed = self.pass(message, now);
        self.revision = revision;
        passed
    }

    pub fn timer(&self) -> Option<Instant> {
        self.window_ends.filter(|_| self.held.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::TemplateReleaseStatus;
    use crate::operator::notify::news::message;

    #[test]
    fn a_flapping_release_speaks_once_in_each_window_and_freely_after_a_calm_one() {
        let start = Instant::now();
        let mut damper = Damper::default();
        let mut said = Vec::new();
        for minute in 0..70 {
            let now = start + Duration::from_secs(60 * minute);
            let news = message(&(&TemplateReleaseStatus::default()).into(), Event::Failed);
            let summary = damper.summary(now);
            let passed = (minute < 20 || minute == 60).then(|| damper.pass(news, now)).flatten();
            said.extend(summary.into_iter().chain(passed).map(|it| (minute, it.remark.unwrap_or_default())));
        }
        assert_eq!(Vec::from_iter(said.iter().map(|(minute, _)| *minute)), [0, 1, 2, 3, 15, 30, 60]);
        assert!(said[3].1.contains("keeps changing") && said[4].1.contains(": 11.") && said[5].1.contains(": 5."));
        assert_eq!((&*said[6].1, damper.timer()), ("", None));
    }

    #[test]
    fn a_new_revision_is_not_held_back_and_makes_up_for_what_was() {
        for (next, also) in [(Event::Failed, None), (Event::Succeeded, Some(Event::Recovered))] {
            let mut damper = Damper::default();
            let mut pass = |event, revision| {
                let status = TemplateReleaseStatus { revision: Some(revision), ..Default::default() };
                damper.pass_outcome(message(&(&status).into(), event), Instant::now()).map(|it| (it.event, it.also))
            };
            assert_eq!([Event::Failed; 4].map(|event| pass(event, 1).is_some()), [true; 4]);
            assert_eq!(pass(Event::Recovered, 1), None);
            assert_eq!(pass(next, 2), Some((next, also)));
        }
    }
}
