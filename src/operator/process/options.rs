//! The flags of `trel operator`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use super::election;
use crate::fetch::{Guard, ProviderOptions};
use crate::operator::notify;
use crate::operator::runtime::shard;
use crate::sandbox::{Limits, Size};

#[derive(clap::Args)]
pub struct Options {
    /// How many releases may render and apply a new revision at once
    #[arg(long, value_name = "COUNT", default_value = "8", value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) concurrency: u16,

    /// How many releases may be rolling out at once, from the first write until they are healthy or have failed
    /// [default: no limit]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) max_rolling: Option<u16>,

    /// The largest render that a release may store, compressed. All releases of a namespace may hold 16 times this
    #[arg(long, value_name = "SIZE", default_value = "16Mi")]
    pub(super) revision_limit: Size,

    /// How long a deleted release waits for a missing ServiceAccount or missing rights before it orphans its objects
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = humantime::parse_duration)]
    pub(super) orphan_after: Duration,

    /// Stands for this installation in notifications, and in the other clusters that it deploys to. Give a rebuilt hub
    /// the name of the one that it replaces [default: derived from the operator's key]
    #[arg(long, value_name = "NAME", value_parser = hub_name)]
    pub(super) hub_name: Option<String>,

    /// Programs that get tokens for other clusters, which a kubeconfig can name: a YAML list
    #[arg(long, value_name = "FILE")]
    pub(super) cluster_plugins: Option<PathBuf>,

    /// Policies for all releases, which none can switch off: a YAML list, as in a release's spec.policies
    #[arg(long, value_name = "FILE")]
    pub(super) policies: Option<PathBuf>,

    /// Serve /metrics, /healthz and /readyz on this address, such as 0.0.0.0:8080
    #[arg(long, value_name = "ADDRESS")]
    pub(super) metrics_address: Option<SocketAddr>,

    /// Take push webhooks at /hooks/NAMESPACE on this address, such as 0.0.0.0:9292
    #[arg(long, value_name = "ADDRESS")]
    pub(super) webhook_address: Option<SocketAddr>,

    /// Where other replicas reach this one, so that a standby can pass pushes on [default: the webhook's own address]
    #[arg(long, value_name = "IP", env = "TREL_ADVERTISE_IP")]
    pub(super) advertise_ip: Option<IpAddr>,

    #[command(flatten)]
    pub(super) shard: shard::Shard,

    #[command(flatten)]
    pub(super) election: election::Options,

    #[command(flatten)]
    pub(super) notify: notify::Options,

    #[command(flatten)]
    pub(super) guard: Guard,

    #[command(flatten)]
    pub(super) providers: ProviderOptions,

    #[command(flatten)]
    pub(super) limits: Limits,
}

fn hub_name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let is_valid = is_plain && (1..=20).contains(&text.len());
    is_valid.then(|| text.to_owned()).ok_or("it must have 1 to 20 lower-case letters, digits and dashes")
}

impl Options {
    /// Where other replicas reach this one's push webhook.
    pub(super) fn advertised_webhook(&self) -> Option<SocketAddr> {
        let own = self.webhook_address?;
        let ip = self.advertise_ip.unwrap_or(own.ip());
        (!ip.is_unspecified()).then_some(SocketAddr::new(ip, own.port()))
    }
}
