//! The child's side of a pool: it takes jobs from the socket that is its standard input, until that closes.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, getppid};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::family::status_bytes;
use super::protocol::{Job, Message, receive, send};
use super::{Size, child};
use crate::engine::{self, Capabilities, Cluster, Found, HelmRecord, Keyring, Namespace};
use crate::files::{Answer, Chart, Dependency, Entry, Files, Host, Installed, KeyRequest, Lookup, Target, Unwrapped};
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Result};

/// A worker is replaced once it holds this much after a job, or has held that much, and so has a fragmented heap.
const FAT: [(&str, Size); 2] = [("RssAnon:", Size::mebibytes(24)), ("VmHWM:", Size::mebibytes(96))];

const ORPHAN_CHECK: Duration = Duration::from_millis(200);

pub fn serve(memory: Size) -> Result<()> {
    let socket = io::stdin().as_fd().try_clone_to_owned().map_err(child::cannot_start)?;
    let parent = Parent { socket: socket.into(), status: File::open("/proc/self/status").ok() };
    exit_with(parent.socket.try_clone().map_err(child::cannot_start)?).map_err(child::cannot_start)?;
    child::limit_memory(memory).map_err(child::cannot_start)?;
    #[cfg(target_os = "linux")]
    super::linux::Filter::worker().and_then(|filter| filter.apply()).map_err(child::cannot_start)?;
    let parent = &parent;
    while let Ok(job) = receive(&parent.socket, u64::MAX) {
        match job {
            Job::Check(policies, objects) => parent.run(|| policies.check_json(&objects))?,
            Job::Render(input) => parent.run(|| engine::render(&input, parent, parent, parent))?,
            Job::Explain(input, subject) => parent.run(|| engine::explain(&input, &subject, parent, parent, parent))?,
            Job::Graph(input) => parent.run(|| engine::graph(&input, parent, parent, parent))?,
            Job::Health(rule, object) => parent.run(|| engine::health(&rule, &object))?,
            Job::ParseCel(rule) => parent.run(|| rule.check_syntax())?,
        }
    }
    Ok(())
}

/// Exits when the parent's end closes, even in the middle of a job. The kernel's signal on a parent's death
/// would not do: it comes when the *thread* that started this process ends.
fn exit_with(parent: UnixStream) -> io::Result<()> {
    let watch = move || {
        if cfg!(target_os = "linux") {
            while poll(&mut [PollFd::new(&parent, PollFlags::HUP)], None) == Err(rustix::io::Errno::INTR) {}
        } else {
            // macOS's poll cannot be relied on to wait for a hang-up alone. There, every orphan goes to process 1.
            while getppid() != Some(Pid::INIT) {
                thread::sleep(ORPHAN_CHECK);
            }
        }
        std::process::exit(0)
    };
    thread::Builder::new().stack_size(64 << 10).spawn(watch).map(drop)
}

struct Parent {
    socket: UnixStream,
    /// This process's own, opened before the filter forbids that.
    status: Option<File>,
}

impl Parent {
    fn ask<T: DeserializeOwned>(&self, question: Message) -> Result<T> {
        send(&self.socket, &question).and_then(|()| receive(&self.socket, u64::MAX)).map_err(lost)?
    }

    /// Does a job, and sends its result.
    fn run<T: Serialize + Send>(&self, job: impl FnOnce() -> Result<T> + Send) -> Result<()> {
        let result = child::on_big_stack(job);
        // After a panic, which is the outer error, nothing in this process can be relied on.
        let done = Message::Done { is_fat: result.is_err() || self.is_fat() };
        send(&self.socket, &done).and_then(|()| send(&self.socket, &result.flatten())).map_err(lost)
    }

    /// Where the system does not say, every worker counts as fat.
    fn is_fat(&self) -> bool {
        let read = |mut file: &File| file.rewind().and_then(|()| io::read_to_string(file)).ok();
        let status = self.status.as_ref().and_then(read).unwrap_or_default();
        FAT.iter().any(|(field, limit)| status_bytes(&status, field).is_none_or(|bytes| bytes > limit.0))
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

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        self.ask(Message::WalkChart(folder.into()))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.ask(Message::List(folder.into()))
    }
}

impl Host for Parent {
    fn checkout(&self, url: &str, reference: &str) -> Result<String> {
        self.ask(Message::Checkout { url: url.into(), reference: reference.into() })
    }

    fn dependency(&self, dependency: &Dependency) -> Result<String> {
        self.ask(Message::Dependency(dependency.clone()))
    }

    fn unwrap_keys(&self, request: &KeyRequest) -> Result<Unwrapped> {
        self.ask(Message::UnwrapKeys(request.clone()))
    }

    fn download(&self, url: &str) -> Result<Vec<u8>> {
        self.ask(Message::Download(url.into()))
    }

    fn template(&self, chart: &Chart) -> Result<Vec<u8>> {
        self.ask(Message::Template(chart.clone()))
    }

    /// The parent answers helm itself, from the cluster that it shows this worker.
    fn install(&self, chart: &Chart, target: &Target, _: &Answer<'_>) -> Result<Installed> {
        self.ask(Message::Install(chart.clone(), target.clone()))
    }

    fn running(&self, file: &str) {
        // Without a parent this process is about to exit.
        let _ = send(&self.socket, &Message::Running(file.into()));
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

    fn look_up(&self, lookup: &Lookup) -> Result<Found> {
        self.ask(Message::LookUp(lookup.clone()))
    }

    fn live(&self, api_version: &str, id: &ObjectId) -> Result<Found> {
        self.ask(Message::Live { api_version: api_version.into(), id: id.clone() })
    }

    fn helm_record(&self, namespace: &str, name: &str) -> Result<HelmRecord> {
        self.ask(Message::HelmRecord { namespace: namespace.into(), name: name.into() })
    }
}

impl Keyring for Parent {
    fn entropy(&self, source: &str, parameter: &str, pattern: &str, position: usize) -> Result<u64> {
        self.ask(Message::Entropy {
            source: source.into(),
            parameter: parameter.into(),
            pattern: pattern.into(),
            position,
        })
    }

    fn data_key(&self, sealed: &str) -> Result<Option<Vec<u8>>> {
        self.ask(Message::DataKey(sealed.into()))
    }
}
