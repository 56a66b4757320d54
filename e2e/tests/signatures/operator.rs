//! What the operator does about a signature.

use super::artifact;
use crate::support::git::GitServer;
use crate::support::registry::Registry;
use crate::support::sets::{SET, child};
use crate::support::signing::{LAYOUTS, Signer};
use crate::support::web::{Reply, WebServer};
use crate::support::*;

fn verified(mut source: Value, secret: &str) -> Value {
    source["name"] = "app".into();
    source["verify"]["secretName"] = secret.into();
    json!({"sources": [source], "interval": "1s"})
}

fn trust(world: &World, name: &str, keys: &str) {
    world.apply(&secret(name, json!({"keys": keys})));
}

#[test]
fn an_untrusted_commit_leaves_what_is_deployed_and_a_change_of_keys_counts_at_once() {
    let (world, git, signer) = (World::new(), GitServer::start(), Signer::new());
    let key = signer.ssh_key("own", "-t ed25519");
    signer.ssh_key("other", "-t ed25519");
    let [own, other] = ["own.pub", "other.pub"].map(|file| signer.home.read(file));
    key.commit(&git, "1");
    world.release_spec("app", verified(git.source("."), "signers"));
    world.until_blocked("app", "SignatureInvalid", &["Secret $NS/signers does not exist"]);
    trust(&world, "signers", &own);
    world.until_ready("app");

    // The same commit is in the cache, with a verdict.
    trust(&world, "strangers", &other);
    world.release_spec("neighbour", verified(git.source("."), "strangers"));
    world.until_blocked("neighbour", "SignatureInvalid", &["not in the Secret"]);
    world.delete("TemplateRelease/neighbour");

    let unsigned = git.commit(&[("a.yaml", &config("a", "unsigned"))]);
    world.until_blocked("app", "SignatureInvalid", &[&format!("main@{unsigned}"), "the commit is not signed"]);
    world.edit("ConfigMap/a", json!({"data": {"key": "drifted"}}));
    world.until_field("ConfigMap/a", "/data/key", "1");

    let commit = key.commit(&git, "2");
    world.until_field("ConfigMap/a", "/data/key", "2");
    // Nothing polls a commit.
    world.release_spec("app", verified(json!({"git": {"url": git.url, "commit": commit}}), "signers"));
    world.until_ready("app");
    trust(&world, "signers", &other);
    world.until_blocked("app", "SignatureInvalid", &[&commit, "not in the Secret"]);
    trust(&world, "signers", &own);
    world.until_ready("app");

    for (source, message) in [
        (json!({"http": {"url": "https://example.com"}}), "only git, oci and chart"),
        (json!({"git": {"url": git.url}, "verify": {"require": "Tag"}}), "must have tag or semver"),
    ] {
        let refused = world.try_apply(&world.release_object("bad", verified(source, "signers")));
        assert_has(&format!("{:#}", refused.unwrap_err()), &[message]);
    }
}

#[test]
fn a_plan_whose_key_was_taken_out_is_withdrawn() {
    let (world, git, signer) = (World::new(), GitServer::start(), Signer::new());
    signer.ssh_key("own", "-t ed25519").commit(&git, "1");
    signer.ssh_key("other", "-t ed25519");
    trust(&world, "signers", &signer.home.read("own.pub"));
    let mut spec = verified(git.source("."), "signers");
    spec["approval"] = "Manual".into();
    world.release_spec("app", spec);
    world.until_blocked("app", "AwaitingApproval", &[]);
    trust(&world, "signers", &signer.home.read("other.pub"));
    world.until_blocked("app", "SignatureInvalid", &["not in the Secret"]);
    assert_eq!(world.status("app")["plan"], Value::Null);

    trust(&world, "signers", &signer.home.read("own.pub"));
    world.until_blocked("app", "AwaitingApproval", &[]);
    world.approve("app");
    world.until_ready("app");
}

#[test]
fn a_signature_that_comes_later_is_found_and_a_poll_does_not_fetch_it_again() {
    let (world, signer) = (World::new(), Signer::new());
    let registry = Registry::start(&signer.home, false);
    let inner = format!("http://{}", registry.host);
    let front = WebServer::http(move |request| Reply::redirect(&format!("{inner}{}", request.path)));
    // As `cosign generate-key-pair k8s://…` writes it.
    let public = signer.cosign_key("own");
    let data = json!({"cosign.pub": public, "cosign.key": signer.home.read("own.key"), "cosign.password": "a"});
    world.apply(&secret("signers", data));
    let pushed = signer.push(&format!("{}/app", registry.host), "1");
    world.release_spec("app", verified(artifact(&format!("{}/app", front.url.replace("http://", ""))), "signers"));
    world.until_blocked("app", "SignatureInvalid", &["latest@sha256:", "it is not signed"]);
    assert!(!world.exists("ConfigMap/a"));
    signer.cosign_sign("own", LAYOUTS[1], &pushed);
    world.until_ready("app");

    let (asked, polls) = (front.count("/manifests/sha256-", 307), front.count("/manifests/latest", 307));
    until("three polls", || require!(front.count("/manifests/latest", 307) >= polls + 3, "there were fewer"));
    assert_eq!(front.count("/manifests/sha256-", 307), asked);
}

#[test]
fn a_sets_snapshot_keeps_its_signed_tag_and_is_judged_by_todays_keys() {
    let (mut world, git, signer) = (World::new(), GitServer::start(), Signer::new());
    let key = signer.ssh_key("own", "-t ed25519");
    signer.ssh_key("other", "-t ed25519");
    trust(&world, "signers", &signer.home.read("own.pub"));
    let first = git.commit(&[("a.yaml", &config("a", "1"))]);
    key.run(&git, "tag --sign --message=a stable");
    world.tenant("a", json!({}));
    let spec = verified(json!({"git": {"url": git.url, "tag": "stable"}}), "signers");
    world.apply_set(json!({"template": {"spec": spec}}));
    world.until_rolled_out(1, 1);

    let second = git.commit(&[("a.yaml", &config("a", "2"))]);
    git.run(&["tag", "--force", "stable"]);
    world.until_set("SignatureInvalid", &[&second, "the tag is not signed"]);

    // Now only the snapshot has the signed tag.
    world.restart_operator();
    let release = world.text(child("a").trim_start_matches("TemplateRelease/"));
    trust(&world, "signers", &signer.home.read("other.pub"));
    world.until_blocked(&release, "SignatureInvalid", &[&first, "not in the Secret"]);
    trust(&world, "signers", &signer.home.read("own.pub"));
    world.until_ready(&release);
    assert_eq!(world.status(&release)["sources"][0]["revision"], format!("stable@{first}"));
}

#[test]
fn a_set_moves_to_a_commit_that_changed_nothing_once_the_key_of_its_snapshot_has_gone() {
    let (world, git, signer) = (World::new(), GitServer::start(), Signer::new());
    let [old, new] = ["old", "new"].map(|name| signer.ssh_key(name, "-t ed25519"));
    trust(&world, "signers", &(signer.home.read("old.pub") + &signer.home.read("new.pub")));
    old.commit(&git, "1");
    world.tenant("a", json!({}));
    world.apply_set(json!({"template": {"spec": verified(git.source("."), "signers")}}));
    world.until_rolled_out(1, 1);
    let commit = new.commit(&git, "1");
    world.until_field(SET, "/status/sources/0/revision", format!("main@{commit}"));
    world.until_rolled_out(1, 1);

    trust(&world, "signers", &signer.home.read("new.pub"));
    world.until_rolled_out(2, 1);
}
