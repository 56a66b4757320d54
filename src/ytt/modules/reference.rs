//! `@ytt:ref`, trel's addition to ytt: fields that are read from another object once it is final.

use starlark::values::Value;

use crate::yaml::{self, Diagnostic, Map, Node, Result};
use crate::ytt::runtime::{self, Eval, Runtime};
use crate::ytt::values::{Args, Maps, from_value, is_callable, to_value};

pub fn to<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [Some(by), Some(paths)] = args.by_parameter(&["by", "paths"])?[..] else {
        return Err(Diagnostic::error("needs by= and paths="));
    };
    if !is_callable(by) {
        return Err(Diagnostic::error("by= must be a matcher, such as overlay.subset(...)"));
    }
    let origin = runtime::call_site(eval);
    let tokens = tokens(&to_value(paths, &origin)?, &mut |path| {
        Ok(Runtime::of(eval).references.add(by, path.parse()?, &origin))
    })?;
    Ok(from_value(&tokens, Maps::Fragment, eval.heap()))
}

/// The shape of `paths`, with a token for each path.
fn tokens(paths: &yaml::Value, token: &mut dyn FnMut(&str) -> Result<yaml::Value>) -> Result<yaml::Value> {
    match paths {
        yaml::Value::Str(path) => token(path),
        yaml::Value::Map(map) => {
            let entries =
                map.iter().map(|(key, node)| Ok((key.clone(), Node::new(tokens(node, token)?, &node.origin))));
            entries.collect::<Result<Map>>().map(yaml::Value::from)
        }
        other => {
            Err(Diagnostic::error(format!("paths= must be a path or a map of paths, found {}", other.type_name())))
        }
    }
}
