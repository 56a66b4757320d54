//! What is done to a release's objects: check, write, compare and remove them, and judge their health.
//!
//! The verbs take a `Scoped` connection and return what happened as data. They know no controller and no stored state.

mod applier;
mod bridge;
mod check;
mod contents;
mod defaults;
mod definitions;
mod diff;
mod digest;
mod drift;
mod fields;
mod filled_in;
mod forecast;
mod health;
mod hook;
mod ignore;
mod keep;
mod leftovers;
mod managers;
mod manifest;
mod marks;
mod needs;
mod order;
mod ownership;
mod pods;
mod preview;
mod quota;
mod refusal;
mod remove;
mod render;
mod replacement;
mod restart;
mod summary;
mod write;

pub use applier::{Action, Applied, Applier, Claim, Releases};
pub use bridge::possible_bridge;
pub use check::Checked;
pub use diff::{Change, changes};
pub use digest::Digest;
pub use drift::{Drift, Finding};
pub use forecast::applied_by;
pub use health::{Health, Judge, awaits_report_until, health_in};
pub use hook::Scheduled;
pub use ignore::IgnoreRule;
pub use keep::{Record, Removal, is_applied_by, is_prunable, reason_to_stay, shrinks_suspiciously};
pub use managers::keys_held_by_controllers;
pub use manifest::{Manifest, checksum_in};
pub use marks::MANAGED_LABEL;
pub use needs::{Needs, holders};
pub use order::{Stage, Step, is_built_in};
pub use pods::{needed_by_old_pods, pod_trouble};
pub use refusal::{Cause, Refusal};
pub use render::Render;
pub use restart::{loses_pods_when_replaced, restarts};
pub use summary::{Fingerprint, JobProgress, Managers};
