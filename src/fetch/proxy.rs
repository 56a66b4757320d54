//! Which proxy the environment names for an address. git is told the same, so that all sources agree.

use std::env;

use super::address::Address;

/// Its address, perhaps with a login.
pub fn of(address: &Address) -> Option<String> {
    choose(address, |name| env::var(name).ok())
}

fn choose(address: &Address, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let either_case = |name: &str| {
        [name.to_owned(), name.to_ascii_uppercase()].iter().filter_map(|name| variable(name)).find(|it| !it.is_empty())
    };
    if !matches!(&*address.scheme, "http" | "https") {
        return None;
    }
    let proxy = either_case(&format!("{}_proxy", address.scheme)).or_else(|| either_case("all_proxy"))?;
    (!is_exempt(address, &either_case("no_proxy").unwrap_or_default())).then_some(proxy)
}

/// The matcher follows curl. Go also takes a port, `*.` before a domain, and a dot after it.
#[cfg(feature = "cli")]
fn is_exempt(address: &Address, no_proxy: &str) -> bool {
    let port = format!(":{}", address.port());
    let entries = no_proxy.split([',', ' ']).map(|entry| {
        let host = entry.strip_suffix(&port).filter(|host| !host.contains(':') || host.starts_with('['));
        let host = host.unwrap_or(entry).trim_matches(['[', ']']).trim_end_matches('.');
        host.strip_prefix("*.").unwrap_or(host).to_ascii_lowercase()
    });
    let entries: Vec<_> = entries.filter(|entry| !entry.is_empty()).collect();
    let matcher = hyper_util::client::proxy::matcher::Matcher::builder().all("http://proxy").no(entries.join(","));
    let uri = format!("http://{}", address.host.trim_end_matches('.')).parse();
    entries.iter().any(|entry| entry == "*") || uri.is_ok_and(|uri| matcher.build_lossy().intercept(&uri).is_none())
}

/// Only the operator asks: at the command line, git reads the variables itself.
#[cfg(not(feature = "cli"))]
fn is_exempt(_: &Address, _: &str) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_serves_its_scheme_apart_from_what_is_exempt() {
        for (url, name, no_proxy, is_proxied) in [
            ("https://a.example", "HTTPS_PROXY", "", true),
            ("http://a.example", "HTTPS_PROXY", "", false),
            ("http://a.example", "HTTP_PROXY", "", true),
            ("http://a.example", "all_proxy", "", true),
            ("https://10.1.2.3", "https_proxy", "10.0.0.0/8", false),
            ("https://11.1.2.3", "https_proxy", "10.0.0.0/8", true),
            ("https://10.1.2.3", "https_proxy", "*", false),
            ("https://[fd00::443]", "https_proxy", "fd00::443", false),
            ("https://b.a.example", "https_proxy", "other, A.example", false),
            ("https://ba.example", "https_proxy", "a.example", true),
            ("https://b.a.example", "https_proxy", "*.a.example", false),
            ("https://flux.svc.cluster.local.", "https_proxy", ".cluster.local", false),
            ("https://a.example:8443", "https_proxy", "a.example:8443", false),
            ("https://a.example", "https_proxy", "a.example:8443", true),
        ] {
            let variables = [(name, "proxy:3128"), ("NO_PROXY", no_proxy)];
            let variable = |asked: &str| variables.iter().find(|(name, _)| *name == asked).map(|it| it.1.to_owned());
            assert_eq!(choose(&Address::web(url).unwrap(), variable).is_some(), is_proxied, "{url} {name} {no_proxy}");
        }
    }
}
