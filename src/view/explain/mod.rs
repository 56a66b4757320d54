//! Why each field of an object has its value.

mod outline;
mod places;
mod provenance;
mod spec_line;
mod tree;

use kube::ResourceExt;

pub use self::outline::Line;
use self::places::Places;
pub use self::provenance::{FieldEdit, FieldHistory, Provenance};
pub use self::tree::in_tree;
use super::load::{Loaded, Loader, Location, Options, Unit};
use super::target::{self, Target};
use crate::api::set::Member;
use crate::api::{SourceStatus, TemplateRelease};
use crate::connection::Scoped;
use crate::engine::Subject;
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Result};

/// All fields of exactly this object.
pub fn subject(id: &ObjectId) -> Subject {
    let kind = format!("{}.{}", id.kind, id.group);
    Subject { kind, namespace: Some(id.namespace.to_string()), name: id.name.to_string(), path: None }
}

/// For a file or a folder.
pub async fn local(
    client: Option<&Scoped>,
    location: &Location,
    options: &Options,
    subject: &Subject,
) -> Result<Provenance> {
    let loader = Loader::open(client, location, options).await?;
    let member = loader.pick_member(subject.namespace.as_deref()).await?;
    let (provenance, _) = explain(&loader, member, subject).await?;
    Ok(provenance)
}

/// For a release or a set in a cluster, at the versions of its sources that are deployed.
pub async fn live(client: &Scoped, target: &Target, options: &Options, subject: &Subject) -> Result<Provenance> {
    if !target.is("Ready") {
        let message = format!("the {} is not Ready, so what is deployed may differ from this", target.title());
        options.on_progress.warn(Diagnostic::warning(message));
    }
    let loader = Loader::of_live(client, target, options).await?;
    if is_behind_its_set(target, loader.loaded()) {
        let message = "the release is on an earlier revision of its set than this shows";
        options.on_progress.warn(Diagnostic::warning(message));
    }
    let member = loader.pick_member(subject.namespace.as_deref()).await?;
    let deployed = deployed_sources(client, target, member.as_ref()).await?;
    loader.pin_to(&deployed);
    let (provenance, unit) = explain(&loader, member, subject).await?;
    for warning in unit.moved_sources(&deployed) {
        options.on_progress.warn(warning);
    }
    Ok(provenance)
}

fn is_behind_its_set(target: &Target, loaded: &Loaded) -> bool {
    let (Target::Release(release), Loaded::Set(set)) = (target, loaded) else { return false };
    release.spec.pin.as_ref().map(|pin| &pin.digest) != set.status.as_ref().and_then(|status| status.digest.as_ref())
}

/// A set records only what it has checked. What a namespace runs is in the history of that namespace's release.
async fn deployed_sources(client: &Scoped, target: &Target, member: Option<&Member>) -> Result<Vec<SourceStatus>> {
    let set = match target {
        Target::Release(release) => return Ok(target::deployed_sources(release).to_vec()),
        Target::Set(set) => set,
    };
    let Some(member) = member else { return Ok(Vec::new()) };
    let path = target::releases().path(target.namespace(), &set.release(&member.place).name_any())?;
    let release: Option<TemplateRelease> = match client.get_at(&path).await {
        Err(error) if error.is_forbidden() => None,
        other => other?,
    };
    let own = release.as_ref().map(target::deployed_sources).filter(|sources| !sources.is_empty());
    Ok(own.unwrap_or(target.checked_sources()).to_vec())
}

async fn explain(loader: &Loader, member: Option<Member>, subject: &Subject) -> Result<(Provenance, Unit)> {
    let subject = subject.clone();
    let explained = loader.one(member, |unit| async move {
        let mut explanation =
            loader.run(&unit, move |pool, input, files, cluster| pool.explain(input, &subject, files, cluster)).await?;
        Places::new(&unit.input, loader.document()).apply(&mut explanation);
        Ok((explanation.into(), unit))
    });
    explained.await
}
