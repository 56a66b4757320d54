//! `trel kustomize build` on the cases in tests/kustomize, and its errors and flags.
//!
//! A case is one file: parts that each start with `=== path`, of which the last, `=== stdout`, is what kustomize
//! 5.8.1 prints for the others.

use std::fs;

use crate::support::{Project, assert_contains, config_map};

pub struct Case {
    pub name: String,
    pub project: Project,
    pub expected: String,
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kustomize")).unwrap().flatten() {
        let text = format!("\n{}", fs::read_to_string(entry.path()).unwrap());
        let (files, expected) = text.split_once("\n=== stdout\n").unwrap();
        let project = Project::new(&[]);
        for (path, content) in files.split("\n=== ").skip(1).map(|part| part.split_once('\n').unwrap()) {
            project.write(path, format!("{content}\n"));
        }
        cases.push(Case { name: entry.file_name().display().to_string(), project, expected: expected.to_owned() });
    }
    assert!(!cases.is_empty());
    cases
}

#[test]
fn every_case_prints_what_kustomize_prints() {
    for case in cases() {
        let actual = case.project.trel("kustomize build").ok();
        assert!(actual == case.expected, "{} prints:\n{actual}", case.name);
    }
}

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n  - name: c\n    \
    ports: [{containerPort: 80, protocol: TCP}]\n    env: [{value: nameless}, {name: A}]\n";

pub fn with_pod(fields: &str) -> Project {
    Project::new(&[("kustomization.yaml", &format!("resources: [pod.yaml]\n{fields}\n")), ("pod.yaml", POD)])
}

fn patch(spec: &str) -> String {
    format!("patches:\n- patch: |\n    apiVersion: v1\n    kind: Pod\n    metadata: {{name: web}}\n    spec: {spec}")
}

/// The fields of kustomizations that fail, each with parts of trel's error.
pub fn mistakes() -> Vec<(String, &'static [&'static str])> {
    let mistakes = [
        ("namePrefx: a-", &["unknown field `namePrefx`", "`namePrefix`?", "kustomization.yaml:2"][..]),
        ("images:\n- name: a\n  newTag: 1.10", &["newTag", "quotes", "kustomization.yaml:4"]),
        ("bases: [pod.yaml]", &["Pod web is defined twice", "pod.yaml:1"]),
        ("bases: [.]", &["cycle", "kustomization.yaml:2"]),
        ("components: [gone]", &["`gone` does not exist"]),
        ("replicas: [{name: web, count: 2}]", &["no object that has replicas is named `web`"]),
        ("configMapGenerator: [{name: a, behavior: merge}]", &["nothing to merge into"]),
        ("configMapGenerator: [{name: a, literals: [k=1, k=2]}]", &["the key `k` is given twice"]),
        (&patch("{}").replace("web", "wbe"), &["Pod wbe", "`web`?", "kustomization.yaml:4"]),
        (&patch("{containers: {name: c}}"), &["type map", "type array", "kustomization.yaml:7"]),
        (&patch("{containers: [{image: a}]}"), &["merged by `name`", "kustomization.yaml:7"]),
        (
            "patches:\n- target: {kind: Pod}\n  patch: |\n    - {op: remove, path: /spec/x}",
            &["cannot remove `/spec/x`", "yaml:5"],
        ),
        (
            "patches: [{target: {name: '('}, patch: '[{op: remove, path: /spec}]'}]",
            &["`(` is not a valid regular expression"],
        ),
        ("replacements: [{source: {kind: Job}, targets: []}]", &["source matches no object"]),
        ("replacements: [{sourceValue: a, targets: [{select: {}, fieldPaths: [spec.x]}]}]", &["no field `spec.x`"]),
        (
            "vars: [{name: V, objref: {apiVersion: v1, kind: Pod, name: db}}]",
            &["`V` names an object that is not there"],
        ),
        ("helmCharts: [{name: a}]", &["--enable-helm"]),
    ];
    mistakes.map(|(fields, texts)| (fields.to_owned(), texts)).into()
}

#[test]
fn mistakes_are_reported_at_their_line() {
    for (fields, texts) in mistakes() {
        with_pod(&fields).trel("kustomize build").fails(texts);
    }
}

#[test]
fn a_patch_that_kustomize_ignores_gets_a_warning() {
    let unpatched = with_pod("").trel("kustomize build").ok();
    for spec in [
        "{containers: [{name: c, ports: [{containerPort: 80, name: http}]}]}",
        "{containers: [{name: c, $patch: replace}]}",
    ] {
        let run = with_pod(&patch(spec)).trel("kustomize build");
        assert_contains(&run.stderr, &["warning", "has no effect", "kustomization.yaml:7"]);
        assert_eq!(run.ok(), unpatched);
    }
}

#[test]
fn an_item_without_its_merge_key_does_not_cost_the_others() {
    let output = with_pod(&patch("{containers: [{name: c, env: [{name: B}]}]}")).trel("kustomize build").ok();
    assert_contains(&output, &["- name: B\n    - value: nameless\n    - name: A\n"]);
}

#[test]
fn files_outside_the_folder_need_the_flag_even_through_a_link() {
    let project =
        Project::new(&[("a.yaml", &config_map("a", "{}")), ("direct/kustomization.yaml", "resources: [../a.yaml]")]);
    project.write("linked/kustomization.yaml", "resources: [a.yaml]");
    project.link("linked/a.yaml", "../a.yaml");
    for folder in ["direct", "linked"] {
        project.trel(&format!("kustomize build {folder}")).fails(&["is outside", folder]);
        assert_contains(
            &project.trel(&format!("kustomize build {folder} --load-restrictor LoadRestrictionsNone")).ok(),
            &["name: a"],
        );
    }
}

#[test]
fn output_goes_to_a_file_or_to_a_file_for_each_object() {
    let project = with_pod("configMapGenerator: [{name: a, options: {disableNameSuffixHash: true}}]");
    let printed = project.trel("kustomize build").ok();
    project.write("out/.keep", "");
    assert_eq!(project.trel("kustomize build -o all.yaml").ok() + &project.trel("kustomize build -o out").ok(), "");
    let read = |path| fs::read_to_string(project.path(path)).unwrap();
    assert_eq!(read("all.yaml"), printed);
    assert_eq!(read("out/v1_configmap_a.yaml") + "---\n" + &read("out/v1_pod_web.yaml"), printed);
    assert!(project.trel("kustomize build --reorder none").ok().starts_with("apiVersion: v1\nkind: Pod\n"));
}

#[test]
fn files_saved_on_windows_build_the_same() {
    let kustomization = format!(
        "resources: [pod.yaml]\nconfigMapGenerator: [{{name: a, envs: [a.env]}}]\n{}\n",
        patch("{hostPID: true}")
    );
    let files = [("kustomization.yaml", kustomization.as_str()), ("pod.yaml", POD), ("a.env", "A=1\nB=2\n")];
    let windows = Project::new(&[]);
    files.iter().for_each(|(path, text)| windows.write(path, format!("\u{feff}{}", text.replace('\n', "\r\n"))));
    assert_eq!(windows.trel("kustomize build").ok(), Project::new(&files).trel("kustomize build").ok());
}
