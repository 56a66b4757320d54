//! What a release's objects are and would become, for a person who has no access to its stored state.

use serde_json::Value;

use super::fields::{item_segment, picks};
use super::ownership::Ownership;
use super::{
    Action, Applier, Cause, Client, Error, Live, MANAGED_LABEL, Manifest, Refusal, ReleaseName, annotation, prune,
};
use crate::k8s::{ObjectId, split_api_version};
use crate::yaml::Segment;

pub struct Forecast {
    pub action: Action,
    pub after: Value,
    /// Why the API server could not be asked, so that `after` lacks its defaults and its webhooks' changes.
    pub guessed_because: Option<String>,
}

impl Client {
    /// The objects of a kind that a release has applied, in these namespaces or, without any, in all.
    pub async fn applied_by(
        &self,
        release: &ReleaseName,
        api_version: &str,
        kind: &str,
        namespaces: &[String],
    ) -> Result<Vec<(ObjectId, Live)>, Error> {
        let (resource, mut found) = (self.resource(api_version, kind).await?, Vec::new());
        for namespace in namespaces.iter().map(|name| Some(name.as_str())).chain(namespaces.is_empty().then_some(None))
        {
            found.extend(self.list_all::<Live>(&resource, namespace, MANAGED_LABEL).await?);
        }
        found.retain(|live| Ownership::new(live, release).has_applied());
        let identified = found.into_iter().map(|mut live| {
            // The items of a list of a built-in kind lack these.
            (live.value["apiVersion"], live.value["kind"]) = (api_version.into(), kind.into());
            let [namespace, name] =
                [&live.meta.namespace, &live.meta.name].map(|text| text.as_deref().unwrap_or_default());
            (ObjectId::new(split_api_version(api_version).0, kind, namespace, name), live)
        });
        Ok(identified.collect())
    }
}

/// Why an object would stay if it left the render.
pub fn reason_to_stay(id: &ObjectId, live: &Live) -> Option<String> {
    let heir = live.annotation(annotation::MOVE_TO).map(|heir| format!("it is moving to the release {heir}"));
    heir.or_else(|| prune::reason_to_keep(id, live))
}

impl Applier {
    /// `live` is the object as it is now. It changes nothing.
    pub async fn forecast(&self, manifest: &Manifest, live: Option<&Live>) -> Result<Forecast, Refusal> {
        let (action, guessed_because) = match self.check(manifest, live.is_none()).await {
            Ok(super::Checked { action, preview: Some(preview) }) => {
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
        let (desired, ownership) = (self.desired(manifest, live).await?, Ownership::new(live, &self.release));
        let mut leaving = ownership.own_fields();
        leaving.add(&ownership.claimable(&desired.spared));
        let mut after = live.value.clone();
        // Backwards, so that removing one item of a list does not move the next.
        for path in leaving.without_shells(&ownership.all_fields()).differing(&live.value, &desired.body).iter().rev() {
            remove(&mut after, &path.0);
        }
        lay_over(&mut after, &desired.body);
        Ok(Forecast { action, after, guessed_because })
    }
}

fn remove(value: &mut Value, path: &[Segment]) {
    match (path, value) {
        ([Segment::Key(key)], Value::Object(fields)) => drop(fields.shift_remove(key)),
        ([Segment::Key(key), rest @ ..], Value::Object(fields)) => {
            fields.get_mut(key).into_iter().for_each(|field| remove(field, rest))
        }
        ([segment, rest @ ..], Value::Array(items)) => {
            match items.iter().enumerate().position(|(index, item)| picks(segment, index, item)) {
                Some(index) if rest.is_empty() => drop(items.remove(index)),
                Some(index) => remove(&mut items[index], rest),
                None => {}
            }
        }
        _ => {}
    }
}

/// Merges as an apply does, as far as that can be known without the kind's schema.
fn lay_over(base: &mut Value, over: &Value) {
    match (base, over) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(over)) => {
            for (key, field) in over.iter().filter(|(_, field)| !field.is_null()) {
                lay_over(base.entry(key).or_insert(Value::Null), field);
            }
        }
        (Value::Array(base), Value::Array(over)) if over.iter().all(Value::is_object) => {
            for (index, item) in over.iter().enumerate() {
                let segment = item_segment(index, item);
                match base.iter().enumerate().position(|(index, own)| picks(&segment, index, own)) {
                    Some(found) => lay_over(&mut base[found], item),
                    None => base.insert(index.min(base.len()), item.clone()),
                }
            }
        }
        (base, over) => *base = over.clone(),
    }
}
