//! Logins that were traded for and verdicts on signatures, each kept until it is about to expire.

use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

const MAX_LOGINS: usize = 4096;

/// It cannot be printed.
#[derive(Clone)]
pub struct Password {
    pub user: String,
    pub password: String,
}

/// A key must name all that gives the right to the login.
pub struct Expiring<T>(Cache<String, (T, Instant)>);

impl<T: Clone> Default for Expiring<T> {
    fn default() -> Self {
        Self(Cache::new(MAX_LOGINS))
    }
}

impl<T: Clone> Expiring<T> {
    pub fn get(&self, key: &str) -> Option<T> {
        self.0.get(key).filter(|(_, until)| Instant::now() < *until).map(|(login, _)| login)
    }

    pub fn keep(&self, key: String, login: T, life: Duration) {
        self.0.insert(key, (login, Instant::now() + life));
    }

    pub fn forget(&self, key: &str) {
        self.0.remove(key);
    }
}
