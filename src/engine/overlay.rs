//! One step of the overlay chain, in any dialect, over the objects of all sources.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::context::Context;
use super::foreign::is_tool_setting;
use super::references::Linker;
use super::spec::{Dialect, Overlay, Target};
use super::substitute::Substitution;
use crate::k8s::{LabelSelector, ObjectId, split_api_version};
use crate::yaml::{self, Diagnostic, Document, Node, Origin, Result, SourceFile, did_you_mean};
use crate::ytt::{self, Kind, Output};
use crate::{files, kustomize, snipper};

const ONE_ACTION: &str = "set exactly one of ytt, snipper, kustomize, starlark, file, substitute and remove";

enum Action<'a> {
    Code(Step<'a>),
    Substitute(Substitution<'a>),
    Remove,
}

/// An overlay's text, wherever it came from.
struct Step<'a> {
    context: &'a Context<'a>,
    /// How messages name the overlay.
    label: String,
    dialect: Dialect,
    file: ytt::File,
    /// Where its relative paths start.
    folder: String,
    is_optional: bool,
}

/// The objects after the overlay. Those that it did not see, or did not move, keep their places.
pub fn apply(
    context: &Context<'_>,
    linker: &Linker<'_>,
    (index, overlay): (usize, &Overlay),
    documents: &[Document],
    values: &Node,
) -> Result<Option<Output>> {
    let label = overlay
        .name
        .as_ref()
        .map_or_else(|| format!("spec.overlays[{index}]"), |name| format!("spec.overlays[name={name}]"));
    let blame = |error: Diagnostic| match &overlay.name {
        Some(name) if error.is_placed() && overlay.file.is_some() => error.context(format_args!("overlay `{name}`")),
        _ => error.at(&Origin::named(&label)),
    };
    if !context.holds(&label, overlay.when.as_deref(), values)? {
        return Ok(None);
    }
    let action = Action::read(context, (index, overlay), &label).map_err(blame)?;
    let Some(target) = &overlay.target else { return action.run(documents.to_vec(), values).map(Some).map_err(blame) };

    // Until its variables are replaced, a document may have no valid id.
    let sees_unfinished = overlay.remove || context.input.pipeline.overlays.iter().any(|it| it.substitute.is_some());
    let seen = select(linker, target, documents, sees_unfinished).map_err(blame)?;
    if seen.is_empty() {
        return if overlay.optional == Some(true) { Ok(None) } else { Err(blame(no_target(target, documents))) };
    }
    let was_seen: HashSet<_> = seen.iter().map(|document| document.identity).collect();
    let mut output = action.run(seen, values).map_err(blame)?;
    let (kept, added): (Vec<_>, Vec<_>) =
        output.documents.into_iter().partition(|document| was_seen.contains(&document.identity));
    let mut kept: HashMap<_, _> = kept.into_iter().map(|document| (document.identity, document)).collect();
    let in_place = documents.iter().filter_map(|own| {
        if was_seen.contains(&own.identity) { kept.remove(&own.identity) } else { Some(own.clone()) }
    });
    output.documents = in_place.chain(added).collect();
    Ok(Some(output))
}

fn select(
    linker: &Linker<'_>,
    target: &Target,
    documents: &[Document],
    sees_unfinished: bool,
) -> Result<Vec<Document>> {
    let labels: LabelSelector = target.label_selector.as_deref().unwrap_or_default().parse()?;
    let mut selected = Vec::new();
    for document in documents {
        let id = match linker.id_of(&document.root)? {
            Some(id) => id,
            None if sees_unfinished => unchecked_id(&document.root),
            None => continue,
        };
        let fields = [
            (&target.group, &id.group),
            (&target.kind, &id.kind),
            (&target.name, &id.name),
            (&target.namespace, &id.namespace),
        ];
        if fields.iter().all(|(wanted, own)| wanted.as_ref().is_none_or(|wanted| wanted == *own))
            && labels.matches(document.root.at(&["metadata", "labels"]))
        {
            selected.push(document.clone());
        }
    }
    Ok(selected)
}

fn unchecked_id(root: &Node) -> ObjectId {
    let text = |keys: &[&str]| root.str_at(keys).unwrap_or_default();
    let group = split_api_version(text(&["apiVersion"])).0;
    ObjectId::new(group, text(&["kind"]), text(&["metadata", "namespace"]), text(&["metadata", "name"]))
}

fn no_target(target: &Target, documents: &[Document]) -> Diagnostic {
    let likely = [(&target.kind, &["kind"][..]), (&target.name, &["metadata", "name"])].into_iter().find_map(
        |(wanted, keys)| {
            let present: Vec<_> = documents.iter().filter_map(|document| document.root.str_at(keys)).collect();
            did_you_mean(wanted.as_ref().filter(|wanted| !present.contains(&wanted.as_str()))?, present)
        },
    );
    let error = unmatched(Diagnostic::error("the overlay's target matches no object"));
    likely.map_or(error.clone(), |likely| error.help(format!("did you mean `{likely}`?")))
}

