//! `ignoreDifferences`, as `drift.ignore`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::convert::Remainder;
use crate::yaml::{Path, Segment};

/// One step of a jq expression. Only those that a [`Path`] has are known.
static STEP: LazyLock<Regex> = LazyLock::new(|| {
    let steps = [
        r"\.(?<key>[A-Za-z_]\w*)",
        r#"(?:\."(?<quoted>[^"\\]*)"|\.?\[\s*"(?<bracketed>[^"\\]*)"\s*\])"#,
        r"\.?\[(?<index>\d*)\]",
        r#"select\(\s*\.(?<field>[A-Za-z_]\w*)\s*==\s*(?:"(?<text>[^"\\\]]*)"|(?<bare>\d+|true|false))\s*\)"#,
        r"[|?]",
    ];
    Regex::new(&format!(r"^\s*(?:{})\s*", steps.join("|"))).expect("it is valid")
});

/// Comes before the sync options are taken.
pub fn convert(spec: &mut Remainder, release: &mut Value) {
    let mut rules = Vec::new();
    for entry in spec.items("ignoreDifferences") {
        let Some(target) = target(&spec.peek(&entry)) else {
            spec.give_up(&entry, "a target in `drift.ignore` has no wildcards: write a rule for each kind");
            continue;
        };
        let mut paths = Vec::new();
        for (field, parse) in [("jsonPointers", pointer as fn(&str) -> _), ("jqPathExpressions", jq)] {
            for item in spec.items(&format!("{entry}.{field}")) {
                match spec.peek(&item).as_str().and_then(parse) {
                    Some(path) => {
                        paths.push(path.to_string());
                        spec.take(&item);
                    }
                    None => {
                        spec.give_up(&item, "name the fields in `drift.ignore`, as in spec.containers[name=web].image")
                    }
                }
            }
        }
        let advice = "fields that are not rendered are left to others anyway; name the rest in `drift.ignore`";
        spec.give_up(&format!("{entry}.managedFieldsManagers"), advice);
        for field in ["group", "kind", "namespace", "name"] {
            spec.take(&format!("{entry}.{field}"));
        }
        if !paths.is_empty() {
            rules.push(json!({"target": target, "paths": paths}));
        }
    }
    let options = spec.peek("syncPolicy.syncOptions");
    let are_respected = options.as_array().is_some_and(|all| all.contains(&"RespectIgnoreDifferences=true".into()));
    if !rules.is_empty() && !are_respected {
        spec.caution(
            "a sync wrote the fields of spec.ignoreDifferences; the release sets them only in a new object",
            "take a field out of `drift.ignore` if changes to it in the source must reach the cluster",
        );
    }
    release["drift"]["ignore"] = rules.into();
}

/// Without a group, it is the core group.
fn target(entry: &Value) -> Option<Value> {
    let mut target = json!({});
    for field in ["group", "kind", "namespace", "name"] {
        match entry[field].as_str().unwrap_or_default() {
            "*" => {}
            "" if field != "group" => {}
            pattern if pattern.contains(['*', '?', '[', '{']) => return None,
            text => target[field] = text.into(),
        }
    }
    Some(target)
}

fn pointer(text: &str) -> Option<Path> {
    let segment = |part: &str| match part.parse() {
        Ok(index) => Segment::Index(index),
        Err(_) => Segment::Key(part.replace("~1", "/").replace("~0", "~")),
    };
    Some(Path(text.strip_prefix('/')?.split('/').map(segment).collect()))
}

fn jq(mut text: &str) -> Option<Path> {
    let mut segments = Vec::new();
    while !text.is_empty() {
        let step = STEP.captures(text)?;
        let part = |name| step.name(name).map(|found| found.as_str().to_owned());
        if let Some(key) = part("key").or(part("quoted")).or(part("bracketed")) {
            segments.push(Segment::Key(key));
        } else if let Some(index) = part("index") {
            segments.push(if index.is_empty() { Segment::Each } else { Segment::Index(index.parse().ok()?) });
        } else if let Some(key) = part("field") {
            segments.pop().filter(|last| *last == Segment::Each)?;
            segments.push(Segment::Where { key, value: part("text").or(part("bare"))? });
        }
        text = &text[step[0].len()..];
    }
    (!segments.is_empty()).then_some(Path(segments))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jq_expression_becomes_a_path_only_if_it_means_the_same() {
        for (expression, path) in [
            (".spec.a[]", Some("spec.a[]")),
            (".webhooks[]?.clientConfig.caBundle", Some("webhooks[].clientConfig.caBundle")),
            (r#".spec.containers[] | select(.name == "x") | .image"#, Some("spec.containers[name=x].image")),
            (".spec.ports[]|select(.port==80).nodePort", Some("spec.ports[port=80].nodePort")),
            (r#".data."a.b""#, Some(r#"data["a.b"]"#)),
            (r#".data["a"].b[2]"#, Some("data.a.b[2]")),
            (r#".spec | select(.type == "x") | .a"#, None),
            (r#".a[] | select(.name != "x")"#, None),
            (".a, .b", None),
            ("..|.a", None),
            (".", None),
        ] {
            assert_eq!(jq(expression).map(|path| path.to_string()).as_deref(), path, "{expression}");
        }
    }
}
