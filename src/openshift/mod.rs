//! OpenShift Templates: a list of objects with `${NAME}` and `${{NAME}}` in their strings.

mod generate;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use generate::Entropy;

use crate::yaml::{Diagnostic, Map, Node, Origin, Result, Value};

/// The kinds that OpenShift 3 served as `v1`, by the groups that they are in now.
const LEGACY: [(&str, &[&str]); 12] = [
    ("apps", &["DeploymentConfig"]),
    ("authorization", &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "RoleBindingRestriction"]),
    ("build", &["Build", "BuildConfig"]),
    ("image", &["Image", "ImageStream", "ImageStreamImport", "ImageStreamMapping", "ImageStreamTag"]),
    ("network", &["ClusterNetwork", "EgressNetworkPolicy", "HostSubnet", "NetNamespace"]),
    ("oauth", &["OAuthClient"]),
    ("project", &["Project", "ProjectRequest"]),
    ("quota", &["ClusterResourceQuota"]),
    ("route", &["Route"]),
    ("security", &["SecurityContextConstraints"]),
    ("template", &["Template"]),
    ("user", &["Group", "Identity", "User", "UserIdentityMapping"]),
];

pub fn is_template(document: &Node) -> bool {
    document.str_at(&["kind"]) == Some("Template")
        && matches!(document.str_at(&["apiVersion"]), Some("template.openshift.io/v1" | "v1"))
}

/// The names that a template declares.
pub fn parameter_names(template: &Node) -> impl Iterator<Item = &str> {
    template
        .get("parameters")
        .into_iter()
        .flat_map(|list| list.items())
        .filter_map(|parameter| parameter.str_at(&["name"]))
}

/// The parameters that are generated, by name.
pub type Generated = Vec<(String, String)>;

/// The template's objects, with parameters taken from `values`, their defaults, or `entropy`, in that order.
pub fn process(template: &Node, values: &Node, entropy: &Entropy<'_>, generated: &mut Generated) -> Result<Vec<Node>> {
    let mut by_name = HashMap::new();
    let mut problems = Vec::new();
    for parameter in template.get("parameters").into_iter().flat_map(|list| list.items()) {
        let name = parameter
            .str_at(&["name"])
            .ok_or_else(|| Diagnostic::error("a parameter needs a `name`").at(&parameter.origin))?;
        match settle(name, parameter, values, entropy, generated) {
            Ok(value) => drop(by_name.insert(name, value)),
            Err(problem) => problems.push(problem.context(format_args!("parameter {name}")).at(&parameter.origin)),
        }
    }
    Diagnostic::all(problems)?;
    let parameters = Parameters(by_name);
    let objects = template.get("objects").and_then(|objects| objects.as_seq());
    let objects =
        objects.ok_or_else(|| Diagnostic::error("a Template needs a list of `objects`").at(&template.origin))?;
    let labels = parameters.substitute(&template.get("labels").cloned().unwrap_or_default());
    Ok(objects.iter().map(|object| parameters.object(object, &labels)).collect())
}

fn settle(
    name: &str,
    parameter: &Node,
    values: &Node,
    entropy: &Entropy<'_>,
    generated: &mut Generated,
) -> Result<Value> {
    let is_set = |node: &&Node| !node.is_null() && node.as_str() != Some("");
    let given = values.get(name).filter(|node| !node.is_null()).or(parameter.get("value"));
    match (given.filter(is_set), parameter.str_at(&["generate"]).unwrap_or_default()) {
        (Some(value), _) => Ok(value.value.clone()),
        (None, "expression") => {
            let text = generate::expand(name, parameter.str_at(&["from"]).unwrap_or_default(), entropy)?;
            generated.push((name.to_owned(), text.clone()));
            Ok(text.into())
        }
        (None, "") if parameter.get("required").and_then(|required| required.as_bool()) == Some(true) => {
            let error = Diagnostic::error("it is required, and has no value")
                .help(format!("set `{name}` in the release's values"));
            let typo = crate::yaml::did_you_mean(name, values.entries().filter_map(|(key, _)| key.as_str()));
            Err(typo.map_or(error.clone(), |typo| error.help(format!("is the value `{typo}` a misspelling of it?"))))
        }
        (None, "") => Ok("".into()),
        (None, other) => Err(Diagnostic::error(format!("the only generator is `expression`, not `{other}`"))),
    }
}

struct Parameters<'a>(HashMap<&'a str, Value>);

impl Parameters<'_> {
    fn object(&self, written: &Node, labels: &Node) -> Node {
        let mut object = self.substitute(written);
        // As `oc process` does, so that a template exported from one project can be used in another.
        if written.str_at(&["metadata", "namespace"]).is_some_and(|namespace| !namespace.contains("${")) {
            object.get_mut("metadata").and_then(|metadata| metadata.remove("namespace"));
        }
        let group = LEGACY.iter().find(|(_, kinds)| kinds.contains(&object.str_at(&["kind"]).unwrap_or_default()));
        if let Some((group, _)) = group
            && let Some(version) = object.get_mut("apiVersion").filter(|version| version.as_str() == Some("v1"))
        {
            version.value = format!("{group}.openshift.io/v1").into();
        }
        for (key, label) in labels.entries().filter(|_| written.as_map().is_some()) {
            let own = object.entry("metadata", &label.origin).entry("labels", &label.origin);
            own.make_map().insert(key.clone(), label.clone());
        }
        object
    }

    fn substitute(&self, node: &Node) -> Node {
        let value = match &node.value {
            Value::Str(text) => return self.string(text, &node.origin),
            Value::Seq(items) => items.iter().map(|item| self.substitute(item)).collect::<Vec<_>>().into(),
            Value::Map(map) => {
                let key = |key: &Value| key.as_str().map_or_else(|| key.clone(), |text| self.text(text).into());
                map.iter().map(|(own, child)| (key(own), self.substitute(child))).collect::<Map>().into()
            }
            scalar => scalar.clone(),
        };
        Node::new(value, &node.origin)
    }

    /// `${{NAME}}` alone keeps its value's type, and reads a string as JSON if it is any.
    fn string(&self, text: &str, origin: &Origin) -> Node {
        let typed = text.strip_prefix("${{").and_then(|rest| self.0.get(rest.strip_suffix("}}")?));
        match typed {
            Some(Value::Str(json)) => {
                Node::parse_json(json, origin).unwrap_or_else(|_| Node::new(json.clone(), origin))
            }
            Some(value) => Node::new(value.clone(), origin),
            None => Node::new(self.text(text), origin),
        }
    }

    /// One pass, so that a value that itself holds `${...}` stays as it is. An unknown name is left for the shell.
    fn text(&self, text: &str) -> String {
        let mut pieces = text.split("${");
        let mut out = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once('}').and_then(|(name, rest)| Some((self.0.get(name)?, rest))) {
                Some((value, rest)) => out.extend([&value.to_string(), rest]),
                None => out.extend(["${", piece]),
            }
        }
        out
    }
}
