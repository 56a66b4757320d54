//! The web page. It draws what `view` returns, with the rights of whoever looks, and has none of its own.
//!
//! A screen is a function from a visit to a page. While it reads, it notes what could change its answer, and
//! `server::live` calls it again when one of those does.

mod html;
mod link;
mod memo;
mod screens;
mod server;
mod session;
mod visit;
mod workspace;

pub use server::{Audience, Server};
