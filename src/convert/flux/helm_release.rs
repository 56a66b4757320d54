//! Flux's HelmRelease.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{common, source};
use crate::convert::Tree;
use crate::convert::remainder::Remainder;
use crate::files;
use crate::yaml::{Diagnostic, Path, Result, Segment};

const MAX_RELEASE_NAME: usize = 53;

/// How helm keeps its records, retries and cleans up. trel does those in its own way, to the same end.
const HOUSEKEEPING: [&str; 17] = [
    "maxHistory",
    "persistentClient",
    "storageNamespace",
    "install.disableWait",
    "install.remediation",
    "install.replace",
    "install.serverSideApply",
    "install.strategy",
    "upgrade.cleanupOnFail",
    "upgrade.serverSideApply",
    "upgrade.strategy",
    "rollback.cleanupOnFail",
    "rollback.serverSideApply",
    "rollback.timeout",
    "uninstall.deletionPropagation",
    "uninstall.keepHistory",
    "uninstall.timeout",
];

pub fn helm_release(spec: &mut Remainder, tree: &dyn Tree) -> Result<Value> {
    let Chart { mut source, mut values_from } = chart(spec, tree)?;
    source["releaseName"] = json!(release_name(spec));
    source["crds"] = json!(crds(spec));
    let mut overlays = Vec::new();
    for renderer in spec.items("postRenderers") {
        let patches = common::patches(spec, &format!("{renderer}.kustomize."));
        let images = spec.take(&format!("{renderer}.kustomize.images"));
        overlays.extend(common::kustomize_overlay(json!({"patches": patches, "images": images})));
    }

    let mut release = common::release(spec, source, overlays);
    warn_of_contested_paths(spec);
    values_from.extend(spec.items("valuesFrom").iter().map(|entry| values_reference(spec, entry)));
    release["valuesFrom"] = values_from.into();
    release["values"] = spec.take("values");
    let mode = match spec.take_text("driftDetection.mode").as_deref() {
        Some("enabled") => None,
        Some("warn") => Some("Report"),
        _ => Some("Disabled"),
    };
    let ignore: Vec<_> = spec.items("driftDetection.ignore").iter().filter_map(|rule| ignore(spec, rule)).collect();
    release["drift"] = json!({"mode": mode, "ignore": ignore});
    release["onFailure"] = json!(rolls_back(spec).then_some("Rollback"));
    release["health"]["wait"] = json!(spec.take_if("upgrade.disableWait", true).then_some(false));
    let timeouts = ["upgrade.timeout", "install.timeout"].map(|path| spec.take_duration(path));
    if let Some(timeout) = timeouts.into_iter().flatten().next() {
        release["health"]["timeout"] = timeout.into();
    }
    // Its own namespace is there already.
    let is_elsewhere = release["targetNamespace"].as_str().is_some_and(|it| Some(it) != spec.namespace.as_deref());
    release["createNamespace"] = json!((spec.take_if("install.createNamespace", true) && is_elsewhere).then_some(true));
    for path in HOUSEKEEPING {
        spec.take(path);
    }
    spec.give_up("test", "run the chart's tests with `trel test --hooks`");
    Ok(release)
}

struct Chart {
    source: Value,
    /// The values files that come with it.
    values_from: Vec<Value>,
}

fn chart(spec: &mut Remainder, tree: &dyn Tree) -> Result<Chart> {
    if spec.peek("chartRef").is_null() {
        return described_chart(spec, "chart.spec.", tree);
    }
    let named = source::named(spec, "chartRef")?;
    let Some(document) = (named.kind == "HelmChart").then(|| tree.find(&named)).flatten() else {
        let mut source = source::of_path(spec, "chartRef", "", tree)?;
        source["renderer"] = "Helm".into();
        return Ok(Chart { source, values_from: Vec::new() });
    };
    spec.take("chartRef");
    let mut object = Remainder::of(&document);
    let chart = described_chart(&mut object, "", tree)?;
    spec.absorb(object);
    Ok(chart)
}

/// The fields of a HelmChart, which a HelmRelease has at `prefix`.
fn described_chart(spec: &mut Remainder, prefix: &str, tree: &dyn Tree) -> Result<Chart> {
    let at = |field: &str| format!("{prefix}{field}");
    let name = spec.take_text(&at("chart")).ok_or_else(|| Diagnostic::error("it names no chart"))?;
    let version = spec.take_text(&at("version"));
    let follows_commits = spec.take(&at("reconcileStrategy")) == "Revision";
    let interval = spec.take_duration(&at("interval"));
    let mut source;
    // Where the source's root is, for the paths of values files.
    let mut root = ".".to_owned();
    if spec.peek(&at("sourceRef.kind")) == "HelmRepository" {
        source = source::of_repository(spec, prefix, &name, version, tree)?;
        if let Some(interval) = interval {
            source["interval"] = interval.into();
        }
    } else {
        source = source::of_path(spec, &at("sourceRef"), &name, tree)?;
        source["renderer"] = "Helm".into();
        let depth = source::inside(&name).split('/').filter(|part| *part != ".").count();
        root = files::join(source["path"].as_str().unwrap_or("."), &"../".repeat(depth));
        if !follows_commits {
            let advice = "trel applies each change of the chart's files";
            spec.caution("Flux took a change of its chart only with a new version in Chart.yaml", advice);
        }
    }

    let mut paths: Vec<_> = spec.take_text(&at("valuesFile")).into_iter().collect();
    paths.extend(spec.items(&at("valuesFiles")).iter().filter_map(|item| spec.take_text(item)));
    let mut paths: Vec<_> = paths.iter().map(|path| files::join(&root, &source::inside(path))).collect();
    let defaults = files::join(source["path"].as_str().unwrap_or("."), "values.yaml");
    if paths.first() == Some(&defaults) {
        paths.remove(0);
    } else if !paths.is_empty() && !paths.contains(&defaults) {
        // The files take the place of the chart's own values.
        source["inline"] = json!({defaults: "{}\n"});
    }
    let optional = spec.take_if(&at("ignoreMissingValuesFiles"), true).then_some(true);
    let file = |path| json!({"file": {"source": source::NAME, "path": path}, "optional": optional});
    Ok(Chart { source, values_from: paths.into_iter().map(file).collect() })
}

