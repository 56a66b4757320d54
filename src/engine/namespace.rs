//! `spec.createNamespace`: the target namespace as an object of the render.

use serde_json::json;

use crate::k8s::{CREATE, IF_MISSING};
use crate::yaml::{Document, Node, Origin, trace};

pub fn add(documents: &mut Vec<Document>, name: &str) {
    let is_it = |root: &Node| {
        let id = [&["apiVersion"][..], &["kind"], &["metadata", "name"]].map(|keys| root.str_at(keys));
        id == [Some("v1"), Some("Namespace"), Some(name)]
    };
    if documents.iter().any(|document| is_it(&document.root)) {
        return;
    }
    let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": {CREATE: IF_MISSING}}});
    let document = Document::new(Node::from_json(&object, &Origin::named("spec.createNamespace")));
    trace::enter("createNamespace");
    trace::step("", &Origin::default(), std::iter::once(document.clone()));
    documents.insert(0, document);
}
