//! The rights that a release's ServiceAccount needs for what the release reads and renders.

use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::grants::{Grants, RBAC};
use crate::api::set::Place;
use crate::api::{DeletionPolicy, Dependency, ReleaseName, TemplateRelease, TemplateReleaseSpec};
use crate::apply;
use crate::connection::Live;
use crate::engine::Object;
use crate::engine::spec::Dangling;
use crate::fetch::FLUX_GROUP;
use crate::k8s::{self, Hook, NAME_PLACEHOLDER, ObjectId, Scope, Wish, Workload, find_mark, split_api_version};
use crate::view::load::Asked;

/// A release or a set, with what its renders have shown.
pub struct Deployer<'a> {
    /// For a set, any one of its releases.
    pub release: &'a TemplateRelease,
    /// A set's name and its namespaces.
    pub set: Option<(String, BTreeSet<String>)>,
    /// With the hooks.
    pub objects: Vec<&'a Object>,
    pub asked: Asked,
}

pub struct Rights {
    /// The ServiceAccount, unless it is `default`, and its roles and bindings.
    pub objects: Vec<Value>,
    /// Those that these objects are in.
    pub namespaces: BTreeSet<String>,
    pub reach_every_secret: bool,
}

impl Deployer<'_> {
    /// `served` knows the plurals of kinds that the objects do not define.
    pub fn rights(self, by_name: bool, served: &dyn Fn(&ObjectId) -> Option<String>) -> Rights {
        let (name, mut needs) = (self.role_name(), Needs::new(served, &self.objects));
        let Self { release, set, objects, asked } = self;
        let home = release.metadata.namespace.as_deref().unwrap_or_default();
        let is_set = set.is_some();
        match (set, &release.spec.cluster) {
            (Some(_), Some(_)) => {
                needs.grants.allow(&ObjectId::new("", "Secret", home, ""), "secrets", &["get", "list"])
            }
            (Some((_, members)), None) => {
                needs.members = members;
                needs.grants.allow(&ObjectId::new("", "Namespace", "", ""), "namespaces", &["list"]);
            }
            (None, _) => {}
        }
        needs.inputs(release, asked, is_set);
        for object in objects.into_iter().filter(|_| release.spec.cluster.is_none()) {
            needs.object(object, release, by_name);
        }
        needs.grant(&name, home, release.spec.service_account())
    }

    /// Those of an account in the other cluster, where `asked` is what was read there. It does its own watching.
    pub fn rights_away(self, namespace: &str, account: &str, by_name: bool) -> Rights {
        let (name, mut needs) = (self.role_name(), Needs::new(&|_| None, &self.objects));
        let Self { release, set, objects, asked } = self;
        if let Some((_, members)) = set.filter(|_| Place::of(release).namespace().is_some()) {
            needs.members = members;
            needs.grants.allow(&ObjectId::new("", "Namespace", "", ""), "namespaces", &["get", "list", "watch"]);
        }
        let home = release.metadata.namespace.as_deref().unwrap_or_default();
        let awaited = release.spec.depends_on.iter().filter(|dependency| !dependency.is_release());
        let awaited: Vec<_> = awaited.map(|dependency| dependency_id(dependency, home)).collect();
        // Listing shows every object of the kind, which granting by name is meant to prevent.
        let watched =
            objects.iter().map(|object| &object.id).chain(&asked.read).chain(&asked.looked_up).chain(&awaited);
        for id in watched.filter(|_| !by_name) {
            needs.allow(&id.with_name(""), &["list", "watch"]);
        }
        for id in awaited.iter().chain([&ObjectId::new("", "Namespace", "", "kube-system")]) {
            needs.allow(id, &["get"]);
        }
        needs.questions(&release.spec, &asked);
        for object in objects {
            needs.object(object, release, by_name);
        }
        needs.grant(&name, namespace, account)
    }

    fn role_name(&self) -> String {
        let home = self.release.metadata.namespace.as_deref().unwrap_or_default();
        match &self.set {
            // A release can have the same name.
            Some((set, _)) => format!("trel:{home}:set:{set}"),
            None => format!("trel:{home}:{}", self.release.name_any()),
        }
    }
}

pub fn service_account(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}})
}

struct Needs<'a> {
    served: &'a dyn Fn(&ObjectId) -> Option<String>,
    grants: Grants,
    /// The namespaces of a set.
    members: BTreeSet<String>,
    definitions: Vec<Value>,
}

fn dependency_id(dependency: &Dependency, home: &str) -> ObjectId {
    let given = dependency.api_version.as_deref().zip(dependency.kind.as_deref());
    let (api_version, kind) = given.unwrap_or(("trel.dev/v1alpha1", "TemplateRelease"));
    let group = split_api_version(api_version).0;
    let is_global = Scope::of_built_in(group, kind).or(Scope::of_well_known(group, kind)) == Some(Scope::Cluster);
    let namespace = if is_global { "" } else { dependency.namespace.as_deref().unwrap_or(home) };
    ObjectId::new(group, kind, namespace, &dependency.name)
}

