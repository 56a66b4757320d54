use serde_json::json;

use super::{applications, as_set};
use crate::api::TemplateRelease;
use crate::convert::argo::fixtures::Fixture;
use crate::convert::argo::nodes::{self, to_json};
use crate::yaml::{Node, Result};

const FILES: &[(&str, &str)] = &[
    ("apps/Shop_1/a.yaml", ""),
    ("apps/cart/deep/a.yaml", ""),
    ("apps/old/a.yaml", ""),
    ("apps/.hidden/a.yaml", ""),
    ("envs/eu/prod/config.json", r#"{"cluster": {"name": "eu", "size": 3}, "apps": [{"app": "x"}, {"app": "y"}]}"#),
    ("envs/us/config.json", r#"[{"cluster": {"name": "us1"}}, {"cluster": {"name": "us2"}}]"#),
];

const CLUSTERS: &str = "
---
apiVersion: v1
kind: Secret
metadata: {name: a, labels: {argocd.argoproj.io/secret-type: cluster, env: prod}}
data: {name: UHJvZF8x, server: aHR0cHM6Ly9hLmV4YW1wbGU=}
";

/// `more` goes into the spec, from line 10.
fn generate(is_go: bool, generator: &str, name: &str, more: &str) -> Result<Vec<Node>> {
    let text = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: all, namespace: argocd}}\nspec:\n  \
         goTemplate: {is_go}\n  generators: [{generator}]\n  template:\n    metadata: {{name: '{name}', namespace: x}}\n    \
         spec: {{project: default, source: {{path: a, repoURL: b}}}}\n  {more}{CLUSTERS}"
    );
    let tree = Fixture::new(&text, FILES);
    applications(&tree.documents[0], &tree).unwrap().map(|(applications, _)| applications)
}

fn names(is_go: bool, generator: &str, name: &str) -> String {
    match generate(is_go, generator, name, "") {
        Ok(all) => all.iter().map(|one| one.str_at(&["metadata", "name"]).unwrap()).collect::<Vec<_>>().join(" "),
        Err(error) => error.message().replace("ApplicationSet all: ", ""),
    }
}

#[test]
fn each_generator_gives_its_parameters_in_both_styles() {
    let folders = "git: {directories: [{path: apps/old, exclude: true}, {path: 'apps/*'}]}";
    let files = "git: {files: [{path: 'envs/*.json'}], pathParamPrefix: p}";
    for (generator, plain, go, expected) in [
        ("list: {elements: [{a: b, values: {c: d}}]}", "{{a}}-{{ values.c }}", "{{.a}}-{{.values.c}}", "b-d"),
        ("list: {elements: [{a: b}], elementsYaml: '[{a: c}]'}", "{{a}}", "{{.a}}", "b c"),
        (
            folders,
            "{{path[0]}}:{{path.basenameNormalized}}:{{path}}",
            "{{index .path.segments 0}}:{{.path.basenameNormalized}}:{{.path.path}}",
            "apps:shop-1:apps/Shop_1 apps:cart:apps/cart",
        ),
        (
            files,
            "{{cluster.name}}:{{p.path.basename}}:{{p.path.filename}}",
            "{{.cluster.name}}:{{.p.path.basename}}:{{.p.path.filename}}",
            "eu:prod:config.json us1:us:config.json us2:us:config.json",
        ),
        ("clusters: {}", "{{nameNormalized}}", "{{.nameNormalized}}", "prod-1 in-cluster"),
        (
            "clusters: {selector: {matchLabels: {env: prod}}}",
            "{{metadata.labels.env}}:{{server}}",
            "{{.metadata.labels.env}}:{{.server}}",
            "prod:https://a.example",
        ),
        (
            "{list: {elements: [{a: b}, {a: c}]}, selector: {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}}",
            "{{a}}",
            "{{.a}}",
            "c",
        ),
        (
            "merge: {mergeKeys: [a], generators: [{list: {elements: [{a: b, v: p}, {a: c, v: p}]}}, \
             {list: {elements: [{a: c, v: q}, {a: d, v: q}]}}]}",
            "{{a}}{{v}}",
            "{{.a}}{{.v}}",
            "bp cq",
        ),
    ] {
        assert_eq!(names(false, generator, plain), expected);
        assert_eq!(names(true, generator, go), expected);
    }
}

#[test]
fn the_second_generator_of_a_matrix_reads_the_first() {
    let from_file = "matrix: {generators: [{git: {files: [{path: 'envs/eu/**/config.json'}]}}, \
        {list: {elements: [], elementsYaml: '{{ .apps | toJson }}'}}]}";
    assert_eq!(names(true, from_file, "{{.cluster.name}}-{{.app}}"), "eu-x eu-y");
    let with_values = "matrix: {generators: [{list: {elements: [{a: cart}, {a: old}]}}, \
        {git: {directories: [{path: 'apps/{{.a}}'}], values: {one: '{{.a}}', two: '{{.path.path}}'}}}]}";
    assert_eq!(names(true, with_values, "{{.values.one}}:{{.values.two}}"), "cart:apps/cart old:apps/old");
    let clash = "matrix: {generators: [{list: {elements: [{a: b}]}}, {list: {elements: [{a: c}]}}]}";
    assert_eq!(names(true, clash, "{{.a}}"), "b");
    assert_eq!(names(false, clash, "{{a}}"), "the generators of a matrix give `a` different values");
}

