//! A queue for each receiver, so that its letters arrive in order, and a slow one holds up only its own.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::delivery::{Failure, Letter};
use crate::api::notify::Receiver;
use crate::api::read_receivers;
use crate::fetch::Fetcher;
use crate::operator::access::Secrets;
use crate::operator::report::Metrics;
use crate::sync::{Backoff, Shares, locked};

const MAX_TRIES: u32 = 8;
const BETWEEN_TRIES: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
/// Older news is of no use.
const MAX_AGE: Duration = Duration::from_secs(3600);
const MAX_QUEUED: usize = 2000;
/// How many requests are under way at once, and how many for the receivers of one namespace.
const CONCURRENT_REQUESTS: (usize, usize) = (64, 8);

#[derive(clap::Args)]
#[command(next_help_heading = "Notifications")]
#[group(id = "notifications")]
pub struct Options {
    /// Receivers for all releases and sets: a YAML list, as in spec.notify, with Secrets of the operator's namespace
    #[arg(long, value_name = "FILE")]
    notify: Option<PathBuf>,

    /// How long trouble that may pass by itself, such as a source that is down, must last to be told as a failure
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = humantime::parse_duration)]
    notify_after: Duration,

    /// Where people reach `trel ui`, for the links in notifications
    #[arg(long, value_name = "URL", value_parser = web_address)]
    ui_url: Option<String>,
}

fn web_address(text: &str) -> Result<String, &'static str> {
    let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    Ok(url.ok_or("it must start with https:// or http://")?.as_str().trim_end_matches('/').to_owned())
}

impl Options {
    pub fn read_receivers(&self) -> Result<Vec<Receiver>, String> {
        self.notify.as_deref().map_or(Ok(Vec::new()), read_receivers).map_err(|error| error.to_string())
    }
}

/// Where a release hears of its letters that did not arrive.
pub struct Undelivered {
    pub wake: Arc<Notify>,
    pub causes: Mutex<Vec<String>>,
    /// Whether a commit's status has been among them.
    pub has_status: AtomicBool,
}

pub struct Envelope {
    pub letter: Letter,
    pub secrets: Secrets,
    pub sender: Arc<Undelivered>,
    pub written: Instant,
}

/// A receiver, the namespace of its Secret, whoever reads that, and for a commit's status the repository.
type Destination = (Receiver, String, Option<String>, Option<String>);

pub struct Outbox {
    /// The administrator's.
    pub(super) receivers: Vec<Receiver>,
    pub(super) notify_after: Duration,
    pub(super) ui_url: Option<String>,
    /// That of `--hub-name`.
    pub(super) hub: Option<String>,
    installation: String,
    fetcher: Fetcher,
    metrics: Arc<Metrics>,
    threads: Shares,
    /// Each has a task for as long as it is here.
    queues: Mutex<HashMap<Destination, VecDeque<Envelope>>>,
    is_busy: watch::Sender<bool>,
}

impl Outbox {
    /// `hub` is the installation's name, with whether it was given one.
    pub fn new(
        options: &Options,
        receivers: Vec<Receiver>,
        (hub, is_named): (String, bool),
        fetcher: Fetcher,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        Arc::new(Self {
            receivers,
            notify_after: options.notify_after,
            ui_url: options.ui_url.clone(),
            hub: is_named.then(|| hub.clone()),
            installation: hub,
            fetcher,
            metrics,
            threads: Shares::with_limit(CONCURRENT_REQUESTS.0, CONCURRENT_REQUESTS.1),
            queues: Mutex::default(),
            is_busy: watch::Sender::default(),
        })
    }

    pub fn waiting(&self) -> usize {
        locked(&self.queues).values().map(VecDeque::len).sum()
    }

    pub async fn until_empty(&self) {
        let _ = self.is_busy.subscribe().wait_for(|is_busy| !is_busy).await;
    }

    pub(super) fn send(self: &Arc<Self>, envelope: Envelope) {
        let (namespace, account) = envelope.secrets.reader();
        let receiver = Receiver { events: Vec::new(), ..envelope.letter.receiver.clone() };
        let destination = (
            receiver,
            namespace.to_owned(),
            account.map(str::to_owned),
            envelope.letter.repository().map(str::to_owned),
        );
        let mut queues = locked(&self.queues);
        let queue = queues.entry(destination).or_insert_with_key(|destination| {
            tokio::spawn(self.clone().work_off(destination.clone()));
            VecDeque::new()
        });
        self.is_busy.send_replace(true);
        queue.push_back(envelope);
        if queue.len() > MAX_QUEUED
            && let Some(oldest) = queue.pop_front()
        {
            self.give_up(&oldest.letter, &oldest.sender, &format!("more than {MAX_QUEUED} are waiting"));
        }
    }

    async fn work_off(self: Arc<Self>, destination: Destination) {
        while let Some(Envelope { letter, secrets, sender, written }) = self.next(&destination) {
            let letter = Arc::new(letter);
            match self.deliver(&letter, &secrets, written).await {
                Ok(true) => self.metrics.count_notification(letter.receiver.format, true),
                Ok(false) => {}
                Err(why) => self.give_up(&letter, &sender, &why),
            }
        }
    }

    fn next(&self, destination: &Destination) -> Option<Envelope> {
        let mut queues = locked(&self.queues);
        let next = queues.get_mut(destination)?.pop_front();
        if next.is_none() {
            queues.remove(destination);
            self.is_busy.send_replace(!queues.is_empty());
        }
        next
    }

    async fn deliver(&self, letter: &Arc<Letter>, secrets: &Secrets, written: Instant) -> Result<bool, String> {
        let mut last = "it has waited behind others for an hour".to_owned();
        for tries in (0..MAX_TRIES).take_while(|_| written.elapsed() < MAX_AGE) {
            let pause = match self.try_once(letter, secrets).await {
                Ok(is_sent) => return Ok(is_sent),
                Err(Failure::Lasting(why)) => return Err(why),
                Err(Failure::Passing(why, pause)) => {
                    last = why;
                    pause.unwrap_or_default().min(MAX_AGE)
                }
            };
            // The server's pause holds for the next letter too.
            let own = if tries + 1 < MAX_TRIES { BETWEEN_TRIES.delay(tries) } else { Duration::ZERO };
            tokio::time::sleep(pause.max(own)).await;
        }
        Err(last)
    }

    async fn try_once(&self, letter: &Arc<Letter>, secrets: &Secrets) -> Result<bool, Failure> {
        // It may be applied a moment after its release, and be rotated at any time.
        let secret = match &letter.receiver.secret_name {
            Some(name) => secrets.data(name).await.map_err(|why| Failure::Passing(why, None))?,
            None => Default::default(),
        };
        let (letter, fetcher, installation) = (letter.clone(), self.fetcher.clone(), self.installation.clone());
        let sent = self.threads.run(secrets.reader().0, move || letter.send(&fetcher, &installation, &secret)).await;
        sent.unwrap_or_else(|_| Err(Failure::Lasting("the request was interrupted".to_owned())))
    }

    fn give_up(&self, letter: &Letter, sender: &Undelivered, why: &str) {
        let Receiver { format, secret_name, .. } = &letter.receiver;
        self.metrics.count_notification(*format, false);
        let whose = if letter.is_for_all { "the operator's " } else { "the " };
        let secret = secret_name.as_ref().map(|name| format!(" with the Secret {name}")).unwrap_or_default();
        sender.has_status.fetch_or(letter.repository().is_some(), Ordering::Relaxed);
        locked(&sender.causes).push(format!("cannot notify {whose}receiver {format:?}{secret}: {why}"));
        sender.wake.notify_one();
    }
}
