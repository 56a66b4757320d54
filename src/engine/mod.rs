//! The pipeline: files and values in, objects out.
//!
//! It is pure. Whatever it finds that it needs, it asks of [`Host`] and [`Cluster`], so the same input and the
//! same answers always give the same objects.

mod checksum;
mod context;
mod digest;
mod explain;
mod health;
mod helm;
mod lint;
mod object;
mod overlay;
mod policy;
mod references;
mod secrets;
mod sops;
mod source;
pub mod spec;
mod values;
mod workloads;

use std::collections::BTreeMap;

pub use checksum::{CHECKSUM, Consumers};
pub use digest::{Digest, Fields, Key};
pub use explain::{Edit, Explanation, Field, Subject};
pub use health::health;
pub use object::{Object, SERVER_METADATA, written_id};
pub use policy::{Policies, Verdict, Violation, builtin_names};
pub use references::{Edge, Graph, Link, link};
pub use secrets::Secrets;
use serde::{Deserialize, Serialize};
pub use source::{Renderer, Source};
pub use values::Values;

use self::context::Context;
use self::object::Draft;
use self::references::Linker;
use self::workloads::Workloads;
use crate::files::Host;
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Document, Identity, Origin, Result, Value, trace};

/// A release with its values read. It can hold secrets, so it cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub namespace: String,
    pub target_namespace: String,
    pub sources: Vec<Source>,
    /// Merged in order.
    pub values: Vec<Values>,
    #[serde(with = "spec::as_json")]
    pub pipeline: spec::Pipeline,
    /// Those that the operator's admin set for all releases.
    pub admin_policies: Policies,
    pub key: Key,
    /// Text with age identities among its lines. With it, SOPS files are decrypted.
    pub age_keys: Option<String>,
}

impl Input {
    /// The release's values, and those of each source.
    pub fn layers(&self) -> impl Iterator<Item = &Values> {
        self.values.iter().chain(self.sources.iter().flat_map(|source| &source.values))
    }

    /// All of it that decides the objects. The admin's policies change none, and any key that opens a file gives the same.
    pub fn fields(&self) -> Fields {
        let Self { name, namespace, target_namespace, sources, values, pipeline, admin_policies: _, key: _, age_keys } =
            self;
        Fields::default()
            .with("name", name)
            .with("namespace", namespace)
            .with("targetNamespace", target_namespace)
            .with("sources", &sources.iter().map(Source::fields).collect::<Vec<_>>())
            .with("values", &values.iter().map(Values::fields).collect::<Vec<_>>())
            .with("pipeline", pipeline)
            .with("decrypts", &age_keys.is_some())
    }
}

/// What the engine may ask about the cluster. It asks only when the answer matters, and once.
pub trait Cluster {
    /// For a kind that is neither built in nor defined by the release. `None` if the cluster does not serve it.
    fn scope(&self, api_version: &str, kind: &str) -> Result<Option<Scope>>;

    /// For a template that loads `@trel:release`.
    fn namespace(&self, name: &str) -> Result<Namespace>;

    /// For a chart.
    fn capabilities(&self) -> Result<Capabilities>;

    /// An object that the release refers to and does not hold. With `read`, its content too.
    fn find(&self, id: &ObjectId, read: bool) -> Result<Found>;
}

/// Where there is no cluster to ask.
pub struct Offline;

impl Cluster for Offline {
    fn scope(&self, _: &str, _: &str) -> Result<Option<Scope>> {
        Ok(None)
    }

    fn namespace(&self, _: &str) -> Result<Namespace> {
        Ok(Namespace::Read { labels: BTreeMap::new(), annotations: BTreeMap::new() })
    }

    fn capabilities(&self) -> Result<Capabilities> {
        Ok(Capabilities::default())
    }

    fn find(&self, _: &ObjectId, _: bool) -> Result<Found> {
        Ok(Found::Unchecked)
    }
}

/// What a chart sees as `.Capabilities`. The default leaves it to helm.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Capabilities {
    pub kube_version: Option<String>,
    /// Each served `group/version`, and each `group/version/Kind`.
    pub api_versions: Vec<String>,
}

