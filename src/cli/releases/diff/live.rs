//! Compares a render with a cluster, with the user's own rights and without the operator's state or key.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::against::value;
use super::mask::Mask;
use super::report::{self, Action, Pair, Pairs, Report};
use super::restarts::{Configs, Restarts, tree};
use crate::api::TemplateRelease;
use crate::api::set::SET_LABEL;
use crate::cli::releases::connection::Connection;
use crate::cli::releases::load::{self, Loader, Subject, Unit};
use crate::cli::releases::target::{self, Target};
use crate::cluster::{self, Applier, IgnoreRule, Live, Manifest, Occasion, ReleaseName, Render};
use crate::engine::{CHECKSUM, Consumers, Input, Key, Object, Rendered, Secrets};
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Result};

const PARALLEL: usize = 16;

pub fn compare(loader: &Loader, on: &Connection, only: Option<&str>) -> Result<Vec<Report>> {
    let mut children = BTreeMap::new();
    if let Subject::Set(set) = &loader.subject {
        let (releases, namespace, label) =
            (target::releases(), set.namespace(), format!("{SET_LABEL}={}", set.name_any()));
        let found: Vec<TemplateRelease> = on.wait(on.client.list_all(&releases, namespace.as_deref(), &label))?;
        children.extend(found.into_iter().filter_map(|child| Some((child.spec.target_namespace.clone()?, child))));
    }
    let mut reports = loader.each(|unit, member| {
        let (namespace, name) = (unit.release.namespace().unwrap_or_default(), unit.release.name_any());
        let deployed = match member {
            Some(member) => children.remove(&member.namespace),
            None => deployed(on, &namespace, &name)?,
        };
        let report = Comparison::new(on, &unit.release, deployed.as_ref())?.with_render(loader, &unit)?;
        Ok(Report { member: member.map(|member| (member.namespace.clone(), Some(member.wave))), ..report })
    })?;
    for (namespace, child) in children.into_iter().filter(|_| only.is_none()) {
        let mut comparison = Comparison::new(on, &child, Some(&child))?;
        comparison.add_leavers(report::never_deletes(child.spec.deletion_policy));
        let restarts = Restarts {
            consumers: Consumers::new(&Default::default())?,
            before: Configs::default(),
            after: Configs::default(),
        };
        reports.push(Report { member: Some((namespace, None)), ..comparison.finish(&restarts, Secrets::default()) });
    }
    Ok(reports)
}

/// A cluster without trel has no release, and can still be asked what one would do.
fn deployed(on: &Connection, namespace: &str, name: &str) -> Result<Option<TemplateRelease>> {
    match on.wait(on.client.get_at(&target::releases().path(namespace, name)?)) {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => Ok(other?),
    }
}

struct Comparison<'a> {
    on: &'a Connection,
    release: &'a TemplateRelease,
    deployed: Option<&'a TemplateRelease>,
    name: ReleaseName,
    /// What the release has applied, as far as the user may list it.
    owned: BTreeMap<ObjectId, Live>,
    pairs: Pairs,
    warnings: Vec<Diagnostic>,
}

/// What else was read: `Err` with the reason if the user may not.
type Others = BTreeMap<ObjectId, Result<Option<Live>, String>>;

