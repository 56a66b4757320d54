//! Flux's source objects, as sources of a release.

use serde_json::{Value, json};

use super::{artifact, verify};
use crate::api::{self, Source};
use crate::convert::Tree;
use crate::convert::remainder::{Remainder, without_blanks};
use crate::files;
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Node, Origin, Result};

pub const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";
pub const GENERATOR_GROUP: &str = "source.extensions.fluxcd.io";
pub const NAME: &str = "app";

const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// A path as Flux reads it, which never leads out of its source.
pub fn inside(path: &str) -> String {
    files::join(".", files::join("/", path).trim_start_matches('/'))
}

/// The source object that the field `reference` names.
pub fn named(spec: &Remainder, reference: &str) -> Result<ObjectId> {
    let written = spec.peek(reference);
    let (Some(kind), Some(name)) = (written["kind"].as_str(), written["name"].as_str()) else {
        return Err(Diagnostic::error(format!("spec.{reference} needs a kind and a name")));
    };
    let namespace = written["namespace"].as_str().filter(|it| !it.is_empty()).or(spec.namespace.as_deref());
    Ok(ObjectId::new(SOURCE_GROUP, kind, namespace.unwrap_or_default(), name))
}

/// A folder of the source that `reference` names. Its `interval` is for the release.
pub fn of_path(spec: &mut Remainder, reference: &str, path: &str, tree: &dyn Tree) -> Result<Value> {
    let mut id = named(spec, reference)?;
    spec.take(reference);
    let mut path = inside(path);
    let mut hidden = Vec::new();
    if id.kind == "ExternalArtifact"
        && let Some(copied) = artifact::trace(&id, &path, tree)
    {
        (id, path, hidden) = (copied.source, copied.path, copied.hidden);
    }
    let mut source = match tree.find(&id).as_ref().map(Remainder::of) {
        Some(object) if ["GitRepository", "OCIRepository"].contains(&&*id.kind) => match obstacle(&object) {
            None => own(spec, &id, object),
            Some(obstacle) => left_to_flux(spec, &id, Some(obstacle)),
        },
        _ if id.kind == "ExternalArtifact" => left_to_flux(spec, &id, Some("it is no plain part of one source")),
        _ => left_to_flux(spec, &id, None),
    };
    if !hidden.is_empty() {
        let mut patterns = source["ignore"].as_array().cloned().unwrap_or_else(|| vec![".sops.yaml".into()]);
        patterns.extend(hidden.into_iter().map(Value::from));
        source["ignore"] = patterns.into();
    }
    source["path"] = json!(Some(path).filter(|path| path != "."));
    Ok(source)
}

/// Why only Flux can fetch it.
fn obstacle(object: &Remainder) -> Option<&'static str> {
    if object.peek("provider").as_str().is_some_and(|provider| !matches!(provider, "generic" | "github")) {
        return Some("it logs in with a cloud's identity");
    }
    if !verify::is_portable(object) {
        return Some("its signature is not one that a release can check as it is");
    }
    let unknown = [("include", "it includes other repositories"), ("ref.semverFilter", "it filters its tags")];
    unknown.into_iter().find(|(path, _)| !object.peek(path).is_null()).map(|(_, obstacle)| obstacle)
}

fn left_to_flux(spec: &mut Remainder, id: &ObjectId, obstacle: Option<&str>) -> Value {
    if let Some(obstacle) = obstacle {
        let difference = format!("Flux goes on fetching the {} {}, since {obstacle}", id.kind, id.name);
        spec.caution(&difference, "keep Flux's source-controller running");
    }
    let is_elsewhere = !id.namespace.is_empty() && Some(&*id.namespace) != spec.namespace.as_deref();
    json!({"name": NAME, "flux": {"kind": id.kind, "name": id.name, "namespace": is_elsewhere.then_some(&id.namespace)}})
}

