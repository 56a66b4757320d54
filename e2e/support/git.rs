//! A git repository, served on loopback.

use std::fs;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::{ensure, until};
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
    command.env("GIT_CONFIG_NOSYSTEM", "1").args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    command
}

impl GitServer {
    pub fn start() -> Self {
        let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), Scratch::new().unwrap());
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

    pub fn run(&self, arguments: &[&str]) -> String {
        let output = git().current_dir(self.folder.join("repository")).args(arguments).output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Commits these files, where empty content deletes one, and returns the commit's hash.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            let path = self.folder.join("repository").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if content.is_empty() { fs::remove_file(path) } else { fs::write(path, content) }.unwrap();
        }
        self.run(&["add", "--all"]);
        self.run(&["commit", "--message=change"]);
        self.run(&["rev-parse", "HEAD"])
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }

    /// Waits until it has been asked this many more times.
    pub fn until_polled(&self, times: usize) {
        let goal = self.connections.load(SeqCst) + times;
        until("the repository to be polled", || Ok(ensure!(self.connections.load(SeqCst) >= goal, "it was not")));
    }
}
