//! The formats of a SOPS file: YAML, JSON, dotenv, INI and binary, which is JSON with one value.

use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use super::cipher::{Cipher, PREFIX};
use super::{flat, placeholders, tree};
use crate::engine::secrets::Secrets;
use crate::yaml::{self, Json, Node, Result, SourceFile, Value, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
}

/// How each format starts its metadata.
const SIGNS: [(Format, &str); 4] = [
    (Format::Json, r#"(?s-u)^(?:\xEF\xBB\xBF)?\s*\{.*"sops"\s*:\s*\{"#),
    (Format::Yaml, r#"(?m-u)^(?:\xEF\xBB\xBF)?[ \t]*["']?sops["']?:\s"#),
    (Format::Dotenv, r"(?m)^sops_lastmodified="),
    (Format::Ini, r"(?m-u)^(?:\xEF\xBB\xBF)?\[sops\]\s"),
];

/// How sops ends a file. A page that quotes one goes on after it.
const END: &str = r#"(?-u)version"?\s*[:=]\s*"?[0-9]+\.[0-9.]+"?[\s}]*$"#;

/// A file that is still encrypted.
pub struct Sealed {
    format: Format,
    /// Without their metadata.
    pub documents: Vec<Node>,
    pub metadata: Node,
}

pub fn is_encrypted(bytes: &[u8]) -> bool {
    !matches!(Sealed::read("", bytes), Ok(None))
}

impl Sealed {
    /// `None` if it is no SOPS file, and an error if it is a damaged one.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Option<Self>> {
        static PATTERNS: LazyLock<Vec<(Format, Regex)>> = LazyLock::new(|| {
            SIGNS.iter().filter_map(|(format, sign)| Some((*format, Regex::new(sign).ok()?))).collect()
        });
        if memchr::memmem::find(bytes, PREFIX.as_bytes()).is_none() {
            return Ok(None);
        }
        let mut damage = None;
        for (format, _) in PATTERNS.iter().filter(|(_, sign)| sign.is_match(bytes)) {
            match Self::read_as(*format, name, bytes) {
                Ok(Some(sealed)) => return Ok(Some(sealed)),
                // A manifest can hold a whole file of another format as text.
                Ok(None) if matches!(format, Format::Yaml | Format::Json) => return Ok(None),
                Ok(None) => {}
                Err(error) => damage = damage.or(Some(error)),
            }
        }
        damage.filter(|_| Regex::new(END).is_ok_and(|end| end.is_match(bytes))).map_or(Ok(None), Err)
    }

    fn read_as(format: Format, name: &str, bytes: &[u8]) -> Result<Option<Self>> {
        let file = Arc::new(SourceFile::decode(name, bytes)?);
        let mut documents = match format {
            Format::Dotenv => flat::read_dotenv(&file)?,
            Format::Ini => flat::read_ini(&file)?,
            // To sops, `<<` is a key like any other.
            Format::Yaml | Format::Json => yaml::read_unmerged(&file)?,
        };
        documents.retain(|document| !document.is_null());
        let all: Vec<_> = documents.iter_mut().filter_map(|document| document.remove("sops")).collect();
        let is_metadata = |node: &Node| node.get("mac").or(node.get("lastmodified")).is_some();
        Ok(all.into_iter().find(is_metadata).map(|metadata| Self { format, documents, metadata }))
    }

    /// The plain file, less its comments. It stays in its format unless `wanted` is YAML or JSON.
    pub fn decrypt(
        mut self,
        name: &str,
        wanted: Option<Format>,
        cipher: &Cipher,
        revealed: &mut Secrets,
    ) -> Result<Vec<u8>> {
        tree::open(&mut self.documents, &self.metadata, cipher, revealed)?;
        self.write(name, wanted, revealed)
    }

    /// The same with a placeholder for each encrypted value.
    pub fn with_placeholders(mut self, name: &str, wanted: Option<Format>) -> Result<Vec<u8>> {
        self.documents.iter_mut().for_each(placeholders::fill);
        self.write(name, wanted, &mut Secrets::default())
    }

    fn write(mut self, name: &str, wanted: Option<Format>, revealed: &mut Secrets) -> Result<Vec<u8>> {
        // JSON with `data` alone looks just like a binary file.
        let is_json = |content| wanted.is_some() && serde_json::from_str::<serde::de::IgnoredAny>(content).is_ok();
        if let Some(content) = self.binary().filter(|content| !name.ends_with(".json") || is_json(content)) {
            let bytes = text::to_bytes(content).into_owned();
            revealed.add_file(&bytes);
            return Ok(bytes);
        }
        if wanted.is_some() && matches!(self.format, Format::Dotenv | Format::Ini) {
            let entries = self.documents.iter().flat_map(|root| root.entries());
            let all: yaml::Map = entries.map(|(key, node)| (key.clone(), node.clone())).collect();
            self.documents = vec![Value::from(all).into()];
        }
        let plain = match (wanted.unwrap_or(self.format), &self.documents[..]) {
            (Format::Dotenv, all) => flat::write_dotenv(all),
            (Format::Ini, all) => flat::write_ini(all),
            (Format::Json, [root]) => Json { indent: 2, ..Json::default() }.write(root)? + "\n",
            (_, all) => yaml::write_documents(all.iter().map(|document| &document.value)),
        };
        Ok(text::to_bytes(&plain).into_owned())
    }

    fn binary(&self) -> Option<&str> {
        match (self.format, &self.documents[..]) {
            (Format::Json, [root]) if root.entries().count() == 1 => root.str_at(&["data"]),
            _ => None,
        }
    }
}
