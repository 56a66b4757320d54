//! What a kustomization gets from elsewhere: git, a web server, helm, and its own plugins.

use crate::support::{Project, Run, assert_contains, config_map};

fn building(kustomization: &str) -> Project {
    Project::new(&[("kustomization.yaml", kustomization)])
}

#[test]
fn a_remote_base_is_taken_at_its_reference_and_stays_in_its_repository() {
    let repository = Project::new(&[
        ("base/kustomization.yaml", "resources: [a.yaml]"),
        ("base/a.yaml", &config_map("old", "{}")),
        ("prod/kustomization.yaml", "resources: [../base]\nnameSuffix: -prod"),
        ("escape/kustomization.yaml", "resources: [../../elsewhere]"),
    ]);
    let commit = repository.commit();
    repository.git("tag v1");
    repository.write("base/a.yaml", config_map("new", "{}"));
    repository.commit();
    let url = repository.serve();
    let build = |tail: &str| {
        building(&format!("resources: ['git::{url}{tail}']\nbuildMetadata: [originAnnotations]"))
            .trel("kustomize build")
    };
    assert_contains(&build("//prod").ok(), &["name: new-prod"]);
    assert_contains(
        &build("/prod?ref=v1").ok(),
        &["name: old-prod", "path: base/a.yaml", &format!("repo: {url}"), "ref: v1"],
    );
    assert_contains(&Project::new(&[]).trel(&format!("kustomize build {url}//base?ref={commit}")).ok(), &["name: old"]);
    build("//prod?ref=v2").fails(&["`v2` does not exist", "kustomization.yaml:1"]);
    build("//escape").fails(&["leads out of the repository"]);
    build("//../elsewhere").fails(&["leads out of the repository"]);
}

#[test]
fn a_resource_can_be_a_file_on_a_web_server() {
    let url = Project::new(&[("a.yaml", &config_map("a", "{}"))]).serve_files();
    assert_contains(
        &building(&format!("resources: ['{url}/a.yaml']\nnamePrefix: my-")).trel("kustomize build").ok(),
        &["my-a"],
    );
    building(&format!("resources: ['{url}/b.yaml']")).trel("kustomize build").fails(&["404", "kustomization.yaml:1"]);
}

fn chart() -> Project {
    let data = "{got: '{{ .Values.a }} {{ .Values.b }} in {{ .Release.Namespace }}'}";
    Project::new(&[
        ("charts/app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n"),
        ("charts/app/values.yaml", "a: chart\nb: chart\n"),
        ("charts/app/templates/a.yaml", &config_map("{{ .Release.Name }}", data)),
        ("mine.yaml", "a: file\nb: file\n"),
    ])
}

#[test]
fn a_chart_is_rendered_with_its_values_and_then_transformed() {
    let project = chart();
    for (fields, got) in [
        ("", "chart chart in shop"),
        ("valuesFile: mine.yaml, valuesInline: {a: inline}", "inline file in shop"),
        ("valuesInline: {a: inline}, valuesMerge: merge", "chart chart in shop"),
        ("valuesFile: mine.yaml, valuesInline: {a: inline}, valuesMerge: replace", "inline chart in shop"),
        ("valuesInline: {a: inline}, additionalValuesFiles: [mine.yaml], namespace: own", "file file in own"),
    ] {
        project.write(
            "kustomization.yaml",
            format!("namespace: shop\nnamePrefix: my-\nhelmCharts: [{{name: app, releaseName: web, {fields}}}]"),
        );
        assert_contains(&project.trel("kustomize build --enable-helm").ok(), &["name: my-web", got]);
    }
    project.write("kustomization.yaml", "helmCharts: [{name: app, releaseName: --post-renderer=false}]");
    project.trel("kustomize build --enable-helm").fails(&["helm failed", "release name"]);
    project.trel("kustomize build --enable-helm --helm-command no-such-helm").fails(&["no-such-helm was not found"]);
}

#[test]
fn a_chart_is_pulled_from_its_repository() {
    let repository = chart();
    for arguments in [["package", "charts/app"].as_slice(), &["repo", "index", "."]] {
        Run::of(std::process::Command::new("helm").args(arguments).current_dir(repository.path(""))).ok();
    }
    let project =
        building(&format!("helmCharts: [{{name: app, version: 1.0.0, repo: '{}'}}]", repository.serve_files()));
    let run = Run::of(project.command("kustomize build --enable-helm").env("HELM_CACHE_HOME", project.path("cache")));
    assert_contains(&run.ok(), &["name: release-name", "chart chart in default"]);
}

const FUNCTION: &str = "apiVersion: example.com/v1\nkind: Swap\nmetadata:\n  name: swap\n  annotations:\n    \
    config.kubernetes.io/function: 'exec: {path: ./swap.sh, args: [s/before/after/]}'\n";

fn with_function() -> Project {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {volumes: [{configMap: {name: config}}]}";
    Project::new(&[
        (
            "kustomization.yaml",
            "resources: [pod.yaml]\nconfigMapGenerator: [{name: config, literals: [a=before]}]\ntransformers: [swap.yaml]",
        ),
        ("pod.yaml", pod),
        ("swap.yaml", FUNCTION),
        ("swap.sh", "#!/bin/sh\ntouch ran\nexec sed \"$1\"\n"),
    ])
}

#[test]
fn a_function_runs_only_with_both_flags_and_keeps_what_the_build_knows() {
    let project = with_function();
    project.trel("kustomize build").fails(&["Swap", "--enable-alpha-plugins"]);
    project.trel("kustomize build --enable-alpha-plugins").fails(&["--enable-exec"]);
    assert!(!project.path("ran").exists());
    let output = project.trel("kustomize build --enable-alpha-plugins --enable-exec").ok();
    project.write(
        "kustomization.yaml",
        "resources: [pod.yaml]\nconfigMapGenerator: [{name: config, literals: [a=after]}]",
    );
    assert_eq!(output, project.trel("kustomize build").ok());

    project.write(
        "kustomization.yaml",
        "configMapGenerator: [{name: config, literals: [a=before]}]\nvalidators: [swap.yaml]",
    );
    project.trel("kustomize build --enable-alpha-plugins --enable-exec").fails(&["a validator must not change"]);
}

#[cfg(feature = "cli")]
#[test]
fn a_release_never_runs_a_function() {
    let project = with_function();
    project.trel("render .").fails(&["`starlark` overlay", "swap.yaml:1"]);
    assert!(!project.path("ran").exists());
}

#[test]
fn an_installed_plugin_gets_its_configuration_and_arguments() {
    let manifest = config_map(
        "made\n  annotations: {kustomize.config.k8s.io/needs-hash: 'true'}",
        "{a: $2, b: $(grep -c Maker \"$1\") times}",
    );
    let project = Project::new(&[
        ("kustomization.yaml", "generators: [maker.yaml]"),
        ("maker.yaml", "apiVersion: example.com/v1\nkind: Maker\nmetadata: {name: m}\nargsOneLiner: hello"),
        ("home/example.com/v1/maker/Maker", &format!("#!/bin/sh\ncat <<END\n{manifest}END\n")),
    ]);
    let run = Run::of(
        project.command("kustomize build --enable-alpha-plugins").env("KUSTOMIZE_PLUGIN_HOME", project.path("home")),
    );
    assert_contains(&run.ok(), &["a: hello", "b: 1 times", "metadata:\n  name: made-"]);
}
