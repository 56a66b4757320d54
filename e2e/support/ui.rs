//! `trel ui`, on loopback.

use std::path::Path;

use super::browser::Browser;
use super::{World, require, until};
use crate::control_plane::binaries::SEARCH_PATH;
use crate::control_plane::process::{Process, Scratch};

pub struct Ui {
    process: Process,
    /// As it was printed.
    pub url: String,
    _folder: Scratch,
}

impl Ui {
    pub fn start(kubeconfig: &Path, arguments: &[&str]) -> Self {
        let folder = Scratch::new().unwrap();
        let home = folder.join("");
        let environment = [
            ("KUBECONFIG", kubeconfig.as_os_str()),
            ("PATH", SEARCH_PATH.as_ref()),
            ("HOME", home.as_os_str()),
            ("no_proxy", "*".as_ref()),
        ];
        let arguments = ["ui", "--no-open"].iter().chain(arguments);
        let process = Process::start(env!("CARGO_BIN_EXE_trel").as_ref(), arguments, &environment, folder.join("log"));
        let process = process.unwrap();
        let url = until("trel ui", || {
            let printed = process.last_lines(20);
            assert!(!printed.contains("exited with"), "{printed}");
            require!(printed.starts_with("http://"), "it has printed `{printed}`").map(|()| printed)
        });
        Self { process, url, _folder: folder }
    }

    /// `http://127.0.0.1:PORT`.
    pub fn origin(&self) -> &str {
        self.url.rsplit_once('/').unwrap().0
    }

    pub fn at(&self, path: &str) -> String {
        format!("{}{path}", self.origin())
    }

    /// A browser that has opened the printed address.
    pub fn browser(&self) -> Browser {
        let browser = Browser::start();
        browser.open(&self.url);
        browser
    }

    /// With SIGTERM. Returns once it has ended well.
    pub fn stop(&self) {
        self.process.signal("TERM").unwrap();
        until("trel ui to end", || {
            let printed = self.process.last_lines(5);
            require!(printed.ends_with("exited with status 0"), "{printed}")
        });
    }
}

impl Drop for Ui {
    fn drop(&mut self) {
        let printed = self.process.last_lines(usize::MAX);
        assert!(std::thread::panicking() || !printed.contains("panicked"), "{printed}");
    }
}

impl World {
    /// As the administrator.
    pub fn ui(&self) -> Ui {
        Ui::start(&self.plane().kubeconfig(), &[])
    }
}
