//! Warns when a diff shows what is pushed, and the user is likely to think that it shows their edits.

use std::path::Path;

use crate::fetch::Checkout;
use crate::view::blocking::blocking;
use crate::view::load::{Loader, Location};
use crate::yaml::{Diagnostic, Result};

/// For each branch that was fetched from the repository that the release's file, or the user, is in.
pub async fn warnings(loader: &Loader, location: &Location) -> Result<Vec<Diagnostic>> {
    let fetched = loader.fetched_branches();
    if fetched.is_empty() {
        return Ok(Vec::new());
    }
    let beside = Path::new(location.name()).parent().filter(|folder| folder.is_dir()).map(Path::to_owned);
    blocking(move || {
        let checkouts: Vec<_> =
            beside.iter().map(|it| &**it).chain([Path::new(".")]).filter_map(Checkout::around).collect();
        let mut warnings = Vec::new();
        for (source, commit) in fetched {
            let checkout = checkouts.iter().find(|it| source.git.as_ref().is_some_and(|git| it.has_remote(&git.url)));
            // A kustomization reads bases beside its folder.
            let Some(checkout) = checkout.filter(|it| it.differs_from(&commit, &["."])) else { continue };
            let name = &source.name;
            let warning =
                Diagnostic::warning(format!("the source `{name}` was fetched, and your working tree of it differs"));
            warnings.push(
                warning.help(format!("to see your own changes, add --source {name}={}", checkout.root.display())),
            );
        }
        Ok(warnings)
    })
    .await
}
