//! `trel render`: sources, values, and how documents become objects.

use serde_json::{Value, json};

use crate::support::{Project, assert_contains, config_map, names, release, render};

/// Renders one object that holds all the values that its source got.
fn echo(name: &str) -> Value {
    let head = "#@ load(\"@ytt:data\", \"data\")\napiVersion: v1\nkind: ConfigMap";
    json!({"echo.yaml": format!("{head}\nmetadata: {{name: {name}}}\ngot: #@ data.values\n")})
}

fn folder(manifest: &str) -> crate::support::Run {
    Project::new(&[("app/a.yaml", manifest)]).trel("render app -n team -o json")
}

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n";

#[test]
fn a_folder_renders_as_yaml_in_the_given_namespace() {
    let project = Project::new(&[("app/b.yml", &config_map("b", "{}")), ("app/a.yaml", &config_map("a", "{k: 'on'}"))]);
    let one = |name, data| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  namespace: team\ndata:{data}\n")
    };
    assert_eq!(
        project.trel("render app -n team").ok(),
        format!("{}---\n{}", one("a", "\n  k: \"on\""), one("b", " {}"))
    );
}

#[test]
fn files_as_people_save_them_give_the_same_objects() {
    let clean = config_map("a", "{k: é}");
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let json = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "é"}}"#;
    let dump = clean.replace("  name: a", "  name: a\n  uid: '1'\n  resourceVersion: '7'\n  managedFields: []");
    for (name, content) in [
        ("a.yaml", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes()),
        ("a.yml", format!("---\n# nothing\n{clean}...\n---\n{{}}").into_bytes()),
        ("a.yaml", utf16),
        ("a.json", json.into()),
        ("a.yaml", format!("apiVersion: v1\nkind: List\nitems: [{json}]").into_bytes()),
        ("a.yaml", dump.into_bytes()),
    ] {
        let project = Project::new(&[]);
        project.write(&format!("app/{name}"), content);
        assert_eq!(project.trel("render app -n team -o json").objects(), folder(&clean).objects());
    }
}

#[test]
fn hidden_files_and_json_data_are_not_manifests() {
    let manifest = config_map("a", "{}");
    let files =
        [("a.yaml", &*manifest), (".github/ci.yml", "on: push"), (".lint.yaml", "x: 1"), ("board.json", "{\"x\": 1}")];
    assert_eq!(names(&Project::new(&files).trel("render . -o json").objects()), ["a"]);
}

#[test]
fn a_source_with_no_manifest_is_an_error_and_not_an_empty_render() {
    Project::new(&[("app/README.md", "hello")]).trel("render app").fails(&["holds no YAML file"]);
    let source = json!({"name": "app", "path": "deploy", "inline": {"a.yaml": config_map("a", "{}")}});
    render(json!({"sources": [source]}), "").fails(&["source `app`", "`deploy` does not exist"]);
}

#[test]
fn values_merge_in_order_and_keep_their_types() {
    let beside = config_map("base", "{values.yaml: '{a: {b: 1, c: 1}, list: [1, 2], z: 1}', pin: '0123'}")
        + &format!("---\n{SECRET}data: {{more: {}}}", "YToge2M6IDJ9");
    let from = json!([
        {"configMap": {"name": "base"}},
        {"secret": {"name": "db", "key": "more"}},
        {"configMap": {"name": "base", "key": "pin"}, "toPath": "a[\"x.y\"].pin"},
    ]);
    let spec = json!({"sources": [{"name": "app", "inline": echo("a")}], "valuesFrom": from, "values": {"list": [true], "z": "1"}});
    let got = json!({"a": {"b": 1, "c": 2, "x.y": {"pin": "0123"}}, "list": [true], "z": "1"});
    assert_eq!(render(spec, &beside).objects()[0]["got"], got);
}

#[test]
fn a_source_gets_all_values_a_subtree_or_only_its_own() {
    let sources = json!([
        {"name": "all", "inline": echo("all")},
        {"name": "part", "inline": echo("part"), "valuesPath": "cache"},
        {"name": "own", "inline": echo("own"), "values": {"mine": 1}},
        {"name": "both", "inline": echo("both"), "valuesPath": "cache", "values": {"mine": 1}},
    ]);
    let objects = render(json!({"sources": sources, "values": {"cache": {"size": 2}}}), "").objects();
    let got: Vec<_> = objects.iter().map(|object| object["got"].clone()).collect();
    assert_eq!(
        got,
        [json!({"cache": {"size": 2}}), json!({"size": 2}), json!({"mine": 1}), json!({"size": 2, "mine": 1})]
    );
}

