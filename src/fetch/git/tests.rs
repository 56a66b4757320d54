//! The cache, and what the operator's git refuses. Branches, tags and links are tested through the commands.

use std::process::Command;

use super::*;
use crate::fetch::guard::Guard;

fn commit(fetcher: &Fetcher, url: &str) -> Result<String> {
    Ok(Git { fetcher, url, credentials: &Credentials::default() }.pin(&Reference::DefaultBranch)?.digest)
}

fn snapshot(fetcher: &Fetcher, url: &str, commit: &str) -> Result<Arc<Snapshot>> {
    Git { fetcher, url, credentials: &Credentials::default() }.snapshot(commit)
}

fn repository() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.txt"), "hello").unwrap();
    for arguments in ["init -q", "add a.txt", "-c user.name=test -c user.email=test@example.com commit -qm a"] {
        let mut git = Command::new("git");
        git.args(arguments.split(' ')).current_dir(folder.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        assert!(git.status().unwrap().success());
    }
    let url = format!("file://{}", folder.path().display());
    (folder, url)
}

#[test]
fn a_commit_is_fetched_once() {
    let ((folder, url), fetcher) = (repository(), Fetcher::personal());
    let commit = commit(&fetcher, &url).unwrap();
    snapshot(&fetcher, &url, &commit).unwrap();
    drop(folder);
    let cached = snapshot(&fetcher.clone(), &url, &commit).unwrap();
    assert_eq!(cached.read(cached.by_path["a.txt"]).unwrap(), b"hello");
    assert!(snapshot(&Fetcher::personal(), &url, &commit).is_err());
}

#[test]
fn the_operator_reaches_no_local_repository_and_runs_no_command() {
    let (folder, url) = repository();
    let hash = commit(&Fetcher::personal(), &url).unwrap();
    let path = folder.path().display().to_string();
    let marker = folder.path().join("ran");
    let touch = format!("touch {}", marker.display());
    for url in [url, path, format!("ext::{touch}"), format!("--upload-pack={touch}")] {
        let fetcher = Fetcher::guarded(Guard::default());
        for error in [commit(&fetcher, &url).err(), snapshot(&fetcher, &url, &hash).err()] {
            let error = error.unwrap().to_string();
            assert!(error.contains("not allowed"), "{error}");
        }
    }
    assert!(!marker.exists());
}

#[test]
fn errors_leave_out_a_password_in_the_address() {
    let url = "https://me:marker@example.com/a.git";
    let error = about(url, Diagnostic::error(format!("no access to {url}")));
    assert_eq!(error.to_string(), "https://example.com/a.git: no access to https://example.com/a.git");
}

#[test]
fn a_commit_past_the_limits_or_with_a_bad_path_is_refused_before_it_is_read() {
    let entry = |size: u64, path: &str| format!("100644 blob {} {size}\t{path}\0", "a".repeat(40));
    let many: String = (0..=MAX_FILES).map(|number| entry(0, &number.to_string())).collect();
    for (listing, cause) in
        [(entry(MAX_SOURCE_SIZE.0, "a"), "limit"), (many, "limit"), (entry(1, "a/../b"), "invalid path")]
    {
        assert!(index(&listing).is_err_and(|error| error.message().contains(cause)));
    }
}
