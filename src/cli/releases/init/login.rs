//! Keeps logins out of the addresses in a release.

use crate::cli::output;
use crate::yaml::Diagnostic;

/// A token in an address would be there for everyone who can read the release. The user of ssh is no secret.
pub fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let Some((login, _)) = rest.split('/').next().and_then(|host| host.rsplit_once('@')) else { return url.to_owned() };
    let user = login.split(':').next().filter(|_| scheme.to_lowercase().ends_with("ssh"));
    if user != Some(login) {
        let warning = Diagnostic::warning("the login in the address is left out");
        output::report(&warning.help("give the source a secretName"));
    }
    format!("{scheme}://{}{}", user.map(|user| format!("{user}@")).unwrap_or_default(), &rest[login.len() + 1..])
}
