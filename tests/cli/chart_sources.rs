//! A chart's versions, dependencies, files and schema. The real helm says what is right.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Project, Run, assert_contains, config_map, release};

/// The arguments are separated by spaces.
fn helm(project: &Project, arguments: &str) -> Command {
    let mut command = Command::new("helm");
    command.args(arguments.split(' ')).current_dir(project.path(".")).env("no_proxy", "127.0.0.1");
    command.env("HELM_CACHE_HOME", project.path(".helm")).env("HELM_CONFIG_HOME", project.path(".helm"));
    command
}

/// A chart that prints `said=NAME-VERSION;`, with these further fields in its Chart.yaml.
fn write_chart(project: &Project, folder: &str, name: &str, version: &str, fields: &str) {
    let manifest = format!("apiVersion: v2\nname: {name}\nversion: '{version}'\n{fields}");
    project.write(&format!("{folder}/Chart.yaml"), manifest);
    write_template(project, folder, "{{ .Chart.Name }}-{{ .Chart.Version }}");
}

fn write_template(project: &Project, folder: &str, text: &str) {
    let template = config_map("{{ .Chart.Name }}", &format!("\n  key: said={text};"));
    project.write(&format!("{folder}/templates/a.yaml"), template);
}

fn pack(project: &Project, folder: &str, to: &str) {
    Run::of(&mut helm(project, &format!("package {folder} --destination {to}"))).ok();
}

fn serve(site: Project) -> String {
    Run::of(&mut helm(&site, "repo index .")).ok();
    site.serve_files()
}

/// The address of a repository with these versions of the chart `db`.
fn repository(versions: &[&str]) -> String {
    let site = Project::new(&[]);
    for version in versions {
        write_chart(&site, "db", "db", version, "");
        pack(&site, "db", ".");
    }
    serve(site)
}

/// What the charts printed, in order.
fn said(output: &str) -> String {
    let mut all: Vec<_> = output.split("said=").skip(1).filter_map(|rest| rest.split(';').next()).collect();
    all.sort_unstable();
    all.join(" ")
}

fn render_source(source: Value, values: Value) -> Run {
    let project = Project::new(&[("release.yaml", &release(json!({"sources": [source], "values": values})))]);
    project.trel("render release.yaml")
}

fn from_repository(url: &str, name: &str, range: &str) -> Run {
    render_source(json!({"name": "app", "chart": {"repository": url, "name": name, "version": range}}), json!({}))
}

#[test]
fn a_range_picks_the_version_that_helm_picks() {
    let url = repository(&["0.2.1", "1.5.0", "1.9.0", "1.10", "v2.0.0", "2.1.0-rc.1", "2024.12.1", "2025.01.5"]);
    let project = Project::new(&[]);
    for (range, version) in [
        ("*", "2025.01.5"),
        ("^1", "1.10"),
        ("1.10.0", "1.10"),
        ("2", "v2.0.0"),
        ("=<1.9", "1.9.0"),
        ("1.0 - 1.9, !=1.9.0", "1.5.0"),
        (">=2.0.0-0 <3", "2.1.0-rc.1"),
        ("^0.2 || ~1.5", "1.5.0"),
    ] {
        let by_helm = Run::of(helm(&project, &format!("template shop db --repo {url} --version")).arg(range)).ok();
        assert_eq!(said(&by_helm), format!("db-{version}"), "{range}");
        assert_eq!(said(&from_repository(&url, "db", range).ok()), said(&by_helm), "{range}");
    }
}

