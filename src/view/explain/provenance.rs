//! An explanation in the shape in which it is published.

use std::ops::Deref;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::engine::{Edit, Explanation, Field};
use crate::k8s::ObjectId;

#[derive(Serialize)]
pub struct Provenance {
    pub object: ObjectId,
    pub fields: Vec<FieldHistory>,
}

#[derive(Serialize)]
pub struct FieldHistory {
    pub path: String,
    /// `None` if a step removed it.
    pub value: Option<JsonText>,
    /// Oldest first.
    pub steps: Vec<FieldEdit>,
}

#[derive(Serialize)]
pub struct FieldEdit {
    /// The source, overlay or pass, and what it did.
    pub step: String,
    pub place: Option<String>,
    /// The text of that line.
    pub line: Option<String>,
    pub before: Option<JsonText>,
    pub after: Option<JsonText>,
    pub values: Vec<ValueRead>,
}

/// One of the release's values that went into a step.
#[derive(Serialize)]
pub struct ValueRead {
    pub path: String,
    pub value: JsonText,
    pub place: String,
    /// Otherwise it was recognised only by its content.
    pub certain: bool,
}

/// A value as the engine spelled it. It serializes as that value, not as a string.
pub struct JsonText(String);

impl Deref for JsonText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Serialize for JsonText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.parse::<Value>().ok().serialize(serializer)
    }
}

impl From<Explanation> for Provenance {
    fn from(Explanation { object, fields }: Explanation) -> Self {
        Self { object, fields: fields.into_iter().map(FieldHistory::from).collect() }
    }
}

impl From<Field> for FieldHistory {
    fn from(Field { path, value, steps }: Field) -> Self {
        Self { path, value: value.map(JsonText), steps: steps.into_iter().map(FieldEdit::from).collect() }
    }
}

impl From<Edit> for FieldEdit {
    fn from(Edit { step, place, line, before, after, values }: Edit) -> Self {
        let values = values.into_iter().map(|used| ValueRead {
            path: used.path,
            value: JsonText(used.value),
            place: used.place,
            certain: used.is_certain,
        });
        Self { step, place, line, before: before.map(JsonText), after: after.map(JsonText), values: values.collect() }
    }
}