impl<'a> Needs<'a> {
    fn new(served: &'a dyn Fn(&ObjectId) -> Option<String>, objects: &[&Object]) -> Self {
        let definitions = objects.iter().filter(|object| object.id.kind == "CustomResourceDefinition");
        let definitions = definitions.filter_map(|object| object.json.parse().ok()).collect();
        Self { served, grants: Grants::default(), members: BTreeSet::new(), definitions }
    }

    fn grant(self, name: &str, namespace: &str, account: &str) -> Rights {
        let mut objects = Vec::from_iter((account != "default").then(|| service_account(namespace, account)));
        objects.extend(self.grants.objects(name, namespace, account));
        let namespaces = self.grants.namespaces().chain([namespace]).map(str::to_owned).collect();
        Rights { objects, namespaces, reach_every_secret: self.grants.covers_all("secrets") }
    }

    fn plural(&self, id: &ObjectId) -> String {
        let specs = self.definitions.iter().map(|definition| &definition["spec"]);
        let mut defined = specs.filter(|spec| spec["group"] == *id.group && spec["names"]["kind"] == *id.kind);
        let defined = defined.find_map(|spec| spec["names"]["plural"].as_str()).map(str::to_owned);
        defined.or_else(|| (self.served)(id)).unwrap_or_else(|| k8s::likely_plural(&id.kind))
    }

    /// A set's rights in one of its namespaces hold in all, for those that are yet to come.
    fn reach<'b>(&self, namespace: &'b str) -> &'b str {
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

    fn inputs(&mut self, TemplateRelease { metadata, spec, .. }: &TemplateRelease, asked: Asked, is_set: bool) {
        let home = metadata.namespace.as_deref().unwrap_or_default();
        self.questions(spec, &asked);
        let mut named = asked.named;
        named.extend(spec.webhook.iter().map(|webhook| ObjectId::new("", "Secret", home, &webhook.secret_name)));
        let receivers = spec.notify.iter().filter_map(|receiver| receiver.secret_name.as_ref());
        named.extend(receivers.map(|name| ObjectId::new("", "Secret", home, name)));
        // With --source the render has not read them.
        let signers = spec.sources.iter().filter_map(|source| source.verify.as_ref());
        named.extend(signers.map(|verify| ObjectId::new("", "Secret", home, &verify.secret_name)));
        let logins = spec.sources.iter().filter_map(|source| source.secret_name());
        let keys = spec.decryption.iter().map(|decryption| &*decryption.secret_name);
        let cluster = spec.cluster.iter().filter(|_| !is_set).map(|cluster| &*cluster.secret_name);
        named.extend(logins.chain(keys).chain(cluster).map(|name| ObjectId::new("", "Secret", home, name)));
        for from in spec.sources.iter().filter_map(|source| source.flux.as_ref()) {
            let namespace = from.namespace.as_deref().unwrap_or(home);
            named.insert(ObjectId::new(FLUX_GROUP, &format!("{:?}", from.kind), namespace, &from.name));
        }
        for dependency in &spec.depends_on {
            let id = dependency_id(dependency, home);
            let is_neighbour = dependency.kind.is_none() && id.namespace == home;
            let is_at_home = dependency.is_release() || spec.cluster.is_none();
            named.extend((is_at_home && !is_neighbour).then_some(id));
        }
        // These are read where they are, even if that is one of a set's namespaces.
        named.iter().for_each(|id| self.grants.allow(id, &self.plural(id), &["get"]));
    }

    /// What the render has asked of the cluster by itself.
    fn questions(&mut self, spec: &TemplateReleaseSpec, asked: &Asked) {
        let mut inputs = &asked.read - &asked.named;
        // Without the right to look, a reference counts as sound.
        if spec.pipeline.references.as_ref().is_some_and(|references| references.dangling == Some(Dangling::Fail)) {
            inputs.extend(asked.referred_to.iter().cloned());
        }
        inputs.iter().for_each(|id| self.allow(id, &["get"]));
        for id in &asked.looked_up {
            self.allow(id, if id.name.is_empty() { &["list"] } else { &["get"] });
        }
        for namespace in &asked.helm_records {
            // To go on with helm's count.
            self.allow(&ObjectId::new("", "Secret", namespace, ""), &["list"]);
        }
    }

    fn object(&mut self, Object { id, json, handling, .. }: &Object, release: &TemplateRelease, by_name: bool) {
        let Ok(object) = serde_json::from_str::<Live>(json) else { return };
        let is_hook = Hook::read(|name| object.annotation(name), handling.follows_argo).is_some();
        let has_fixed_name = !is_hook || !id.name.contains(NAME_PLACEHOLDER);
        let granted =
            if has_fixed_name && (by_name || id.namespace.is_empty()) { id.clone() } else { id.with_name("") };
        let never_deletes =
            !release.spec.prune.is_enabled() && release.spec.deletion_policy == Some(DeletionPolicy::Orphan);
        let is_marked = find_mark(Wish::Recreate, |map, name| object.value["metadata"][map][name].as_str()).is_some();
        let is_replaced = is_hook
            || apply::Force::of(&release.spec).reaches(id, is_marked)
            || object.annotation("trel.dev/recreate").is_some();
        let is_deleted =
            is_replaced || (!never_deletes && apply::reason_to_stay(id, &object, &ReleaseName::of(release)).is_none());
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
