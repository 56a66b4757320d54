//! Files as people save them give the same objects as clean ones, or a message with the cause and the place.

use crate::support::Project;

const MANIFESTS: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    Grüße 世界 🚀\n    two\n  last: x\n";
const TEMPLATE: &str = "#@ load(\"@ytt:data\", \"data\")\n#@ load(\"lib.star\", \"twice\")\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\ndata:\n  #@ if True:\n  text: #@ twice(data.values.word)\n  #@ end\n";
const LIBRARY: &str = "def twice(word):\n  return word + \"é\" + word\nend\n";
const KUSTOMIZATION: &str = "resources:\n- a.yaml\nnamePrefix: k-\ncommonAnnotations:\n  by: Zoë\n";
const RELEASE: &str = "apiVersion: trel.dev/v1alpha1
kind: TemplateRelease
metadata:
  name: shop
spec:
  valuesFrom:
  - file: {source: 'y', path: values.txt}
  sources:
  - {name: 'y', git: {url: 'https://example.com/y.git'}}
  - {name: k, git: {url: 'https://example.com/k.git'}}
  overlays:
  - snipper: |
      'data:note': naïve
";

const FILES: [(&str, &str); 7] = [
    ("release.yaml", RELEASE),
    ("y/a.yaml", MANIFESTS),
    ("y/b.yaml", TEMPLATE),
    ("y/lib.star", LIBRARY),
    ("y/values.txt", "word: |\n  ñ\nother: 1\n"),
    ("k/kustomization.yaml", KUSTOMIZATION),
    ("k/a.yaml", MANIFESTS),
];
const RENDER: &str = "render release.yaml --source y=y --source k=k";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn the_way_a_file_is_saved_changes_no_object() {
    type Save = fn(&str) -> Vec<u8>;
    let any_text: [(&str, Save); 4] = [
        ("CRLF", |text| text.replace('\n', "\r\n").into()),
        ("BOM", |text| format!("\u{feff}{text}").into()),
        ("UTF-16", utf16),
        ("no final newline", |text| if text.ends_with("naïve\n") { text } else { text.trim_end() }.into()),
    ];
    let yaml: [(&str, Save); 2] = [
        ("empty documents", |text| format!("{text}---\n---\n").into()),
        ("an end marker", |text| format!("{text}...\n").into()),
    ];
    let clean = Project::new(&FILES).trel(RENDER).ok();
    assert!(clean.contains("Grüße 世界") && clean.contains("name: k-a"), "{clean}");
    for (index, (way, save)) in any_text.iter().chain(&yaml).enumerate() {
        let project = Project::new(&FILES);
        for (path, _) in FILES.iter().filter(|(path, _)| index < any_text.len() || !path.ends_with(".star")) {
            project.write(path, save(&std::fs::read_to_string(project.path(path)).unwrap()));
        }
        let run = project.trel(RENDER);
        assert_eq!(run.stdout, clean, "{way}: {}", run.stderr);
    }
}

#[test]
fn json_lists_and_dumps_are_manifests_too() {
    let clean = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  k: v\n";
    let json = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "v"}}"#;
    let dump = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  uid: 1b2c\n  resourceVersion: '7'\n  generation: 2\n  \
        creationTimestamp: '2024-01-01T00:00:00Z'\n  managedFields: [{manager: kubectl}]\n  annotations:\n    \
        kubectl.kubernetes.io/last-applied-configuration: '{}'\ndata:\n  k: v\nstatus: {phase: Active}\n";
    let list =
        format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{json}], "metadata": {{"resourceVersion": ""}}}}"#);
    let tabbed = json.replace(", ", ",\n\t");
    let expected = Project::new(&[("app/a.yaml", clean)]).trel("render app").ok();
    let forms = [
        ("a.yml", clean),
        ("a.json", json),
        ("a.json", &tabbed),
        ("a.yaml", json),
        ("a.json", &list),
        ("a.yaml", &list),
        ("a.yaml", dump),
    ];
    for (name, text) in forms {
        assert_eq!(Project::new(&[(&format!("app/{name}"), text)]).trel("render app").ok(), expected, "{text}");
    }
}

#[test]
fn common_mistakes_get_their_cause_and_their_line() {
    for (path, from, to, words) in [
        ("y/a.yaml", "  name", "\tname", ["tab", "y/a.yaml:4"]),
        ("k/a.yaml", "  name", "\tname", ["tab", "k/a.yaml:4"]),
        ("release.yaml", "  name", "\tname", ["tab", "release.yaml:4"]),
        ("release.yaml", "overlays", "overlay", ["did you mean `overlays`", "release.yaml:11"]),
        ("release.yaml", "kind: TemplateRelease\n", "", ["no `kind`", "release.yaml:1"]),
        ("release.yaml", "TemplateRelease", "TemplateRelase", ["did you mean `TemplateRelease`", "release.yaml:2"]),
        ("release.yaml", "name: shop", "name: {{ .Values.name }}", ["Go template", "release.yaml:4"]),
        ("release.yaml", "name: shop", "name: shop\n  namspace: a", ["did you mean `namespace`", "release.yaml:5"]),
        ("k/kustomization.yaml", "namePrefix", "namePrefx", ["did you mean `namePrefix`", "k/kustomization.yaml:3"]),
        ("y/a.yaml", "kind: ConfigMap\n", "", ["no `kind`", "y/a.yaml:1"]),
        ("k/a.yaml", "kind: ConfigMap\n", "", ["`kind`", "k/a.yaml:1"]),
        ("y/a.yaml", "last: x", "last: {{ .Values.x }}", ["Go template", "y/a.yaml:9"]),
        ("k/a.yaml", "last: x", "last: {{ .Values.x }}", ["Go template", "k/a.yaml:9"]),
        ("y/a.yaml", "\ndata:", "\n{{- if .Values.x }}\ndata:", ["Go template", "y/a.yaml:5"]),
        ("y/values.txt", "other: 1", "other: {{ .Values.x }}", ["Go template", "y/values.txt:3"]),
    ] {
        let project = Project::new(&FILES);
        project.write(path, std::fs::read_to_string(project.path(path)).unwrap().replacen(from, to, 1));
        project.trel(RENDER).fails(&words);
    }
}
