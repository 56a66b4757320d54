//! Makes a resource into a release that can be rendered here.

use std::collections::BTreeMap;

use super::branch::{Branch, Release};
use super::catalog::{Catalog, Lookup};
use super::request::{Purpose, Session};
use super::sources::{Place, Sources};
use crate::api::{Source, TemplateRelease, TemplateReleaseSet};
use crate::convert::flux::{self, SOURCE_GROUP};
use crate::convert::{self, Tree as _};
use crate::engine::Renderer;
use crate::files::{self, Files};
use crate::k8s::ObjectId;
use crate::view::load::Loaded;
use crate::yaml::{Diagnostic, Node, Result};

pub enum Outcome {
    Release(Box<Release>),
    Generated(Vec<Node>),
    Unsupported(Diagnostic),
}

pub struct Prepared {
    pub outcome: Result<Outcome>,
    pub notes: Vec<Diagnostic>,
    pub asked: Vec<ObjectId>,
}

/// Whether an object of this kind is a branch of the tree.
pub fn leads_on(id: &ObjectId) -> bool {
    is_generator(id)
        || id.group == "trel.dev" && id.kind == "TemplateRelease"
        || convert::is_convertible(&id.group, &id.kind)
}

/// What these make depends on all the namespaces or clusters that there are.
pub fn is_generator(id: &ObjectId) -> bool {
    matches!((&*id.group, &*id.kind), ("trel.dev", "TemplateReleaseSet") | ("argoproj.io", "ApplicationSet"))
}

/// The release that builds the tree's own folder.
pub fn of_folder(session: &Session, sources: &Sources<'_>, namespace: &str) -> Result<Release> {
    let is_chart = sources.top.files.locate(&files::join(&session.folder, "Chart.yaml"))?.is_some();
    let source = Source {
        name: "app".to_owned(),
        git: Some(sources.own_repository().into()),
        path: Some(session.folder.clone()).filter(|path| path != "."),
        renderer: Some(if is_chart { Renderer::Helm } else { Renderer::Flux }),
        ..Source::default()
    };
    let real = session.checkout.root.join(&session.folder);
    let name = real.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(40).collect();
    let mut release = TemplateRelease::new(
        Some(name.trim_matches('-')).filter(|it| !it.is_empty()).unwrap_or("tree"),
        Default::default(),
    );
    release.metadata.namespace = Some(namespace.to_owned());
    release.spec.sources = vec![source];
    let written = Loaded::Release(release.into());
    let mut reviewed = for_review(session, &written, true);
    reviewed.spec_mut().sources[0].clear_files();
    Ok(Release {
        written,
        reviewed,
        local: BTreeMap::from([("app".to_owned(), sources.top.clone())]),
        stays: None,
        is_remote: false,
    })
}

pub fn prepare(session: &Session, sources: &Sources<'_>, catalog: &Catalog, branch: &Branch) -> Prepared {
    let lookup = Lookup {
        catalog,
        sources,
        own: (&branch.id, &branch.document),
        asked: Default::default(),
        has_fetch_failed: false.into(),
    };
    let mut notes = Vec::new();
    let outcome = match outcome(session, &lookup, branch, &mut notes) {
        Ok(Outcome::Unsupported(error)) if lookup.has_fetch_failed.get() => Err(error),
        other => other,
    };
    Prepared { outcome, notes, asked: lookup.asked.take() }
}

fn outcome(session: &Session, lookup: &Lookup<'_>, branch: &Branch, notes: &mut Vec<Diagnostic>) -> Result<Outcome> {
    let document = &branch.document;
    if let Some(generated) = convert::applications(document, lookup) {
        return Ok(generated.map_or_else(Outcome::Unsupported, |(applications, warnings)| {
            *notes = warnings;
            Outcome::Generated(applications)
        }));
    }
    let mut is_remote = false;
    let (written, stays) = match convert::release(document, lookup) {
        Some(Ok(converted)) => {
            *notes = converted.warnings;
            is_remote = converted.is_remote;
            (Loaded::Release(converted.release.into()), converted.stays)
        }
        Some(Err(error)) => return Ok(Outcome::Unsupported(error)),
        None if is_generator(&branch.id) => (Loaded::Set(TemplateReleaseSet::from_document(document)?.into()), None),
        None => (Loaded::Release(TemplateRelease::from_document(document)?.into()), None),
    };
    let mut reviewed = for_review(session, &written, branch.is_foreign());
    let mut local = BTreeMap::new();
    for source in &mut reviewed.spec_mut().sources {
        if let Some(place) = at_hand(source, &branch.id.namespace, lookup)? {
            source.clear_files();
            local.insert(source.name.clone(), place);
        }
    }
    is_remote |= written.spec().cluster.is_some() || matches!(&written, Loaded::Set(set) if set.spec.is_fleet());
    Ok(Outcome::Release(Release { written, reviewed, local, stays, is_remote }.into()))
}

fn for_review(session: &Session, written: &Loaded, is_foreign: bool) -> Loaded {
    let mut reviewed = written.clone();
    let spec = reviewed.spec_mut();
    spec.decryption.take_if(|_| !session.has_keys);
    // What is under review is not signed yet.
    for source in &mut spec.sources {
        source.verify = None;
    }
    if is_foreign && session.purpose == Purpose::Review {
        spec.pipeline.checksums.get_or_insert_default().enabled = Some(false);
    }
    reviewed
}

/// The source's files, if they need no fetch. One that Flux would fetch becomes one that trel can.
fn at_hand(source: &mut Source, home: &str, lookup: &Lookup<'_>) -> Result<Option<Place>> {
    if let Some(from) = source.flux.clone() {
        let id = ObjectId::new(
            SOURCE_GROUP,
            &format!("{:?}", from.kind),
            from.namespace.as_deref().unwrap_or(home),
            &from.name,
        );
        if let Some(own) = lookup.find(&id).as_ref().and_then(flux::fetchable) {
            (source.flux, source.git, source.oci) = (None, own.git, own.oci);
        }
    }
    // A resource of Flux has one source, and that is the last that it looks for.
    let asked = lookup.asked.borrow();
    let named = asked.iter().rfind(|id| id.group == SOURCE_GROUP && id.kind != "HelmRepository");
    if let Some(place) = named.and_then(|id| lookup.sources.given(&id.name)) {
        return Ok(Some(place.clone()));
    }
    source.git.as_ref().map_or(Ok(None), |git| lookup.sources.of_git(git))
}
