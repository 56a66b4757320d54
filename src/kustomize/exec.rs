//! Exec plugins and exec KRM functions: programs that generate or transform objects. Only the command line runs them.

use std::collections::HashMap;
use std::sync::Arc;

use super::build::Build;
use super::fields::Fields;
use super::generate::Behavior;
use super::options::Program;
use super::place::Place;
use super::resource::{Resource, Resources};
use crate::yaml::{self, Diagnostic, Node, Origin, Result, SourceFile, Value};

/// Marks each object on its way through a program, so that it is still known by its earlier names afterwards.
const TRACKER: &str = "kustomize.config.k8s.io/id";

/// Annotations that a function's framework may add, and that are no part of the result.
const BOOKKEEPING: [&str; 4] =
    ["internal.config.kubernetes.io/", "config.kubernetes.io/index", "config.kubernetes.io/path", "config.k8s.io/id"];

impl Build<'_> {
    pub fn run_generator(&self, configuration: &Resource, place: &Place) -> Result<Vec<(Resource, Behavior)>> {
        let generated = self.run_program(configuration, place, Vec::new())?.into_iter().map(|mut resource| {
            resource.needs_hash =
                resource.take_annotation("kustomize.config.k8s.io/needs-hash").is_some_and(|on| on == "true");
            let behavior = resource.take_annotation("kustomize.config.k8s.io/behavior").unwrap_or_default();
            (resource, Behavior::named(&behavior))
        });
        Ok(generated.collect())
    }

    pub fn run_transformer(&self, configuration: &Resource, place: &Place, resources: &mut Resources) -> Result<()> {
        let mut by_mark = HashMap::new();
        let mut input = Vec::new();
        for (index, mut resource) in std::mem::take(resources).into_vec().into_iter().enumerate() {
            resource.annotate(TRACKER, Value::from(index.to_string()).into());
            input.push(std::mem::take(&mut resource.root));
            by_mark.insert(index.to_string(), resource);
        }
        for mut new in self.run_program(configuration, place, input)? {
            let old = new.take_annotation(TRACKER).and_then(|mark| by_mark.remove(mark.as_str()));
            resources.add(match old {
                Some(old) => Resource { root: new.root, id: new.id, ..old },
                None => new,
            })?;
        }
        Ok(())
    }

    fn run_program(&self, configuration: &Resource, place: &Place, objects: Vec<Node>) -> Result<Vec<Resource>> {
        let origin = &configuration.root.origin;
        let kind = &configuration.id.gvk.kind;
        let Some(plugins) = self.options.plugins else {
            let help = match self.options.step.as_str() {
                "" => "pass --enable-alpha-plugins, and for a function --enable-exec, if you trust it",
                _ => "a release never runs programs; write the step as a `starlark` overlay",
            };
            return Err(Diagnostic::error(format!("{kind} is an external plugin, and those are disabled"))
                .at(origin)
                .help(help));
        };
        let program = self.program(configuration, place).map_err(|error| error.at(origin))?;
        let input = match program {
            Program::Installed { .. } => yaml::write_documents(objects.iter().map(|object| &object.value)),
            Program::Function { .. } => {
                let header = serde_json::json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList"});
                let mut list = Node::from_json(&header, origin);
                list.entry("items", origin).value = objects.into();
                *list.entry("functionConfig", origin) = configuration.root.clone();
                yaml::write_documents([&list.value])
            }
        };
        let output = plugins.run(&program, &place.real, &input).map_err(|error| error.at(origin))?;
        let mut resources = Resource::read(SourceFile::decode(format!("the output of {kind}"), &output)?)?;
        for resource in &mut resources {
            if let Some(annotations) =
                resource.root.at_mut(&["metadata", "annotations"]).and_then(|map| map.as_map_mut())
            {
                annotations.retain(|key, _| !BOOKKEEPING.iter().any(|prefix| key.to_string().starts_with(prefix)));
            }
        }
        Ok(resources)
    }

    fn program(&self, configuration: &Resource, place: &Place) -> Result<Program> {
        let annotation =
            ["config.kubernetes.io/function", "config.k8s.io/function"].map(|key| configuration.annotation(key));
        if let Some(text) = annotation.into_iter().flatten().next() {
            let function =
                yaml::read_one(&Arc::new(SourceFile::new(Origin::to_string(&configuration.root.origin), text)))?;
            let exec = Fields::lenient(&function).get("exec");
            let exec = exec.ok_or_else(|| Diagnostic::error("trel runs `exec` functions, but not containers"))?;
            let arguments = exec.texts("args")?;
            let environment = exec.texts("envs")?;
            return Ok(Program::Function { path: exec.required("path")?.into(), arguments, environment });
        }
        let config = Fields::lenient(&configuration.root);
        let gvk = &configuration.id.gvk;
        let mut arguments: Vec<_> = config.text("argsOneLiner")?.split_whitespace().map(str::to_owned).collect();
        if let Some(path) = config.get("argsFromFile") {
            let file = self.read(place, path)?;
            arguments.extend(file.text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
        }
        let path = crate::files::join(".", &format!("{}/{}/{}", gvk.api_version(), gvk.kind.to_lowercase(), gvk.kind));
        if !crate::files::is_within(&path, ".") {
            return Err(Diagnostic::error("the plugin's apiVersion and kind lead out of the plugin home"));
        }
        Ok(Program::Installed { path, arguments, configuration: yaml::write_documents([&configuration.root.value]) })
    }
}
