//! Runs generators, each of which gives a list of parameters.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::SelectorExt;
use serde_json::{Value, json};

use super::git;
use super::parameters::{check_count, flattened, in_style, maps_in, selector};
use crate::convert::Tree;
use crate::convert::argo::nodes::{self, normalized, to_json};
use crate::convert::argo::secrets::{self, Secret};
use crate::convert::argo::template::{Templates, merge};
use crate::yaml::{Diagnostic, Node, Result};

/// Argo CD lets a matrix or a merge hold another, but no third.
const MAX_NESTING: usize = 2;

pub struct Generators<'a> {
    pub tree: &'a dyn Tree,
    pub templates: &'a Templates,
    /// The kinds of those that have run.
    pub used: BTreeSet<String>,
}

/// A generator's kind, and its settings.
pub fn kind_of(generator: &Node) -> Result<(&str, &Node)> {
    let entries = generator.entries().filter_map(|(key, settings)| Some((key.as_str()?, settings)));
    match entries.filter(|(key, settings)| *key != "selector" && !settings.is_null()).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        _ => Err(Diagnostic::error("each entry of `generators` must have one generator").at(&generator.origin)),
    }
}

fn items<'a>(node: &'a Node, field: &str) -> &'a [Node] {
    node.get(field).map_or(&[], |list| list.items())
}

