//! The programs that a render starts: what binds them, what they are given, and what a kill leaves behind.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Project, Run, assert_contains, config_map, release, wait_for};

const ENDLESS: &str = "{{ $l := until 99999 }}{{ range $l }}{{ range $l }}{{ end }}{{ end }}";

fn chart(template: &str) -> Project {
    let spec = json!({"sources": [{"name": "app", "inline": {}}], "values": {"password": "tulip-bulb"}});
    let project = Project::new(&[
        ("release.yaml", &release(spec)),
        ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("app/templates/a.yaml", template),
    ]);
    fs::create_dir(project.path("tmp")).unwrap();
    project
}

fn read(process: Pid, file: &str) -> String {
    fs::read_to_string(format!("/proc/{}/{file}", process.as_raw_pid())).unwrap_or_default()
}

fn is_gone(process: Pid) -> bool {
    let status = read(process, "status");
    status.is_empty() || status.contains("zombie")
}

fn files(folder: &Path) -> Vec<PathBuf> {
    walkdir::WalkDir::new(folder).min_depth(1).into_iter().flatten().map(|entry| entry.into_path()).collect()
}

/// A `trel render` whose helm is at work.
struct Rendering(Child);

impl Rendering {
    fn start(project: &Project) -> Self {
        let mut command = project.command("render release.yaml --source app=app --time-limit 10m");
        command.env("TMPDIR", project.path("tmp")).env("SOPS_AGE_KEY", "fern-leaf");
        // A shell's background job ignores SIGINT, and so would its children.
        let heed = || {
            // SAFETY: it makes one system call, and installs no handler.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: it neither allocates nor locks.
        unsafe { command.pre_exec(heed) };
        let this = Self(command.stderr(Stdio::null()).spawn().unwrap());
        this.child("template");
        this
    }

    /// The child with this first argument.
    fn child(&self, argument: &str) -> Pid {
        wait_for(|| {
            let threads = fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap().flatten();
            let lists: String = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok()).collect();
            let mut children = lists.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().unwrap()));
            children.find(|child| read(*child, "cmdline").split('\0').nth(1) == Some(argument))
        })
    }
}

impl Drop for Rendering {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn the_memory_limit_binds_helm() {
    let of_size = |bytes: u32| config_map("a", &format!("{{a: '{{{{ repeat {bytes} \"a\" | len }}}}'}}"));
    chart(&of_size(900_000_000))
        .trel("render app --memory-limit 256Mi")
        .fails(&["helm exceeded its memory limit of 256"]);
    assert_contains(&chart(&of_size(50_000_000)).trel("render app --memory-limit 256Mi").ok(), &["50000000"]);
}

#[test]
fn the_memory_limit_binds_what_a_plugin_starts() {
    let project = chart("# {{ repeat 900000000 \"a\" | len }}");
    project.write("kustomization.yaml", "generators: [maker.yaml]");
    project.write("maker.yaml", "{apiVersion: example.com/v1, kind: Maker, metadata: {name: m}}");
    project.write("home/example.com/v1/maker/Maker", "#!/bin/sh\nhelm template app\nexit\n");
    let mut command = project.command("kustomize build --enable-alpha-plugins --memory-limit 256Mi");
    Run::of(command.env("KUSTOMIZE_PLUGIN_HOME", project.path("home"))).fails(&["exceeded its memory limit of 256"]);
}

#[test]
fn the_worker_and_helm_have_a_filter_and_no_age_key() {
    let project = chart(ENDLESS);
    let rendering = Rendering::start(&project);
    let filters = |status: String| status.lines().find(|line| line.starts_with("Seccomp_filters")).map(str::to_owned);
    for child in [rendering.child("worker"), rendering.child("template")] {
        // In a container, every process has a filter already.
        assert_ne!(filters(read(child, "status")), filters(read(Pid::from_child(&rendering.0), "status")));
        assert!(!read(child, "environ").contains("fern-leaf"));
    }
}

#[test]
fn a_signal_leaves_no_file_and_no_helm() {
    for signal in [Signal::TERM, Signal::INT, Signal::KILL] {
        let project = chart(ENDLESS);
        let rendering = Rendering::start(&project);
        let helm = rendering.child("template");
        assert!(!files(&project.path("tmp")).is_empty());
        kill_process(Pid::from_child(&rendering.0), signal).unwrap();
        wait_for(|| (files(&project.path("tmp")).is_empty() && is_gone(helm)).then_some(()));
    }
}

#[test]
fn the_next_start_removes_the_files_of_the_dead_and_only_those() {
    let project = chart(ENDLESS);
    let temporary = project.path("tmp");
    project.write("tmp/other/file", "");
    project.link("tmp/trel-tmp-link", "other");
    let _alive = Rendering::start(&project);
    let kept = files(&temporary);

    let dead = Rendering::start(&project);
    kill_process(dead.child("janitor"), Signal::KILL).unwrap();
    drop(dead);
    let left = files(&temporary);
    assert!(left.len() > kept.len());
    assert!(!left.iter().any(|file| fs::read_to_string(file).is_ok_and(|text| text.contains("tulip-bulb"))));

    Run::of(chart(&config_map("a", "{}")).command("render app").env("TMPDIR", &temporary)).ok();
    assert_eq!(files(&temporary), kept);
}
