//! An object as the API server returned it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

/// It has no `Debug`, since it may be a Secret.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct Live {
    pub meta: ObjectMeta,
    /// The whole object, less `managedFields`.
    pub value: Value,
}

impl TryFrom<Value> for Live {
    type Error = serde_json::Error;

    fn try_from(mut value: Value) -> Result<Self, Self::Error> {
        let meta = ObjectMeta::deserialize(&value["metadata"])?;
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.shift_remove("managedFields");
        }
        Ok(Self { meta, value })
    }
}

impl Live {
    pub fn uid(&self) -> &str {
        self.meta.uid.as_deref().unwrap_or_default()
    }

    /// The resourceVersion. The result of a dry run that would create the object has none.
    pub fn version(&self) -> &str {
        self.meta.resource_version.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.meta.annotations.as_ref()?.get(name).map(String::as_str)
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }
}
