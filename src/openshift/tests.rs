use std::sync::Arc;

use super::*;
use crate::yaml::{self, SourceFile};

fn processed(parameters: &str, object: &str, values: &str) -> Result<String> {
    let node = |text: &str| yaml::read_one(&Arc::new(SourceFile::new("t.yml", text))).unwrap();
    let template = node(&format!("labels: {{}}\nparameters: {parameters}\nobjects: [{object}]"));
    Ok(process(&template, &node(values), &|_, _, position| Ok(position as u64), &mut Vec::new())?[0].to_string())
}

#[test]
fn single_braces_give_text_and_double_braces_keep_types() {
    let parameters = "[{name: R, value: '2'}, {name: S, value: x}, {name: L}, {name: E}]";
    let object = "{a: '${R}', b: '${{R}}', c: '${{S}}', d: '${{L}}', '${S}': 'n-${R}-${E}-${HOME}'}";
    assert_eq!(
        processed(parameters, object, "L: [1]").unwrap(),
        r#"{"a":"2","b":2,"c":"x","d":[1],"x":"n-2--${HOME}"}"#
    );
}

#[test]
fn a_value_is_never_substituted_again() {
    assert_eq!(processed("[{name: A}, {name: B, value: b}]", "'${A}'", "A: '${B}'").unwrap(), "${B}");
}

#[test]
fn only_a_namespace_from_a_parameter_is_kept() {
    assert_eq!(processed("[]", "{metadata: {namespace: old}}", "{}").unwrap(), r#"{"metadata":{}}"#);
    assert!(processed("[{name: NS, value: new}]", "{metadata: {namespace: '${NS}'}}", "{}").unwrap().contains("new"));
}

#[test]
fn every_missing_required_parameter_is_named() {
    let error = processed("[{name: USER, required: true}, {name: HOST, required: true}]", "{}", "USRE: x")
        .unwrap_err()
        .to_string();
    assert!(error.starts_with("t.yml:2: parameter USER: it is required"), "{error}");
    assert!(error.contains("`USRE` a misspelling") && error.contains("parameter HOST"), "{error}");
}

#[test]
fn patterns_draw_from_their_classes() {
    let generated =
        |from: &str| processed(&format!("[{{name: P, generate: expression, from: '{from}'}}]"), "'${P}'", "{}");
    assert_eq!(generated(r"0x[A-C]{4}-[\d]{2}[x]").unwrap(), "0xCABC-78[x]");
    assert!(generated("[a-z]{256}").is_err() && generated("[z-a]{1}").is_err());
}

#[test]
fn a_legacy_kind_moves_into_its_group() {
    for (written, kind, expected) in [
        ("v1", "Route", "route.openshift.io/v1"),
        ("v1", "Service", "v1"),
        ("rbac.authorization.k8s.io/v1", "Role", "rbac.authorization.k8s.io/v1"),
    ] {
        let object = processed("[]", &format!("{{apiVersion: {written}, kind: {kind}}}"), "{}").unwrap();
        assert_eq!(object, format!(r#"{{"apiVersion":"{expected}","kind":"{kind}"}}"#));
    }
}
