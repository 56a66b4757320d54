//! `trel import`: turns another tool's resources into releases.

mod flux;
mod flux_verify;
mod helm;
mod kapp;
mod remainder;

use std::process::ExitCode;

use serde_json::{Value, json};

use self::remainder::Remainder;
use super::output::{self, Format};
use super::{input, style};
use crate::api::TemplateRelease;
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

/// Takes from the resource's spec what it carries over, and returns the release's. It can look up other documents.
type Converter = fn(&mut Remainder, &[Node]) -> Result<Value>;

const CONVERTERS: [(&str, &str, Converter); 3] = [
    ("kustomize.toolkit.fluxcd.io/", "Kustomization", flux::kustomization),
    ("helm.toolkit.fluxcd.io/", "HelmRelease", flux::helm_release),
    ("kappctrl.k14s.io/", "App", kapp::app),
];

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
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| document.str_at(&[field]).unwrap_or_default());
        let converter = CONVERTERS.iter().find(|(group, own, _)| api_version.starts_with(group) && kind == *own);
        let Some((.., convert)) = converter else { continue };
        let mut spec = Remainder::of(document);
        let converted =
            convert(&mut spec, &documents).map_err(|error| error.context(&spec.owner).at(&document.origin))?;
        let metadata = json!({"name": spec.name, "namespace": spec.namespace});
        let release = json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": metadata, "spec": converted});
        let release = Node::from_json(&remainder::without_blanks(release), &Origin::default());
        TemplateRelease::from_document(&release).map_err(|error| error.context(&spec.owner).at(&document.origin))?;
        releases.push(release);
        warnings.extend(spec.into_warnings());
    }
    if releases.is_empty() {
        return Err(Diagnostic::error(
            "the input holds no Flux Kustomization or HelmRelease, and no kapp-controller App",
        ));
    }
    Ok((releases, warnings))
}
