//! The two styles of an ApplicationSet's templates: `{{name}}`, and a part of Go's.

mod data;
mod evaluate;
mod functions;
mod parse;
mod render;
#[cfg(test)]
mod tests;
mod text;

pub use self::data::{merge, print};
pub use self::render::Templates;
