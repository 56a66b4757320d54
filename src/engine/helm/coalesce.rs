//! Works out the values that helm gives a chart and each of its subcharts, which is what their schemas are about.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::outline::{Outline, Requirement, VALUES_FILE};
use crate::files;
use crate::range::is_in_range;
use crate::yaml::{self, Diagnostic, Json, Result, SourceFile};

pub type Table = Map<String, Value>;

const GLOBAL: &str = "global";

/// A chart that takes part, and what it sees as `.Values`.
pub struct Scope<'a> {
    pub chart: &'a Outline,
    /// The keys that lead to its values from the top chart's.
    pub path: Vec<String>,
    pub values: Table,
}

/// The top chart and every subchart that is enabled. `given` are the user's values.
pub fn scopes<'a>(chart: &'a Outline, given: &Table) -> Result<Vec<Scope<'a>>> {
    let mut top = Member::of(chart)?;
    top.enable(given, "");
    top.import();
    let mut values = given.clone();
    top.coalesce(&mut values, Nulls::Delete);
    let mut scopes = Vec::new();
    top.collect(Vec::new(), values, &mut scopes);
    Ok(scopes)
}

/// Lays the documents of a values file over a table, as `--values` does.
pub fn merge_file(table: &mut Table, name: &str, bytes: &[u8]) -> Result<()> {
    // What a parser says of the text can quote it.
    let unreadable = || Diagnostic::error(format!("{name} cannot be read as a map"));
    let file = SourceFile::decode(name, bytes).map_err(|_| unreadable())?;
    for document in yaml::read(&Arc::new(file)).map_err(|_| unreadable())?.iter().filter(|it| !it.is_null()) {
        let json = Json::default().write(document).map_err(|_| unreadable())?;
        overwrite(table, serde_json::from_str(&json).map_err(|_| unreadable())?);
    }
    Ok(())
}

fn overwrite(base: &mut Table, over: Table) {
    for (key, value) in over {
        match (base.entry(key).or_insert(Value::Null), value) {
            (Value::Object(base), Value::Object(over)) => overwrite(base, over),
            (base, value) => *base = value,
        }
    }
}

/// What a null does to the default beneath it.
#[derive(Clone, Copy, PartialEq)]
enum Nulls {
    Delete,
    /// It stays, to delete a subchart's default later.
    Keep,
}

/// A chart under the name that its parent gives it.
#[derive(Clone)]
struct Member<'a> {
    chart: &'a Outline,
    name: &'a str,
    defaults: Table,
    requirements: Vec<&'a Requirement>,
    subcharts: Vec<Member<'a>>,
}

fn key_of(requirement: &Requirement) -> &str {
    if requirement.alias.is_empty() { &requirement.name } else { &requirement.alias }
}

impl<'a> Member<'a> {
    fn of(chart: &'a Outline) -> Result<Self> {
        let mut defaults = Table::new();
        if let Some(bytes) = &chart.values {
            merge_file(&mut defaults, &files::join(&chart.folder, VALUES_FILE), bytes)?;
        }
        let subcharts = chart.subcharts.iter().map(Self::of).collect::<Result<_>>()?;
        Ok(Self { chart, name: &chart.name, defaults, requirements: chart.requirements.iter().collect(), subcharts })
    }

    fn fulfils(&self, requirement: &Requirement) -> bool {
        self.name == requirement.name && is_in_range(&self.chart.version, &requirement.version)
    }

