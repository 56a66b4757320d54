//! Renders each source with its dialect.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::references::Step;
use super::{Cluster, Input, Namespace, Values, values};
use crate::files::{self, Files, Host};
use crate::kustomize;
use crate::yaml::{Diagnostic, Node, Origin, Result, Value};
use crate::ytt::{self, Kind};

const RELEASE_MODULE: &str = "@trel:release";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    /// The folder that holds all of the source's files.
    pub root: String,
    /// The folder or file to render, relative to `root`.
    pub path: String,
    pub renderer: Renderer,
    pub values_path: Option<String>,
    /// The source's own layers, merged in order.
    pub values: Vec<Values>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "operator", derive(schemars::JsonSchema))]
pub enum Renderer {
    #[default]
    Auto,
    Ytt,
    Kustomize,
    Plain,
    None,
}

impl Source {
    fn full_path(&self) -> Result<String> {
        let path = files::join(&self.root, &self.path);
        if files::is_within(&path, &self.root) { Ok(path) } else { Err(self.bad_path("leads out of the source")) }
    }

    fn bad_path(&self, cause: &str) -> Diagnostic {
        Diagnostic::error(format!("source `{}`: the path `{}` {cause}", self.name, self.path))
    }
}

/// The render of one source.
struct Context<'a> {
    input: &'a Input,
    files: &'a dyn Files,
    /// The folder that is rendered.
    folder: String,
    cluster: &'a dyn Cluster,
    namespace: &'a OnceCell<Result<Namespace>>,
    warnings: &'a RefCell<Vec<Diagnostic>>,
}

/// One step for each source: its documents as first written, and as its own overlays left them.
pub fn render_all(
    input: &Input,
    files: &dyn Host,
    cluster: &dyn Cluster,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Step>> {
    let notices = RefCell::new(Vec::new());
    let namespace = OnceCell::new();
    let shared = values::merge(Value::empty_map().into(), &input.values)?;
    let mut steps = Vec::new();
    for source in input.sources.iter().filter(|source| source.renderer != Renderer::None) {
        if source.renderer == Renderer::Kustomize
            || (source.renderer == Renderer::Auto && has_kustomization(source, files)?)
        {
            let options =
                kustomize::Options { helm: Some(Default::default()), step: source.name.clone(), ..Default::default() };
            let built = kustomize::build(&source.full_path()?, files, &options)?;
            notices.borrow_mut().extend(built.warnings);
            // A kustomization has followed its own renames, and other sources see only its result.
            steps.push(Step::new(built.documents.clone(), built.documents));
            continue;
        }
        let (folder, mut found) = files_of(source, files)?;
        let mut values = values::for_source(&shared, source)?;
        if source.renderer == Renderer::Plain {
            found.retain(|file| is_manifest(file.kind));
            found.iter_mut().filter(|file| file.kind == Kind::Yaml).for_each(|file| file.kind = Kind::PlainYaml);
            values = Node::default();
        }
        let context = Context { input, files, cluster, folder, namespace: &namespace, warnings: &notices };
        let output = context.ytt(source, found, values)?;
        steps.push(Step::new(output.before_overlays, output.documents));
    }
    warnings.extend(notices.into_inner());
    Ok(steps)
}

impl Context<'_> {
    fn ytt(&self, source: &Source, files: Vec<ytt::File>, values: Node) -> Result<ytt::Output> {
        let values = if values.is_blank() { Vec::new() } else { vec![values.into()] };
        let input = ytt::Input { files, values, step: source.name.clone(), ..ytt::Input::default() };
        ytt::render(input, self).map_err(|error| match self.namespace.get() {
            Some(Ok(Namespace::Forbidden(reason)))
                if error.message().contains("labels") || error.message().contains("annotations") =>
            {
                error.help(format!("the target namespace's labels and annotations could not be read: {reason}"))
            }
            _ => error,
        })
    }
}

impl ytt::Host for Context<'_> {
    fn notify(&self, notice: Diagnostic) {
        self.warnings.borrow_mut().push(notice);
    }

    fn outside(&self, path: &str) -> Result<Option<ytt::File>> {
        let full = files::join(&self.folder, path);
        let is_in_source = self.input.sources.iter().any(|source| files::is_within(&full, &source.root));
        if !is_in_source || self.files.locate(&full)?.is_none_or(|entry| entry.is_folder) {
            return Ok(None);
        }
        file(self.files, &self.folder, path).map(Some)
    }

    fn module(&self, name: &str) -> Result<Option<Node>> {
        if name != RELEASE_MODULE {
            return Ok(None);
        }
        let Input { name, namespace, target_namespace, .. } = self.input;
        let mut target = BTreeMap::from([("name", serde_json::json!(target_namespace))]);
        if let Namespace::Read { labels, annotations } =
            self.namespace.get_or_init(|| self.cluster.namespace(target_namespace)).clone()?
        {
            target.extend([("labels", serde_json::json!(labels)), ("annotations", serde_json::json!(annotations))]);
        }
        let module = serde_json::json!({"release": {"name": name, "namespace": namespace, "target": target}});
        Ok(Some(Node::from_json(&module, &Origin::named(RELEASE_MODULE))))
    }
}

fn has_kustomization(source: &Source, all: &dyn Files) -> Result<bool> {
    let folder = source.full_path()?;
    let mut found = kustomize::FILE_NAMES.iter().map(|name| all.locate(&files::join(&folder, name)));
    found.try_fold(false, |any, entry| Ok(any | entry?.is_some()))
}

/// The folder that is rendered, and the files in it.
fn files_of(source: &Source, all: &dyn Files) -> Result<(String, Vec<ytt::File>)> {
    let path = source.full_path()?;
    let (folder, paths) = match all.locate(&path)? {
        None => return Err(source.bad_path("does not exist")),
        Some(entry) if entry.is_folder => (path.clone(), all.walk(&path)?),
        Some(_) => (files::join(&path, ".."), vec![files::name(&path).to_owned()]),
    };
    let mut found = paths.iter().map(|path| file(all, &folder, path)).collect::<Result<Vec<_>>>()?;
    // A hidden YAML file is some other tool's settings.
    found.retain(|file| !(is_manifest(file.kind) && files::name(&file.path).starts_with('.')));
    if !found.iter().any(|file| is_manifest(file.kind)) {
        return Err(source.bad_path("holds no YAML file and no JSON manifest"));
    }
    Ok((folder, found))
}

fn file(all: &dyn Files, folder: &str, path: &str) -> Result<ytt::File> {
    let name = files::join(folder, path);
    let file = ytt::File::new(path, &name, all.read(&name)?);
    Ok(if path.ends_with(".json") { ytt::File { kind: Kind::JsonManifest, ..file } } else { file })
}

fn is_manifest(kind: Kind) -> bool {
    matches!(kind, Kind::Yaml | Kind::JsonManifest)
}
