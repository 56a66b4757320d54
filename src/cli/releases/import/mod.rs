//! `trel import`: turns another tool's resources into releases.

mod helm;

use std::process::ExitCode;

use serde_json::json;

use super::output::{self, Format};
use super::{input, style};
use crate::convert;
use crate::yaml::{Diagnostic, Node, Origin, Result};

/// Convert Flux Kustomizations and HelmReleases, kapp-controller Apps, and what helm has installed, to releases
///
/// Each field that cannot be carried over gets a warning. A Flux source that is in the input becomes a source of
/// trel's own. One that is not is referred to, and Flux goes on fetching it.
///
/// helm/NAME reads helm's record of that release from the cluster, with your rights. A path that exists wins.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel import clusters/prod/shop.yaml > release.yaml
  kubectl get helmreleases,helmrepositories -A -o yaml | trel import -
  trel import helm/cache -n shop --repository oci://registry.example.com/charts")]
pub struct Args {
    /// Files that hold the resources and their sources (- for standard input), or one release of helm
    #[arg(value_name = "FILE|helm/NAME", required = true)]
    files: Vec<String>,

    /// json prints one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    helm: helm::Args,
}

pub fn run(args: &Args) -> Result<ExitCode> {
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
        (None, files) => convert_files(files)?,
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

/// The releases, and the warnings.
fn convert_files(files: &[String]) -> Result<(Vec<Node>, Vec<Diagnostic>)> {
    let documents = files.iter().map(|path| input::documents(path)).collect::<Result<Vec<_>>>()?.concat();
    let mut releases = Vec::new();
    let mut warnings = Vec::new();
    for document in &documents {
        let Some(converted) = convert::release(document, &documents).transpose()? else { continue };
        releases.push(Node::from_json(&json!(converted.release), &Origin::default()));
        warnings.extend(converted.warnings);
    }
    if releases.is_empty() {
        return Err(Diagnostic::error(
            "the input holds no Flux Kustomization or HelmRelease, and no kapp-controller App",
        ));
    }
    Ok((releases, warnings))
}
