//! What the working tree changes in a whole tree: against a commit, or against a cluster.

mod cluster;
mod commit;
mod leaving;

use super::Diff;
use super::groups::{self, Group};
use crate::connection::Scoped;
use crate::view::tree::{Partial, Purpose, Request, Session};
use crate::yaml::Result;

/// Reads no cluster. It renders on the base only what reads something else there, and a chart only if it does.
pub async fn against_commit(request: &Request, base: &str) -> Result<Partial<Diff>> {
    let base = base.to_owned();
    Session::run(None, request, Purpose::Review, move |session| commit::compare(session, &base).map(diff)).await
}

pub async fn against_cluster(client: &Scoped, request: &Request) -> Result<Partial<Diff>> {
    let own = client.clone();
    Session::run(Some(client), request, Purpose::Review, move |session| cluster::compare(session, &own).map(diff)).await
}

fn diff(Partial { value: mut groups, warnings, failures }: Partial<Vec<Group>>) -> Partial<Diff> {
    groups.retain(|group| !group.changes.is_empty() || !group.restarts.is_empty());
    Partial { value: Diff { summary: groups::summary(&groups), groups, warnings: Vec::new() }, warnings, failures }
}
