//! The chart in helm's record: its files, and whether a chart from elsewhere is the same.

use std::collections::BTreeMap;

use serde_json::Value;

use super::record::{Chart, File, Record};
use crate::cli::output::to_yaml;
use crate::cli::releases::init::MAX_INLINE;
use crate::files::{self, Files};
use crate::wording::abridged;
use crate::yaml::{self, Diagnostic, Result, SourceFile};

/// The files for an inline source, or why the record will not do for that.
pub fn inline(record: &Record) -> Result<BTreeMap<String, String>, String> {
    let Chart { metadata, templates, files, values, schema, .. } = &record.chart;
    if has_subcharts(record) {
        return Err("lacks the chart's subcharts".to_owned());
    }
    let mut texts = BTreeMap::from([("Chart.yaml".to_owned(), to_yaml(&metadata.clone().into()))]);
    if !values.is_empty() {
        texts.insert("values.yaml".to_owned(), to_yaml(&values.clone().into()));
    }
    let schema = (!schema.is_empty()).then_some(("values.schema.json", schema));
    for (name, data) in templates.iter().chain(files).map(|file| (file.name.as_str(), &file.data)).chain(schema) {
        let text = String::from_utf8(data.clone()).map_err(|_| format!("has the file {name}, which is not text"))?;
        texts.insert(name.to_owned(), text);
    }
    if texts.values().map(String::len).sum::<usize>() > MAX_INLINE {
        return Err("has more files than the 1 MiB that fits into a release".to_owned());
    }
    Ok(texts)
}

/// helm drops a disabled dependency from the metadata, and a subchart need not be declared at all.
fn has_subcharts(Record { chart, manifest, hooks, .. }: &Record) -> bool {
    let is_declared = [chart.metadata.get("dependencies"), chart.lock.get("dependencies")]
        .into_iter()
        .any(|list| list.and_then(Value::as_array).is_some_and(|list| !list.is_empty()));
    let sources = manifest.lines().filter_map(|line| line.strip_prefix("# Source: "));
    let mut paths = sources.chain(hooks.iter().map(|hook| hook.path.as_str()));
    is_declared || paths.any(|path| path.split('/').nth(1) == Some("charts"))
}

/// Fails if the chart in `folder` has another name or version, and warns if its files differ.
pub fn compare(recorded: &Chart, files: &dyn Files, folder: &str) -> Result<Option<Diagnostic>> {
    let path = files::join(folder, "Chart.yaml");
    let documents = yaml::read(&SourceFile::decode(&path, &files.read(&path)?)?.into())?;
    let fields = ["name", "version"];
    let found = fields.map(|field| documents.iter().find_map(|it| it.get(field)).map(|it| it.to_string()));
    let [found, installed] =
        [found.map(Option::unwrap_or_default).join(" "), fields.map(|field| recorded.field(field)).join(" ")];
    if found != installed {
        return Err(Diagnostic::error(format!("the chart there is {found}, and helm has installed {installed}")));
    }
    let present = files.walk_chart(folder)?;
    let mut different = Vec::new();
    for File { name, data } in recorded.templates.iter().chain(&recorded.files) {
        if !present.contains(name) || without_mark(&files.read(&files::join(folder, name))?) != without_mark(data) {
            different.push(name);
        }
    }
    let is_new =
        |name: &&String| name.starts_with("templates/") && recorded.templates.iter().all(|it| it.name != **name);
    different.extend(present.iter().filter(is_new));
    let message = format!("the chart differs from the one that helm installed, in {}", abridged(&different, 5, ", "));
    Ok((!different.is_empty()).then(|| Diagnostic::warning(message).help("`trel diff` shows what that changes")))
}

/// helm drops a byte order mark as it loads a file.
fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fetch::Disk;

    /// Its template is `a\r\n`.
    fn record(patch: Value) -> Record {
        let templates = json!([{"name": "templates/a.yaml", "data": "YQ0K"}]);
        let mut record = json!({"chart": {"metadata": {"name": "db", "version": "1.0.0"}, "templates": templates}});
        json_patch::merge(&mut record, &patch);
        serde_json::from_value(record).unwrap()
    }

    #[test]
    fn only_a_whole_chart_of_text_is_taken_from_the_record() {
        let whole = inline(&record(json!({"chart": {"values": {"on": "no"}, "schema": "e30="}}))).unwrap();
        let texts = ["name: db\nversion: 1.0.0\n", "a\r\n", "{}", "\"on\": \"no\"\n"];
        assert_eq!(whole.values().collect::<Vec<_>>(), texts);
        for (patch, why) in [
            (json!({"chart": {"metadata": {"dependencies": [{"name": "a"}]}}}), "subcharts"),
            (json!({"chart": {"lock": {"dependencies": [{"name": "a"}]}}}), "subcharts"),
            (json!({"manifest": "---\n# Source: db/charts/a/templates/a.yaml\n"}), "subcharts"),
            (json!({"hooks": [{"path": "db/charts/a/templates/a.yaml"}]}), "subcharts"),
            (json!({"chart": {"files": [{"name": "logo.png", "data": "/w=="}]}}), "logo.png, which is not text"),
            (json!({"chart": {"files": [{"name": "big", "data": "YWFh".repeat(MAX_INLINE / 2)}]}}), "1 MiB"),
        ] {
            assert!(inline(&record(patch)).unwrap_err().contains(why), "{why}");
        }
    }

    #[test]
    fn another_version_is_refused_and_other_templates_are_named() {
        for (version, name, text, expected) in [
            ("1.0.0", "a", "\u{feff}a\r\n", ""),
            ("1.0.0", "a", "a\n", "in templates/a.yaml"),
            ("1.0.0", "b", "a\r\n", "in templates/a.yaml, templates/b.yaml"),
            ("1.0.1", "a", "a\r\n", "the chart there is db 1.0.1, and helm has installed db 1.0.0"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::create_dir(folder.path().join("templates")).unwrap();
            std::fs::write(folder.path().join("Chart.yaml"), format!("name: db\r\nversion: {version}\r\n")).unwrap();
            std::fs::write(folder.path().join(format!("templates/{name}.yaml")), text).unwrap();
            let said = compare(&record(json!({})).chart, &Disk, folder.path().to_str().unwrap()).unwrap_or_else(Some);
            let said = said.as_ref().map_or("", Diagnostic::message);
            assert!(said.ends_with(expected) && said.is_empty() == expected.is_empty(), "{said}");
        }
    }
}