fn unmatched(error: Diagnostic) -> Diagnostic {
    error.help("if that is expected, mark the overlay `optional: true`")
}

impl<'a> Action<'a> {
    fn read(context: &'a Context<'a>, (index, overlay): (usize, &'a Overlay), label: &str) -> Result<Self> {
        let has_text = [&overlay.ytt, &overlay.snipper, &overlay.starlark].iter().any(|text| text.is_some());
        let has_code = has_text || overlay.kustomize.is_some() || overlay.file.is_some();
        match (has_code, &overlay.substitute, overlay.remove) {
            (true, None, false) => Step::read(context, overlay, label).map(Self::Code),
            (false, Some(spec), false) => Substitution::new(context, spec, Some(index)).map(Self::Substitute),
            (false, None, true) if overlay.target.is_some() => Ok(Self::Remove),
            (false, None, true) => Err(Diagnostic::error("remove needs a target")),
            _ => Err(Diagnostic::error(ONE_ACTION)),
        }
    }

    fn run(&self, documents: Vec<Document>, values: &Node) -> Result<Output> {
        match self {
            Self::Code(step) => step.run(documents, values),
            Self::Substitute(substitution) => substitution.objects(documents).map(Output::of),
            Self::Remove => Ok(Output::default()),
        }
    }
}

impl<'a> Step<'a> {
    fn read(context: &'a Context<'a>, overlay: &Overlay, label: &str) -> Result<Self> {
        let kustomization = overlay.kustomize.as_ref().map(|fields| fields.to_yaml());
        let inline = [
            (Dialect::Ytt, "ytt", &overlay.ytt),
            (Dialect::Snipper, "snipper", &overlay.snipper),
            (Dialect::Kustomize, "kustomize", &kustomization),
            (Dialect::Starlark, "starlark", &overlay.starlark),
        ];
        let mut inline = inline.into_iter().filter_map(|(dialect, field, text)| Some((dialect, field, text.as_ref()?)));
        let (dialect, file, folder) = match (inline.next(), inline.next(), &overlay.file) {
            // Each source is a folder of its name beside the overlay.
            (Some((dialect, field, text)), None, None) => {
                (dialect, ytt::File::new(field, format!("{label}.{field}"), text.as_bytes()), ".".to_owned())
            }
            (None, _, Some(from)) => {
                let path = context.locate(&from.source, &from.path)?;
                let folder = files::join(&path, "..");
                let name = files::name(&path);
                let by_name = match name {
                    _ if name.ends_with(".star") => Dialect::Starlark,
                    _ if kustomize::FILE_NAMES.contains(&name) => Dialect::Kustomize,
                    _ => Dialect::Ytt,
                };
                (from.dialect.unwrap_or(by_name), context.file(&folder, name)?, folder)
            }
            _ => return Err(Diagnostic::error(ONE_ACTION)),
        };
        Ok(Self {
            context,
            label: label.to_owned(),
            dialect,
            file,
            folder,
            is_optional: overlay.optional == Some(true),
        })
    }

    fn source(&self) -> Result<Arc<SourceFile>> {
        Ok(SourceFile::decode(&self.file.name, &self.file.bytes)?.in_step(&self.label).into())
    }

    fn run(&self, mut documents: Vec<Document>, values: &Node) -> Result<Output> {
        let context = self.context;
        let host = self.context.at(&self.folder);
        let file = |kind| ytt::File { kind, is_output: true, ..self.file.clone() };
        match self.dialect {
            Dialect::Ytt => {
                let input = ytt::Input {
                    documents,
                    overlays_are_optional: self.is_optional,
                    ..ytt::Input::new(vec![file(Kind::Yaml)], values, &self.label)
                };
                ytt::render(input, &host).map_err(|error| context.explain_forbidden(error))
            }
            Dialect::Starlark => ytt::script::with(vec![file(Kind::Starlark)], &self.label, values, &host, |script| {
                script.transform(documents)
            }),
            Dialect::Snipper => {
                let rules = snipper::read(&self.source()?)?;
                let idle = snipper::apply(
                    &rules,
                    &mut documents.iter_mut().map(|document| &mut document.root).collect::<Vec<_>>(),
                )?;
                if !self.is_optional {
                    Diagnostic::all(idle.into_iter().map(|warning| unmatched(warning.into_error())))?;
                }
                Ok(Output::of(documents))
            }
            Dialect::Kustomize => {
                let fields = yaml::read_one(&self.source()?)?;
                // They have no name, which kustomize refuses.
                let settings: Vec<_> = documents.extract_if(.., |document| is_tool_setting(&document.root)).collect();
                let built = kustomize::overlay(
                    &fields,
                    documents,
                    &self.folder,
                    context.host,
                    &context.kustomize_options(&self.label),
                )?;
                if !self.is_optional {
                    Diagnostic::all(built.unmatched.into_iter().map(unmatched))?;
                    context.warn(built.warnings);
                }
                Ok(Output::of(built.documents.into_iter().chain(settings).collect()))
            }
        }
    }
}