#[test]
fn values_that_cannot_be_had_say_which() {
    let with = |from: Value| json!({"sources": [{"name": "app", "inline": echo("a")}], "valuesFrom": [from]});
    let beside = config_map("base", "{values.yml: 'a: 1', word: hello}");
    render(with(json!({"secret": {"name": "db"}})), &beside).fails(&["Secret team/db"]);
    render(with(json!({"configMap": {"name": "base"}})), &beside).fails(&["no key `values.yaml`", "`values.yml`?"]);
    render(with(json!({"configMap": {"name": "base", "key": "word"}})), &beside).fails(&["must be a map", "toPath"]);
    render(with(json!({"configMap": {"name": "base", "key": "word"}, "toPath": "a[0]"})), &beside)
        .fails(&["into a list"]);
}

#[test]
fn no_spelling_of_a_secret_value_reaches_an_error_or_a_warning() {
    let head = "#@ load(\"@ytt:data\", \"data\")\n#@ load(\"@ytt:base64\", \"base64\")\n#@ p = data.values.password\n";
    let beside = format!("{SECRET}stringData: {{password: 'hunter\"2-marker', values.yaml: 'a: [marker'}}");
    for line in [
        "#@ fail(p)",
        "#@ fail([p, p.upper()])",
        "#@ fail(base64.encode(p), base64.encode('me:' + p), base64.encode('user:' + p))",
        "#@ print(p)\n#@ int(p)",
        "apiVersion: v1\nmetadata: {name: a}\nkind: #@ p",
    ] {
        let from = json!([{"secret": {"name": "db", "key": "password"}, "toPath": "password"}]);
        let spec =
            json!({"sources": [{"name": "app", "inline": {"a.yaml": format!("{head}{line}\n")}}], "valuesFrom": from});
        let error = render(spec, &beside).fails(&["(secret)", "app/a.yaml:"]).to_lowercase();
        for spelling in ["hunter", "marker", "ahvudgvy", "bnrlciiy", "dw50zxii"] {
            assert!(!error.contains(spelling), "{error}");
        }
    }
    let spec = json!({"sources": [{"name": "app", "inline": echo("a")}], "valuesFrom": [{"secret": {"name": "db"}}]});
    assert!(!render(spec, &beside).fails(&["Secret team/db, key values.yaml", "not valid YAML"]).contains("marker"));
}

#[test]
fn templates_see_the_release_and_its_target_namespace() {
    let template = "#@ load(\"@trel:release\", \"release\")\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ngot: #@ release\n";
    let spec = json!({"targetNamespace": "prod", "sources": [{"name": "app", "inline": {"a.yaml": template}}]});
    let objects =
        render(spec, "apiVersion: v1\nkind: Namespace\nmetadata: {name: prod, labels: {tier: gold}}").objects();
    let target = json!({"name": "prod", "labels": {"tier": "gold"}, "annotations": {}});
    assert_eq!(objects[0]["got"], json!({"name": "shop", "namespace": "team", "target": target}));
    assert_eq!(objects[0]["metadata"]["namespace"], "prod");
}

#[test]
fn only_namespaced_kinds_get_a_namespace() {
    let object = |api_version, kind, more| {
        format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: a{more}}}\n")
    };
    let manifest = [
        object("v1", "Service", ""),
        object("v1", "Secret", ", namespace: other"),
        object("rbac.authorization.k8s.io/v1", "ClusterRole", ", namespace: other"),
        object("example.com/v1", "Zone", ""),
        object("example.com/v1", "Mystery", ""),
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", ""),
        "spec: {group: example.com, scope: Cluster, names: {kind: Zone}}".to_owned(),
    ];
    let run = folder(&manifest.concat());
    assert_contains(&run.stderr, &["warning: the kind Mystery", "app/a.yaml:18"]);
    let namespaces: Vec<_> = run.objects().iter().map(|object| object["metadata"]["namespace"].clone()).collect();
    assert_eq!(json!(namespaces), json!(["team", "other", null, null, "team", null]));
}

#[test]
fn documents_that_are_no_objects_are_all_reported_with_their_lines() {
    let manifest = "apiVersion: v1\nknd: Service\n---\n- a\n---\napiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}\n\
        ---\napiVersion: v1\nkind: Pod\nmetadata: {name: ../secrets/a}\n";
    folder(manifest).fails(&[
        "no `kind`",
        "`knd`",
        "a.yaml:1",
        "a.yaml:3",
        "generateName",
        "not a valid `metadata.name`",
        "a.yaml:12",
    ]);
}

#[test]
fn an_object_in_two_sources_names_both() {
    let explicit = config_map("a", "{}").replace("name: a", "name: a\n  namespace: team");
    let sources = json!([{"name": "one", "inline": {"a.yaml": config_map("a", "{}")}}, {"name": "two", "inline": {"b.yaml": explicit}}]);
    render(json!({"sources": sources}), "").fails(&[
        "`one` and `two`",
        "ConfigMap team/a",
        "one/a.yaml:2",
        "two/b.yaml:2",
    ]);
}

