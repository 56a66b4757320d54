//! What a chart's text shows of the functions that it calls.

use std::io::Read;
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use crate::engine::context::Context;
use crate::files;
use crate::yaml::{self, Node, Origin, Result, SourceFile, text};

/// How much of a packed subchart is searched.
const MAX_UNPACKED_BYTES: u64 = 32 << 20;

static LOOKUP: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\{\{-?(?:[^}/][^}]*?)?(?-u:\b)lookup\s+["`$.(]"#).ok());
static NOW: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\{\{-?\s*(?:[^}/\s][^}]*?[\s(|])?now[\s)|}-]").ok());
static LOOKED_UP_KIND: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"lookup\s+(?:\([^)]*\)|\S+)\s+\\?["`]([A-Za-z0-9]+)"#).ok());

#[derive(Default)]
pub struct Calls {
    /// The first call of `lookup`.
    pub lookup: Option<Origin>,
    /// The kinds that such calls spell out.
    pub kinds: Vec<String>,
    pub encrypts: bool,
    pub reads_clock: bool,
    /// Its values.yaml, if a template hashes something.
    pub defaults: Option<Node>,
}

impl Calls {
    /// A value can hold a template too.
    pub fn find(context: &Context<'_>, folder: &str, values: &str) -> Result<Self> {
        let mut calls = Self::default();
        let mut hashes = false;
        let mut defaults = None;
        for path in context.host.walk(folder)? {
            let is_packed = path.ends_with(".tgz");
            let is_values = files::name(&path) == "values.yaml";
            if !is_packed && !is_values && !path.split('/').any(|part| part == "templates") {
                continue;
            }
            let name = files::join(folder, &path);
            let mut bytes = context.host.read(&name)?;
            if is_packed {
                let packed = std::mem::take(&mut bytes);
                // helm judges the archive, and what was read before any error is still worth searching.
                let _ = flate2::read::GzDecoder::new(&packed[..]).take(MAX_UNPACKED_BYTES).read_to_end(&mut bytes);
            }
            calls.search(&bytes, |offset| match is_packed {
                true => Origin::named(&name),
                false => Origin::at_offset(&Arc::new(SourceFile::new(&name, text::from_bytes(&bytes))), offset),
            });
            hashes |= !is_values && ["bcrypt", "htpasswd", "sha256sum"].iter().any(|call| mentions(&bytes, call));
            if path == "values.yaml" {
                defaults = Some(bytes);
            }
        }
        calls.search(values.as_bytes(), |_| Origin::default());
        let read = |bytes: Vec<u8>| yaml::read(&SourceFile::decode("", &bytes).ok()?.into()).ok()?.pop();
        calls.defaults = defaults.filter(|_| hashes).and_then(read);
        calls.kinds.sort();
        calls.kinds.dedup();
        Ok(calls)
    }

    fn search(&mut self, bytes: &[u8], origin: impl FnOnce(usize) -> Origin) {
        self.encrypts |= mentions(bytes, "encryptAES");
        self.reads_clock |= mentions(bytes, "now") && NOW.as_ref().is_some_and(|call| call.is_match(bytes));
        if !mentions(bytes, "lookup") {
            return;
        }
        if self.lookup.is_none() {
            self.lookup = LOOKUP.as_ref().and_then(|call| call.find(bytes)).map(|call| origin(call.start()));
        }
        let calls = LOOKED_UP_KIND.iter().flat_map(|call| call.captures_iter(bytes));
        self.kinds.extend(calls.map(|call| text::from_bytes(&call[1]).into_owned()));
    }
}

fn mentions(bytes: &[u8], word: &str) -> bool {
    memchr::memmem::find(bytes, word.as_bytes()).is_some()
}