impl Generators<'_> {
    pub fn run(&mut self, generator: &Node, depth: usize) -> Result<Vec<Value>> {
        let (kind, settings) = kind_of(generator)?;
        self.used.insert(kind.to_owned());
        let found = match kind {
            "list" => self.list(settings),
            "clusters" => self.clusters(settings),
            "git" => git::generate(settings, self.tree, self.templates.are_go)
                .and_then(|found| self.with_values(found, settings)),
            "matrix" | "merge" if depth == MAX_NESTING => Err(Diagnostic::error("generators are nested too deeply")),
            "matrix" => self.matrix(settings, depth + 1),
            "merge" => self.merge(settings, depth + 1),
            _ => Err(Diagnostic::error(format!("the {kind} generator is not supported"))
                .help("trel runs the generators list, git, clusters, matrix and merge")),
        };
        let mut found = found.map_err(|error| error.at(&settings.origin))?;
        check_count(found.len())?;
        found.iter().try_for_each(|parameters| self.templates.admit(parameters))?;
        let selector = selector(generator)?;
        if !selector.selects_all() {
            found.retain(|parameters| selector.matches(&flattened(parameters)));
        }
        Ok(found)
    }

    fn list(&self, list: &Node) -> Result<Vec<Value>> {
        let mut found = Vec::new();
        let written = nodes::parse("elementsYaml", list.str_at(&["elementsYaml"]).unwrap_or_default())?;
        for elements in list.get("elements").into_iter().chain([&written]).filter(|node| !node.is_null()) {
            found.extend(maps_in(elements)?.into_iter().map(|element| in_style(element, self.templates.are_go)));
        }
        Ok(found)
    }

    fn clusters(&self, settings: &Node) -> Result<Vec<Value>> {
        let selector = selector(settings)?;
        let mut by_name = BTreeMap::new();
        for secret in secrets::of_type(self.tree, "cluster") {
            let cluster = cluster(&secret);
            if selector.matches(&flattened(&cluster["metadata"]["labels"])) {
                by_name.insert(secret.get("name").to_owned(), cluster);
            }
        }
        let mut found: Vec<_> = by_name.into_values().collect();
        // Without a Secret, the local cluster has no labels to select.
        let has_local = found.iter().any(|cluster| cluster["server"].as_str().is_some_and(secrets::is_local));
        if selector.selects_all() && !has_local {
            let name = secrets::LOCAL_NAME;
            found.push(json!({"name": name, "nameNormalized": name, "server": secrets::LOCAL_SERVER, "project": ""}));
        }
        let found = found.into_iter().map(|cluster| in_style(cluster, self.templates.are_go)).collect();
        let found = self.with_values(found, settings)?;
        let is_flat = settings.get("flatList").is_some_and(|flag| flag.as_bool() == Some(true));
        Ok(if is_flat { vec![json!({"clusters": found})] } else { found })
    }

    /// A generator's `values` are templates over its other parameters.
    fn with_values(&self, mut found: Vec<Value>, settings: &Node) -> Result<Vec<Value>> {
        let Some(values) = settings.get("values").filter(|values| !values.is_blank()) else { return Ok(found) };
        for parameters in &mut found {
            let filled = json!({"values": to_json(&self.templates.tree(values, parameters)?)});
            if let (Some(own), Value::Object(more)) =
                (parameters.as_object_mut(), in_style(filled, self.templates.are_go))
            {
                own.extend(more);
            }
        }
        Ok(found)
    }

    fn matrix(&mut self, matrix: &Node, depth: usize) -> Result<Vec<Value>> {
        let [first, second] = items(matrix, "generators") else {
            return Err(Diagnostic::error("a matrix must have two generators"));
        };
        let mut found = Vec::new();
        // Most often the second reads nothing of the first, and one run of it is enough.
        let mut last: Option<(Node, Vec<Value>)> = None;
        for outer in self.run(first, depth)? {
            let filled = self.filled(second, &outer)?;
            let inner = match last.take() {
                Some((before, inner)) if before == filled => inner,
                _ => self.run(&filled, depth)?,
            };
            check_count(found.len() + inner.len())?;
            for parameters in &inner {
                found.push(self.combined(&outer, parameters.clone())?);
            }
            last = Some((filled, inner));
        }
        Ok(found)
    }

    /// A generator with the parameters of the one before it filled in.
    fn filled(&self, generator: &Node, parameters: &Value) -> Result<Node> {
        let (kind, settings) = kind_of(generator)?;
        let mut settings = settings.clone();
        settings.remove("template");
        let values = settings.remove("values");
        let inner = settings.remove("generators");
        let mut settings = self.templates.tree(&settings, parameters)?;
        if let Some(mut values) = values {
            // Those that read the generator's own parameters have to wait for them.
            for value in values.as_map_mut().into_iter().flat_map(|map| map.values_mut()) {
                if let Some(text) = value.as_str().and_then(|text| self.templates.complete_text(text, parameters)) {
                    value.value = text.into();
                }
            }
            *settings.entry("values", &generator.origin) = values.clone();
        }
        if let Some(inner) = inner {
            let filled = inner.items().iter().map(|one| self.filled(one, parameters)).collect::<Result<Vec<_>>>()?;
            settings.entry("generators", &inner.origin).value = filled.into();
        }
        let mut filled = generator.clone();
        *filled.entry(kind, &generator.origin) = settings;
        Ok(filled)
    }

    /// With Go templates the first generator wins. Without, the two must agree.
    fn combined(&self, outer: &Value, mut inner: Value) -> Result<Value> {
        let mut entries = outer.as_object().into_iter().flatten();
        if !self.templates.are_go
            && let Some((key, _)) = entries.find(|(key, value)| inner.get(key).is_some_and(|other| other != *value))
        {
            return Err(Diagnostic::error(format!("the generators of a matrix give `{key}` different values"))
                .help("for two git generators, set `pathParamPrefix`"));
        }
        merge(&mut inner, outer);
        self.templates.admit(&inner)?;
        Ok(inner)
    }

    /// The first generator says which Applications there are. Later ones only change them.
    fn merge(&mut self, settings: &Node, depth: usize) -> Result<Vec<Value>> {
        let keys: Vec<_> = items(settings, "mergeKeys").iter().map(|key| key.to_string()).collect();
        let ([first, others @ ..], [_, ..]) = (items(settings, "generators"), &keys[..]) else {
            return Err(Diagnostic::error("a merge must have generators and mergeKeys"));
        };
        let mut base = by_key(self.run(first, depth)?, &keys)?;
        for generator in others {
            for (key, parameters) in by_key(self.run(generator, depth)?, &keys)? {
                if let Some(own) = base.get_mut(&key) {
                    merge(own, &parameters);
                }
            }
        }
        Ok(base.into_values().collect())
    }
}

fn by_key(all: Vec<Value>, keys: &[String]) -> Result<BTreeMap<String, Value>> {
    let mut found = BTreeMap::new();
    for parameters in all {
        let key = keys.iter().map(|key| parameters[key].to_string()).collect::<Vec<_>>().join(", ");
        if found.insert(key.clone(), parameters).is_some() {
            return Err(Diagnostic::error(format!("a generator of a merge gives the mergeKeys {key} twice")));
        }
    }
    Ok(found)
}

fn cluster(secret: &Secret) -> Value {
    let mut metadata = json!({});
    for field in ["labels", "annotations"] {
        if let Some(map) = secret.document.at(&["metadata", field]).filter(|map| !map.is_blank()) {
            metadata[field] = to_json(map);
        }
    }
    json!({
        "name": secret.get("name"),
        "nameNormalized": normalized(secret.get("name")),
        "server": secret.get("server"),
        "project": secret.get("project"),
        "metadata": metadata,
    })
}
