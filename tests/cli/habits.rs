//! What every command does alike.

use std::process::{Command, Stdio};

use crate::support::{Project, Run, assert_contains, config_map};

#[test]
fn every_command_has_examples_and_completions() {
    let project = Project::new(&[]);
    let (help, completions) = (project.trel("--help").ok(), project.trel("completion bash").ok());
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(names.len() > 20, "{help}");
    for name in names.into_iter().filter(|name| !["", "help"].contains(name)) {
        let command = if name == "kustomize" { "kustomize build" } else { name };
        assert_contains(&project.trel(&format!("{command} --help")).ok(), &["Examples:", &format!("trel {name}")]);
        assert_contains(&completions, &[&format!("trel,{name})")]);
    }
}

#[test]
fn it_runs_as_a_kubectl_plugin() {
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_kubectl-trel")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let project = Project::new(&[("app/a.yaml", &config_map("a", "{}"))]);
    let plugin = |arguments: &[&str]| {
        Run::of(Command::new("kubectl").arg("trel").args(arguments).env("PATH", &path).current_dir(project.path(".")))
    };
    assert_eq!(plugin(&["render", "app"]).ok(), project.trel("render app").ok());
    assert_contains(&plugin(&["status", "--help"]).ok(), &["Usage: kubectl trel status"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let project = Project::new(&[("app/a.yaml", &config_map("a", "{}"))]);
    for command in ["render app", "graph app", "explain app cm/a", "ytt -f app", "completion zsh", "crds", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = Run::of(project.command(command).stdout(writer));
        assert_eq!(run.stderr, "", "{command}");
        run.ok();
    }
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let project = Project::new(&[("app/a.yaml", &config_map("a", "{}"))]);
    let on_terminal = |no_color: &str| {
        let mut script = Command::new("script");
        script.args(["--quiet", "--return", "--command", "\"$TREL\" graph app", "/dev/null"]).stdin(Stdio::null());
        script.env("TREL", env!("CARGO_BIN_EXE_trel")).env("NO_COLOR", no_color).current_dir(project.path("."));
        Run::of(&mut script).ok()
    };
    let bold = "\x1b[1mConfigMap a";
    assert!(on_terminal("").contains(bold) && !on_terminal("1").contains(bold));
    assert_eq!(project.trel("graph app").ok(), "ConfigMap a\n");
}

#[test]
fn the_published_schemas_are_current() {
    for (resource, file) in [("release", "templaterelease"), ("set", "templatereleaseset")] {
        let published = std::fs::read_to_string(format!("{}/schemas/{file}.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(published == Project::new(&[]).trel(&format!("schema {resource}")).ok(), "run `make crds`");
        let schema: serde_json::Value = published.parse().unwrap();
        assert_eq!(schema["properties"]["spec"]["additionalProperties"], false);
    }
}
