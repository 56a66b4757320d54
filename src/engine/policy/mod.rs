//! Policies: rules that every object must pass, as rendered and as the API server has it.

mod builtin;
mod check;
mod report;

pub use builtin::names as builtin_names;
pub use check::{Policies, Scripts};
pub use report::{PolicyReport, Violation};
