//! Reads one list out of a large document, item by item. A server's listing is parsed in the operator's own process,
//! where it would take many times its size as a tree.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Hands each item of a list to a function. Null is an empty list.
pub struct Each<T, F>(F, PhantomData<T>);

pub fn each<T, F: FnMut(T)>(visit: F) -> Each<T, F> {
    Each(visit, PhantomData)
}

impl<'de, T: Deserialize<'de>, F: FnMut(T)> DeserializeSeed<'de> for Each<T, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T)> Visitor<'de> for Each<T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.0(item);
        }
        Ok(())
    }
}

/// Reads the field of this name from a map, and skips the others.
pub struct Field<'a, S>(pub &'a str, pub S);

/// If the map lacks the field, its first few keys instead, for a suggestion.
pub type FieldValue<T> = Result<T, Vec<String>>;

const MAX_KEYS: usize = 2000;

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Field<'_, S> {
    type Value = FieldValue<S::Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for Field<'_, S> {
    type Value = FieldValue<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut seed = Some(self.1);
        let mut found = None;
        let mut others = Vec::new();
        while let Some(key) = fields.next_key::<String>()? {
            match seed.take_if(|_| key == self.0) {
                Some(seed) => found = Some(fields.next_value_seed(seed)?),
                None => {
                    fields.next_value::<IgnoredAny>()?;
                    others.extend((others.len() < MAX_KEYS && key.len() <= 2 * self.0.len()).then_some(key));
                }
            }
        }
        Ok(found.ok_or(others))
    }
}
