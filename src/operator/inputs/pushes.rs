//! Which releases and sets a push webhook is for.
//!
//! A request is checked against tokens that are already in memory, so a stranger causes no read and no fetch.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::sync::locked;

/// The listeners of each namespace.
#[derive(Default)]
pub struct Pushes(Mutex<HashMap<String, Vec<Weak<Listener>>>>);

/// Takes the pushes for one release or set, once it has that one's token.
pub struct Listener {
    token: Mutex<Option<Vec<u8>>>,
    heard: Mutex<Option<Instant>>,
    wake: Arc<Notify>,
}

impl Listener {
    pub fn set_token(&self, token: Option<Vec<u8>>) {
        *locked(&self.token) = token;
    }

    /// When the last push came, if one has since the last call.
    pub fn take(&self) -> Option<Instant> {
        locked(&self.heard).take()
    }
}

impl Pushes {
    pub fn listen(&self, namespace: &str, wake: &Arc<Notify>) -> Arc<Listener> {
        let listener = Arc::new(Listener { token: Mutex::default(), heard: Mutex::default(), wake: wake.clone() });
        let mut by_namespace = locked(&self.0);
        // Only before a collection grows, so that each listener costs the same however many there are.
        if by_namespace.len() == by_namespace.capacity() {
            by_namespace.retain(|_, listeners| listeners.iter().any(|listener| listener.strong_count() > 0));
        }
        let listeners = by_namespace.entry(namespace.to_owned()).or_default();
        if listeners.len() == listeners.capacity() {
            listeners.retain(|listener| listener.strong_count() > 0);
        }
        listeners.push(Arc::downgrade(&listener));
        listener
    }

    /// Wakes those whose token the request is authentic for, and returns whether there were any.
    pub fn announce(&self, namespace: &str, is_authentic: impl Fn(&[u8]) -> bool) -> bool {
        let listeners: Vec<_> =
            locked(&self.0).get(namespace).into_iter().flatten().filter_map(Weak::upgrade).collect();
        let now = Instant::now();
        let mut by_token = HashMap::new();
        for listener in listeners {
            let Some(token) = locked(&listener.token).clone() else { continue };
            let is_accepted = *by_token.entry(token).or_insert_with_key(|token| is_authentic(token));
            if is_accepted {
                *locked(&listener.heard) = Some(now);
                listener.wake.notify_one();
            }
        }
        by_token.into_values().any(|is_accepted| is_accepted)
    }
}
