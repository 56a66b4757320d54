//! Who is told what happens to a release or a set.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DNS_SUBDOMAIN;
use super::release::is_default;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.secretName) || has(self.address)", "message": "set secretName, address or both"},
]))]
pub struct Receiver {
    /// Slack, Teams, Discord or CloudEvents for messages. GitHub, GitLab or Gitea for the status of commits.
    pub format: Format,

    /// A Secret with `address`, `token` or both, and perhaps `ca.crt`. It is read as the release's ServiceAccount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub secret_name: Option<String>,

    /// An address that is no secret. That of the Secret wins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), regex(pattern = "^https?://"))]
    pub address: Option<String>,

    /// For Slack with a bot's token: the channel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub channel: Option<String>,

    /// Which messages it gets. Defaults to Failed, Recovered, AwaitingApproval and RolledBack.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    Slack,
    Teams,
    Discord,
    CloudEvents,
    GitHub,
    GitLab,
    Gitea,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Event {
    Started,
    Succeeded,
    Failed,
    Recovered,
    AwaitingApproval,
    RolledBack,
    Drifted,
}

impl Format {
    pub fn is_commit_status(self) -> bool {
        matches!(self, Self::GitHub | Self::GitLab | Self::Gitea)
    }
}

impl Receiver {
    /// In one `notify`.
    pub const MAX_COUNT: usize = 8;

    pub fn wants(&self, event: Event) -> bool {
        use Event::{AwaitingApproval, Failed, Recovered, RolledBack};
        let events =
            if self.events.is_empty() { &[Failed, Recovered, AwaitingApproval, RolledBack] } else { &*self.events };
        !self.format.is_commit_status() && events.contains(&event)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Notified {
    /// The last revision that they know to have begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<i64>,

    /// The last revision that they know to have succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<i64>,

    /// Stands for the failure or the rollback that they were last told of, until it has passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,

    /// Whether the last such news is held back, to be summed up. An operator that starts then says it at once.
    #[serde(skip_serializing_if = "is_default")]
    pub held: bool,

    /// The plan that they know to be waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,

    /// Whether they know of the drift that has not been repaired.
    #[serde(skip_serializing_if = "is_default")]
    pub drifted: bool,

    /// For each git source, the last status that was given to a commit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub commits: BTreeMap<String, String>,
}
