//! Tells a start that cannot work from one that met an API server which is down or starting.
//!
//! Exiting for the second would earn the pod a back-off that outlasts the outage.

use std::time::{Duration, Instant};

use crate::connection::Cluster;

/// Between two attempts to reach the API server.
pub const RECONNECT: Duration = Duration::from_secs(1);
/// A standby's attempt can last for days, and what came before it then says nothing.
const MAX_ATTEMPT_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Startup {
    seen_ready: Option<Instant>,
}

impl Startup {
    /// Asked after each failed attempt. The server may have become ready just after it, so only an attempt with a
    /// ready server both before and after counts.
    pub async fn is_hopeless(&mut self, cluster: &Cluster) -> bool {
        let is_ready = cluster.is_server_ready().await;
        let before = std::mem::replace(&mut self.seen_ready, is_ready.then(Instant::now));
        is_ready && before.is_some_and(|time| time.elapsed() < MAX_ATTEMPT_TIME)
    }
}
