//! What helm stores of each revision of a release, and which revision to go by.

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::connection::{self, Resource, Scoped};
use crate::k8s::ObjectId;
use crate::sandbox::Size;
use crate::yaml::{Diagnostic, Result};

/// Unpacked. Its Secret holds 1 MiB at most.
const LARGEST_RECORD: Size = Size::mebibytes(64);
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// It has no `Debug`, since it holds passwords.
#[derive(Default, Deserialize)]
pub struct Record {
    pub chart: Chart,
    /// The values that the user gave.
    #[serde(default, deserialize_with = "or_empty")]
    pub config: Map<String, Value>,
    /// The rendered objects, without the hooks.
    #[serde(default)]
    pub manifest: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub hooks: Vec<Hook>,
}

/// helm stores neither its subcharts nor where it came from.
#[derive(Default, Deserialize)]
pub struct Chart {
    pub metadata: Map<String, Value>,
    #[serde(default)]
    pub lock: Value,
    #[serde(default, deserialize_with = "or_empty")]
    pub templates: Vec<File>,
    #[serde(default, deserialize_with = "or_empty")]
    pub files: Vec<File>,
    #[serde(default, deserialize_with = "or_empty")]
    pub values: Map<String, Value>,
    #[serde(default, deserialize_with = "bytes")]
    pub schema: Vec<u8>,
}

#[derive(Deserialize)]
pub struct File {
    pub name: String,
    #[serde(default, deserialize_with = "bytes")]
    pub data: Vec<u8>,
}

#[derive(Deserialize)]
pub struct Hook {
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub manifest: String,
}

impl Chart {
    /// A field of its Chart.yaml.
    pub fn field(&self, name: &str) -> &str {
        self.metadata.get(name).and_then(Value::as_str).unwrap_or_default()
    }
}

/// Go writes an empty list or map as null.
fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

fn bytes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(or_empty::<D, String>(from)?).map_err(serde::de::Error::custom)
}

/// The status of each revision that helm has kept.
type Statuses = BTreeMap<u32, String>;

#[derive(Debug)]
pub struct Choice {
    pub revision: u32,
    pub warning: Option<Diagnostic>,
}

/// The `wanted` revision, or else the one that is deployed.
pub async fn read(client: &Scoped, namespace: &str, name: &str, wanted: Option<u32>) -> Result<(Choice, Record)> {
    let unreadable = |error: connection::Error| {
        let failure = Diagnostic::error(format!("cannot read helm's records: {error}"));
        if error.is_forbidden() { failure.help("it takes the rights to list and get secrets") } else { failure }
    };
    let secrets = Resource::new("v1", "secrets", true);
    let labelled = |record: ObjectMeta| {
        let mut labels = record.labels?;
        Some((labels.remove("name")?, labels.get("version")?.parse().ok()?, labels.remove("status")?))
    };
    let mut by_name = BTreeMap::<String, Statuses>::new();
    let all = client.pick_metadata(&secrets, Some(namespace), "owner=helm", labelled).await.map_err(unreadable)?;
    for (release, revision, status) in all {
        by_name.entry(release).or_default().insert(revision, status);
    }
    let Some(statuses) = by_name.get(name) else {
        let message = format!("there is no such file, and helm has no such release in the namespace {namespace}");
        let error = Diagnostic::error(message).help("`helm list --all-namespaces` shows the namespace to give with -n");
        return Err(error.suggest(name, by_name.keys()));
    };
    let choice = choose(statuses, wanted)?;
    let id = ObjectId::new("", "Secret", namespace, &format!("sh.helm.release.v1.{name}.v{}", choice.revision));
    let secret = client.get("v1", &id).await.map_err(unreadable)?;
    let secret = secret.ok_or_else(|| Diagnostic::error(format!("{id} does not exist")))?;
    let record = decode(secret.value["data"]["release"].as_str().unwrap_or_default());
    Ok((choice, record.map_err(|error| error.context(&id))?))
}

fn choose(statuses: &Statuses, wanted: Option<u32>) -> Result<Choice> {
    if let Some(revision) = wanted {
        if !statuses.contains_key(&revision) {
            let kept: Vec<_> = statuses.keys().map(u32::to_string).collect();
            return Err(Diagnostic::error(format!("helm has no revision {revision}, only {}", kept.join(", "))));
        }
        return Ok(Choice { revision, warning: None });
    }
    let (last, status) = statuses.last_key_value().ok_or_else(|| Diagnostic::error("helm has no revision of it"))?;
    let deployed = statuses.iter().rfind(|(_, status)| *status == "deployed").map(|(revision, _)| *revision);
    let refuse = |why: &str, advice: &str| {
        let error = Diagnostic::error(format!("its revision {last} is {status}, {why}"));
        Err(error.help(format!("{advice}, or name a revision with --revision")))
    };
    match (status.as_str(), deployed) {
        ("deployed", _) => Ok(Choice { revision: *last, warning: None }),
        ("failed", Some(revision)) => {
            let message = format!("helm's revision {last} failed, so this is revision {revision}, the last deployed");
            let help = format!("it undoes what revision {last} changed; to keep that, give --revision {last}");
            Ok(Choice { revision, warning: Some(Diagnostic::warning(message).help(help)) })
        }
        ("uninstalled" | "uninstalling", _) => refuse("so there is nothing to take over", "use `trel init`"),
        (pending, _) if pending.starts_with("pending") => {
            refuse("so helm is still at work or was interrupted", "wait for it, run `helm rollback`")
        }
        _ => refuse("and none is known to be deployed", "repair it with `helm upgrade`"),
    }
}

