//! The summaries of all releases and sets, kept current by two watches. Reading it asks the cluster nothing.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::Event;
use tokio::sync::watch;

use super::abridged::{self, Abridged};
use super::summary::Summary;
use crate::connection::{Error, Scoped, Selection};
use crate::sync::Task;
use crate::view::target::TargetKind;

/// The API server answers 429 while it fills its cache of a kind, which is no outage.
const MAX_THROTTLED: usize = 10;
const THROTTLE: Duration = Duration::from_millis(500);

type ByName = HashMap<(String, String), Arc<Summary>>;

#[derive(Default)]
struct Shelf {
    by_name: ByName,
    is_listed: bool,
    failure: Option<Error>,
}

/// The releases, and the sets.
#[derive(Default)]
pub struct Listed([Shelf; 2]);

pub struct Listing {
    listed: watch::Receiver<Listed>,
    _watches: [Task; 2],
}

impl Listing {
    /// Of one namespace, or of all.
    pub fn start(client: &Scoped, namespace: Option<&str>) -> Self {
        let (sender, listed) = watch::channel(Listed::default());
        let watches = [TargetKind::Release, TargetKind::Set].map(|kind| {
            let selection = Selection::all(kind.resource(), namespace);
            Task::spawn(Follower { client: client.clone(), kind, selection, sender: sender.clone() }.run())
        });
        Self { listed, _watches: watches }
    }

    pub fn subscribe(&self) -> watch::Receiver<Listed> {
        self.listed.clone()
    }
}

impl Listed {
    pub fn has_answer(&self) -> bool {
        self.0.iter().all(|shelf| shelf.is_listed || shelf.failure.is_some())
    }

    /// In no order. As in `trel status`, someone who may list only releases gets those.
    pub fn summaries(&self) -> Result<Vec<Arc<Summary>>, Error> {
        let [releases, sets] = &self.0;
        if let Some(error) = releases.failure.as_ref().or(sets.failure.as_ref().filter(|error| !error.is_forbidden())) {
            return Err(error.clone());
        }
        Ok(releases.by_name.values().chain(sets.by_name.values()).cloned().collect())
    }
}

struct Follower {
    client: Scoped,
    kind: TargetKind,
    selection: Selection,
    sender: watch::Sender<Listed>,
}

impl Follower {
    async fn run(self) {
        let mut throttled = 0;
        loop {
            let mut has_listed = false;
            let Err(error) = self.follow(&mut has_listed).await else { continue };
            throttled = if error.code() == Some(429) { throttled + 1 } else { 0 };
            if (1..=MAX_THROTTLED).contains(&throttled) {
                tokio::time::sleep(THROTTLE).await;
                continue;
            }
            let delay = error.watch_delay();
            // The right to list is enough, since the next try lists again, and finds out if that has gone too.
            if !(has_listed && error.is_forbidden()) {
                self.change(|shelf| *shelf = Shelf { failure: Some(error), ..Shelf::default() });
            }
            tokio::time::sleep(delay).await;
        }
    }

    async fn follow(&self, has_listed: &mut bool) -> Result<(), Error> {
        let mut events = pin!(self.client.follow(&self.selection)?);
        let mut arriving = ByName::new();
        while let Some(event) = events.next().await {
            match event? {
                Event::Init => arriving.clear(),
                Event::InitApply(object) => {
                    arriving.insert(key(&object), abridged::summary(self.kind, object).into());
                }
                Event::InitDone => {
                    *has_listed = true;
                    let by_name = std::mem::take(&mut arriving);
                    self.change(|shelf| *shelf = Shelf { by_name, is_listed: true, failure: None });
                }
                Event::Apply(object) => {
                    let (key, summary) = (key(&object), abridged::summary(self.kind, object).into());
                    self.change(|shelf| drop(shelf.by_name.insert(key, summary)));
                }
                Event::Delete(object) => self.change(|shelf| drop(shelf.by_name.remove(&key(&object)))),
            }
        }
        Ok(())
    }

    fn change(&self, change: impl FnOnce(&mut Shelf)) {
        self.sender.send_modify(|listed| change(&mut listed.0[usize::from(self.kind == TargetKind::Set)]));
    }
}

fn key(object: &Abridged) -> (String, String) {
    (object.metadata.namespace.clone().unwrap_or_default(), object.metadata.name.clone().unwrap_or_default())
}
