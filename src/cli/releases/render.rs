//! `trel render`: prints what the operator would apply.

use std::process::ExitCode;

use super::output::{self, Format};
use super::{connection, load, strict, tree};
use crate::view;
use crate::view::load::Loader;
use crate::yaml::Result;

/// Print the objects that a release or a set would apply
///
/// It needs no cluster. ConfigMaps, Secrets and Namespaces beside the release in its file serve as its inputs.
#[derive(clap::Args)]
#[command(
    mut_arg("path", load::path_or_tree),
    after_help = "Examples:
  trel render release.yaml
  trel render release.yaml --source app=. -o json
  trel render deploy/ -n shop
  trel render set.yaml --for shop
  trel render set.yaml --live
  trel render --tree clusters/prod"
)]
pub struct Args {
    /// json prints one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    strict: strict::Args,

    #[command(flatten)]
    given: load::Given,

    #[command(flatten)]
    tree: tree::Args,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.strict.judge(print(args)?)
}

fn print(Args { output, given, tree, .. }: &Args) -> Result<ExitCode> {
    let on = given.cluster.connect()?;
    if let Some(request) = tree.request(&given.options)? {
        let objects = connection::wait(on.as_ref(), async |client| view::tree::objects(client, &request).await)?;
        return tree::finish(objects, |objects| output.print_objects(objects).map(|()| ExitCode::SUCCESS));
    }
    let location = load::location(given.path())?;
    let options = given.options.read()?;
    let (objects, warnings) =
        connection::wait(on.as_ref(), async |client| Loader::open(client, &location, &options).await?.objects().await)?;
    warnings.iter().for_each(output::report);
    output.print_objects(objects).map(|()| ExitCode::SUCCESS)
}
