//! Hides secrets on both sides of a diff, and still shows that one has changed.

use std::collections::HashSet;

use serde_json::Value;

use crate::engine::{CHECKSUM, Secrets};
use crate::k8s::ObjectId;

const SECRET: &str = "(secret)";
const OLD_SECRET: &str = "(old secret)";
const NEW_SECRET: &str = "(new secret)";

pub struct Mask {
    known: Box<dyn Fn(&str) -> String>,
    /// Set if the old side may hold secrets that are not among the known ones. These lines hold none.
    safe_lines: Option<HashSet<String>>,
}

impl Mask {
    pub fn new(secrets: &Secrets, safe_lines: Option<HashSet<String>>) -> Self {
        Self { known: Box::new(secrets.masker()), safe_lines }
    }

    pub fn text(&self, text: &str) -> String {
        (self.known)(text)
    }

    pub fn pair(&self, id: &ObjectId, before: Option<&mut Value>, after: Option<&mut Value>) {
        for (key, old, new) in children(before, after) {
            match &*key {
                "apiVersion" | "kind" => {}
                "data" | "stringData" if id.is_secret() => {
                    let is_malformed = [&old, &new].into_iter().flatten().any(|data| data.is_string());
                    let parts = if is_malformed { vec![(key, old, new)] } else { children(old, new) };
                    for (_, old, new) in parts {
                        hide(old, new, [SECRET, OLD_SECRET, NEW_SECRET]);
                    }
                }
                _ => self.field(&key, old, new),
            }
        }
    }

    fn field(&self, key: &str, mut old: Option<&mut Value>, mut new: Option<&mut Value>) {
        // With the offline key, anyone could test a guess at a password against it.
        if key == CHECKSUM {
            return hide(old, new, ["(checksum)", "(old checksum)", "(new checksum)"]);
        }
        let is_container = |side: &Option<&mut Value>| side.as_ref().is_some_and(|it| it.is_object() || it.is_array());
        match (is_container(&old), is_container(&new)) {
            (false, false) => return self.scalars(old, new),
            (true, false) => self.scalars(None, new.take()),
            (false, true) => self.scalars(old.take(), None),
            (true, true) => {}
        }
        for (key, old, new) in children(old.as_deref_mut(), new.as_deref_mut()) {
            self.field(&key, old, new);
        }
        for fields in [old, new].into_iter().flatten().filter_map(Value::as_object_mut) {
            *fields = std::mem::take(fields).into_iter().map(|(key, value)| (self.text(&key), value)).collect();
        }
    }

    fn scalars(&self, old: Option<&mut Value>, new: Option<&mut Value>) {
        let written = |side: &Option<&mut Value>| match side.as_deref() {
            Some(Value::String(text)) => text.clone(),
            Some(Value::Number(number)) => number.to_string(),
            _ => String::new(),
        };
        let old_text = written(&old);
        let new_text = written(&new);
        let mut old_shown = self.text(&old_text);
        let mut new_shown = self.text(&new_text);
        if old_text != new_text {
            let were: HashSet<_> = old_text.lines().collect();
            let are: HashSet<_> = new_text.lines().collect();
            // A password that was rotated is no longer known, but it stood where the new one stands.
            let brings_secret = are.difference(&were).any(|line| self.text(line) != *line);
            let is_suspect = |line: &str| {
                let is_unsafe = self.safe_lines.as_ref().is_some_and(|safe| !safe.contains(line));
                !are.contains(line) && (brings_secret || is_unsafe)
            };
            if old_text.lines().any(is_suspect) {
                let line = |line| if is_suspect(line) { OLD_SECRET.to_owned() } else { self.text(line) };
                old_shown = old_text.lines().map(line).collect::<Vec<_>>().join("\n");
                if old_text.ends_with('\n') {
                    old_shown.push('\n');
                }
            } else if old_shown == new_shown {
                old_shown = old_shown.replace(SECRET, OLD_SECRET);
            }
            if old.is_some() && new_shown == SECRET {
                NEW_SECRET.clone_into(&mut new_shown);
            }
        }
        for (side, text, shown) in [(old, old_text, old_shown), (new, new_text, new_shown)] {
            if let Some(value) = side
                && shown != text
            {
                *value = shown.into();
            }
        }
    }
}

fn hide(old: Option<&mut Value>, new: Option<&mut Value>, [same, before, after]: [&str; 3]) {
    let has_changed = old.is_some() && new.is_some() && old != new;
    for (side, changed) in [(old, before), (new, after)] {
        if let Some(value) = side {
            *value = if has_changed { changed } else { same }.into();
        }
    }
}

type Sides<'a> = (String, Option<&'a mut Value>, Option<&'a mut Value>);

/// The fields or items of both sides, matched by key, by `name`, or else by position.
fn children<'a>(old: Option<&'a mut Value>, new: Option<&'a mut Value>) -> Vec<Sides<'a>> {
    fn parts(side: Option<&mut Value>) -> indexmap::IndexMap<String, &mut Value> {
        match side {
            Some(Value::Object(fields)) => fields.iter_mut().map(|(key, value)| (key.clone(), value)).collect(),
            Some(Value::Array(items)) => {
                let mut by_key = indexmap::IndexMap::new();
                for (index, item) in items.iter_mut().enumerate() {
                    let name = item["name"].as_str().map(|name| format!("name={name}"));
                    let key = name.filter(|name| !by_key.contains_key(name)).unwrap_or_else(|| index.to_string());
                    by_key.insert(key, item);
                }
                by_key
            }
            _ => Default::default(),
        }
    }
    let mut new = parts(new);
    let mut sides = Vec::new();
    for (key, old) in parts(old) {
        let counterpart = new.swap_remove(&key);
        sides.push((key, Some(old), counterpart));
    }
    sides.extend(new.into_iter().map(|(key, new)| (key, None, Some(new))));
    sides
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn masked(known: &[&str], safe: Option<&[&str]>, mut sides: [Value; 2]) -> [Value; 2] {
        let [before, after] = &mut sides;
        let safe = safe.map(|lines| lines.iter().map(|line| line.to_string()).collect());
        let mask = Mask::new(&known.iter().map(|secret| secret.to_string()).collect(), safe);
        mask.pair(&ObjectId::new("", "ConfigMap", "shop", "web"), Some(before), Some(after));
        sides
    }

    #[test]
    fn a_rotated_password_is_hidden_though_only_the_new_one_is_known() {
        let side = |password: &str| json!({"data": {"ini": format!("host=db\npass={password}\n"), "env": [{"name": "P", "value": password}]}});
        let [before, after] = masked(&["tulip-2"], None, [side("rose-1"), side("tulip-2")]);
        assert_eq!(
            before["data"],
            json!({"ini": "host=db\n(old secret)\n", "env": [{"name": "P", "value": "(old secret)"}]})
        );
        assert_eq!(
            after["data"],
            json!({"ini": "host=db\npass=(secret)\n", "env": [{"name": "P", "value": "(new secret)"}]})
        );
    }

    #[test]
    fn other_old_values_show_unless_the_old_secrets_are_unknown() {
        let sides =
            || [json!({"data": {"a": "1", "gone": "x", "same": "s"}}), json!({"data": {"a": "2", "same": "s"}})];
        assert_eq!(masked(&["tulip-2"], None, sides()), sides());
        assert_eq!(
            masked(&[], Some(&[]), sides())[0]["data"],
            json!({"a": "(old secret)", "gone": "(old secret)", "same": "s"})
        );
        assert_eq!(
            masked(&[], Some(&["1"]), sides())[0]["data"],
            json!({"a": "1", "gone": "(old secret)", "same": "s"})
        );
    }
}
