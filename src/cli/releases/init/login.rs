//! Keeps logins out of the addresses in a release.

use crate::cli::output;
use crate::fetch;
use crate::yaml::Diagnostic;

pub fn without_login(url: &str) -> String {
    let public = fetch::without_login(url);
    if public != url {
        let warning = Diagnostic::warning("the login in the address is left out");
        output::report(&warning.help("give the source a secretName"));
    }
    public
}
