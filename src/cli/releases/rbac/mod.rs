//! `trel rbac`: the ServiceAccount and the rights that a release needs.

mod grants;

use std::collections::BTreeSet;
use std::process::ExitCode;

use kube::ResourceExt;
use serde_json::{Value, json};

use self::grants::{Grants, RBAC};
use super::connection::{self, Connection};
use super::load;
use super::output::{self, Format};
use crate::api::{DeletionPolicy, TemplateRelease};
use crate::apply;
use crate::connection::Live;
use crate::engine::spec::Dangling;
use crate::engine::{Object, Rendered};
use crate::k8s::{self, Hook, NAME_PLACEHOLDER, ObjectId, Scope, Workload, split_api_version};
use crate::view::load::{Asked, Loaded, Loader};
use crate::yaml::{Diagnostic, Node, Origin, Result};

/// Print the ServiceAccount, Roles and bindings that a release or a set needs
///
/// Inputs and cluster-scoped objects are granted by name. Other objects are granted by kind in their namespace, so
/// that the release can add, rename and prune them. A set gets those in every namespace, since its own come and go.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel rbac release.yaml | kubectl apply -f -
  trel rbac release.yaml --by-name > rights.yaml
  trel rbac set.yaml --live")]
pub struct Args {
    /// Grant every object by name. Adding or pruning one then takes rights for both its old and its new render
    #[arg(long)]
    by_name: bool,

    /// json prints one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    given: load::Given,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let on = args.given.cluster.connect()?;
    let location = load::location(&args.given.path)?;
    let options = args.given.options.read()?;
    let (loader, renders) = connection::wait(on.as_ref(), async |client| {
        let loader = Loader::open(client, &location, &options).await?;
        let renders = loader.each(|unit| async {
            let Rendered { objects, occasional_hooks, .. } = loader.render(&unit).await?;
            Ok(([objects, occasional_hooks].concat(), unit.release))
        });
        let renders = renders.await?;
        Ok((loader, renders))
    })?;
    let (_, first) =
        renders.first().ok_or_else(|| Diagnostic::error("the set matches no namespace").help("name one with --for"))?;
    let home = first.metadata.namespace.as_deref().unwrap_or_default();
    let account = first.spec.service_account();
    let mut needs =
        Needs { on: on.as_ref(), grants: Grants::default(), members: BTreeSet::new(), definitions: Vec::new() };
    let mut name = format!("trel:{home}:{}", first.name_any());
    if let Loaded::Set(set) = loader.loaded() {
        // A release can have the same name.
        name = format!("trel:{home}:set:{}", set.name_any());
        needs.members = renders.iter().filter_map(|(_, release)| release.spec.target_namespace.clone()).collect();
        needs.grants.allow(&ObjectId::new("", "Namespace", "", ""), "namespaces", &["list"]);
    }
    let objects = || renders.iter().flat_map(|(objects, _)| objects);
    let definitions = objects().filter(|object| object.id.kind == "CustomResourceDefinition");
    needs.definitions = definitions.filter_map(|object| object.json.parse().ok()).collect();
    needs.inputs(first, loader.surroundings().take_asked());
    objects().for_each(|object| needs.object(object, first, args.by_name));

    // A Role cannot be made before its namespace is.
    let made: BTreeSet<_> = objects().filter(|it| it.id.kind == "Namespace").map(|it| it.id.name.as_str()).collect();
    let made = made.into_iter().filter(|namespace| *namespace == home || needs.grants.reaches(namespace));
    let mut printed: Vec<_> =
        made.map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).collect();
    if account == "default" {
        let warning = "these rights go to the ServiceAccount `default`, and so to most pods of its namespace";
        output::report(&Diagnostic::warning(warning).help("set spec.serviceAccountName"));
    } else {
        printed.push(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account, "namespace": home}}),
        );
    }
    if needs.grants.covers_all("secrets") {
        let warning = "these rights reach every Secret in the cluster, with the operator's own";
        output::report(&Diagnostic::warning(warning).help("--by-name grants only the Secrets that are rendered"));
    }
    printed.extend(needs.grants.objects(&name, home, account));
    args.output.print_objects(printed.iter().map(|object| Node::from_json(object, &Origin::default())).collect())?;
    Ok(ExitCode::SUCCESS)
}

struct Needs<'a> {
    on: Option<&'a Connection>,
    grants: Grants,
    /// The namespaces of a set.
    members: BTreeSet<String>,
    definitions: Vec<Value>,
}

