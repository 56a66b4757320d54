//! Why each field of an object has its value, read from the trace of a render.

mod explanation;
mod position;
mod values;

pub use explanation::{Edit, Explanation, Field, Subject, read_trace};
