//! The variables `$ARGOCD_APP_*`, which Argo CD puts into some of a source's options.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::location::Location;
use crate::convert::Remainder;

/// As in a shell, a digit or a sign is a whole name.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:\{([^}]*)\}|([0-9*#$@!?-]|[A-Za-z_][A-Za-z0-9_]*))").expect("it is valid"));

/// An unknown variable becomes empty, and `$$` is `$`.
pub fn expand(spec: &mut Remainder, location: &Location, text: &str) -> String {
    let expanded = VARIABLE.replace_all(text, |found: &Captures<'_>| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        value(spec, location, name).unwrap_or_else(|| {
            spec.stays = Some(format!("it uses ${name}, and a release cannot put its commit into its objects"));
            found[0].to_owned()
        })
    });
    expanded.into_owned()
}

/// `None` if it changes with each commit.
fn value(spec: &Remainder, location: &Location, name: &str) -> Option<String> {
    let field = |path| spec.peek(path).as_str().unwrap_or_default().to_owned();
    let commit = |length: usize| Some(location.commit()?[..length].to_owned());
    match name {
        "$" => Some("$".to_owned()),
        "ARGOCD_APP_NAME" => Some(spec.name.clone()),
        "ARGOCD_APP_NAMESPACE" => Some(field("destination.namespace")),
        "ARGOCD_APP_PROJECT_NAME" => Some(field("project")),
        "ARGOCD_APP_SOURCE_REPO_URL" => Some(location.url.clone()),
        "ARGOCD_APP_SOURCE_PATH" => Some(location.path.clone()),
        "ARGOCD_APP_SOURCE_TARGET_REVISION" => Some(location.revision.clone()),
        "ARGOCD_APP_REVISION" => commit(40),
        "ARGOCD_APP_REVISION_SHORT" => commit(7),
        "ARGOCD_APP_REVISION_SHORT_8" => commit(8),
        _ => Some(String::new()),
    }
}
