//! Renders a release that is in a cluster again, from the versions of its sources that were deployed.

use super::{Args, Loader, Subject, Unit};
use crate::api::{SourceStatus, TemplateRelease};
use crate::cli::releases::connection::Connection;
use crate::cli::releases::target::Target;
use crate::fetch::Pin;
use crate::yaml::{Diagnostic, Result};

impl<'a> Loader<'a> {
    /// For a release of a set, give the set, and its namespace in `args`.
    pub fn of_live(target: Target, deployed: &[SourceStatus], args: &'a Args, on: &'a Connection) -> Result<Self> {
        let (subject, sources) = match target {
            Target::Release(release) => (Subject::Release(release.clone()), release.spec.sources),
            Target::Set(set) => (Subject::Set(set.clone()), set.spec.blueprint.template.spec.sources),
        };
        let loader = Self::new(subject, Vec::new(), args, Some(on))?;
        // Only these can be fetched by a digest alone.
        let can_pin = |name: &String| {
            !loader.local.contains_key(name)
                && sources.iter().any(|source| source.name == *name && (source.git.is_some() || source.oci.is_some()))
        };
        let pins = deployed.iter().filter(|source| can_pin(&source.name));
        loader.pins.replace(pins.map(|source| (source.name.clone(), Pin::of_revision(&source.revision))).collect());
        Ok(loader)
    }
}

impl Unit {
    /// Why this render may not be the one that is deployed.
    pub fn doubts(&self, deployed: &[SourceStatus]) -> Vec<Diagnostic> {
        let has_moved = |source: &&SourceStatus| {
            let shown = |pin: &Pin| [Some(pin.revision()), pin.label.clone()].contains(&Some(source.revision.clone()));
            self.pins.get(&source.name).is_some_and(|pin| !shown(pin))
        };
        let warn = |SourceStatus { name, revision }: &SourceStatus| {
            Diagnostic::warning(format!("the source `{name}` has moved on from {revision}, which is deployed"))
        };
        deployed.iter().filter(has_moved).map(warn).collect()
    }
}

/// Whether a render of it can hold what came from a Secret or an encrypted file.
pub fn reads_secrets(TemplateRelease { spec, .. }: &TemplateRelease) -> bool {
    let mut values = spec.values_from.iter().chain(spec.sources.iter().flat_map(|source| &source.values_from));
    spec.decryption.is_some()
        || values.any(|from| from.secret.is_some())
        || spec.sources.iter().any(|it| it.secret.is_some())
}
