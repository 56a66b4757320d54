//! Answers a request for a screen: with its page, or with server-sent events that each hold its next version.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::site::Site;
use crate::sync::{Task, apart};
use crate::ui::html::frame::Page;
use crate::ui::html::problem::Problem;
use crate::ui::screens;
use crate::ui::visit::{PATIENCE, Triggers, Visit, Watch};

/// The parameter that asks for events. Its value is the version that the browser has.
pub const VERSION: &str = "version";

/// What the browser has once it has changed the address by itself.
const NO_VERSION: &str = "none";

/// Each holds a connection to an API server.
const MAX_WATCHES: usize = 48;
const MIN_PAUSE: Duration = Duration::from_millis(150);
/// For what no watch tells of.
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// A screen that takes longer waits for a cluster, and must not hold up the others.
const MAX_TURN: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(3);

pub type Screen = Arc<dyn Fn(Visit) -> BoxFuture<'static, Result<Page, Problem>> + Send + Sync>;

async fn draw(site: &Site, screen: &Screen, visit: &Visit) -> Result<Page, Problem> {
    let turn = site.drawing.take(&visit.session.user).await;
    let mut drawing = std::pin::pin!(apart(Box::pin(screen(visit.clone()))));
    if let Ok(drawn) = tokio::time::timeout(MAX_TURN, &mut drawing).await {
        return drawn;
    }
    drop(turn);
    drawing.await
}

pub async fn page(site: &Site, screen: &Screen, visit: &Visit) -> Response {
    let page = match tokio::time::timeout(PATIENCE * 2, draw(site, screen, visit)).await {
        Ok(drawn) => drawn.unwrap_or_else(Problem::page),
        Err(_) => screens::loading(),
    };
    site.respond(&page, Some(&visit.session))
}

pub fn events(site: Arc<Site>, screen: Screen, visit: Visit, version: String) -> Response {
    let Ok(place) = visit.session.streams.clone().try_acquire_owned() else {
        return (StatusCode::TOO_MANY_REQUESTS, "Too many of your pages are open.\n").into_response();
    };
    let stream = Stream {
        site,
        screen,
        visit,
        version,
        watches: Vec::new(),
        changed: Arc::default(),
        last: None,
        _place: place,
    };
    let events =
        futures::stream::unfold(stream, async |mut stream| Some((Ok::<_, Infallible>(stream.next().await?), stream)));
    // Without that header, nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}

struct Stream {
    site: Arc<Site>,
    screen: Screen,
    visit: Visit,
    version: String,
    watches: Vec<(Watch, Task)>,
    changed: Arc<Notify>,
    /// The signals of the last drawing, and how long it took.
    last: Option<(FuturesUnordered<BoxFuture<'static, ()>>, Duration)>,
    _place: OwnedSemaphorePermit,
}

impl Stream {
    /// `None` once the user has signed out.
    async fn next(&mut self) -> Option<Event> {
        self.until_due().await;
        if self.visit.session.streams.is_closed() {
            return None;
        }
        let start = Instant::now();
        let drawn = draw(&self.site, &self.screen, &self.visit).await;
        if drawn.is_err() {
            self.visit.redraw_after(RETRY);
        }
        self.visit.redraw_after(MAX_PAUSE);
        let Triggers { watches, signals } = self.visit.take_triggers();
        self.watch(watches);
        self.last = Some((signals.into_iter().collect(), start.elapsed()));
        let message = match drawn {
            // What the browser shows is more use than an error in its place.
            Err(Problem::Unreachable(why)) if self.has_content() => json!({"outage": why}),
            drawn => json!({"page": self.if_new(&drawn.unwrap_or_else(Problem::page))}),
        };
        Some(Event::default().data(message.to_string()))
    }

    fn has_content(&self) -> bool {
        self.version != NO_VERSION && screens::loading().version().as_ref() != Some(&self.version)
    }

    fn if_new(&mut self, page: &Page) -> Option<Value> {
        let version = page.version();
        let known = std::mem::replace(&mut self.version, version.clone().unwrap_or_default());
        (known != self.version).then(|| json!({"version": version, "title": page.full_title(), "html": page.body.0}))
    }

    async fn until_due(&mut self) {
        let Some((mut signals, took)) = self.last.take() else { return };
        // A page that never rests takes a third of a core at most.
        tokio::time::sleep((took * 2).clamp(MIN_PAUSE, RETRY)).await;
        tokio::select! {
            () = self.changed.notified() => {}
            _ = signals.next() => {}
        }
    }

    /// Keeps the watches that are still wanted, and starts the new ones.
    fn watch(&mut self, wanted: Vec<Watch>) {
        let is_same = |one: &Watch, other: &Watch| one.cluster == other.cluster && one.selection == other.selection;
        self.watches.retain(|(own, _)| wanted.iter().any(|watch| is_same(own, watch)));
        for watch in wanted {
            if self.watches.len() < MAX_WATCHES && !self.watches.iter().any(|(own, _)| is_same(own, &watch)) {
                let (client, selection, changed) =
                    (watch.client.clone(), watch.selection.clone(), self.changed.clone());
                let task = Task::spawn(async move { client.on_change(&selection, || changed.notify_one()).await });
                self.watches.push((watch, task));
            }
        }
    }
}
