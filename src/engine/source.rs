//! Renders each source with its dialect.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::references::Step;
use super::{Cluster, Input, Namespace, Values, values};
use crate::files::{self, Files};
use crate::yaml::{self, Diagnostic, Document, Node, Origin, Result, SourceFile, Value};
use crate::ytt;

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
    Plain,
    None,
}

struct Context<'a> {
    input: &'a Input,
    files: &'a dyn Files,
    cluster: &'a dyn Cluster,
    namespace: OnceCell<Result<Namespace>>,
}

/// One step for each source: its documents as first written, and as its own overlays left them.
pub fn render_all(
    input: &Input,
    files: &dyn Files,
    cluster: &dyn Cluster,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Step>> {
    let context = Context { input, files, cluster, namespace: OnceCell::new() };
    let shared = values::merge(Value::empty_map().into(), &input.values)?;
    let mut steps = Vec::new();
    for source in &input.sources {
        let output = match source.renderer {
            Renderer::None => continue,
            Renderer::Plain => context.plain(source)?,
            Renderer::Auto | Renderer::Ytt => context.ytt(source, values::for_source(&shared, source)?)?,
        };
        warnings.extend(output.warnings);
        steps.push(Step::new(output.before_overlays, output.documents));
    }
    Ok(steps)
}

impl Context<'_> {
    fn plain(&self, source: &Source) -> Result<ytt::Output> {
        let mut documents = Vec::new();
        for file in self.files_of(source)?.1.iter().filter(|file| is_yaml(&file.path)) {
            let text = Arc::new(SourceFile::decode(&file.name, &file.bytes)?.in_step(&source.name));
            documents.extend(yaml::read(&text)?.into_iter().map(Document::new));
        }
        Ok(ytt::Output { before_overlays: documents.clone(), documents, warnings: Vec::new() })
    }

    fn ytt(&self, source: &Source, values: Node) -> Result<ytt::Output> {
        let (folder, files) = self.files_of(source)?;
        let outside = |path: &str| self.file_of_any_source(&folder, path);
        let mentions = |file: &ytt::File, text| yaml::text::from_bytes(&file.bytes).contains(text);
        // A file of another source can load the module too.
        let may_load = files.iter().any(|file| mentions(file, RELEASE_MODULE) || mentions(file, "load(\"../"));
        let input = ytt::Input {
            modules: if may_load { vec![(RELEASE_MODULE, "release", self.release()?)] } else { Vec::new() },
            files,
            values: if values.is_blank() { Vec::new() } else { vec![values] },
            outside: Some(&outside),
            step: source.name.clone(),
        };
        ytt::render(input).map_err(|error| match self.namespace.get() {
            Some(Ok(Namespace::Forbidden(reason)))
                if error.message().contains("labels") || error.message().contains("annotations") =>
            {
                error.help(format!("the target namespace's labels and annotations could not be read: {reason}"))
            }
            _ => error,
        })
    }

    /// What `@trel:release` holds.
    fn release(&self) -> Result<Node> {
        let Input { name, namespace, target_namespace, .. } = self.input;
        let mut target = BTreeMap::from([("name", serde_json::json!(target_namespace))]);
        if let Namespace::Read { labels, annotations } =
            self.namespace.get_or_init(|| self.cluster.namespace(target_namespace)).clone()?
        {
            target.extend([("labels", serde_json::json!(labels)), ("annotations", serde_json::json!(annotations))]);
        }
        let release = serde_json::json!({"name": name, "namespace": namespace, "target": target});
        Ok(Node::from_json(&release, &Origin::named(RELEASE_MODULE)))
    }

    /// The folder that is rendered, and the files in it.
    fn files_of(&self, source: &Source) -> Result<(String, Vec<ytt::File>)> {
        let path = files::join(&source.root, &source.path);
        let fail = |cause| Diagnostic::error(format!("source `{}`: the path `{}` {cause}", source.name, source.path));
        if !files::is_within(&path, &source.root) {
            return Err(fail("leads out of the source"));
        }
        let (folder, paths) = match self.files.locate(&path)? {
            None => return Err(fail("does not exist")),
            Some(entry) if entry.is_folder => (path.clone(), self.files.walk(&path)?),
            Some(_) => (files::join(&path, ".."), vec![files::name(&path).to_owned()]),
        };
        let mut found = Vec::new();
        // A hidden YAML file is some other tool's settings.
        for path in paths.iter().filter(|path| !(is_yaml(path) && files::name(path).starts_with('.'))) {
            let file = self.file(&folder, path)?;
            if is_json_manifest(&file)? {
                found.push(ytt::File { path: format!("{path}.yml"), ..file.clone() });
            }
            found.push(file);
        }
        if !found.iter().any(|file| is_yaml(&file.path)) {
            return Err(fail("holds no YAML file and no JSON manifest"));
        }
        Ok((folder, found))
    }

    fn file(&self, folder: &str, path: &str) -> Result<ytt::File> {
        let name = files::join(folder, path);
        Ok(ytt::File { path: path.to_owned(), bytes: self.files.read(&name)?.into(), name })
    }

    fn file_of_any_source(&self, folder: &str, path: &str) -> Result<Option<ytt::File>> {
        let full = files::join(folder, path);
        let is_in_source = self.input.sources.iter().any(|source| files::is_within(&full, &source.root));
        if !is_in_source || self.files.locate(&full)?.is_none_or(|entry| entry.is_folder) {
            return Ok(None);
        }
        self.file(folder, path).map(Some)
    }
}

fn is_yaml(path: &str) -> bool {
    path.ends_with(".yaml") || path.ends_with(".yml")
}

/// Other JSON files are data, such as a dashboard that a template reads.
fn is_json_manifest(file: &ytt::File) -> Result<bool> {
    let Some(text) = file.path.ends_with(".json").then(|| SourceFile::decode(&file.name, &file.bytes).ok()).flatten()
    else {
        return Ok(false);
    };
    // A damaged manifest must fail the render, or its object would be pruned.
    if !text.text.contains("\"apiVersion\"") {
        return Ok(false);
    }
    Ok(yaml::read(&Arc::new(text))?.iter().any(|document| document.get("apiVersion").is_some()))
}
