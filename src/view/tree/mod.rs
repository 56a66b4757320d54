//! A folder in a git checkout and all that it leads to: releases, sets, and the resources of other tools as releases.
//!
//! One walk serves every tree command. It blocks, and renders on threads of its own. Like `load`, it masks nothing.

mod branch;
mod catalog;
mod inputs;
mod parallel;
mod prepare;
mod render;
mod request;
mod sources;
mod walk;
mod walked;

pub(super) use self::branch::{Branch, State};
pub(super) use self::inputs::objects_read;
pub(super) use self::parallel::parallel;
pub(super) use self::render::{has_placeholder, secret_data};
pub use self::request::{Partial, Request};
pub(super) use self::request::{Purpose, Session};
pub(super) use self::sources::is_placeholder_address;
pub(super) use self::walk::{walk, walk_whole};
pub(super) use self::walked::Tree;

use std::collections::HashSet;

use crate::connection::Scoped;
use crate::yaml::{Node, Origin, Result};

/// The objects of the whole tree, with their secrets. One that several releases render alike is there once.
pub async fn objects(client: Option<&Scoped>, request: &Request) -> Result<Partial<Vec<Node>>> {
    let objects = Session::run(client, request, Purpose::Review, |session| {
        let tree = walk_whole(session)?;
        let mut seen = HashSet::new();
        let distinct = tree.all_objects().filter(|(_, object)| seen.insert(&object.json));
        let objects = distinct.map(|(_, object)| Node::parse_json(&object.json, &Origin::default()));
        Ok(tree.partial(objects.collect::<Result<_>>()?))
    });
    objects.await
}
