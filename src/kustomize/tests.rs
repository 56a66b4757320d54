//! The overlay entry point, addresses of remote bases, and properties of the merges.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value as Json, json};

use super::gvk::Gvk;
use super::options::Options;
use super::pipeline::{self, Output};
use super::remote::Remote;
use super::schema::Schema;
use super::{json_patch, merge};
use crate::files::{self, Chart, Dependency, Entry, Files, Host};
use crate::yaml::{self, Diagnostic, Document, Node, Origin, Result, SourceFile};

/// One empty folder.
struct Bare;

fn nothing<T>() -> Result<T> {
    Err(Diagnostic::error("nothing is there"))
}

impl Files for Bare {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        Ok((path == "app").then(|| Entry { path: path.into(), is_folder: true }))
    }

    fn read(&self, _: &str) -> Result<Vec<u8>> {
        nothing()
    }

    fn walk(&self, _: &str) -> Result<Vec<String>> {
        nothing()
    }

    fn walk_chart(&self, _: &str) -> Result<Vec<String>> {
        nothing()
    }

    fn list(&self, _: &str) -> Result<Vec<String>> {
        nothing()
    }
}

impl Host for Bare {
    fn checkout(&self, _: &str, _: &str) -> Result<String> {
        nothing()
    }

    fn dependency(&self, _: &Dependency) -> Result<String> {
        nothing()
    }

    fn download(&self, _: &str) -> Result<Vec<u8>> {
        nothing()
    }

    fn template(&self, _: &Chart) -> Result<Vec<u8>> {
        nothing()
    }

    fn install(&self, _: &Chart, _: &files::Target, _: &files::Answer<'_>) -> Result<files::Installed> {
        nothing()
    }
}

fn read(name: &str, text: &str) -> Vec<Node> {
    yaml::read(&Arc::new(SourceFile::new(name, text))).unwrap()
}

fn overlay(fields: &str) -> (Vec<Document>, Result<Output>) {
    let manifest = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  hostname: a\n  serviceAccountName: me\n---\n\
        apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: me}\n";
    let documents: Vec<_> = read("app.yaml", manifest).into_iter().map(Document::new).collect();
    (documents.clone(), pipeline::overlay(&read("overlay", fields)[0], documents, "app", &Bare, &Options::default()))
}

#[test]
fn an_overlay_keeps_identities_origins_and_order() {
    let patch = "patches: [{target: {kind: Pod}, patch: '[{op: add, path: /spec/hostPID, value: true}]'}]";
    let (before, after) = overlay(&format!("namePrefix: eu-\nconfigMapGenerator: [{{name: new}}]\n{patch}"));
    let [pod, account, generated] = &after.unwrap().documents[..] else { panic!("expected three documents") };
    assert_eq!([pod.identity, account.identity], [before[0].identity, before[1].identity]);
    assert_eq!(pod.root.str_at(&["spec", "serviceAccountName"]), Some("eu-me"));
    let origin = |field| pod.root.at(&["spec", field]).unwrap().origin.to_string();
    assert_eq!([origin("hostname"), origin("hostPID")], ["app.yaml:5", "overlay:3"]);
    assert!(generated.root.str_at(&["metadata", "name"]).unwrap().starts_with("eu-new-"));
}

#[test]
fn an_overlay_reports_what_matched_nothing_and_takes_no_resources() {
    let unmatched =
        overlay("images: [{name: db, newTag: a}]\npatches: [{target: {kind: Job}, patch: '[]'}]").1.unwrap().unmatched;
    let lines: Vec<_> = unmatched.iter().map(Diagnostic::to_string).collect();
    assert_eq!(lines, ["overlay:2: the patch's target matches no object", "overlay:1: no container has this image"]);
    assert!(overlay("resources: [a.yaml]").1.is_err_and(|error| error.message().contains("unknown field `resources`")));
}