impl Needs<'_> {
    fn plural(&self, id: &ObjectId) -> String {
        let specs = self.definitions.iter().map(|definition| &definition["spec"]);
        let mut defined = specs.filter(|spec| spec["group"] == *id.group && spec["names"]["kind"] == *id.kind);
        let served =
            || self.on.and_then(|on| on.wait(on.client.discovery().resource_in_any_version(&id.group, &id.kind)).ok());
        let defined = defined.find_map(|spec| spec["names"]["plural"].as_str()).map(str::to_owned);
        defined.or_else(|| served().map(|resource| resource.plural)).unwrap_or_else(|| k8s::likely_plural(&id.kind))
    }

    /// A set's rights in one of its namespaces hold in all, for those that are yet to come.
    fn reach<'a>(&self, namespace: &'a str) -> &'a str {
        if self.members.contains(namespace) { "" } else { namespace }
    }

    /// An empty name is every object of the kind.
    fn allow(&mut self, id: &ObjectId, verbs: &[&'static str]) {
        let is_member = id.kind == "Namespace" && self.members.contains(&*id.name);
        let widened =
            ObjectId::new(&id.group, &id.kind, self.reach(&id.namespace), if is_member { "" } else { &id.name });
        let plural = self.plural(id);
        self.grants.allow(&widened, &plural, verbs);
    }

    fn inputs(&mut self, TemplateRelease { metadata, spec, .. }: &TemplateRelease, asked: Asked) {
        let home = metadata.namespace.as_deref().unwrap_or_default();
        let mut inputs = &asked.read - &asked.named;
        let mut named = asked.named;
        // Without the right to look, a reference counts as sound.
        if spec.pipeline.references.as_ref().is_some_and(|references| references.dangling == Some(Dangling::Fail)) {
            inputs.extend(asked.referred_to);
        }
        named.extend(spec.webhook.iter().map(|webhook| ObjectId::new("", "Secret", home, &webhook.secret_name)));
        // With --source the render has not read them.
        let signers = spec.sources.iter().filter_map(|source| source.verify.as_ref());
        named.extend(signers.map(|verify| ObjectId::new("", "Secret", home, &verify.secret_name)));
        for dependency in &spec.depends_on {
            let namespace = dependency.namespace.as_deref().unwrap_or(home);
            match dependency.api_version.as_deref().zip(dependency.kind.as_deref()) {
                None if namespace == home => {}
                given => {
                    let (api_version, kind) = given.unwrap_or(("trel.dev/v1alpha1", "TemplateRelease"));
                    let group = split_api_version(api_version).0;
                    let is_global =
                        Scope::of_built_in(group, kind).or(Scope::of_well_known(group, kind)) == Some(Scope::Cluster);
                    named.insert(ObjectId::new(group, kind, if is_global { "" } else { namespace }, &dependency.name));
                }
            }
        }
        inputs.iter().for_each(|id| self.allow(id, &["get"]));
        for id in &asked.looked_up {
            self.allow(id, if id.name.is_empty() { &["list"] } else { &["get"] });
        }
        for namespace in &asked.helm_records {
            // To go on with helm's count.
            self.allow(&ObjectId::new("", "Secret", namespace, ""), &["list"]);
        }
        // These are read where they are, even if that is one of a set's namespaces.
        named.iter().for_each(|id| self.grants.allow(id, &self.plural(id), &["get"]));
    }

    fn object(&mut self, Object { id, json, handling, .. }: &Object, release: &TemplateRelease, by_name: bool) {
        let Ok(object) = serde_json::from_str::<Live>(json) else { return };
        let is_hook = Hook::read(|name| object.annotation(name), handling.follows_argo).is_some();
        let has_fixed_name = !is_hook || !id.name.contains(NAME_PLACEHOLDER);
        let granted =
            if has_fixed_name && (by_name || id.namespace.is_empty()) { id.clone() } else { id.with_name("") };
        let never_deletes =
            !release.spec.prune.is_enabled() && release.spec.deletion_policy == Some(DeletionPolicy::Orphan);
        let is_replaced = is_hook
            || apply::is_forced(id, &object.meta, release.spec.force)
            || object.annotation("trel.dev/recreate").is_some();
        let is_deleted = is_replaced
            || (!never_deletes && apply::reason_to_stay(id, &object, &crate::api::ReleaseName::of(release)).is_none());
        self.allow(&granted, &["get", "create", "patch", "delete"][..3 + usize::from(is_deleted)]);
        let all_of = |group, kind| ObjectId::new(group, kind, &id.namespace, "");
        if is_replaced {
            // The replacement is validated by a request that carries no name.
            self.allow(&all_of(&id.group, &id.kind), &["create"]);
        }
        if Workload::of(&id.group, &id.kind).is_some() {
            // To say why pods do not start, and to leave the count of replicas to an autoscaler.
            self.allow(&all_of("", "Pod"), &["list"]);
            if !object.value["spec"]["replicas"].is_null() {
                self.allow(&all_of("autoscaling", "HorizontalPodAutoscaler"), &["list"]);
            }
        }
        if id.group == RBAC {
            self.delegation(id, &object.value);
        }
    }

    /// Kubernetes lets nobody grant what they do not have.
    fn delegation(&mut self, id: &ObjectId, object: &Value) {
        for rule in object["rules"].as_array().into_iter().flatten() {
            self.grants.copy(self.reach(&id.namespace), rule);
        }
        if !object["aggregationRule"].is_null() {
            self.allow(id, &["escalate"]);
        }
        if let [Some(kind), Some(name)] = ["kind", "name"].map(|field| object["roleRef"][field].as_str()) {
            self.allow(&ObjectId::new(RBAC, kind, &id.namespace, name), &["bind"]);
        }
    }
}
