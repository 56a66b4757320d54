//! The steps of a render in their order, and the two other views of them: `explain` and `graph`.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::chart_parts::{Occasional, Sorted, collapse_definitions};
use super::cluster::Cluster;
use super::context::Context;
use super::explain::{Explanation, Subject, read_trace};
use super::helm::prepare::{Preparing, SchemaViolation};
use super::history::ChartNotes;
use super::ignore::Ignoring;
use super::input::Input;
use super::keyring::Keyring;
use super::object::{self, Draft, Handling, Object};
use super::policy::{Policies, PolicyReport};
use super::references::{self, Graph, Linker};
use super::secrets::{Secrets, unquote_values};
use super::source::Renderer;
use super::substitute::Substitution;
use super::workloads::Workloads;
use super::{checksum, dialect, foreign, generated, helm, hooks, lint, mistakes, namespace, overlay, sops, values};
use crate::files::Host;
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Document, Identity, Json, Node, Origin, Result, Value, trace};

#[derive(Clone, Serialize, Deserialize)]
pub struct Rendered {
    /// In the order of the sources. A hook can have the id of another object.
    pub objects: Vec<Object>,
    /// The hooks of charts that no install or upgrade runs. They are never printed among the objects, since whoever
    /// applied that would run them.
    pub occasional_hooks: Vec<Object>,
    /// The objects that were left out, each with the mark that says to ignore it.
    pub ignored: Vec<(ObjectId, String)>,
    /// What the objects cannot do without and the release does not hold, each with one that refers to it.
    pub needed: Vec<(ObjectId, ObjectId)>,
    pub warnings: Vec<Diagnostic>,
    pub schema_violations: Vec<SchemaViolation>,
    /// The `apiVersion` and `kind` of objects that were taken to be namespaced because nobody knew.
    pub unknown_kinds: Vec<(String, String)>,
    /// For checking the objects again, as the API server has them.
    pub policies: Policies,
    /// Whether a Secret, an encrypted file or a password that the render made up went into the objects.
    pub is_sensitive: bool,
    /// Whether more than their checksums would differ under another key.
    pub uses_key: bool,
    /// `None` if helm has not run.
    pub charts: Option<ChartNotes>,
    /// What no message about the objects may show.
    pub secrets: Secrets,
    /// Only in a review: each object that took a variable from a `substitute.from`, as JSON from before that overlay.
    pub unsubstituted: Vec<(ObjectId, String)>,
}

/// Renders a release. No error or warning holds a value that came from a Secret or an encrypted file.
pub fn render(input: &Input, host: &dyn Host, cluster: &dyn Cluster, keys: &dyn Keyring) -> Result<Rendered> {
    let (mut rendered, mut secrets) = in_context(input, host, cluster, keys, |context, workloads, host| {
        let own = &context.input.pipeline.policies;
        let policies = context.input.admin_policies.with_release(own, &context.checksums().workloads, context)?;
        let (mut linker, mut objects, mut identities) = build(context, workloads)?;
        if helm::take_over(context, &objects)? {
            (linker, objects, identities) = build(context, workloads)?;
        }
        let again = || build(context, workloads).map(|(_, objects, identities)| (objects, identities));
        let kept = generated::keep(context, &mut objects, &mut identities, again)?;
        let expiry = generated::first_expiry(context, &objects);
        let unsubstituted = unsubstituted(context, &objects, &identities)?;
        let follows_argo = context.input.pipeline.argo_hooks;
        let Sorted { mut objects, mut occasional, mut tests, crds } =
            context.chart_parts.borrow().sort_out(objects, identities, follows_argo);
        let ignored = foreign::take_ignored(&mut objects);
        foreign::take_ignored(&mut occasional);
        foreign::take_ignored(&mut tests);
        context.warn(foreign::warnings(&objects, follows_argo));
        lint::check(&objects)?;
        let dangling = context.input.pipeline.references.as_ref().and_then(|references| references.dangling);
        let outside = linker.outside(&objects, &ignored, dangling.unwrap_or_default(), context.cluster)?;
        context.warn(outside.warnings);
        context.warn(mistakes::find(context, &objects, workloads)?);
        if context.checksums().enabled != Some(false) {
            context.warn(references::without_checksums(&objects, workloads));
        }
        checksum::annotate(context, &mut objects, workloads)?;
        let PolicyReport { denials, warnings, .. } = policies.check(&objects)?;
        if !denials.is_empty() {
            Diagnostic::all(denials.into_iter().chain(warnings.iter().cloned()))?;
        }
        context.warn(warnings);
        let charts = context.charts.take();
        context.warn(host.warnings.take());
        context.warn(warnings_of_occasional(&policies, &occasional));
        let finish = |draft: Draft| {
            let handling = Handling { crds: crds.get(&draft.id).copied(), follows_argo };
            Object::new(draft, handling)
        };
        Ok(Rendered {
            objects: objects.into_iter().map(finish).collect::<Result<_>>()?,
            occasional_hooks: occasional.into_iter().chain(tests).map(finish).collect::<Result<_>>()?,
            ignored,
            needed: outside.needed,
            warnings: context.warnings.take(),
            schema_violations: host.violations.take(),
            unknown_kinds: linker.scopes.into_inner().unknown,
            policies,
            is_sensitive: false,
            uses_key: !context.generated.borrow().is_empty(),
            charts: charts.has_any.then_some(ChartNotes { releases: charts.releases, kept, expiry }),
            secrets: Secrets::default(),
            unsubstituted,
        })
    })?;
    secrets.scrub(&mut rendered.warnings);
    for violation in &mut rendered.schema_violations {
        secrets.scrub(std::slice::from_mut(&mut violation.error));
    }
    rendered.is_sensitive = !secrets.is_empty();
    let objects = rendered.objects.iter().chain(&rendered.occasional_hooks).map(|object| (&object.id, &*object.json));
    unquote_values(objects.clone(), &mut rendered.warnings);
    secrets.add_objects(objects);
    secrets.check_size()?;
    Ok(Rendered { secrets, ..rendered })
}

