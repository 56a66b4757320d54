//! `trel cluster add`: a ServiceAccount in another cluster, and the Secret by which releases reach it.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::connection;
use super::output::{self, Format};
use crate::api::{parse_member, parse_namespace};
use crate::connection::{Error, Login, Scoped};
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Node, Origin, Result};

const RBAC: &str = "rbac.authorization.k8s.io";
const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);
const EXAMPLES: &str = "Examples:
  trel cluster add prod-eu --label fleet=prod --apply -n fleet
  trel cluster add prod-eu --only-namespace shop > prod-eu.yaml";

/// Register other clusters, for releases and sets to deploy to
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Add(Add),
}

/// Make a ServiceAccount in the cluster of a kube context, and print or apply the Secret with its token
///
/// Your own credentials never leave your machine. Running it again gives the same token.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
struct Add {
    /// The kube context of the other cluster
    #[arg(value_name = "CONTEXT")]
    other: String,

    /// The name of the Secret, by which releases know the cluster [default: the context's]
    #[arg(long, value_parser = parse_member)]
    name: Option<String>,

    /// The namespace of the Secret, instead of the current context's
    #[arg(short, long, value_parser = parse_namespace)]
    namespace: Option<String>,

    /// A label for the Secret, which sets select by
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,

    /// Put the ServiceAccount into this namespace, with rights in no other
    #[arg(long, value_name = "NAMESPACE", value_parser = parse_namespace)]
    only_namespace: Option<String>,

    /// The ClusterRole that the ServiceAccount gets
    #[arg(long, value_name = "NAME", default_value = "cluster-admin")]
    role: String,

    /// The address at which the operator reaches the API server, if it is not the context's
    #[arg(long, value_name = "URL")]
    server: Option<String>,

    /// Apply the Secret to the current cluster, and do not print it
    #[arg(long)]
    apply: bool,

    #[command(flatten)]
    hub: connection::Args,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write it as KEY=VALUE")
}

pub fn run(Args { command: Command::Add(add) }: &Args) -> Result<ExitCode> {
    let name = add.name.clone().map_or_else(|| parse_member(&add.other), Ok).map_err(|rule| {
        Diagnostic::error(format!("`{}` cannot be the name of a Secret: {rule}", add.other)).help("give --name")
    })?;
    let hub = add.apply.then(|| add.hub.connect()).transpose()?;
    let namespace = hub.as_ref().map(|hub| hub.namespace(add.namespace.as_deref())).or(add.namespace.clone());
    let context = add.hub.in_context(&add.other);
    let other = context.connect()?;
    let config = other.wait(context.config())?;

    // Nothing is made there for a Secret that the operator would refuse.
    let secret = |token: &str| add.secret(&name, namespace.as_deref(), &config, token);
    let trial = secret("").try_into().map_err(|_| Diagnostic::error("the Secret is malformed"))?;
    Login::read(&trial, None, None).map_err(|why| Diagnostic::error(format!("the context {}: {why}", add.other)))?;

    let secret = secret(&other.wait(add.make_account(&other.client, &name))?);
    let Some(hub) = hub else {
        return Format::Yaml
            .print_objects(vec![Node::from_json(&secret, &Origin::default())])
            .map(|()| ExitCode::SUCCESS);
    };
    hub.wait(apply(&hub.client, &secret))?;
    output::remark(format_args!("applied the Secret {}/{name}", namespace.unwrap_or_default()));
    Ok(ExitCode::SUCCESS)
}

impl Add {
    /// Returns its token.
    async fn make_account(&self, client: &Scoped, cluster: &str) -> Result<String> {
        let name = format!("trel-{cluster}");
        let namespace = self.only_namespace.as_deref().unwrap_or("kube-system");
        let metadata = json!({"name": name, "namespace": namespace});
        let mut binding = json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": self.role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        });
        if self.only_namespace.is_none() {
            binding["kind"] = "ClusterRoleBinding".into();
            binding["metadata"] = json!({"name": name});
        }
        let mut token = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token", "metadata": metadata});
        token["metadata"]["annotations"] = json!({"kubernetes.io/service-account.name": name});
        for object in [json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}), binding, token] {
            apply(client, &object).await?;
        }
        let reach =
            self.only_namespace.as_ref().map_or("the whole cluster".to_owned(), |only| format!("namespace {only}"));
        output::remark(format_args!("the ServiceAccount {namespace}/{name} is {} in {reach}", self.role));
        until_token(client, &ObjectId::new("", "Secret", namespace, &name)).await
    }

    fn secret(&self, name: &str, namespace: Option<&str>, config: &kube::Config, token: &str) -> Value {
        let own = config.cluster_url.to_string();
        let mut cluster = json!({"server": self.server.as_deref().unwrap_or(own.trim_end_matches('/'))});
        if let Some(certificates) = &config.root_cert {
            cluster["certificate-authority-data"] =
                BASE64.encode(certificates.iter().map(|der| pem(der)).collect::<String>()).into();
        }
        if let Some(name) = &config.tls_server_name {
            cluster["tls-server-name"] = name.as_str().into();
        }
        if config.accept_invalid_certs {
            cluster["insecure-skip-tls-verify"] = true.into();
        }
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        });
        let mut metadata = json!({"name": name});
        if let Some(namespace) = namespace {
            metadata["namespace"] = namespace.into();
        }
        for (key, value) in &self.labels {
            metadata["labels"][key] = value.as_str().into();
        }
        let data = json!({"value": BASE64.encode(output::to_yaml(&kubeconfig))});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
    }
}

fn pem(der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| BASE64.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

async fn apply(client: &Scoped, object: &Value) -> Result<()> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (kind, name) = (text("/kind"), text("/metadata/name"));
    let write = async {
        let path = client.resource(text("/apiVersion"), kind).await?.path(text("/metadata/namespace"), name)?;
        let path = format!("{path}?fieldManager=trel-cluster-add&force=true");
        client.send::<IgnoredAny>(Method::PATCH, &path, "application/apply-patch+yaml", object.to_string().into()).await
    };
    write.await.map(drop).map_err(|error: Error| Diagnostic::error(format!("cannot apply the {kind} {name}: {error}")))
}

async fn until_token(client: &Scoped, id: &ObjectId) -> Result<String> {
    let start = Instant::now();
    while start.elapsed() < TOKEN_TIMEOUT {
        let secret = client.get("v1", id).await?;
        let token = secret.and_then(|secret| BASE64.decode(secret.value["data"]["token"].as_str()?).ok());
        if let Some(token) = token.and_then(|token| String::from_utf8(token).ok()) {
            return Ok(token);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Err(Diagnostic::error(format!("the cluster has put no token into {id}")))
}
