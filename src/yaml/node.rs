//! The tree. Maps keep their order, and containers are copied only when a shared one is written to.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU32;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use smol_str::SmolStr;
use starlark_map::Equivalent;
use starlark_map::small_map::SmallMap;

use super::{Json, Origin, format_float};

/// A value and where it was set. For a map's value that is the position of its key.
#[derive(Clone, Default)]
pub struct Node {
    pub value: Value,
    pub origin: Origin,
    pub mark: Mark,
}

/// A dialect's handle to what it knows about a node, such as ytt's annotations. It means nothing outside that render.
pub type Mark = Option<NonZeroU32>;

/// Equality is by content: origins and the order of keys do not count, and `1` is not `1.0`.
#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// An integer above `i64::MAX`.
    BigInt(u64),
    Float(f64),
    Str(SmolStr),
    Seq(Arc<Vec<Node>>),
    Map(Arc<Map>),
}

/// Looked up by `&str` or by `&Value`.
pub type Map = SmallMap<Value, Node>;

impl Node {
    pub fn new(value: impl Into<Value>, origin: &Origin) -> Self {
        Self { value: value.into(), origin: origin.clone(), mark: None }
    }

    /// The value under `key`, made null if absent. Anything but a map is first replaced by one.
    pub fn entry(&mut self, key: &str, origin: &Origin) -> &mut Node {
        let map = self.value.make_map();
        map.entry(key.into()).or_insert_with(|| Node::new(Value::Null, origin))
    }

    /// For a tree that was rebuilt from `before`: what did not change gets its origin back.
    pub fn keep_origins(&mut self, before: &Node) {
        match (&mut self.value, &before.value) {
            (Value::Map(map), Value::Map(old)) => {
                for (key, child) in Arc::make_mut(map).iter_mut() {
                    old.get(key).into_iter().for_each(|old| child.keep_origins(old));
                }
            }
            (Value::Seq(items), Value::Seq(old)) => {
                Arc::make_mut(items).iter_mut().zip(old.iter()).for_each(|(item, old)| item.keep_origins(old));
            }
            (new, old) if new == old => {}
            _ => return,
        }
        self.origin = before.origin.clone();
    }
}

impl Value {
    pub fn empty_map() -> Self {
        Map::new().into()
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Seq(_) | Self::Map(_))
    }

    /// Null, or a container with nothing in it.
    pub fn is_blank(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Seq(items) => items.is_empty(),
            Self::Map(map) => map.is_empty(),
            _ => false,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    pub fn as_seq(&self) -> Option<&[Node]> {
        if let Self::Seq(items) = self { Some(items) } else { None }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn as_seq_mut(&mut self) -> Option<&mut Vec<Node>> {
        if let Self::Seq(items) = self { Some(Arc::make_mut(items)) } else { None }
    }

    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        if let Self::Map(map) = self { Some(Arc::make_mut(map)) } else { None }
    }

    /// This map, after replacing anything else by an empty one.
    pub fn make_map(&mut self) -> &mut Map {
        match self {
            Self::Map(map) => Arc::make_mut(map),
            other => {
                *other = Self::empty_map();
                other.make_map()
            }
        }
    }

    /// The items of a list, and none for anything else.
    pub fn items(&self) -> &[Node] {
        self.as_seq().unwrap_or_default()
    }

    /// The entries of a map, and none for anything else.
    pub fn entries(&self) -> impl Iterator<Item = (&Value, &Node)> {
        self.as_map().into_iter().flatten()
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.get(key)
    }

    /// Leaves a shared map shared when the key is absent.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.get(key)?;
        self.as_map_mut()?.get_mut(key)
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        self.get(key)?;
        self.as_map_mut()?.shift_remove(key)
    }

    /// Follows keys through nested maps.
    pub fn at(&self, keys: &[&str]) -> Option<&Node> {
        let (first, rest) = keys.split_first()?;
        rest.iter().try_fold(self.get(first)?, |node, key| node.get(key))
    }

    pub fn at_mut(&mut self, keys: &[&str]) -> Option<&mut Node> {
        let (first, rest) = keys.split_first()?;
        rest.iter().try_fold(self.get_mut(first)?, |node, key| node.get_mut(key))
    }

    pub fn str_at(&self, keys: &[&str]) -> Option<&str> {
        self.at(keys)?.as_str()
    }

    /// The name of this value's type, for messages.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Int(_) | Self::BigInt(_) => "integer",
            Self::Float(_) => "float",
            Self::Str(_) => "string",
            Self::Seq(_) => "array",
            Self::Map(_) => "map",
        }
    }
}

impl Deref for Node {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Value {
        &mut self.value
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::BigInt(a), Self::BigInt(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b || (a.is_nan() && b.is_nan()),
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::Seq(a), Self::Seq(b)) => Arc::ptr_eq(a, b) || a == b,
            (Self::Map(a), Self::Map(b)) => {
                Arc::ptr_eq(a, b) || (a.len() == b.len() && a.iter().all(|(key, node)| b.get(key) == Some(node)))
            }
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            // As `str` does, so that a map can be searched by one.
            Self::Str(text) => text.as_str().hash(state),
            Self::Int(number) => number.hash(state),
            Self::BigInt(number) => number.hash(state),
            Self::Float(number) if number.is_normal() => number.to_bits().hash(state),
            other => std::mem::discriminant(other).hash(state),
        }
    }
}

impl Equivalent<Value> for str {
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self)
    }
}

/// A scalar's bare text, or a container as JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::BigInt(number) => number.fmt(f),
            Self::Float(number) => f.write_str(&format_float(*number, None)),
            Self::Str(text) => f.write_str(text),
            container => f.write_str(&Json::default().write(container).unwrap_or_else(|_| self.type_name().into())),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Str(text) = self { text.fmt(f) } else { fmt::Display::fmt(self, f) }
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i64 => Int, f64 => Float, &str => Str, String => Str, SmolStr => Str);
value_from!(Vec<Node> => Seq, Map => Map);

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        i64::try_from(number).map_or(Self::BigInt(number), Self::Int)
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self { value, ..Self::default() }
    }
}
