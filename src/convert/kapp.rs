//! kapp-controller's App.

use serde_json::{Value, json};

use super::Tree;
use super::names::deployer;
use super::remainder::Remainder;
use crate::files;
use crate::yaml::{Diagnostic, Result};

pub fn app(spec: &mut Remainder, _: &dyn Tree) -> Result<Value> {
    let fetches = spec.items("fetch");
    let name = |index| if fetches.len() == 1 { "app".to_owned() } else { format!("app-{index}") };
    let mut sources: Vec<_> =
        fetches.iter().enumerate().filter_map(|(index, step)| source(spec, step, name(index))).collect();
    if sources.is_empty() {
        return Err(Diagnostic::error("it has no fetch step that trel can take over")
            .help("trel fetches from git, HTTP and Helm repositories, OCI artifacts, ConfigMaps and Secrets"));
    }
    if sources.len() > 1 {
        let advice = "move overlays that reach across sources to spec.overlays";
        spec.caution("its fetch steps were templated together; each source is rendered by itself", advice);
    }
    let mut release = json!({
        "serviceAccountName": spec.take("serviceAccountName"),
        "targetNamespace": spec.take("defaultNamespace"),
        "interval": spec.take_duration("syncPeriod"),
        "sources": [],
        "valuesFrom": [],
        "overlays": [],
        "deletionPolicy": spec.take_if("noopDelete", true).then_some("Orphan"),
        "suspend": spec.take_if("paused", true).then_some(true),
    });
    let mut has_rendered = false;
    for step in spec.items("template") {
        let ytt = format!("{step}.ytt");
        let helm = format!("{step}.helmTemplate");
        if !spec.peek(&helm).is_null() {
            set_path(&mut sources[0], spec.take_text(&format!("{helm}.path")));
            sources[0]["releaseName"] = spec.take(&format!("{helm}.name"));
            set_namespace(&mut release, spec.take(&format!("{helm}.namespace")));
            values(spec, &helm, &mut release);
            has_rendered = true;
        } else if !spec.peek(&ytt).is_null() {
            ytt_step(spec, &ytt, &mut sources[0], &mut release, has_rendered);
            has_rendered = true;
        } else if !spec.peek(&format!("{step}.kbld")).is_null() {
            spec.take(&step);
            spec.caution(
                "its kbld step is not carried over, so images keep their tags",
                "pin them with a kustomize overlay's `images`",
            );
        } else if spec.peek(&format!("{step}.cue")).is_object() {
            spec.take(&step);
            spec.caution(
                "its cue step is not carried over",
                "commit or push what it exports, and make that the source",
            );
        } else if let Some(secret) = spec.take_text(&format!("{step}.sops.age.privateKeysSecretRef.name")) {
            spec.take(&format!("{step}.sops.paths"));
            release["decryption"] = json!({"secretName": secret});
        } else if !spec.take(&format!("{step}.sops")).is_null() {
            spec.caution("its sops step is not carried over", "set `decryption` to a Secret with the keys");
        }
    }
    if let Some(namespace) = spec.take_text("deploy[0].kapp.intoNs") {
        push(&mut release["overlays"], json!({"kustomize": {"namespace": namespace}}));
        set_namespace(&mut release, namespace.into());
    }
    cluster(spec, &mut release);
    release["sources"] = sources.into();
    Ok(release)
}

/// kapp-controller ignores `cluster` for an App that has a ServiceAccount.
fn cluster(spec: &mut Remainder, release: &mut Value) {
    let name = spec.take_text("cluster.kubeconfigSecretRef.name");
    let key = spec.take_text("cluster.kubeconfigSecretRef.key").filter(|key| !key.is_empty());
    let namespace = spec.take_text("cluster.namespace").filter(|name| !name.is_empty());
    if name.is_none() || release["serviceAccountName"].as_str().is_some_and(|account| !account.is_empty()) {
        return;
    }
    release["cluster"] = json!({"secretName": name, "key": key});
    release["serviceAccountName"] = deployer(&spec.name).into();
    if release["targetNamespace"].is_null() {
        if namespace.is_none() {
            let difference = "objects without a namespace went to that of the kubeconfig's context";
            spec.caution(difference, "set targetNamespace to it");
        }
        release["targetNamespace"] = namespace.into();
    }
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().into_iter().for_each(|items| items.push(item.clone()));
}

fn set_namespace(release: &mut Value, namespace: Value) {
    if !namespace.is_null() {
        release["targetNamespace"] = namespace;
    }
}

/// Goes further down from the path that the source has.
fn set_path(source: &mut Value, below: Option<String>) {
    let path = files::join(source["path"].as_str().unwrap_or("."), below.as_deref().unwrap_or("."));
    source["path"] = json!(Some(path).filter(|path| path != "."));
}

