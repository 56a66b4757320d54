//! `app`: a Deployment and its Service, and on request an Ingress, an autoscaler and a disruption budget.

use serde_json::json;

use super::{Given, Tree, object_of, tree};
use crate::k8s::Quantity;
use crate::yaml::{Diagnostic, Node, Result, Value};

pub const PARAMETERS: [&str; 24] = [
    "name",
    "image",
    "port",
    "replicas",
    "resources",
    "env",
    "env_from",
    "mounts",
    "command",
    "args",
    "labels",
    "probe",
    "service_account",
    "pull_secrets",
    "service_port",
    "host",
    "tls_secret",
    "ingress_class",
    "autoscale",
    "min_available",
    "max_unavailable",
    "liveness",
    "restricted",
    "user",
];

const DEFAULT_PORT: i64 = 8080;
const DEFAULT_SERVICE_PORT: i64 = 80;
const DEFAULT_CPU_PERCENT: i64 = 80;
const PORT_NAME: &str = "http";

pub fn app(given: &Given) -> Result<Tree> {
    let name = given.text("name")?;
    let selector = json!({"app.kubernetes.io/name": name});
    let mut labels = object_of(given.texts("labels")?);
    labels["app.kubernetes.io/name"] = name.into();
    let object = |api_version: &str, kind: &str, spec: Tree| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec});

    if given.get("autoscale").and(given.get("replicas")).is_some() {
        return Err(Diagnostic::error("give replicas or autoscale, not both"));
    }
    let template = json!({"metadata": {"labels": labels}, "spec": pod(given)?});
    let port = json!({"name": PORT_NAME, "port": given.integer("service_port")?.unwrap_or(DEFAULT_SERVICE_PORT), "targetPort": PORT_NAME});
    let mut objects = vec![
        object(
            "apps/v1",
            "Deployment",
            json!({"replicas": given.integer("replicas")?, "selector": {"matchLabels": selector}, "template": template}),
        ),
        object("v1", "Service", json!({"selector": selector, "ports": [port]})),
    ];
    objects.extend(ingress(given)?.map(|spec| object("networking.k8s.io/v1", "Ingress", spec)));
    objects.extend(autoscaler(given)?.map(|spec| object("autoscaling/v2", "HorizontalPodAutoscaler", spec)));
    match (given.tree("min_available")?, given.tree("max_unavailable")?) {
        (Tree::Null, Tree::Null) => {}
        (least, most) if least.is_null() || most.is_null() => {
            let spec = json!({"minAvailable": least, "maxUnavailable": most, "selector": {"matchLabels": selector}});
            objects.push(object("policy/v1", "PodDisruptionBudget", spec));
        }
        _ => return Err(Diagnostic::error("give min_available or max_unavailable, not both")),
    }
    Ok(objects.into())
}

fn pod(given: &Given) -> Result<Tree> {
    let variable = |(name, node): (String, &Node)| match node.as_map() {
        Some(_) => Ok(json!({"name": name, "valueFrom": tree(node)?})),
        None if node.is_scalar() && !node.is_null() => Ok(json!({"name": name, "value": node.to_string()})),
        None => Err(Diagnostic::error(format!(
            "env: the value of `{name}` must be a scalar or a valueFrom, found {}",
            node.type_name()
        ))),
    };
    let from = |config: &Node| match config_name(config, None)? {
        ("Secret", name) => Ok(json!({"secretRef": {"name": name}})),
        (_, name) => Ok(json!({"configMapRef": {"name": name}})),
    };
    let mut volumes = Vec::new();
    let mut mounts = Vec::new();
    for (path, config) in given.entries("mounts")? {
        let (kind, name) = config_name(config, None)?;
        // A config's own name can be too long for a volume's, and can change when an overlay renames it.
        let volume = format!("{}-{}", kind.to_lowercase(), volumes.len());
        volumes.push(match kind {
            "Secret" => json!({"name": volume, "secret": {"secretName": name}}),
            _ => json!({"name": volume, "configMap": {"name": name}}),
        });
        mounts.push(json!({"name": volume, "mountPath": path, "readOnly": true}));
    }
    let is_restricted = given.typed("restricted", "a bool", Value::as_bool)?.unwrap_or(false);
    let user = given.integer("user")?;
    if user.is_some_and(|user| !(0..=i64::from(i32::MAX)).contains(&user)) {
        return Err(Diagnostic::error(format!("user: expected an ID from 0 to {}", i32::MAX)));
    }
    if is_restricted && user == Some(0) {
        return Err(Diagnostic::error("restricted pods cannot run as user 0"));
    }
    let pull_secret = |secret| Ok(json!({"name": config_name(secret, Some("Secret"))?.1}));
    Ok(json!({
        "serviceAccountName": given.optional_text("service_account")?,
        "imagePullSecrets": given.items("pull_secrets")?.iter().map(pull_secret).collect::<Result<Vec<_>>>()?,
        "securityContext": {
            "runAsNonRoot": is_restricted.then_some(true),
            "runAsUser": user,
            "seccompProfile": is_restricted.then(|| json!({"type": "RuntimeDefault"})),
        },
        "containers": [{
            "name": given.text("name")?,
            "image": given.text("image")?,
            "command": given.items("command")?.iter().map(|word| word.to_string()).collect::<Vec<_>>(),
            "args": given.items("args")?.iter().map(|word| word.to_string()).collect::<Vec<_>>(),
            "ports": [{"name": PORT_NAME, "containerPort": given.integer("port")?.unwrap_or(DEFAULT_PORT)}],
            "env": given.entries("env")?.map(variable).collect::<Result<Vec<_>>>()?,
            "envFrom": given.items("env_from")?.iter().map(from).collect::<Result<Vec<_>>>()?,
            "resources": match given.get("resources").and_then(|resources| resources.as_str()) {
                Some(text) => resources(text)?,
                None => given.tree("resources")?,
            },
            "readinessProbe": probe(given, "probe")?,
            "livenessProbe": probe(given, "liveness")?,
            "volumeMounts": mounts,
            "securityContext":
                is_restricted.then(|| json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}})),
        }],
        "volumes": volumes,
    }))
}

