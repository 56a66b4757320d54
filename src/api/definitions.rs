//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_yaml::{Error, Value};

use super::{TemplateRelease, TemplateReleaseSet};

/// A set's name is the value of a label on its releases.
const SET_NAME_RULE: &str =
    "[{rule: 'size(self.metadata.name) <= 63', message: the name must have at most 63 characters}]";

/// Each definition as YAML, after the plural of its kind.
pub fn definitions() -> Result<Vec<(String, String)>, Error> {
    let describe = |(definition, rules): (_, Option<&str>)| {
        // By way of text, since serde_json hands its numbers to other serializers as maps.
        let mut definition: Value = serde_yaml::from_str(&serde_json::json!(definition).to_string())?;
        let schema = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        // Without a status, kstatus would take an object that the operator has not seen yet for ready.
        schema["properties"]["status"]["default"]["observedGeneration"] = (-1).into();
        if let Some(rules) = rules {
            schema["x-kubernetes-validations"] = serde_yaml::from_str(rules)?;
        }
        tidy(&mut definition);
        let plural = definition["spec"]["names"]["plural"].as_str().unwrap_or_default().to_owned();
        Ok((plural, serde_yaml::to_string(&definition)?))
    };
    [(TemplateRelease::crd(), None), (TemplateReleaseSet::crd(), Some(SET_NAME_RULE))]
        .into_iter()
        .map(describe)
        .collect()
}

/// Has the API server drop null fields, as it does for built-in kinds, and lets `kubectl explain` wrap the text.
fn tidy(schema: &mut Value) {
    schema.as_sequence_mut().into_iter().flatten().for_each(tidy);
    let Some(fields) = schema.as_mapping_mut() else { return };
    fields.shift_remove("nullable");
    for (key, value) in fields {
        match (key.as_str(), value) {
            (Some("description"), Value::String(text)) => *text = text.replace('\n', " "),
            (Some("enum"), Value::Sequence(choices)) => choices.retain(|choice| !choice.is_null()),
            (_, value) => tidy(value),
        }
    }
}
