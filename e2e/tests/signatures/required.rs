//! `--require-signatures`.

use std::fs;

use crate::support::git::GitServer;
use crate::support::signing::Signer;
use crate::support::*;

#[test]
fn only_what_is_verified_or_pinned_by_verified_files_is_fetched() {
    let world = World::with_arguments(&["--require-signatures"]);
    let (git, base, signer) = (GitServer::start(), GitServer::start(), Signer::new());
    let key = signer.ssh_key("own", "-t ed25519");
    world.apply(&secret("signers", json!({"keys": signer.home.read("own.pub")})));
    let submit = |mut source: Value| {
        source["name"] = "app".into();
        world.release_spec("app", json!({"sources": [source]}));
    };
    let refuses = |source: Value, cause: &str| {
        submit(source);
        world.until_blocked("app", "SignatureInvalid", &["the operator requires signatures", cause]);
    };
    refuses(git.source("."), "it has no `verify`");
    refuses(json!({"http": {"url": git.url.replace("git:", "http:"), "sha256": "0".repeat(64)}}), "an http source");
    refuses(json!({"flux": {"kind": "Bucket", "name": "a"}}), "a flux source");

    let commit = base.commit(&[("kustomization.yaml", "resources: [b.yaml]"), ("b.yaml", &config("b", "1"))]);
    let served = web::WebServer::http(base.backend());
    let kustomization = |reference: &str| format!("resources: ['{}/repository//.?ref={reference}']", served.url);
    let dependency = json!({"name": "db", "version": "1.0.0", "repository": served.url});
    let chart = json!({"apiVersion": "v2", "name": "shop", "version": "1.0.0", "dependencies": [dependency]});
    let root = git.run(&["rev-parse", "--show-toplevel"]);
    for (folder, file, content) in [
        ("branch", "kustomization.yaml", kustomization("main")),
        ("commit", "kustomization.yaml", kustomization(&commit)),
        ("chart", "Chart.yaml", chart.to_string()),
    ] {
        fs::create_dir(format!("{root}/{folder}")).unwrap();
        fs::write(format!("{root}/{folder}/{file}"), content).unwrap();
    }
    key.commit(&git, "1");
    let signed = |path: &str| json!({"git": {"url": git.url}, "path": path, "verify": {"secretName": "signers"}});
    refuses(signed("branch"), "the remote base `repository`");
    refuses(signed("chart"), "the dependency `db`");
    refuses(json!({"inline": {"kustomization.yaml": kustomization(&commit)}}), "the remote base");
    assert!(served.requests().is_empty());

    submit(signed("commit"));
    world.until_ready("app");
    assert!(world.exists("ConfigMap/b"));
    world.deploy(&[&config("c", "1")]);
}
