//! What only a render finds that it needs from a server: a kustomization's repository, or a chart's dependency.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Fetcher;
use super::address::Address;
use super::credentials::Credentials;
use super::git::{Git, Reference, SCHEMES};
use super::lookups::Pin;
use super::snapshot::Snapshot;
#[cfg(feature = "cli")]
use super::{dependency, remote::Remote};
use crate::engine::Fields;
use crate::files::Dependency;
use crate::range::chart_version;
use crate::yaml::Result;

/// Before the address of a chart repository, where that of a git repository could stand too.
const CHART_PREFIX: &str = "helm+";

/// What a render asks for, whatever version that leads to.
#[derive(Clone, PartialEq)]
pub(super) enum Wanted {
    Git { url: String, reference: String },
    Chart(Dependency),
}

/// What a render asked for, and the version that was taken. It is stored as it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RemoteBase {
    url: String,
    reference: String,
    /// Or a chart's digest.
    commit: String,
    /// Where a repository's index said that the chart is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    address: Option<String>,
}

/// The release's sources, whose credentials are all that a base can be fetched with.
#[derive(Default)]
pub(super) struct Logins {
    /// The git sources, by address.
    pub repositories: Vec<(String, Credentials)>,
    #[cfg(feature = "cli")]
    pub sources: Vec<Remote>,
}

impl Logins {
    /// A repository is fetched with the credentials of the first git source on its server that has any.
    fn at(&self, url: &str) -> Credentials {
        let server = |url: &str| Address::parse(url, SCHEMES).ok();
        let is_there = |own: &str| server(own).zip(server(url)).is_some_and(|(own, base)| own.is_same_server(&base));
        let found = self.repositories.iter().find(|(own, credentials)| !credentials.is_empty() && is_there(own));
        found.map(|(_, credentials)| credentials.clone()).unwrap_or_default()
    }
}

impl Wanted {
    /// The address and the reference under which it is stored.
    pub fn name(&self) -> (String, String) {
        match self {
            Self::Git { url, reference } => (url.clone(), reference.clone()),
            Self::Chart(Dependency { repository, name, version }) => {
                (format!("{CHART_PREFIX}{repository}"), format!("{name} {version}"))
            }
        }
    }

    pub fn named(url: &str, reference: &str) -> Self {
        match url.strip_prefix(CHART_PREFIX).zip(reference.split_once(' ')) {
            Some((repository, (name, version))) => {
                Self::Chart(Dependency { repository: repository.into(), name: name.into(), version: version.into() })
            }
            None => Self::Git { url: url.into(), reference: reference.into() },
        }
    }

    pub fn is_chart(&self) -> bool {
        matches!(self, Self::Chart(_))
    }

    /// Whether it names one commit or one version, and so gives every render the same.
    pub fn is_fixed(&self) -> bool {
        match self {
            Self::Git { reference, .. } => matches!(Reference::named(reference), Reference::Commit(_)),
            Self::Chart(Dependency { version, .. }) => {
                let numbers = version.split(['-', '+']).next().unwrap_or_default();
                chart_version(version).is_some() && numbers.split('.').count() == 3
            }
        }
    }

    /// What it leads to now. It blocks for one cheap request.
    pub fn look_up(&self, fetcher: &Fetcher, logins: &Logins) -> Result<RemoteBase> {
        let pin = match self {
            Self::Git { url, reference } => {
                Git { fetcher, url, credentials: &logins.at(url) }.pin(&Reference::named(reference))?
            }
            #[cfg(feature = "cli")]
            Self::Chart(chart) => dependency::look_up(fetcher, chart, &logins.sources)?,
            #[cfg(not(feature = "cli"))]
            Self::Chart(_) => return Err(no_client()),
        };
        let (url, reference) = self.name();
        Ok(RemoteBase { url, reference, commit: pin.digest, address: pin.url })
    }
}

#[cfg(not(feature = "cli"))]
fn no_client() -> crate::yaml::Diagnostic {
    crate::yaml::Diagnostic::error("this build of trel has no HTTP client to fetch a chart with")
}

impl RemoteBase {
    pub fn fields(&self) -> Fields {
        let Self { url, reference, commit, address } = self;
        Fields::default().with("url", url).with("reference", reference).with("commit", commit).with("address", address)
    }

    /// What a render calls it, whatever the version.
    pub fn name(&self) -> (&str, &str) {
        (&self.url, &self.reference)
    }

    pub(super) fn wanted(&self) -> Wanted {
        Wanted::named(&self.url, &self.reference)
    }

    /// Whether a new render would take another version. It blocks for one cheap request, unless it cannot.
    pub(super) fn has_moved(&self, fetcher: &Fetcher, logins: &Logins) -> Result<bool> {
        let wanted = self.wanted();
        Ok(!wanted.is_fixed() && wanted.look_up(fetcher, logins)?.commit != self.commit)
    }

    /// It blocks while it fetches them, unless they are in the cache.
    pub(super) fn files(&self, fetcher: &Fetcher, logins: &Logins) -> Result<Arc<Snapshot>> {
        match self.wanted() {
            Wanted::Git { url, .. } => Git { fetcher, url: &url, credentials: &logins.at(&url) }.snapshot(&self.commit),
            #[cfg(feature = "cli")]
            Wanted::Chart(chart) => {
                let pin = Pin { url: self.address.clone(), ..Pin::new(None, &self.commit) };
                dependency::fetch(fetcher, &chart, &logins.sources, &pin)
            }
            #[cfg(not(feature = "cli"))]
            Wanted::Chart(_) => Err(no_client()),
        }
    }

    /// A name for the folder of its files. No source can have an `@` in its own.
    pub(super) fn folder(&self) -> String {
        let path = match self.wanted() {
            Wanted::Git { url, .. } => url,
            Wanted::Chart(chart) => chart.name,
        };
        let name = path.trim_end_matches('/').rsplit(['/', ':', '@']).next().unwrap_or_default();
        let digits: String = self.commit.trim_start_matches("sha256:").chars().take(12).collect();
        format!("{}@{digits}", name.trim_end_matches(".git"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_is_stored_under_a_name_that_gives_it_back_and_only_a_range_is_polled() {
        for (version, is_fixed) in
            [("1.2.3", true), ("v2025.01.5-rc.1", true), ("1.2", false), ("1.2-a.b", false), (">= 1.2.3", false)]
        {
            let repository = "oci://example.com/charts".into();
            let wanted = Wanted::Chart(Dependency { repository, name: "db".into(), version: version.into() });
            let (url, reference) = wanted.name();
            assert_eq!((&*url, &reference), ("helm+oci://example.com/charts", &format!("db {version}")));
            assert!(Wanted::named(&url, &reference) == wanted);
            assert_eq!(wanted.is_fixed(), is_fixed, "{version}");
        }
    }
}
