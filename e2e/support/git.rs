//! A git repository, served on loopback.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::tools::Home;
use super::web::{Reply, Request};
use super::{Value, json, require, until};
use crate::control_plane::binaries;
use crate::control_plane::process::Scratch;

pub struct GitServer {
    pub url: String,
    folder: Scratch,
    connections: Arc<AtomicUsize>,
    is_down: Arc<AtomicBool>,
}

fn git() -> Command {
    let mut command = Command::new("git");
    // Neither the user's settings nor a surrounding repository may have a say.
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH"));
    // The same commits then have the same hashes.
    command.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2020-01-01T00:00:00Z")));
    command.env("GIT_CONFIG_NOSYSTEM", "1").args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    command
}

impl GitServer {
    pub fn start() -> Self {
        Self::on_port(0)
    }

    pub fn on_port(port: u16) -> Self {
        let listener = until("the port to be free", || Ok(TcpListener::bind(("127.0.0.1", port))?));
        let folder = Scratch::new().unwrap();
        let url = format!("git://{}/repository", listener.local_addr().unwrap());
        let server = Self { url, folder, connections: Arc::default(), is_down: Arc::default() };
        fs::create_dir(server.folder.join("repository")).unwrap();
        server.run(&["init", "--initial-branch=main"]);

        let (connections, is_down) = (server.connections.clone(), server.is_down.clone());
        let base = format!("--base-path={}", server.folder.join("").display());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if !is_down.load(SeqCst) {
                    let (input, output) = (OwnedFd::from(stream.try_clone().unwrap()), OwnedFd::from(stream));
                    let arguments = ["daemon", "--inetd", "--export-all", "--log-destination=none", &base];
                    let _ = git().args(arguments).stdin(input).stdout(output).stderr(Stdio::null()).status();
                }
                connections.fetch_add(1, SeqCst);
            }
        });
        server
    }

    /// Answers requests for `/repository` with `git http-backend`.
    pub fn backend(&self) -> impl Fn(&Request) -> Reply + use<> {
        let root = self.folder.join("");
        move |request| {
            let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
            let mut command = git();
            command.arg("http-backend").env("GIT_PROJECT_ROOT", &root).envs([
                ("GIT_HTTP_EXPORT_ALL", ""),
                ("GIT_PROTOCOL", request.header("git-protocol")),
                ("CONTENT_TYPE", request.header("content-type")),
                ("REQUEST_METHOD", &request.method),
                ("PATH_INFO", path),
                ("QUERY_STRING", query),
            ]);
            let mut backend = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            backend.stdin.take().unwrap().write_all(&request.body).unwrap();
            let mut head = backend.wait_with_output().unwrap().stdout;
            let body = head.split_off(head.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
            let headers = String::from_utf8_lossy(&head[..head.len() - 2]).into_owned();
            let status = headers.strip_prefix("Status: ").map_or(200, |rest| rest[..3].parse().unwrap());
            Reply { status, headers, body }
        }
    }

    /// Serves it with sshd to the key `identity`, which it makes in `home` beside `known_hosts`. Returns the address.
    pub fn serve_ssh(&self, home: &Home) -> String {
        let (listener, repository) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.folder.join("repository"));
        let port = listener.local_addr().unwrap().port();
        for key in ["host", "identity"] {
            assert!(
                home.command("ssh-keygen")
                    .args(["-q", "-t", "ed25519", "-N", "", "-f", key])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        home.write("known_hosts", format!("[localhost]:{port} {}", home.read("host.pub")));
        let upload = format!("{} upload-pack {}", binaries::peer("git").unwrap().display(), repository.display());
        home.write("authorized", format!("restrict,command=\"{upload}\" {}", home.read("identity.pub")));
        // As root, sshd insists on this folder, which its service would make.
        let _ = fs::create_dir("/run/sshd");

        let mut sshd = home.command("sshd");
        sshd.args(["-i", "-f", "/dev/null", "-E", "sshd.log", "-oStrictModes=no", "-oAuthenticationMethods=publickey"]);
        sshd.arg("-h")
            .arg(home.0.join("host"))
            .arg(format!("-oAuthorizedKeysFile={}", home.0.join("authorized").display()));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (input, output) = (OwnedFd::from(stream.try_clone().unwrap()), OwnedFd::from(stream));
                sshd.stdin(input).stdout(output).stderr(Stdio::null()).status().unwrap();
                sshd.stdin(Stdio::null()).stdout(Stdio::null());
            }
        });
        format!("ssh://{}@localhost:{port}{}", home.run("id -un").trim(), repository.display())
    }

    pub fn run(&self, arguments: &[&str]) -> String {
        let output = git().current_dir(self.folder.join("repository")).args(arguments).output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Commits these files, where empty content deletes one, and returns the commit's hash.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        self.commit_saying("change", files)
    }

    pub fn commit_saying(&self, message: &str, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            let path = self.folder.join("repository").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if content.is_empty() { fs::remove_file(path) } else { fs::write(path, content) }.unwrap();
        }
        self.run(&["add", "--all"]);
        self.run(&["commit", "--message", message]);
        self.run(&["rev-parse", "HEAD"])
    }

    /// Commits the files of an inline source under this folder.
    pub fn commit_source(&self, folder: &str, source: &Value) -> String {
        let files = source["inline"].as_object().unwrap();
        let paths: Vec<_> = files.keys().map(|name| format!("{folder}/{name}")).collect();
        let texts = files.values().map(|text| text.as_str().unwrap());
        self.commit(&paths.iter().map(String::as_str).zip(texts).collect::<Vec<_>>())
    }

    /// A source of this folder of the main branch.
    pub fn source(&self, folder: &str) -> Value {
        json!({"name": "app", "git": {"url": self.url, "branch": "main"}, "path": folder})
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }

    /// Waits until it has been asked this many more times.
    pub fn until_polled(&self, times: usize) {
        let goal = self.connections.load(SeqCst) + times;
        until("the repository to be polled", || require!(self.connections.load(SeqCst) >= goal, "it was not"));
    }
}
