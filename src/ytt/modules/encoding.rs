//! `@ytt:base64`, `json`, `yaml`, `md5` and `sha256`.

use std::sync::Arc;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use starlark::values::{Value, ValueLike};

use crate::yaml::{self, Diagnostic, Json, Node, Origin, Result, SourceFile, text};
use crate::ytt::references::{refuse_token, refuse_tokens};
use crate::ytt::runtime::Eval;
use crate::ytt::values::{Args, Builtin, Fragment, Maps, expect, from_value, to_value};

const WIDEST_INDENT: usize = 8;

pub const BASE64: [Builtin; 2] = [
    Builtin("base64.encode", |eval, args| {
        let (engine, plain) = base64_call(&args)?;
        refuse_token(plain)?;
        Ok(eval.heap().alloc(engine.encode(text::to_bytes(plain))))
    }),
    Builtin("base64.decode", |eval, args| {
        let (engine, encoded) = base64_call(&args)?;
        let bytes = engine
            .decode(encoded.replace(['\r', '\n'], ""))
            .map_err(|_| Diagnostic::error("the text is not valid base64"))?;
        Ok(eval.heap().alloc(text::from_bytes(&bytes).as_ref()))
    }),
];

pub const JSON: [Builtin; 2] = [
    Builtin("json.encode", |eval, args| {
        let (value, indent) = value_and_indent(&args, &["indent", "escape_html"])?;
        let escape_html = args.option("escape_html")?.unwrap_or(true);
        Ok(eval.heap().alloc(Json { indent, escape_html, ..Json::GO }.write(&value)?))
    }),
    Builtin("json.decode", |eval, args| {
        let json =
            serde_json::from_str(args.one()?).map_err(|error| Diagnostic::error(format!("invalid JSON: {error}")))?;
        Ok(from_value(&as_go_reads_json(json)?, Maps::Dict, eval.heap()))
    }),
];

pub const YAML: [Builtin; 2] = [
    Builtin("yaml.encode", |eval, args| {
        let [value] = args.exactly()?;
        let documents = match value.downcast_ref() {
            Some(Fragment::Documents(all)) => {
                all.iter().map(|document| document.value.clone()).filter(|value| !value.is_blank()).collect()
            }
            _ => Vec::from_iter(Some(to_value(value, &Origin::default())?).filter(|value| !value.is_null())),
        };
        documents.iter().try_for_each(refuse_tokens)?;
        Ok(eval.heap().alloc(yaml::write_documents(&documents)))
    }),
    Builtin("yaml.decode", |eval, args| {
        // The text may be a secret, and its lines are not in any file of the user's.
        let source = Arc::new(SourceFile::new("its argument", args.one::<&str>()?).with_secret(true));
        let node = yaml::read_one(&source).map_err(|error| Diagnostic::error(error.to_string()))?;
        Ok(from_value(&node, Maps::Dict, eval.heap()))
    }),
];

fn base64_call<'v>(args: &Args<'v>) -> Result<(GeneralPurpose, &'v str)> {
    let [text] = args.with_keywords(&["url", "raw"])?;
    let alphabet = if args.flag("url")? { &base64::alphabet::URL_SAFE } else { &base64::alphabet::STANDARD };
    let is_padded = !args.flag("raw")?;
    let config = GeneralPurposeConfig::new()
        .with_encode_padding(is_padded)
        .with_decode_padding_mode(if is_padded {
            DecodePaddingMode::RequireCanonical
        } else {
            DecodePaddingMode::RequireNone
        })
        .with_decode_allow_trailing_bits(true);
    Ok((GeneralPurpose::new(alphabet, config), expect(text)?))
}

pub fn value_and_indent(args: &Args<'_>, keywords: &[&str]) -> Result<(yaml::Value, usize)> {
    let [value] = args.with_keywords(keywords)?;
    match args.option("indent")?.unwrap_or_default() {
        indent @ ..=WIDEST_INDENT => {
            let value = to_value(value, &Origin::default())?;
            refuse_tokens(&value).map(|()| (value, indent))
        }
        _ => Err(Diagnostic::error(format!("indent= must be from 0 to {WIDEST_INDENT}"))),
    }
}

/// Every number becomes a float, and keys are sorted.
fn as_go_reads_json(json: serde_json::Value) -> Result<yaml::Value> {
    let node = |json| as_go_reads_json(json).map(Node::from);
    Ok(match json {
        serde_json::Value::Number(number) => {
            number.as_f64().ok_or_else(|| Diagnostic::error("invalid JSON: a number is too large"))?.into()
        }
        serde_json::Value::Array(items) => items.into_iter().map(node).collect::<Result<Vec<_>>>()?.into(),
        serde_json::Value::Object(mut entries) => {
            entries.sort_keys();
            let entries = entries.into_iter().map(|(key, json)| Ok((yaml::Value::from(key), node(json)?)));
            entries.collect::<Result<yaml::Map>>()?.into()
        }
        scalar => Node::from_json(&scalar, &Origin::default()).value,
    })
}

pub fn sum<'v, D: sha2::Digest>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    refuse_token(args.one()?)?;
    Ok(eval.heap().alloc(hex::encode(D::digest(text::to_bytes(args.one()?)))))
}
