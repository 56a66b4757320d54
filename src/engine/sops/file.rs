//! The forms of a SOPS file (YAML, JSON, dotenv and binary), and the MAC over its values.

use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::bytes::Regex;
use sha2::{Digest, Sha256, Sha512};

use super::cipher::{Cipher, PREFIX};
use crate::engine::keyring::Keyring;
use crate::engine::secrets::{IDENTITY, Secrets};
use crate::yaml::{self, Diagnostic, Flavor, Json, Map, Node, Origin, Result, SourceFile, Value, text};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Yaml,
    Json,
    Dotenv,
    Ini,
}

/// How each form starts its metadata.
const SIGNS: [(Form, &str); 4] = [
    (Form::Yaml, r"(?m)^sops:\r?$"),
    (Form::Json, r#"(?s-u)^(?:\xEF\xBB\xBF)?\s*\{.*"sops"\s*:\s*\{"#),
    (Form::Dotenv, r"(?m)^sops_lastmodified="),
    (Form::Ini, r"(?m)^\[sops\]\r?$"),
];

fn form(bytes: &[u8]) -> Option<Form> {
    static PATTERNS: LazyLock<Vec<(Form, Regex)>> =
        LazyLock::new(|| SIGNS.iter().filter_map(|(form, sign)| Some((*form, Regex::new(sign).ok()?))).collect());
    memchr::memmem::find(bytes, PREFIX.as_bytes())?;
    PATTERNS.iter().find(|(_, sign)| sign.is_match(bytes)).map(|(form, _)| *form)
}

pub fn is_encrypted(bytes: &[u8]) -> bool {
    form(bytes).is_some()
}

/// The plain file, less its comments. What was encrypted in it is added to `revealed`.
pub fn decrypt(name: &str, bytes: &[u8], keys: &dyn Keyring, revealed: &mut Secrets) -> Result<Vec<u8>> {
    let form = form(bytes);
    let file = Arc::new(SourceFile::decode(name, bytes)?);
    let fail = |error: Diagnostic| error.context("cannot decrypt the SOPS file").at(&Origin::named(name));
    let mut documents = match form {
        Some(Form::Dotenv) => vec![read_dotenv(&file)],
        Some(Form::Ini) => return Err(fail(Diagnostic::error("INI is not supported").help("encrypt it as binary"))),
        _ => yaml::read_with(&file, Flavor::Kustomize)?,
    };
    documents.retain(|document| !document.is_null());
    open(&mut documents, keys, revealed).map_err(fail)?;

    let is_binary = |root: &Node| root.entries().count() == 1 && !name.ends_with(".json");
    let plain = match (form, &documents[..]) {
        (Some(Form::Dotenv), [root]) => {
            root.entries().map(|(key, value)| format!("{key}={}\n", value.to_string().replace('\n', "\\n"))).collect()
        }
        (Some(Form::Json), [root]) => match root.str_at(&["data"]).filter(|_| is_binary(root)) {
            Some(content) => {
                revealed.add_file(&text::to_bytes(content));
                content.to_owned()
            }
            None => Json { indent: 2, ..Json::default() }.write(root)? + "\n",
        },
        _ => yaml::write_documents(documents.iter().map(|document| &document.value)),
    };
    Ok(text::to_bytes(&plain).into_owned())
}

/// As a map, with the metadata, which dotenv flattens to keys such as `sops_age__list_0__map_enc`, in `sops`.
fn read_dotenv(file: &Arc<SourceFile>) -> Node {
    let mut entries = Map::new();
    let mut metadata = Node::default();
    let mut recipients = Node::default();
    for (index, line) in file.text.lines().enumerate().filter(|(_, line)| !line.starts_with('#')) {
        let Some((key, value)) = line.split_once('=') else { continue };
        let origin = Origin::new(file, index as u32 + 1, (line.as_ptr().addr() - file.text.as_ptr().addr()) as u32);
        let node = Node::new(value.replace("\\n", "\n"), &origin);
        match key.strip_prefix("sops_").map(|key| (key, key.rsplit_once("__map_"))) {
            Some((_, Some((entry, field)))) if entry.contains("age__list_") => {
                *recipients.entry(entry, &origin).entry(field, &origin) = node;
            }
            Some((key, _)) => *metadata.entry(key, &origin) = node,
            None => drop(entries.insert(key.into(), node)),
        }
    }
    let recipients: Vec<_> = recipients.entries().map(|(_, entry)| entry.clone()).collect();
    metadata.entry("age", &Origin::default()).value = recipients.into();
    entries.insert("sops".into(), metadata);
    Value::from(entries).into()
}

/// Decrypts the documents of one file, which share their metadata and one MAC.
fn open(documents: &mut [Node], keys: &dyn Keyring, revealed: &mut Secrets) -> Result<()> {
    let metadata: Vec<_> = documents.iter_mut().filter_map(|document| document.remove("sops")).collect();
    let metadata = metadata.first().ok_or_else(|| Diagnostic::error("it has no `sops` field at its top level"))?;
    let covers_plain = metadata.get("mac_only_encrypted").is_none_or(|flag| flag.to_string() != "true");
    let mut opener = Opener { cipher: Cipher::unlock(metadata, keys)?, mac: Sha512::new(), covers_plain, revealed };
    if !covers_plain {
        opener.mac.update(Sha256::digest("sops"));
    }
    documents.iter_mut().try_for_each(|document| opener.visit(document, &mut Vec::new()))?;

    let [mac, time] = ["mac", "lastmodified"].map(|field| metadata.str_at(&[field]).unwrap_or_default());
    let actual = hex::encode_upper(opener.mac.finalize());
    if opener.cipher.open(mac, time).is_none_or(|(stated, _)| stated != actual.as_bytes()) {
        return Err(Diagnostic::error("its MAC does not match, so it was changed after it was encrypted")
            .help("edit it only with sops"));
    }
    Ok(())
}

struct Opener<'a> {
    cipher: Cipher,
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
            Value::Str(sealed) if sealed.starts_with(PREFIX) => {
                let opened = self.open(sealed, keys);
                let problem = "this value was changed or moved after it was encrypted";
                node.value = opened.ok_or_else(|| Diagnostic::error(problem).at(&node.origin))?;
                Ok(())
            }
            plain if self.covers_plain => {
                self.mac.update(match plain {
                    Value::Null => String::new(),
                    Value::Bool(flag) => if *flag { "True" } else { "False" }.to_owned(),
                    Value::Float(number) => number.to_string(),
                    other => other.to_string(),
                });
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn open(&mut self, sealed: &str, keys: &[String]) -> Option<Value> {
        let (bytes, kind) = self.cipher.open(sealed, &format!("{}:", keys.join(":")))?;
        self.mac.update(&bytes);
        let plain = text::from_bytes(&bytes);
        if kind != "bool" && !IDENTITY.iter().any(|identity| *identity == keys) {
            // A Secret's data is base64, and is just as secret without it.
            let decoded = BASE64_STANDARD.decode(&bytes).ok().filter(|_| keys.len() == 2 && keys[0] == "data");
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
