//! The Starlark values that ytt adds, and conversions between Starlark values and the tree.

mod convert;
mod display;
mod fragment;
mod function;
mod record;
mod set;

pub use convert::{Maps, entries, from_value, number, sequence, to_node, to_value};
pub use display::{repr, to_str, type_name};
pub use fragment::{Fragment, Replacement};
pub use function::{Args, Builtin, bind, expect, is_callable};
pub use record::{Record, RecordKind};
pub use set::Set;

/// Starlark values must have `Debug`, which nothing here reads.
macro_rules! debug_as_display {
    ($($value:ty),*) => {$(
        impl std::fmt::Debug for $value {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    )*};
}
pub(super) use debug_as_display;
