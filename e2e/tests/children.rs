//! What the operator's git and helm can reach, and what they may keep in the temporary folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::control_plane::binaries;
use crate::support::git::GitServer;
use crate::support::tools::Home;
use crate::support::*;

/// Has the operator run a script before each of these programs.
fn wrap(world: &mut World, home: &Home, names: &[&str], script: &str) {
    for name in names {
        let real = binaries::peer(name).unwrap();
        home.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\nexec '{}' \"$@\"\n", real.display()));
        fs::set_permissions(home.0.join("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    world.programs = Some(home.0.join("bin"));
    world.restart_operator();
}

#[test]
fn git_and_helm_have_a_filter_and_cannot_read_the_operators_credentials() {
    let home = Home::new();
    let git = GitServer::start();
    let mut world = World::new();
    git.commit_source("chart", &chart(&[("a.yaml", &config("a", "1"))]));
    let script = format!(
        "{{ echo \"$0\"; grep NoNewPrivs /proc/self/status; env; cat '{}' /proc/$PPID/environ; }} >> '{}' 2>&1",
        world.kubeconfig.display(),
        home.0.join("seen").display()
    );
    world.variables.push(("SOPS_AGE_KEY", "fern-leaf".to_owned()));
    wrap(&mut world, &home, &["git", "helm"], &script);
    world.release_spec("app", json!({"sources": [git.source("chart")]}));
    world.until_ready("app");

    let seen = home.read("seen");
    assert_has(&seen, &["bin/git", "bin/helm", "NoNewPrivs:\t1", "Permission denied"]);
    for part in ["NoNewPrivs:\t0", "token", "fern-leaf"] {
        assert!(!seen.contains(part), "`{part}` was in reach");
    }
}

#[test]
fn an_ssh_key_is_never_in_the_temporary_folder() {
    let home = Home::new();
    let git = GitServer::start();
    let mut world = World::new();
    git.commit(&[("a.yaml", &config("a", "1"))]);
    let url = git.serve_ssh(&home);
    world.apply(&secret("key", json!({"identity": home.read("identity"), "known_hosts": home.read("known_hosts")})));
    let script = format!("grep -rh '' \"$TREL_FILES\" --exclude-dir=repository >> '{}'", home.0.join("seen").display());
    wrap(&mut world, &home, &["git"], &script);
    world.release_spec("app", json!({"sources": [{"name": "app", "git": {"url": url, "secretName": "key"}}]}));
    world.until_ready("app");
    let seen = home.read("seen");
    assert!(seen.contains(home.read("known_hosts").trim()) && !seen.contains("PRIVATE KEY"));
}

#[test]
fn a_source_that_does_not_fit_in_the_temporary_folder_fails_alone() {
    let git = GitServer::start();
    let world = World::with_arguments(&["--temp-limit=1Mi"]);
    git.commit(&[("a.yaml", &config("a", "1")), ("large.txt", &"a".repeat(2 << 20))]);
    world.release_spec("large", json!({"sources": [git.source(".")]}));
    world.until_blocked("large", "SourceFailed", &["--temp-limit of 1 MiB"]);
    world.release_spec("small", json!({"sources": [chart(&[("b.yaml", &config("b", "1"))])]}));
    world.until_ready("small");
}
