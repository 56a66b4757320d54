//! The child's side of a pool: it takes jobs from the socket that is its standard input, until that closes.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::{fs, io, thread};

use rustix::event::{PollFd, PollFlags, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{Job, Message, receive, send};
use super::{Size, child};
use crate::engine::{self, Capabilities, Cluster, Found, Namespace};
use crate::files::{Chart, Entry, Files, Host};
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Result};

/// A worker is replaced once it holds this much after a job, or has held that much, and so has a fragmented heap.
const FAT: [(&str, Size); 2] = [("RssAnon:", Size::mebibytes(24)), ("VmHWM:", Size::mebibytes(96))];

pub fn serve(memory: Size) -> Result<()> {
    let parent = Parent(io::stdin().as_fd().try_clone_to_owned().map_err(child::cannot_start)?.into());
    exit_with(parent.0.try_clone().map_err(child::cannot_start)?).map_err(child::cannot_start)?;
    child::limit_memory(memory).map_err(child::cannot_start)?;
    while let Ok(job) = receive(&parent.0, u64::MAX) {
        match job {
            Job::Check(policies, objects) => parent.finish(child::on_big_stack(|| policies.check_json(&objects)))?,
            Job::Render(input) => parent.finish(child::on_big_stack(|| engine::render(&input, &parent, &parent)))?,
            Job::Explain(input, subject) => {
                parent.finish(child::on_big_stack(|| engine::explain(&input, &subject, &parent, &parent)))?
            }
            Job::Graph(input) => parent.finish(child::on_big_stack(|| engine::graph(&input, &parent, &parent)))?,
            Job::Health(rule, object) => parent.finish(child::on_big_stack(|| engine::health(&rule, &object)))?,
        }
    }
    Ok(())
}

/// Exits when the parent's end closes, even in the middle of a job. The kernel's signal on a parent's death
/// would not do: it comes when the *thread* that started this process ends.
fn exit_with(parent: UnixStream) -> io::Result<()> {
    let watch = move || {
        while poll(&mut [PollFd::new(&parent, PollFlags::HUP)], None) == Err(rustix::io::Errno::INTR) {}
        std::process::exit(0)
    };
    thread::Builder::new().stack_size(64 << 10).spawn(watch).map(drop)
}

/// Where the system does not say, every worker counts as fat.
fn is_fat() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    FAT.iter().any(|(name, limit)| {
        let field = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
        field
            .and_then(|kibibytes| kibibytes.trim().parse::<u64>().ok())
            .is_none_or(|kibibytes| kibibytes << 10 > limit.0)
    })
}

struct Parent(UnixStream);

impl Parent {
    fn ask<T: DeserializeOwned>(&self, question: Message) -> Result<T> {
        send(&self.0, &question).and_then(|()| receive(&self.0, u64::MAX)).map_err(lost)?
    }

    /// After a panic, which is the outer error, nothing in this process can be relied on.
    fn finish<T: Serialize>(&self, result: Result<Result<T>>) -> Result<()> {
        let done = Message::Done { is_fat: result.is_err() || is_fat() };
        send(&self.0, &done).and_then(|()| send(&self.0, &result.flatten())).map_err(lost)
    }
}

fn lost(error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("the worker lost its parent: {error}"))
}

impl Files for Parent {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        self.ask(Message::Locate(path.into()))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.ask(Message::Read(path.into()))
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        self.ask(Message::Walk(folder.into()))
    }
}

impl Host for Parent {
    fn checkout(&self, url: &str, reference: &str) -> Result<String> {
        self.ask(Message::Checkout { url: url.into(), reference: reference.into() })
    }

    fn download(&self, url: &str) -> Result<Vec<u8>> {
        self.ask(Message::Download(url.into()))
    }

    fn template(&self, chart: &Chart) -> Result<Vec<u8>> {
        self.ask(Message::Template(chart.clone()))
    }

    fn running(&self, file: &str) {
        // Without a parent this process is about to exit.
        let _ = send(&self.0, &Message::Running(file.into()));
    }
}

impl Cluster for Parent {
    fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>> {
        self.ask(Message::Scope { api_version: api_version.into(), kind: kind.into() })
    }

    fn namespace(&self, name: &str) -> Result<Namespace> {
        self.ask(Message::Namespace(name.into()))
    }

    fn capabilities(&self) -> Result<Capabilities> {
        self.ask(Message::Capabilities)
    }

    fn find(&self, id: &ObjectId, read: bool) -> Result<Found> {
        self.ask(Message::Find { id: id.clone(), read })
    }
}
