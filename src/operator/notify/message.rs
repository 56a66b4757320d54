//! What is said, before it has the form of any receiver.

use k8s_openapi::jiff::Timestamp;

use crate::api::ReleaseName;
use crate::api::notify::Event;
use crate::wording::shortened;

/// Slack's limit, which is the lowest.
const MAX_HEADLINE_BYTES: usize = 150;

/// Whom a message is about.
#[derive(Clone, Debug)]
pub struct Subject {
    /// "release" or "set".
    pub noun: &'static str,
    pub name: ReleaseName,
    /// The installation, if it has been given a name.
    pub hub: Option<String>,
    /// Of its web page.
    pub link: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub event: Event,
    /// It goes to those who ask for this event too.
    pub also: Option<Event>,
    pub reason: String,
    pub text: String,
    pub cause: Option<String>,
    pub revision: Option<i64>,
    pub wave: Option<String>,
    /// Says that it stands for several.
    pub remark: Option<String>,
    pub time: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Pending,
    Success,
    Failure,
    /// Another commit has come while it was pending.
    Superseded,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommitStatus {
    /// The address of a git source.
    pub url: String,
    pub commit: String,
    pub outcome: Outcome,
    pub description: String,
}

impl Subject {
    /// Such as `shop/web`, or `shop/set/web`.
    pub fn path(&self) -> String {
        format!("{}/{}", self.name.namespace, self.argument())
    }

    fn argument(&self) -> String {
        format!("{}{}", if self.noun == "set" { "set/" } else { "" }, self.name.name)
    }
}

impl Message {
    pub fn headline(&self, subject: &Subject) -> String {
        let what = match self.event {
            Event::Started => "is rolling out",
            Event::Succeeded => "is rolled out",
            Event::Failed => "has failed",
            Event::Recovered => "has recovered",
            Event::AwaitingApproval => "waits for approval",
            Event::RolledBack => "was rolled back",
            Event::Drifted => "has drifted",
        };
        let hub = subject.hub.as_ref().map(|hub| format!(" in {hub}")).unwrap_or_default();
        let whom = format!("The {} {}{hub}", subject.noun, subject.name);
        format!("{} {what}", shortened(&whom, MAX_HEADLINE_BYTES - what.len() - 1))
    }

    pub fn command(&self, subject: &Subject) -> String {
        let (verb, flag) = match self.event {
            Event::Started => ("status", " --watch"),
            Event::Failed | Event::Drifted => ("status", ""),
            Event::AwaitingApproval => ("approve", ""),
            Event::Succeeded | Event::Recovered | Event::RolledBack => ("history", ""),
        };
        format!("trel {verb} {} -n {}{flag}", subject.argument(), subject.name.namespace)
    }
}
