//! The pages that list what the code defines. `TREL_BLESS=1` writes docs/reference.md from the types.
#![cfg(feature = "cli")]

use std::collections::{BTreeSet, HashMap};
use std::process::Command;
use std::{env, fs};

use regex::Regex;
use serde::Deserialize;
use serde_yaml::Value;

const INTRODUCTION: &str = "# Resource reference

Both kinds are namespaced, in `trel.dev/v1alpha1`. This page is generated from the types, and `kubectl explain` prints
the same descriptions. `[]` stands for each item of a list.
";

/// A structure with more fields than this is listed once, and named wherever it comes again.
const MOST_REPEATED: usize = 1;

#[derive(Default)]
struct Page {
    text: String,
    /// Where each structure was listed.
    listed: HashMap<Value, String>,
}

fn type_of(schema: &Value) -> String {
    let choices: Vec<_> = schema["enum"].as_sequence().into_iter().flatten().filter_map(Value::as_str).collect();
    match schema["type"].as_str() {
        _ if !choices.is_empty() => format!("`{}`", choices.join("`, `")),
        Some("array") => format!("list of {}", type_of(&schema["items"])),
        Some("object") if schema["additionalProperties"].is_mapping() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        Some(name) => name.to_owned(),
        None if schema["x-kubernetes-int-or-string"] == true => "integer or string".to_owned(),
        None => "any".to_owned(),
    }
}

impl Page {
    fn list_fields(&mut self, kind: &str, parent: &str, schema: &Value) {
        for (name, field) in schema["properties"].as_mapping().into_iter().flatten() {
            let path = format!("{parent}.{}", name.as_str().unwrap());
            let is_required = schema["required"].as_sequence().is_some_and(|required| required.contains(name));
            let (inner, inner_path) =
                if field["items"].is_null() { (field, path.clone()) } else { (&field["items"], format!("{path}[]")) };
            let description = field["description"].as_str().unwrap_or_else(|| panic!("{path} has no description"));
            let earlier = self.listed.get(&inner["properties"]).cloned();
            self.text += &format!(
                "| `{path}` | {}{} | {}{} |\n",
                type_of(field),
                if is_required { ", required" } else { "" },
                description.replace('|', r"\|").replace('<', r"\<"),
                earlier.as_ref().map(|place| format!(" Its fields are those of {place}.")).unwrap_or_default(),
            );
            if earlier.is_none() {
                self.remember(kind, &inner_path, inner);
                self.list_fields(kind, &inner_path, inner);
            }
        }
    }

    fn remember(&mut self, kind: &str, path: &str, schema: &Value) {
        if schema["properties"].as_mapping().is_some_and(|fields| fields.len() > MOST_REPEATED) {
            self.listed.insert(schema["properties"].clone(), format!("a {kind}'s `{path}`"));
        }
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn the_reference_is_what_the_types_say() {
    let definitions = Command::new(env!("CARGO_BIN_EXE_trel")).arg("crds").output().unwrap().stdout;
    let mut page = Page { text: INTRODUCTION.to_owned(), ..Page::default() };
    for (document, noun) in serde_yaml::Deserializer::from_slice(&definitions).zip(["release", "set"]) {
        let spec = &Value::deserialize(document).unwrap()["spec"];
        let schema = &spec["versions"][0]["schema"]["openAPIV3Schema"];
        let [kind, short_name, description] =
            [&spec["names"]["kind"], &spec["names"]["shortNames"][0], &schema["description"]]
                .map(|it| it.as_str().unwrap());
        page.text += &format!("\n## {kind}\n\n{description} Its short name is `{short_name}`.\n");
        for part in ["spec", "status"] {
            page.text += &format!("\n### A {noun}'s {part}\n\n| Field | Type | Meaning |\n|---|---|---|\n");
            page.remember(noun, part, &schema["properties"][part]);
            page.list_fields(noun, part, &schema["properties"][part]);
        }
    }
    if env::var_os("TREL_BLESS").is_some() {
        fs::write("docs/reference.md", &page.text).unwrap();
    }
    assert!(read("docs/reference.md") == page.text, "docs/reference.md is stale: run `make crds`");
}

#[test]
fn troubleshooting_explains_every_reason_and_no_other() {
    let source = read("src/api/reason.rs");
    let variants = source.split_once("pub enum Reason {").unwrap().1.split_once('}').unwrap().0;
    assert_eq!(captures(r"(?m)^\| `(\w+)` \|", &read("docs/troubleshooting.md")), captures(r"(?m)^ +(\w+),", variants));
}

#[test]
fn the_page_on_installing_lists_every_value_of_the_chart() {
    let table = read("docs/install.md")
        .lines()
        .filter_map(|line| line.split(" | ").next()?.strip_prefix("| "))
        .collect::<String>();
    assert_eq!(captures(r"`(\w+)[\w.]*`", &table), captures(r"(?m)^(\w+):", &read("charts/trel/values.yaml")));
}

#[test]
fn every_link_between_pages_leads_to_a_file_and_a_heading() {
    let anchor = |heading: String| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    let docs = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let docs = docs.filter(|path| path.ends_with(".md"));
    for page in docs.chain(["./README.md", "./ARCHITECTURE.md", "./CONTRIBUTING.md"].map(String::from)) {
        let folder = page.rsplit_once('/').unwrap().0;
        let prose: String = read(&page).split("```").step_by(2).collect();
        for link in captures(r"\]\(([^):\s]+)\)", &prose) {
            let (file, heading) = link.split_once('#').unwrap_or((&link, ""));
            let file = if file.is_empty() { page.clone() } else { format!("{folder}/{file}") };
            let has_heading = || captures(r"(?m)^#+ (.*)", &read(&file)).into_iter().any(|it| anchor(it) == heading);
            if !fs::exists(&file).unwrap() || !(heading.is_empty() || has_heading()) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
