//! Whether an object that cannot be changed may be deleted and created again, and whether that would work.

use http::Method;
use serde_json::{Value, json};

use super::applier::{Action, Applier, Deletion};
use super::fields::FieldSet;
use super::manifest::Manifest;
use super::ownership::Ownership;
use super::quota::Excess;
use super::refusal::{Cause, Refusal};
use super::restart::adopts_old_pods;
use super::{bridge, keep, marks};
use crate::connection::Live;
use crate::engine::SERVER_METADATA;
use crate::k8s::{ObjectId, Wish};

impl Applier {
    /// Whether the refusal is of the change and not of the result, in words that do not say so for certain.
    pub(super) async fn is_about_a_change(
        &self,
        manifest: &Manifest,
        live: &Live,
        body: &Value,
        refusal: &Refusal,
    ) -> bool {
        let is_suspected = match refusal.cause {
            // A policy that forbids updates for now, such as a freeze, is no reason to delete anything.
            Cause::Denied => refusal.speaks_of_immutability(),
            Cause::Invalid => self.is_refused_whole(manifest, body, refusal).await,
            _ => false,
        };
        is_suspected && self.check_as_new(manifest, live).await.is_ok()
    }

    /// Whether the same is said of the rendered fields alone, so that what others have added is not to blame.
    async fn is_refused_whole(&self, manifest: &Manifest, body: &Value, refusal: &Refusal) -> bool {
        let fields = body.as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata");
        let replace = |(name, value): (&String, &Value)| json!({"op": "add", "path": format!("/{}", name.replace('~', "~0").replace('/', "~1")), "value": value});
        let patch: Value = fields.map(replace).collect();
        let Ok(path) = self.path(&manifest.api_version, &manifest.id, "trel").await else { return false };
        let answer = self.client.json_patch::<Live>(&format!("{path}&dryRun=All"), &patch).await;
        answer.is_err_and(|error| Refusal::from(error).message == refusal.message)
    }

    pub(super) async fn check_recreation(
        &self,
        manifest: &Manifest,
        live: &Live,
        refusal: Refusal,
    ) -> Result<Action, Refusal> {
        let says = |name, value| manifest.directive(name).or(live.annotation(name)) == Some(value);
        // A binding holds nothing, and has to follow its role's new name.
        let is_rebound = bridge::is_binding(&manifest.id) && manifest.value()["roleRef"] != live.value["roleRef"];
        let kept = keep::reason_to_keep(&manifest.id, live).filter(|_| !says(marks::PRUNE, "allow"));
        let kept = kept.or_else(|| keep::taken_over(live, &self.release));
        let is_forced = self.force.reaches(&manifest.id, manifest.wishes(Wish::Recreate));
        let obstacle = if !says(marks::RECREATE, "allow") && !is_forced && !is_rebound {
            format!("annotate it with {}: allow to have it deleted and created again", marks::RECREATE)
        } else if let Some(reason) = kept.or(manifest.asks_to_be_kept().then(|| "it asks to be kept".to_owned())) {
            format!("it is not recreated, since {reason}")
        } else if let Some(reason) = self.reason_not_to_empty(&manifest.id, live).await? {
            format!("it is not recreated, since {reason}")
        } else if loses_claims(manifest, live) {
            "it is not recreated, since its pods must go and its claims would be deleted with it; set \
             persistentVolumeClaimRetentionPolicy.whenDeleted to Retain first"
                .to_owned()
        } else {
            return self.check_replacement(manifest, live).await;
        };
        Err(Refusal { message: format!("{refusal}; {obstacle}"), ..refusal })
    }

    pub(super) async fn check_replacement(&self, manifest: &Manifest, live: &Live) -> Result<Action, Refusal> {
        self.check_as_new(manifest, live).await?;
        self.delete(&manifest.api_version, &manifest.id, live, Deletion::DryRun).await?;
        Ok(Action::Replace)
    }

    /// Validates an object as if its namesake did not exist. The server looks for the name last of all.
    pub(super) async fn check_as_new(&self, manifest: &Manifest, live: &Live) -> Result<(), Refusal> {
        let mut result = self.try_creating(manifest, &manifest.value()).await;
        if result.as_ref().is_err_and(|refusal| refusal.cause == Cause::Clash) && manifest.id.kind == "Service" {
            result = self.try_creating(manifest, &without_held_addresses(manifest.value(), &live.value)).await;
        }
        let Err(refusal) = result else { return Ok(()) };
        let names_itself = refusal.mentions(&format!("{}/{}", manifest.id.namespace, manifest.id.name));
        if refusal.cause == Cause::Clash && names_itself {
            return Ok(());
        }
        // Quotas are asked last, so all else has passed.
        let Some(new) = Excess::parse(&refusal.message) else { return Err(refusal) };
        let mut old = None;
        if !new.fits_without(None) {
            old = self.try_creating(manifest, &as_written(live)).await.err().and_then(|it| Excess::parse(&it.message));
        }
        if new.fits_without(old.as_ref()) { Ok(()) } else { Err(refusal) }
    }

    async fn try_creating(&self, manifest: &Manifest, body: &Value) -> Result<(), Refusal> {
        let resource = self.client.resource(&manifest.api_version, &manifest.id.kind).await?;
        let path = format!("{}?dryRun=All&fieldValidation=Strict", resource.collection(&manifest.id.namespace)?);
        match self.client.send_json::<Live>(Method::POST, &path, body).await {
            Err(error) if !error.is_conflict() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// The server keeps a Service's `clusterIP` when a change leaves it out, even if it is `None`.
pub(super) fn stays_headless(id: &ObjectId, body: &Value, live: &Live, ownership: &Ownership) -> Option<Refusal> {
    let spec = &body["spec"];
    let asks_for_address = spec["clusterIP"].as_str().is_none_or(str::is_empty)
        && spec["clusterIPs"].is_null()
        && spec["type"] != "ExternalName";
    let is_changing = id.kind == "Service"
        && live.value["spec"]["clusterIP"] == "None"
        && asks_for_address
        && ownership.own_fields().overlaps(&FieldSet::at(&["f:spec".to_owned(), "f:clusterIP".to_owned()]));
    let message = "spec.clusterIP: a headless Service cannot be given an address".to_owned();
    is_changing.then_some(Refusal { cause: Cause::Immutable, message })
}

fn loses_claims(manifest: &Manifest, live: &Live) -> bool {
    live.value["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && !adopts_old_pods(&manifest.id, &live.value, &manifest.value())
}

/// A Service without the addresses and ports that its old self holds.
fn without_held_addresses(mut service: Value, old: &Value) -> Value {
    let held = &old["spec"];
    let Some(spec) = service.get_mut("spec").and_then(Value::as_object_mut) else { return service };
    spec.retain(|field, value| {
        !(field.starts_with("clusterIP") || field == "healthCheckNodePort") || held[field] != *value
    });
    let is_held =
        |number: &Value| held["ports"].as_array().into_iter().flatten().any(|port| port["nodePort"] == *number);
    for port in
        spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
    {
        port.retain(|field, value| field != "nodePort" || !is_held(value));
    }
    service
}

/// A live object as it could be created again.
fn as_written(live: &Live) -> Value {
    let mut object = without_held_addresses(live.value.clone(), &live.value);
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|field, _| !SERVER_METADATA.contains(&field.as_str()));
    }
    object
}
