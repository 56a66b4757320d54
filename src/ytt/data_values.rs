//! Merges the layers of data values, and delivers those addressed to a library.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::annotations::Annotation;
use super::overlay;
use super::runtime::{self, Eval};
use super::schema::Type;
use crate::yaml::{Diagnostic, Node, Origin, Result, Value};

/// Data values from outside the files.
#[derive(Clone)]
pub struct DataValue {
    /// An address such as `@lib~alias`, or none for the top folder.
    pub library: Option<String>,
    pub layer: Layer,
}

#[derive(Clone)]
pub enum Layer {
    /// A `@data/values` document, which is an overlay.
    Overlay(Node),
    /// Plain YAML: maps merge and may gain keys, and anything else replaces.
    Plain(Node),
    /// Replaces whatever is at these keys.
    Set(Vec<String>, Node),
}

impl From<Node> for DataValue {
    fn from(plain: Node) -> Self {
        Self { library: None, layer: Layer::Plain(plain) }
    }
}

impl Layer {
    pub fn into_node(self) -> Node {
        let (Self::Overlay(node) | Self::Plain(node) | Self::Set(_, node)) = self;
        node
    }
}

/// Lays the layers over the schema's defaults, checking types after each so that an error names the one at fault.
pub fn merge<'v>(
    eval: &mut Eval<'v, '_, '_>,
    schema: Option<&Type<'v>>,
    layers: impl Iterator<Item = Layer>,
) -> Result<Node> {
    let mut merged = schema.map(|schema| schema.default.clone());
    for layer in layers {
        let values = match (merged.as_mut(), layer) {
            (None, Layer::Overlay(first) | Layer::Plain(first)) => merged.insert(first),
            (Some(values), Layer::Overlay(document)) => {
                // A key that the schema lacks would be reported as an overlay that matches nothing.
                overlay::apply_to_document(eval, values, &document)
                    .map_err(|error| schema.and_then(|schema| schema.unknown_key(&document)).unwrap_or(error))?;
                values
            }
            (Some(values), Layer::Plain(plain)) => {
                merge_plain(values, plain, schema.is_some())?;
                values
            }
            (_, Layer::Set(keys, leaf)) => {
                let values = merged.get_or_insert_default();
                let slot: Result<_> = keys.iter().try_fold(&mut *values, |node, key| {
                    require_map(node, &leaf.origin, schema.is_some())?;
                    Ok(node.entry(key, &leaf.origin))
                });
                *slot? = leaf;
                values
            }
        };
        if let Some(schema) = schema {
            schema.conform(values)?;
        }
    }
    if let Some((schema, values)) = schema.zip(merged.as_ref()) {
        schema.deprecations(values).into_iter().for_each(|warning| runtime::host(eval).notify(warning));
    }
    Ok(merged.unwrap_or_else(|| Value::empty_map().into()))
}

fn merge_plain(values: &mut Node, plain: Node, has_schema: bool) -> Result<()> {
    match plain.as_map() {
        Some(entries) if !values.is_null() => {
            require_map(values, &plain.origin, has_schema)?;
            for (key, node) in entries {
                merge_plain(values.make_map().entry(key.clone()).or_default(), node.clone(), has_schema)?;
            }
        }
        _ => *values = plain,
    }
    Ok(())
}

/// With a schema the clash is left to the type check, which can name the path.
fn require_map(node: &mut Node, setter: &Origin, has_schema: bool) -> Result<()> {
    if node.as_map().is_some() {
        return Ok(());
    }
    if !node.is_null() && !has_schema {
        return Err(Diagnostic::error(format!(
            "a map cannot be merged into a data value of type {}",
            node.type_name()
        ))
        .at(setter)
        .related(&node.origin, "that value is set here"));
    }
    *node = Node::new(Value::empty_map(), setter);
    Ok(())
}

/// A library by its path, its alias or both. An empty part matches any.
#[derive(Clone, Default)]
pub struct Target {
    pub path: String,
    pub alias: String,
}

/// Data values or a schema on their way to a library.
#[derive(Clone)]
pub struct Routed {
    address: String,
    /// The libraries still to pass through, the last being the one meant.
    route: Vec<Target>,
    layer: Layer,
    is_schema: bool,
    after_library_module: bool,
    delivered: Arc<AtomicBool>,
}

impl Routed {
    pub fn new(address: &str, layer: Layer, is_schema: bool) -> Result<Self> {
        let invalid = || {
            Diagnostic::error(format!("invalid library address `{address}`"))
                .help("write @path, @~alias or @path~alias")
        };
        let targets = address.strip_prefix('@').ok_or_else(invalid)?.split('@').map(|part| {
            match part.split('~').collect::<Vec<_>>()[..] {
                [path] if !path.is_empty() => Ok(Target { path: path.into(), alias: String::new() }),
                [path, alias] if !alias.is_empty() => Ok(Target { path: path.into(), alias: alias.into() }),
                _ => Err(invalid()),
            }
        });
        let route = targets.collect::<Result<_>>()?;
        Ok(Self {
            address: address.into(),
            route,
            layer,
            is_schema,
            after_library_module: false,
            delivered: Arc::default(),
        })
    }

    pub fn from_document(document: Node, kind: &Annotation<'_>, address: &Annotation<'_>) -> Result<Self> {
        let after_library_module = kind
            .args
            .with_keywords::<0>(&["after_library_module"])
            .and_then(|[]| kind.args.flag("after_library_module"));
        let routed = address
            .args
            .one()
            .and_then(|text| Self::new(text, Layer::Overlay(document), kind.name.ends_with("schema")));
        Ok(Self {
            after_library_module: after_library_module.map_err(|error| kind.blame(error))?,
            ..routed.map_err(|error| address.blame(error))?
        })
    }

    /// For an address given outside the top folder, which is then its first stop.
    pub fn through_root(mut self) -> Self {
        self.route.insert(0, Target::default());
        self
    }
}

#[derive(Default)]
pub struct Delivery {
    /// To go before and after what `with_data_values` gives.
    pub before: Vec<Layer>,
    pub after: Vec<Layer>,
    /// For libraries further in.
    pub onward: Vec<Routed>,
}

/// The schemas, or else the data values, that are addressed to `library` or through it.
pub fn deliver(mail: &[Routed], library: &Target, schemas: bool) -> Delivery {
    let fits = |wanted: &str, own: &str| wanted.is_empty() || wanted == own;
    let mut delivery = Delivery::default();
    for routed in mail.iter().filter(|routed| routed.is_schema == schemas) {
        let [stop, further @ ..] = &routed.route[..] else { continue };
        if !fits(&stop.path, &library.path) || !fits(&stop.alias, &library.alias) {
            continue;
        }
        routed.delivered.store(true, Ordering::Relaxed);
        match (further, routed.after_library_module) {
            ([], false) => delivery.before.push(routed.layer.clone()),
            ([], true) => delivery.after.push(routed.layer.clone()),
            _ => delivery.onward.push(Routed { route: further.to_vec(), delivered: Arc::default(), ..routed.clone() }),
        }
    }
    delivery
}

pub fn refuse_undelivered(mail: &[Routed]) -> Result<()> {
    Diagnostic::all(mail.iter().filter(|routed| !routed.delivered.load(Ordering::Relaxed)).map(|routed| {
        let what = if routed.is_schema { "this schema is" } else { "these data values are" };
        Diagnostic::error(format!("{what} unused: no library `{}` was evaluated", routed.address)).at(&routed
            .layer
            .clone()
            .into_node()
            .origin)
    }))
}
