//! Keeps one failing activity from being tried again on every event.

use std::time::Duration;

use tokio::time::Instant;

use crate::api::Reason;
use crate::operator::report::NotReady;
use crate::sync::Backoff;

const FIRST_DELAY: Duration = Duration::from_millis(250);

fn backoff(reason: Reason) -> Backoff {
    use Reason::*;
    let max = Duration::from_secs(match reason {
        ApiUnavailable | WebhookUnavailable | StateFailed => 5,
        Invalid | PolicyDenied | ImmutableField | SourceFailed | SignatureInvalid | StateTooNew | ClusterChanged => 60,
        _ => 20,
    });
    // Jitter up to doubles each delay.
    Backoff::new(FIRST_DELAY / 2, max / 2).with_jitter()
}

#[derive(Default)]
pub struct Retry(Option<Box<Failure>>);

struct Failure {
    cause: NotReady,
    /// How many came before it in a row.
    earlier: u32,
    not_before: Option<Instant>,
}

impl Retry {
    /// The last failure, for as long as it is too early to try again.
    pub fn check(&self, now: Instant) -> Result<(), NotReady> {
        match &self.0 {
            Some(failure) if failure.not_before.is_some_and(|time| now < time) => Err(failure.cause.clone()),
            _ => Ok(()),
        }
    }

    pub fn record<T>(&mut self, result: Result<T, NotReady>, now: Instant) -> Result<T, NotReady> {
        let earlier = self.0.take().map_or(0, |failure| failure.earlier.saturating_add(1));
        if let Err(cause) = &result {
            let not_before = Some(now + backoff(cause.reason).delay(earlier));
            self.0 = Some(Box::new(Failure { cause: cause.clone(), earlier, not_before }));
        }
        result
    }

    /// Runs the work, unless it is too early.
    pub async fn run<T>(&mut self, work: impl Future<Output = Result<T, NotReady>>) -> Result<T, NotReady> {
        self.check(Instant::now())?;
        let result = work.await;
        self.record(result, Instant::now())
    }

    /// Something changed that may have been the obstacle.
    pub fn hurry(&mut self) {
        if let Some(failure) = &mut self.0 {
            failure.not_before = None;
        }
    }

    /// How the last attempt failed, if it did.
    pub fn failure(&self) -> Option<&NotReady> {
        self.0.as_ref().map(|failure| &failure.cause)
    }

    pub fn timer(&self) -> Option<Instant> {
        self.0.as_ref()?.not_before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_the_limit_of_their_reason_and_a_success_or_a_hurry_ends_the_wait() {
        let now = Instant::now();
        let failure = Err::<(), _>(NotReady::new(Reason::ApiUnavailable, "down"));
        let mut retry = Retry::default();
        let mut delays = Vec::new();
        for _ in 0..10 {
            retry.record(failure.clone(), now).unwrap_err();
            delays.push(retry.timer().unwrap() - now);
        }
        assert!(delays[0] <= FIRST_DELAY && (2500..=5000).contains(&delays[9].as_millis()), "{delays:?}");
        assert_eq!((retry.check(now), retry.check(now + delays[9])), (failure, Ok(())));
        retry.hurry();
        assert!(retry.check(now).is_ok() && retry.failure().is_some());
        retry.record(Ok(()), now).unwrap();
        assert!(retry.failure().is_none());
    }
}
