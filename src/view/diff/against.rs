//! Compares two renders, with no cluster.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::configs::{ConfigChange, Configs, to_json};
use super::mask::Mask;
use super::pair::{self, Effect, Pair, Pairs};
use super::report::{Placement, Report};
use super::restarts;
use crate::api::ReleaseName;
use crate::apply;
use crate::connection::Live;
use crate::engine::spec::Checksums;
use crate::engine::{self, Object, Secrets};
use crate::k8s::{ObjectId, Scope};
use crate::view::blocking::blocking;
use crate::view::load::{self, Loader, Location, Options, Unit};
use crate::yaml::{Diagnostic, Json, Node, Origin, Result};

#[derive(Default)]
pub struct Side {
    /// `None` for plain manifests, and for a namespace that this side's set does not have.
    release: Option<ReleaseName>,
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

pub async fn compare(new: &Loader, old: &Location, options: &Options) -> Result<Vec<Report>> {
    let after = sides(new).await?;
    let before = old_sides(new, &after, old, options).await.map_err(|error| error.context("--against"))?;
    if after.contains_key(&None) != before.contains_key(&None) {
        return Err(Diagnostic::error("a set can be compared only with a set"));
    }
    blocking(move || reports(before, after)).await
}

async fn old_sides(new: &Loader, after: &Sides, old: &Location, options: &Options) -> Result<Sides> {
    if old.is_folder().await {
        let mut loader = Loader::open(None, old, options).await?;
        loader.name_folder_after(new);
        return sides(&loader).await;
    }
    let documents = old.documents().await?;
    if documents.iter().any(load::is_release) {
        return sides(&Loader::of_documents(None, documents, old.name(), options).await?).await;
    }
    Ok(Sides::from([(None, Side::of_manifests(documents, after.get(&None))?)]))
}

async fn sides(loader: &Loader) -> Result<Sides> {
    let all = loader.each(|unit| async move {
        let namespace = unit.member.as_ref().map(|member| member.place.name());
        Ok((namespace, Side::render(loader, unit).await?))
    });
    all.await.map(Sides::from_iter)
}

impl Side {
    async fn render(loader: &Loader, unit: Unit) -> Result<Self> {
        let rendered = loader.render(&unit).await?;
        let spec = &unit.release.spec;
        let mut side = Self {
            release: Some(ReleaseName::of(&unit.release)),
            wave: unit.member.map(|member| member.wave),
            namespace: unit.input.target_namespace,
            never_prunes: pair::never_prunes(spec.prune.is_enabled()),
            never_deletes: pair::never_deletes(spec.deletion_policy),
            checksums: unit.input.pipeline.checksums.unwrap_or_default(),
            secrets: rendered.secrets,
            warnings: rendered.warnings,
            ..Self::default()
        };
        for id in loader.surroundings().take_asked().read {
            let written = loader.surroundings().beside(&id).map(to_json).transpose()?;
            side.configs.add(&id, written.as_ref());
        }
        for object in rendered.objects {
            side.add(object.id, &object.json);
        }
        Ok(side)
    }

    pub fn of_objects(objects: &[Object], secrets: &Secrets, checksums: &Checksums) -> Self {
        let mut side = Self { secrets: secrets.clone(), checksums: checksums.clone(), ..Self::default() };
        for object in objects {
            side.add(object.id.clone(), &object.json);
        }
        side
    }

    fn of_manifests(documents: Vec<Node>, new: Option<&Self>) -> Result<Self> {
        let mut side = Self::default();
        for mut document in documents.into_iter().filter(|document| !document.is_null()) {
            let mut id = engine::written_id(&document)?;
            // They are taken to be where the release puts such objects, as with `kubectl apply -n`.
            if let Some(new) = new.filter(|new| id.namespace.is_empty() && new.would_place(&id)) {
                id = id.in_namespace(&new.namespace);
                let origin = Origin::default();
                document.entry("metadata", &origin).entry("namespace", &origin).value = new.namespace.as_str().into();
            }
            let json = Json::default().write(&document)?;
            side.secrets.add_objects([(&id, &*json)].into_iter());
            side.add(id, &json);
        }
        Ok(side)
    }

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

fn reports(mut before: Sides, after: Sides) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    for (namespace, new) in after {
        let old = before.shift_remove(&namespace).unwrap_or_default();
        reports.push(report(old, new, namespace)?);
    }
    for (namespace, old) in before {
        let gone = Side { release: old.release.clone(), never_prunes: old.never_deletes, ..Side::default() };
        reports.push(report(old, gone, namespace)?);
    }
    Ok(reports)
}

pub fn report(mut old: Side, new: Side, namespace: Option<String>) -> Result<Report> {
    let mut pairs = Pairs::new();
    for (id, after) in new.objects {
        let before = old.objects.remove(&id);
        let effect = if before.is_some() { Effect::Change } else { Effect::Create };
        pairs.insert(id, Pair::new(effect, before, Some(after)));
    }
    for (id, before) in old.objects {
        let own_reason = || apply::reason_to_stay(&id, &Live::try_from(before).ok()?, new.release.as_ref()?);
        let reason = new.never_prunes.map(str::to_owned).or_else(own_reason);
        pairs.insert(id, Pair::leaving(reason));
    }
    let restarts = restarts::forecast(&ConfigChange::new(&new.checksums, old.configs, new.configs)?, &pairs);
    let mask = Mask::new(&Secrets::union(&[old.secrets, new.secrets]), None);
    let placement = namespace.map(|namespace| Placement { namespace, wave: new.wave });
    Ok(Report { placement, ..Report::new(pairs, restarts, &mask, new.warnings) })
}
