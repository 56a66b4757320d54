//! What depends on a repository's files. The rest is in tests/cases/import-argo.md.

use ignore::gitignore::GitignoreBuilder;
use serde_json::{Value, json};

use super::fixtures::Fixture;
use crate::convert::{self, Converted};
use crate::yaml::Result;

const MANIFEST: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

fn convert(source: &str, files: &[(&str, &str)]) -> Result<Converted> {
    let text = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: shop}}\nspec:\n  project: default\n  \
         destination: {{name: in-cluster, namespace: web}}\n  source: {{repoURL: 'https://example.com/a', {source}}}"
    );
    let tree = Fixture::new(&text, files);
    convert::release(&tree.documents[0], &tree).unwrap()
}

fn spec(source: &str, files: &[(&str, &str)]) -> Value {
    json!(convert(source, files).unwrap().release.spec)
}

#[test]
fn options_pick_the_renderer_and_else_the_files_do() {
    for (options, names, renderer) in [
        ("", &["a/Chart.yaml"][..], "Helm"),
        ("", &["a/Chart.yaml", "a/kustomization.yml"], "Kustomize"),
        ("", &["a/b/Chart.yaml"], "Plain"),
        ("directory: {recurse: false, jsonnet: {}}", &["a/Chart.yaml"], "Helm"),
        ("directory: {recurse: true}", &["a/Chart.yaml"], "Plain"),
        ("helm: {releaseName: b}", &["a/Chart.yaml", "a/kustomization.yml"], "Helm"),
    ] {
        let files: Vec<_> = names.iter().map(|name| (*name, MANIFEST)).collect();
        let converted = convert(&format!("path: a, {options}"), &files).unwrap();
        assert_eq!(json!(converted.release.spec)["sources"][0]["renderer"], renderer, "{options} {names:?}");
        assert!(converted.warnings.is_empty(), "{options}");
    }
}

#[test]
fn a_directory_gives_the_files_that_argo_cd_reads() {
    let names = ["a.yaml", "b.yml", "conf/c.yaml", "conf/deep/d.yaml", "config.yaml", "e/conf/f.yaml"];
    for folder in [".", "apps/[x]"] {
        let paths = names.map(|name| crate::files::join(folder, name));
        let files: Vec<_> = paths.iter().map(|path| (path.as_str(), MANIFEST)).collect();
        for (options, expected) in [
            ("", "a.yaml b.yml config.yaml"),
            ("include: '*.yaml'", "a.yaml config.yaml"),
            ("include: '{a.yaml,*.yml,conf/*}'", "a.yaml b.yml"),
            ("recurse: true, include: '*.yaml', exclude: 'conf/*'", "a.yaml config.yaml e/conf/f.yaml"),
            ("recurse: true, include: 'conf*'", "conf/c.yaml conf/deep/d.yaml config.yaml"),
            ("recurse: true, include: '**/conf/*.yaml'", "e/conf/f.yaml"),
            ("recurse: true, exclude: '{conf,{a,b}.*,e/**}'", "conf/c.yaml conf/deep/d.yaml config.yaml"),
        ] {
            let spec = spec(&format!("path: '{folder}', directory: {{{options}}}"), &files);
            let mut builder = GitignoreBuilder::new(".");
            for pattern in spec["sources"][0]["ignore"].as_array().unwrap() {
                builder.add_line(None, pattern.as_str().unwrap()).unwrap();
            }
            let rules = builder.build().unwrap();
            let is_kept = |path: &str| {
                let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
                !rules.matched(path, false).is_ignore() && !folders.any(|it| rules.matched(it, true).is_ignore())
            };
            let kept: Vec<_> = names.iter().zip(&paths).filter(|(_, path)| is_kept(path)).map(|it| *it.0).collect();
            assert_eq!(kept.join(" "), expected, "{folder}: {options}");
        }
    }
}

#[test]
fn files_that_are_no_manifests_are_left_out() {
    let skipped = format!("# +argocd:skip-file-rendering\n{MANIFEST}");
    let files = [("a/ok.yaml", MANIFEST), ("a/skip.yaml", &skipped), ("a/values.yaml", "replicas: 1")];
    assert_eq!(spec("path: a", &files)["sources"][0]["ignore"], json!(["/a/*/", "/a/skip.yaml", "/a/values.yaml"]));
}

#[test]
fn jsonnet_is_refused_only_where_it_would_run() {
    let files = [("a/ok.yaml", MANIFEST), ("a/lib/main.jsonnet", "{}")];
    assert!(convert("path: a", &files).is_ok());
    let error = convert("path: a, directory: {recurse: true}", &files).err().unwrap();
    assert_eq!(error.message(), "Application shop: Jsonnet is not supported (a/lib/main.jsonnet)");
}

