//! Reads a release or a set from a document, refusing what the API server would refuse.

use std::collections::HashMap;
use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::CustomResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::check::check;
use super::{DNS_LABEL, DNS_SUBDOMAIN, TemplateRelease, TemplateReleaseSet};
use crate::engine::spec::Policy;
use crate::yaml::{Diagnostic, Json, Node, Path, Result};

/// A CEL rule about fields that exclude each other: a path, its fields, and how few and how many may be set.
type Choice = (&'static str, &'static [&'static str], usize, usize);

const CHOICES: &[Choice] = &[
    ("spec.sources[]", &["git", "oci", "http", "chart", "flux", "configMap", "secret", "inline"], 1, 8),
    ("spec.sources[]", &["git", "oci", "http", "chart", "flux", "configMap", "secret"], 0, 1),
    ("spec.sources[].git", &["branch", "tag", "semver", "commit", "ref"], 0, 1),
    ("spec.sources[].oci", &["tag", "semver", "digest"], 0, 1),
    ("spec.sources[].valuesFrom[]", &["configMap", "secret", "file"], 1, 1),
    ("spec.valuesFrom[]", &["configMap", "secret", "file"], 1, 1),
    ("spec.sources[].valuesFrom[]", &["toPath", "helmSet"], 0, 1),
    ("spec.valuesFrom[]", &["toPath", "helmSet"], 0, 1),
    ("spec.overlays[].substitute.from[]", &["configMap", "secret"], 1, 1),
    ("spec.substituteValues.from[]", &["configMap", "secret"], 1, 1),
    ("spec.health.rules[]", &["starlark", "cel"], 1, 1),
    ("spec.notify[]", &["secretName", "address"], 1, 2),
];
const SET_CHOICES: &[Choice] = &[
    ("spec.namespaceValues[].valuesFrom[]", &["configMap", "secret", "file"], 1, 1),
    ("spec.namespaceValues[].valuesFrom[]", &["toPath", "helmSet"], 0, 1),
    ("spec.clusterValues[].valuesFrom[]", &["configMap", "secret", "file"], 1, 1),
    ("spec.clusterValues[].valuesFrom[]", &["toPath", "helmSet"], 0, 1),
    ("spec", &["namespaceSelector", "clusterSelector"], 1, 2),
    ("spec.notify[]", &["secretName", "address"], 1, 2),
];
/// Fields of a set's spec, each with the selector that it needs.
const SELECTED_BY: &[(&str, &str)] = &[
    ("clusterValues", "clusterSelector"),
    ("namespaceValues", "namespaceSelector"),
    ("overrides", "namespaceSelector"),
];

impl TemplateRelease {
    pub fn from_document(document: &Node) -> Result<Self> {
        static SCHEMA: LazyLock<Value> = LazyLock::new(schema::<TemplateRelease>);
        check_resource(document, &SCHEMA)?;
        check_choices(document, CHOICES)?;
        check_names(document)?;
        if let Some(cluster) = document.at(&["spec", "cluster"]).filter(|node| !node.is_null())
            && cluster.get("secretName").is_none()
        {
            return Err(Diagnostic::error("`spec.cluster` needs the field `secretName`").at(&cluster.origin));
        }
        from_document(document)
    }
}

impl TemplateReleaseSet {
    pub fn from_document(document: &Node) -> Result<Self> {
        static SCHEMA: LazyLock<Value> = LazyLock::new(schema::<TemplateReleaseSet>);
        check_resource(document, &SCHEMA)?;
        check_choices(document, SET_CHOICES)?;
        let field = |name: &str| document.at(&["spec", name]).filter(|node| !node.is_null());
        for (name, selector) in SELECTED_BY {
            if let Some(node) = field(name).filter(|_| field(selector).is_none()) {
                return Err(Diagnostic::error(format!("`spec.{name}` needs `spec.{selector}`")).at(&node.origin));
            }
        }
        if let Some(template) = document.at(&["spec", "template"]) {
            check_choices(template, CHOICES)?;
            check_names(template)?;
            let is_fleet = field("clusterSelector").is_some();
            let filled_in =
                if field("namespaceSelector").is_none() { &["pin"][..] } else { &["targetNamespace", "pin"] };
            if let Some(cluster) = template.at(&["spec", "cluster"]).filter(|node| !node.is_null())
                && (!is_fleet || cluster.get("secretName").is_some())
            {
                return Err(Diagnostic::error("a set's clusters come from its clusterSelector").at(&cluster.origin));
            }
            let own = filled_in.iter().filter_map(|field| template.at(&["spec", field]));
            let error = || Diagnostic::error("the set fills in spec.targetNamespace and spec.pin");
            Diagnostic::all(own.filter(|node| !node.is_null()).map(|node| error().at(&node.origin)))?;
        }
        from_document(document)
    }
}

/// Reads a flag that names a namespace.
pub fn parse_namespace(text: &str) -> Result<String, &'static str> {
    let is_valid = text.len() <= 63 && regex::Regex::new(DNS_LABEL).is_ok_and(|label| label.is_match(text));
    let rule = "a namespace has up to 63 lower-case letters, digits and inner dashes";
    is_valid.then(|| text.to_owned()).ok_or(rule)
}

/// Reads a flag that names a namespace, the Secret of a cluster, or both with a slash between them.
pub fn parse_member(text: &str) -> Result<String, &'static str> {
    let mut name = text;
    if let Some((cluster, namespace)) = text.split_once('/') {
        parse_namespace(namespace)?;
        name = cluster;
    }
    let is_valid = name.len() <= 253 && regex::Regex::new(DNS_SUBDOMAIN).is_ok_and(|rule| rule.is_match(name));
    is_valid.then(|| text.to_owned()).ok_or("a name has lower-case letters, digits, and inner dashes and dots")
}

