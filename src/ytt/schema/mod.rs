//! Schemas of data values: a document of defaults, whose values give the types and whose annotations refine them.

mod check;
pub mod openapi;
mod rules;
mod validation;

use starlark::collections::SmallMap;
use starlark::values::tuple::TupleRef;

use super::annotations::{self, Annotation, Annotations};
use super::runtime::Runtime;
use super::values::{expect, to_node};
use crate::yaml::{Diagnostic, Map, Node, Result, Value};
pub use rules::Check;
use validation::Rules;
pub use validation::validate;

pub struct Type<'v> {
    shape: Shape<'v>,
    nullable: bool,
    /// Its origin is where the type is declared.
    pub default: Node,
    title: Option<String>,
    description: Option<String>,
    /// The notice.
    deprecated: Option<String>,
    /// The first example, and its description.
    example: Option<(String, Node)>,
    rules: Option<Rules<'v>>,
}

enum Shape<'v> {
    Any,
    /// By the name that [`Value::type_name`] gives.
    Scalar(&'static str),
    Map(SmallMap<Value, Type<'v>>),
    Array(Box<Type<'v>>),
}

impl<'v> Type<'v> {
    pub fn of_document(runtime: &Runtime<'v>, document: &Node) -> Result<Self> {
        if let Some(deprecated) = runtime.annotations.of(document).get("schema/deprecated") {
            return Err(deprecated.error("a whole document cannot be deprecated").help("annotate its keys instead"));
        }
        Self::of(runtime, document)
    }

    fn of(runtime: &Runtime<'v>, node: &Node) -> Result<Self> {
        let annotations = runtime.annotations.of(node);
        let is_any = read(&annotations, "schema/type", |annotation| {
            let [] = annotation.args.with_keywords(&["any"]).map_err(|error| error.help("write any=True"))?;
            annotation.args.option("any")?.ok_or_else(|| Diagnostic::error("needs any=True or any=False"))
        })?;
        let shape = if is_any == Some(true) { Shape::any(runtime, node)? } else { Shape::of(runtime, node)? };
        let nullable = annotations.get("schema/nullable").is_some();
        let text = |name| read(&annotations, name, |annotation| annotation.args.one::<&str>().map(str::to_owned));
        let mut own = Self {
            default: Node::new(if nullable { Value::Null } else { shape.default(node) }, &node.origin),
            shape,
            nullable,
            title: text("schema/title")?,
            description: text("schema/desc")?,
            deprecated: text("schema/deprecated")?,
            example: None,
            rules: read(&annotations, "schema/validation", Rules::read)?,
        };
        own.example = read(&annotations, "schema/examples", |annotation| own.first_example(annotation))?;
        let default = read(&annotations, "schema/default", |annotation| {
            let mut default = to_node(annotation.args.exactly::<1>()?[0], &annotation.origin)?;
            own.conform(&mut default).map_err(|error| error.context("@schema/default"))?;
            Ok(default.value)
        })?;
        own.default.value = default.unwrap_or(own.default.value);
        annotations::strip(&mut own.default);
        Ok(own)
    }

    fn first_example(&self, annotation: &Annotation<'v>) -> Result<(String, Node)> {
        let usage = || Diagnostic::error("expected one or more (description, value) pairs");
        annotation.args.allow_keywords(&[])?;
        let examples = annotation.args.positional.iter().map(|pair| {
            let Some([description, value]) = TupleRef::from_value(*pair).map(TupleRef::content) else {
                return Err(usage());
            };
            let example = to_node(*value, &annotation.origin)?;
            self.conform(&mut example.clone()).map_err(|error| error.context("@schema/examples"))?;
            Ok((expect::<&str>(*description)?.to_owned(), example))
        });
        examples.collect::<Result<Vec<_>>>()?.into_iter().next().ok_or_else(usage)
    }
}

fn read<'v, T>(
    annotations: &Annotations<'v>,
    name: &str,
    parse: impl FnOnce(&Annotation<'v>) -> Result<T>,
) -> Result<Option<T>> {
    annotations.get(name).map(|annotation| parse(annotation).map_err(|error| annotation.blame(error))).transpose()
}

impl<'v> Shape<'v> {
    fn of(runtime: &Runtime<'v>, node: &Node) -> Result<Self> {
        match &node.value {
            Value::Null => Err(Diagnostic::error("a schema cannot take a type from null").at(&node.origin).help(
                "give a value of the right type and annotate it with #@schema/nullable, or use #@schema/type any=True",
            )),
            Value::Map(map) => {
                let fields = map.iter().map(|(key, field)| Ok((key.clone(), Type::of(runtime, field)?)));
                fields.collect::<Result<_>>().map(Self::Map)
            }
            Value::Seq(items) => {
                let [item] = &items[..] else {
                    return Err(Diagnostic::error(format!(
                        "an array in a schema needs exactly 1 item, found {}",
                        items.len()
                    ))
                    .at(&node.origin)
                    .help("the item gives the type; the default is empty, unless #@schema/default sets one"));
                };
                match runtime.annotations.of(item).get("schema/default") {
                    Some(default) => {
                        Err(default.error("an array item cannot have a default").help("annotate the array instead"))
                    }
                    None => Ok(Self::Array(Box::new(Type::of(runtime, item)?))),
                }
            }
            scalar => Ok(Self::Scalar(scalar.type_name())),
        }
    }

    fn any(runtime: &Runtime<'v>, node: &Node) -> Result<Self> {
        for child in node.items().iter().chain(node.entries().map(|(_, child)| child)) {
            let annotations = runtime.annotations.of(child);
            if let Some(typing) =
                ["schema/nullable", "schema/type", "schema/default"].iter().find_map(|name| annotations.get(name))
            {
                return Err(typing.error("not allowed inside a value of any type"));
            }
            Self::any(runtime, child)?;
        }
        Ok(Self::Any)
    }

    fn default(&self, declared: &Node) -> Value {
        match self {
            Self::Any | Self::Scalar(_) => declared.value.clone(),
            Self::Array(_) => Vec::new().into(),
            Self::Map(fields) => {
                fields.iter().map(|(key, field)| (key.clone(), field.default.clone())).collect::<Map>().into()
            }
        }
    }
}
