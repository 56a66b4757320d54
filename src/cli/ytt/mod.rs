//! `trel ytt`: takes ytt's flags and prints ytt's bytes.

mod inputs;
mod marks;
mod print;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;

use super::output;
use crate::sandbox::{self, Limits};
use crate::yaml::{Diagnostic, Result, Value};
use crate::ytt::{self, Input, Settings, YamlOptions};

/// Render ytt templates, as ytt 0.52 does
#[derive(clap::Args)]
#[command(
    args_override_self = true,
    mut_args = super::switch::with_value,
    after_help = "Examples:
  trel ytt -f config/ -v replicas=3
  trel ytt -f config/ --data-values-file prod.yml --output-files out/
  helm template ./chart | trel ytt -f - -f overlay.yml"
)]
pub struct Args {
    /// `version` prints the version of ytt that trel follows
    #[arg(value_name = "COMMAND", value_parser = ["template", "version"], hide = true)]
    command: Option<String>,

    #[command(flatten)]
    inputs: inputs::Args,

    /// Change how files are treated: PATTERN:KEY=VALUE, with the keys path, exclude, type, for-output and exclusive-for-output
    #[arg(long = "file-mark", value_name = "MARK")]
    marks: Vec<String>,

    /// yaml, json or pos; with --data-values-schema-inspect also openapi-v3
    #[arg(
        id = "format",
        short = 'o',
        long = "output",
        value_name = "FORMAT",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    output: Vec<print::Format>,

    /// Write each template's result to a file of its own below this folder
    #[arg(long, value_name = "DIR")]
    output_files: Option<PathBuf>,

    /// As --output-files, after deleting the folder
    #[arg(long, value_name = "DIR", conflicts_with = "output_files")]
    dangerous_emptied_output_directory: Option<PathBuf>,

    /// Refuse unquoted text that YAML readers disagree about
    #[arg(short, long)]
    strict: bool,

    /// Allow plain `#` comments in templates
    #[arg(long)]
    ignore_unknown_comments: bool,

    /// Let a repeated key replace the earlier one without @yaml/map-key-override
    #[arg(long)]
    implicit_map_key_overrides: bool,

    /// Print the paths of the input files
    #[arg(long)]
    files_inspect: bool,

    /// Print the final data values
    #[arg(long)]
    data_values_inspect: bool,

    /// Print the schema of the data values; needs -o openapi-v3
    #[arg(long)]
    data_values_schema_inspect: bool,

    /// Print the version of ytt that trel follows
    #[arg(long)]
    version: bool,

    /// Accepted so that scripts keep working; errors already show all that it would
    #[arg(long, hide = true)]
    debug: bool,

    #[command(flatten)]
    values: values::Args,

    #[command(flatten)]
    limits: Limits,
}

struct Terminal;

impl ytt::Host for Terminal {
    fn notify(&self, notice: Diagnostic) {
        output::remark(&notice);
    }

    /// The disk is not consulted: a template must not learn what else is on it.
    fn how_to_add(&self, path: &str) -> String {
        match path.rsplit_once('/') {
            _ if path.starts_with("../") => {
                "only what -f names is read: pass a folder that holds both files".to_owned()
            }
            Some((_, "")) => format!("only what -f names is read: pass the folder that holds `{path}`"),
            Some(_) => {
                format!("only what -f names is read: pass the folder that holds `{path}`, or add -f {path}=FILE")
            }
            None => format!("only what -f names is read: pass the file too, as in -f {path}"),
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if args.version || args.command.as_deref() == Some("version") {
        return output::print(format!("ytt version {}\n", ytt::VERSION)).map(|()| ExitCode::SUCCESS);
    }
    sandbox::confine(&args.limits, || execute(args).map(|()| ExitCode::SUCCESS))
}

fn execute(args: &Args) -> Result<()> {
    let format = print::Format::choose(&args.output, args.data_values_schema_inspect)?;
    let yaml = YamlOptions {
        ignore_unknown_comments: args.ignore_unknown_comments,
        implicit_map_key_overrides: args.implicit_map_key_overrides,
        strict: args.strict,
    };
    let mut reader = inputs::Reader::new(&args.inputs);
    let input = Input {
        files: marks::apply(reader.files()?, &args.marks)?,
        values: args.values.read(&mut reader, yaml)?,
        settings: Settings { yaml, skip_validation: args.values.dangerous_data_values_disable_validation },
        ..Input::default()
    };
    let inspected = if args.files_inspect {
        let own = input.files.iter().filter(|file| !file.is_private());
        Value::from(own.map(|file| Value::from(file.path.clone()).into()).collect::<Vec<_>>()).into()
    } else if args.data_values_schema_inspect {
        ytt::openapi(input, &Terminal)?
    } else if args.data_values_inspect {
        ytt::final_values(input, &Terminal)?
    } else {
        return emit(args, format, ytt::render(input, &Terminal)?);
    };
    output::print_data(format.write(Some(&inspected).filter(|node| !node.is_blank()), &args.limits)?)
}

fn emit(args: &Args, format: print::Format, mut rendered: ytt::Output) -> Result<()> {
    if rendered.wants_references {
        crate::engine::link(&mut rendered)?.iter().for_each(output::report);
    }
    let emptied = &args.dangerous_emptied_output_directory;
    if let Some(folder) = args.output_files.as_ref().or(emptied.as_ref()) {
        return print::files(&rendered, folder, emptied.is_some(), &args.limits);
    }
    if !rendered.texts.is_empty() {
        output::report(&Diagnostic::warning("text templates are not printed").help("write them with --output-files"));
    }
    let text = format.write(rendered.documents.iter().map(|document| &document.root), &args.limits)?;
    // The process is about to end, and freeing a large tree takes as long as writing it.
    std::mem::forget(rendered);
    output::print_data(text)
}
