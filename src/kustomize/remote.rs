//! Reads the address of a base in a git repository, in the forms that kustomize takes.

use percent_encoding::percent_decode_str;

#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    pub url: String,
    /// A branch, tag or commit. Empty for the default branch.
    pub reference: String,
    /// The folder in the repository.
    pub path: String,
}

const SCHEMES: [&str; 5] = ["https://", "http://", "ssh://", "git://", "file://"];

impl Remote {
    /// `None` for what can only be a local path.
    pub fn parse(address: &str) -> Option<Self> {
        let (address, query) = address.split_once('?').unwrap_or((address, ""));
        let address = strip_ignoring_case(address, "git::").unwrap_or(address);
        let (host, rest) = split_host(address)?;

        // The repository ends where the address says so, and otherwise after an owner and a name.
        let marked = || {
            let after_azure = rest.find("_git/").map(|at| at + "_git/".len());
            let azure = after_azure.map(|at| rest[at..].find('/').map_or(rest.len(), |slash| at + slash));
            let suffix = || rest.find(".git/").map(|at| at + ".git".len());
            azure.or_else(|| rest.find("//")).or_else(suffix)
        };
        let end = match marked() {
            Some(end) => end,
            None if host == "file://" || rest.ends_with(".git") => rest.len(),
            None => rest.match_indices('/').nth(1).map_or(rest.len(), |(at, _)| at),
        };
        let parameter = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let reference = parameter("ref").or(parameter("version")).unwrap_or_default();
        (end > 0).then(|| Self {
            url: format!("{host}{}", &rest[..end]),
            reference: percent_decode_str(reference).decode_utf8_lossy().into_owned(),
            path: rest[end..].trim_start_matches('/').to_owned(),
        })
    }
}

fn strip_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// All that comes before the repository's path, as git takes it, and the rest.
fn split_host(address: &str) -> Option<(String, &str)> {
    if let Some((scheme, rest)) = SCHEMES.iter().find_map(|one| Some((*one, strip_ignoring_case(address, one)?))) {
        if scheme == "file://" {
            return Some((scheme.to_owned(), rest));
        }
        let (host, path) = rest.split_once('/')?;
        // `ssh://git@github.com:owner/name` has a path where the port would be.
        return Some(
            match host.rsplit_once(':').filter(|(_, port)| scheme == "ssh://" && port.parse::<u16>().is_err()) {
                Some((host, _)) => (format!("{host}:"), &rest[host.len() + 1..]),
                None => (format!("{scheme}{host}/"), path),
            },
        );
    }
    let (host, path) = address.split_once([':', '/'])?;
    match host.split_once('@') {
        Some((user, _)) if user.starts_with(|c: char| c.is_ascii_alphabetic()) => Some((format!("{host}:"), path)),
        _ => host.eq_ignore_ascii_case("github.com").then(|| ("https://github.com/".to_owned(), path)),
    }
}

/// Whether an address is that of one file on a web server, and not of a repository.
pub fn is_web_file(address: &str) -> bool {
    let path = address.split('?').next().unwrap_or(address);
    (address.starts_with("https://") || address.starts_with("http://"))
        && [".yaml", ".yml", ".json"].iter().any(|extension| path.ends_with(extension))
}
