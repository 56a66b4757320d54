//! `@ytt:url`. A parsed URL keeps its text as Go does, where the `url` crate would normalise it.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use starlark::values::{Heap, Value};

use super::getter;
use crate::yaml::{self, Diagnostic, Map, Node, Origin, Result, text};
use crate::ytt::runtime::Eval;
use crate::ytt::values::{Args, Builtin, Maps, Record, RecordKind, from_value, to_value};

const QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const SEGMENT: &AsciiSet = &QUERY.remove(b'$').remove(b'&').remove(b'+').remove(b'=').remove(b':').remove(b'@');
const USER: &AsciiSet = &SEGMENT.add(b':').add(b'@').remove(b',').remove(b';');
/// What cannot stand in a path or a fragment as it is.
const UNSAFE: &AsciiSet = &percent_encoding::CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

pub const FUNCTIONS: [Builtin; 7] = [
    Builtin("url.parse", parse),
    Builtin("url.path_segment_encode", |eval, args| Ok(eval.heap().alloc(encode(args.one()?, SEGMENT)))),
    Builtin("url.path_segment_decode", |eval, args| Ok(eval.heap().alloc(decode(args.one()?)?))),
    Builtin("url.query_param_value_encode", |eval, args| Ok(eval.heap().alloc(encode_query(args.one()?)))),
    Builtin("url.query_param_value_decode", |eval, args| Ok(eval.heap().alloc(decode_query(args.one()?)?))),
    Builtin("url.query_params_encode", encode_parameters),
    Builtin("url.query_params_decode", decode_parameters),
];

fn parse<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    Ok(Url::parse(args.one()?)?.as_value(eval.heap()))
}

fn encode(plain: &str, escaped: &'static AsciiSet) -> String {
    percent_encode(&text::to_bytes(plain), escaped).to_string()
}

fn decode(encoded: &str) -> Result<String> {
    let is_escape =
        |after: &str| after.get(..2).is_some_and(|digits| digits.chars().all(|digit| digit.is_ascii_hexdigit()));
    if !encoded.split('%').skip(1).all(is_escape) {
        return Err(Diagnostic::error("a `%` must be followed by two hexadecimal digits"));
    }
    Ok(text::from_bytes(&percent_decode_str(encoded).collect::<Vec<_>>()).into_owned())
}

fn encode_query(plain: &str) -> String {
    encode(plain, QUERY).replace("%20", "+")
}

fn decode_query(encoded: &str) -> Result<String> {
    decode(&encoded.replace('+', " "))
}

fn encode_parameters<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let parameters = to_value(args.exactly::<1>()?[0], &Origin::default())?;
    let unfit = || Diagnostic::error("expected a dict from strings to lists of strings");
    let mut pairs = Vec::new();
    for (name, values) in parameters.as_map().ok_or_else(unfit)? {
        for value in values.as_seq().ok_or_else(unfit)? {
            pairs.push(name.as_str().zip(value.as_str()).ok_or_else(unfit)?);
        }
    }
    pairs.sort_by_key(|(name, _)| *name);
    let pairs: Vec<_> =
        pairs.iter().map(|(name, value)| format!("{}={}", encode_query(name), encode_query(value))).collect();
    Ok(eval.heap().alloc(pairs.join("&")))
}

fn decode_parameters<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let mut by_name: BTreeMap<String, Vec<Node>> = BTreeMap::new();
    for pair in args.one::<&str>()?.split(['&', ';']).filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        by_name.entry(decode_query(name)?).or_default().push(yaml::Value::from(decode_query(value)?).into());
    }
    let map: Map =
        by_name.into_iter().map(|(name, values)| (yaml::Value::from(name), yaml::Value::from(values).into())).collect();
    Ok(from_value(&map.into(), Maps::Dict, eval.heap()))
}

#[derive(Clone, Default)]
struct Url {
    /// Up to the user or the host: the scheme and `//`, where there are any.
    start: String,
    user: Option<(String, Option<String>)>,
    host: String,
    rest: String,
}

impl Url {
    fn parse(text: &str) -> Result<Self> {
        let is_scheme = |scheme: &str| {
            scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let mut url = Self::default();
        let mut rest = text;
        if let Some((scheme, after)) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) {
            url.start = scheme.to_lowercase() + ":";
            rest = after;
        }
        if let Some(after) = rest.strip_prefix("//") {
            url.start.push_str("//");
            let authority;
            (authority, rest) = after.split_at(after.find(['/', '?', '#']).unwrap_or(after.len()));
            url.read_authority(authority)?;
        } else if url.start.is_empty() && rest.split(['/', '?', '#']).next().is_some_and(|first| first.contains(':')) {
            return Err(Diagnostic::error("a URL without a scheme cannot have a `:` in its first segment"));
        }
        let (path, query) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
        let (query, fragment) = query.split_at(query.find('#').unwrap_or(query.len()));
        decode(path).and(decode(fragment))?;
        url.rest = [&encode(path, UNSAFE), query, &encode(fragment, UNSAFE)].concat();
        Ok(url)
    }

    fn read_authority(&mut self, authority: &str) -> Result<()> {
        self.host = authority.to_owned();
        if let Some((user, host)) = authority.rsplit_once('@') {
            let (name, password) = user.split_once(':').map_or((user, None), |(name, password)| (name, Some(password)));
            self.user = Some((decode(name)?, password.map(decode).transpose()?));
            self.host = host.to_owned();
        }
        if self.host.contains([' ', '\\', '^', '`', '{', '|', '}'])
            || !self.host_and_port().1.chars().all(|digit| digit.is_ascii_digit())
        {
            return Err(Diagnostic::error("the URL's host or port is not valid"));
        }
        Ok(())
    }

    fn host_and_port(&self) -> (&str, &str) {
        let (host, port) =
            self.host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((&self.host, ""));
        (host.trim_start_matches('[').trim_end_matches(']'), port)
    }

    fn user_text(&self) -> Option<String> {
        let (name, password) = self.user.as_ref()?;
        Some(std::iter::once(name).chain(password).map(|part| encode(part, USER)).collect::<Vec<_>>().join(":"))
    }

    fn text(&self) -> String {
        let user = self.user_text().map(|user| user + "@").unwrap_or_default();
        format!("{}{user}{}{}", self.start, self.host, self.rest)
    }

    fn as_value<'v>(&self, heap: Heap<'v>) -> Value<'v> {
        let user = self.user.as_ref().map_or_else(Value::new_none, |(name, password)| {
            let password = password.as_deref().map_or_else(Value::new_none, |password| heap.alloc(password));
            let text = getter(heap, "string", heap.alloc(self.user_text().unwrap_or_default()));
            Record::alloc(
                heap,
                RecordKind::Object("@ytt:url.user"),
                [("name", heap.alloc(name.as_str())), ("password", password), text],
            )
        });
        let anonymous = heap.alloc(Self { user: None, ..self.clone() }.text());
        let fields = [
            ("user", user),
            ("without_user", Builtin("url.without_user", parse).bound(heap, &[anonymous])),
            getter(heap, "string", heap.alloc(self.text())),
            getter(heap, "hostname", heap.alloc(self.host_and_port().0)),
        ];
        Record::alloc(heap, RecordKind::Object("@ytt:url.value"), fields)
    }
}