fn schema<K: CustomResourceExt>() -> Value {
    let crd = json!(K::crd());
    let mut metadata = schemars::schema_for!(ObjectMeta).to_value();
    metadata["properties"]["name"] = json!({"type": "string", "pattern": DNS_SUBDOMAIN, "maxLength": 253});
    metadata["properties"]["namespace"] =
        json!({"type": "string", "pattern": format!("^$|{DNS_LABEL}"), "maxLength": 63});
    json!({
        "required": ["apiVersion", "metadata", "spec"],
        "properties": {
            "apiVersion": {"type": "string", "enum": [K::api_resource().api_version]},
            "kind": {},
            "metadata": {"type": "object", "required": ["name"], "properties": metadata["properties"]},
            "spec": crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
            "status": {},
        },
    })
}

fn check_resource(document: &Node, schema: &Value) -> Result<()> {
    let mut errors = Vec::new();
    check(document, schema, "", &mut errors);
    Diagnostic::all(errors)
}

fn check_choices(document: &Node, choices: &[Choice]) -> Result<()> {
    let mut errors = Vec::new();
    for (path, fields, least, most) in choices {
        for node in path.parse::<Path>()?.select(document).into_iter().filter(|node| !node.is_null()) {
            let set = fields.iter().filter(|field| node.get(field).is_some_and(|value| !value.is_null())).count();
            if set < *least || set > *most {
                let how_many = if set < *least { "one" } else { "only one" };
                errors.push(Diagnostic::error(format!("set {how_many} of {}", fields.join(", "))).at(&node.origin));
            }
        }
    }
    Diagnostic::all(errors)
}

fn check_names(release: &Node) -> Result<()> {
    let mut by_name = HashMap::new();
    let mut errors = Vec::new();
    for name in "spec.sources[].name".parse::<Path>()?.select(release) {
        if let Some(first) = by_name.insert(name.as_str(), name) {
            let error = Diagnostic::error(format!("two sources are named `{}`", name.value));
            errors.push(error.at(&name.origin).related(&first.origin, "first named here"));
        }
    }
    Diagnostic::all(errors)
}

/// Reads a file that holds a list like `spec.policies`.
pub fn read_policies(path: &std::path::Path) -> Result<Vec<Policy>> {
    read_list(path, "policies")
}

/// The same for `spec.notify`.
pub fn read_receivers(path: &std::path::Path) -> Result<Vec<super::notify::Receiver>> {
    read_list(path, "notify")
}

fn read_list<T: DeserializeOwned>(path: &std::path::Path, field: &str) -> Result<Vec<T>> {
    let name = path.display().to_string();
    let bytes = std::fs::read(path).map_err(|error| Diagnostic::error(format!("cannot read `{name}`: {error}")))?;
    let crd = serde_json::to_value(TemplateRelease::crd()).unwrap_or_default();
    let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let mut items = Vec::new();
    let mut errors = Vec::new();
    for document in crate::yaml::read(&crate::yaml::SourceFile::decode(&name, &bytes)?.into())? {
        check(&document, &spec["properties"][field], field, &mut errors);
        Diagnostic::all(std::mem::take(&mut errors))?;
        items.extend(document.items().iter().map(from_document).collect::<Result<Vec<_>>>()?);
    }
    Ok(items)
}

/// A typed object from a document. The error does not quote the document, which may be a Secret.
pub fn from_document<T: DeserializeOwned>(document: &Node) -> Result<T> {
    let mut document = document.clone();
    drop_nulls(&mut document);
    // kustomize breaks base64 into lines, which the API server takes.
    let field = if document.str_at(&["kind"]) == Some("Secret") { "data" } else { "binaryData" };
    for entry in
        document.get_mut(field).and_then(|data| data.as_map_mut()).into_iter().flat_map(|data| data.values_mut())
    {
        if let Some(text) = entry.as_str() {
            entry.value = text.replace(['\r', '\n'], "").into();
        }
    }
    serde_json::from_str(&Json::default().write(&document)?).map_err(|_| {
        let kind = document.str_at(&["kind"]).unwrap_or("object");
        Diagnostic::error(format!("this is not a valid {kind}: a field has the wrong type or encoding"))
            .at(&document.origin)
            .help("quote text that looks like a number or a boolean, and give a Secret's `data` in base64")
    })
}

/// The API server drops null fields, except among values, whose shape it does not know.
fn drop_nulls(node: &mut Node) {
    node.as_seq_mut().into_iter().flatten().for_each(drop_nulls);
    if let Some(map) = node.as_map_mut() {
        map.retain(|_, value| !value.is_null());
        map.iter_mut().filter(|(key, _)| key.as_str() != Some("values")).for_each(|(_, value)| drop_nulls(value));
    }
}
