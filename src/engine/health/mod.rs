//! Runs a release's own rule for the health of a kind.

mod cel;
mod starlark;

use serde::{Deserialize, Serialize};

pub use self::cel::CelRule;
use crate::yaml::Result;

#[derive(Serialize, Deserialize)]
pub enum HealthCode {
    Starlark(String),
    Cel(CelRule),
}

/// "Healthy", "Progressing" or "Failed", and a message, for an object given as JSON.
pub fn health(code: &HealthCode, object: &str) -> Result<(String, String)> {
    match code {
        HealthCode::Starlark(source) => starlark::judge(source, object),
        HealthCode::Cel(rule) => rule.judge(object),
    }
}
