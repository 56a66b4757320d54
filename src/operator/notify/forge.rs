//! The status of a commit, for GitHub, GitLab and Gitea. It is pure.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::message::{CommitStatus, Outcome, Subject};
use crate::api::notify::Format;
use crate::fetch::{Post, Repository};
use crate::files::is_within;
use crate::wording::shortened;

/// GitHub's limit, which is the lowest.
const MAX_DESCRIPTION_BYTES: usize = 140;
const MAX_CONTEXT_BYTES: usize = 255;
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Where the statuses of a repository go.
#[derive(Debug, PartialEq)]
pub struct Endpoint {
    api: String,
    repository: String,
}

impl Endpoint {
    /// `address` is a server, an owner or a repository on it, or its API. `None` if the source is not within that.
    pub fn of(format: Format, address: &str, source: &str) -> Option<Self> {
        let source = Repository::parse(source)?;
        // The server would resolve these, and take another repository than was checked.
        if source.path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return None;
        }
        let server = Repository::parse(address)?;
        let host = if format == Format::GitHub { public_host(&server.host) } else { &server.host };
        if source.host != host && source.host != format!("ssh.{host}") {
            return None;
        }
        let suffix = match format {
            Format::GitLab => "api/v4",
            Format::Gitea => "api/v1",
            _ => "api/v3",
        };
        if let Some(folder) = server.path.strip_suffix(suffix) {
            let repository = source.path.strip_prefix(folder).unwrap_or(&source.path).to_owned();
            return Some(Self { api: format!("{}/{}", server.origin, server.path), repository });
        }
        if !server.path.is_empty() && !is_within(&source.path.to_lowercase(), &server.path.to_lowercase()) {
            return None;
        }
        let has_own_host = format == Format::GitHub && (host == "github.com" || host.ends_with(".ghe.com"));
        let api = if has_own_host { format!("https://api.{host}") } else { format!("{}/{suffix}", server.origin) };
        Some(Self { api, repository: source.path })
    }

    /// `None` if the server has no such state.
    pub fn post(
        &self,
        format: Format,
        token: &str,
        context: &str,
        subject: &Subject,
        status: &CommitStatus,
    ) -> Option<Post> {
        let is_gitlab = format == Format::GitLab;
        let state = match status.outcome {
            Outcome::Pending if is_gitlab => "running",
            Outcome::Pending => "pending",
            Outcome::Success => "success",
            Outcome::Failure if is_gitlab => "failed",
            Outcome::Failure => "failure",
            Outcome::Superseded if is_gitlab => "canceled",
            Outcome::Superseded => return None,
        };
        // GitHub refuses a character that takes four bytes.
        let description: String = status.description.chars().filter(|character| character.len_utf8() < 4).collect();
        let mut body = json!({"state": state, "description": shortened(&description, MAX_DESCRIPTION_BYTES)});
        body[if is_gitlab { "name" } else { "context" }] = shortened(context, MAX_CONTEXT_BYTES).into();
        if let Some(link) = &subject.link {
            body["target_url"] = link.as_str().into();
        }
        let parts = self.repository.split('/').map(|part| utf8_percent_encode(part, SEGMENT).to_string());
        let (collection, separator) = if is_gitlab { ("projects", "%2F") } else { ("repos", "/") };
        let repository = Vec::from_iter(parts).join(separator);
        let authorization = format!("{} {token}", if format == Format::Gitea { "token" } else { "Bearer" });
        Some(Post {
            url: format!("{}/{collection}/{repository}/statuses/{}", self.api, status.commit),
            headers: vec![("content-type", "application/json".to_owned()), ("authorization", authorization)],
            body: body.to_string(),
        })
    }
}

/// GitHub's own servers have their API on another host.
fn public_host(host: &str) -> &str {
    host.strip_prefix("api.").filter(|rest| *rest == "github.com" || rest.ends_with(".ghe.com")).unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_goes_to_the_api_of_the_sources_server_if_the_address_covers_it() {
        use Format::{GitHub, GitLab, Gitea};
        for (format, address, source, expected) in [
            (GitHub, "", "git@github.com:team/app.git", "https://api.github.com team/app"),
            (
                GitHub,
                "https://api.github.com",
                "ssh://git@ssh.github.com:443/team/app",
                "https://api.github.com team/app",
            ),
            (GitHub, "https://github.com/Team", "https://github.com/team/app/", "https://api.github.com team/app"),
            (GitHub, "", "https://me:pass@git.example:8443/team/app", "https://git.example:8443/api/v3 team/app"),
            (GitLab, "", "ssh://git@git.example:2222/a/b/c.git", "https://git.example/api/v4 a/b/c"),
            (
                GitLab,
                "https://git.example/lab/api/v4/",
                "https://git.example/lab/a/b",
                "https://git.example/lab/api/v4 a/b",
            ),
            (
                Gitea,
                "http://git.example:3000/team/app.git",
                "git@git.example:team/app",
                "http://git.example:3000/api/v1 team/app",
            ),
            (GitHub, "https://github.com", "https://github.com.example/team/app", ""),
            (GitHub, "https://github.com/team", "https://github.com/teams/app", ""),
            (GitHub, "https://github.com/team", "https://github.com/team/../other/app", ""),
        ] {
            let own = Repository::parse(source).unwrap().origin;
            let found = Endpoint::of(format, if address.is_empty() { &own } else { address }, source);
            assert_eq!(
                found.map(|it| format!("{} {}", it.api, it.repository)).unwrap_or_default(),
                expected,
                "{source}"
            );
        }
    }
}