#[test]
fn missing_dependencies_are_those_that_helm_would_build() {
    let url = repository(&["1.0.0", "1.1.0", "2.0.0"]);
    let project = Project::new(&[("app/values.yaml", "spare: {enabled: false}")]);
    let dependencies = format!(
        "dependencies:
- {{name: db, version: ^1, repository: '{url}', alias: one}}
- {{name: db, version: ^1, repository: '{url}', alias: spare, condition: spare.enabled}}
- {{name: db, version: 2.0.0, repository: '{url}', alias: two}}
- {{name: near, version: '*', repository: 'file://../near'}}"
    );
    write_chart(&project, "app", "app", "1.0.0", &dependencies);
    write_chart(&project, "near", "near", "0.1.0", "");
    // It would hide a dependency's templates, if it reached them.
    project.write("app/.helmignore", "charts/*/templates/");
    let by_trel = said(&project.trel("render app").ok());
    assert_eq!(by_trel, "app-1.0.0 near-0.1.0 one-1.1.0 two-2.0.0");
    assert!(!project.path("app/charts").exists());

    Run::of(&mut helm(&project, "dependency update app")).ok();
    assert_eq!(said(&Run::of(&mut helm(&project, "template app")).ok()), by_trel);
    assert_eq!(said(&project.trel("render app").ok()), by_trel);
}

#[test]
fn a_lock_decides_the_version_and_what_is_in_charts_is_not_fetched() {
    let url = repository(&["1.0.0", "1.1.0"]);
    let project = Project::new(&[]);
    let needing = |version: &str| format!("dependencies:\n- {{name: db, version: '{version}', repository: '{url}'}}\n");
    write_chart(&project, "app", "app", "1.0.0", &needing("^1"));
    project.write("app/Chart.lock", needing("1.0.0").replace('\n', "\r\n"));
    assert_eq!(said(&project.trel("render app").ok()), "app-1.0.0 db-1.0.0");

    write_chart(&project, "app", "app", "1.0.0", &needing("^1.1"));
    project.trel("render app").fails(&["dependency `db`: Chart.lock is out of sync", "app/Chart.yaml:5"]);
    write_chart(&project, "app/charts/any", "db", "1.7.0", "");
    assert_eq!(said(&project.trel("render app").ok()), "app-1.0.0 db-1.7.0");
}

#[test]
fn a_dependency_that_cannot_be_had_is_named_with_its_line() {
    let url = repository(&["1.0.0"]);
    for (entry, complaint) in [
        (format!("name: db, version: ^3, repository: '{url}'"), "no version matches `^3`; the highest is 1.0.0"),
        (format!("name: bd, repository: '{url}'"), "has no chart `bd`"),
        ("name: db, repository: '@ours'".to_owned(), "only your helm knows"),
        ("name: db, repository: 'file://../db'".to_owned(), "there is no folder `db`"),
        ("name: db, repository: 'file://.'".to_owned(), "the chart there is called `app`"),
        ("name: app, repository: 'file://.'".to_owned(), "past the limit of 20 nested charts"),
    ] {
        let project = Project::new(&[]);
        write_chart(&project, "app", "app", "1.0.0", &format!("dependencies:\n- {{{entry}}}"));
        project.trel("render app").fails(&[complaint, "app/Chart.yaml:5"]);
    }
}

#[test]
fn a_fetched_dependency_cannot_name_a_folder_outside_itself() {
    let (site, project) = (Project::new(&[]), Project::new(&[]));
    write_chart(&project, "private", "private", "1.0.0", "");
    write_chart(&site, "db", "db", "1.0.0", "dependencies: [{name: private, repository: 'file://../private'}]");
    // helm packs no chart that lacks a dependency.
    Run::of(Command::new("tar").args(["-czf", "db-1.0.0.tgz", "db"]).current_dir(site.path("."))).ok();
    write_chart(
        &project,
        "app",
        "app",
        "1.0.0",
        &format!("dependencies: [{{name: db, repository: '{}'}}]", serve(site)),
    );
    project.trel("render app").fails(&["`../private` leads out of the fetched chart"]);
}

#[test]
fn a_chart_has_the_files_that_helm_gives_it_as_a_folder_and_as_a_package() {
    const LISTING: &str = "{{ range $path, $_ := .Files }}{{ $.Chart.Name }}/{{ $path }},{{ end }}";
    let site = Project::new(&[
        ("app/.helmignore", "*.json\r\nnotes/\r\n"),
        ("app/files/.hidden/settings", "1"),
        ("app/files/dropped.json", "1"),
        ("app/files/notes/dropped", "1"),
        ("db/panel.json", "1"),
    ]);
    for name in ["app", "db"] {
        write_chart(&site, name, name, "1.0.0", "");
        write_template(&site, name, LISTING);
    }
    pack(&site, "db", "app/charts");
    pack(&site, "app", ".");
    let expected = "app/.helmignore,app/files/.hidden/settings, db/panel.json,";
    for chart in ["app", "app-1.0.0.tgz"] {
        assert_eq!(said(&Run::of(&mut helm(&site, &format!("template {chart}"))).ok()), expected);
    }
    assert_eq!(said(&site.trel("render app").ok()), expected);
    assert_eq!(said(&from_repository(&serve(site), "app", "*").ok()), expected);
}