#[test]
fn addresses_of_remote_bases_split_into_repository_folder_and_reference() {
    for (address, url, path, reference) in [
        ("github.com/o/r/a/b?ref=v1", "https://github.com/o/r", "a/b", "v1"),
        ("https://example.com/o/r", "https://example.com/o/r", "", ""),
        ("https://example.com/g/sub/r//a?timeout=9&ref=fix%2Fx", "https://example.com/g/sub/r", "a", "fix/x"),
        ("git::https://example.com/g/sub/r.git/a?version=v2", "https://example.com/g/sub/r.git", "a", "v2"),
        ("https://example.com/o/p/_git/r/a", "https://example.com/o/p/_git/r", "a", ""),
        ("git@example.com:o/r.git//a", "git@example.com:o/r.git", "a", ""),
        ("ssh://git@example.com:2222/o/r/a", "ssh://git@example.com:2222/o/r", "a", ""),
        ("ssh://git@github.com:o/r/a", "git@github.com:o/r", "a", ""),
        ("file:///srv/git/r//a", "file:///srv/git/r", "a", ""),
    ] {
        assert_eq!(
            Remote::parse(address),
            Some(Remote { url: url.into(), path: path.into(), reference: reference.into() })
        );
    }
    for path in ["base", "../base", "example.com/o/r", "-oProxyCommand=x@h:r", "ext::sh -c id"] {
        assert_eq!(Remote::parse(path), None, "{path}");
    }
}

fn node(json: &Json) -> Node {
    Node::from_json(json, &Origin::default())
}

fn merged(target: &Node, patch: &Node) -> Node {
    let mut result = target.clone();
    merge::object(&mut result, patch, Schema::default().shape(&Gvk::new("v1", "Pod")), &mut Vec::new()).unwrap();
    result
}

/// Few names and values, so that patches often meet what is there.
fn variables() -> impl Strategy<Value = Vec<(String, String)>> {
    prop::collection::btree_map("[A-E]", "[a-c]", 0..5).prop_map(Vec::from_iter).prop_shuffle()
}

fn pod(variables: &[(String, String)], field: &str) -> Node {
    let env: Vec<_> = variables.iter().map(|(name, value)| json!({"name": name, field: value})).collect();
    node(&json!({"spec": {"containers": [{"name": "c", "env": env}]}}))
}

fn tree() -> impl Strategy<Value = Json> {
    any::<i8>().prop_map(Json::from).prop_recursive(3, 12, 3, |inner| {
        let map = prop::collection::btree_map("[a~/]{1,2}", inner.clone(), 0..3).prop_map(Json::from_iter);
        prop_oneof![map, prop::collection::vec(inner, 0..3).prop_map(Json::from)]
    })
}

/// The JSON pointer of every node below this one.
fn pointers(json: &Json, own: &str) -> Vec<String> {
    let entries =
        json.as_object().into_iter().flatten().map(|(key, child)| (key.replace('~', "~0").replace('/', "~1"), child));
    let items = json.as_array().into_iter().flatten().enumerate().map(|(index, child)| (index.to_string(), child));
    let below = |(token, child)| [pointers(child, &format!("{own}/{token}")), vec![format!("{own}/{token}")]].concat();
    entries.chain(items).flat_map(below).collect()
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_merge_puts_the_patch_first_keeps_the_rest_and_settles(old in variables(), new in variables()) {
        let result = merged(&pod(&old, "value"), &pod(&new, "value"));
        let untouched = old.iter().filter(|(name, _)| new.iter().all(|(other, _)| other != name));
        let expected: Vec<_> = new.iter().chain(untouched).cloned().collect();
        prop_assert_eq!(&result, &pod(&expected, "value"));
        prop_assert_eq!(&merged(&result, &pod(&new, "value")), &result);
    }

    #[test]
    fn a_delete_directive_removes_exactly_its_items(old in variables(), mut gone in variables()) {
        gone.iter_mut().for_each(|(_, value)| *value = "delete".into());
        let left: Vec<_> = old.iter().filter(|(name, _)| gone.iter().all(|(other, _)| other != name)).cloned().collect();
        prop_assert_eq!(merged(&pod(&old, "value"), &pod(&gone, "$patch")), pod(&left, "value"));
    }

    #[test]
    fn a_json_patch_that_moves_a_node_away_and_back_changes_nothing(tree in tree()) {
        let json = json!({"root": tree});
        for pointer in pointers(&json, "") {
            let mut patched = node(&json);
            let away = json!([{"op": "move", "from": pointer, "path": "/away"}]);
            json_patch::apply(&mut patched, &node(&away)).unwrap();
            prop_assert_eq!(patched.get("away"), Some(&node(json.pointer(&pointer).unwrap())));
            json_patch::apply(&mut patched, &node(&json!([{"op": "move", "from": "/away", "path": pointer}]))).unwrap();
            prop_assert_eq!(patched, node(&json));
        }
    }
}
