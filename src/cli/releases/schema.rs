//! `trel schema`: the JSON Schemas that editors check a file against.

use std::process::ExitCode;

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::output;
use crate::api::{TemplateRelease, TemplateReleaseSet};
use crate::yaml::Result;

/// Print a resource's JSON Schema, for an editor
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel schema release > templaterelease.json

Then begin a release's file with:
  # yaml-language-server: $schema=templaterelease.json")]
pub struct Args {
    /// TemplateRelease or TemplateReleaseSet
    resource: Resource,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Resource {
    Release,
    Set,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let definition = json!(match args.resource {
        Resource::Release => TemplateRelease::crd(),
        Resource::Set => TemplateReleaseSet::crd(),
    });
    let (spec, version) = (&definition["spec"], &definition["spec"]["versions"][0]);
    let own = &version["schema"]["openAPIV3Schema"];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut properties = json!({"spec": own["properties"]["spec"]});
    for_editors(&mut properties["spec"]);
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": spec["names"]["kind"],
        "description": own["description"],
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "additionalProperties": false,
        "properties": {
            "apiVersion": {"const": format!("{}/{}", text(&spec["group"]), text(&version["name"]))},
            "kind": {"const": spec["names"]["kind"]},
            "metadata": {"type": "object"},
            "spec": properties["spec"].take(),
            "status": {"type": "object"},
        },
    });
    output::print(format!("{schema:#}\n")).map(|()| ExitCode::SUCCESS)
}

/// Kubernetes refuses unknown fields by itself, and has words of its own that JSON Schema lacks.
fn for_editors(schema: &mut Value) {
    let Some(words) = schema.as_object_mut() else { return };
    if words.contains_key("x-kubernetes-int-or-string") {
        words.insert("type".to_owned(), json!(["integer", "string"]));
    }
    if words.contains_key("properties") {
        words.insert("additionalProperties".to_owned(), false.into());
    }
    words.retain(|word, _| !word.starts_with("x-kubernetes-") && word != "nullable" && word != "format");
    for (word, value) in words {
        match (word.as_str(), value) {
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(for_editors),
            ("items" | "additionalProperties", inner) => for_editors(inner),
            _ => {}
        }
    }
}