/// `stored` is as the API server sends it, with its base64 around helm's.
fn decode(stored: &str) -> Result<Record> {
    // A parser's own message could quote a value.
    let invalid = || Diagnostic::error("it is not a release record of Helm 3 or 4");
    let mut bytes = stored.as_bytes().to_vec();
    for _ in 0..2 {
        // Go's decoder skips line ends, which a restore by hand can leave.
        bytes.retain(|byte| !b"\r\n".contains(byte));
        bytes = BASE64_STANDARD.decode(&bytes).map_err(|_| invalid())?;
    }
    if bytes.starts_with(&GZIP_MAGIC) {
        let mut json = Vec::new();
        let mut unpacking = flate2::read::MultiGzDecoder::new(&bytes[..]).take(LARGEST_RECORD.0 + 1);
        unpacking.read_to_end(&mut json).map_err(|_| invalid())?;
        if json.len() as u64 > LARGEST_RECORD.0 {
            return Err(Diagnostic::error(format!("the record is past the limit of {LARGEST_RECORD}")));
        }
        bytes = json;
    }
    let record: Record = serde_json::from_slice(&bytes).map_err(|_| invalid())?;
    if record.chart.field("name").is_empty() || record.chart.field("version").is_empty() {
        return Err(invalid());
    }
    Ok(record)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_deployed_revision_is_taken_unless_helm_is_not_done_with_the_release() {
        for (history, wanted, expected) in [
            ("superseded deployed", None, "2"),
            ("superseded deployed failed failed", None, "2 helm's revision 4 failed"),
            ("deployed failed", Some(2), "2"),
            ("deployed pending-upgrade", Some(1), "1"),
            ("deployed pending-upgrade", None, "its revision 2 is pending-upgrade, so helm is still at work"),
            ("failed", None, "its revision 1 is failed, and none is known to be deployed"),
            ("deployed unknown", None, "its revision 2 is unknown"),
            ("superseded uninstalled", None, "its revision 2 is uninstalled, so there is nothing"),
            ("superseded deployed", Some(7), "helm has no revision 7, only 1, 2"),
        ] {
            let statuses = (1..).zip(history.split(' ').map(str::to_owned)).collect();
            let found = match choose(&statuses, wanted) {
                Ok(Choice { revision, warning: Some(warning) }) => format!("{revision} {}", warning.message()),
                Ok(Choice { revision, warning: None }) => revision.to_string(),
                Err(error) => error.message().to_owned(),
            };
            assert!(found == expected || (expected.len() > 1 && found.starts_with(expected)), "{history}: {found}");
        }
    }

    fn gzipped(bytes: &[u8]) -> Vec<u8> {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(bytes).unwrap();
        packer.finish().unwrap()
    }

    fn stored(bytes: &[u8], end: &str) -> String {
        BASE64_STANDARD.encode(BASE64_STANDARD.encode(bytes) + end)
    }

    #[test]
    fn a_record_is_read_packed_or_not_and_a_bad_one_is_never_quoted() {
        let good = br#"{"chart": {"metadata": {"name": "db", "version": "1.0.0"}, "files": null}, "config": {"a": 1}}"#;
        for text in [stored(good, ""), stored(&gzipped(good), ""), stored(&gzipped(good), "\r\n")] {
            assert_eq!(decode(&text).unwrap().config["a"], 1);
        }
        let wrong_type = br#"{"chart": {"metadata": {"name": "db", "version": "1.0.0"}}, "config": "hunter2"}"#;
        let nameless = br#"{"chart": {"metadata": {}}}"#;
        for text in ["", "?", &stored(wrong_type, ""), &stored(nameless, ""), &stored(&gzipped(good)[..20], "")] {
            assert_eq!(decode(text).err().unwrap().message(), "it is not a release record of Helm 3 or 4");
        }
        let huge = gzipped(&[b' '; 1 << 20]).repeat(65);
        assert!(decode(&stored(&huge, "")).err().unwrap().message().contains("past the limit of 64 MiB"));
    }
}
