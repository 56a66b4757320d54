//! One try at getting one letter to its receiver.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde_json::Value;

use super::forge::Endpoint;
use super::message::{CommitStatus, Message, Subject};
use super::{chat, cloud_events};
use crate::api::notify::{Format, Receiver};
use crate::fetch::{Credentials, Fetcher, Post, Posted, Repository};
use crate::yaml::Diagnostic;

const SLACK_API: &str = "https://slack.com/api/chat.postMessage";

#[derive(Clone)]
pub enum Content {
    Message(Message),
    /// With the addresses of all git sources.
    Status(CommitStatus, Vec<String>),
}

pub struct Letter {
    pub receiver: Receiver,
    /// The receiver is the administrator's, so its token may go only where its address says.
    pub is_for_all: bool,
    pub subject: Arc<Subject>,
    pub content: Content,
}

pub enum Failure {
    /// With the pause that the server has asked for.
    Passing(String, Option<Duration>),
    Lasting(String),
}

impl Letter {
    pub fn repository(&self) -> Option<&str> {
        if let Content::Status(status, _) = &self.content { Some(&status.url) } else { None }
    }

    /// Returns whether there was anything to send. `secret` is the data of the receiver's Secret. It blocks.
    pub fn send(
        &self,
        fetcher: &Fetcher,
        installation: &str,
        secret: &BTreeMap<String, Vec<u8>>,
    ) -> Result<bool, Failure> {
        let passing = |error: Diagnostic| Failure::Passing(error.to_string(), None);
        let text = |key| Some(String::from_utf8_lossy(secret.get(key)?).trim().to_owned()).filter(|it| !it.is_empty());
        let credentials = Credentials::new(secret).unwrap_or_default();
        let address = text("address").or_else(|| self.receiver.address.clone());
        let mut token = text("token");
        if self.receiver.format == Format::GitHub && token.is_none() {
            token = fetcher.github_app_token(&credentials).map_err(passing)?;
        }
        let post = match &self.content {
            Content::Message(message) => self.of_message(message, address, token, installation).map(Some),
            Content::Status(status, all) => {
                self.of_status(status, all, (address.as_deref(), token.as_deref()), installation)
            }
        };
        let Some(post) = post.map_err(|why| Failure::Lasting(why.to_owned()))? else { return Ok(false) };
        fetcher.check_receiver(&post.url).map_err(|error| Failure::Lasting(error.to_string()))?;
        judge(self.receiver.format, &fetcher.post(post, &credentials).map_err(passing)?).map(|()| true)
    }

    fn of_message(
        &self,
        message: &Message,
        address: Option<String>,
        token: Option<String>,
        installation: &str,
    ) -> Result<Post, &'static str> {
        let Self { receiver: Receiver { format, channel, .. }, subject, .. } = self;
        let is_bot = *format == Format::Slack && token.is_some();
        let url = address.or(is_bot.then(|| SLACK_API.to_owned())).ok_or("it has no `address`")?;
        let mut headers = vec![("content-type", "application/json; charset=utf-8".to_owned())];
        let (url, body) = match format {
            Format::Slack => (url, chat::slack(subject, message, channel.as_deref())),
            Format::Teams => (url, chat::teams(subject, message)),
            // An address that was made for Flux can end so, and then takes only Slack's form.
            Format::Discord => {
                (url.trim_end_matches("/slack").replace("/slack?", "?"), chat::discord(subject, message))
            }
            _ => return Ok(cloud_events::post(url, token.as_deref(), installation, subject, message)),
        };
        headers.extend(token.filter(|_| is_bot).map(|token| ("authorization", format!("Bearer {token}"))));
        Ok(Post { url, headers, body: body.to_string() })
    }

    fn of_status(
        &self,
        status: &CommitStatus,
        all: &[String],
        (address, token): (Option<&str>, Option<&str>),
        installation: &str,
    ) -> Result<Option<Post>, &'static str> {
        let format = self.receiver.format;
        let token = token.ok_or("its Secret has no `token`")?;
        // A token is for one server.
        let servers: BTreeSet<_> = all.iter().filter_map(|url| Some(Repository::parse(url)?.origin)).collect();
        let address = match address {
            Some(address) => address,
            None if self.is_for_all => return Err("it has no `address`"),
            None => servers
                .first()
                .filter(|_| servers.len() == 1)
                .ok_or("it needs an `address`, since the git sources are on several servers")?,
        };
        let Some(endpoint) = Endpoint::of(format, address, &status.url) else {
            let is_of_use = all.iter().any(|source| Endpoint::of(format, address, source).is_some());
            return if is_of_use || self.is_for_all { Ok(None) } else { Err("its `address` covers no git source") };
        };
        let context = format!("trel@{installation}/{}", self.subject.path());
        Ok(endpoint.post(format, token, &context, &self.subject, status))
    }
}

fn judge(format: Format, Posted { status, retry_after, body }: &Posted) -> Result<(), Failure> {
    let answered = format!("the server answers {status}");
    // GitLab refuses the state that a status has already.
    let is_unchanged = |message: &Value| message.as_str().is_some_and(|it| it.starts_with("Cannot transition status"));
    match *status {
        StatusCode::OK if format == Format::Slack && body["ok"] == false => {
            let is_code = |code: &&str| code.len() < 40 && code.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
            Err(Failure::Lasting(format!(
                "Slack refuses it: {}",
                body["error"].as_str().filter(is_code).unwrap_or("?")
            )))
        }
        _ if status.is_success() => Ok(()),
        StatusCode::BAD_REQUEST if format == Format::GitLab && is_unchanged(&body["message"]) => Ok(()),
        // GitLab answers 409 while another status of the commit is being written.
        StatusCode::REQUEST_TIMEOUT | StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS => {
            Err(Failure::Passing(answered, *retry_after))
        }
        // GitHub asks for a minute's pause after such an answer, even where no header says so.
        StatusCode::FORBIDDEN if body["message"].as_str().is_some_and(|it| it.contains("rate limit")) => {
            Err(Failure::Passing(answered, retry_after.or(Some(Duration::from_secs(60)))))
        }
        _ if status.is_server_error() || retry_after.is_some() => Err(Failure::Passing(answered, *retry_after)),
        _ => Err(Failure::Lasting(answered)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refusal_that_names_a_rate_limit_is_tried_again_after_a_minute() {
        let judged = |message| {
            let posted = Posted { status: StatusCode::FORBIDDEN, retry_after: None, body: json!({"message": message}) };
            judge(Format::GitHub, &posted)
        };
        assert!(
            matches!(judged("a secondary rate limit"), Err(Failure::Passing(_, Some(pause))) if pause.as_secs() == 60)
        );
        assert!(matches!(judged("no access"), Err(Failure::Lasting(_))));
    }
}
