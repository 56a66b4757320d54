//! `${NAME}` in objects and values, replaced as by Flux's postBuild: in the YAML text, which is then read again.

mod documents;
mod expand;

pub use documents::Substitution;
