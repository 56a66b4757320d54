//! Lets no ciphertext pass unnoticed: a whole file in a Secret's entry is decrypted, and the rest is reported.

use std::cell::LazyCell;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::cipher::{PREFIX, has_ciphertext};
use super::file::{Format, Sealed};
use super::host::{Decrypting, Opened, stays_encrypted, still_encrypted};
use crate::engine::values::Values;
use crate::yaml::{Diagnostic, Document, Node, Result, Value, text};

/// [`PREFIX`] in base64, as it is in a Secret's `data`.
const ENCODED_PREFIX: &str = "RU5DW0FFUzI1Nl9HQ00s";

/// Each kind's fields with entries, and whether those are in base64.
const FIELDS: [(&str, &str, bool); 4] = [
    ("Secret", "data", true),
    ("Secret", "stringData", false),
    ("ConfigMap", "data", false),
    ("ConfigMap", "binaryData", true),
];

const SHIP_AS_IT_IS: &str = "if the application decrypts it, annotate the object with trel.dev/decrypt: disabled";

/// Returns warnings. `is_steered` says that others than the release's author had a say in the render.
pub fn open_entries(
    documents: &mut [Document],
    host: &Decrypting<'_>,
    layers: &[&Values],
    is_steered: bool,
) -> Result<Vec<Diagnostic>> {
    let is_steered = is_steered || host.has_looked_up() || layers.iter().any(|layer| layer.only.is_some());
    let own = LazyCell::new(|| {
        let values = layers.iter().filter(|layer| layer.only.is_none()).map(|layer| layer.bytes.clone());
        host.own_files().chain(values).map(|bytes| squeezed(&bytes)).collect::<Vec<_>>()
    });
    let is_own = |bytes: &[u8]| {
        let bytes = squeezed(bytes);
        own.iter().any(|file| memchr::memmem::find(file, &bytes).is_some())
    };
    let mut warnings = Vec::new();
    for Document { root, .. } in documents {
        for Entry { kind, field, is_encoded, key, node, bytes } in with_ciphertext(root) {
            let name = format!("the entry `{key}` of {kind} {}", root.str_at(&["metadata", "name"]).unwrap_or("?"));
            let origin = node.origin.or(&root.origin).clone();
            let Some(sealed) = Sealed::read(&key, &bytes).map_err(|error| error.context(&name))? else {
                let warning = Diagnostic::warning(format!("{name} holds a value that is encrypted with SOPS"));
                warnings.push(warning.at(&origin).help(SHIP_AS_IT_IS));
                continue;
            };
            let refusal = || {
                let help = format!("name the Secret with its key in spec.decryption.secretName, or {SHIP_AS_IT_IS}");
                still_encrypted(&format!("{name} is still"), &origin).help(help)
            };
            if kind != "Secret" {
                let warning = format!("{name} is encrypted with SOPS, and only a Secret's are decrypted");
                warnings.push(Diagnostic::warning(warning).at(&origin).help(SHIP_AS_IT_IS));
                continue;
            }
            // A tenant could hand in anyone's file for the release's key, and read it in the Secret that it gets.
            if is_steered && !is_own(&bytes) && !is_own(node.as_str().unwrap_or_default().as_bytes()) {
                let error = format!("{name} is encrypted with SOPS, and is not from the release's own files");
                return Err(Diagnostic::error(error).at(&origin).help(SHIP_AS_IT_IS));
            }
            // The error's own place is in the entry, which is no file that the user could open.
            let in_object = |error: Diagnostic| Diagnostic::error(error.message()).context(&name).at(&origin);
            let Opened { bytes: plain, is_secret } =
                match host.open(sealed, &key, format_of(&key)).map_err(in_object)? {
                    Some(opened) if has_ciphertext(&opened.bytes) => return Err(refusal()),
                    Some(opened) => opened,
                    None if host.is_waiting() => continue,
                    None => return Err(refusal()),
                };
            if is_secret {
                host.revealed.borrow_mut().extend([text::from_bytes(&plain).into_owned()]);
            }
            match std::str::from_utf8(&plain) {
                Ok(text) if !is_encoded => root.entry(field, &origin).entry(&key, &origin).value = text.into(),
                _ => {
                    if !is_encoded {
                        root.entry(field, &origin).remove(&key);
                    }
                    root.entry("data", &origin).entry(&key, &origin).value = BASE64_STANDARD.encode(&plain).into();
                }
            }
        }
    }
    Ok(warnings)
}

struct Entry {
    kind: &'static str,
    field: &'static str,
    is_encoded: bool,
    key: String,
    node: Node,
    bytes: Vec<u8>,
}

fn with_ciphertext(root: &Node) -> Vec<Entry> {
    let mut found = Vec::new();
    if root.str_at(&["apiVersion"]) != Some("v1") || stays_encrypted(root) {
        return found;
    }
    for (kind, field, is_encoded) in FIELDS.into_iter().filter(|(kind, ..)| root.str_at(&["kind"]) == Some(kind)) {
        for (key, node) in root.get(field).into_iter().flat_map(|entries| entries.entries()) {
            let written = node.as_str().unwrap_or_default().as_bytes();
            let decoded = is_encoded.then(|| BASE64_STANDARD.decode(squeezed(written)).unwrap_or_default());
            let bytes = decoded.as_deref().unwrap_or(written);
            if has_ciphertext(bytes) {
                let bytes = bytes.to_vec();
                found.push(Entry { kind, field, is_encoded, key: key.to_string(), node: node.clone(), bytes });
            }
        }
    }
    found
}

/// Without white space, which indenting and wrapping change.
fn squeezed(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
}

/// As in Flux, the entry's name says what the application expects.
fn format_of(key: &str) -> Option<Format> {
    match key.rsplit_once('.')?.1 {
        "json" | "dockerconfigjson" => Some(Format::Json),
        "yaml" | "yml" => Some(Format::Yaml),
        _ => None,
    }
}

/// Keeps ciphertext from being applied in the place of a password.
pub fn check_decrypted(root: &Node) -> Result<()> {
    fn find(node: &Node) -> Option<&Node> {
        match &node.value {
            Value::Str(text) => (text.starts_with(PREFIX) || text.starts_with(ENCODED_PREFIX)).then_some(node),
            Value::Seq(items) => items.iter().find_map(find),
            Value::Map(map) => map.values().find_map(find),
            _ => None,
        }
    }
    // Some operators take whole SOPS documents as their custom resources.
    let is_custom = root.str_at(&["apiVersion"]).is_some_and(|version| version.contains('.'));
    match find(root).filter(|_| !(is_custom && root.get("sops").is_some() || stays_encrypted(root))) {
        Some(node) => Err(still_encrypted("this value is still", node.origin.or(&root.origin))),
        None => Ok(()),
    }
}
