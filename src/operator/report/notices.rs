//! All that one release or set says. It knows the secrets, so it is the only way to its Events and to the log.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;

use crate::api::{Masked, Masker, Reason};
use crate::engine::Secrets;
use crate::state::Packed;
use crate::sync::locked;

/// For one reason in one pass. The log has more.
const MAX_EVENTS: usize = 10;
/// In one pass.
const MAX_LOG_LINES: usize = 1000;
const MAX_LOG_LINE_BYTES: usize = 8192;
/// With the cause, it must fit into an Event.
const MAX_BEFORE_CAUSE_BYTES: usize = 540;
/// Enough for the current revision, the next, and one that is rolled back to.
const MAX_RENDERS: usize = 4;
/// From here on, spelling them all out takes too long for a thread that others share.
const LARGE_SECRETS_BYTES: usize = 64 << 10;

/// Something that happened, and is worth an Event.
pub struct Notice {
    pub reason: Reason,
    pub text: Masked,
}

/// The text of an Event about readiness, with the cause of the revision or the plan if it is about that.
pub fn with_cause(message: Masked, reason: Reason, cause: Option<&Masked>) -> Masked {
    match cause.filter(|_| reason.is_about_revision()) {
        Some(cause) => Masked::of(&[&message.shortened(MAX_BEFORE_CAUSE_BYTES), &"; cause: ", cause]),
        None => message,
    }
}

#[derive(Default)]
pub struct Notices(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    unpublished: Vec<Notice>,
    logged: usize,
    /// Those of the last few renders with their hashes, the latest last. Packed, they take no more than the renders.
    secrets: Vec<(u64, Packed)>,
    /// It is many times the size of the secrets, so it is kept for one pass.
    masker: Option<Masker>,
}

impl Notices {
    /// The API server, webhooks and controllers can quote any part of an object in what they say about it.
    pub fn hide(&self, secrets: &Secrets) {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(secrets);
        let mut inner = locked(&self.0);
        if secrets.is_empty() || inner.secrets.last().is_some_and(|(last, _)| *last == hash) {
            return;
        }
        inner.secrets.retain(|(known, _)| *known != hash);
        let surplus = inner.secrets.len().saturating_sub(MAX_RENDERS - 1);
        inner.secrets.drain(..surplus);
        inner.secrets.push((hash, Packed::new(secrets)));
        inner.masker = None;
    }

    pub fn has_large_secrets(&self) -> bool {
        locked(&self.0).secrets.iter().map(|(_, packed)| packed.unpacked_size()).sum::<usize>() > LARGE_SECRETS_BYTES
    }

    pub fn mask(&self, text: &str) -> Masked {
        if text.is_empty() {
            return Masked::default();
        }
        let Inner { secrets, masker, .. } = &mut *locked(&self.0);
        let unpacked = || secrets.iter().filter_map(|(_, packed)| packed.unpack()).collect::<Vec<_>>();
        masker.get_or_insert_with(|| Masker::new(&Secrets::union(&unpacked()))).mask(text)
    }

    /// For text that is kept, and shown later. If it is too long it is masked first, so that no secret is cut in half.
    pub fn abridge(&self, text: String, max_bytes: usize) -> String {
        if text.len() <= max_bytes { text } else { self.mask(&text).shortened(max_bytes).to_string() }
    }

    /// Logs it, and has it published as an Event.
    pub fn add(&self, reason: Reason, text: impl AsRef<str>) {
        self.add_masked(reason, self.mask(text.as_ref()));
    }

    pub fn add_masked(&self, reason: Reason, text: Masked) {
        let text = text.shortened(MAX_LOG_LINE_BYTES);
        let Inner { unpublished, logged, .. } = &mut *locked(&self.0);
        match *logged {
            ..MAX_LOG_LINES if reason.is_routine() => tracing::info!(%reason, "{text}"),
            ..MAX_LOG_LINES => tracing::warn!(%reason, "{text}"),
            MAX_LOG_LINES => tracing::warn!("more than {MAX_LOG_LINES} lines at once; the rest are left out"),
            _ => {}
        }
        *logged += 1;
        match unpublished.iter().filter(|earlier| earlier.reason == reason).count() {
            ..MAX_EVENTS => unpublished.push(Notice { reason, text }),
            MAX_EVENTS => unpublished.push(Notice { reason, text: "and more, which the operator's log lists".into() }),
            _ => {}
        }
    }

    pub fn mentions(&self, text: &str) -> bool {
        locked(&self.0).unpublished.iter().any(|notice| notice.text.contains(text))
    }

    /// What this pass has said for that reason.
    pub fn said(&self, reason: Reason) -> Vec<Masked> {
        locked(&self.0).unpublished.iter().filter(|it| it.reason == reason).map(|it| it.text.clone()).collect()
    }

    /// Ends a pass.
    pub fn take(&self) -> Vec<Notice> {
        let mut inner = locked(&self.0);
        inner.masker = None;
        inner.logged = 0;
        std::mem::take(&mut inner.unpublished)
    }

    pub fn log_warning(&self, text: impl AsRef<str>) {
        tracing::warn!("{}", self.mask(text.as_ref()).shortened(MAX_LOG_LINE_BYTES));
    }

    pub fn log_info(&self, text: impl AsRef<str>) {
        tracing::info!("{}", self.mask(text.as_ref()).shortened(MAX_LOG_LINE_BYTES));
    }

    pub fn log_debug(&self, text: impl AsRef<str>) {
        tracing::debug!("{}", self.mask(text.as_ref()).shortened(MAX_LOG_LINE_BYTES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_secrets_of_the_last_few_renders_are_masked_and_a_flood_is_cut_short() {
        let notices = Notices::default();
        for secret in ["first", "second"] {
            notices.hide(&Secrets::from_iter([secret.to_owned()]));
        }
        for _ in 0..50 {
            notices.add(Reason::Invalid, "first and second");
        }
        let taken = notices.take();
        assert_eq!((taken.len(), &*taken[0].text), (MAX_EVENTS + 1, "(secret) and (secret)"));
    }
}
