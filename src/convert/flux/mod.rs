//! Flux's Kustomization and HelmRelease, and the sources that they name.

mod verify;

use serde_json::{Value, json};

use super::Tree;
use super::remainder::Remainder;
use crate::files;
use crate::k8s::split_api_version;
use crate::yaml::{Diagnostic, Json, Node, Origin, Path, Result, Segment};

pub fn kustomization(spec: &mut Remainder, documents: &dyn Tree) -> Result<Value> {
    let mut source = source(spec, "sourceRef", documents)?;
    let path =
        spec.take_text("path").map(|path| files::join(".", path.trim_start_matches('/'))).filter(|path| path != ".");
    let components = spec.take("components");
    let component = |own: &Value| {
        files::join("app", &files::join(path.as_deref().unwrap_or("."), own.as_str().unwrap_or_default()))
    };
    let overlay = json!({
        "components": components.as_array().map(|all| all.iter().map(component).collect::<Vec<_>>()),
        "namespace": spec.peek("targetNamespace"),
        "namePrefix": spec.take("namePrefix"),
        "nameSuffix": spec.take("nameSuffix"),
        "patches": spec.take("patches"),
        "images": spec.take("images"),
    });
    source["path"] = json!(path);

    let mut release = common(spec, source, vec![overlay]);
    // Flux neither prunes nor deletes unless it is told to, and trel does both.
    let prunes = spec.take("prune") == true;
    let policy = spec.take_text("deletionPolicy").filter(|policy| policy != "MirrorPrune");
    release["prune"] = json!({"enabled": (!prunes).then_some(false)});
    release["deletionPolicy"] = json!(policy.map_or(!prunes, |policy| policy == "Orphan").then_some("Orphan"));
    let checks = spec.take("healthChecks");
    release["health"]["wait"] = json!((spec.take("wait") != true && checks.is_null()).then_some(false));
    if spec.take_if("decryption.provider", "sops") {
        release["decryption"] = json!({"secretName": spec.take("decryption.secretRef.name")});
    }
    spec.take("retryInterval");
    spec.give_up("postBuild", "trel substitutes no text: pass these as values, and read them in a ytt overlay");
    spec.give_up("force", "annotate the objects that may be recreated with trel.dev/recreate: allow");
    Ok(release)
}

pub fn helm_release(spec: &mut Remainder, documents: &dyn Tree) -> Result<Value> {
    let mut source =
        if spec.peek("chartRef").is_null() { chart(spec, documents)? } else { source(spec, "chartRef", documents)? };
    // Helm's name for it is in most objects' names and selectors, so it must stay.
    let prefixed = spec.peek("targetNamespace").as_str().map(|target| format!("{target}-{}", spec.name));
    source["releaseName"] = json!(spec.take_text("releaseName").or(prefixed));
    let overlays = spec.items("postRenderers").into_iter().map(|renderer| {
        json!({"patches": spec.take(&format!("{renderer}.kustomize.patches")), "images": spec.take(&format!("{renderer}.kustomize.images"))})
    });
    let overlays = overlays.collect();

    let mut release = common(spec, source, overlays);
    release["valuesFrom"] = spec.items("valuesFrom").iter().map(|entry| values_from(spec, entry)).collect();
    // In Flux a value with a targetPath wins over `values`, where there is often a placeholder for it.
    let mut values = Node::from_json(&spec.take("values"), &Origin::default());
    let paths = release["valuesFrom"].as_array().into_iter().flatten().filter_map(|from| from["toPath"].as_str());
    for Path(mut parent) in paths.filter_map(|path| path.parse().ok()) {
        if let Some(Segment::Key(key)) = parent.pop() {
            Path(parent).for_each_mut(&mut values, &mut |holder| drop(holder.remove(&key)));
        }
    }
    release["values"] = Json::default().write(&values)?.parse().unwrap_or_default();
    let mode = match spec.take_text("driftDetection.mode").as_deref() {
        Some("enabled") => None,
        Some("warn") => Some("Report"),
        _ => Some("Disabled"),
    };
    let ignore: Vec<_> = spec.items("driftDetection.ignore").iter().filter_map(|rule| ignore(spec, rule)).collect();
    release["drift"] = json!({"mode": mode, "ignore": ignore});
    let remediates = spec.peek("upgrade.remediation.retries").as_i64().is_some_and(|retries| retries != 0)
        || spec.peek("upgrade.remediation.remediateLastFailure") == true;
    if remediates && spec.peek("upgrade.remediation.strategy") != "uninstall" {
        spec.take("upgrade.remediation");
        release["onFailure"] = "Rollback".into();
    }
    release["health"]["wait"] = json!(spec.take_if("upgrade.disableWait", true).then_some(false));
    // trel retries an install by itself, and always creates and updates definitions.
    for path in ["install.remediation", "install.disableWait", "install.crds", "upgrade.crds", "storageNamespace"] {
        if spec.peek(path) != "Skip" {
            spec.take(path);
        }
    }
    spec.give_up("install.createNamespace", "create the namespace, or add it as an inline source");
    spec.give_up("test", "trel drops a chart's tests");
    Ok(release)
}