    /// Gives the subcharts their aliases, and drops those that are disabled. `prefix` leads to this chart's values.
    fn enable(&mut self, given: &Table, prefix: &str) {
        if self.requirements.is_empty() {
            return;
        }
        let mut aliased = Vec::new();
        for requirement in self.requirements.iter().copied() {
            let found = self.subcharts.iter().find(|subchart| subchart.fulfils(requirement));
            aliased.extend(found.map(|subchart| Member { name: key_of(requirement), ..subchart.clone() }));
        }
        self.subcharts.retain(|subchart| !self.requirements.iter().any(|it| subchart.fulfils(it)));
        self.subcharts.extend(aliased);

        let mut values = given.clone();
        self.coalesce(&mut values, Nulls::Delete);
        let disabled = self.requirements.iter().copied().filter(|it| !is_enabled(it, &values, prefix));
        let disabled: Vec<_> = disabled.map(key_of).collect();
        self.requirements.retain(|requirement| !disabled.contains(&key_of(requirement)));
        self.subcharts.retain(|subchart| !disabled.contains(&subchart.name));
        for subchart in &mut self.subcharts {
            subchart.enable(&values, &format!("{prefix}{}.", subchart.name));
        }
    }

    /// Adds the subcharts' defaults to its own, and beneath those what `import-values` names.
    fn import(&mut self) {
        self.subcharts.iter_mut().for_each(Self::import);
        if self.requirements.is_empty() {
            return;
        }
        let mut defaults = Table::new();
        self.coalesce(&mut defaults, Nulls::Keep);
        let mut imported = Table::new();
        for requirement in &self.requirements {
            for (child, parent) in &requirement.imports {
                let Some(Value::Object(found)) = at(&defaults, &format!("{}.{child}", key_of(requirement))) else {
                    continue;
                };
                let keys = parent.rsplit('.').filter(|_| parent != ".");
                let nested = keys.fold(found.clone(), |inner, key| Table::from_iter([(key.into(), inner.into())]));
                fill(&mut imported, &nested, Nulls::Keep);
            }
        }
        fill(&mut defaults, &imported, Nulls::Keep);
        self.defaults = defaults;
    }

    /// Puts the defaults of this chart and of its subcharts beneath the values.
    fn coalesce(&self, values: &mut Table, nulls: Nulls) {
        for (key, default) in &self.defaults {
            let is_subchart = self.subcharts.iter().any(|subchart| subchart.name == key);
            match (values.get_mut(key), default) {
                (Some(Value::Null), _) if nulls == Nulls::Delete => _ = values.shift_remove(key),
                (Some(Value::Object(given)), Value::Object(default)) if is_subchart || nulls == Nulls::Keep => {
                    fill(given, default, Nulls::Keep);
                }
                (Some(Value::Object(given)), Value::Object(default)) => fill(given, &without_nulls(default), nulls),
                (Some(_), _) => {}
                (None, Value::Null) if nulls == Nulls::Delete => {}
                (None, Value::Object(default)) if nulls == Nulls::Delete => {
                    values.insert(key.clone(), without_nulls(default).into());
                }
                (None, default) => _ = values.insert(key.clone(), default.clone()),
            }
        }
        let globals = values.get(GLOBAL).cloned().unwrap_or_else(|| Table::new().into());
        for subchart in &self.subcharts {
            // helm itself refuses anything else.
            if let Value::Object(own) = values.entry(subchart.name).or_insert_with(|| Table::new().into()) {
                inherit(own, &globals);
                subchart.coalesce(own, nulls);
            }
        }
    }

    fn collect(&self, path: Vec<String>, values: Table, scopes: &mut Vec<Scope<'a>>) {
        scopes.push(Scope { chart: self.chart, path: path.clone(), values: values.clone() });
        for subchart in &self.subcharts {
            if let Some(Value::Object(own)) = values.get(subchart.name) {
                subchart.collect([&path[..], &[subchart.name.to_owned()]].concat(), own.clone(), scopes);
            }
        }
    }
}

/// The first condition that leads to a boolean decides. Without one, any tag that is true beats those that are false.
fn is_enabled(requirement: &Requirement, values: &Table, prefix: &str) -> bool {
    let mut conditions = requirement.condition.trim().split(',').filter(|path| !path.is_empty());
    let by_condition = conditions.find_map(|path| at(values, &format!("{prefix}{path}"))?.as_bool());
    let by_tags = requirement.tags.iter().filter_map(|tag| values.get("tags")?.get(tag)?.as_bool()).max();
    by_condition.or(by_tags).unwrap_or(true)
}

