//! The parts that screens are made of. maud escapes all text, and nothing here gets around that.

pub mod diff;
pub mod fields;
pub mod frame;
mod graph;
mod layout;
pub mod objects;
pub mod pages;
pub mod parts;
mod picture;
pub mod problem;
pub mod tone;

pub use picture::{Item, Picture};
