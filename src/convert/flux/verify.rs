//! The `verify` of Flux's GitRepository, OCIRepository and HelmRelease.

use serde_json::{Value, json};

use crate::convert::remainder::Remainder;

/// For a keyless signature, of which Flux downloads the public root by itself.
const ROOT_SECRET: &str = "sigstore-root";

/// Whether a release can check what this source object checks, and needs nothing more for it.
pub fn is_portable(object: &Remainder) -> bool {
    let verify = object.peek("verify");
    let has_root = !verify["trustedRootSecretRef"].is_null() && has_identities(&verify);
    verify.is_null() || (is_cosign_or_git(&verify) && (!verify["secretRef"].is_null() || has_root))
}

fn is_cosign_or_git(verify: &Value) -> bool {
    verify["provider"].as_str().is_none_or(|provider| provider == "cosign")
}

fn has_identities(verify: &Value) -> bool {
    verify["matchOIDCIdentity"].as_array().is_some_and(|all| !all.is_empty())
}

pub fn of_git(object: &mut Remainder) -> Value {
    let Some(name) = object.take_text("verify.secretRef.name") else { return Value::Null };
    let require = match object.take_text("verify.mode").as_deref() {
        Some("Tag") => "Tag",
        Some("TagAndHEAD") => "TagAndCommit",
        _ => "Commit",
    };
    json!({"secretName": name, "require": require})
}

pub fn of_artifact(object: &mut Remainder, path: &str) -> Value {
    let verify = object.peek(path);
    if verify.is_null() {
        return Value::Null;
    }
    let key = verify["secretRef"]["name"].as_str();
    if !is_cosign_or_git(&verify) || (key.is_none() && !has_identities(&verify)) {
        object.give_up(path, "the chart is not verified: trel needs a cosign key, or the identities that may sign");
        return Value::Null;
    }
    object.take(path);
    // With a key, Flux ignores the identities.
    if let Some(name) = key {
        return json!({"secretName": name});
    }
    let root = verify["trustedRootSecretRef"]["name"].as_str();
    if root.is_none() {
        let advice = format!("put sigstore's trusted_root.json into the Secret {ROOT_SECRET}");
        object.caution("trel does not download a trusted root", &advice);
    }
    let identity = |it: &Value| json!({"issuerPattern": whole(&it["issuer"]), "subjectPattern": whole(&it["subject"])});
    let identities: Vec<_> = verify["matchOIDCIdentity"].as_array().into_iter().flatten().map(identity).collect();
    json!({"secretName": root.unwrap_or(ROOT_SECRET), "identities": identities})
}

/// Flux's patterns match anywhere in the text, and trel's match all of it.
fn whole(pattern: &Value) -> String {
    let pattern = pattern.as_str().unwrap_or_default();
    let is_anchored = pattern.starts_with('^') && pattern.ends_with('$') && !pattern.contains('|');
    if is_anchored { pattern.to_owned() } else { format!(".*(?:{pattern}).*") }
}
