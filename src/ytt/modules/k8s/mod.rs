//! `@trel:k8s`: functions that make Kubernetes objects, and functions from objects to objects.
//!
//! None changes its arguments. Where one returns an edited object, that counts as the same object.

mod app;
mod config;
mod edit;

use starlark::values::Value;

use crate::yaml::{self, Diagnostic, Json, Node, Origin, Result};
use crate::ytt::runtime::{self, Eval};
use crate::ytt::values::{Args, Builtin, Maps, from_value, to_node};

pub const FUNCTIONS: [Builtin; 12] = [
    Builtin("k8s.app", |eval, args| make(eval, &args, &app::PARAMETERS, app::app)),
    Builtin("k8s.resources", |eval, args| make(eval, &args, &["text"], |given| app::resources(given.text("text")?))),
    Builtin("k8s.configmap", |eval, args| make(eval, &args, &["name", "data"], config::config_map)),
    Builtin("k8s.secret", |eval, args| make(eval, &args, &["name", "data", "type"], config::secret)),
    Builtin("k8s.docker_secret", |eval, args| {
        make(eval, &args, &["name", "server", "username", "password", "email"], config::docker_secret)
    }),
    Builtin("k8s.in_namespace", |eval, args| edit::each(eval, &args, &["objects", "namespace"], edit::in_namespace)),
    Builtin("k8s.label_all", |eval, args| edit::each(eval, &args, &["objects", "labels"], edit::label)),
    Builtin("k8s.annotate_all", |eval, args| edit::each(eval, &args, &["objects", "annotations"], edit::annotate)),
    Builtin("k8s.merge", |eval, args| edit::each(eval, &args, &["objects", "patch"], edit::merge)),
    Builtin("k8s.delete", |eval, args| edit::each(eval, &args, &["objects", "path"], edit::delete)),
    Builtin("k8s.copy", |eval, args| edit::each(eval, &args, &["objects", "source", "destination"], edit::copy)),
    Builtin("k8s.move", |eval, args| edit::each(eval, &args, &["objects", "source", "destination"], edit::relocate)),
];

type Tree = serde_json::Value;

/// A call's arguments as data, by the names of its parameters. `None` counts as not given.
pub struct Given {
    by_name: Vec<(&'static str, Node)>,
    origin: Origin,
}

impl Given {
    fn new<'v>(eval: &Eval<'v, '_, '_>, args: &Args<'v>, parameters: &[&'static str], skipped: usize) -> Result<Self> {
        let origin = runtime::call_site(eval);
        let given = parameters.iter().zip(args.by_parameter(parameters)?).skip(skipped).filter_map(|(name, value)| {
            Some(to_node(value.filter(|value| !value.is_none())?, &origin).map(|node| (*name, node)))
        });
        Ok(Self { by_name: given.collect::<Result<_>>()?, origin })
    }

    fn get(&self, name: &str) -> Option<&Node> {
        self.by_name.iter().find(|(own, _)| *own == name).map(|(_, node)| node)
    }

    /// An argument that is given, if it has the type that `read` wants.
    fn typed<'a, T>(&'a self, name: &str, wanted: &str, read: fn(&'a yaml::Value) -> Option<T>) -> Result<Option<T>> {
        let read = |node: &'a Node| {
            read(node)
                .ok_or_else(|| Diagnostic::error(format!("{name}: expected {wanted}, found {}", node.type_name())))
        };
        self.get(name).map(read).transpose()
    }

    fn optional_text(&self, name: &str) -> Result<Option<&str>> {
        self.typed(name, "a string", yaml::Value::as_str)
    }

    fn text(&self, name: &str) -> Result<&str> {
        self.optional_text(name)?.ok_or_else(|| missing(name))
    }

    fn integer(&self, name: &str) -> Result<Option<i64>> {
        self.typed(name, "an int", yaml::Value::as_int)
    }

    fn items(&self, name: &str) -> Result<&[Node]> {
        Ok(self.typed(name, "a list", yaml::Value::as_seq)?.unwrap_or_default())
    }

    fn entries(&self, name: &str) -> Result<impl Iterator<Item = (String, &Node)>> {
        Ok(self
            .typed(name, "a dict", yaml::Value::as_map)?
            .into_iter()
            .flatten()
            .map(|(key, node)| (key.to_string(), node)))
    }

    /// A dict of scalars, each as text, which is all that Kubernetes takes in labels and data.
    fn texts(&self, name: &str) -> Result<Vec<(String, String)>> {
        let text = |(key, node): (String, &Node)| match node.is_scalar() && !node.is_null() {
            true => Ok((key, node.to_string())),
            false => Err(Diagnostic::error(format!(
                "{name}: the value of `{key}` must be a scalar, found {}",
                node.type_name()
            ))),
        };
        self.entries(name)?.map(text).collect()
    }

    fn tree(&self, name: &str) -> Result<Tree> {
        self.get(name).map_or(Ok(Tree::Null), tree)
    }
}

fn missing(name: &str) -> Diagnostic {
    Diagnostic::error(format!("needs the argument `{name}`"))
}

fn tree(node: &Node) -> Result<Tree> {
    serde_json::from_str(&Json::default().write(node)?).map_err(|error| Diagnostic::error(error.to_string()))
}

fn object_of(pairs: Vec<(String, String)>) -> Tree {
    pairs.into_iter().map(|(key, text)| (key, Tree::from(text))).collect::<serde_json::Map<_, _>>().into()
}

fn make<'v>(
    eval: &Eval<'v, '_, '_>,
    args: &Args<'v>,
    parameters: &[&'static str],
    build: fn(&Given) -> Result<Tree>,
) -> Result<Value<'v>> {
    let given = Given::new(eval, args, parameters, 0)?;
    let mut node = Node::from_json(&build(&given)?, &given.origin);
    drop_unset(&mut node);
    Ok(from_value(&node, Maps::Dict, eval.heap()))
}

/// Builders write every field that they know, and those that nothing was given for go.
fn drop_unset(node: &mut Node) {
    node.as_seq_mut().into_iter().flatten().for_each(drop_unset);
    if let Some(map) = node.as_map_mut() {
        map.retain(|_, child| {
            drop_unset(child);
            !child.is_blank()
        });
    }
}
