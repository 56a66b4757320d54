//! On a person's own machine: one session, for whoever has the token that the command printed.

use std::sync::{Arc, Mutex};

use sha2::{Digest as _, Sha256};

use crate::state::random_bytes;
use crate::sync::locked;
use crate::ui::session::Session;

pub struct Owner {
    session: Arc<Session>,
    token: String,
    single_use: Mutex<Option<String>>,
    /// A browser has one jar for all ports of a host.
    pub cookie: String,
}

impl Owner {
    pub fn new(session: Session, port: u16) -> Self {
        Self {
            session: session.into(),
            token: new_token(),
            single_use: Mutex::default(),
            cookie: format!("trel-{port}"),
        }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn single_use_token(&self) -> String {
        locked(&self.single_use).insert(new_token()).clone()
    }

    /// Whether this token from an address earns the cookie.
    pub fn redeem(&self, token: &str) -> bool {
        is_same(token, &self.token) || locked(&self.single_use).take_if(|own| is_same(token, own)).is_some()
    }

    pub fn session(&self, token: &str) -> Option<Arc<Session>> {
        is_same(token, &self.token).then(|| self.session.clone())
    }
}

fn new_token() -> String {
    hex::encode(random_bytes::<24>())
}

/// How long it takes to compare digests says nothing of the token.
fn is_same(one: &str, other: &str) -> bool {
    Sha256::digest(one) == Sha256::digest(other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::Shares;

    #[test]
    fn the_token_for_the_browser_works_once_and_is_no_cookie() {
        let owner = Owner::new(Session::new(String::new(), None, &Default::default(), &Shares::new(1).into()), 1);
        let token = owner.single_use_token();
        assert!(owner.session(&token).is_none());
        assert_eq!([owner.redeem(""), owner.redeem(&token), owner.redeem(&token)], [false, true, false]);
        assert!(owner.redeem(owner.token()) && owner.session(owner.token()).is_some());
    }
}
