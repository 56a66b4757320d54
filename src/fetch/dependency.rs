//! Fetches a chart that another depends on, as a `chart` source with that repository and version would be.

use std::sync::Arc;

use super::Fetcher;
use super::address::Address;
use super::credentials::Credentials;
use super::lookups::Pin;
use super::remote::Remote;
use super::snapshot::Snapshot;
use crate::files::Dependency;
use crate::yaml::Result;

/// A chart cannot name a Secret, so it goes by the release's `sources`.
fn remote(dependency: &Dependency, sources: &[Remote]) -> Result<Remote> {
    let Dependency { repository, name, version } = dependency;
    let mut address = Address::parse(repository, &["https", "http", "oci"])?;
    let is_plain = address.scheme == "oci" && sources.iter().any(|source| source.is_plain_registry(&address));
    address.path = format!("{}/{name}", address.path.trim_end_matches('/'));

    let mut offered: Vec<_> = sources.iter().map(|source| source.credentials_for(&address, is_plain)).collect();
    let has_login = |credentials: &Credentials| match &*address.scheme {
        "oci" => credentials.registry_login(&address).is_some(),
        _ => credentials.authorization().is_some(),
    };
    offered.sort_by_key(|credentials| (!has_login(credentials), credentials.certificate_authority().is_none()));
    let credentials = offered.into_iter().next().unwrap_or_default();
    Ok(Remote::of_chart(repository, name, version, is_plain, credentials))
}

pub fn look_up(fetcher: &Fetcher, dependency: &Dependency, sources: &[Remote]) -> Result<Pin> {
    remote(dependency, sources)?.look_up(fetcher)
}

pub fn fetch(fetcher: &Fetcher, dependency: &Dependency, sources: &[Remote], pin: &Pin) -> Result<Arc<Snapshot>> {
    remote(dependency, sources)?.fetch(fetcher, pin)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::fetch::credentials::DOCKER_CONFIG;
    use crate::fetch::credentials::Login;

    #[test]
    fn a_login_goes_only_to_the_server_that_it_is_for() {
        let source = |repository, is_plain, key: &str, value: &str| {
            let credentials = Credentials::new(&BTreeMap::from([(key.to_owned(), value.into())])).unwrap();
            Remote::of_chart(repository, "a", "*", is_plain, credentials)
        };
        let sources = [
            source("https://web.example/a", false, "ca.crt", "trust"),
            source("https://web.example/b", false, "bearerToken", "web"),
            source("oci://own.example/a", false, "bearerToken", "own"),
            source("oci://plain.example:5000/a", true, "bearerToken", "plain"),
            source("oci://one.example/a", false, DOCKER_CONFIG, r#"{"auths": {"two.example/b": {"auth": "two"}}}"#),
        ];
        for (repository, login) in [
            ("https://web.example/c", Some("Bearer web")),
            ("http://web.example/c", None),
            ("https://web.example:8443/c", None),
            ("https://web.example.org/c", None),
            ("oci://web.example/c", Some("Bearer web")),
            ("oci://own.example/b", Some("Bearer own")),
            ("http://own.example/b", None),
            ("oci://plain.example:5000/b", Some("Bearer plain")),
            ("oci://two.example/b", Some("Basic two")),
            ("oci://two.example/c", None),
        ] {
            let dependency = Dependency { repository: repository.into(), name: "db".into(), version: "^1".into() };
            let remote = remote(&dependency, &sources).unwrap();
            let sent = match Address::parse(&remote.url, &["oci"]) {
                Ok(address) => remote.credentials.registry_login(&address),
                Err(_) => remote.credentials.authorization().map(Login::Header),
            };
            assert!(sent == login.map(|login| Login::Header(login.to_owned())), "{repository}");
        }
    }
}
