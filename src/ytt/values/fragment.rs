//! YAML as a Starlark value: what a function that holds YAML returns, annotations included.

use std::fmt;
use std::sync::Arc;

use allocative::Allocative;
use starlark::values::{Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Trace, Value, ValueLike, starlark_value};

use super::{Maps, debug_as_display, from_value, repr, to_value};
use crate::yaml::{self, Diagnostic, Node, Origin};
use crate::ytt::errors;

#[derive(Clone, PartialEq, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
pub enum Fragment {
    /// A map or an array, or null from a function that emitted nothing.
    Value(yaml::Value),
    Documents(Arc<Vec<Node>>),
}

impl Fragment {
    fn items(&self) -> &[Node] {
        match self {
            Self::Value(value) => value.items(),
            Self::Documents(documents) => documents,
        }
    }

    pub fn as_map(&self) -> Option<&yaml::Map> {
        if let Self::Value(value) = self { value.as_map() } else { None }
    }

    /// A map is searched by key and anything else by position, also for `in`.
    fn find(&self, key: Value<'_>) -> Option<&Node> {
        match (self.as_map(), key.unpack_str()) {
            (Some(map), Some(key)) => map.get(key),
            (Some(map), None) => map.get(&to_value(key, &Origin::default()).ok()?),
            (None, _) => self.items().get(usize::try_from(key.unpack_i32()?).ok()?),
        }
    }

    fn len(&self) -> usize {
        self.as_map().map_or(self.items().len(), yaml::Map::len)
    }
}

#[starlark_value(type = "yamlfragment")]
impl<'v> StarlarkValue<'v> for Fragment {
    fn to_bool(&self) -> bool {
        self.len() > 0
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(other.downcast_ref::<Self>() == Some(self))
    }

    fn length(&self) -> starlark::Result<i32> {
        Ok(self.len() as i32)
    }

    fn is_in(&self, key: Value<'v>) -> starlark::Result<bool> {
        Ok(self.find(key).is_some())
    }

    fn at(&self, key: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        self.find(key).map(|node| from_value(node, Maps::Fragment, heap)).ok_or_else(|| {
            let keys = self.as_map().into_iter().flat_map(yaml::Map::keys).filter_map(yaml::Value::as_str);
            let error = Diagnostic::error(format!("key {} not in yamlfragment", repr(key)));
            errors::raise(error.suggest(key.unpack_str().unwrap_or_default(), keys))
        })
    }

    fn iterate_collect(&self, heap: Heap<'v>) -> starlark::Result<Vec<Value<'v>>> {
        let keys = self.as_map().into_iter().flat_map(yaml::Map::keys);
        let members = keys.chain(self.items().iter().map(|item| &item.value));
        Ok(members.map(|member| from_value(member, Maps::Fragment, heap)).collect())
    }
}

/// ytt's own words, since templates can see them through `str`.
impl fmt::Display for Fragment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Value(yaml::Value::Map(_)) => "yamlfragment(*yamlmeta.Map)",
            Self::Value(yaml::Value::Seq(_)) => "yamlfragment(*yamlmeta.Array)",
            Self::Value(_) => "yamlfragment(<nil>)",
            Self::Documents(_) => "yamlfragment(*yamlmeta.DocumentSet)",
        })
    }
}

/// The result of `template.replace`: a value whose members take the place of the node that it is given to.
#[derive(ProvidesStaticType, NoSerialize, Allocative, Trace)]
pub struct Replacement<'v>(pub Value<'v>);

#[starlark_value(type = "template.replace")]
impl<'v> StarlarkValue<'v> for Replacement<'v> {}

impl fmt::Display for Replacement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("template.replace(...)")
    }
}

debug_as_display!(Fragment, Replacement<'_>);