fn at<'a>(table: &'a Table, path: &str) -> Option<&'a Value> {
    let mut keys = path.split('.');
    let first = table.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get(key))
}

/// Gives a subchart its parent's globals, which win over its own.
fn inherit(values: &mut Table, globals: &Value) {
    let Value::Object(globals) = globals else { return };
    let Value::Object(own) = values.entry(GLOBAL).or_insert_with(|| Table::new().into()) else { return };
    for (key, global) in globals {
        let mut global = global.clone();
        match (&mut global, own.get(key)) {
            (Value::Object(global), Some(Value::Object(beneath))) => fill(global, beneath, Nulls::Keep),
            (Value::Object(_), Some(_)) | (_, Some(Value::Object(_))) => continue,
            _ => {}
        }
        own.insert(key.clone(), global);
    }
}

/// Adds what the table lacks, at any depth.
fn fill(table: &mut Table, defaults: &Table, nulls: Nulls) {
    for (key, default) in defaults {
        match (table.get_mut(key), default) {
            (Some(Value::Null), _) if nulls == Nulls::Delete => _ = table.shift_remove(key),
            (Some(Value::Object(inner)), Value::Object(default)) => fill(inner, default, nulls),
            (Some(_), _) => {}
            (None, _) => _ = table.insert(key.clone(), default.clone()),
        }
    }
}

fn without_nulls(table: &Table) -> Table {
    let clean = |value: &Value| value.as_object().map_or_else(|| value.clone(), |inner| without_nulls(inner).into());
    table.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), clean(value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(text: &str) -> Table {
        let mut table = Table::new();
        merge_file(&mut table, "values", text.as_bytes()).unwrap();
        table
    }

    /// A chart whose subchart `db` has the alias `main`.
    fn shop() -> Outline {
        let outline = |name: &str, values: &str| Outline {
            name: name.into(),
            version: "1.0.0".into(),
            values: Some(values.as_bytes().into()),
            ..Outline::default()
        };
        let requirement = Requirement {
            name: "db".into(),
            version: "^1".into(),
            alias: "main".into(),
            condition: "absent,main.enabled".into(),
            tags: vec!["storage".into(), "all".into()],
            imports: vec![("net".into(), "from.db".into())],
            ..Requirement::default()
        };
        let db = outline("db", "{size: 1, user: db, net: {port: 5}, global: {zone: db, tier: db}}");
        let shop = outline("shop", "{image: {tag: a, pull: null}, unset: null, main: {size: 2}, global: {zone: shop}}");
        Outline { requirements: vec![requirement], subcharts: vec![db], ..shop }
    }

    #[test]
    fn each_chart_sees_what_helm_gives_it() {
        for (given, scope, path, expected) in [
            ("{}", 0, "image", "v: {tag: a}"),
            ("{}", 0, "unset", "{}"),
            ("image: {tag: null, own: null}", 0, "image", "v: {own: null}"),
            ("image: null", 0, "image", "{}"),
            ("{}", 0, "from.db.port", "v: 5"),
            ("{}", 1, "size", "v: 2"),
            ("main: {size: 3}", 1, "size", "v: 3"),
            ("main: {user: null}", 1, "user", "{}"),
            ("main: {global: {zone: own}}", 1, "global", "v: {zone: shop, tier: db}"),
        ] {
            let chart = shop();
            let scopes = scopes(&chart, &table(given)).unwrap();
            assert_eq!(at(&scopes[scope].values, path), table(expected).get("v"), "{given} {path}");
        }
    }

    #[test]
    fn a_condition_beats_tags_and_a_true_tag_beats_a_false_one() {
        for (given, is_enabled) in [
            ("{}", true),
            ("main: {enabled: false}", false),
            ("main: {enabled: 'false'}", true),
            ("tags: {storage: false}", false),
            ("tags: {storage: false, all: true}", true),
            ("{tags: {storage: false}, main: {enabled: true}}", true),
        ] {
            assert_eq!(scopes(&shop(), &table(given)).unwrap().len() == 2, is_enabled, "{given}");
        }
    }
}