/// The fields that both kinds have. `overlays` are the fields of kustomizations.
fn common(spec: &mut Remainder, mut source: Value, mut overlays: Vec<Value>) -> Value {
    let labels = Some(spec.take("commonMetadata.labels")).filter(|labels| !labels.is_null());
    overlays.push(json!({"labels": [{"pairs": labels}]}));
    let mut overlays: Vec<_> = overlays.into_iter().map(super::remainder::without_blanks).collect();
    overlays.retain(|fields| fields.as_object().is_some_and(|fields| !fields.is_empty()));
    // As in Flux, a patch may match nothing.
    let mut overlays: Vec<_> =
        overlays.into_iter().map(|fields| json!({"kustomize": fields, "optional": true})).collect();
    // A kustomization's annotations would reach pod templates too, and restart them.
    if let Value::Object(annotations) = spec.take("commonMetadata.annotations") {
        let script = format!(
            "load(\"@trel:k8s\", \"k8s\")\ndef transform(objects, values):\n    return [k8s.merge(one, {}) for one in objects]\n",
            json!({"metadata": {"annotations": annotations}}),
        );
        overlays.push(json!({"starlark": script}));
    }

    let account = spec.take_text("serviceAccountName");
    if account.is_none() {
        let advice = "`trel rbac` prints that ServiceAccount with the rights it needs";
        spec.caution(
            &format!("Flux applied it with its own rights; the release acts as {}-deployer", spec.name),
            advice,
        );
    }
    let dependencies = spec.items("dependsOn").into_iter().map(|entry| {
        json!({"name": spec.take(&format!("{entry}.name")), "namespace": spec.take(&format!("{entry}.namespace"))})
    });
    let dependencies: Vec<_> = dependencies.collect();
    // Flux's own interval is for drift, which trel finds by watching. The source's is for fetching.
    let own_interval = spec.take_duration("interval");
    let interval =
        source.as_object_mut().and_then(|source| source.shift_remove("interval")).filter(|own| !own.is_null());
    let rules: Vec<_> = spec.items("healthCheckExprs").iter().filter_map(|entry| health_rule(spec, entry)).collect();
    spec.give_up("kubeConfig", "trel applies only to the cluster that it runs in");
    json!({
        "serviceAccountName": account.unwrap_or_else(|| format!("{}-deployer", spec.name)),
        "targetNamespace": spec.take("targetNamespace"),
        "interval": interval.unwrap_or(json!(own_interval)),
        "sources": [source],
        "overlays": overlays,
        "dependsOn": dependencies,
        "health": {"timeout": spec.take_duration("timeout"), "rules": rules},
        "suspend": spec.take_if("suspend", true).then_some(true),
    })
}

/// Flux, too, matches by the group and ignores the version.
fn health_rule(spec: &mut Remainder, entry: &str) -> Option<Value> {
    if spec.peek(&format!("{entry}.kind")).as_str().is_none_or(str::is_empty) {
        spec.give_up(entry, "a rule judges one kind: add one to health.rules for each kind of the group");
        return None;
    }
    let mut take = |field: &str| spec.take_text(&format!("{entry}.{field}")).filter(|text| !text.is_empty());
    let api_version = take("apiVersion").unwrap_or_default();
    let (group, _) = split_api_version(&api_version);
    Some(json!({
        "group": (!group.is_empty()).then_some(group),
        "kind": take("kind"),
        "cel": {"current": take("current"), "inProgress": take("inProgress"), "failed": take("failed")},
    }))
}

/// The source object that `reference` names, if it is in the input, with its kind and the reference itself.
fn referent(spec: &mut Remainder, reference: &str, documents: &dyn Tree) -> Result<(Value, Option<Remainder>)> {
    let named = spec.take(reference);
    let (Some(kind), Some(name)) = (named["kind"].as_str(), named["name"].as_str()) else {
        return Err(Diagnostic::error(format!("spec.{reference} needs a kind and a name")));
    };
    let namespace = named["namespace"].as_str().or(spec.namespace.as_deref());
    let id = crate::k8s::ObjectId::new("source.toolkit.fluxcd.io", kind, namespace.unwrap_or_default(), name);
    let found = documents.find(&id).as_ref().map(Remainder::of);
    Ok((json!({"kind": kind, "name": name, "namespace": named["namespace"]}), found))
}

/// The Secret's name, with a warning if the release cannot read it where it is.
fn credentials(spec: &mut Remainder, object: &mut Remainder) -> Option<String> {
    let name = object.take_text("secretRef.name")?;
    warn_if_elsewhere(spec, object, &name);
    Some(name)
}

fn warn_if_elsewhere(spec: &mut Remainder, object: &Remainder, name: &str) {
    if object.namespace.is_some() && object.namespace != spec.namespace {
        spec.caution(&format!("the Secret {name} is in its source's namespace"), "copy it to the release's");
    }
}