/// It can hold secrets, so it cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub enum Found {
    /// With its JSON, if that was asked for.
    Present(Option<String>),
    Absent,
    /// The release may not read it, for this reason.
    Forbidden(String),
    /// There is no cluster.
    Unchecked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Namespace {
    /// Both are empty for a namespace that does not exist yet.
    Read { labels: BTreeMap<String, String>, annotations: BTreeMap<String, String> },
    /// The release may not read it, for this reason. That fails only a template that uses its labels or annotations.
    Forbidden(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rendered {
    /// In the order of the sources.
    pub objects: Vec<Object>,
    pub warnings: Vec<Diagnostic>,
    /// The `apiVersion` and `kind` of objects that were taken to be namespaced because nobody knew.
    pub unknown_kinds: Vec<(String, String)>,
    /// For checking the objects again, as the API server has them.
    pub policies: Policies,
    /// Whether a Secret, an encrypted file or a password that the render made up went into the objects.
    pub is_sensitive: bool,
    /// Whether more than their checksums would differ under another key.
    pub uses_key: bool,
    /// What no message about the objects may show.
    pub secrets: Secrets,
}

/// Renders a release. No error or warning holds a value that came from a Secret or an encrypted file.
pub fn render(input: &Input, host: &dyn Host, cluster: &dyn Cluster) -> Result<Rendered> {
    let (mut rendered, mut secrets) = in_context(input, host, cluster, |context, workloads| {
        let policies = Policies::of_release(context, &context.checksums().workloads)?;
        let (linker, mut objects, _) = build(context, workloads)?;
        lint::check(&objects)?;
        let dangling = context.input.pipeline.references.as_ref().and_then(|references| references.dangling);
        context.warn(linker.dangling(&objects, dangling.unwrap_or_default(), context.cluster)?);
        checksum::annotate(context, &mut objects, workloads)?;
        let Verdict { denials, warnings, .. } = policies.check(&objects)?;
        if !denials.is_empty() {
            Diagnostic::all(denials.into_iter().chain(warnings.iter().cloned()))?;
        }
        context.warn(warnings);
        Ok(Rendered {
            objects: objects.into_iter().map(Object::new).collect::<Result<_>>()?,
            warnings: context.warnings.take(),
            unknown_kinds: linker.scopes.into_inner().unknown,
            policies,
            is_sensitive: false,
            uses_key: !context.generated.borrow().is_empty(),
            secrets: Secrets::default(),
        })
    })?;
    secrets.scrub(&mut rendered.warnings);
    rendered.is_sensitive = !secrets.is_empty();
    secrets.add_objects(rendered.objects.iter().map(|object| (&object.id, &*object.json)));
    secrets.check_size()?;
    Ok(Rendered { secrets, ..rendered })
}

/// Every step that set the fields of one object. It does not stop at what a policy would deny.
pub fn explain(input: &Input, subject: &Subject, host: &dyn Host, cluster: &dyn Cluster) -> Result<Explanation> {
    let (result, trace) = trace::record(|| {
        in_context(input, host, cluster, |context, workloads| {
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
    explain::explain(&trace, &objects, subject, &secrets.masker())
}

/// The objects and the references between them, dangling or not.
pub fn graph(input: &Input, host: &dyn Host, cluster: &dyn Cluster) -> Result<Graph> {
    let found = in_context(input, host, cluster, |context, workloads| {
        let (linker, objects, _) = build(context, workloads)?;
        linker.graph(&objects, context.cluster)
    });
    found.map(|(graph, _)| graph)
}

/// Returns the secrets that went into the work too, and keeps them out of its error.
fn in_context<T>(
    input: &Input,
    host: &dyn Host,
    cluster: &dyn Cluster,
    work: impl FnOnce(&Context<'_>, &Workloads) -> Result<T>,
) -> Result<(T, Secrets)> {
    let host = sops::Decrypting::new(host, input.age_keys.as_deref());
    let input = host.open(input)?;
    let context = Context::new(&input, &host, cluster);
    let mut result = Workloads::new(&context.checksums().workloads).and_then(|workloads| work(&context, &workloads));

    let mut secrets = host.revealed.take();
    secrets.extend(context.generated.take());
    secrets.add_input(&input, &host);
    result.as_mut().err().into_iter().for_each(|error| secrets.scrub(std::slice::from_mut(error)));
    result.map(|result| (result, secrets))
}

/// Renders the sources and runs the overlays. Each object's identity is at its own place in the last list.
fn build<'a>(context: &Context<'a>, workloads: &'a Workloads) -> Result<(Linker<'a>, Vec<Draft>, Vec<Identity>)> {
    let Input { sources, pipeline, target_namespace, .. } = context.input;
    if sources.is_empty() && pipeline.overlays.is_empty() {
        return Err(Diagnostic::error("the release has no source, and no overlay that could make objects"));
    }
    let values = values::merge(Value::empty_map().into(), &context.input.values)?;
    let references = pipeline.references.clone().unwrap_or_default();
    let mut linker = Linker::new(&references, workloads, target_namespace, context.cluster)?;
    let outputs = sources.iter().map(|source| {
        trace::enter(format_args!("source {}", source.name));
        let output = source::render(context, source, &values)?;
        trace::step("", &Origin::default(), output.documents.iter().cloned());
        Ok(output)
    });
    let outputs = outputs.collect::<Result<_>>()?;
    trace::enter("source, item of a List");
    linker.start(outputs)?;
    for (index, overlay) in pipeline.overlays.iter().enumerate() {
        trace::enter(
            overlay.name.as_ref().map_or_else(|| format!("overlay {}", index + 1), |name| format!("overlay {name}")),
        );
        if let Some(output) = overlay::apply(context, &linker, (index, overlay), &linker.documents, &values)? {
            linker.advance(output)?;
        }
    }
    linker.finish()?;

    let documents = std::mem::take(&mut linker.documents);
    let identities: Vec<_> = documents.iter().map(|document| document.identity).collect();
    let objects = object::identify(documents, target_namespace, linker.scopes.get_mut(), &mut linker.warnings)?;
    context.warn(std::mem::take(&mut linker.warnings));
    report("target namespace", &identities, &objects);
    Ok((linker, objects, identities))
}

fn report(pass: &str, identities: &[Identity], objects: &[Draft]) {
    trace::enter(pass);
    let documents = identities
        .iter()
        .zip(objects)
        .map(|(identity, object)| Document { identity: *identity, root: object.root.clone() });
    trace::step("", &Origin::default(), documents);
}