fn probe(given: &Given, name: &str) -> Result<Tree> {
    if given.get(name).is_some_and(|probe| probe.as_map().is_some()) {
        return given.tree(name);
    }
    let path = given.typed(name, "an HTTP path or a dict", Value::as_str)?;
    Ok(path.map_or(Tree::Null, |path| json!({"httpGet": {"path": path, "port": PORT_NAME}})))
}

/// The kind and name of a ConfigMap or Secret that is given as the object itself, or as `Secret/name`.
fn config_name<'a>(config: &'a Node, only: Option<&'a str>) -> Result<(&'a str, &'a str)> {
    let named = match config.as_str() {
        Some(text) => text.split_once('/').or(only.map(|kind| (kind, text))),
        None => config.str_at(&["kind"]).zip(config.str_at(&["metadata", "name"])),
    };
    let known = named.and_then(|(kind, name)| {
        Some((["ConfigMap", "Secret"].into_iter().find(|own| own.eq_ignore_ascii_case(kind))?, name))
    });
    known.filter(|(kind, _)| only.is_none_or(|only| only == *kind)).ok_or_else(|| {
        Diagnostic::error(format!("expected a {}", only.unwrap_or("ConfigMap or Secret")))
            .help(r#"give the object itself, or its name as "ConfigMap/name" or "Secret/name""#)
    })
}

fn ingress(given: &Given) -> Result<Option<Tree>> {
    let Some(host) = given.optional_text("host")? else {
        let orphan = ["tls_secret", "ingress_class"].into_iter().find(|name| given.get(name).is_some());
        return orphan.map_or(Ok(None), |name| Err(Diagnostic::error(format!("{name} needs host"))));
    };
    let secret = given.get("tls_secret").map(|secret| config_name(secret, Some("Secret"))).transpose()?;
    let backend = json!({"service": {"name": given.text("name")?, "port": {"name": PORT_NAME}}});
    Ok(Some(json!({
        "ingressClassName": given.optional_text("ingress_class")?,
        "tls": secret.map(|(_, name)| json!([{"hosts": [host], "secretName": name}])),
        "rules": [{"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}],
    })))
}

fn autoscaler(given: &Given) -> Result<Option<Tree>> {
    let Some(settings) = given.get("autoscale") else { return Ok(None) };
    let number = |key| settings.get(key).and_then(|node| node.as_int());
    let is_known =
        |(key, _): (String, &Node)| ["min", "max", "cpu"].into_iter().any(|own| own == key && number(own).is_some());
    let most = number("max").filter(|_| given.entries("autoscale").is_ok_and(|mut entries| entries.all(is_known)));
    let most = most.ok_or_else(|| {
        Diagnostic::error(r#"autoscale: expected a dict of ints such as {"min": 2, "max": 10, "cpu": 80}"#)
    })?;
    let target = json!({"type": "Utilization", "averageUtilization": number("cpu").unwrap_or(DEFAULT_CPU_PERCENT)});
    Ok(Some(json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": given.text("name")?},
        "minReplicas": number("min").unwrap_or(1),
        "maxReplicas": most,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    })))
}

/// `200m-*/256Mi`: CPU and memory, each as request-limit, with `*` for unset.
pub fn resources(text: &str) -> Result<Tree> {
    let usage =
        |error: Diagnostic| error.help(r#"write CPU/memory, each as request-limit or one figure: "200m-1/256Mi""#);
    let (cpu, memory) = text.split_once('/').ok_or_else(|| usage(Diagnostic::error(format!("`{text}` has no `/`"))))?;
    let cpu = cpu.split_once('-').unwrap_or((cpu, "*"));
    let memory = memory.split_once('-').unwrap_or((memory, memory));
    let figure = |figure: &str| match figure.trim() {
        "*" => Ok(None),
        figure => figure.parse::<Quantity>().map(|_| Some(figure.to_owned())).map_err(usage),
    };
    Ok(json!({
        "requests": {"cpu": figure(cpu.0)?, "memory": figure(memory.0)?},
        "limits": {"cpu": figure(cpu.1)?, "memory": figure(memory.1)?},
    }))
}