fn unsubstituted(context: &Context<'_>, objects: &[Draft], identities: &[Identity]) -> Result<Vec<(ObjectId, String)>> {
    let by_identity = context.unsubstituted.borrow();
    let mut found = Vec::new();
    for (object, identity) in objects.iter().zip(identities) {
        if let Some(before) = by_identity.get(identity) {
            found.push((object.id.clone(), Json::default().write(before)?));
        }
    }
    Ok(found)
}

/// Such a hook may never run, so a policy stops it at its turn and does not stop the render.
fn warnings_of_occasional(policies: &Policies, hooks: &[Draft]) -> Vec<Diagnostic> {
    if hooks.is_empty() {
        return Vec::new();
    }
    let denials = policies.check(hooks).map_or_else(|error| vec![error], |report| report.denials);
    let warning = |denial| Diagnostic::warning(format!("a delete or rollback hook will be refused: {denial}"));
    denials.into_iter().map(warning).collect()
}

/// Every step that set the fields of one object. It does not stop at what a policy would deny.
pub fn explain(
    input: &Input,
    subject: &Subject,
    host: &dyn Host,
    cluster: &dyn Cluster,
    keys: &dyn Keyring,
) -> Result<Explanation> {
    let (result, trace) = trace::record(|| {
        in_context(input, host, cluster, keys, |context, workloads, _| {
            let (_, mut objects, identities) = build(context, workloads)?;
            checksum::annotate(context, &mut objects, workloads)?;
            report("checksums", &identities, &objects);
            Ok(identities.into_iter().zip(objects).collect::<Vec<_>>())
        })
    });
    let (objects, mut secrets) = result?;
    let own = objects.iter().filter(|(_, object)| object.id.kind == "Secret");
    let own: Vec<_> = own.map(|(_, object)| (&object.id, object.root.to_string())).collect();
    secrets.add_objects(own.iter().map(|(id, json)| (*id, json.as_str())));
    read_trace(&trace, &objects, subject, &secrets.masker())
}

/// The objects and the references between them, dangling or not.
pub fn graph(input: &Input, host: &dyn Host, cluster: &dyn Cluster, keys: &dyn Keyring) -> Result<Graph> {
    let found = in_context(input, host, cluster, keys, |context, workloads, _| {
        let (linker, objects, identities) = build(context, workloads)?;
        let mut objects = context.chart_parts.borrow().sort_out(objects, identities, input.pipeline.argo_hooks).objects;
        let mut seen = HashSet::new();
        objects.retain(|object| seen.insert(object.id.clone()));
        linker.graph(&objects, context.cluster)
    });
    found.map(|(graph, _)| graph)
}

/// Returns the secrets that went into the work too, and keeps them out of its error.
fn in_context<T>(
    input: &Input,
    host: &dyn Host,
    cluster: &dyn Cluster,
    keys: &dyn Keyring,
    work: impl FnOnce(&Context<'_>, &Workloads, &Preparing<'_>) -> Result<T>,
) -> Result<(T, Secrets)> {
    let ignoring = Ignoring::new(host);
    let preparing = Preparing::new(&ignoring);
    let host = sops::Decrypting::new(&preparing, input.age_keys.is_some().then_some(keys), input.review);
    let input = input.open(&host)?;
    host.check_not_waiting()?;
    let context = Context::new(&input, &host, &ignoring, cluster, keys);
    let mut result =
        Workloads::new(&context.checksums().workloads).and_then(|workloads| work(&context, &workloads, &preparing));

    let mut secrets = host.revealed.take();
    secrets = Secrets::union(&[secrets, context.looked_up.take()]);
    secrets.extend(context.generated.take());
    input.collect_secrets(&host, &mut secrets);
    host.check_not_waiting()?;
    if let Err(error) = &mut result {
        secrets.scrub(std::slice::from_mut(error));
    }
    result.map(|result| (result, secrets))
}

