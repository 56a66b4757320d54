//! What a server needs of every view, checked by the compiler.

use serde::Serialize;

use super::load::{Location, Options};
use super::target::Target;
use super::{diff, explain, graph, status};
use crate::connection::Scoped;
use crate::engine::Subject;
use crate::yaml::Result;

#[test]
fn views_can_be_spawned_and_their_results_serialize() {
    fn check<T: Serialize>(_: impl Future<Output = Result<T>> + Send) {}

    let _ = |client: &Scoped, target: &Target, location: &Location, options: &Options, subject: &Subject| {
        check(status::list(client, None, status::Detail::Brief));
        check(status::of(client, target, status::Detail::Brief));
        check(diff::live(client, location, options));
        check(diff::against(location, options, location, options));
        check(graph::of(Some(client), location, options));
        check(explain::local(Some(client), location, options, subject));
        check(explain::live(client, target, options, subject));
    };
}
