//! What a release's objects are and would become, for a person who has no access to its stored state.

use serde_json::Value;

use super::applier::{Action, Applier};
use super::check::Checked;
use super::defaults::is_default;
use super::fields::{FieldSet, item_segment, locate, picks};
use super::manifest::Manifest;
use super::marks::MANAGED_LABEL;
use super::ownership::Ownership;
use super::preview::{child_mut, remove_child};
use super::refusal::{Cause, Refusal};
use crate::api::ReleaseName;
use crate::connection::{Error, Live, Scoped};
use crate::k8s::{ObjectId, Quantity, Scope, split_api_version};

/// Fields of built-in kinds that the server leaves out when they are false, zero or empty, and that charts spell out.
const OMITTED_IF_ZERO: [&str; 12] = [
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "initialDelaySeconds",
    "minReadySeconds",
    "priorityClassName",
    "publishNotReadyAddresses",
    "readOnly",
    "stdin",
    "subPath",
    "tty",
    "value",
];

pub struct Forecast {
    pub action: Action,
    pub after: Value,
    /// Why the API server could not be asked, so that `after` lacks its defaults and its webhooks' changes.
    pub guessed_because: Option<String>,
}

/// The objects of a kind that a release has applied, in these namespaces or, without any, in all.
pub async fn applied_by(
    client: &Scoped,
    release: &ReleaseName,
    api_version: &str,
    kind: &str,
    namespaces: &[String],
) -> Result<Vec<(ObjectId, Live)>, Error> {
    let resource = client.resource(api_version, kind).await?;
    let mut found = Vec::new();
    for namespace in namespaces.iter().map(|name| Some(name.as_str())).chain(namespaces.is_empty().then_some(None)) {
        found.extend(client.list_all::<Live>(&resource, namespace, MANAGED_LABEL).await?);
    }
    found.retain(|live| Ownership::new(live, release).has_applied());
    let identified = found.into_iter().map(|mut live| {
        // The items of a list of a built-in kind lack these.
        (live.value["apiVersion"], live.value["kind"]) = (api_version.into(), kind.into());
        let [namespace, name] = [&live.meta.namespace, &live.meta.name].map(|text| text.as_deref().unwrap_or_default());
        (ObjectId::new(split_api_version(api_version).0, kind, namespace, name), live)
    });
    Ok(identified.collect())
}

impl Applier {
    pub fn has_applied(&self, live: &Live) -> bool {
        Ownership::new(live, &self.release).has_applied()
    }

    /// `live` is the object as it is now. It changes nothing.
    pub async fn forecast(&self, manifest: &Manifest, live: Option<&Live>) -> Result<Forecast, Refusal> {
        let (action, guessed_because) = match self.check(manifest, live.is_none()).await {
            Ok(Checked { action, preview: Some(preview), .. }) => {
                return Ok(Forecast { action, after: preview.value, guessed_because: None });
            }
            Ok(checked) => (checked.action, None),
            // The release may be about to make the namespace or the kind, and the user may be allowed only to read.
            Err(refusal) if matches!(refusal.cause, Cause::Missing | Cause::UnknownKind | Cause::Forbidden) => {
                (if live.is_some() { Action::Update } else { Action::Create }, Some(refusal.message))
            }
            Err(refusal) => return Err(refusal),
        };
        let Some(live) = live else { return Ok(Forecast { action, after: manifest.value(), guessed_because }) };
        if manifest.is_created_once() || manifest.must_only_exist() {
            return Ok(Forecast { action, after: live.value.clone(), guessed_because: None });
        }
        let mut desired = self.desired(manifest, live).await?;
        let ownership = Ownership::new(live, &self.release);
        let is_built_in = Scope::of_built_in(&manifest.id.group, &manifest.id.kind).is_some();
        if is_built_in {
            default_protocols(&mut desired.body);
            respell_quantities(&mut desired.body, &live.value, false);
        }
        let mut leaving = ownership.own_fields();
        leaving.add(&self.in_the_way(&manifest.id, &desired, live));
        let mut after = live.value.clone();
        let all = ownership.all_fields();
        remove(&mut after, &desired.body, &leaving, &all.minus(&leaving), is_built_in);
        lay_over(&mut after, &desired.body, Some(&all));
        if let Some(spec) = after.get_mut("spec").filter(|_| is_built_in) {
            omit_zeros(spec, &live.value["spec"]);
        }
        if guessed_because.is_some() || matches!(action, Action::Replace | Action::Yield) {
            return Ok(Forecast { action, after, guessed_because });
        }
        Ok(match self.preview(manifest, live, &after).await {
            Ok(after) => Forecast { action, after, guessed_because: None },
            Err(error) => Forecast { action, after, guessed_because: Some(error.to_string()) },
        })
    }
}

