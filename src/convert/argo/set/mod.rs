//! ApplicationSets: the Applications that one generates, and whether their releases make a TemplateReleaseSet.

mod expand;
mod fold;
mod generators;
mod git;
mod parameters;
#[cfg(test)]
mod tests;

pub use self::expand::applications;
pub use self::fold::{as_fleet, as_set};
