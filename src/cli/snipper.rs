//! `trel snipper`: applies selector transforms to a YAML file.

use std::process::ExitCode;

use super::{input, output};
use crate::sandbox::{self, Limits};
use crate::snipper;
use crate::yaml::{self, Json, Result};

/// Apply Snipper transformers to YAML
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel snipper deployment.yaml prod.yaml eu.yaml
  helm template ./chart | trel snipper - pull-policy.yaml -o json")]
pub struct Args {
    /// The YAML to change, or - for standard input. Every document in it is handled
    template: String,

    /// Maps from selectors to values, applied in order
    #[arg(value_name = "TRANSFORMER", required = true)]
    transformers: Vec<String>,

    /// json prints one value for each document
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: output::Format,

    #[command(flatten)]
    limits: Limits,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    // One rule can put a large value in every place of a large file.
    sandbox::confine(&args.limits, || transform(args).map(|()| ExitCode::SUCCESS))
}

fn transform(args: &Args) -> Result<()> {
    let mut documents = yaml::read(&input::read(&args.template)?)?;
    documents.retain(|document| !document.is_null());
    for transformer in &args.transformers {
        let rules = snipper::read(&input::read(transformer)?)?;
        snipper::apply(&rules, &mut documents.iter_mut().collect::<Vec<_>>())?.iter().for_each(output::report);
    }
    let values = documents.iter().map(|document| &document.value);
    let text = match args.output {
        output::Format::Yaml => yaml::write_documents(values),
        output::Format::Json => values.map(|value| Ok(Json::default().write(value)? + "\n")).collect::<Result<_>>()?,
    };
    args.limits.check_output(text.len())?;
    output::print_data(text)
}
