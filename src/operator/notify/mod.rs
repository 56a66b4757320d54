//! Tells people what has happened to a release or a set: in chat, at a webhook, or as the status of a commit.
//!
//! What is news follows from the status alone, which also records what has been said. Sending is left to a queue for
//! each receiver, so that no pass waits for one.

mod chat;
mod cloud_events;
mod commits;
mod damper;
mod delivery;
mod forge;
mod message;
mod news;
mod notifier;
mod outbox;
mod situation;

pub use notifier::{Audience, Notifier};
pub use outbox::{Options, Outbox};
