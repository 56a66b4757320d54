//! An operator that a test can signal, probe and scrape.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result};

use super::{World, require, until};
use crate::control_plane::free_port;
use crate::control_plane::process::Process;

pub struct Replica {
    pub process: Process,
    port: u16,
}

impl World {
    /// A world whose operators the test starts itself.
    pub fn without_operator() -> Self {
        Self::prepare(super::SHARED.clone(), &[])
    }

    pub fn replica(&self, name: &str, arguments: &[&str]) -> Replica {
        let port = free_port().unwrap();
        let address = format!("--metrics-address=127.0.0.1:{port}");
        Replica { process: self.spawn_operator(name, &[&[&*address], arguments].concat()), port }
    }
}

/// Sends a request without a body, and returns the status code and the body.
pub fn ask(port: u16, request_line: &str, headers: &str) -> Result<(u16, String)> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    stream.write_all(format!("{request_line} HTTP/1.0\r\n{headers}\r\n").as_bytes())?;
    stream.read_to_string(&mut answer)?;
    let (head, body) = answer.split_once("\r\n\r\n").context("the answer has no body")?;
    Ok((head.split(' ').nth(1).unwrap_or_default().parse()?, body.trim().to_owned()))
}

impl Replica {
    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        until(path, || ask(self.port, &format!("GET {path}"), ""))
    }

    /// Waits for /readyz to say this, and returns its status code.
    #[track_caller]
    pub fn until_says(&self, word: &str) -> u16 {
        until(word, || {
            let (code, said) = ask(self.port, "GET /readyz", "").with_context(|| self.log())?;
            require!(said == word, "it says {said}").map(|()| code)
        })
    }

    #[track_caller]
    pub fn until_metric(&self, line: &str) {
        until(line, || {
            let (_, page) = self.get("/metrics");
            require!(page.lines().any(|found| found == line), "{page}")
        });
    }

    pub fn log(&self) -> String {
        self.process.last_lines(usize::MAX)
    }

    #[track_caller]
    pub fn until_logged(&self, text: &str) {
        until(text, || require!(self.log().contains(text), "{}", self.log()));
    }
}

/// How many checks of the inputs found the render unchanged ("hit"), or rendered ("miss"), by a page of metrics.
pub fn render_lookups(page: &str, result: &str) -> usize {
    let labels = format!(r#"cache="renders",result="{result}"}} "#);
    page.lines().find_map(|line| line.split_once(&labels)?.1.parse().ok()).unwrap_or(0)
}
