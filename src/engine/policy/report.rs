//! What checking objects against policies gives.

use serde::{Deserialize, Serialize};

use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Path};

/// What the policies found.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PolicyReport {
    pub denials: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// The same, as data.
    pub violations: Vec<Violation>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Violation {
    pub policy: String,
    pub object: ObjectId,
    /// Empty if it is about the whole object.
    pub path: String,
    pub message: String,
    pub is_denial: bool,
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let separator = if self.path.is_empty() { "" } else { ", " };
        write!(f, "policy {}: {}{separator}{}: {}", self.policy, self.object, self.path, self.message)
    }
}

/// The path of the field at fault, and what is wrong with it.
pub type Complaint = (Path, String);
