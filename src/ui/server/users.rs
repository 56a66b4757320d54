//! In a cluster: a session for each bearer token that the API server accepts.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sha2::{Digest as _, Sha256};

use crate::connection::{self, Scoped};
use crate::fetch::Guard;
use crate::sync::{Shares, Task, locked};
use crate::ui::html::problem::Problem;
use crate::ui::session::Session;
use crate::view::load::Options;

const MAX_SESSIONS: usize = 200;
/// Anyone who can make tokens could otherwise take all sessions.
const MAX_SESSIONS_EACH: usize = 8;
const MAX_IDLE: Duration = Duration::from_secs(600);
/// How often the API server is asked whether a token still stands.
const RECHECK: Duration = Duration::from_secs(60);

struct Entry {
    session: Arc<Session>,
    checked: Instant,
}

/// By the digest of the token.
type Entries = HashMap<[u8; 32], Entry>;

pub struct Users {
    config: kube::Config,
    guard: Arc<Guard>,
    options: Options,
    renders: Arc<Shares>,
    entries: Arc<Mutex<Entries>>,
    _sweeper: Task,
}

impl Users {
    pub fn new(config: kube::Config, guard: Guard, options: &Options, renders: Arc<Shares>) -> Self {
        let entries = Arc::<Mutex<Entries>>::default();
        let sweeper = Task::spawn(sweep(entries.clone()));
        Self { config, guard: guard.into(), options: options.clone(), renders, entries, _sweeper: sweeper }
    }

    pub async fn session(&self, token: &str) -> Result<Arc<Session>, Problem> {
        let key: [u8; 32] = Sha256::digest(token).into();
        if let Some(entry) = locked(&self.entries).get(&key).filter(|entry| entry.checked.elapsed() < RECHECK) {
            return Ok(entry.session.clone());
        }
        let client = connection::as_bearer(&self.config, token, self.guard.clone())?;
        let user = user_of(&client).await?;
        let mut entries = locked(&self.entries);
        let session = match entries.remove(&key) {
            Some(known) => known.session,
            None => Arc::new(Session::new(user, Some(client), &self.options, &self.renders)),
        };
        make_room(&mut entries, &session.user);
        entries.insert(key, Entry { session: session.clone(), checked: Instant::now() });
        Ok(session)
    }

    pub fn forget(&self, token: &str) {
        if let Some(entry) = locked(&self.entries).remove(&<[u8; 32]>::from(Sha256::digest(token))) {
            entry.session.streams.close();
        }
    }
}

async fn user_of(client: &Scoped) -> Result<String, Problem> {
    client.user_name().await?.ok_or(Problem::Unauthorized)
}

/// A session is only a cache, so its user loses nothing but time with it.
fn make_room(entries: &mut Entries, user: &str) {
    let has_most = entries.values().filter(|entry| entry.session.user == user).count() >= MAX_SESSIONS_EACH;
    if !has_most && entries.len() < MAX_SESSIONS {
        return;
    }
    let candidates = entries.iter().filter(|(_, entry)| !has_most || entry.session.user == user);
    if let Some(oldest) = candidates.min_by_key(|(_, entry)| entry.checked).map(|(key, _)| *key) {
        entries.remove(&oldest);
    }
}

async fn sweep(entries: Arc<Mutex<Entries>>) {
    loop {
        tokio::time::sleep(RECHECK).await;
        // A page that is open holds its session.
        locked(&entries).retain(|_, entry| entry.checked.elapsed() < MAX_IDLE || Arc::strong_count(&entry.session) > 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_user_with_many_tokens_pushes_out_only_their_own_sessions() {
        let mut entries = Entries::new();
        for number in 0..=u8::MAX {
            let user = if number == 0 { "first" } else { "busy" };
            make_room(&mut entries, user);
            let session = Session::new(user.to_owned(), None, &Options::default(), &Shares::new(1).into());
            entries.insert([number; 32], Entry { session: session.into(), checked: Instant::now() });
        }
        assert_eq!(entries.len(), 1 + MAX_SESSIONS_EACH);
        assert!(entries.contains_key(&[0; 32]));
    }
}
