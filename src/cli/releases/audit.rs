//! `trel audit`: runs policies on live objects, whether trel manages them or not.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::output::{self, Shape};
use super::style::{PLAIN, counted, paint};
use super::{connection, progress};
use crate::api;
use crate::connection::{Scoped, Served};
use crate::engine::spec::Policy;
use crate::engine::{Policies, Violation, builtin_names};
use crate::k8s::{ObjectId, Workload, split_api_version};
use crate::sandbox::{Limits, Pool};
use crate::yaml::{Diagnostic, Result};

/// Owner references can form a loop.
const MAX_OWNERS: usize = 8;

/// Check live objects against policies
///
/// It exits 1 if a policy denies an object, or if some kind cannot be listed. Without --policy and --policies, it runs
/// every built-in policy that needs no settings.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel audit -A
  trel audit -n shop --policy no-privileged
  trel audit -A --policies policies.yaml -o json")]
pub struct Args {
    /// The namespace to check, instead of the kube context's
    #[arg(short, long, conflicts_with = "all_namespaces")]
    namespace: Option<String>,

    /// Check all namespaces, and cluster-scoped objects
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Run this built-in policy
    #[arg(long = "policy", value_name = "NAME")]
    builtins: Vec<String>,

    /// Run the policies in this YAML file: a list, as in a release's spec.policies
    #[arg(long, value_name = "FILE")]
    policies: Option<PathBuf>,

    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Shape,

    #[command(flatten)]
    cluster: connection::Args,

    #[command(flatten)]
    limits: Limits,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let chosen = chosen_policies(args)?;
    let mut audit = Audit {
        policies: Policies::standalone("policies", &chosen)?,
        pool: Pool::new(args.limits, 1),
        violations: Vec::new(),
        owners: HashMap::new(),
        checked: 0,
    };
    let on = args.cluster.connect()?;
    let only_workloads = chosen.iter().all(|policy| policy.builtin.is_some());
    let unread = on.wait(audit.cluster(&on.client, args, only_workloads))?;

    let violations = audit.without_repeats();
    let text = || violations.iter().map(|found| paint(PLAIN, format!("{}: {found}", action(found))) + "\n").collect();
    args.output.print(|| violations.iter().map(|found| to_json(found)).collect(), text)?;
    output::remark(format_args!("{} in {}", counted(violations.len(), "violation"), counted(audit.checked, "object")));
    Diagnostic::all(unread)?;
    Ok(if violations.iter().any(|found| found.is_denial) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn chosen_policies(args: &Args) -> Result<Vec<Policy>> {
    let builtin = |name: &str| Policy { builtin: Some(name.to_owned()), ..Policy::default() };
    if args.builtins.is_empty() && args.policies.is_none() {
        let needs_no_settings = |policy: &Policy| Policies::standalone("", std::slice::from_ref(policy)).is_ok();
        return Ok(builtin_names().into_iter().map(builtin).filter(needs_no_settings).collect());
    }
    let mut chosen = args.policies.as_deref().map(api::read_policies).transpose()?.unwrap_or_default();
    chosen.extend(args.builtins.iter().map(|name| builtin(name)));
    Ok(chosen)
}

fn action(violation: &Violation) -> &'static str {
    if violation.is_denial { "Deny" } else { "Warn" }
}

fn to_json(violation: &Violation) -> Value {
    let Violation { policy, object, path, message, .. } = violation;
    json!({"policy": policy, "action": action(violation), "object": object, "path": path, "message": message})
}

struct Audit {
    policies: Policies,
    pool: Pool,
    violations: Vec<Violation>,
    /// The controller of each object that has one.
    owners: HashMap<ObjectId, ObjectId>,
    checked: usize,
}

impl Audit {
    /// Returns what could not be read.
    async fn cluster(&mut self, client: &Scoped, args: &Args, only_workloads: bool) -> Result<Vec<Diagnostic>> {
        let _spinner = progress::bar("reading the cluster", None);
        let namespace = (!args.all_namespaces).then(|| args.namespace.as_deref().unwrap_or(client.default_namespace()));
        let mut done = HashSet::new();
        let mut unread = Vec::new();
        for served in client.discovery().served().await? {
            let group = split_api_version(&served.resource.api_version).0;
            let is_relevant =
                if only_workloads { Workload::of(group, &served.kind).is_some() } else { served.kind != "Event" };
            let is_in_reach = served.is_listable && (served.resource.namespaced || namespace.is_none());
            if !is_relevant || !is_in_reach || !done.insert((group.to_owned(), served.kind.clone())) {
                continue;
            }
            let mut page = Some(String::new());
            while let Some(position) = page.take() {
                match client.page(&served.resource, namespace, "", &position).await {
                    Ok((objects, next)) => {
                        self.check(&served, objects)?;
                        page = next;
                    }
                    // Its definition has just been deleted, and its objects with it.
                    Err(error) if error.code() == Some(404) => {}
                    Err(error) => {
                        unread.push(Diagnostic::from(error).context(format!("cannot list {}", served.resource.plural)))
                    }
                }
            }
        }
        Ok(unread)
    }

    fn check(&mut self, served: &Served, objects: Vec<Value>) -> Result<()> {
        let mut texts = Vec::new();
        for mut object in objects {
            // The items of a list of a built-in kind lack these.
            (object["apiVersion"], object["kind"]) =
                (served.resource.api_version.as_str().into(), served.kind.as_str().into());
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
            let id = |of: &Value, name: &Value| {
                let [api_version, kind, name] =
                    [&of["apiVersion"], &of["kind"], name].map(|text| text.as_str().unwrap_or_default());
                ObjectId::new(split_api_version(api_version).0, kind, namespace, name)
            };
            let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            if let Some(owner) = owners.find(|owner| owner["controller"] == true) {
                // A Deployment's history runs nothing.
                if served.kind == "ReplicaSet" && object["spec"]["replicas"] == 0 {
                    continue;
                }
                self.owners.insert(id(&object, &object["metadata"]["name"]), id(owner, &owner["name"]));
            }
            object["metadata"]["managedFields"].take();
            texts.push(object.to_string());
        }
        self.checked += texts.len();
        if !texts.is_empty() {
            self.violations.extend(self.pool.check(&self.policies, texts)?.violations);
        }
        Ok(())
    }

    /// Leaves out what an object has merely inherited from a controller that is reported for the same.
    fn without_repeats(&self) -> Vec<&Violation> {
        // A pod's containers are at another path than its template's.
        fn gist(violation: &Violation) -> (&str, &str, &str) {
            (&violation.policy, violation.path.rsplit("spec.").next().unwrap_or_default(), &violation.message)
        }
        let all: HashSet<_> = self.violations.iter().map(|found| (&found.object, gist(found))).collect();
        let is_inherited = |found: &Violation| {
            let owners = std::iter::successors(self.owners.get(&found.object), |owner| self.owners.get(owner));
            owners.take(MAX_OWNERS).any(|owner| *owner != found.object && all.contains(&(owner, gist(found))))
        };
        let mut kept: Vec<_> = self.violations.iter().filter(|found| !is_inherited(found)).collect();
        kept.sort_by_key(|found| (&found.object.namespace, &found.object.kind, &found.object.name));
        kept
    }
}
