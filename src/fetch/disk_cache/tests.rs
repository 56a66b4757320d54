use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::store::Store;
use crate::fetch::remote::Remote;
use crate::fetch::{Credentials, Fetcher};
use crate::yaml::Result;

/// Serves charts, from an index and as a registry, and notes what it is asked for.
#[derive(Clone)]
struct Server {
    address: String,
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    asked: Arc<Mutex<Vec<String>>>,
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { address: listener.local_addr().unwrap().to_string(), files: Arc::default(), asked: Arc::default() };
        let own = server.clone();
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let lines = BufReader::new(&connection).lines().map_while(io::Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split([' ', '?']).nth(1).unwrap();
                own.asked.lock().unwrap().push(path.to_owned());
                let body = own.files.lock().unwrap().get(path).cloned();
                let status = if body.is_some() { "200 OK" } else { "404 Not Found" };
                let reply = [format!("HTTP/1.0 {status}\r\n\r\n").into_bytes(), body.unwrap_or_default()].concat();
                let _ = connection.write_all(&reply);
            }
        });
        server.publish("first");
        server
    }

    /// Version 1.0.0 of the charts `a` and `b`.
    fn publish(&self, text: &str) {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, "a/Chart.yaml", text.as_bytes()).unwrap();
        let chart = archive.into_inner().unwrap().finish().unwrap();
        let entry = |file| json!([{"version": "1.0.0", "urls": [file], "digest": digest(&chart)}]);
        let index = json!({"entries": {"a": entry("a.tgz"), "b": entry("b.tgz")}});
        let kind = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
        let manifest = json!({"layers": [{"mediaType": kind, "digest": digest(&chart), "size": chart.len()}]});
        let manifest = manifest.to_string().into_bytes();
        *self.files.lock().unwrap() = BTreeMap::from([
            ("/index.yaml".to_owned(), index.to_string().into_bytes()),
            ("/a.tgz".to_owned(), chart.clone()),
            ("/b.tgz".to_owned(), chart.clone()),
            ("/v2/a/manifests/1.0.0".to_owned(), manifest.clone()),
            (format!("/v2/a/manifests/{}", digest(&manifest)), manifest),
            (format!("/v2/a/blobs/{}", digest(&chart)), chart),
        ]);
    }

    fn chart(&self, scheme: &str, name: &str, version: &str) -> Remote {
        Remote::of_chart(&format!("{scheme}://{}", self.address), name, version, true, Credentials::default())
    }

    /// Since the last call.
    fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }
}

fn new_run(folder: &Path) -> Fetcher {
    Fetcher::personal().with_disk_cache(folder.to_owned())
}

fn read(fetcher: &Fetcher, remote: &Remote) -> Result<String> {
    let snapshot = remote.fetch(fetcher, &remote.look_up(fetcher)?)?;
    Ok(String::from_utf8(snapshot.read(snapshot.by_path["Chart.yaml"]).unwrap()).unwrap())
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder.join(super::FORMAT)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_warm_run_asks_only_for_what_can_change() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    for scheme in ["http", "oci"] {
        let exact = server.chart(scheme, "a", "1.0.0");
        read(&new_run(folder.path()), &exact).unwrap();
        server.requests();
        assert_eq!(read(&new_run(folder.path()), &exact).unwrap(), "first");
        assert_eq!(server.requests(), [""; 0], "{scheme}");
    }
    for _ in 0..2 {
        read(&new_run(folder.path()), &server.chart("http", "a", "1.0")).unwrap();
        assert_eq!(server.requests(), ["/index.yaml"]);
    }
}

#[test]
fn charts_share_one_download_of_their_index_in_a_run() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let fetcher = new_run(folder.path());
    for name in ["a", "b"] {
        read(&fetcher, &server.chart("http", name, "*")).unwrap();
    }
    assert_eq!(server.requests(), ["/index.yaml", "/a.tgz", "/b.tgz"]);
    server.publish("second");
    assert_eq!(read(&fetcher.accepting(std::time::Instant::now()), &server.chart("http", "a", "*")).unwrap(), "second");
}

#[test]
fn a_commit_is_read_from_the_cache_when_its_repository_is_gone() {
    let [repository, folder] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    fs::write(repository.path().join("Chart.yaml"), "first").unwrap();
    let script = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a";
    assert!(Command::new("sh").args(["-c", script]).current_dir(&repository).status().unwrap().success());
    let source = json!({"name": "a", "git": {"url": format!("file://{}", repository.path().display())}});
    let remote = Remote::of(&serde_json::from_value(source).unwrap(), Credentials::default()).unwrap();
    let pin = remote.look_up(&new_run(folder.path())).unwrap();
    let first = remote.fetch(&new_run(folder.path()), &pin).unwrap();
    drop(repository);
    let again = remote.fetch(&new_run(folder.path()), &pin).unwrap();
    assert_eq!((again.read(again.by_path["Chart.yaml"]).unwrap(), &again.commit), (b"first".to_vec(), &first.commit));
    assert!(remote.look_up(&new_run(folder.path())).is_err());
}

#[test]
fn a_damaged_entry_is_fetched_again() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let chart = server.chart("http", "a", "1.0.0");
    read(&new_run(folder.path()), &chart).unwrap();
    let flip = |bytes: &mut Vec<u8>| *bytes.iter_mut().nth_back(34).unwrap() ^= 1;
    let damages: [fn(&mut Vec<u8>); 4] = [flip, Vec::clear, |bytes| _ = bytes.pop(), |bytes| bytes[..8].fill(255)];
    for damage in damages {
        for path in entries(folder.path()) {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        server.requests();
        assert_eq!(read(&new_run(folder.path()), &chart).unwrap(), "first");
        assert_eq!(server.requests(), ["/index.yaml", "/a.tgz"]);
    }
}

#[test]
fn a_version_that_was_published_again_does_not_fail_for_good() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let chart = server.chart("http", "a", "1.0.0");
    chart.look_up(&new_run(folder.path())).unwrap();
    server.publish("second");
    assert!(read(&new_run(folder.path()), &chart).is_err());
    assert_eq!(read(&new_run(folder.path()), &chart).unwrap(), "second");
}

#[test]
fn entries_are_private_and_hold_no_login() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    for url in [format!("http://me:hush@{}", server.address), format!("http://{}?sig=hush", server.address)] {
        read(&new_run(folder.path()), &Remote::of_chart(&url, "a", "1.0.0", false, Credentials::default())).unwrap();
    }
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&folder.path().join(super::FORMAT)), 0o700);
    assert!(!entries(folder.path()).is_empty());
    for path in entries(folder.path()) {
        assert_eq!(mode(&path), 0o600);
        assert!(!String::from_utf8_lossy(&fs::read(path).unwrap()).contains("hush"));
    }
}

#[test]
fn a_cache_that_cannot_be_written_is_no_error() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let gone = new_run(&folder.path().join("gone"));
    fs::remove_dir_all(folder.path().join("gone")).unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    for fetcher in [gone, new_run(&folder.path().join("file"))] {
        assert_eq!(read(&fetcher, &server.chart("http", "a", "1.0.0")).unwrap(), "first");
    }
}

#[test]
fn the_entry_that_was_used_longest_ago_goes_first() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path().to_owned(), 25_000).unwrap();
    let write = |key| store.write(key, b"", &[0; 10_000][..]).unwrap();
    let has = |key| store.read(key, &mut io::sink()).is_ok();
    write("a");
    write("b");
    assert!(has("a"));
    write("c");
    assert_eq!(["a", "b", "c"].map(has), [true, false, true]);
}