fn source(spec: &mut Remainder, step: &str, name: String) -> Option<Value> {
    let written = spec.peek(step);
    let kind = ["git", "http", "helmChart", "inline"].into_iter().find(|kind| !written[kind].is_null())?;
    let mut take = |field: &str| spec.take(&format!("{step}.{kind}.{field}"));
    let mut source = json!({"name": name});
    match kind {
        "git" => {
            source["git"] = json!({"url": take("url"), "secretName": take("secretRef.name")});
            let (field, value) = match take("ref") {
                Value::String(reference) => git_reference(&reference),
                _ => ("semver", take("refSelection.semver.constraints")),
            };
            source["git"][field] = value;
        }
        "http" => {
            source["http"] = json!({"url": take("url"), "sha256": take("sha256"), "secretName": take("secretRef.name")})
        }
        "helmChart" => {
            let (repository, secret) = (take("repository.url"), take("repository.secretRef.name"));
            source["chart"] = json!({"repository": repository, "name": take("name"), "version": take("version"), "secretName": secret});
        }
        _ => {
            // Anything but a map is left behind, and so reported.
            if written[kind]["paths"].is_object() {
                source["inline"] = take("paths");
            }
            for (from, to) in [("configMapRef", "configMap"), ("secretRef", "secret")] {
                source[to] = json!({"name": take(&format!("pathsFrom[0].{from}.name"))});
            }
        }
    }
    set_path(&mut source, take("subPath").as_str().map(str::to_owned));
    if kind == "git" {
        ref_selection(spec, &format!("{step}.git.refSelection"), &mut source["git"]);
    }
    Some(source)
}

/// kapp-controller gives a ref to `git checkout`, in a clone whose remote is `origin`.
fn git_reference(reference: &str) -> (&'static str, Value) {
    let is_commit = matches!(reference.len(), 40 | 64) && reference.bytes().all(|digit| digit.is_ascii_hexdigit());
    let branch =
        ["origin/", "remotes/origin/", "refs/remotes/origin/"].iter().find_map(|it| reference.strip_prefix(it));
    match branch {
        _ if is_commit => ("commit", reference.to_lowercase().into()),
        Some("HEAD") => ("branch", Value::Null),
        Some(branch) => ("branch", branch.into()),
        None => ("ref", reference.into()),
    }
}

/// An empty map is a setting here, which a `Remainder` would not report.
fn ref_selection(spec: &mut Remainder, path: &str, git: &mut Value) {
    let written = spec.peek(path);
    if git.get("semver").is_none() {
        // Beside a ref, it does not count.
        spec.take(path);
        return;
    }
    if written["semver"].is_object() && git["semver"].as_str().is_none_or(str::is_empty) {
        git["semver"] = "*".into();
    }
    if !spec.take(&format!("{path}.semver.prereleases")).is_null() {
        let advice = "a range takes pre-releases only if it names one, as in >=1.0.0-0";
        spec.caution(&format!("spec.{path}.semver.prereleases is not carried over"), advice);
    }
}

/// The first templating step renders the source. A later one is an overlay.
fn ytt_step(spec: &mut Remainder, step: &str, source: &mut Value, release: &mut Value, has_rendered: bool) {
    let paths = spec.peek(&format!("{step}.paths"));
    match paths.as_array().map_or(&[][..], Vec::as_slice) {
        [only] if !has_rendered || only == "-" => {
            spec.take(&format!("{step}.paths"));
            set_path(source, only.as_str().filter(|_| !has_rendered).map(str::to_owned));
        }
        _ => spec.give_up(&format!("{step}.paths"), "a source renders one folder; name further files in spec.overlays"),
    }
    if let Value::Object(inline) = spec.take(&format!("{step}.inline.paths")) {
        for (name, text) in inline {
            if has_rendered {
                push(&mut release["overlays"], json!({"ytt": text}));
            } else {
                let path = files::join(source["path"].as_str().unwrap_or("."), &name);
                source["inline"][path] = text;
            }
        }
    }
    if !has_rendered {
        source["renderer"] = "Ytt".into();
    }
    values(spec, step, release);
}

fn values(spec: &mut Remainder, step: &str, release: &mut Value) {
    for entry in spec.items(&format!("{step}.valuesFrom")) {
        for (from, to) in [("configMapRef", "configMap"), ("secretRef", "secret")] {
            if let Some(name) = spec.take_text(&format!("{entry}.{from}.name")) {
                let advice = "set `key`, with an entry for each, if it has others";
                spec.caution(&format!("every key of {name} was read as values; the release reads values.yaml"), advice);
                push(&mut release["valuesFrom"], json!({to: {"name": name}}));
            }
        }
    }
}