#[test]
fn init_says_which_files_of_a_chart_it_leaves_out() {
    let project = Project::new(&[("app/files/.env", "rose-petal"), ("app/.gitignore", "")]);
    write_chart(&project, "app", "app", "1.0.0", "");
    let run = project.trel("init app --inline");
    assert_contains(&run.stderr, &["hidden files are left out: files/.env\n"]);
    assert!(!run.ok().contains("rose-petal"));
}

#[test]
fn a_schema_refuses_the_values_that_helm_refuses() {
    let project = Project::new(&[("app/values.yaml", "size: 1\nmain: {port: 80}"), ("db/values.yaml", "user: db")]);
    let dependency = "dependencies: [{name: db, version: 1.0.0, alias: main, condition: main.enabled}]";
    write_chart(&project, "app", "app", "1.0.0", dependency);
    write_chart(&project, "db", "db", "1.0.0", "");
    let own = json!({"required": ["size"], "properties": {"size": {"type": "integer", "maximum": 5}}});
    let global = json!({"properties": {"zone": {"enum": ["eu"]}}});
    let db = json!({"required": ["user", "port"], "properties": {"port": {"type": "integer"}, "global": global}});
    project.write("app/values.schema.json", own.to_string());
    project.write("db/values.schema.json", db.to_string());
    pack(&project, "db", "app/charts");

    for (values, complaint) in [
        (json!({}), None),
        (json!({"size": 2.0}), None),
        (json!({"size": 6}), Some("`size` breaks the schema: must be at most 5")),
        (json!({"size": null}), Some("missing properties 'size'")),
        (json!({"main": {"port": "hunter2"}}), Some("`main.port` breaks the schema: want integer, but got string")),
        (json!({"main": {"port": "hunter2", "enabled": false}}), None),
        (json!({"db": {"port": "hunter2"}}), None),
        (json!({"main": {"user": null}}), Some("`main` breaks the schema: missing properties 'user'")),
        (json!({"global": {"zone": "hunter2"}}), Some("`main.global.zone` breaks the schema")),
    ] {
        project.write("values.json", values.to_string());
        let by_helm = Run::of(&mut helm(&project, "template app --values values.json"));
        let source = json!({"name": "app", "git": {"url": "https://example.invalid"}});
        project.write("release.yaml", release(json!({"sources": [source], "values": values})));
        let by_trel = project.trel("render release.yaml --source app=app");
        match complaint {
            None => assert_eq!(said(&by_trel.ok()), said(&by_helm.ok()), "{values}"),
            Some(complaint) => {
                by_helm.fails(&["schema"]);
                assert!(!by_trel.fails(&[complaint, "values.schema.json"]).contains("hunter2"));
            }
        }
    }
}

#[test]
fn import_takes_a_path_that_exists_before_a_release_of_helm() {
    let app = "{apiVersion: kappctrl.k14s.io/v1alpha1, kind: App, metadata: {name: from-file}, spec: {fetch: [{inline: {paths: {a.yml: ''}}}]}}";
    let project = Project::new(&[("helm/shop", app)]);
    let import = |arguments: &str| project.trel(&format!("import --kubeconfig absent {arguments}"));
    assert_contains(&import("helm/shop").ok(), &["name: from-file"]);
    import("helm/shop -n shop").fails(&["helm/shop is read as a path"]);
    import("helm/other").fails(&["helm/other: cannot find the cluster"]);
    import("helm/other.yaml").fails(&["`helm/other.yaml` does not exist"]);
    import("helm/Other").fails(&["no release of helm can have that name"]);
    import("helm/shop helm/other").fails(&["imported alone"]);
}
