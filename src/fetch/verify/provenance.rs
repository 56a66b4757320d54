//! Checks the `.prov` file that `helm package --sign` puts beside a chart on a web server.

use http::StatusCode;
use percent_encoding::percent_decode_str;
use pgp::composed::CleartextSignedMessage;

use super::openpgp::KeyRing;
use super::verdict::{Failure, invalid};
use crate::fetch::Fetcher;
use crate::fetch::address::Address;
use crate::fetch::remote::Remote;
use crate::fetch::web::Web;
use crate::files;
use crate::sandbox::Size;
use crate::yaml::{Diagnostic, Result};

const LARGEST_FILE: Size = Size::mebibytes(1);

/// Returns when the verdict ends.
pub fn verify(
    fetcher: &Fetcher,
    remote: &Remote,
    url: &str,
    digest: &str,
    keys: &KeyRing,
    now: u64,
) -> Result<u64, Failure> {
    if keys.is_empty() {
        let error = Diagnostic::error("the chart is on a web server, and cosign signs only what is in a registry");
        return Err(Failure::Invalid(error.help("put the OpenPGP key of its .prov file into the Secret")));
    }
    let chart = Address::web(url).map_err(Failure::Unavailable)?;
    let name = percent_decode_str(files::name(chart.path_without_query())).decode_utf8_lossy();
    let found = download(fetcher, remote, &chart).map_err(|error| error.context(format_args!("{name}.prov")));
    let file = found.map_err(Failure::Unavailable)?;
    let file = file.ok_or_else(|| invalid(format!("it is not signed: there is no {name}.prov")))?;
    check(&file, &name, digest, keys, now).map_err(|cause| invalid(format!("{name}.prov {cause}")))
}

fn download(fetcher: &Fetcher, remote: &Remote, chart: &Address) -> Result<Option<Vec<u8>>> {
    let mut address = chart.clone();
    address.path = format!("{}.prov{}", chart.path_without_query(), chart.query());
    let credentials = &remote.credentials_for(&address, false);
    let reply = Web::new(fetcher, credentials)?.get(&address, credentials, None)?;
    if reply.status() == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    reply.bytes(LARGEST_FILE).map(Some)
}

fn check(file: &[u8], name: &str, digest: &str, keys: &KeyRing, now: u64) -> Result<u64, String> {
    let text = String::from_utf8_lossy(file).replace("\r\n", "\n");
    let (message, _) = CleartextSignedMessage::from_string(text.trim_start_matches('\u{feff}'))
        .map_err(|_| "is no signed OpenPGP message")?;
    let [signature] = message.signatures() else { return Err("does not have one signature".to_owned()) };
    let signed = message.signed_text();
    let end = keys.verify(signed.as_bytes(), signature, now)?;
    // Chart.yaml comes first, and can say anything.
    let listed = signed.rsplit_once("\n...\r\n").map_or("", |(_, files)| files);
    if !listed.lines().any(|line| line.trim().split_once(": ") == Some((name, digest))) {
        return Err("is for another file".to_owned());
    }
    Ok(end)
}