/// Each object's identity is at its own place in the last list.
type Built<'a> = (Linker<'a>, Vec<Draft>, Vec<Identity>);

/// Renders the sources and runs the overlays, if need be without the hooks of charts that no install or upgrade runs.
fn build<'a>(context: &Context<'a>, workloads: &'a Workloads) -> Result<Built<'a>> {
    let earlier_warnings = context.warnings.borrow().len();
    let error = match build_once(context, workloads) {
        Ok(built) => return Ok(built),
        Err(error) => error,
    };
    loop {
        let left_out = match context.chart_parts.borrow_mut().leave_out_more() {
            Some(Occasional::Test) => "test",
            Some(Occasional::DeleteOrRollback) => "delete, rollback and test",
            None => return Err(error),
        };
        context.warnings.borrow_mut().truncate(earlier_warnings);
        if let Ok(built) = build_once(context, workloads) {
            let message = format!("the {left_out} hooks of charts are left out, since with them: {error}");
            context.warn([Diagnostic::warning(message)]);
            return Ok(built);
        }
    }
}

fn build_once<'a>(context: &Context<'a>, workloads: &'a Workloads) -> Result<Built<'a>> {
    let Input { sources, pipeline, target_namespace, .. } = context.input;
    if sources.is_empty() && pipeline.overlays.is_empty() {
        return Err(Diagnostic::error("the release has no source, and no overlay that could make objects"));
    }
    let values = release_values(context)?;
    let references = pipeline.references.clone().unwrap_or_default();
    let mut linker = Linker::new(&references, workloads, target_namespace, context.cluster)?;
    let renderers = || sources.iter().map(|source| source.renderer).filter(|renderer| *renderer != Renderer::None);
    // Flux gives no object a namespace, so one that is written without has none.
    if renderers().next().is_some() && renderers().all(|renderer| renderer == Renderer::Flux) {
        linker.scopes.get_mut().of_unknown = Scope::Cluster;
    }
    let mut outputs = Vec::new();
    for source in sources {
        trace::enter(format_args!("source {}", source.name));
        let mut output = dialect::render(context, source, &values)?;
        hooks::name_generated(&mut output.documents, pipeline.argo_hooks);
        hooks::name_generated(&mut output.before_overlays, pipeline.argo_hooks);
        trace::step("", &Origin::default(), output.documents.iter().cloned());
        outputs.push(output);
    }
    trace::enter("source, item of a List");
    linker.start(outputs)?;
    for (index, overlay) in pipeline.overlays.iter().enumerate() {
        trace::enter(
            overlay.name.as_ref().map_or_else(|| format!("overlay {}", index + 1), |name| format!("overlay {name}")),
        );
        match overlay::apply(context, &linker, (index, overlay), &linker.documents, &values)? {
            // A name and the references to it have their variables replaced alike.
            Some(output) if overlay.substitute.is_some() => linker.advance_unlinked(output)?,
            Some(output) => linker.advance(output)?,
            None => {}
        }
    }
    linker.finish()?;

    let mut documents = std::mem::take(&mut linker.documents);
    hooks::name_generated(&mut documents, pipeline.argo_hooks);
    collapse_definitions(&mut documents);
    context.warn(foreign::take_tool_settings(&mut documents));
    if pipeline.create_namespace {
        namespace::add(&mut documents, target_namespace);
    }
    context.open_entries(&mut documents)?;
    let identities: Vec<_> = documents.iter().map(|document| document.identity).collect();
    let objects = object::identify(
        documents,
        target_namespace,
        pipeline.argo_hooks,
        linker.scopes.get_mut(),
        &mut linker.warnings,
    )?;
    context.warn(std::mem::take(&mut linker.warnings));
    report("target namespace", &identities, &objects);
    Ok((linker, objects, identities))
}

fn release_values(context: &Context<'_>) -> Result<Node> {
    let Input { values, pipeline, .. } = context.input;
    let substitution = pipeline.substitute_values.as_ref().map(|spec| Substitution::new(context, spec, None));
    let substitution = substitution.transpose()?;
    values::merge_edited(Value::empty_map().into(), values, |layer, document| match &substitution {
        Some(substitution) if layer.is_substituted => substitution.values(document),
        _ => Ok(document),
    })
}

fn report(pass: &str, identities: &[Identity], objects: &[Draft]) {
    trace::enter(pass);
    let documents = identities
        .iter()
        .zip(objects)
        .map(|(identity, object)| Document { identity: *identity, root: object.root.clone() });
    trace::step("", &Origin::default(), documents);
}
