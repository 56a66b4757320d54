//! The parent's side: warm workers, one job at a time each, and a deadline on every job.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::lookups::Lookups;
use super::protocol::{Job, Message, receive, send};
use super::{Limits, child};
use crate::engine::{
    CelRule, Cluster, Explanation, Found, Graph, HealthCode, Input, Keyring, Policies, PolicyReport, Rendered, Subject,
};
use crate::files::Host;
use crate::sync::locked;
use crate::yaml::Result;

/// No question is anywhere near this long.
const LONGEST_MESSAGE: u64 = 16 << 20;

pub struct Pool {
    limits: Limits,
    /// A place for each job that may start now, with its worker if there is a warm one.
    free: Mutex<Vec<Option<Worker>>>,
    freed: Condvar,
}

/// A taken place, which goes back to the pool however the job ends.
struct Place<'a> {
    pool: &'a Pool,
    worker: Option<Worker>,
}

impl Pool {
    /// At most `size` jobs run at once. Workers start when they are first needed.
    pub fn new(limits: Limits, size: usize) -> Self {
        Self { limits, free: Mutex::new((0..size.max(1)).map(|_| None).collect()), freed: Condvar::new() }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Blocks until a worker is free and has rendered the release. `host` and `cluster` are asked on this thread.
    pub fn render(&self, input: &Input, host: &dyn Host, cluster: &dyn Cluster) -> Result<Rendered> {
        self.serve(&Job::Render(input.without_keys().into()), input, host, cluster)
    }

    pub fn explain(
        &self,
        input: &Input,
        subject: &Subject,
        host: &dyn Host,
        cluster: &dyn Cluster,
    ) -> Result<Explanation> {
        self.serve(&Job::Explain(input.without_keys().into(), subject.clone()), input, host, cluster)
    }

    pub fn graph(&self, input: &Input, host: &dyn Host, cluster: &dyn Cluster) -> Result<Graph> {
        self.serve(&Job::Graph(input.without_keys().into()), input, host, cluster)
    }

    fn serve<T: DeserializeOwned>(
        &self,
        job: &Job,
        keys: &dyn Keyring,
        host: &dyn Host,
        cluster: &dyn Cluster,
    ) -> Result<T> {
        let lookups = Lookups::new(cluster);
        self.run(job, &|question, socket| match question {
            Message::Locate(path) => send(socket, &host.locate(&path)),
            Message::Read(path) => send(socket, &host.read(&path)),
            Message::Walk(folder) => send(socket, &host.walk(&folder)),
            Message::WalkChart(folder) => send(socket, &host.walk_chart(&folder)),
            Message::List(folder) => send(socket, &host.list(&folder)),
            Message::Dependency(dependency) => send(socket, &host.dependency(&dependency)),
            Message::Checkout { url, reference } => send(socket, &host.checkout(&url, &reference)),
            Message::Download(url) => send(socket, &host.download(&url)),
            Message::Template(chart) => send(socket, &host.template(&chart)),
            Message::Install(chart, target) => {
                send(socket, &host.install(&chart, &target, &|lookup| lookups.get(lookup).map(Found::into_json)))
            }
            Message::LookUp(lookup) => send(socket, &lookups.get(&lookup)),
            Message::Live { api_version, id } => send(socket, &cluster.live(&api_version, &id)),
            Message::HelmRecord { namespace, name } => send(socket, &cluster.helm_record(&namespace, &name)),
            Message::Scope { api_version, kind } => send(socket, &cluster.scope(&api_version, &kind)),
            Message::Namespace(name) => send(socket, &cluster.namespace(&name)),
            Message::Capabilities => send(socket, &cluster.capabilities()),
            Message::Find { id, read } => send(socket, &cluster.find(&id, read)),
            Message::Entropy { source, parameter, pattern, position } => {
                send(socket, &keys.entropy(&source, &parameter, &pattern, position))
            }
            Message::DataKey(sealed) => send(socket, &keys.data_key(&sealed)),
            Message::UnwrapKeys(request) => send(socket, &host.unwrap_keys(&request)),
            Message::Running(_) | Message::Done { .. } => Ok(()),
        })
    }

    /// Blocks until a worker has judged an object by a health rule.
    pub fn health(&self, rule: HealthCode, object: String) -> Result<(String, String)> {
        self.run(&Job::Health(rule, object), &|_, _| Ok(()))
    }

    /// Fails if an expression of the rule does not parse.
    pub fn parse_cel(&self, rule: CelRule) -> Result<()> {
        self.run(&Job::ParseCel(rule), &|_, _| Ok(()))
    }

    /// Runs policies on objects that are given as JSON.
    pub fn check(&self, policies: &Policies, objects: Vec<String>) -> Result<PolicyReport> {
        self.run(&Job::Check(policies.clone(), objects), &|_, _| Ok(()))
    }

    fn run<T: DeserializeOwned>(&self, job: &Job, answer: &Answer<'_>) -> Result<T> {
        let mut place = self.take_place();
        let warm = place.worker.take().and_then(|mut worker| worker.is_alive().then_some(worker));
        let mut worker = warm.map_or_else(|| Worker::start(&self.limits), Ok).map_err(child::cannot_start)?;
        let mut running = String::new();
        match worker.run(job, answer, &self.limits, &mut running) {
            Ok((result, is_fat)) => {
                place.worker = (!is_fat).then_some(worker);
                result
            }
            Err(error) => {
                let error = match error.kind() {
                    ErrorKind::WouldBlock | ErrorKind::TimedOut => self.limits.out_of_time(),
                    ErrorKind::FileTooLarge => self.limits.too_much_output(),
                    _ => self.limits.explain(worker.stop().map_err(child::cannot_start)?),
                };
                Err(if running.is_empty() { error } else { error.context(running) })
            }
        }
    }

    fn take_place(&self) -> Place<'_> {
        let mut free =
            self.freed.wait_while(locked(&self.free), |free| free.is_empty()).unwrap_or_else(PoisonError::into_inner);
        Place { pool: self, worker: free.pop().flatten() }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        locked(&self.pool.free).push(self.worker.take());
        self.pool.freed.notify_one();
    }
}

