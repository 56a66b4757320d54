//! What a render still needs of the objects that it no longer holds. It is pure.

use std::collections::HashMap;

use crate::k8s::{ObjectId, likely_plural};

pub fn is_namespace(id: &ObjectId) -> bool {
    id.group.is_empty() && id.kind == "Namespace"
}

pub fn is_definition(id: &ObjectId) -> bool {
    id.group == "apiextensions.k8s.io" && id.kind == "CustomResourceDefinition"
}

/// The objects whose deletion would delete this one. `plural` is its resource's name, if that is known.
pub fn holders(id: &ObjectId, plural: Option<&str>) -> [ObjectId; 2] {
    let definition = format!("{}.{}", plural.map_or_else(|| likely_plural(&id.kind), str::to_owned), id.group);
    [
        ObjectId::new("", "Namespace", "", &id.namespace),
        ObjectId::new("apiextensions.k8s.io", "CustomResourceDefinition", "", &definition),
    ]
}

/// Why each object that is needed must not be deleted for now.
#[derive(Default)]
pub struct Needs(HashMap<ObjectId, String>);

impl Needs {
    /// `ignored` and `needed` are as in a [`super::Render`]. `plural_of` is asked once for each kind.
    pub fn of<'a>(
        rendered: impl Iterator<Item = &'a ObjectId>,
        ignored: &'a [(ObjectId, String)],
        needed: &'a [(ObjectId, ObjectId)],
        plural_of: impl Fn(&ObjectId) -> Option<String>,
    ) -> Self {
        let mut needs = Self::default();
        for (id, mark) in ignored {
            needs.add(id.clone(), || format!("it is rendered with {mark}"));
        }
        for (target, referrer) in needed {
            needs.add(target.clone(), || format!("{referrer} refers to it"));
        }
        let mut plurals = HashMap::new();
        for id in rendered.chain(ignored.iter().map(|(id, _)| id)).chain(needed.iter().map(|(id, _)| id)) {
            let plural = plurals.entry((&id.group, &id.kind)).or_insert_with(|| plural_of(id));
            for holder in holders(id, plural.as_deref()) {
                needs.add(holder, || format!("it holds {id}"));
            }
        }
        needs
    }

    pub fn add(&mut self, id: ObjectId, reason: impl FnOnce() -> String) {
        self.0.entry(id).or_insert_with(reason);
    }

    pub fn reason(&self, id: &ObjectId) -> Option<&str> {
        self.0.get(id).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_render_needs_what_it_refers_to_and_what_holds_its_objects() {
        let widget = ObjectId::new("example.com", "Widget", "shop", "a");
        let secret = ObjectId::new("", "Secret", "vault", "login");
        let plural_of = |id: &ObjectId| (id.kind == "Widget").then(|| "widgetry".to_owned());
        let needs = Needs::of([&widget].into_iter(), &[], &[(secret.clone(), widget.clone())], plural_of);
        let namespace = |name| ObjectId::new("", "Namespace", "", name);
        let definition = |name| ObjectId::new("apiextensions.k8s.io", "CustomResourceDefinition", "", name);
        for (id, expected) in [
            (secret, Some("Widget shop/a refers to it")),
            (namespace("shop"), Some("it holds Widget shop/a")),
            (namespace("vault"), Some("it holds Secret vault/login")),
            (definition("widgetry.example.com"), Some("it holds Widget shop/a")),
            (namespace("other"), None),
            (definition("widgetry.other.com"), None),
        ] {
            assert_eq!(needs.reason(&id), expected, "{id}");
        }
    }
}
