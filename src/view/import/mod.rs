//! Turns a tree into releases that need no other tool.
//!
//! The releases are flat: what a resource applied stays where it is in git, less the resources among it, each of which
//! becomes a release of its own. Nothing is decrypted on the way, so no release can come to hold a secret.

mod account;
mod alerts;
mod depends;
mod fate;
mod folder;
mod generated;
mod release;
mod removal;
mod root;
mod summary;
mod values;

use serde_json::Value;

use self::alerts::Alerts;
use self::fate::Plan;
pub use self::root::ROOT_FILE;
pub use self::summary::{Handover, Summary};
use super::tree::{Branch, Partial, Purpose, Request, Session, State, walk};
use crate::yaml::Result;

pub struct Import {
    pub releases: Vec<Value>,
    /// The documents of each file, by its path in the folder to write. Empty if there is none.
    pub files: Vec<(String, Vec<Value>)>,
    pub summary: Summary,
}

/// With `out`, the folder that is to be written, charts are rendered too, for the rights that they need. Those of a
/// generator always are, to see whether they can be a set.
pub async fn of_tree(request: &Request, out: Option<String>) -> Result<Partial<Import>> {
    let import = Session::run(None, request, Purpose::Import, move |session| {
        let path = out.as_deref().map(|out| root::path_in_checkout(session, out)).transpose()?;
        let mut tree = walk(session, None, None)?;
        tree.check()?;
        let is_generated =
            |branch: &Branch| branch.parent.is_some_and(|it| matches!(tree.branches[it].state, State::Generator));
        let is_due: Vec<_> = tree.branches.iter().map(|branch| out.is_some() || is_generated(branch)).collect();
        tree.render_charts(|index| is_due[index]);
        tree.check()?;
        let mut plan = Plan::of(&tree);
        let alerts = Alerts::of(&tree);
        plan.removed = alerts.unneeded(&tree, &plan);
        removal::remove_moved_resources(&tree, &mut plan);
        alerts.carry_over(&tree, &mut plan);
        release::settle(&tree, &mut plan);
        depends::rewire(&tree, &mut plan);
        let deployments = folder::deployments(&tree, &mut plan);
        let files = path.map(|path| folder::files(&tree, &mut plan, &deployments, path)).unwrap_or_default();
        let summary = Summary::of(&tree, &plan, deployments.len());
        let releases = deployments.into_iter().map(|deployment| deployment.document).collect();
        let warnings = summary::warnings(&tree, &plan);
        Ok(Partial { warnings, ..tree.partial_of(Import { releases, files, summary }, []) })
    });
    import.await
}
