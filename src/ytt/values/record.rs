//! Values with named fields: structs such as `data.values`, modules, and objects such as a parsed URL.

use std::cell::OnceCell;
use std::fmt;
use std::sync::Arc;

use allocative::Allocative;
use smol_str::{SmolStr, ToSmolStr};
use starlark::collections::SmallMap;
use starlark::values::{Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Trace, Value, starlark_value};

use super::{Maps, debug_as_display, from_value, repr};
use crate::yaml::{self, Diagnostic, trace};
use crate::ytt::errors;

#[derive(ProvidesStaticType, NoSerialize, Allocative, Trace)]
#[allocative(skip)]
pub struct Record<'v> {
    #[trace(unsafe_ignore)]
    pub kind: RecordKind,
    /// The map that the fields come from, when they are first needed. Most files read few of the data values.
    #[trace(unsafe_ignore)]
    source: Option<Arc<yaml::Map>>,
    #[trace(unsafe_ignore)]
    fields: OnceCell<SmallMap<SmolStr, Value<'v>>>,
}

pub enum RecordKind {
    Struct,
    Module(SmolStr),
    /// Has this type name, and is not data.
    Object(&'static str),
}

impl<'v> Record<'v> {
    pub fn alloc<'k>(
        heap: Heap<'v>,
        kind: RecordKind,
        fields: impl IntoIterator<Item = (&'k str, Value<'v>)>,
    ) -> Value<'v> {
        let fields: SmallMap<_, _> = fields.into_iter().map(|(name, value)| (SmolStr::from(name), value)).collect();
        heap.alloc_complex_no_freeze(Self { kind, source: None, fields: fields.into() })
    }

    pub fn from_map(heap: Heap<'v>, map: &Arc<yaml::Map>) -> Value<'v> {
        heap.alloc_complex_no_freeze(Self {
            kind: RecordKind::Struct,
            source: Some(map.clone()),
            fields: OnceCell::new(),
        })
    }

    pub fn fields(&self, heap: Heap<'v>) -> &SmallMap<SmolStr, Value<'v>> {
        self.fields.get_or_init(|| {
            let entries = self.source.iter().flat_map(|map| map.iter());
            entries.map(|(key, node)| (key.to_smolstr(), from_value(node, Maps::Struct, heap))).collect()
        })
    }

    /// The fields, once they have been made. Until then [`Self::source`] is the whole truth.
    pub(super) fn made_fields(&self) -> Option<&SmallMap<SmolStr, Value<'v>>> {
        self.fields.get()
    }

    pub(super) fn source(&self) -> Option<&Arc<yaml::Map>> {
        self.source.as_ref()
    }

    fn len(&self) -> usize {
        self.source.as_ref().map(|map| map.len()).or(self.fields.get().map(SmallMap::len)).unwrap_or_default()
    }
}

#[starlark_value(type = "struct")]
impl<'v> StarlarkValue<'v> for Record<'v> {
    fn to_bool(&self) -> bool {
        self.len() > 0
    }

    fn length(&self) -> starlark::Result<i32> {
        Ok(self.len() as i32)
    }

    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        self.source.iter().for_each(|map| trace::read(map, name));
        self.fields(heap).get(name).copied()
    }

    fn dir_attr(&self) -> Vec<String> {
        match &self.source {
            Some(map) => map.keys().map(ToString::to_string).collect(),
            None => self.fields.get().into_iter().flat_map(SmallMap::keys).map(ToString::to_string).collect(),
        }
    }

    fn is_in(&self, key: Value<'v>) -> starlark::Result<bool> {
        Ok(key.unpack_str().is_some_and(|key| match &self.source {
            Some(map) => map.contains_key(key),
            None => self.fields.get().is_some_and(|fields| fields.contains_key(key)),
        }))
    }

    fn at(&self, key: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        key.unpack_str().and_then(|name| self.get_attr(name, heap)).ok_or_else(|| {
            let error = Diagnostic::error(format!("key {} not in struct", repr(key)));
            errors::raise(error.suggest(key.unpack_str().unwrap_or_default(), self.fields(heap).keys()))
        })
    }

    fn iterate_collect(&self, heap: Heap<'v>) -> starlark::Result<Vec<Value<'v>>> {
        Ok(self.fields(heap).keys().map(|name| heap.alloc(name.as_str())).collect())
    }
}

impl fmt::Display for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            RecordKind::Module(name) => write!(f, "<module {name:?}>"),
            _ => f.write_str("struct(...)"),
        }
    }
}

debug_as_display!(Record<'_>);
