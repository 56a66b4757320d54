//! Reading and writing a cluster: apply, drift, health, prune, watches and stored state.
//!
//! Nothing here knows of the controller or its status. Each verb takes objects and returns what happened as data.

mod apply;
mod bridge;
mod client;
mod diff;
mod digest;
mod discovery;
mod drift;
mod fields;
mod forecast;
mod health;
mod hook;
mod ignore;
mod live;
mod manifest;
mod order;
mod ownership;
mod pods;
mod prune;
mod refusal;
mod state;
mod store;
mod watch;

pub use apply::{Action, Applier, Checked, Claim};
pub use client::{Client, Error, Overseer, Resource};
pub use diff::{Change, changes};
pub use digest::Digest;
pub use discovery::Served;
pub use drift::{Drift, Finding};
pub use forecast::reason_to_stay;
pub use health::{Health, has_health, health_of};
pub use hook::{Hook, Occasion, Phase};
pub use ignore::IgnoreRule;
pub use live::Live;
pub use manifest::{Manifest, Render};
pub use order::{Stage, Step};
pub use ownership::{Fingerprint, ReleaseName};
pub use pods::pod_trouble;
pub use prune::{Removal, shrinks_suspiciously};
pub use refusal::{Cause, Refusal};
pub use state::{Entry, Finished, Next, Outcome, Rejection, Revision, Role, State};
pub use store::{Blob, Head, Loaded, Packed, Store, load_key, random_bytes};
pub use watch::{Reach, Seen, Subscription, Watches};

/// On every managed object, so that watches can leave the rest out. It proves nothing: only the inventory does.
pub const MANAGED_LABEL: &str = "trel.dev/managed";

/// Annotations that users put on managed objects.
mod annotation {
    pub const PRUNE: &str = "trel.dev/prune";
    pub const RECREATE: &str = "trel.dev/recreate";
    pub const MOVE_TO: &str = "trel.dev/move-to";
    pub const WAVE: &str = "trel.dev/wave";
    pub const HELM_POLICY: &str = "helm.sh/resource-policy";
}

/// Joins the first few items, and counts the rest.
pub fn abridged(items: impl IntoIterator<Item = impl ToString>, most: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}

pub fn shortened(text: &str, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(most_bytes - '…'.len_utf8())])
}