/// Drops what the server would not store, where the live object lacks it too.
fn omit_zeros(value: &mut Value, live: &Value) {
    match value {
        Value::Object(fields) => fields.retain(|key, field| {
            omit_zeros(field, &live[key]);
            let is_zero = *field == false || *field == 0 || *field == "";
            let is_omitted =
                field.as_array().is_some_and(Vec::is_empty) || (is_zero && OMITTED_IF_ZERO.contains(&&**key));
            !is_omitted || !live[key].is_null()
        }),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(at, item)| omit_zeros(item, &live[at])),
        _ => {}
    }
}

/// The protocol is part of what tells one port from another.
fn default_protocols(value: &mut Value) {
    let ports = value.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
    for port in ports.filter_map(Value::as_object_mut) {
        port.entry("protocol").or_insert("TCP".into());
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(default_protocols),
        Value::Array(items) => items.iter_mut().for_each(default_protocols),
        _ => {}
    }
}

/// The server writes `0.5` as `500m`.
fn respell_quantities(value: &mut Value, live: &Value, is_amount: bool) {
    let amount =
        |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse::<Quantity>().ok();
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| {
            respell_quantities(
                field,
                &live[key],
                is_amount || ["resources", "hard", "limits", "sizeLimit"].contains(&&**key),
            )
        }),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, item)| respell_quantities(item, &live[at], is_amount))
        }
        _ if is_amount && amount(live).is_some() && amount(live) == amount(value) => value.clone_from(live),
        _ => {}
    }
}

/// Removes the `leaving` fields, unless one differs from the desired one only in what look like the server's defaults.
fn remove(value: &mut Value, desired: &Value, leaving: &FieldSet, staying: &FieldSet, is_built_in: bool) {
    let nothing = FieldSet::default();
    for (key, inner) in leaving.children() {
        let wanted = locate(desired, key).map_or(&Value::Null, |(_, wanted)| wanted);
        let staying = staying.child(key).unwrap_or(&nothing);
        // Helm 3 and kubectl own the defaults that came with their writes.
        if is_built_in && wanted.is_null() && key.strip_prefix("f:").is_some_and(|field| is_default(value, field)) {
            continue;
        }
        let Some(child) = child_mut(value, key) else { continue };
        if inner.children().next().is_some() && (!wanted.is_null() || !staying.is_empty()) {
            remove(child, wanted, inner, staying, is_built_in);
        // A selector has no defaults, so a label that it lacks is a change.
        } else if staying.is_empty() && child != wanted && (key.ends_with("elector") || !has_all_of(child, wanted)) {
            remove_child(value, key);
        }
    }
}

fn has_all_of(live: &Value, desired: &Value) -> bool {
    match (live, desired) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, field)| has_all_of(&live[key], field)),
        (Value::Array(live), Value::Array(desired)) => {
            live.len() == desired.len() && live.iter().zip(desired).all(|(live, desired)| has_all_of(live, desired))
        }
        _ => live == desired,
    }
}

/// Merges as an apply does, as far as that can be known without the kind's schema. `managed` are the fields of `base`.
fn lay_over(base: &mut Value, over: &Value, managed: Option<&FieldSet>) {
    match (base, over) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(over)) => {
            for (key, field) in over.iter().filter(|(_, field)| !field.is_null()) {
                let managed = managed.and_then(|managed| managed.child(&format!("f:{key}")));
                lay_over(base.entry(key).or_insert(Value::Null), field, managed);
            }
        }
        (Value::Array(base), Value::Array(over)) if over.iter().all(Value::is_object) => {
            for (index, item) in over.iter().enumerate() {
                match counterpart(base, index, item, managed) {
                    Some((found, managed)) => lay_over(&mut base[found], item, managed),
                    None => base.insert(index.min(base.len()), item.clone()),
                }
            }
        }
        (base, over) => *base = over.clone(),
    }
}

/// The live item that a desired one is merged into, and its fields. Two mounts can have one name, so the keys that
/// `managedFields` gives the list come first.
fn counterpart<'a>(
    live: &[Value],
    index: usize,
    item: &Value,
    managed: Option<&'a FieldSet>,
) -> Option<(usize, Option<&'a FieldSet>)> {
    let keyed = managed.into_iter().flat_map(FieldSet::children);
    let keyed: Vec<(Value, _)> =
        keyed.filter_map(|(key, fields)| Some((key.strip_prefix("k:")?.parse().ok()?, fields))).collect();
    if !keyed.is_empty() {
        let (keys, fields) = keyed.iter().find(|(keys, _)| has_all_of(item, keys))?;
        return Some((live.iter().position(|own| has_all_of(own, keys))?, Some(*fields)));
    }
    let segment = item_segment(index, item);
    let is_it = |at: &usize| live.get(*at).is_some_and(|own| picks(&segment, *at, own));
    std::iter::once(index).chain(0..live.len()).find(is_it).map(|found| (found, None))
}
