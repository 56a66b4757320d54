//! Compares one release with the cluster.

use std::collections::BTreeSet;

use futures::StreamExt;
use serde_json::Value;

use super::checksum;
use super::configs::{ConfigChange, Configs, to_json};
use super::generated::keep_generated;
use super::mask::Mask;
use super::observed::{MAX_IN_FLIGHT, Observed};
use super::old_secrets::OldSecrets;
use super::pair::{self, Effect, Pair, Pairs};
use super::report::Report;
use super::restarts::{self, Restart};
use crate::api::{ReleaseName, TemplateRelease, TemplateReleaseStatus};
use crate::apply::{self, Action, Applier, IgnoreRule, Manifest, Needs, Refusal, Render};
use crate::connection::{Live, Scoped};
use crate::engine::{Key, Object, Rendered, Secrets};
use crate::k8s::{ObjectId, Occasion};
use crate::state;
use crate::view::away;
use crate::view::blocking::blocking;
use crate::view::load::{Loader, Unit};
use crate::yaml::{Diagnostic, Result};

pub struct Comparison<'a> {
    home: &'a Scoped,
    /// The cluster that the objects are in.
    client: Scoped,
    release: &'a TemplateRelease,
    deployed: Option<&'a TemplateRelease>,
    name: ReleaseName,
    observed: Observed,
    pairs: Pairs,
    needs: Needs,
    /// Whether another tool applies the objects, and will go on doing so.
    is_foreign: bool,
    warnings: Vec<Diagnostic>,
}

/// What a dry run says of one object.
#[derive(Default)]
struct Prediction {
    pair: Option<Pair>,
    /// The caller may not ask for one.
    is_guess: bool,
    warning: Option<String>,
}

impl<'a> Comparison<'a> {
    pub async fn new(
        home: &'a Scoped,
        release: &'a TemplateRelease,
        deployed: Option<&'a TemplateRelease>,
    ) -> Result<Self> {
        let (client, name) = (away::client(home, release).await?, away::owner(release, deployed));
        let mut observed = Observed::default();
        let kinds = deployed.and_then(|it| it.status.as_ref()).map_or(&[][..], |status| &status.inventory);
        let mut warnings = observed.list_owned(&client, &name, kinds).await?;
        let secret = |release: &'a TemplateRelease| release.spec.cluster.as_ref().map(|cluster| &cluster.secret_name);
        if deployed.is_some_and(|deployed| secret(deployed) != secret(release)) {
            let warning = Diagnostic::warning("spec.cluster differs from that of the deployed release");
            warnings
                .push(warning.help("in another cluster it waits for approval, and leaves its objects where they are"));
        }
        Ok(Self {
            home,
            client,
            release,
            deployed,
            name,
            observed,
            pairs: Pairs::new(),
            needs: Needs::default(),
            is_foreign: false,
            warnings,
        })
    }

    pub fn of_another_tool(self) -> Self {
        Self { is_foreign: true, ..self }
    }

    pub async fn with_deletion(mut self) -> Result<Report> {
        self.add_leaving(&Render::default(), pair::never_deletes(self.release.spec.deletion_policy));
        self.finish(Vec::new(), Secrets::default()).await
    }

    pub async fn with_render(mut self, loader: &Loader, unit: &mut Unit, mut rendered: Rendered) -> Result<Report> {
        let secrets = std::mem::take(&mut rendered.secrets);
        match self.compare(loader, unit, rendered).await {
            Ok(change) => {
                if self.is_foreign {
                    self.pairs.values_mut().for_each(Pair::ignore_tracking);
                }
                let restarts = restarts::forecast(&change, &self.pairs);
                self.finish(restarts, secrets).await
            }
            Err(mut error) => {
                secrets.scrub(std::slice::from_mut(&mut error));
                Err(error)
            }
        }
    }

    async fn compare(&mut self, loader: &Loader, unit: &mut Unit, rendered: Rendered) -> Result<ConfigChange> {
        let Rendered { objects, occasional_hooks, warnings, uses_key, ignored, needed, .. } = rendered;
        self.warnings.extend(warnings);
        let plural_of = |id: &ObjectId| {
            let object = objects.iter().find(|object| (&object.id.group, &object.id.kind) == (&id.group, &id.kind))?;
            Some(self.client.discovery().known_resource(&object.api_version, &id.kind)?.plural)
        };
        self.needs = Needs::of(objects.iter().map(|object| &object.id), &ignored, &needed, plural_of);
        let wanted = objects.iter().map(|object| (object.id.clone(), object.api_version.clone())).collect();
        self.observed.read(&self.client, wanted).await?;
        let mut values: Vec<Value> = objects.iter().map(|object| object.json.parse().unwrap_or_default()).collect();
        if uses_key {
            let again = render_with_new_key(loader, unit).await?.objects;
            self.keep_generated(&objects, &again, &mut values)?;
        }
        let change = self.config_change(loader, &objects, &values).await?;
        let render = self.as_applied(&change, &objects, values, &occasional_hooks)?;
        self.dry_run(&render, &change).await?;
        self.add_leaving(&render, pair::never_prunes(self.release.spec.prune.is_enabled()));
        self.warn_of_shrinking(render.manifests.len());
        // Hooks run with a revision, and only a change makes one.
        if self.pairs.values().all(|pair| pair.effect == Effect::Run || !pair.differs()) {
            self.pairs.retain(|_, pair| pair.effect != Effect::Run);
        }
        Ok(change)
    }

