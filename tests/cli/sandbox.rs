//! Templates that go past a limit, both in a worker and in a confined command.

use std::fs;
use std::process::Stdio;

use crate::support::{Project, assert_contains, config_map, wait_for};

const ENDLESS: &str = "#@ x = max(range(2000000000)) + max(range(2000000000)) + max(range(2000000000))\n";

#[track_caller]
fn fails_everywhere(template: &str, flags: &str, texts: &[&str]) {
    let project = Project::new(&[("app/a.yaml", template)]);
    for command in ["render app", "ytt -f app"] {
        project.trel(&format!("{command} {flags}")).fails(texts);
    }
}

#[test]
fn a_call_that_cannot_be_interrupted_ends_at_the_time_limit() {
    fails_everywhere(ENDLESS, "--time-limit 1s", &["time limit of 1s", "--time-limit"]);
}

#[test]
fn a_release_names_the_file_that_was_running() {
    const HUGE: &str = "\"a\" * 2000000000";
    let overlay = format!("#@ load(\"@ytt:overlay\", \"overlay\")\n#@overlay/match by=lambda i, l, r: {HUGE}\n---\n");
    let after_load = format!("#@ load(\"lib.star\", \"one\")\na: #@ {HUGE}\n");
    for (text, flags) in [(ENDLESS, "--time-limit 5s"), (&overlay, ""), (&after_load, "")] {
        let last = format!("#@ unused = 1\n{}", config_map("a", "{}"));
        let project = Project::new(&[("app/a.yaml", text), ("app/lib.star", "one = 1"), ("app/z.yaml", &last)]);
        project.trel(&format!("render app {flags}")).fails(&["app/a.yaml: the render exceeded"]);
    }
}

#[test]
fn a_huge_allocation_ends_at_the_memory_limit() {
    fails_everywhere("a: #@ \"a\" * 2000000000\n", "", &["memory limit of 512 MiB", "--memory-limit"]);
}

#[test]
fn the_memory_limit_can_be_set() {
    let template = format!("#@ x = [\"a\" * 1000000 + str(i) for i in range(100)]\n{}", config_map("a", "{}"));
    fails_everywhere(&template, "--memory-limit 64Mi", &["memory limit of 64 MiB"]);
    assert_eq!(Project::new(&[("app/a.yaml", &template)]).trel("render app -o json").objects().len(), 1);
}

#[test]
fn large_output_is_refused() {
    let template = config_map("a", "\n  a: #@ \"a\" * 5000");
    fails_everywhere(&template, "--output-limit 4Ki", &["output limit of 4 KiB", "--output-limit"]);
}

#[test]
fn deep_nesting_is_an_error_in_code_in_values_and_in_yaml() {
    let brackets = "[".repeat(100_000) + &"]".repeat(100_000);
    fails_everywhere(&format!("a: #@ {brackets}\n"), "", &["deep"]);
    fails_everywhere(&format!("a: {brackets}\n"), "", &["deep", "a.yaml:1"]);
    let tuples = "#@ x = ()\n#@ for i in range(2000000):\n#@   x = (x,)\n#@ end\n#@ hashed = {x: 1}\n";
    fails_everywhere(tuples, "", &["too deeply for its stack of 64 MiB"]);
}

#[test]
fn an_alias_bomb_is_refused() {
    let levels: String =
        (1..10).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))).collect();
    fails_everywhere(&format!("a0: &a0 [x]\n{levels}"), "", &["aliases", "limit"]);
}

#[test]
fn aliases_of_long_text_are_refused_in_any_file_that_a_command_reads() {
    let values = format!("{{a: &a {}, b: [{}]}}", "x".repeat(1 << 16), "*a,".repeat(1100));
    let project = Project::new(&[("large.yaml", &config_map("a", &values)), ("app/a.yaml", &config_map("a", "{}"))]);
    for command in [
        "render large.yaml",
        "render app --with large.yaml",
        "diff app --against large.yaml",
        "snipper large.yaml app/a.yaml",
        "snipper app/a.yaml large.yaml",
        "import large.yaml",
    ] {
        assert_contains(&project.trel(command).stderr, &["aliases in this file expand past the limit of 64 MiB"]);
    }
}

#[test]
fn snipper_cannot_multiply_a_value_past_the_limits() {
    let rule = format!("'a': {}", "x".repeat(1 << 16));
    let project = Project::new(&[("many.yaml", &"---\na: 1\n".repeat(4000)), ("rule.yaml", &rule)]);
    project.trel("snipper many.yaml rule.yaml --memory-limit 16Mi").fails(&["memory limit of 16 MiB"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_dies_with_its_parent_and_a_worker_inherits_no_environment() {
    let project = Project::new(&[("app/a.yaml", ENDLESS)]);
    for (command, inherits) in [("render app", false), ("ytt -f app", true)] {
        let mut command = project.command(&format!("{command} --time-limit 1h"));
        let mut parent = command.env("TOKEN", "marker").stderr(Stdio::null()).spawn().unwrap();
        // A child is listed under the thread that started it.
        let child = wait_for(|| {
            let mut threads = fs::read_dir(format!("/proc/{}/task", parent.id())).unwrap().flatten();
            threads
                .find_map(|thread| fs::read_to_string(thread.path().join("children")).ok()?.trim().parse::<u32>().ok())
        });
        let read = |file: &str| fs::read_to_string(format!("/proc/{child}/{file}")).unwrap_or_default();
        // The child is set up once it has started the thread that renders.
        let threads = || fs::read_dir(format!("/proc/{child}/task")).unwrap().flatten();
        wait_for(|| {
            threads().find(|thread| fs::read(thread.path().join("comm")).is_ok_and(|name| name == b"render\n"))
        });
        assert_eq!(read("environ").contains("marker"), inherits);

        parent.kill().unwrap();
        parent.wait().unwrap();
        wait_for(|| (read("status").is_empty() || read("status").contains("zombie")).then_some(()));
    }
}
