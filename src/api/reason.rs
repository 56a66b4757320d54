//! The reasons of conditions and Events, which are also the values of metric labels.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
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
    ClusterUnreachable,
    WebhookUnavailable,
    SourceFailed,
    SignatureInvalid,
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
    DeleteHookFailed,
    StateTooNew,
    ClusterChanged,

    InSync,
    NotChecked,
    DriftDetected,
    DriftRepaired,
    DriftContested,
    RepairFailed,
    WatchFailed,

    Pruned,
    Kept,
    Moved,
    Replaced,
    Orphaned,
    StateLost,
    RenderWarning,
    UnstableRender,
    GeneratedValueKept,
    CertificateExpiring,
    DefinitionDiffers,
    HookFailed,
    HooksSkipped,
    EmptyWave,
    NotifyFailed,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Reason {
    /// That of a condition. `None` if this version of trel does not have it.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_value(text.into()).ok()
    }

    pub fn is_ready(self) -> bool {
        matches!(self, Self::Healthy | Self::Applied)
    }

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
                | DeleteHookFailed
                | StateTooNew
                | ClusterChanged
        )
    }

    /// Whether it tells what has become of a revision, or of a change that waits to be one.
    pub fn is_about_revision(self) -> bool {
        use Reason::*;
        matches!(self, Healthy | Applied | AwaitingApproval | HealthCheckFailed | HealthTimeout | Halted | RolledBack)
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
                | GeneratedValueKept
        )
    }
}