#[test]
fn a_repeated_variable_or_port_is_an_error_but_one_port_on_two_protocols_is_not() {
    let pod = |more| {
        format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: a}}\nspec:\n  containers:\n  - name: c\n    {more}")
    };
    folder(&pod("env:\n    - name: A\n    - name: A")).fails(&[
        "variable A is given twice",
        "a.yaml:9",
        "first given here",
    ]);
    folder(&pod("ports: [{containerPort: 53}, {containerPort: 53, protocol: TCP}]")).fails(&["port 53/TCP"]);
    assert_eq!(folder(&pod("ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]")).objects().len(), 1);
}

#[test]
fn inline_files_lie_over_a_config_map_or_a_local_folder() {
    let files = json!({"a.yaml": config_map("a", "{}"), "b.yaml": config_map("b", "{}")});
    let source = json!({"name": "app", "configMap": {"name": "files"}, "inline": {"b.yaml": config_map("over", "{}")}});
    let file = release(json!({"sources": [source]})) + &config_map("files", &files.to_string());
    let project =
        Project::new(&[("r.yaml", &file), ("dir/b.yaml", "broken: ["), ("dir/c.yaml", &config_map("c", "{}"))]);
    assert_eq!(names(&project.trel("render r.yaml -o json").objects()), ["a", "over"]);
    assert_eq!(names(&project.trel("render r.yaml -o json --source app=dir").objects()), ["over", "c"]);
    project.trel("render r.yaml --source apq=dir").fails(&["no source `apq`", "`app`?"]);
}

#[test]
fn renderers_can_be_named_and_a_source_can_serve_others() {
    let template =
        "#@ load(\"../shared/lib.star\", \"name\")\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: #@ name\n";
    let shared = json!({"lib.star": "name = 'loaded'", "base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": config_map("a", "{}")});
    let sources = json!([
        {"name": "shared", "renderer": "None", "inline": shared},
        {"name": "ytt", "inline": {"a.yaml": template}},
        {"name": "plain", "renderer": "Plain", "inline": {"a.yaml": config_map("plain #@ nothing", "{}")}},
        {"name": "kustomize", "inline": {"kustomization.yaml": "resources: [../shared/base]\nnamePrefix: k-"}},
    ]);
    assert_eq!(names(&render(json!({"sources": sources}), "").objects()), ["loaded", "plain", "k-a"]);
}

#[test]
fn a_bad_spec_is_refused_with_its_line() {
    let head =
        "apiVersion: trel.dev/v1alpha1\nkind: TemplateRelease\nmetadata: {name: a}\nspec:\n  sources:\n  - name: app\n";
    for (rest, texts) in [
        ("    inlin: {}", &["no field `inlin`", "`inline`?", "r.yaml:7"][..]),
        ("    path: a", &["set one of git", "r.yaml:6"]),
        ("    inline: {a.yaml: 1}", &["must be of type string", "r.yaml:7"]),
        ("    inline: {../a.yaml: x}", &["not a path inside the source"]),
        ("    inline: {a.yaml: x}\n    path: ../other", &["leads out of the source"]),
        ("    inline: {}\n    renderer: Jinja", &["must be one of", "Ytt", "r.yaml:8"]),
        ("    inline: {}\n  - {name: app, inline: {}}", &["two sources are named `app`"]),
        ("    git: {url: 'ext::sh'}", &["url` must match", "r.yaml:7"]),
        (
            "    git: {url: 'https://example.invalid', branch: a, tag: b}",
            &["set only one of branch, tag, semver, commit"],
        ),
    ] {
        Project::new(&[("r.yaml", &format!("{head}{rest}\n"))]).trel("render r.yaml").fails(texts);
    }
}

#[test]
fn no_message_shows_a_part_of_a_long_secret() {
    let password = "tulip".repeat(40);
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"key": password}});
    let template = "#@ load('@ytt:data', 'data')\n---\na: #@ range(data.values.password)";
    let mut sources = vec![(json!({"a.yaml": template}), "string")];
    // helm's complaint is cut, wherever that is.
    for padding in [4 << 10, 16 << 10] {
        let failing = format!("{{{{ fail (print (repeat {} `-`) .Values.password) }}}}", padding - 150);
        let chart = json!({"Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "templates/a.yaml": failing});
        sources.push((chart, "helm failed"));
    }
    for (files, cause) in sources {
        let from = json!([{"secret": {"name": "db", "key": "key"}, "toPath": "password"}]);
        let spec = json!({"sources": [{"name": "app", "inline": files}], "valuesFrom": from});
        let error = render(spec, &secret.to_string()).fails(&[cause]);
        assert!(!error.contains("tulip"), "{error}");
    }
}
