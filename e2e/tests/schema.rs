//! The table of built-in fields is what the API server publishes. `TREL_BLESS=1` writes it again.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;

use crate::support::*;

const TABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/k8s/schema.txt");

/// `core.v1.Pod`.
fn short(name: &str) -> String {
    let parts: Vec<_> = name.split('.').collect();
    parts[parts.len().saturating_sub(3)..].join(".")
}

/// Notes in `used` the definitions that it names.
fn type_of<'a>(schema: &'a Value, definitions: &'a Value, used: &mut Vec<&'a str>) -> String {
    if let Some(name) = schema["$ref"].as_str().and_then(|link| link.rsplit('/').next()) {
        return match name.rsplit('.').next().unwrap() {
            "IntOrString" => "integer|string".to_owned(),
            "Quantity" => "number|string".to_owned(),
            _ if definitions[name]["properties"].is_object() => {
                used.push(name);
                short(name)
            }
            _ => type_of(&definitions[name], definitions, used),
        };
    }
    match (schema["type"].as_str(), schema.get("additionalProperties")) {
        (Some("array"), _) => format!("[]{}", type_of(&schema["items"], definitions, used)),
        (Some("object"), Some(values)) => format!("{{}}{}", type_of(values, definitions, used)),
        (Some("object") | None, _) => "any".to_owned(),
        (Some(scalar), _) => scalar.to_owned(),
    }
}

fn line<'a>(definition: &'a Value, definitions: &'a Value, used: &mut Vec<&'a str>) -> String {
    let mut field = |(name, schema): (&String, &'a Value)| match name.as_str() {
        "status" => "status:any".to_owned(),
        _ => format!("{name}:{}", type_of(schema, definitions, used)),
    };
    definition["properties"].as_object().unwrap().iter().map(&mut field).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_table_of_fields_is_that_of_the_api_server() {
    let published = World::new().request(Method::GET, "/openapi/v2", "application/json", &Value::Null).unwrap();
    let definitions = &published["definitions"];
    let (mut lines, mut used, mut done) = (BTreeMap::new(), Vec::new(), BTreeSet::new());
    for (name, definition) in definitions.as_object().unwrap() {
        let is_built_in =
            ["io.k8s.api.", "io.k8s.apiextensions-", "io.k8s.kube-aggregator."].iter().any(|it| name.starts_with(it));
        let is_object =
            definition["properties"]["metadata"]["$ref"].as_str().is_some_and(|it| it.ends_with("ObjectMeta"));
        let Some(kind) = definition["x-kubernetes-group-version-kind"].get(0).filter(|_| is_built_in && is_object)
        else {
            continue;
        };
        let name = ["group", "version", "kind"].map(|part| kind[part].as_str().unwrap()).join("/");
        lines.insert(name.trim_start_matches('/').to_owned(), line(definition, definitions, &mut used));
    }
    while let Some(name) = used.pop() {
        if done.insert(name) {
            assert_eq!(lines.insert(short(name), line(&definitions[name], definitions, &mut used)), None, "{name}");
        }
    }
    let table: String = lines.iter().map(|(name, fields)| format!("{name} {fields}\n")).collect();
    if std::env::var_os("TREL_BLESS").is_some() {
        std::fs::write(TABLE, &table).unwrap();
    }
    assert!(table.contains("apps/v1/Deployment ") && table == std::fs::read_to_string(TABLE).unwrap());
}
