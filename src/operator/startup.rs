//! Tells a start that cannot work from one that met an API server which is down or starting.
//!
//! Exiting for the second would earn the pod a back-off that outlasts the outage.

use crate::cluster::Client;

#[derive(Default)]
pub struct Startup {
    was_server_ready: bool,
}

impl Startup {
    /// Asked after each failed attempt. The server may have become ready just after it, so only an attempt with a
    /// ready server both before and after counts.
    pub async fn is_hopeless(&mut self, client: &Client) -> bool {
        let is_ready = client.is_server_ready().await;
        std::mem::replace(&mut self.was_server_ready, is_ready) && is_ready
    }
}
