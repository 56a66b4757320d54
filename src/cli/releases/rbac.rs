//! `trel rbac`: the ServiceAccount and the rights that a release needs.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::Mutex;

use kube::ResourceExt;
use serde_json::json;

use super::output::{self, Format};
use super::{connection, load};
use crate::engine::Rendered;
use crate::k8s::ObjectId;
use crate::sync::locked;
use crate::view::load::{Asked, Loaded, Loader};
use crate::view::rights::Deployer;
use crate::yaml::{Diagnostic, Node, Origin, Result};

/// Print the ServiceAccount, Roles and bindings that a release or a set needs
///
/// Inputs and cluster-scoped objects are granted by name. Other objects are granted by kind in their namespace, so
/// that the release can add, rename and prune them. A set gets those in every namespace, since its own come and go.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel rbac release.yaml | kubectl apply -f -
  trel rbac release.yaml --by-name > rights.yaml
  trel rbac set.yaml --live
  trel rbac fleet.yaml --remote | kubectl --context prod-eu apply -f -")]
pub struct Args {
    /// Grant every object by name. Adding or pruning one then takes rights for both its old and its new render
    #[arg(long)]
    by_name: bool,

    /// For a release or a set with other clusters: print the rights of its `cluster.serviceAccount`, to apply there
    #[arg(long)]
    remote: bool,

    /// json prints one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    given: load::Given,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let on = args.given.cluster.connect()?;
    let location = load::location(args.given.path())?;
    let options = args.given.options.read()?;
    let asked_away = Mutex::new(Asked::default());
    let (loader, renders) = connection::wait(on.as_ref(), async |client| {
        let loader = Loader::open(client, &location, &options).await?;
        let renders = loader.each(|unit| async {
            let Rendered { objects, occasional_hooks, .. } = loader.render(&unit).await?;
            locked(&asked_away).add(unit.away.map(|away| away.take_asked()).unwrap_or_default());
            Ok(([objects, occasional_hooks].concat(), unit.release))
        });
        let renders = renders.await?;
        Ok((loader, renders))
    })?;
    let (_, first) =
        renders.first().ok_or_else(|| Diagnostic::error("the set matches nothing").help("name one with --for"))?;
    let members = renders.iter().filter_map(|(_, release)| release.spec.target_namespace.clone()).collect();
    let set = if let Loaded::Set(set) = loader.loaded() { Some((set.name_any(), members)) } else { None };
    let objects: Vec<_> = renders.iter().flat_map(|(objects, _)| objects).collect();
    let made: BTreeSet<_> =
        objects.iter().filter(|it| it.id.kind == "Namespace").map(|it| it.id.name.as_str()).collect();
    let served = |id: &ObjectId| {
        let on = on.as_ref()?;
        Some(on.wait(on.client.discovery().resource_in_any_version(&id.group, &id.kind)).ok()?.plural)
    };
    let mut asked = loader.surroundings().take_asked();
    if let Loaded::Set(set) = loader.loaded() {
        asked.named.extend(set.spec.notify.iter().filter_map(|receiver| {
            Some(ObjectId::new("", "Secret", set.metadata.namespace.as_deref()?, receiver.secret_name.as_ref()?))
        }));
    }
    let deployer = Deployer { release: first, set, objects, asked };
    let rights = if args.remote {
        let account = first.spec.cluster.as_ref().and_then(|cluster| cluster.service_account.as_ref());
        let account =
            account.ok_or_else(|| Diagnostic::error("--remote needs `cluster.serviceAccount` in the spec"))?;
        let deployer = Deployer { asked: locked(&asked_away).clone(), ..deployer };
        deployer.rights_away(&account.namespace, &account.name, args.by_name)
    } else {
        deployer.rights(args.by_name, &served)
    };

    if !args.remote && first.spec.service_account() == "default" {
        let warning = "these rights go to the ServiceAccount `default`, and so to most pods of its namespace";
        output::report(&Diagnostic::warning(warning).help("set spec.serviceAccountName"));
    }
    if rights.reach_every_secret {
        let warning = "these rights reach every Secret in the cluster, with the operator's own";
        output::report(&Diagnostic::warning(warning).help("--by-name grants only the Secrets that are rendered"));
    }
    // A Role cannot be made before its namespace is.
    let is_here = args.remote || first.spec.cluster.is_none();
    let made = made.into_iter().filter(|namespace| is_here && rights.namespaces.contains(*namespace));
    let made = made.map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    let printed = made.chain(rights.objects).map(|object| Node::from_json(&object, &Origin::default()));
    args.output.print_objects(printed.collect()).map(|()| ExitCode::SUCCESS)
}
