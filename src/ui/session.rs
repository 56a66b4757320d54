//! All that is kept for one user. Nothing in it is shared with another.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::sync::{Semaphore, watch};

use super::memo::Memo;
use crate::connection::Scoped;
use crate::sync::{Shares, locked};
use crate::view::diff::{Diff, Redaction};
use crate::view::explain::Provenance;
use crate::view::load::{Options, fetcher_for};
use crate::view::status::{Listed, Listing};
use crate::yaml::Diagnostic;

/// How many pages of one user can update at once. A hidden tab does not count.
const MAX_STREAMS: usize = 32;
const MAX_LISTINGS: usize = 8;

/// With the warnings of its render.
pub type Explained = (Provenance, Vec<Diagnostic>);

pub struct Session {
    /// As the API server knows them. Empty for the owner of the machine.
    pub user: String,
    /// `None` for local work that reads no cluster.
    pub client: Option<Scoped>,
    pub options: Options,
    pub explanations: Memo<Explained>,
    pub diffs: Memo<Diff>,
    pub redactions: Memo<Redaction>,
    pub streams: Arc<Semaphore>,
    /// What the next page says of the action that led to it.
    pub notice: Mutex<Option<String>>,
    /// The one that the overview falls back to.
    pub namespace: Mutex<Option<String>>,
    /// By namespace, oldest first.
    listings: Mutex<VecDeque<(Option<String>, Listing)>>,
}

impl Session {
    pub fn new(user: String, client: Option<Scoped>, options: &Options, renders: &Arc<Shares>) -> Self {
        Self {
            options: Options { fetcher: Some(fetcher_for(client.as_ref())), ..options.clone() },
            explanations: Memo::new(renders, &user),
            diffs: Memo::new(renders, &user),
            redactions: Memo::new(renders, &user),
            streams: Arc::new(Semaphore::new(MAX_STREAMS)),
            notice: Mutex::default(),
            namespace: Mutex::default(),
            listings: Mutex::default(),
            user,
            client,
        }
    }

    /// Its watches start at the first call, and outlive the page.
    pub fn listing(&self, client: &Scoped, namespace: Option<&str>) -> watch::Receiver<Listed> {
        let mut listings = locked(&self.listings);
        let known = listings.iter().position(|(own, _)| own.as_deref() == namespace);
        let entry = known.and_then(|index| listings.remove(index));
        let entry = entry.unwrap_or_else(|| (namespace.map(str::to_owned), Listing::start(client, namespace)));
        let listed = entry.1.subscribe();
        listings.push_back(entry);
        if listings.len() > MAX_LISTINGS {
            listings.pop_front();
        }
        listed
    }
}
