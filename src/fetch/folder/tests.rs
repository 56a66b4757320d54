//! What links may cost. Where they may lead is tested through the commands.

use std::io::Write;

use super::*;
use crate::fetch::snapshot::Blob;
use crate::sandbox::temp::TempFile;

/// Each entry is a file's path, or `link -> target`.
fn tree(entries: impl IntoIterator<Item = String>) -> Tree {
    let mut bytes = Vec::new();
    let mut by_path = BTreeMap::new();
    for entry in entries {
        let (path, target) = entry.split_once(" -> ").unwrap_or((&entry, ""));
        let blob = Blob { offset: bytes.len() as u64, size: target.len() as u64, is_link: !target.is_empty() };
        by_path.insert(path.to_owned(), blob);
        bytes.extend(target.as_bytes());
    }
    let mut content = TempFile::new().unwrap();
    content.write_all(&bytes).unwrap();
    let snapshot = Snapshot {
        content,
        by_path,
        size: bytes.len() as u64,
        is_package: false,
        submodules: Default::default(),
        commit: None,
    };
    Tree { base: Base::Snapshot(snapshot.into()), ..Tree::default() }
}

#[track_caller]
fn assert_refused(entries: impl IntoIterator<Item = String>, limit: &str) {
    let error = tree(entries).walk("").map(|found| found.len()).unwrap_err().to_string();
    assert!(error.contains(limit), "{error}");
}

#[test]
fn a_listing_has_names_that_sort_around_the_slash() {
    let paths = ["a-b", "a.b/c", "a/b/c", "a/b0", "a/d", "a0", "a0b/c", "b"];
    assert_eq!(tree(paths.map(str::to_owned)).walk("").unwrap(), paths);
}

#[test]
fn a_chart_has_its_hidden_folders_and_only_a_package_has_what_it_ignores() {
    let paths = [".ci/a", ".git/b", "files/.ssh/config", "files/.ssh/gone -> nothing", "files/c.json", "templates/.d"];
    let mut chart = tree(paths.map(str::to_owned));
    chart.in_memory.insert(IGNORE_FILE.to_owned(), Arc::from(&b".ci/\n*.json"[..]));
    assert_eq!(chart.walk_chart("").unwrap(), [IGNORE_FILE, "files/.ssh/config"]);

    let mut package = tree([IGNORE_FILE, ".git/b", "templates/.d"].map(str::to_owned));
    let Base::Snapshot(snapshot) = &mut package.base else { unreachable!() };
    Arc::get_mut(snapshot).unwrap().is_package = true;
    assert_eq!(package.walk_chart("").unwrap(), [".git/b", IGNORE_FILE, "templates/.d"]);
}

#[test]
fn the_links_of_one_path_have_a_limit_together() {
    let chain = |steps: usize| {
        let detour = "d/../".repeat(steps);
        ["d/file".to_owned(), format!("one -> {detour}two"), format!("two -> {detour}d/file")]
    };
    assert_eq!(tree(chain(63)).walk("").unwrap(), ["d/file", "one", "two"]);
    assert_refused(chain(64), "256 parts in the links of one path");
}

#[test]
fn the_links_of_one_listing_have_a_limit_even_if_they_are_hidden() {
    let links = (0..2600).map(|number| format!(".{number} -> {}nothing", "./".repeat(200)));
    assert_refused(links, "500000 parts in links");
}

#[test]
fn long_paths_and_targets_are_refused() {
    assert_refused([format!("link -> {}", "a".repeat(LONGEST_PATH + 1))], "link `link` is past the limit of 4096");
    assert_refused([format!("{0}/{0}", "a".repeat(LONGEST_PATH / 2))], "a path is past the limit of 4096");
}

#[test]
fn links_cannot_multiply_names_without_end() {
    let files = (0..100).map(|number| format!("d/{number:04000}"));
    assert_refused(files.chain((0..100).map(|number| format!("{number} -> d"))), "32 MiB of names");
}
