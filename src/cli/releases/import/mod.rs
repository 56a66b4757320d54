//! `trel import`: turns another tool's resources into releases.

mod files;
mod helm;
mod whole;

use std::path::PathBuf;
use std::process::ExitCode;

use super::output::{self, Format};
use super::{load, style, tree};
use crate::sandbox::Limits;
use crate::yaml::{Diagnostic, Result};

/// Convert the resources of Flux, Argo CD and kapp-controller, and what helm has installed, to releases
///
/// Each field that cannot be carried over gets a warning. A Flux source that is in the input becomes a source of
/// trel's own. One that is not is referred to, and Flux goes on fetching it.
///
/// helm/NAME reads helm's record of that release from the cluster, with your rights. A path that exists wins.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel import --tree clusters/prod --write trel/prod
  trel import clusters/prod/shop.yaml > release.yaml
  kubectl get helmreleases,helmrepositories -A -o yaml | trel import -
  trel import helm/cache -n shop --repository oci://registry.example.com/charts")]
pub struct Args {
    /// Files that hold the resources and their sources (- for standard input), or one release of helm
    #[arg(value_name = "FILE|helm/NAME", required_unless_present = "tree", conflicts_with = "tree")]
    files: Vec<String>,

    /// json prints one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    helm: helm::Args,

    #[command(flatten)]
    tree: tree::Args,

    /// Write the releases, their rights and a root release into this new folder
    #[arg(long, value_name = "OUT", requires = "tree", help_heading = "Tree")]
    write: Option<String>,

    /// Take the files of Flux's source object NAME from a local folder
    #[arg(long = "source", value_name = "NAME=DIR", value_parser = load::parse_source, requires = "tree", help_heading = "Tree")]
    sources: Vec<(String, PathBuf)>,

    /// Objects that only the cluster has, such as the GitRepository flux-system
    #[arg(long, value_name = "FILE", requires = "tree", help_heading = "Tree")]
    with: Vec<String>,

    /// The Kubernetes version that charts see
    #[arg(long, value_name = "VERSION", requires = "tree", help_heading = "Tree")]
    kube_version: Option<String>,

    #[command(flatten, next_help_heading = "Limits")]
    limits: Limits,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let options = load::Args {
        namespace: args.helm.namespace.clone(),
        sources: args.sources.clone(),
        with: args.with.clone(),
        kube_version: args.kube_version.clone(),
        limits: args.limits,
        ..load::Args::default()
    };
    if let Some(request) = args.tree.request(&options)? {
        return whole::run(&request, args.write.as_deref(), args.output);
    }
    let (objects, warnings) = match (args.files.iter().find_map(|file| helm::release_name(file)), &args.files[..]) {
        (Some(name), [argument]) => helm::convert(name, &args.helm).map_err(|error| error.context(argument))?,
        (Some(name), _) => {
            return Err(Diagnostic::error(format!(
                "there is no file helm/{name}, and a release of helm is imported alone"
            )));
        }
        (None, files) if args.helm.are_given() => {
            let error = Diagnostic::error(format!(
                "{} is read as a path, and these options are for helm/NAME",
                files.join(", ")
            ));
            return Err(error.help("a path that exists wins, so run it in a folder that has none of that name"));
        }
        (None, files) => files::convert(files)?,
    };
    warnings.iter().for_each(output::report);
    let releases = objects.iter().filter(|object| object.str_at(&["kind"]) == Some("TemplateRelease")).count();
    output::remark(format_args!(
        "{}, with {}",
        style::counted(releases, "release"),
        style::counted(warnings.len(), "warning")
    ));
    args.output.print_objects(objects).map(|()| ExitCode::SUCCESS)
}
