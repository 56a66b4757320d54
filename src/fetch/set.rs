//! Resolves the release of one of a set's namespaces: the template, and over its values those of the namespace.

use k8s_openapi::api::core::v1::ConfigMap;

use super::objects::{Reader, config_map_data};
use super::release::{in_order, own_values};
use super::{Error, Fetcher, Objects, Pins, Resolved, resolve_pinned};
use crate::api::set::{Blueprint, Labels, Place};
use crate::engine::{Key, Values};
use crate::yaml::{Diagnostic, Result};

/// One namespace or cluster of one set.
pub struct Tenant<'a> {
    pub blueprint: &'a Blueprint,
    pub set_namespace: &'a str,
    pub set_name: &'a str,
    pub place: &'a Place,
    /// `None` takes every selected value, which reads all that any member could need.
    pub labels: Option<&'a Labels>,
    /// The ConfigMap that `spec.overrides` names, if the namespace has it.
    pub overrides: Option<ConfigMap>,
}

pub async fn resolve_member(
    tenant: Tenant<'_>,
    objects: &impl Objects,
    fetcher: &Fetcher,
    key: &Key,
    pins: &Pins,
) -> Result<Resolved, Error> {
    let mut release = tenant.blueprint.release(tenant.set_namespace, tenant.set_name, tenant.place);
    // Templates and charts name objects after the release, which should be the same in every namespace.
    release.metadata.name = Some(tenant.set_name.to_owned());
    let mut resolved = resolve_pinned(&release, objects, fetcher, key, pins).await?;

    let reader = Reader { objects, namespace: tenant.set_namespace, is_personal: fetcher.is_personal() };
    let layers = layers(tenant, &reader).await.map_err(Error::Values)?;
    let encoded = postcard::to_stdvec(&(resolved.digest, &layers));
    let encoded =
        encoded.map_err(|error| Error::Values(Diagnostic::error(format!("cannot hash the values: {error}"))))?;
    resolved.digest = key.digest([encoded]);
    resolved.is_sensitive |= layers.iter().any(|layer| layer.is_secret);
    resolved.input.values.extend(layers);
    Ok(resolved)
}

async fn layers(tenant: Tenant<'_>, reader: &Reader<'_, impl Objects>) -> Result<Vec<Values>> {
    let mut layers = Vec::new();
    for (owner, entry) in tenant.blueprint.selected_values(tenant.labels) {
        let mut read = Vec::new();
        for from in &entry.values_from {
            read.extend(reader.values(from).await?);
        }
        layers.extend(in_order(read, own_values(&owner, entry.values.as_ref())));
    }
    let Some(overrides) = &tenant.blueprint.overrides else { return Ok(layers) };
    let name = &overrides.config_map.name;
    let key = overrides.config_map.key();
    let Some(mut data) = tenant.overrides.map(config_map_data).filter(|data| !data.is_empty()) else {
        return Ok(layers);
    };
    let name = format!("ConfigMap {}/{name}", tenant.place.namespace().unwrap_or_default());
    let bytes = data
        .remove(key)
        .ok_or_else(|| Diagnostic::error(format!("{name} has no key `{key}`")).suggest(key, data.keys()))?;
    // A tenant wrote it, so it is parsed and checked only in the worker.
    let only = Some(overrides.paths.clone());
    layers.push(Values { name: format!("{name}, key {key}"), bytes, only, ..Values::default() });
    Ok(layers)
}