type Answer<'a> = dyn Fn(Message, &UnixStream) -> io::Result<()> + 'a;

struct Worker {
    process: Child,
    socket: UnixStream,
}

impl Worker {
    fn start(limits: &Limits) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = child::this_program()?;
        command.args(["worker", &limits.memory.0.to_string()]).env_clear().envs(child::ALLOCATOR_SETTINGS);
        // What a dying worker prints could hold a secret, and its exit status says enough.
        command.current_dir("/").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        socket.set_write_timeout(Some(limits.time.max(Duration::from_secs(1))))?;
        Ok(Self { process: command.spawn()?, socket })
    }

    fn is_alive(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// The job's result, and whether the worker got fat. The clock stands still during a fetch, which has its own.
    fn run<T: DeserializeOwned>(
        &self,
        job: &Job,
        answer: &Answer<'_>,
        limits: &Limits,
        running: &mut String,
    ) -> io::Result<(T, bool)> {
        send(&self.socket, job)?;
        let mut left = limits.time;
        loop {
            if left.is_zero() {
                return Err(ErrorKind::TimedOut.into());
            }
            let asked = Instant::now();
            self.socket.set_read_timeout(Some(left))?;
            match receive(&self.socket, LONGEST_MESSAGE)? {
                Message::Done { is_fat } => return Ok((receive(&self.socket, limits.output.0)?, is_fat)),
                Message::Running(file) => (*running, left) = (file, left.saturating_sub(asked.elapsed())),
                question => {
                    let is_fetch =
                        matches!(question, Message::Checkout { .. } | Message::Dependency(_) | Message::UnwrapKeys(_));
                    let received = Instant::now();
                    answer(question, &self.socket)?;
                    left = left.saturating_sub(if is_fetch { received - asked } else { asked.elapsed() });
                }
            }
        }
    }

    /// A process that is already exiting keeps its own status.
    fn stop(&mut self) -> io::Result<std::process::ExitStatus> {
        self.process.kill()?;
        self.process.wait()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

#[cfg(test)]
mod tests;