/// Helm's name for it is in most objects' names and selectors, so it must stay. `None` if it is the release's own.
fn release_name(spec: &mut Remainder) -> Option<String> {
    let target = spec.peek("targetNamespace");
    let prefixed = target.as_str().filter(|target| !target.is_empty()).map(|target| format!("{target}-{}", spec.name));
    let name = spec.take_text("releaseName").or(prefixed).unwrap_or_else(|| spec.name.clone());
    if name.len() <= MAX_RELEASE_NAME {
        return (name != spec.name).then_some(name);
    }
    let digest = hex::encode(&Sha256::digest(&name)[..6]);
    let start: String = name.chars().take(MAX_RELEASE_NAME - digest.len() - 1).collect();
    Some(format!("{start}-{digest}"))
}

/// Unless it is told otherwise, Flux creates definitions at the install and never changes them.
fn crds(spec: &mut Remainder) -> Option<&'static str> {
    let [install, upgrade] = ["install.crds", "upgrade.crds"].map(|path| spec.take_text(path));
    let skips = spec.take_if("install.skipCRDs", true) || install.as_deref() == Some("Skip");
    match upgrade.as_deref() {
        Some("CreateReplace") => None,
        None | Some("Skip") if skips => Some("Skip"),
        _ => Some("Create"),
    }
}

fn rolls_back(spec: &mut Remainder) -> bool {
    let remediation = spec.peek("upgrade.remediation");
    if remediation["strategy"] == "uninstall" {
        spec.give_up("upgrade.remediation", "trel never uninstalls a release that fails");
        return false;
    }
    spec.take("upgrade.remediation");
    let remediates =
        remediation["retries"].as_i64().is_some_and(|it| it != 0) || remediation["remediateLastFailure"] == true;
    remediates && spec.peek("upgrade.strategy.name") != "RetryOnFailure"
}

/// Flux means a `targetPath` to win, as `helmSet` does. But it merges later entries over it, and `values` too unless the
/// path leads into a map that no earlier entry has.
fn warn_of_contested_paths(spec: &mut Remainder) {
    let (entries, values) = (spec.peek("valuesFrom"), spec.peek("values"));
    let entries = entries.as_array().map_or(&[][..], Vec::as_slice);
    let path_of = |entry: &Value| entry["targetPath"].as_str().filter(|path| !path.is_empty()).map(str::to_owned);
    for (index, entry) in entries.iter().enumerate() {
        let Some(path) = path_of(entry) else { continue };
        let keys: Vec<_> = path.split(['.', '[']).collect();
        let is_inline = keys.iter().try_fold(&values, |map, key| map.get(key)).is_some();
        let may_share_map = |other: &Value| path_of(other).is_none_or(|it| it.split('.').next() == Some(keys[0]));
        let loses_to_inline = is_inline && (keys.len() == 1 || entries[..index].iter().any(may_share_map));
        if loses_to_inline || entries[index + 1..].iter().any(|later| path_of(later).is_none()) {
            let difference =
                format!("the targetPath {path} wins over all other values, and in Flux some may win over it");
            spec.caution(&difference, "compare with `flux debug helmrelease --show-values`");
        }
    }
}

fn values_reference(spec: &mut Remainder, entry: &str) -> Value {
    let mut take = |field| Some(spec.take(&format!("{entry}.{field}"))).filter(|it| *it != false && *it != "");
    let holder = if take("kind").is_some_and(|kind| kind == "Secret") { "secret" } else { "configMap" };
    let path = take("targetPath");
    json!({
        holder: {"name": take("name"), "key": take("valuesKey")},
        "literal": take("literal").filter(|_| path.is_some()),
        "helmSet": path,
        "optional": take("optional"),
    })
}

/// A rule is carried over whole or not at all: half of a target would ignore too much.
fn ignore(spec: &mut Remainder, rule: &str) -> Option<Value> {
    let written = spec.peek(rule);
    let mut target = written["target"].as_object().cloned().unwrap_or_default();
    target.shift_remove("version");
    let is_literal = |value: &Value| value.as_str().is_some_and(|text| !text.contains(['*', '(', '[', '|', '+', '?']));
    let is_plain = target
        .iter()
        .all(|(key, value)| ["group", "kind", "name", "namespace"].contains(&key.as_str()) && is_literal(value));
    let path = |pointer: &Value| {
        let parts = pointer.as_str()?.strip_prefix('/')?.split('/').map(|part| match part.parse() {
            Ok(index) => Segment::Index(index),
            Err(_) => Segment::Key(part.replace("~1", "/").replace("~0", "~")),
        });
        Some(Path(parts.collect()).to_string())
    };
    let paths: Vec<_> = written["paths"].as_array().filter(|_| is_plain)?.iter().map(path).collect::<Option<_>>()?;
    spec.take(rule);
    Some(json!({"target": target, "paths": paths}))
}