#[test]
fn the_override_files_patch_the_options_in_order() {
    let files = [
        ("a/.argocd-source.yaml", "{path: other, kustomize: {namePrefix: all-, nameSuffix: null, images: ['a:1']}}"),
        ("a/.argocd-source-shop.yaml", "kustomize: {images: ['a:2']}"),
        ("a/.argocd-source-other.yaml", "kustomize: {images: ['a:3']}"),
    ];
    let source = &spec("path: a, kustomize: {nameSuffix: -x, namespace: b}", &files)["sources"][0];
    assert_eq!(source["path"], "a");
    let expected =
        json!({"namespace": "b", "namePrefix": "all-", "images": [{"name": "a", "newName": "a", "newTag": "2"}]});
    assert_eq!(source["kustomize"], expected);
}

#[test]
fn an_image_that_would_have_lost_its_tag_gets_a_warning() {
    let files = [("a/kustomization.yaml", "images: [{name: a, newTag: v1}, {name: b, newName: c}]")];
    for (image, warnings) in [("a=z", 1), ("a=z:*", 0), ("a=z:v2", 0), ("b=z", 0)] {
        let converted = convert(&format!("path: a, kustomize: {{images: ['{image}']}}"), &files).unwrap();
        assert_eq!(converted.warnings.len(), warnings, "{image}");
    }
}

#[test]
fn a_glob_of_value_files_leaves_a_named_file_its_place() {
    let files = [("a/env/1.yaml", ""), ("a/env/2.yaml", ""), ("a/env/3.yaml", ""), ("a/env/deep/4.yaml", "")];
    let spec = spec("path: a, helm: {valueFiles: ['env/*.yaml', env/1.yaml]}", &files);
    let paths: Vec<_> = spec["valuesFrom"].as_array().unwrap().iter().map(|from| &from["file"]["path"]).collect();
    assert_eq!(paths, ["a/env/2.yaml", "a/env/3.yaml", "a/env/1.yaml"]);
}

#[test]
fn a_revision_is_a_range_only_if_it_is_no_version() {
    let commit = "0123456789abcdef0123456789abcdef01234567";
    for (revision, field) in [
        ("main", "ref"),
        ("v1.2", "ref"),
        ("1234567", "ref"),
        ("1.2.*", "semver"),
        (">=1 <2", "semver"),
        (commit, "commit"),
    ] {
        let spec = spec(&format!("path: a, targetRevision: '{revision}'"), &[(".gitmodules", "")]);
        assert_eq!(
            spec["sources"][0]["git"],
            json!({"url": "https://example.com/a", field: revision, "submodules": true})
        );
    }
}

#[test]
fn one_that_needs_its_commit_stays_unless_that_is_fixed() {
    let helm = "path: a, helm: {parameters: [{name: tag, value: v$ARGOCD_APP_REVISION_SHORT}]}";
    assert!(convert(helm, &[]).unwrap().stays.is_some());
    let pinned = convert(&format!("{helm}, targetRevision: {}", "ab".repeat(20)), &[]).unwrap();
    assert_eq!((pinned.stays, &json!(pinned.release.spec.values)), (None, &json!({"tag": "vabababa"})));
}

#[test]
fn a_destination_is_local_or_has_a_secret_or_stays() {
    let secret = |name: &str, server: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, labels: \
             {{argocd.argoproj.io/secret-type: cluster}}}}, stringData: {{name: {name}, server: '{server}'}}}}\n"
        )
    };
    let secrets = secret("home", "https://kubernetes.default.svc") + &secret("far", "https://far.example");
    for (destination, stays, cluster) in [
        ("server: 'https://kubernetes.default.svc:443/'", false, None),
        ("server: 'https://kubernetes.default.svc.example'", true, None),
        ("name: home", false, None),
        ("name: far", false, Some("far")),
        ("server: 'https://far.example/'", false, Some("far")),
        ("name: unknown", true, None),
    ] {
        let text = format!(
            "{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: a}}, spec: \
             {{destination: {{{destination}}}, source: {{repoURL: 'https://example.com/a', path: a}}}}}}\n{secrets}"
        );
        let tree = Fixture::new(&text, &[]);
        let converted = convert::release(&tree.documents[0], &tree).unwrap().unwrap();
        let named = converted.release.spec.cluster.as_ref().map(|cluster| &*cluster.secret_name);
        assert_eq!((converted.stays.is_some(), named), (stays, cluster), "{destination}");
    }
}
