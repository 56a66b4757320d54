//! Notifications: what arrives where, how often, and what a receiver can and cannot do to a release.

mod formats;
mod harm;
mod quiet;
mod shapes;
mod statuses;

use crate::support::web::{Reply, Request, WebServer};
use crate::support::*;

/// Takes what the real services would.
struct Receiver(WebServer);

impl Receiver {
    fn start() -> Self {
        Self::answering(|_| None)
    }

    /// `first` can answer in its place.
    fn answering(first: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Self {
        Self(WebServer::http(move |request| {
            let checked = || Reply { status: if shapes::check(request).is_ok() { 200 } else { 400 }, ..Reply::ok("") };
            first(request).unwrap_or_else(checked)
        }))
    }

    /// Makes a Secret of this name, for the path of that name.
    fn secret(&self, world: &World, name: &str) {
        // As `echo` would have written them.
        let data = json!({"address": format!("{}/{name}\n", self.0.url), "token": format!("{}\n", shapes::TOKEN)});
        world.apply(&secret(name, data));
    }

    /// The bodies of all requests for a path with this start, once there are that many.
    #[track_caller]
    fn until(&self, start: &str, count: usize) -> Vec<Value> {
        let requests = until(&format!("{count} requests for {start}"), || {
            let mut requests = self.0.requests();
            requests.retain(|request| request.path.starts_with(start));
            require!(requests.len() >= count, "there are {}", requests.len()).map(|()| requests)
        });
        let body = |request: &Request| {
            shapes::check(request).unwrap_or_else(|why| panic!("{why}: {}", String::from_utf8_lossy(&request.body)));
            serde_json::from_slice(&request.body).unwrap()
        };
        requests.iter().map(body).collect()
    }

    /// The names of the CloudEvents so far.
    #[track_caller]
    fn events(&self, count: usize) -> Vec<Value> {
        self.until("/events", count).iter().map(|event| event["data"]["event"].clone()).collect()
    }
}

/// A `notify` for all events but `Started`, which a quick rollout skips, with the Secret `events`.
fn everything() -> Value {
    let events = ["Succeeded", "Failed", "Recovered", "AwaitingApproval", "RolledBack", "Drifted"];
    json!([{"format": "CloudEvents", "secretName": "events", "events": events}])
}