    fn status(&self) -> Option<&'a TemplateReleaseStatus> {
        self.deployed?.status.as_ref()
    }

    fn keep_generated(&self, objects: &[Object], again: &[Object], values: &mut [Value]) -> Result<()> {
        for ((object, other), value) in objects.iter().zip(again).zip(values) {
            let Some(live) = self.observed.get(&object.id) else { continue };
            *value = manifest(object, &object.json)?.value();
            keep_generated(value, &manifest(object, &other.json)?.value(), &live.value);
        }
        Ok(())
    }

    /// Reads the config that the workloads use, as it is and as it will be.
    async fn config_change(&mut self, loader: &Loader, objects: &[Object], values: &[Value]) -> Result<ConfigChange> {
        let settings = self.release.spec.pipeline.checksums.clone().unwrap_or_default();
        let mut change = ConfigChange::new(&settings, Configs::default(), Configs::default())?;
        let mut outside = BTreeSet::new();
        for (object, value) in objects.iter().zip(values) {
            change.after.add(&object.id, Some(value));
            outside.extend(change.references(&object.id, value).into_iter().map(|reference| reference.config));
        }
        // Kubernetes keeps kube-root-ca.crt current in running pods, so it counts for no checksum.
        outside.retain(|id| !change.after.contains(id) && id.name != "kube-root-ca.crt" && !id.name.is_empty());
        if settings.external == Some(false) {
            outside.retain(|id| self.is_pruned_if_unwanted(id));
        }
        let wanted = outside.iter().map(|id| (id.clone(), "v1".to_owned())).collect();
        self.observed.read(&self.client, wanted).await?;
        for id in &outside {
            if let Some(written) = loader.surroundings().beside(id) {
                change.after.add(id, Some(&to_json(written)?));
            } else if self.is_pruned_if_unwanted(id) {
                change.after.add(id, None);
            } else if !self.observed.is_forbidden(id) {
                change.after.add(id, self.observed.get(id).map(|live| &live.value));
            }
        }
        for id in self.observed.ids() {
            if !self.observed.is_forbidden(id) {
                change.before.add(id, self.observed.get(id).map(|live| &live.value));
            } else if change.after.contains(id) {
                // What the file does not hold, applying it does not change.
                change.before.add_unknown(id);
            }
        }
        // The checksum was made from what was applied, not from what someone made of it.
        for drifted in self.status().iter().flat_map(|status| &status.drifted) {
            change.before.add_unknown(&drifted.object);
        }
        Ok(change)
    }

    fn is_pruned_if_unwanted(&self, id: &ObjectId) -> bool {
        let never_prunes = pair::never_prunes(self.release.spec.prune.is_enabled());
        self.observed.owned(id).is_some_and(|live| self.reason_to_stay(id, live, never_prunes).is_none())
    }

    fn reason_to_stay(&self, id: &ObjectId, live: &Live, for_all: Option<&str>) -> Option<String> {
        for_all.or(self.needs.reason(id)).map(str::to_owned).or_else(|| apply::reason_to_stay(id, live, &self.name))
    }

    /// The render with the checksums that the operator would give it.
    fn as_applied(
        &self,
        change: &ConfigChange,
        objects: &[Object],
        values: Vec<Value>,
        occasional_hooks: &[Object],
    ) -> Result<Render> {
        let mut manifests = Vec::new();
        for (object, mut value) in objects.iter().zip(values) {
            if let Some(live) = self.observed.get(&object.id) {
                checksum::settle(change, &object.id, &live.value, &mut value);
            }
            manifests.push(manifest(object, &value.to_string())?);
        }
        let hooks = occasional_hooks.iter().map(|hook| manifest(hook, &hook.json)).collect::<Result<_>>()?;
        Render::with_hooks(manifests, hooks).map_err(Diagnostic::error)
    }

    async fn dry_run(&mut self, render: &Render, change: &ConfigChange) -> Result<()> {
        let applier = Applier {
            client: self.client.clone(),
            releases: apply::Releases::seen_by(self.home.clone()),
            release: self.name.clone(),
            ignore: IgnoreRule::of(&self.release.spec.drift)?,
            autoscaled: render.autoscaled(),
            repairs: false,
            force: apply::Force::of(&self.release.spec),
        };
        let requests: Vec<_> = render.all().map(|manifest| self.predict(&applier, manifest, change)).collect();
        let predictions: Vec<_> = futures::stream::iter(requests).buffered(MAX_IN_FLIGHT).collect().await;
        let mut errors = Vec::new();
        for (Manifest { id, origin, .. }, prediction) in render.all().zip(predictions) {
            match prediction {
                Ok(Prediction { pair, is_guess, warning }) => {
                    self.warnings.extend(warning.map(Diagnostic::warning));
                    if is_guess {
                        let message =
                            "you may not ask for a dry run, so changes by defaults and webhooks are not shown";
                        self.warnings.push(Diagnostic::warning(message));
                    }
                    if let Some(pair) = pair {
                        // A plain object's change says more than that a hook of its name runs.
                        self.pairs.entry(id.clone()).or_insert(pair);
                    }
                }
                Err(refusal) => errors.push(Diagnostic::error(format!("{origin}: {id} would be refused: {refusal}"))),
            }
        }
        Diagnostic::all(errors)
    }

    async fn predict(
        &self,
        applier: &Applier,
        manifest: &Manifest,
        change: &ConfigChange,
    ) -> Result<Prediction, Refusal> {
        let id = &manifest.id;
        let live = self.observed.get(id);
        let is_install = self.status().is_none_or(|status| status.revision.is_none());
        let certain = |pair| Prediction { pair: Some(pair), ..Prediction::default() };
        let named_only = |effect, note: &str| certain(Pair::new(effect, None, None).noting(note));
        if let Some(hook) = manifest.hook() {
            let runs = hook.runs_on(if is_install { Occasion::Install } else { Occasion::Upgrade });
            return Ok(if runs { named_only(Effect::Run, "a hook") } else { Prediction::default() });
        }
        if self.observed.is_forbidden(id) {
            return Ok(named_only(Effect::Unknown, "you may not read it"));
        }
        if live.is_none() && !is_install && manifest.expires() {
            return Ok(named_only(Effect::Run, "if it is new or has changed"));
        }
        let mut forecast = applier.forecast(manifest, live).await?;
        let Some(live) = live else { return Ok(certain(Pair::new(Effect::Create, None, Some(manifest.value())))) };
        checksum::follow_references(change, id, &live.value, &mut forecast.after);
        let pair = |effect| Pair::new(effect, Some(live.value.clone()), Some(forecast.after));
        let pair = match forecast.action {
            Action::Yield | Action::Provide => None,
            Action::Replace => Some(pair(Effect::Replace).noting("deleted and created again")),
            _ if applier.has_applied(live) => Some(pair(Effect::Change)),
            _ => Some(pair(Effect::Change).noting(pair::ADOPTED)),
        };
        let warning = applier.definition_warning(manifest, live).await?;
        Ok(Prediction { pair, is_guess: forecast.guessed_because.is_some(), warning })
    }

    /// With a reason for all, all that leaves the release stays in the cluster.
    fn add_leaving(&mut self, wanted: &Render, reason_for_all: Option<&str>) {
        let is_deleted = wanted.manifests.is_empty();
        let leaving = self.observed.leaving(wanted.manifests.iter().map(|manifest| &manifest.id));
        for (id, live) in leaving.into_iter().filter(|(id, live)| is_deleted || !wanted.has_left(id, live)) {
            let reason = self.reason_to_stay(id, live, reason_for_all);
            self.pairs.insert(id.clone(), Pair::leaving(reason));
        }
    }

    fn warn_of_shrinking(&mut self, objects: usize) {
        let before = self.status().and_then(|status| status.objects).unwrap_or(0) as usize;
        let prunes = self.pairs.values().any(|pair| pair.effect == Effect::Prune);
        if prunes && apply::shrinks_suspiciously(before, objects) {
            let message = "so much would be pruned that the operator will wait for an approval";
            self.warnings.push(Diagnostic::warning(message));
        }
    }

    /// `secrets` are those of the new side.
    async fn finish(self, restarts: Vec<Restart>, mut secrets: Secrets) -> Result<Report> {
        let Self { home, deployed, pairs, mut warnings, .. } = self;
        for (id, pair) in &pairs {
            if let Some(before) = pair.before.as_ref().filter(|_| id.is_secret()) {
                secrets.add_objects([(id, &*before.to_string())].into_iter());
            }
        }
        let shows_old = pairs.values().any(|pair| pair.differs() && pair.before.is_some());
        let old = match deployed.filter(|_| shows_old) {
            Some(deployed) => OldSecrets::of(home, deployed, &pairs).await,
            None => Ok(OldSecrets::default()),
        };
        let old = old.unwrap_or_else(|error| {
            let message = format!("old values are masked, since the deployed release's secrets are unknown: {error}");
            warnings.push(Diagnostic::warning(message));
            OldSecrets::unknown()
        });
        let secrets = Secrets::union(&[secrets, old.known]);
        blocking(move || Ok(Report::new(pairs, restarts, &Mask::new(&secrets, old.safe_lines), warnings))).await
    }
}

/// With a key that others know, a generated password would be no secret.
pub async fn render_with_new_key(loader: &Loader, unit: &mut Unit) -> Result<Rendered> {
    unit.input.key = Key::new(state::random_bytes::<32>());
    loader.render(unit).await
}

fn manifest(object: &Object, json: &str) -> Result<Manifest> {
    Manifest::handled(object.id.clone(), object.origin.clone(), json, object.handling, &Key::offline())
        .map_err(Diagnostic::error)
}
