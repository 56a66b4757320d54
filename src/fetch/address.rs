//! A server's address, in a grammar so narrow that git, curl, ssh and the guard all see the same host in it.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use crate::files;
use crate::yaml::{Diagnostic, Result};

const USER: &str = r"(?:(?<user>[A-Za-z0-9_][A-Za-z0-9._~%:+=-]*)@)";
const HOST: &str = r"(?<host>[A-Za-z0-9_][A-Za-z0-9._-]*|\[[0-9A-Fa-f:.]+\])";
/// Printable ASCII, less the backslash.
const PATH: &str = r"[!-\[\]-~]*";

/// It is shown without its user and its query, which can hold a password or a signature.
#[derive(Clone, PartialEq)]
pub struct Address {
    pub scheme: String,
    pub user: Option<String>,
    /// In lower case, and in brackets if it is an IPv6 address.
    pub host: String,
    port: Option<u16>,
    /// With the query. It starts with `/`, except in ssh's `user@host:path`.
    pub path: String,
}

impl Address {
    pub fn parse(text: &str, schemes: &[&str]) -> Result<Self> {
        static FORMS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
            let url = format!("^(?<scheme>[a-z]+)://{USER}?{HOST}(?::(?<port>[0-9]{{1,5}}))?(?<path>[/?#]{PATH})?$");
            let ssh = format!("^{USER}{HOST}:(?<path>[A-Za-z0-9_~./]{PATH})$");
            [url, ssh].iter().filter_map(|pattern| Regex::new(pattern).ok()).collect()
        });
        let parse = || {
            let found = FORMS.iter().find_map(|form| form.captures(text))?;
            let part = |name| found.name(name).map(|part| part.as_str());
            let path = part("path").and_then(|path| path.split('#').next()).unwrap_or_default();
            let needs_root = part("scheme").is_some() && !path.starts_with('/');
            Some(Self {
                scheme: part("scheme").unwrap_or("ssh").to_owned(),
                user: part("user").map(str::to_owned),
                host: part("host")?.to_ascii_lowercase(),
                port: part("port").map(str::parse).transpose().ok()?,
                path: if needs_root { format!("/{path}") } else { path.to_owned() },
            })
        };
        parse().filter(|address| schemes.contains(&&*address.scheme)).ok_or_else(|| {
            let starts: Vec<_> = schemes.iter().map(|scheme| format!("{scheme}://")).collect();
            Diagnostic::error("the address is not allowed").help(format!(
                "it must start with {} and a host, and have other characters than ASCII percent-encoded",
                starts.join(" or ")
            ))
        })
    }

    pub fn web(text: &str) -> Result<Self> {
        Self::parse(text, &["https", "http"])
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(match &*self.scheme {
            "http" => 80,
            "ssh" => 22,
            "git" => 9418,
            _ => 443,
        })
    }

    pub fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    /// The host, and the port if one was written.
    pub fn authority(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }

    /// Whether credentials for one may go to the other.
    pub fn is_same_server(&self, other: &Self) -> bool {
        (&self.scheme, &self.host, self.port()) == (&other.scheme, &other.host, other.port())
    }

    pub fn path_without_query(&self) -> &str {
        self.path.split('?').next().unwrap_or_default()
    }

    /// With its `?`, or empty.
    pub fn query(&self) -> &str {
        &self.path[self.path_without_query().len()..]
    }

    /// The web server behind an `oci://` address. Any other address stays as it is.
    pub fn on_the_web(&self, is_plain: bool) -> Self {
        let scheme = match &*self.scheme {
            "oci" if is_plain => "http",
            "oci" => "https",
            other => other,
        };
        Self { scheme: scheme.to_owned(), ..self.clone() }
    }

    /// Where a link or a redirect on this page leads.
    pub fn join(&self, link: &str) -> Result<Self> {
        if link.starts_with("//") {
            return Self::web(&format!("{}:{link}", self.scheme));
        }
        let (path, query) = link.split_at(link.find('?').unwrap_or(link.len()));
        let own = self.path_without_query();
        let path = match path {
            _ if path.contains("://") => return Self::web(link),
            _ if path.starts_with('/') => path.to_owned(),
            "" => own.to_owned(),
            _ => files::join(&own[..own.rfind('/').map_or(0, |slash| slash + 1)], path),
        };
        Self::web(&Self { path: path + query, ..self.clone() }.to_url())
    }

    pub fn to_url(&self) -> String {
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        match self.path.starts_with('/') {
            true => format!("{}://{user}{}{}", self.scheme, self.authority(), self.path),
            false => format!("{user}{}:{}", self.host, self.path),
        }
    }
}

/// A token in an address would be there for everyone who can read the release. The user of ssh is no secret.
#[cfg(feature = "cli")]
pub fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let Some((login, _)) = rest.split('/').next().and_then(|host| host.rsplit_once('@')) else { return url.to_owned() };
    let user = login.split(':').next().filter(|_| scheme.to_lowercase().ends_with("ssh"));
    format!("{scheme}://{}{}", user.map(|user| format!("{user}@")).unwrap_or_default(), &rest[login.len() + 1..])
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Self { user: None, path: self.path_without_query().to_owned(), ..self.clone() }.to_url())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SCHEMES: &[&str] = &["https", "http", "ssh"];

    #[test]
    fn an_address_names_one_host_and_is_shown_without_secrets() {
        for (text, host, port, shown) in [
            ("https://me:pass@Example.com/a?signature=x#y", "example.com", 443, "https://example.com/a"),
            ("http://[::1]:8080", "::1", 8080, "http://[::1]:8080/"),
            ("https://example.com#@other.example/", "example.com", 443, "https://example.com/"),
            ("git@example.com:team/a.git", "example.com", 22, "example.com:team/a.git"),
        ] {
            let address = Address::parse(text, SCHEMES).unwrap();
            assert_eq!((address.bare_host(), address.port(), &*address.to_string()), (host, port, shown));
        }
    }

    #[test]
    fn options_local_files_and_ambiguous_hosts_are_refused() {
        for text in [
            "file:///etc",
            "/etc",
            "ext::sh -c true",
            "--upload-pack=true",
            "ssh://-oProxyCommand=true/a",
            "-oProxyCommand=true@host:a",
            "git@host:-a",
            "https://a@b@example.com/",
            r"https://example.com\@other.example/",
            "https://%31example.com/",
            "https://example.com:99999/",
            "https://example.com/a\r\nHost: b",
            "https://example.com/a\n",
        ] {
            assert!(Address::parse(text, SCHEMES).is_err(), "{text}");
        }
    }

    #[test]
    fn links_are_resolved_as_a_browser_does() {
        let page = Address::web("https://example.com/a/b/index.yaml?x").unwrap();
        for (link, url) in [
            ("c.tgz", "https://example.com/a/b/c.tgz"),
            ("../c.tgz?to=http://d", "https://example.com/a/c.tgz?to=http://d"),
            ("/c/", "https://example.com/c/"),
            ("?y", "https://example.com/a/b/index.yaml?y"),
            ("//other.example/c", "https://other.example/c"),
            ("http://other.example", "http://other.example/"),
        ] {
            assert_eq!(page.join(link).unwrap().to_url(), url);
        }
        assert!(page.join("file:///etc/passwd").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_passed_on_reads_back_as_the_same_server(text in r"(https://|ssh://|a@)[ab1][ab1:@/?#.\[\]-]{0,10}") {
            if let Ok(address) = Address::parse(&text, SCHEMES) {
                prop_assert!(Address::parse(&address.to_url(), SCHEMES).unwrap().is_same_server(&address));
            }
        }
    }
}
