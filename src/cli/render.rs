//! `trel render`: prints what the operator would apply, with no cluster.

use std::process::ExitCode;

use super::offline;
use super::output::{self, Format};
use crate::sandbox::Pool;
use crate::yaml::{self, Json, Node, Origin, Result};

/// Print the objects that a release or a set would apply
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel render release.yaml
  trel render release.yaml --source app=. -o json
  trel render deploy/ -n shop
  trel render set.yaml --for shop
  trel render set.yaml --with <(kubectl get namespaces -o yaml)")]
pub struct Args {
    /// A file that holds a TemplateRelease or a TemplateReleaseSet (- for standard input), or a folder to render as a single source
    #[arg(value_name = "FILE|DIR")]
    path: String,

    /// json prints one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    offline: offline::Args,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (objects, warnings) = offline::render(&args.path, &args.offline, &Pool::new(args.offline.limits, 1))?;
    warnings.iter().for_each(output::report);
    output::print(match args.output {
        Format::Yaml => yaml::write_documents(objects.iter().map(|object| &object.value)),
        Format::Json => {
            let origin = Origin::default();
            let mut list = Node::from_json(&serde_json::json!({"apiVersion": "v1", "kind": "List"}), &origin);
            list.entry("items", &origin).value = objects.into();
            Json { indent: 2, ..Json::default() }.write(&list)? + "\n"
        }
    })?;
    Ok(ExitCode::SUCCESS)
}