impl<'a> Comparison<'a> {
    fn new(on: &'a Connection, release: &'a TemplateRelease, deployed: Option<&'a TemplateRelease>) -> Result<Self> {
        let name = ReleaseName::new(&release.namespace().unwrap_or_default(), &release.name_any());
        let (mut owned, mut warnings) = (BTreeMap::new(), Vec::new());
        for kind in deployed.iter().filter_map(|it| it.status.as_ref()).flat_map(|status| &status.inventory) {
            match on.wait(on.client.applied_by(&name, &kind.api_version, &kind.kind, &kind.namespaces)) {
                Ok(found) => owned.extend(found),
                Err(error) if error.is_forbidden() => {
                    warnings.push(Diagnostic::warning(format!(
                        "you may not list the kind {}, so none is shown as pruned",
                        kind.kind
                    )));
                }
                Err(cluster::Error::UnknownKind { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Self { on, release, deployed, name, owned, pairs: Pairs::new(), warnings })
    }

    fn live<'s>(&'s self, others: &'s Others, id: &ObjectId) -> Option<&'s Live> {
        self.owned.get(id).or_else(|| others.get(id)?.as_ref().ok()?.as_ref())
    }

    fn read(&self, wanted: impl Iterator<Item = (ObjectId, String)>) -> Result<Others> {
        let reads = wanted.filter(|(id, _)| !self.owned.contains_key(id)).map(async |(id, api_version)| {
            match self.on.client.get(&api_version, &id).await {
                Err(cluster::Error::UnknownKind { .. } | cluster::Error::BadName(_)) => Ok((id, Ok(None))),
                Err(error) if error.is_forbidden() => Ok((id, Err("you may not read it".to_owned()))),
                found => Ok((id, Ok(found?))),
            }
        });
        self.on.wait(futures::stream::iter(reads).buffered(PARALLEL).collect::<Vec<Result<_>>>()).into_iter().collect()
    }

    fn with_render(mut self, loader: &Loader, unit: &Unit) -> Result<Report> {
        // With a key that others know, a generated password would be no secret.
        let render = || {
            let input = Input { key: Key::new(cluster::random_bytes::<32>()), ..unit.input.clone() };
            loader.pool.render(&input, &*unit.files, &loader.around)
        };
        let Rendered { objects, mut warnings, secrets, uses_key, .. } = render()?;
        self.warnings.append(&mut warnings);
        let mut others = self.read(objects.iter().map(|object| (object.id.clone(), object.api_version.clone())))?;
        let mut values: Vec<Value> = objects.iter().map(|object| object.json.parse().unwrap_or_default()).collect();
        if uses_key {
            let again = render()?.objects;
            for ((object, value), other) in objects.iter().zip(&mut values).zip(again) {
                let Some(live) = self.live(&others, &object.id) else { continue };
                let [own, other] = [&object.json, &other.json].map(|json| manifest(object, json).map(|it| it.value()));
                *value = own?;
                keep_generated(value, &other?, &live.value);
            }
        }
        let restarts = self.restarts(loader, &objects, &values, &mut others)?;
        let manifests = objects.iter().zip(values).map(|(object, mut value)| {
            self.live(&others, &object.id)
                .into_iter()
                .for_each(|live| self.settle_checksum(&restarts, &object.id, &live.value, &mut value));
            manifest(object, &value.to_string())
        });
        let render = Render::new(manifests.collect::<Result<_>>()?).map_err(Diagnostic::error)?;
        self.forecast(&render, &others).map_err(|mut error| {
            secrets.scrub(std::slice::from_mut(&mut error));
            error
        })?;
        // One object can be served by two groups, and so have two identities.
        let wanted = render.manifests.iter().filter_map(|manifest| self.live(&others, &manifest.id));
        let wanted: BTreeSet<_> = wanted.map(|live| live.uid().to_owned()).collect();
        self.owned.retain(|_, live| !wanted.contains(live.uid()));
        self.add_leavers(report::never_prunes(self.release.spec.prune.is_enabled()));
        let before = self.deployed.and_then(|it| it.status.as_ref()?.objects).unwrap_or(0) as usize;
        let prunes = self.pairs.values().any(|pair| pair.action == Action::Prune);
        if prunes && cluster::shrinks_suspiciously(before, render.manifests.len()) {
            self.warnings
                .push(Diagnostic::warning("so much would be pruned that the operator will wait for an approval"));
        }
        // These run with a revision, and only a change makes one.
        if self.pairs.values().all(|pair| pair.action == Action::Run || !pair.differs()) {
            self.pairs.retain(|_, pair| pair.action != Action::Run);
        }
        Ok(self.finish(&restarts, secrets))
    }

    /// Reads the config that the workloads use, as it is and as it will be.
    fn restarts(&self, loader: &Loader, objects: &[Object], values: &[Value], others: &mut Others) -> Result<Restarts> {
        let settings = self.release.spec.pipeline.checksums.clone().unwrap_or_default();
        let (consumers, mut before, mut after) = (Consumers::new(&settings)?, Configs::default(), Configs::default());
        objects.iter().zip(values).for_each(|(object, value)| after.add(&object.id, Some(value)));
        if settings.external != Some(false) {
            let workloads = objects.iter().zip(values).filter(|(object, _)| consumers.template(&object.id).is_some());
            let read = workloads.flat_map(|(object, value)| consumers.reads(&object.id, tree(value)));
            let outside: BTreeSet<_> = read.map(|(id, _)| id).filter(|id| !after.0.contains_key(id)).collect();
            others.append(&mut self.read(outside.iter().map(|id| (id.clone(), "v1".to_owned())))?);
            for id in &outside {
                let written = loader.around.beside(id).map(value).transpose()?;
                after.add(id, written.as_ref().or(self.live(others, id).map(|live| &live.value)));
                // What the file does not hold, applying it does not change.
                others.extract_if(id..=id, |_, found| found.is_err() && written.is_none()).for_each(drop);
            }
        }
        self.owned
            .keys()
            .chain(others.keys())
            .for_each(|id| before.add(id, self.live(others, id).map(|live| &live.value)));
        // The checksum was made from what was applied, not from what someone made of it.
        let drifted = self.deployed.iter().filter_map(|it| it.status.as_ref()).flat_map(|status| &status.drifted);
        let hidden = others.iter().filter(|(_, found)| found.is_err()).map(|(id, _)| id);
        before.0.extend(hidden.chain(drifted.map(|drifted| &drifted.object)).map(|id| (id.clone(), None)));
        Ok(Restarts { consumers, before, after })
    }

    /// The render's checksum is made with another key than the operator's. Unless what it covers has changed, the
    /// operator's is the one that the workload has.
    fn settle_checksum(&self, restarts: &Restarts, id: &ObjectId, live: &Value, rendered: &mut Value) {
        let Some(((_, old), (_, new))) = restarts.split(id, live).zip(restarts.split(id, rendered)) else { return };
        let is_as_before = self.owned.contains_key(id)
            && self.deployed.is_some_and(|it| it.spec.pipeline.checksums == self.release.spec.pipeline.checksums);
        if (is_as_before || old.is_some() == new.is_some())
            && old != new
            && restarts.changed_keys(id, live, rendered).is_empty()
        {
            let patch = json!({"metadata": {"annotations": {CHECKSUM: old}}});
            let keys = restarts.consumers.template(id).unwrap_or_default();
            json_patch::merge(rendered, &keys.iter().rev().fold(patch, |inner, key| json!({key: inner})));
        }
    }

    fn forecast(&mut self, render: &Render, others: &Others) -> Result<()> {
        let ignore = IgnoreRule::of(&self.release.spec.drift)?;
        let applier = Applier {
            client: self.on.client.clone(),
            release: self.name.clone(),
            ignore,
            autoscaled: render.autoscaled(),
        };
        let forecasts =
            render.manifests.iter().map(async |manifest| (manifest, self.pair(&applier, manifest, others).await));
        let forecasts = self.on.wait(futures::stream::iter(forecasts).buffered(PARALLEL).collect::<Vec<_>>());
        let mut errors = Vec::new();
        for (Manifest { id, origin, .. }, forecast) in forecasts {
            match forecast {
                Ok((pair, is_guess)) => {
                    let warning = "you may not ask for a dry run, so changes by defaults and webhooks are not shown";
                    self.warnings.extend(is_guess.then(|| Diagnostic::warning(warning)));
                    self.pairs.extend(pair.map(|pair| (id.clone(), pair)));
                }
                Err(refusal) => errors.push(Diagnostic::error(format!("{origin}: {id} would be refused: {refusal}"))),
            }
        }
        Diagnostic::all(errors)
    }

    /// With whether the user's rights left it to a guess.
    async fn pair(
        &self,
        applier: &Applier,
        manifest: &Manifest,
        others: &Others,
    ) -> Result<(Option<Pair>, bool), cluster::Refusal> {
        let (live, is_owned) = (self.live(others, &manifest.id), self.owned.contains_key(&manifest.id));
        let is_install =
            self.deployed.is_none_or(|it| it.status.as_ref().is_none_or(|status| status.revision.is_none()));
        let bare = |action, note: &str| Ok((Some(Pair::new(action, None, None).noting(note)), false));
        match (manifest.hook(), others.get(&manifest.id)) {
            (Some(hook), _)
                if hook.phases(if is_install { Occasion::Install } else { Occasion::Upgrade }).is_empty() =>
            {
                return Ok((None, false));
            }
            (Some(_), _) => return bare(Action::Run, "a hook"),
            (_, Some(Err(reason))) => return bare(Action::Unknown, reason),
            _ if live.is_none() && !is_install && manifest.expires() => {
                return bare(Action::Run, "if it is new or has changed");
            }
            _ => {}
        }
        let forecast = applier.forecast(manifest, live).await?;
        let Some(live) = live else {
            return Ok((Some(Pair::new(Action::Create, None, Some(manifest.value()))), false));
        };
        let pair = |action| Pair::new(action, Some(live.value.clone()), Some(forecast.after.clone()));
        let pair = match forecast.action {
            cluster::Action::Yield => None,
            cluster::Action::Replace => Some(pair(Action::Replace).noting("deleted and created again")),
            _ if is_owned || applier.has_applied(live) => Some(pair(Action::Change)),
            _ => Some(pair(Action::Change).noting("adopted")),
        };
        Ok((pair, forecast.guessed_because.is_some()))
    }

    /// What is left in `owned` leaves the release. With a reason, it all stays in the cluster.
    fn add_leavers(&mut self, reason: Option<&str>) {
        for (id, live) in self.owned.iter().filter(|(_, live)| !live.is_terminating()) {
            let reason = reason.map(str::to_owned).or_else(|| cluster::reason_to_stay(id, live));
            self.pairs.insert(id.clone(), Pair::leaving(reason));
        }
    }

    fn finish(mut self, restarts: &Restarts, mut secrets: Secrets) -> Report {
        let old_sides = self.pairs.iter().filter(|(id, _)| id.kind == "Secret");
        let old_sides: Vec<_> =
            old_sides.filter_map(|(id, pair)| Some((id, pair.before.as_ref()?.to_string()))).collect();
        secrets.add_objects(old_sides.iter().map(|(id, json)| (*id, json.as_str())));
        let shows_old = self.pairs.values().any(|pair| pair.differs() && pair.before.is_some());
        let old =
            self.deployed.filter(|it| shows_old && load::reads_secrets(it)).map(|it| self.secrets_of(it)).transpose();
        if let Err(error) = &old {
            self.warnings.push(Diagnostic::warning(format!(
                "old values are masked, since the deployed release's secrets are unknown: {error}"
            )));
        }
        let mask = Mask::new(&Secrets::union(&[secrets, old.clone().ok().flatten().unwrap_or_default()]), old.is_err());
        report::of(self.pairs, restarts, &mask, self.warnings)
    }

    fn secrets_of(&self, deployed: &TemplateRelease) -> Result<Secrets> {
        let (mut options, mut target) = (load::Args::default(), Target::Release(deployed.clone().into()));
        let sources = target.sources().to_vec();
        if let Some(set) = target.set(self.on)? {
            (target, options.target) = (set, deployed.spec.target_namespace.clone());
        }
        let loader = Loader::of_live(target, &sources, &options, self.on)?;
        loader.one(None, |unit| Ok(loader.render(&unit)?.secrets))
    }
}

fn manifest(object: &Object, json: &str) -> Result<Manifest> {
    Manifest::new(object.id.clone(), object.origin.clone(), json, &Key::offline()).map_err(Diagnostic::error)
}

/// What differs between renders with two keys was generated from the key, and the cluster keeps its own.
fn keep_generated(own: &mut Value, other: &Value, live: &Value) {
    match own {
        _ if own == other || live.is_null() => {}
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(key, _)| *key != CHECKSUM)
            .for_each(|(key, own)| keep_generated(own, &other[key], &live[key])),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, own)| keep_generated(own, &other[at], &live[at]))
        }
        _ => own.clone_from(live),
    }
}