fn own(spec: &mut Remainder, id: &ObjectId, mut object: Remainder) -> Value {
    let is_git = id.kind == "GitRepository";
    let mut source = place(&mut object, is_git);
    source[if is_git { "git" } else { "oci" }]["secretName"] = json!(credentials(spec, &mut object));
    source["verify"] = if is_git { verify::of_git(&mut object) } else { verify::of_artifact(&mut object, "verify") };
    if let Some(name) = source["verify"]["secretName"].as_str() {
        warn_if_elsewhere(spec, &object, name);
    }
    source["interval"] = json!(object.take_duration("interval"));
    // What is not checked out cannot have been read.
    for path in ["provider", "timeout", "sparseCheckout", "gitImplementation"] {
        object.take(path);
    }
    spec.absorb(object);
    source
}

/// Where the files of a GitRepository or an OCIRepository are.
fn place(object: &mut Remainder, is_git: bool) -> Value {
    // Of several, Flux takes the first in this order.
    let choices: &[&str] =
        if is_git { &["commit", "name", "semver", "tag", "branch"] } else { &["digest", "semver", "tag"] };
    let given: Vec<_> =
        choices.iter().filter_map(|choice| Some((*choice, object.take_text(&format!("ref.{choice}"))?))).collect();
    let mut remote = json!({"url": object.take("url")});
    match given.into_iter().find(|(_, value)| !value.is_empty()) {
        Some(("name", name)) => match (name.strip_prefix("refs/heads/"), name.strip_prefix("refs/tags/")) {
            (Some(branch), _) => remote["branch"] = branch.into(),
            (_, Some(tag)) => remote["tag"] = tag.into(),
            _ => remote["ref"] = name.into(),
        },
        Some((choice, value)) => remote[choice] = value.into(),
        None if is_git => remote["branch"] = "master".into(),
        None => {}
    }
    remote["submodules"] = json!(object.take_if("recurseSubmodules", true).then_some(true));
    remote["plainHttp"] = json!(object.take_if("insecure", true).then_some(true));
    // Copied or extracted, whoever uses the layer unpacks it. A chart's is found without its type.
    object.take("layerSelector.operation");
    remote["layerMediaType"] = json!(object.take_text("layerSelector.mediaType").filter(|it| it != CHART_LAYER));
    let rules = object.take_text("ignore");
    let is_pattern = |line: &&str| !line.trim().is_empty() && !line.starts_with('#');
    let patterns = rules.as_ref().map(|rules| rules.lines().filter(is_pattern).collect::<Vec<_>>());
    json!({"name": NAME, if is_git { "git" } else { "oci" }: remote, "ignore": patterns})
}

/// The files of a GitRepository or an OCIRepository with none of its logins and checks, for a review.
pub fn fetchable(document: &Node) -> Option<Source> {
    let kind = document.str_at(&["kind"]).filter(|kind| ["GitRepository", "OCIRepository"].contains(kind))?;
    let source = without_blanks(place(&mut Remainder::of(document), kind == "GitRepository"));
    api::from_document(&Node::from_json(&source, &Origin::default())).ok()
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

/// A chart in the HelmRepository that the fields at `prefix` name.
pub fn of_repository(
    spec: &mut Remainder,
    prefix: &str,
    name: &str,
    version: Option<String>,
    tree: &dyn Tree,
) -> Result<Value> {
    let reference = format!("{prefix}sourceRef");
    let id = named(spec, &reference)?;
    spec.take(&reference);
    let Some(mut repository) = tree.find(&id).as_ref().map(Remainder::of) else {
        let error = Diagnostic::error(format!("its HelmRepository {} is not in the input", id.name));
        return Err(error.help(if tree.is_whole() {
            "add it with --with FILE"
        } else {
            "name the file that holds it too"
        }));
    };
    let chart = json!({
        "repository": repository.take("url"),
        "name": name,
        "version": version.filter(|version| !matches!(&**version, "*" | "")),
        "secretName": credentials(spec, &mut repository),
        "plainHttp": repository.take_if("insecure", true).then_some(true),
    });
    let interval = repository.take_duration("interval");
    repository.take_if("provider", "generic");
    for path in ["type", "timeout"] {
        repository.take(path);
    }
    let verify = verify::of_artifact(spec, &format!("{prefix}verify"));
    if let Some(name) = verify["secretName"].as_str() {
        warn_if_elsewhere(spec, &repository, name);
    }
    spec.absorb(repository);
    Ok(json!({"name": NAME, "chart": chart, "verify": verify, "interval": interval}))
}
