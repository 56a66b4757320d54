//! What a git source costs, and the forms that a repository can have.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::sources::LOGINS;
use crate::support::git::GitServer;
use crate::support::trial::Trial;
use crate::support::web::{WebServer, only_for};
use crate::support::*;

fn work_tree(git: &GitServer) -> PathBuf {
    git.run(&["rev-parse", "--show-toplevel"]).into()
}

/// Counts the bytes that it sends.
fn counting(git: &GitServer, knows_protocol_2: bool) -> (String, Arc<AtomicUsize>) {
    let (backend, sent) = (git.backend(), Arc::<AtomicUsize>::default());
    let count = sent.clone();
    let server = WebServer::http(move |request| {
        let reply = backend(&request.without_header(if knows_protocol_2 { "" } else { "git-protocol" }));
        count.fetch_add(reply.body.len(), SeqCst);
        reply
    });
    (format!("{}/repository", server.url), sent)
}

#[test]
fn neither_other_references_nor_history_are_sent() {
    const LITTLE: usize = 20_000;
    let (trial, git) = (Trial::new(&[]), GitServer::start());
    let noise: String = (0..10 * LITTLE).map(|_| fastrand::alphanumeric()).collect();
    git.commit(&[("large", &noise)]);
    let commit = git.commit(&[("large", ""), ("a.yaml", &config("a", "tagged"))]);
    git.run(&["tag", "--annotate", "--message=release", "v1"]);
    git.commit(&[("a.yaml", &config("a", "latest"))]);
    let (url, sent) = counting(&git, false);
    trial.gives(json!({"git": {"url": url, "tag": "v1"}}), "tagged");
    assert!(sent.load(SeqCst) < LITTLE, "{sent:?} bytes without protocol 2");

    let names =
        (0..3000).flat_map(|number| ["heads/other", "tags/other", "pull/"].map(|start| format!("{start}{number}")));
    let others: String = names.map(|name| format!("{commit} refs/{name}\n")).collect();
    fs::write(work_tree(&git).join(".git/packed-refs"), others).unwrap();
    for (reference, value) in
        [(json!({}), "latest"), (json!({"branch": "main"}), "latest"), (json!({"tag": "v1"}), "tagged")]
    {
        let (url, sent) = counting(&git, true);
        let mut source = json!({"git": reference});
        source["git"]["url"] = url.into();
        trial.gives(source, value);
        assert!(sent.load(SeqCst) < LITTLE, "{sent:?} bytes for {reference}");
    }
}

#[test]
fn a_repository_can_use_sha256_and_link_to_what_is_not_committed() {
    let (trial, git) = (Trial::new(&[]), GitServer::start());
    let folder = work_tree(&git);
    fs::remove_dir_all(folder.join(".git")).unwrap();
    git.run(&["init", "--initial-branch=main", "--object-format=sha256"]);
    symlink("build/out", folder.join("latest")).unwrap();
    let commit = git.commit(&[("a.yaml", &config("a", "1"))]);
    assert_eq!(trial.gives(git.source("."), "1"), format!("main@{commit}"));
    trial.gives(json!({"git": {"url": git.url, "commit": commit}}), "1");
}

#[test]
fn submodules_come_at_their_commits_and_only_those_on_the_same_server_get_the_login() {
    let trial = Trial::new(&[]);
    let [top, near, far] = [(); 3].map(|()| GitServer::start());
    let open = WebServer::http(far.backend());
    let link = |git: &GitServer, url: &str, commit: &str| {
        git.commit(&[(".gitmodules", &format!("[submodule \"lib\"]\npath = lib\nurl = {url}\n"))]);
        git.run(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},lib")]);
        git.run(&["commit", "--message=link"]);
        git.run(&["rev-parse", "HEAD"])
    };
    let pinned = far.commit(&[("a.yaml", &config("a", "pinned"))]);
    far.commit(&[("a.yaml", &config("a", "later"))]);
    let middle = link(&near, &format!("{}/repository", open.url), &pinned);
    link(&top, "../../near/repository", &middle);
    let (top_backend, near_backend) = (top.backend(), near.backend());
    let server = WebServer::https(only_for(LOGINS, move |request| {
        let mut request = request.clone();
        let (owner, path) = request.path[1..].split_once('/').map(|(a, b)| (a.to_owned(), format!("/{b}"))).unwrap();
        request.path = path;
        if owner == "near" { near_backend(&request) } else { top_backend(&request) }
    }));
    let url = format!("{}/top/repository", server.url);
    let source = json!({"git": {"url": url, "secretName": "login", "submodules": true}, "path": "lib/lib"});
    trial.gives(source.clone(), "pinned");
    open.assert_asked_without_credentials();

    link(&top, work_tree(&far).to_str().unwrap(), &pinned);
    assert_has(&trial.submit(source).unwrap_err(), &["the submodule `lib`", "not allowed"]);
}
