//! Commits and tags, signed with SSH and OpenPGP.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::assert_refused;
use crate::support::git::GitServer;
use crate::support::signing::Signer;
use crate::support::*;

#[test]
fn a_commit_needs_the_signature_of_an_ssh_key_in_the_secret() {
    let (git, signer) = (GitServer::start(), Signer::new());
    let render = |keys: &str| signer.render(git.source("."), keys);
    signer.ssh_key("other", "-t ed25519");
    let other = signer.home.read("other.pub");
    let commit = git.commit(&[("a.yaml", &config("a", "0"))]);
    assert_refused(render(&other), &["source `app`", &format!("main@{commit}"), "the commit is not signed"]);

    for (name, options) in
        [("a", "-t ed25519"), ("b", "-t rsa"), ("c", "-t ecdsa"), ("d", "-t ecdsa -b 384"), ("e", "-t ecdsa -b 521")]
    {
        signer.ssh_key(name, options).commit(&git, name);
        let own = signer.home.read(&format!("{name}.pub"));
        assert_eq!(render(&format!("\u{feff}# signers\n{other}\n{own}").replace('\n', "\r\n")).unwrap(), name);
        let listed = signer.home.run(&format!("ssh-keygen -l -f {name}.pub"));
        assert_refused(render(&other), &[listed.split(' ').nth(1).unwrap(), "not in the Secret"]);
    }

    let own = signer.home.read("e.pub");
    assert_eq!(render(&format!(r#"me@example.com namespaces="file,git",valid-after="20200101" {own}"#)).unwrap(), "e");
    for (options, cause) in [
        (r#"namespaces="file""#, "namespaces do not include `git`"),
        (r#"valid-before="20210101Z""#, "expired at 2021-01-01"),
        (r#"valid-after="29990101""#, "not valid before 2999-01-01"),
        ("cert-authority", "not in the Secret"),
    ] {
        assert_refused(render(&format!("me@example.com {options} {own}")), &[cause]);
    }
    assert_refused(render(&format!("{own}@revoked {own}")), &["revoked"]);

    change_message(&git);
    assert_refused(render(&own), &["does not match its SSH signature"]);
}

/// Leaves the signature of the branch's commit as it is.
fn change_message(git: &GitServer) {
    let path = format!("{}/changed", git.run(&["rev-parse", "--absolute-git-dir"]));
    fs::write(&path, git.run(&["cat-file", "commit", "HEAD"]) + "d\n").unwrap();
    git.run(&["update-ref", "HEAD", &git.run(&["hash-object", "-w", "-t", "commit", &path])]);
}

#[test]
fn an_ssh_certificate_needs_its_authority_and_a_principal() {
    let (git, signer) = (GitServer::start(), Signer::new());
    signer.ssh_key("ca", "-t ed25519");
    signer.ssh_key("me", "-t ed25519");
    let authority = signer.home.read("ca.pub");
    let commit_with = |options: &str| {
        signer.home.run(&format!("ssh-keygen -q -s ca -I me -n me@example.com {options} me.pub"));
        signer.ssh_file("me-cert.pub").commit(&git, "1");
    };
    let render = |before: &str| signer.render(git.source("."), &format!("{before} {authority}"));
    commit_with("");
    assert_eq!(render("*@example.com cert-authority").unwrap(), "1");
    assert_refused(render("*@example.org cert-authority"), &["no principal"]);
    assert_refused(render("*@example.com"), &["no cert-authority"]);
    commit_with("-V 20200101:20200201");
    assert_refused(render("* cert-authority"), &["expired at 2020-"]);
    commit_with("-h");
    assert_refused(render("* cert-authority"), &["not a valid one for a user"]);
}

#[test]
fn a_commit_needs_the_signature_of_an_openpgp_key_that_is_neither_revoked_nor_expired() {
    let (git, signer) = (GitServer::start(), Signer::new());
    let render = |keys: &str| signer.render(git.source("."), keys);
    let export = |name: &str| signer.gpg(&format!("--armor --export ={name}"));
    let create = |name: &str, algorithm: &str| {
        signer.gpg(&format!("--quick-generate-key {name} {algorithm} sign never"));
        signer.fingerprints(name).remove(0)
    };
    create("other", "ed25519");
    let other = export("other");
    for curve in ["brainpoolP256r1", "secp256k1"] {
        signer.gpg_key(&create(curve, curve), "").commit(&git, curve);
        assert_refused(render(&export(curve)), &["curve is not supported"]);
    }
    for algorithm in ["ed25519", "nistp256", "rsa2048"] {
        let fingerprint = create(algorithm, algorithm);
        signer.gpg_key(&fingerprint, "").commit(&git, algorithm);
        assert_eq!(render(&format!("\u{feff}{other}{}", export(algorithm)).replace('\n', "\r\n")).unwrap(), algorithm);
        assert_refused(render(&other), &[&fingerprint, "not in the Secret"]);
    }
    signer.gpg("--output ring --export");
    let ring = BASE64_STANDARD.encode(fs::read(signer.home.0.join("ring")).unwrap());
    assert_eq!(render(&format!("base64:{ring}")).unwrap(), "rsa2048");

    let fingerprint = signer.fingerprints("rsa2048").remove(0);
    let before = export("rsa2048");
    change_message(&git);
    assert_refused(render(&before), &["does not match its OpenPGP signature"]);
    signer.gpg_key(&fingerprint, "--digest-algo SHA1").commit(&git, "1");
    assert_refused(render(&before), &["weak hash"]);

    signer.gpg_key(&fingerprint, "").commit(&git, "2");
    let revocation = signer.home.read(&format!(".gnupg/openpgp-revocs.d/{fingerprint}.rev"));
    let revocation = &revocation[revocation.find("-----BEGIN").unwrap()..];
    assert_refused(render(&format!("{before}{revocation}")), &["gpg --export"]);
    signer.home.write("revocation", revocation);
    signer.gpg("--import revocation");
    assert_eq!(render(&before).unwrap(), "2");
    assert_refused(render(&format!("{before}{}", export("rsa2048"))), &["is revoked"]);

    let past = "--faked-system-time 20200101T000000!";
    signer.gpg(&format!("{past} --quick-generate-key old ed25519 sign 1y"));
    let fingerprint = signer.fingerprints("old").remove(0);
    signer.gpg_key(&fingerprint, past).commit(&git, "3");
    let before = export("old");
    assert_refused(render(&before), &["expired at 2020-12-31"]);
    signer.gpg(&format!("--quick-set-expire {fingerprint} never"));
    assert_eq!(render(&format!("{before}{}", export("old"))).unwrap(), "3");
}

#[test]
fn an_openpgp_subkey_signs_until_it_expires_or_is_revoked() {
    let (git, signer) = (GitServer::start(), Signer::new());
    let render = |options: &str| signer.render(git.source("."), &signer.gpg(&format!("--armor {options}")));
    let past = "--faked-system-time 20200101T000000!";
    signer.gpg(&format!("{past} --quick-generate-key me ed25519 sign never"));
    let primary = signer.fingerprints("me").remove(0);
    for rest in ["rsa2048 sign never", "ed25519 sign 1y", "cv25519 encr never", "ed25519 auth never"] {
        signer.gpg(&format!("{past} --quick-add-key {primary} {rest}"));
    }
    let all = signer.fingerprints("me");
    signer.gpg_key(&primary, "").commit(&git, "0");
    assert_eq!(render("--export").unwrap(), "0");
    signer.gpg_key(&all[2], past).commit(&git, "1");
    assert_refused(render("--export"), &[&all[2], "expired at 2020-12-31"]);

    signer.gpg_key(&all[1], "").commit(&git, "2");
    assert_eq!(render(&format!("--export-options export-minimal --export {}!", all[1])).unwrap(), "2");
    assert_refused(render(&format!("--export {primary}!")), &["not in the Secret"]);
    signer.home.write("commands", "key 1\nrevkey\ny\n0\n\ny\nsave\n");
    signer.gpg(&format!("--command-file commands --edit-key {primary}"));
    assert_refused(render("--export"), &[&all[1], "is revoked"]);
}

#[test]
fn a_signed_tag_counts_only_under_its_own_name_and_as_required() {
    let (git, signer) = (GitServer::start(), Signer::new());
    let ssh = signer.ssh_key("me", "-t ed25519");
    signer.gpg("--quick-generate-key me ed25519 sign never");
    let gpg = signer.gpg_key(&signer.fingerprints("me")[0], "");
    let keys = signer.home.read("me.pub") + &signer.gpg("--armor --export");
    let render = |field: &str, name: &str, require: Option<&str>| {
        signer.render(json!({"git": {"url": git.url, field: name}, "verify": {"require": require}}), &keys)
    };
    let unsigned = git.commit(&[("a.yaml", &config("a", "1"))]);
    ssh.run(&git, "tag --sign --message=a v1.0.0");
    gpg.run(&git, "tag --sign --message=a v1.1.0");
    git.run(&["tag", "--message=a", "neither"]);
    git.run(&["update-ref", "refs/tags/v9.0.0", "refs/tags/v1.0.0"]);
    ssh.run(&git, "tag --sign --message=a nested neither");
    ssh.commit(&git, "2");
    git.run(&["tag", "light"]);
    git.run(&["tag", "--message=a", "annotated"]);
    gpg.run(&git, "tag --sign --message=a both");

    let [no_tag, no_commit] = [Err("the tag is not signed"), Err("the commit is not signed")];
    for (tag, outcomes) in [
        ("v1.0.0", [Ok("1"), no_commit, Ok("1"), no_commit]),
        ("neither", [Err("the tag is not signed, and the commit"), no_commit, no_tag, no_commit]),
        ("light", [Ok("2"), Ok("2"), no_tag, no_tag]),
        ("annotated", [Ok("2"), Ok("2"), no_tag, no_tag]),
        ("both", [Ok("2"); 4]),
    ] {
        for (require, outcome) in [None, Some("Commit"), Some("Tag"), Some("TagAndCommit")].into_iter().zip(outcomes) {
            match outcome {
                Ok(value) => assert_eq!(render("tag", tag, require).unwrap(), value, "{tag} {require:?}"),
                Err(cause) => assert_refused(render("tag", tag, require), &[cause]),
            }
        }
    }
    git.run(&["config", "uploadpack.allowFilter", "true"]);
    assert_eq!(render("semver", "^1", None).unwrap(), "1");
    assert_refused(render("semver", "*", None), &["v9.0.0@", "signed under the name `v1.0.0`"]);
    assert_refused(render("tag", "nested", None), &["was signed for the tag"]);
    assert_refused(render("commit", &unsigned, None), &["the commit is not signed"]);
    assert_refused(render("branch", "main", Some("Tag")), &["follows no tag"]);
}

#[test]
fn a_repository_with_sha256_is_verified_too() {
    let (git, signer) = (GitServer::start(), Signer::new());
    fs::remove_dir_all(git.run(&["rev-parse", "--absolute-git-dir"])).unwrap();
    git.run(&["init", "--initial-branch=main", "--object-format=sha256"]);
    let key = signer.ssh_key("me", "-t ed25519");
    let keys = signer.home.read("me.pub");
    assert_eq!(key.commit(&git, "1").len(), 64);
    key.run(&git, "tag --sign --message=a v1.0.0");
    let tagged = json!({"git": {"url": git.url, "tag": "v1.0.0"}, "verify": {"require": "TagAndCommit"}});
    assert_eq!(signer.render(tagged, &keys).unwrap(), "1");
    change_message(&git);
    assert_refused(signer.render(git.source("."), &keys), &["does not match"]);
}

#[test]
fn the_command_line_needs_the_secret_unless_a_folder_takes_the_sources_place() {
    let (git, signer) = (GitServer::start(), Signer::new());
    signer.ssh_key("me", "-t ed25519").commit(&git, "1");
    signer.render(git.source("."), &signer.home.read("me.pub")).unwrap();
    assert_has(&signer.home.run("trel rbac release.yaml"), &["signers"]);

    signer.home.write("alone.yaml", signer.home.read("release.yaml").lines().next().unwrap());
    assert_has(&signer.home.render("alone.yaml").unwrap_err(), &["Secret shop/signers does not exist", "--source"]);
    signer.home.write("local/a.yaml", config("a", "local"));
    assert_has(&signer.home.run("trel render alone.yaml --source app=local"), &["key: local"]);
    assert_has(&signer.home.run("trel rbac alone.yaml --source app=local"), &["signers"]);
}
