//! Whether an object has reached the state that it asks for.

mod built_in;
mod conditions;
mod judge;
mod popular;
mod report;
mod rules;
mod verdict;

pub use judge::Judge;
pub use report::awaits_report_until;
pub use rules::health_in;
pub use verdict::Health;
