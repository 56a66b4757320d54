//! kustomize ends the name of a generated ConfigMap or Secret in a hash of its content, and mends the references that
//! it sees. It will not see a release's, so the release reads the file that the object is generated from.

use serde_json::Value;

use crate::api::{Source, TemplateRelease, TemplateReleaseSpec, ValuesFile};
use crate::engine::{Object, Renderer};
use crate::files::{self, Files};
use crate::k8s::ObjectId;
use crate::view::tree::{Branch, secret_data};
use crate::yaml::Diagnostic;

const SOURCE: &str = "values";
const ADVICE: &str = "set disableNameSuffixHash on its generator, and import again";

/// Returns what the user should know, or why the resource cannot move.
pub fn read_files(branch: &Branch, parent: &Branch, release: &mut TemplateRelease) -> Result<Vec<Diagnostic>, String> {
    let mut cautions = Vec::new();
    let spec = &mut release.spec;
    for index in 0..spec.values_from.len() {
        let from = &spec.values_from[index];
        let Some(named) = from.config_map.as_ref().or(from.secret.as_ref()) else { continue };
        let Some(object) = generated(branch, parent, from.secret.is_some(), &named.name) else { continue };
        let Some(file) = file_of(parent, object, named.key()) else {
            cautions.push(fixed_name(object)?);
            continue;
        };
        add_source(branch, parent, spec);
        if file.is_encrypted {
            spec.decryption = parent.spec().and_then(|spec| spec.decryption.clone());
            if spec.decryption.is_none() || parent.id.namespace != branch.id.namespace {
                let caution = Diagnostic::warning("its release now decrypts a file of values by itself");
                cautions
                    .push(caution.help("put the keys in a Secret of its namespace, and name that in spec.decryption"));
            }
        }
        let from = &mut spec.values_from[index];
        (from.config_map, from.secret) = (None, None);
        from.file = Some(ValuesFile { source: SOURCE.to_owned(), path: file.path });
    }
    let variables = spec.pipeline.overlays.iter().flat_map(|overlay| &overlay.substitute).flat_map(|it| &it.from);
    for from in variables {
        let Some(named) = from.config_map.as_ref().or(from.secret.as_ref()) else { continue };
        if let Some(object) = generated(branch, parent, from.secret.is_some(), &named.name) {
            cautions.push(fixed_name(object)?);
        }
    }
    Ok(cautions)
}

/// The hash of a Secret's content may not be known here, so not even today's name can be relied on.
fn fixed_name(Object { id, .. }: &Object) -> Result<Diagnostic, String> {
    let problem = format!("the name of its {} changes with the content", id.kind);
    if id.is_secret() {
        return Err(format!("{problem}; {ADVICE}"));
    }
    Ok(Diagnostic::warning(format!("{problem}, and its release will not follow")).help(ADVICE))
}

fn generated<'a>(branch: &Branch, parent: &'a Branch, is_secret: bool, name: &str) -> Option<&'a Object> {
    let (_, end) = name.rsplit_once('-')?;
    let id = ObjectId::new("", if is_secret { "Secret" } else { "ConfigMap" }, &branch.id.namespace, name);
    let is_hash = end.len() == 10 && end.chars().all(|c| "2456789bcdfghkmt".contains(c));
    parent.render().filter(|_| is_hash)?.objects.iter().find(|object| object.id == id)
}

struct File {
    path: String,
    is_encrypted: bool,
}

/// The one file with the entry's content or, for a Secret, with encrypted values. Of several, the one beside the generator.
fn file_of(parent: &Branch, object: &Object, key: &str) -> Option<File> {
    let content = if object.id.is_secret() {
        secret_data(&object.json).remove(key)?
    } else {
        object.json.parse::<Value>().ok()?["data"][key].as_str()?.as_bytes().to_owned()
    };
    let mut equal = Vec::new();
    let mut encrypted = Vec::new();
    for name in parent.render()?.footprint.as_ref()?.files_read() {
        let Some((place, path)) = parent.local_file(name) else { continue };
        let bytes = place.files.read(path).unwrap_or_default();
        let has_key = |key: &str| String::from_utf8_lossy(&bytes).lines().any(|line| line.starts_with(key));
        if has_key("sops:") && !has_key("apiVersion:") {
            encrypted.push(File { path: path.to_owned(), is_encrypted: true });
        } else if bytes == content {
            equal.push(File { path: path.to_owned(), is_encrypted: false });
        }
    }
    let mut found = if equal.is_empty() && object.id.is_secret() { encrypted } else { equal };
    if found.len() > 1 {
        let folder = files::join(parent.local_file(&object.origin)?.1, "..");
        found.retain(|file| files::join(&file.path, "..") == folder);
    }
    found.pop().filter(|_| found.is_empty())
}

/// The parent's source, for its files alone.
fn add_source(branch: &Branch, parent: &Branch, spec: &mut TemplateReleaseSpec) {
    let holder = parent.spec().and_then(|spec| spec.sources.first());
    let Some(holder) = holder.filter(|_| !spec.sources.iter().any(|source| source.name == SOURCE)) else { return };
    let Source { git, oci, mut flux, verify, .. } = holder.clone();
    if let Some(flux) = flux.as_mut().filter(|_| parent.id.namespace != branch.id.namespace) {
        flux.namespace.get_or_insert_with(|| parent.id.namespace.to_string());
    }
    let name = SOURCE.to_owned();
    spec.sources.push(Source { name, git, oci, flux, verify, renderer: Some(Renderer::None), ..Source::default() });
}
