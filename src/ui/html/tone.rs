//! The looks of a state. Each has a shape and a word, so that none depends on colour.

use maud::{Markup, html};

use crate::api::set::WaveState;
use crate::view::status::{ObjectHealth, ObjectStatus, Phase};

/// From the most urgent to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Waiting,
    Warning,
    Busy,
    Paused,
    Unknown,
    Good,
    Plain,
}

const RING: &str = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13z";

/// Each with its class, and the outlines of its icon on a grid of 16.
const LOOKS: [(Tone, &str, [&str; 2]); 8] = [
    (Tone::Bad, "bad", ["M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3z", "M5.8 5.8l4.4 4.4m0-4.4l-4.4 4.4"]),
    (Tone::Waiting, "waiting", ["M3.5 14.5v-13", "M3.5 2.5h9.5l-2.3 3.3L13 9H3.5"]),
    (Tone::Warning, "warning", ["M8 2l6.6 11.7H1.4z", "M8 6.5v3m0 2v.1"]),
    (Tone::Busy, "busy", ["M13.8 9.5A6 6 0 1 1 12.9 4.6", "M13.5 1.7v3.4h-3.4"]),
    (Tone::Paused, "paused", [RING, "M6.3 5.6v4.8m3.4-4.8v4.8"]),
    (Tone::Unknown, "unknown", [RING, "M6.2 6.4a1.8 1.8 0 1 1 2.6 1.6c-.6.3-.8.6-.8 1.1m0 2.1v.1"]),
    (Tone::Good, "good", [RING, "M5.2 8.2l2 2l3.6-4.2"]),
    (Tone::Plain, "plain", [RING, "M5.5 8h5"]),
];

impl Tone {
    pub fn class(self) -> &'static str {
        LOOKS.iter().find(|(tone, ..)| *tone == self).map_or("", |(_, class, _)| class)
    }

    pub fn icon(self) -> Markup {
        html! { svg class={ "icon " (self.class()) } aria-hidden="true" { use href={ "#icon-" (self.class()) } {} } }
    }

    pub fn badge(self, word: &str) -> Markup {
        html! { span class={ "badge " (self.class()) } { (self.icon()) (word) } }
    }

    /// The drawings that all icons refer to.
    pub fn symbols() -> Markup {
        html! {
            svg.symbols aria-hidden="true" {
                @for (_, class, outlines) in LOOKS {
                    symbol id={ "icon-" (class) } viewBox="0 0 16 16" { path d=(outlines.concat()) {} }
                }
            }
        }
    }

    pub fn of_object(object: &ObjectStatus) -> (Self, &'static str) {
        match object.health {
            ObjectHealth::Failed => (Self::Bad, "Failed"),
            ObjectHealth::Missing => (Self::Bad, "Missing"),
            _ if object.drift.is_some() => (Self::Warning, "Drifted"),
            ObjectHealth::Progressing => (Self::Busy, "Progressing"),
            ObjectHealth::Unknown => (Self::Unknown, "Unknown"),
            ObjectHealth::Healthy => (Self::Good, "Healthy"),
        }
    }

    pub fn of_outcome(outcome: &str) -> Self {
        match outcome {
            "Healthy" | "Passed" => Self::Good,
            "Failed" => Self::Bad,
            "Pending" => Self::Busy,
            _ => Self::Plain,
        }
    }
}

impl From<Phase> for Tone {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::Failing => Self::Bad,
            Phase::AwaitingApproval => Self::Waiting,
            Phase::Drifted => Self::Warning,
            Phase::Progressing => Self::Busy,
            Phase::Suspended => Self::Paused,
            Phase::Ready => Self::Good,
        }
    }
}

impl From<ObjectHealth> for Tone {
    fn from(health: ObjectHealth) -> Self {
        match health {
            ObjectHealth::Healthy => Self::Good,
            ObjectHealth::Progressing => Self::Busy,
            ObjectHealth::Failed | ObjectHealth::Missing => Self::Bad,
            ObjectHealth::Unknown => Self::Unknown,
        }
    }
}

impl From<WaveState> for Tone {
    fn from(state: WaveState) -> Self {
        match state {
            WaveState::Pending => Self::Plain,
            WaveState::AwaitingApproval => Self::Waiting,
            WaveState::Rolling | WaveState::Soaking => Self::Busy,
            WaveState::Passed => Self::Good,
            WaveState::Halted => Self::Bad,
        }
    }
}
