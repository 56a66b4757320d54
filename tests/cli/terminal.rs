//! Control characters in a source, which must never reach a terminal.

use std::process::{Command, Stdio};

use crate::support::{Project, Run, config_map};

/// Escape, the one-byte form of `ESC [`, delete and carriage return.
const CONTROLS: &str = "\u{1b}[5m\u{9b}5m\u{7f}\rx";
/// The same for YAML and Starlark.
const ESCAPED: &str = r"\u001b[5m\u009b5m\u007f\rx";

fn project() -> Project {
    let spec = format!("{{volumes: [{{configMap: {{name: \"{ESCAPED}\"}}}}]}}");
    let object = format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: web}}\nspec: {spec}\n");
    let plain = config_map("plain", &format!("{{key: \"{ESCAPED}\"}}"));
    Project::new(&[
        (&format!("named/{CONTROLS}.yaml"), "a: ["),
        ("quoted/a.yaml", "a: #@ \"\u{9b}5m\" + missing"),
        ("failing/a.yaml", &format!("#@ fail(\"{ESCAPED}\")")),
        ("printing/a.yaml", &format!("#@ print(\"{ESCAPED}\")\n{}", config_map("a", "{}"))),
        (&format!("app/{CONTROLS}.yaml"), &format!("{object}{plain}")),
        ("old.yaml", &config_map("old", "{}")),
        (&format!("tests/{CONTROLS}_test.star"), &format!("def test_it():\n  fail(\"{ESCAPED}\")\n")),
    ])
}

#[track_caller]
fn assert_harmless(command: &str, run: Run) {
    let text = (run.stdout + &run.stderr).replace("\r\n", "\n");
    assert!(!command.contains(" app") || !text.contains("error"), "`{command}` failed: {text:?}");
    assert!(text.contains("5m"), "`{command}` shows nothing of the source: {text:?}");
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "`{command}`: {text:?}");
}

#[test]
fn messages_and_drawings_hold_no_control_character() {
    let project = project();
    for command in [
        "render named",
        "render quoted",
        "render failing",
        "render printing",
        "ytt -f named",
        "ytt -f printing",
        "ytt -f app --output-files out",
        "test tests",
        "diff app --against old.yaml",
        "diff app --against old.yaml -o markdown",
        "diff app --against old.yaml -o json",
        "explain app configmap/plain",
        "explain app configmap/plain -o json",
        "graph app",
        "graph app -o dot",
        "graph app -o json",
    ] {
        assert_harmless(command, project.trel(command));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn data_is_exact_in_a_pipe_and_escaped_on_a_terminal() {
    let project = project();
    assert!(project.trel("ytt -f app -o json").ok().contains('\u{9b}'));
    for arguments in ["ytt -f app -o json", "ytt -f app -o pos", "render app -o json"] {
        let mut terminal = Command::new("script");
        terminal.args(["-qec", &format!("{} {arguments}", env!("CARGO_BIN_EXE_trel")), "/dev/null"]);
        // The progress bar draws nothing on such a terminal.
        assert_harmless(
            arguments,
            Run::of(
                terminal.env("TERM", "dumb").env("NO_COLOR", "1").stdin(Stdio::null()).current_dir(project.path("")),
            ),
        );
    }
}
