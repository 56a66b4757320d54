//! Decrypts the values of a file's documents, and checks the MAC over them.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use sha2::{Digest, Sha256, Sha512};

use super::cipher::{Cipher, PREFIX};
use crate::engine::secrets::{IDENTITY, Secrets};
use crate::yaml::{Diagnostic, Node, Result, Value, format_float, text};

/// The documents of one file share their metadata and one MAC. What was encrypted is added to `revealed`.
pub fn open(documents: &mut [Node], metadata: &Node, cipher: &Cipher, revealed: &mut Secrets) -> Result<()> {
    let covers_plain = metadata.get("mac_only_encrypted").is_none_or(|flag| flag.to_string() != "true");
    let mut opener = Opener { cipher, rule: Rule::of(metadata), mac: Sha512::new(), covers_plain, revealed };
    if !covers_plain {
        opener.mac.update(Sha256::digest("sops"));
    }
    documents.iter_mut().try_for_each(|document| opener.visit(document, &mut Vec::new()))?;

    let [mac, time] = ["mac", "lastmodified"].map(|field| metadata.str_at(&[field]).unwrap_or_default());
    let actual = hex::encode_upper(opener.mac.finalize());
    if cipher.open(mac, &as_sops_writes(time)).is_none_or(|(stated, _)| stated != actual.as_bytes()) {
        return Err(Diagnostic::error("its MAC does not match, so it was changed after it was encrypted")
            .help("edit it only with sops"));
    }
    Ok(())
}

/// sops parses the time, so a formatter may respell it: as `10:00:00.000Z`, or with `+00:00`.
fn as_sops_writes(time: &str) -> String {
    let (start, rest) = time.split_once('.').unwrap_or((time, ""));
    format!("{start}{}", rest.trim_start_matches(|it: char| it.is_ascii_digit())).replace("+00:00", "Z")
}

/// Which values sops has encrypted: those below a key that matches, or all the others.
struct Rule {
    pattern: Regex,
    encrypts_matches: bool,
}

impl Rule {
    /// `None` if comments decide, which are not read. Then a value's own look does.
    fn of(metadata: &Node) -> Option<Self> {
        let field = |name: &str| metadata.str_at(&[name]).filter(|text| !text.is_empty());
        if field("encrypted_comment_regex").or(field("unencrypted_comment_regex")).is_some() {
            return None;
        }
        let pattern_of = |start: &str| {
            let suffix = field(&format!("{start}_suffix")).map(|suffix| regex::escape(suffix) + "$");
            suffix.or(field(&format!("{start}_regex")).map(str::to_owned))
        };
        let encrypted = pattern_of("encrypted");
        let encrypts_matches = encrypted.is_some();
        let pattern = encrypted.or(pattern_of("unencrypted")).unwrap_or_else(|| "_unencrypted$".to_owned());
        Some(Self { pattern: Regex::new(&pattern).ok()?, encrypts_matches })
    }

    fn encrypts(&self, keys: &[String]) -> bool {
        keys.iter().any(|key| self.pattern.is_match(key)) == self.encrypts_matches
    }
}

struct Opener<'a> {
    cipher: &'a Cipher,
    rule: Option<Rule>,
    mac: Sha512,
    /// Whether the values that are not encrypted go into the MAC too.
    covers_plain: bool,
    revealed: &'a mut Secrets,
}

impl Opener<'_> {
    /// `keys` lead to the node. The positions in lists are no part of that.
    fn visit(&mut self, node: &mut Node, keys: &mut Vec<String>) -> Result<()> {
        match &mut node.value {
            Value::Map(map) => Arc::make_mut(map).iter_mut().try_for_each(|(key, child)| {
                keys.push(key.to_string());
                self.visit(child, keys).map(|()| drop(keys.pop()))
            }),
            Value::Seq(items) => {
                // A comment in a list is stored as an item.
                let is_comment = |text: &str| text.starts_with(PREFIX) && text.ends_with(",type:comment]");
                Arc::make_mut(items).retain(|item| !item.as_str().is_some_and(is_comment));
                Arc::make_mut(items).iter_mut().try_for_each(|item| self.visit(item, keys))
            }
            _ => self.visit_scalar(node, keys),
        }
    }

    fn visit_scalar(&mut self, node: &mut Node, keys: &[String]) -> Result<()> {
        let by_rule = self.rule.as_ref().map(|rule| rule.encrypts(keys));
        if let Some(sealed) = node.as_str().filter(|text| text.starts_with(PREFIX) && by_rule != Some(false)) {
            let opened = self.open(sealed, keys);
            let problem = "this value was changed or moved after it was encrypted";
            node.value = opened.ok_or_else(|| Diagnostic::error(problem).at(&node.origin))?;
            self.mac.update(in_mac(&node.value));
        } else if self.covers_plain {
            self.mac.update(in_mac(&node.value));
        } else if by_rule == Some(true) && !in_mac(&node.value).is_empty() {
            // The MAC would not show it. The line is not quoted, since it may hold a password.
            let problem = format!("the value in line {} was added after the file was encrypted", node.origin.line());
            return Err(Diagnostic::error(problem).help("edit it only with sops"));
        }
        Ok(())
    }

    fn open(&mut self, sealed: &str, keys: &[String]) -> Option<Value> {
        let (bytes, kind) = self.cipher.open(sealed, &format!("{}:", keys.join(":")))?;
        let plain = text::from_bytes(&bytes);
        if kind != "bool" && !IDENTITY.iter().any(|identity| *identity == keys) {
            // A Secret's data is base64, and is just as secret without it.
            let decoded = BASE64_STANDARD.decode(&bytes).ok().filter(|_| keys.len() >= 2 && keys[0] == "data");
            self.revealed.extend(decoded.map(|bytes| text::from_bytes(&bytes).into_owned()));
            self.revealed.extend([plain.to_string()]);
        }
        Some(match kind {
            "str" | "bytes" | "time" => plain.as_ref().into(),
            "int" => plain.parse::<i64>().ok()?.into(),
            "float" => plain.parse::<f64>().ok()?.into(),
            "bool" => plain.eq_ignore_ascii_case("true").into(),
            _ => return None,
        })
    }
}

fn in_mac(value: &Value) -> Vec<u8> {
    match value {
        Value::Str(string) => return text::to_bytes(string).into_owned(),
        Value::Null => String::new(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.to_owned(),
        Value::Float(number) if number.is_finite() => number.to_string(),
        Value::Float(number) => format_float(*number, None),
        other => other.to_string(),
    }
    .into_bytes()
}