#[test]
fn what_cannot_be_generated_is_named() {
    let many = "list: {elementsYaml: '[{{ range until 80 }}{}, {{ end }}]'}";
    let inner = format!("matrix: {{generators: [{{list: {{elements: [{}]}}}}, {{{many}}}]}}", "{a: b}, ".repeat(80));
    for (generator, message) in [
        ("pullRequest: {github: {}}", "the pullRequest generator is not supported"),
        ("list: {elements: [{a: b}, {a: c}]}", "it generates two Applications named same"),
        ("list: {elements: [a]}", "parameters must be a map, or a list of maps"),
        ("{}", "each entry of `generators` must have one generator"),
        (&inner, "it generates more than 5000 Applications"),
    ] {
        assert_eq!(names(true, generator, "same"), message);
    }
}

#[test]
fn an_application_has_its_templates_lines_and_its_sets_namespace() {
    let list =
        "list: {elements: [{a: b}], template: {metadata: {}, spec: {project: '', source: {path: '{{a}}/{{c}}'}}}}";
    let application = &generate(false, list, "{{a}}", "").unwrap()[0];
    let metadata = json!({"name": "b", "namespace": "argocd", "finalizers": [nodes::FINALIZER]});
    assert_eq!(to_json(application)["metadata"], metadata);
    assert_eq!(
        to_json(application)["spec"],
        json!({"project": "default", "source": {"path": "b/{{c}}", "repoURL": "b"}})
    );
    let line = |field| application.at(&["spec", "source", field]).unwrap().origin.line();
    assert_eq!([line("path"), line("repoURL")], [6, 9]);

    let preserved = generate(false, list, "a", "syncPolicy: {preserveResourcesOnDeletion: true}").unwrap();
    assert!(preserved[0].at(&["metadata", "finalizers"]).is_none());
}

#[test]
fn a_patch_changes_anything_but_the_project() {
    let patch = "templatePatch: '{{ if .auto }}spec: {project: other, syncPolicy: {automated: {}}}{{ end }}'";
    let all = generate(true, "list: {elements: [{a: b, auto: true}, {a: c}]}", "{{.a}}", patch).unwrap();
    let specs: Vec<_> = all.iter().map(|one| to_json(one)["spec"].take()).collect();
    assert_eq!([&specs[0]["syncPolicy"], &specs[1]["syncPolicy"]], [&json!({"automated": {}}), &json!(null)]);
    assert_eq!(specs[0]["project"], "default");
}

fn release(target: &str, source: &str, more: &str) -> TemplateRelease {
    let text = format!(
        "{{apiVersion: trel.dev/v1alpha1, kind: TemplateRelease, metadata: {{name: in-{target}, namespace: argocd}}, spec: \
         {{serviceAccountName: {target}, targetNamespace: {target}, {more} \
         sources: [{{name: app, git: {{url: 'https://example.com/a'}}, {source}}}]}}}}"
    );
    TemplateRelease::from_document(&nodes::parse("release", &text).unwrap()).unwrap()
}

#[test]
fn releases_that_differ_in_their_values_make_a_set() {
    let chart = "renderer: Helm, releaseName: shop";
    let file = "valuesFrom: [{file: {source: app, path: a.yaml}}],";
    let releases = [release("a", chart, &format!("{file} values: {{size: 1}},")), release("b", chart, file)];
    let spec = json!(as_set("all", &releases).unwrap().spec);
    assert_eq!(spec["namespaceSelector"]["matchExpressions"][0]["values"], json!(["a", "b"]));
    assert_eq!(spec["template"]["spec"]["serviceAccountName"], "all-deployer");
    assert_eq!(spec["template"]["spec"]["valuesFrom"][0]["file"]["path"], "a.yaml");
    let own = json!({"selector": {"matchLabels": {"kubernetes.io/metadata.name": "a"}}, "values": {"size": 1}});
    assert_eq!(spec["namespaceValues"], json!([own]));

    // In the template, the values would lose to a namespace's file.
    let releases =
        [release("a", chart, &format!("{file} values: {{size: 1}},")), release("b", chart, "values: {size: 1},")];
    let spec = json!(as_set("all", &releases).unwrap().spec);
    assert_eq!(spec["namespaceValues"][0]["values"], json!({"size": 1}));
}

#[test]
fn releases_that_a_set_would_change_make_none() {
    let plain = "renderer: Plain";
    let pair = |one, other, more| [release("a", one, more), release("b", other, more)];
    assert!(as_set("all", &pair(plain, plain, "")).is_some());
    for releases in [
        &[release("a", plain, "")][..],
        &[release("a", plain, ""), release("a", plain, "")],
        &pair(plain, "renderer: Plain, path: b", ""),
        &pair("renderer: Helm", "renderer: Helm", ""),
        &pair("renderer: Helm, releaseName: a", "renderer: Helm, releaseName: b", ""),
        &pair(plain, plain, "createNamespace: true,"),
        &pair(plain, plain, "suspend: true,"),
    ] {
        assert!(as_set("all", releases).is_none(), "{}", json!(releases));
    }
}
