//! Gets a file's data key from the master keys that its metadata lists: age first, and then whatever the host has.

use super::cipher::Cipher;
use super::shamir;
use crate::engine::keyring::Keyring;
use crate::files::{KeyRequest, MasterKey, Unwrapped, WrappedKey};
use crate::yaml::{Diagnostic, Node, Result};

/// A share's point is one byte, and not zero.
const MAX_GROUPS: usize = 255;

pub enum Unlocked {
    Open(Box<Cipher>),
    /// See [`Unwrapped::Pending`].
    Pending,
    /// See [`Unwrapped::Unasked`].
    Unasked,
}

/// `metadata` is the file's `sops` field.
pub fn unlock(
    metadata: &Node,
    age: &dyn Keyring,
    others: impl FnOnce(&KeyRequest) -> Result<Unwrapped>,
) -> Result<Unlocked> {
    let mut groups = vec![wrapped_keys(metadata)];
    if groups[0].is_empty() {
        groups = members(metadata, "key_groups").map(wrapped_keys).collect();
    }
    let total = groups.len();
    if total > MAX_GROUPS {
        return Err(Diagnostic::error(format!("its key groups are past the limit of {MAX_GROUPS}")));
    }
    let stated = text(metadata, "shamir_threshold").parse::<usize>().ok().filter(|stated| *stated > 0);
    let threshold = if total > 1 { stated.unwrap_or(total) } else { 1 };

    let mut shares = Vec::new();
    let mut closed = Vec::new();
    for group in groups {
        if shares.len() == threshold {
            break;
        }
        match open_with_age(&group, age)? {
            Some(share) => shares.push(share),
            None => closed.push(group),
        }
    }
    if shares.len() < threshold {
        let request = KeyRequest { groups: closed, needed: threshold - shares.len() };
        match others(&request)? {
            Unwrapped::Shares(more) => shares.extend(more),
            Unwrapped::Pending => return Ok(Unlocked::Pending),
            Unwrapped::Unasked => return Ok(Unlocked::Unasked),
            Unwrapped::Refused(reasons) if total > 1 => {
                let error = refusal(&request, reasons);
                return Err(error.context(format_args!("it needs {threshold} of its {total} key groups")));
            }
            Unwrapped::Refused(reasons) => return Err(refusal(&request, reasons)),
        }
    }
    let key = if total > 1 { shamir::combine(&shares) } else { shares.pop() };
    let cipher = key.and_then(|key| Cipher::new(&key)).ok_or_else(|| Diagnostic::error("its data key is damaged"))?;
    Ok(Unlocked::Open(cipher.into()))
}

fn is_for_age(key: &&WrappedKey) -> bool {
    matches!(key.master, MasterKey::Age { .. })
}

fn open_with_age(group: &[WrappedKey], age: &dyn Keyring) -> Result<Option<Vec<u8>>> {
    group.iter().filter(is_for_age).find_map(|key| age.data_key(&key.sealed).transpose()).transpose()
}

fn refusal(request: &KeyRequest, mut reasons: Vec<String>) -> Diagnostic {
    let recipients = request.groups.iter().flatten().filter(is_for_age).map(|key| key.master.to_string());
    let recipients: Vec<_> = recipients.collect();
    if !recipients.is_empty() {
        reasons.push(format!("no age key opens it; it is encrypted for {}", recipients.join(", ")));
    }
    if reasons.is_empty() {
        return Diagnostic::error("it lists no key that trel can use");
    }
    Diagnostic::error(reasons.join("; "))
}

/// In the order in which they are tried: those that need no server come first.
fn wrapped_keys(group: &Node) -> Vec<WrappedKey> {
    let mut keys = Vec::new();
    for kind in ["age", "pgp", "kms", "gcp_kms", "azure_kv", "hc_vault", "hckms"] {
        for entry in members(group, kind) {
            let field = |name| text(entry, name);
            let master = match kind {
                "age" => MasterKey::Age { recipient: field("recipient") },
                "pgp" => MasterKey::Pgp { fingerprint: field("fp") },
                "kms" => {
                    let pairs = entry.get("context").into_iter().flat_map(|context| context.entries());
                    let pairs = pairs.filter(|(_, value)| !value.is_null());
                    let context = pairs.map(|(key, value)| (key.to_string(), value.to_string())).collect();
                    MasterKey::Aws { arn: field("arn"), role: field("role"), context }
                }
                "gcp_kms" => MasterKey::Gcp { resource: field("resource_id") },
                "azure_kv" => {
                    MasterKey::Azure { vault: field("vault_url"), name: field("name"), version: field("version") }
                }
                "hc_vault" => MasterKey::Vault {
                    address: field("vault_address"),
                    engine: field("engine_path"),
                    name: field("key_name"),
                },
                _ => MasterKey::Huawei { id: field("key_id") },
            };
            keys.push(WrappedKey { master, sealed: field("enc") });
        }
    }
    keys
}

/// The items of a list, which dotenv and INI give as a map by position.
fn members<'a>(node: &'a Node, field: &str) -> impl Iterator<Item = &'a Node> {
    node.get(field).into_iter().flat_map(|list| list.items().iter().chain(list.entries().map(|(_, item)| item)))
}

fn text(node: &Node, field: &str) -> String {
    node.get(field).filter(|value| !value.is_null()).map(|value| value.to_string()).unwrap_or_default()
}
