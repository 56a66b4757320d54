//! Compares two renders, with no cluster.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use super::mask::Mask;
use super::report::{self, Action, Pair, Pairs, Report};
use super::restarts::{Configs, Restarts};
use crate::cli::input;
use crate::cli::releases::load::{self, Loader, Subject};
use crate::cluster::{self, Live};
use crate::engine::spec::Checksums;
use crate::engine::{self, Consumers, Secrets};
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Json, Node, Origin, Result};

#[derive(Default)]
struct Side {
    wave: Option<usize>,
    objects: BTreeMap<ObjectId, Value>,
    configs: Configs,
    checksums: Checksums,
    /// Where its objects go that name no namespace.
    namespace: String,
    /// Why nothing is pruned when this side is applied, and why nothing is deleted with it.
    never_prunes: Option<&'static str>,
    never_deletes: Option<&'static str>,
    secrets: Secrets,
    warnings: Vec<Diagnostic>,
}

/// By a set's namespace.
type Sides = IndexMap<Option<String>, Side>;

pub fn compare(new: &Loader, path: &str, options: &load::Args) -> Result<Vec<Report>> {
    let after = sides(new)?;
    let mut before = old_sides(new, &after, path, options).map_err(|error| error.context("--against"))?;
    if after.contains_key(&None) != before.contains_key(&None) {
        return Err(Diagnostic::error("a set can be compared only with a set"));
    }
    let mut reports = Vec::new();
    for (namespace, new) in after {
        reports.push(report(before.shift_remove(&namespace).unwrap_or_default(), new, namespace)?);
    }
    for (namespace, old) in before {
        let gone = Side { never_prunes: old.never_deletes, ..Side::default() };
        reports.push(report(old, gone, namespace)?);
    }
    Ok(reports)
}

fn old_sides(new: &Loader, after: &Sides, path: &str, options: &load::Args) -> Result<Sides> {
    if Path::new(path).is_dir() {
        let mut old = Loader::open(path, options, None)?;
        // A chart names its objects after the release, and so after the folder.
        if let (Subject::Folder(_, own), Subject::Folder(_, other) | Subject::Release(other)) =
            (&mut old.subject, &new.subject)
        {
            own.metadata = other.metadata.clone();
        }
        return sides(&old);
    }
    let documents = input::documents(path)?;
    if documents.iter().any(load::is_release) {
        return sides(&Loader::of_documents(documents, path, options, None)?);
    }
    let mut side = Side::default();
    for document in documents.iter().filter(|document| !document.is_null()) {
        let (mut id, mut document) = (engine::written_id(document)?, document.clone());
        // They are taken to be where the release puts such objects, as with `kubectl apply -n`.
        if let Some(new) = after.get(&None).filter(|new| id.namespace.is_empty() && new.would_place(&id)) {
            id.namespace.clone_from(&new.namespace);
            let origin = Origin::default();
            document.entry("metadata", &origin).entry("namespace", &origin).value = new.namespace.as_str().into();
        }
        let json = Json::default().write(&document)?;
        side.secrets.add_objects([(&id, &*json)].into_iter());
        side.add(id, &json);
    }
    Ok(Sides::from([(None, side)]))
}

fn sides(loader: &Loader) -> Result<Sides> {
    let all = loader.each(|unit, member| {
        let rendered = loader.render(&unit)?;
        let spec = &unit.release.spec;
        let mut side = Side {
            wave: member.map(|member| member.wave),
            namespace: unit.input.target_namespace,
            never_prunes: report::never_prunes(spec.prune.is_enabled()),
            never_deletes: report::never_deletes(spec.deletion_policy),
            checksums: unit.input.pipeline.checksums.unwrap_or_default(),
            secrets: rendered.secrets,
            warnings: rendered.warnings,
            ..Side::default()
        };
        for id in std::mem::take(&mut loader.around.asked().read) {
            side.configs.add(&id, loader.around.beside(&id).map(value).transpose()?.as_ref());
        }
        rendered.objects.into_iter().for_each(|object| side.add(object.id, &object.json));
        Ok((member.map(|member| member.namespace.clone()), side))
    });
    all.map(Sides::from_iter)
}

pub fn value(document: &Node) -> Result<Value> {
    Ok(Json::default().write(document)?.parse().unwrap_or_default())
}

impl Side {
    fn would_place(&self, id: &ObjectId) -> bool {
        let scope = Scope::of_built_in(&id.group, &id.kind).or(Scope::of_well_known(&id.group, &id.kind));
        scope != Some(Scope::Cluster) && !self.objects.contains_key(id)
    }

    fn add(&mut self, id: ObjectId, json: &str) {
        let object = json.parse().unwrap_or_default();
        self.configs.add(&id, Some(&object));
        self.objects.insert(id, object);
    }
}

fn report(mut old: Side, new: Side, namespace: Option<String>) -> Result<Report> {
    let mut pairs = Pairs::new();
    for (id, after) in new.objects {
        let before = old.objects.remove(&id);
        pairs
            .insert(id, Pair::new(if before.is_some() { Action::Change } else { Action::Create }, before, Some(after)));
    }
    for (id, before) in old.objects {
        let own_reason = || Live::try_from(before).ok().and_then(|live| cluster::reason_to_stay(&id, &live));
        let reason = new.never_prunes.map(str::to_owned).or_else(own_reason);
        pairs.insert(id, Pair::leaving(reason));
    }
    let restarts = Restarts { consumers: Consumers::new(&new.checksums)?, before: old.configs, after: new.configs };
    let mask = Mask::new(&Secrets::union(&[old.secrets, new.secrets]), false);
    Ok(Report {
        member: namespace.map(|namespace| (namespace, new.wave)),
        ..report::of(pairs, &restarts, &mask, new.warnings)
    })
}
