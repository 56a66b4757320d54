//! A folder of files to run trel in, and a git server on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use serde_json::Value;

pub struct Project(tempfile::TempDir);

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(path, text)| project.write(path, text));
        project
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    /// A file that starts with `#!` is made executable.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &content).unwrap();
        if content.as_ref().starts_with(b"#!/") {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    /// The arguments are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trel"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).env("no_proxy", "127.0.0.1");
        command
    }

    pub fn trel(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Commits every file, and returns the commit.
    pub fn commit(&self) -> String {
        self.git("init --quiet --initial-branch=main");
        self.git("add --all");
        self.git("commit --quiet --message=change");
        self.git("rev-parse HEAD").trim().to_owned()
    }

    pub fn git(&self, arguments: &str) -> String {
        let mut command = Command::new("git");
        command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments.split(' '));
        Run::of(command.current_dir(self.0.path()).env("GIT_CONFIG_GLOBAL", "/dev/null")).ok()
    }

    /// Serves these files over HTTP for as long as the tests run, and returns their address.
    pub fn serve_files(self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let lines = BufReader::new(&connection).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let found = fs::read(self.path(&head[0].split([' ', '?']).nth(1).unwrap()[1..]));
                let head = format!("HTTP/1.0 {}\r\n\r\n", if found.is_ok() { "200 OK" } else { "404 Not Found" });
                connection.write_all(&[head.into_bytes(), found.unwrap_or_default()].concat()).unwrap();
            }
        });
        url
    }

    /// Serves this repository for as long as the tests run, and returns its address.
    pub fn serve(&self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (parent, name) = (self.0.path().parent().unwrap().to_owned(), self.0.path().file_name().unwrap());
        let url = format!("git://{}/{}/.git", listener.local_addr().unwrap(), name.display());
        let repository = self.path(".git");
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let mut daemon = Command::new("git");
                daemon.args(["daemon", "--inetd", "--export-all", "--log-destination=none"]);
                daemon.arg(format!("--base-path={}", parent.display())).arg(&repository);
                daemon.stdin(OwnedFd::from(connection.try_clone().unwrap())).stdout(OwnedFd::from(connection));
                daemon.status().unwrap();
            }
        });
        url
    }
}

pub struct Run {
    code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: status.code(), stdout, stderr }
    }

    /// Standard output, after checking for success.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// The items of the List that `-o json` printed.
    #[track_caller]
    pub fn objects(self) -> Vec<Value> {
        serde_json::from_str::<Value>(&self.ok()).unwrap()["items"].as_array().unwrap().clone()
    }

    /// Standard error, after checking for exit code 1, no result, and each of these texts.
    #[track_caller]
    pub fn fails(self, texts: &[&str]) -> String {
        assert_eq!((self.code, self.stdout.as_str()), (Some(1), ""), "{}", self.stderr);
        assert_contains(&self.stderr, texts);
        self.stderr
    }
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

pub fn wait_for<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let attempts = std::iter::repeat_with(|| std::thread::sleep(Duration::from_millis(10))).take(6000);
    attempts.into_iter().find_map(|()| probe()).expect("the condition never came true")
}

/// A release named `shop` in the namespace `team`, with this spec.
pub fn release(spec: Value) -> String {
    let metadata = serde_json::json!({"name": "shop", "namespace": "team"});
    let release = serde_json::json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": metadata, "spec": spec});
    format!("{release:#}\n")
}

/// Renders a release with this spec, and these documents beside it, as JSON.
pub fn render(spec: Value, beside: &str) -> Run {
    Project::new(&[("release.yaml", &format!("{}---\n{beside}", release(spec)))]).trel("render release.yaml -o json")
}

/// A ConfigMap's manifest. `data` is in YAML's flow style.
pub fn config_map(name: &str, data: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata: {data}\n")
}

pub fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["metadata"]["name"].as_str().unwrap()).collect()
}
