//! `@ytt:toml`. The `toml` crate reads. It cannot write ytt's layout, with indented tables, so that is done here.

use super::encoding::value_and_indent;
use crate::yaml::{Diagnostic, Json, Map, Node, Result, Value};
use crate::ytt::values::{Builtin, Maps, from_value};

const DEFAULT_INDENT: usize = 2;

pub const FUNCTIONS: [Builtin; 2] = [
    Builtin("toml.encode", |eval, args| {
        let (value, indent) = value_and_indent(&args, &["indent"])?;
        let table =
            value.as_map().ok_or_else(|| Diagnostic::error(format!("expected a map, found {}", value.type_name())))?;
        let mut writer = Writer { out: String::new(), indent: if indent == 0 { DEFAULT_INDENT } else { indent } };
        writer.table(table, &[])?;
        Ok(eval.heap().alloc(writer.out))
    }),
    Builtin("toml.decode", |eval, args| {
        let table = args.one::<&str>()?.parse::<toml::Table>();
        let table = table.map_err(|error| Diagnostic::error(format!("invalid TOML: {}", error.message())))?;
        Ok(from_value(&from_toml(table.into()), Maps::Dict, eval.heap()))
    }),
];

fn from_toml(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(value) => value.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(|item| from_toml(item).into()).collect::<Vec<Node>>().into(),
        toml::Value::Table(table) => {
            let mut entries: Vec<_> = table.into_iter().collect();
            entries.sort_by(|(a, _), (b, _)| a.cmp(b));
            entries
                .into_iter()
                .map(|(key, value)| (Value::from(key), Node::from(from_toml(value))))
                .collect::<Map>()
                .into()
        }
    }
}

struct Writer {
    out: String,
    indent: usize,
}

impl Writer {
    fn line(&mut self, depth: usize, text: &str) {
        self.out.push_str(&format!("{}{text}\n", " ".repeat(depth * self.indent)));
    }

    fn table(&mut self, table: &Map, path: &[String]) -> Result<()> {
        for (key, value) in ordered(table)? {
            if !is_table(value) {
                self.line(path.len(), &format!("{key} = {}", inline(value)?));
                continue;
            }
            let inner = [path, &[key]].concat();
            let (open, close) = if value.as_map().is_some() { ("[", "]") } else { ("[[", "]]") };
            for table in value.as_map().into_iter().chain(value.items().iter().filter_map(|item| item.as_map())) {
                if !self.out.is_empty() && (path.is_empty() || value.as_seq().is_some()) {
                    self.out.push('\n');
                }
                self.line(path.len(), &format!("{open}{}{close}", inner.join(".")));
                self.table(table, &inner)?;
            }
        }
        Ok(())
    }
}

/// A map, or an array of nothing but maps.
fn is_table(value: &Value) -> bool {
    value.as_map().is_some() || (!value.items().is_empty() && value.items().iter().all(|item| item.as_map().is_some()))
}

/// Plain values before tables, each sorted, with their keys quoted where needed. TOML has no null.
fn ordered(table: &Map) -> Result<Vec<(String, &Value)>> {
    let mut entries: Vec<_> =
        table.iter().filter(|(_, node)| !node.is_null()).map(|(key, node)| (key.to_string(), &node.value)).collect();
    entries.sort_by(|(a, a_value), (b, b_value)| (is_table(a_value), a).cmp(&(is_table(b_value), b)));
    let is_bare =
        |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    entries
        .into_iter()
        .map(|(key, value)| Ok((if is_bare(&key) { key } else { inline(&key.into())? }, value)))
        .collect()
}

fn inline(value: &Value) -> Result<String> {
    Ok(match value {
        Value::Null => return Err(Diagnostic::error("an array in TOML cannot hold null")),
        Value::Float(number) if number.fract() == 0.0 => format!("{number}.0"),
        Value::Float(number) => number.to_string().to_lowercase(),
        Value::Seq(items) => {
            format!("[{}]", items.iter().map(|item| inline(item)).collect::<Result<Vec<_>>>()?.join(", "))
        }
        Value::Map(table) => {
            let entries = ordered(table)?.into_iter().map(|(key, value)| Ok(format!("{key} = {}", inline(value)?)));
            format!("{{{}}}", entries.collect::<Result<Vec<_>>>()?.join(", "))
        }
        scalar => Json::default().write(scalar)?,
    })
}
