//! Why a release is not Ready, and when to try again.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::{self, Cause};

const FIRST_RETRY: Duration = Duration::from_millis(250);

/// The reason of a condition or an Event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Healthy,
    Applied,
    Suspended,

    Progressing,
    Queued,
    Soaking,
    RollingBack,
    Pruning,
    Deleting,
    AwaitingApproval,
    DependencyNotReady,
    Unhealthy,

    ApiUnavailable,
    WebhookUnavailable,
    SourceFailed,
    ValuesFailed,
    ServiceAccountMissing,
    Forbidden,
    ApplyFailed,
    PruneFailed,
    StateFailed,

    InvalidSpec,
    RenderFailed,
    Invalid,
    ImmutableField,
    OwnedElsewhere,
    Clash,
    DependencyCycle,
    HealthCheckFailed,
    HealthTimeout,
    Halted,
    RolledBack,
    RollbackFailed,
    PolicyDenied,
    InputsFlapping,
    PruneHeld,
    StateTooNew,

    InSync,
    NotChecked,
    DriftDetected,
    DriftRepaired,
    DriftContested,
    RepairFailed,

    Pruned,
    Kept,
    Moved,
    Replaced,
    Orphaned,
    StateLost,
    RenderWarning,
    UnstableRender,
    EmptyWave,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Reason {
    /// Whether it takes a person, and not just time, to get past this.
    pub fn is_stall(self) -> bool {
        use Reason::*;
        matches!(
            self,
            InvalidSpec
                | RenderFailed
                | Invalid
                | ImmutableField
                | OwnedElsewhere
                | Clash
                | DependencyCycle
                | HealthCheckFailed
                | HealthTimeout
                | Halted
                | RolledBack
                | RollbackFailed
                | PolicyDenied
                | InputsFlapping
                | PruneHeld
                | StateTooNew
        )
    }

    /// Whether it is the ordinary course of things, and no warning.
    pub fn is_routine(self) -> bool {
        use Reason::*;
        matches!(
            self,
            Healthy
                | Applied
                | Suspended
                | Progressing
                | Queued
                | Soaking
                | Pruning
                | Deleting
                | AwaitingApproval
                | DependencyNotReady
                | DriftRepaired
                | Pruned
                | Moved
        )
    }

    fn longest_retry(self) -> Duration {
        Duration::from_secs(match self {
            Self::ApiUnavailable | Self::WebhookUnavailable | Self::StateFailed => 5,
            Self::Invalid | Self::PolicyDenied | Self::ImmutableField | Self::SourceFailed | Self::StateTooNew => 60,
            _ => 20,
        })
    }
}

impl From<&Cause> for Reason {
    fn from(cause: &Cause) -> Self {
        match cause {
            Cause::Owned(_) => Self::OwnedElsewhere,
            Cause::Forbidden => Self::Forbidden,
            Cause::Invalid => Self::Invalid,
            Cause::Immutable => Self::ImmutableField,
            Cause::Clash => Self::Clash,
            Cause::Denied | Cause::Missing | Cause::UnknownKind => Self::ApplyFailed,
            Cause::WebhookDown => Self::WebhookUnavailable,
            Cause::Transient => Self::ApiUnavailable,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    pub fn state(error: cluster::Error) -> Self {
        Self::new(Reason::StateFailed, format!("cannot reach the stored state: {error}"))
    }
}

impl From<cluster::Error> for Problem {
    fn from(error: cluster::Error) -> Self {
        let refusal = cluster::Refusal::from(error);
        Self::new((&refusal.cause).into(), refusal)
    }
}

/// The earliest time at which something wants the release looked at again.
#[derive(Default)]
pub struct Alarm(pub Option<Instant>);

impl Alarm {
    pub fn set(&mut self, time: Instant) {
        self.0 = Some(self.0.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether that time has come. If not, it will ring then.
    pub fn has_come(&mut self, time: Instant) -> bool {
        let has_come = time <= Instant::now();
        if !has_come {
            self.set(time);
        }
        has_come
    }
}

/// Keeps one failing activity from being tried again on every event.
#[derive(Default)]
pub struct Retry {
    failure: Option<(Problem, Instant)>,
    delay: Duration,
}

impl Retry {
    /// The last problem, for as long as it is too early to try again.
    pub fn wait(&self, alarm: &mut Alarm) -> Result<(), Problem> {
        match &self.failure {
            Some((problem, until)) if !alarm.has_come(*until) => Err(problem.clone()),
            _ => Ok(()),
        }
    }

    pub fn record<T>(&mut self, result: Result<T, Problem>, alarm: &mut Alarm) -> Result<T, Problem> {
        match &result {
            Ok(_) => *self = Self::default(),
            Err(problem) => {
                self.delay = (self.delay * 2).clamp(FIRST_RETRY, problem.reason.longest_retry());
                // Releases that failed together should not all come back together.
                let jitter = self.delay.mul_f32(f32::from(cluster::random_bytes::<1>()[0]) / 1024.0);
                let until = Instant::now() + self.delay - jitter;
                alarm.set(until);
                self.failure = Some((problem.clone(), until));
            }
        }
        result
    }

    /// Something changed that may have been the obstacle.
    pub fn hurry(&mut self) {
        self.failure = None;
    }
}
