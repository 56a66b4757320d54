//! What the test asked for, and when.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::support::*;

/// The audit policy names this namespace and the tenants.
pub const HOME: &str = "chaos";
/// The first is the canary, and never leaves the set.
pub const TENANTS: [&str; 3] = ["chaos-a", "chaos-b", "chaos-c"];
pub const SET: &str = "base";
/// The release whose objects are in another cluster, in a namespace that is called [`HOME`] too.
pub const AWAY: &str = "away";
/// The four releases and the set. The name of an object starts with that of its owner.
pub const OWNERS: [&str; 5] = ["halts", "reverts", "manual", AWAY, SET];
/// In every namespace, and in no render.
pub const SECRETS: [&str; 2] = ["outside-0", "outside-1"];

/// Seconds since the epoch. The test and the API server share a clock.
pub type Time = f64;

pub fn now() -> Time {
    Timestamp::now().as_duration().as_secs_f64()
}

/// What varies in an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    /// Its value, port or image tag.
    pub number: u16,
    pub wave: u8,
    /// For a Deployment: the outside Secret that it reads.
    pub secret: Option<&'static str>,
    /// For a Deployment: whether it reads its owner's [`anchor`].
    pub reads_anchor: bool,
    /// For a Deployment: whether its pods crash.
    pub fails: bool,
}

/// By `Kind/name`.
pub type Render = BTreeMap<String, Object>;

/// The ConfigMap that never leaves a render, since an empty one would wait for approval.
pub fn anchor(owner: &str) -> String {
    format!("ConfigMap/{owner}-anchor")
}

pub fn is_hook(id: &str) -> bool {
    id.starts_with("Job/")
}

pub fn is_kept(id: &str) -> bool {
    id.ends_with("-kept")
}

pub fn owner_of(id: &str) -> Option<&'static str> {
    OWNERS.into_iter().find(|owner| id.contains(&format!("/{owner}-")))
}

pub fn resource(owner: &str) -> String {
    if owner == SET { format!("TemplateReleaseSet/{owner}") } else { format!("TemplateRelease/{owner}") }
}

/// The release that manages an owner's objects in a namespace.
pub fn release_of(owner: &str, namespace: &str) -> String {
    if owner == SET { format!("{SET}.{namespace}") } else { owner.to_owned() }
}

/// A release's owner, and the namespace of its objects.
pub fn place_of(release: &str) -> (&str, &str) {
    release.split_once('.').unwrap_or((release, HOME))
}

impl Object {
    pub fn manifest(&self, id: &str) -> Value {
        let (kind, name) = id.split_once('/').unwrap();
        let number = self.number;
        let mut manifest = match kind {
            "ConfigMap" => with(&config(name, &number.to_string()), json!({"data": {format!("only-{number}"): "1"}})),
            "Service" => service(name, number),
            "Job" => annotated(&job(name, &format!("hook:{number}")), "helm.sh/hook", "pre-install,pre-upgrade"),
            _ => self.deployment(name),
        };
        if is_kept(id) {
            manifest = annotated(&manifest, "trel.dev/prune", "keep");
        }
        if self.wave != 0 {
            manifest = annotated(&manifest, "trel.dev/wave", &self.wave.to_string());
        }
        manifest.parse().unwrap()
    }

    fn deployment(&self, name: &str) -> String {
        let mut manifest = deployment(name, &format!("web:{}", self.number));
        if self.fails {
            // A short `health.timeout` would also fail sound revisions on a busy machine.
            manifest = with(&deployment(name, "failing"), json!({"spec": {"progressDeadlineSeconds": 1}}));
        }
        let mut sources = Vec::new();
        if let Some(secret) = self.secret {
            sources.push(json!({"secretRef": {"name": secret}}));
        }
        if self.reads_anchor {
            let (owner, _) = name.split_once('-').unwrap();
            sources.push(json!({"configMapRef": {"name": format!("{owner}-anchor")}}));
        }
        if sources.is_empty() { manifest } else { with_container(&manifest, json!({"envFrom": sources})) }
    }
}

/// The part of a pod template that a render or an edit has a say in.
pub fn pod_essence(object: &Value) -> Value {
    let container = &object["spec"]["template"]["spec"]["containers"][0];
    json!([container["image"], container["envFrom"]])
}

/// The part of an object that a render or an edit has a say in.
pub fn essence(object: &Value) -> Value {
    let spec = &object["spec"];
    let ports = spec["ports"].as_array().map(|ports| ports.iter().map(|port| &port["port"]).collect::<Vec<_>>());
    json!([object["data"], ports, pod_essence(object), spec["replicas"], object["metadata"]["labels"]["added"]])
}

/// One spec of an owner. Its source is named `vINDEX`, by which a status says where a revision came from.
#[derive(Clone, Debug)]
pub struct Version {
    pub asked: Time,
    pub generation: u64,
    pub render: Render,
}

pub struct Rotation {
    pub at: Time,
    pub namespace: &'static str,
    pub secret: &'static str,
}

/// From before one request was sent until after another was answered.
#[derive(Clone, Copy)]
pub struct Span {
    pub from: Time,
    pub to: Time,
}

#[derive(Default)]
pub struct Model {
    pub versions: BTreeMap<&'static str, Vec<Version>>,
    pub rotations: Vec<Rotation>,
    /// When a tenant did not match the set. One that still does not has a span without an end.
    pub absences: Vec<(&'static str, Span)>,
    /// When an API server was down.
    pub outages: Vec<Span>,
}

impl Model {
    pub fn latest(&self, owner: &str) -> &Render {
        &self.versions[owner].last().unwrap().render
    }

    pub fn is_member(&self, tenant: &str) -> bool {
        !self.absences.iter().any(|(absent, span)| *absent == tenant && span.to == Time::INFINITY)
    }

    /// What should be in a namespace of the hub in the end.
    pub fn wanted_in(&self, namespace: &str) -> Render {
        let mut wanted = Render::new();
        for owner in OWNERS {
            if owner != AWAY && (owner == SET) == (namespace != HOME) && self.is_member(namespace) {
                wanted.extend(self.latest(owner).clone());
            }
        }
        wanted
    }
}