fn source(spec: &mut Remainder, reference: &str, documents: &dyn Tree) -> Result<Value> {
    let (named, object) = referent(spec, reference, documents)?;
    // Only Flux has a cloud's credentials, or checks notation's signatures.
    let is_plain = |object: &Remainder| {
        object.peek("provider").as_str().is_none_or(|provider| matches!(provider, "generic" | "github"))
            && verify::is_portable(object)
            && ["include", "ignore", "layerSelector", "ref.name"].iter().all(|path| object.peek(path).is_null())
    };
    let (field, choices): (_, &[&str]) = match named["kind"].as_str() {
        Some("GitRepository") => ("git", &["commit", "semver", "tag", "branch"]),
        Some("OCIRepository") => ("oci", &["digest", "semver", "tag"]),
        _ => ("", &[]),
    };
    let Some(mut object) = object.filter(|object| !field.is_empty() && is_plain(object)) else {
        return Ok(json!({"name": "app", "flux": named}));
    };
    let mut remote = json!({"url": object.take("url")});
    // Of several, Flux takes the first in this order.
    let given: Vec<_> =
        choices.iter().filter_map(|choice| Some((*choice, object.take_text(&format!("ref.{choice}"))?))).collect();
    match given.into_iter().next() {
        Some((choice, value)) => remote[choice] = value.into(),
        None if field == "git" => remote["branch"] = "master".into(),
        None => {}
    }
    remote["secretName"] = json!(credentials(spec, &mut object));
    remote["submodules"] = json!((object.take("recurseSubmodules") == true).then_some(true));
    remote["plainHttp"] = json!(object.take_if("insecure", true).then_some(true));
    let verify = if field == "git" { verify::of_git(&mut object) } else { verify::of_artifact(&mut object, "verify") };
    if let Some(name) = verify["secretName"].as_str() {
        warn_if_elsewhere(spec, &object, name);
    }
    let source = json!({"name": "app", field: remote, "verify": verify, "interval": object.take_duration("interval")});
    ["provider", "timeout"].iter().for_each(|path| drop(object.take(path)));
    spec.absorb(object);
    Ok(source)
}

fn chart(spec: &mut Remainder, documents: &dyn Tree) -> Result<Value> {
    let (name, version) =
        (spec.take_text("chart.spec.chart").unwrap_or_default(), spec.take_text("chart.spec.version"));
    spec.take("chart.spec.reconcileStrategy");
    let interval = spec.take_duration("chart.spec.interval");
    if spec.peek("chart.spec.sourceRef.kind") != "HelmRepository" {
        let mut source = source(spec, "chart.spec.sourceRef", documents)?;
        source["path"] = files::join(".", name.trim_start_matches('/')).into();
        return Ok(source);
    }
    let (named, repository) = referent(spec, "chart.spec.sourceRef", documents)?;
    let mut repository = repository.ok_or_else(|| {
        Diagnostic::error(format!(
            "its HelmRepository {} is not in the input",
            named["name"].as_str().unwrap_or_default()
        ))
        .help("name the file that holds it too")
    })?;
    let chart = json!({
        "repository": repository.take("url"),
        "name": name,
        "version": version.filter(|version| version != "*"),
        "secretName": credentials(spec, &mut repository),
        "plainHttp": repository.take_if("insecure", true).then_some(true),
    });
    let interval = repository.take_duration("interval").filter(|_| interval.is_none()).or(interval);
    repository.take_if("provider", "generic");
    ["type", "timeout"].iter().for_each(|path| drop(repository.take(path)));
    let verify = verify::of_artifact(spec, "chart.spec.verify");
    if let Some(name) = verify["secretName"].as_str() {
        warn_if_elsewhere(spec, &repository, name);
    }
    spec.absorb(repository);
    Ok(json!({"name": "app", "chart": chart, "verify": verify, "interval": interval}))
}

fn values_from(spec: &mut Remainder, entry: &str) -> Value {
    let mut take = |field| spec.take(&format!("{entry}.{field}"));
    let holder = if take("kind") == "Secret" { "secret" } else { "configMap" };
    let path = take("targetPath").as_str().map(from_helm_path);
    let converted = json!({holder: {"name": take("name"), "key": take("valuesKey")}, "toPath": path});
    spec.give_up(&format!("{entry}.optional"), "the release waits until the object exists");
    converted
}

/// Helm escapes a dot in a key, and trel quotes the key.
fn from_helm_path(path: &str) -> String {
    let path = path.replace("\\.", "\0");
    let mut segments = Vec::new();
    for part in path.split('.') {
        let mut pieces = part.split('[');
        segments.extend(pieces.next().map(|key| Segment::Key(key.replace('\0', "."))));
        segments.extend(pieces.filter_map(|index| index.trim_end_matches(']').parse().ok()).map(Segment::Index));
    }
    Path(segments).to_string()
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
