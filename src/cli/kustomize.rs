//! `trel kustomize build`: a drop-in for `kustomize build`.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use super::output;
use crate::fetch::{Disk, Fetcher, Fetching};
use crate::kustomize::{self, Helm, Options, Plugins, Program};
use crate::sandbox::temp::Workspace;
use crate::sandbox::{self, Limits, Profile, Tool};
use crate::yaml::{Diagnostic, Document, Result};

/// Stand in for kustomize
#[derive(clap::Subcommand)]
pub enum Args {
    Build(Build),
}

/// Print the objects of a kustomization, byte for byte as kustomize does
#[derive(clap::Args)]
#[command(args_override_self = true, mut_args = super::switch::with_value, after_help = "Examples:
  trel kustomize build overlays/production
  trel kustomize build 'https://example.com/shop.git//deploy?ref=v1.2.0'
  trel kustomize build --enable-helm -o rendered/")]
pub struct Build {
    /// A folder that holds a kustomization, or the address of one in a git repository
    #[arg(value_name = "DIR", default_value = ".")]
    location: String,

    /// Write to this file, or if it is a folder to a file for each object
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Whether a kustomization may read files outside its folder
    #[arg(long, value_name = "RULE", default_value = "LoadRestrictionsRootOnly")]
    load_restrictor: Restrictor,

    /// Sort by kind, or keep the order of the input; `sortOptions` overrides it
    #[arg(long, value_name = "ORDER", default_value = "legacy")]
    reorder: Order,

    /// Render `helmCharts`
    #[arg(long)]
    enable_helm: bool,

    /// The helm program
    #[arg(long, value_name = "PATH", default_value = "helm")]
    helm_command: String,

    /// The Kubernetes version that charts see
    #[arg(long, value_name = "VERSION")]
    helm_kube_version: Option<String>,

    /// An API version that charts see
    #[arg(long, value_name = "VERSION")]
    helm_api_versions: Vec<String>,

    /// Run installed exec plugins
    #[arg(long)]
    enable_alpha_plugins: bool,

    /// With --enable-alpha-plugins, run the programs that a kustomization names as functions; only if you trust it
    #[arg(long)]
    enable_exec: bool,

    /// An environment variable for functions
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,

    #[command(flatten)]
    _unused: Unused,

    #[command(flatten)]
    limits: Limits,
}

/// kustomize's flags for debugging and for containers, which scripts may pass.
#[derive(clap::Args)]
struct Unused {
    #[arg(long = "as-current-user", aliases = ["helm-debug", "network", "stack-trace"], hide = true, action = clap::ArgAction::Count)]
    _switches: u8,
    #[arg(long = "mount", alias = "network-name", hide = true)]
    _options: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Restrictor {
    #[value(name = "LoadRestrictionsRootOnly")]
    RootOnly,
    #[value(name = "LoadRestrictionsNone")]
    None,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Order {
    Legacy,
    None,
}

pub fn run(Args::Build(args): &Args) -> Result<ExitCode> {
    sandbox::confine(&args.limits, || build(args).map(|()| ExitCode::SUCCESS))
}

fn build(args: &Build) -> Result<()> {
    let mut host = Fetching::new(Disk, &Fetcher::personal(), args.limits);
    host.helm.clone_from(&args.helm_command);
    let helm = Helm { kube_version: args.helm_kube_version.clone(), api_versions: args.helm_api_versions.clone() };
    let options = Options {
        is_unrestricted: args.load_restrictor == Restrictor::None,
        keeps_order: args.reorder == Order::None,
        helm: args.enable_helm.then_some(helm),
        plugins: args.enable_alpha_plugins.then_some(args),
        step: String::new(),
        ..Options::default()
    };
    let mut built = kustomize::build(&args.location, &host, &options)?;
    built.warnings.iter().for_each(output::report);

    let save = |path: &Path, text: String| {
        fs::write(path, text).map_err(|error| Diagnostic::error(format!("cannot write {}: {error}", path.display())))
    };
    if let Some(folder) = args.output.as_ref().filter(|path| path.is_dir()) {
        let names = kustomize::file_names(&built.documents);
        let write = |(document, name): (Document, _)| save(&folder.join(name), kustomize::write(&mut [document]));
        return built.documents.into_iter().zip(names).try_for_each(write);
    }
    let text = kustomize::write(&mut built.documents);
    // The process is about to end, and freeing a large tree takes as long as writing it.
    std::mem::forget(built);
    args.limits.check_output(text.len())?;
    match &args.output {
        Some(path) => save(path, text),
        None => output::print_data(text),
    }
}

impl Plugins for Build {
    fn run(&self, program: &Program, folder: &str, input: &str) -> Result<Vec<u8>> {
        let Limits { time, memory, output } = self.limits;
        let run = |mut command: Command| {
            command.current_dir(folder);
            Tool { time, memory, output, profile: Profile::Personal, workspace: None }.output(command, input.as_bytes())
        };
        match program {
            Program::Function { .. } if !self.enable_exec => {
                Err(Diagnostic::error("running a function needs --enable-exec"))
            }
            Program::Function { path, arguments, environment } => {
                let mut command =
                    Command::new(if path.contains('/') { Path::new(folder).join(path) } else { path.into() });
                // A name without a value is passed on as it is, like the rest of the environment.
                command
                    .args(arguments)
                    .envs(environment.iter().chain(&self.env).filter_map(|pair| pair.split_once('=')));
                run(command)
            }
            Program::Installed { path, arguments, configuration } => {
                let fail = |error| Diagnostic::error(format!("cannot write the plugin's configuration: {error}"));
                let workspace = Workspace::new().map_err(fail)?;
                let file = workspace.write("configuration.yaml", configuration.as_bytes()).map_err(fail)?;
                let mut command = Command::new(plugin_home()?.join(path));
                command.arg(file).args(arguments);
                command
                    .env("KUSTOMIZE_PLUGIN_CONFIG_STRING", configuration)
                    .env("KUSTOMIZE_PLUGIN_CONFIG_ROOT", folder);
                run(command)
            }
        }
    }
}

/// The first of kustomize's places for plugins that exists.
fn plugin_home() -> Result<PathBuf> {
    const PLACES: [(&str, &str); 4] = [
        ("KUSTOMIZE_PLUGIN_HOME", ""),
        ("XDG_CONFIG_HOME", "kustomize/plugin"),
        ("HOME", ".config/kustomize/plugin"),
        ("HOME", "kustomize/plugin"),
    ];
    let mut places = PLACES.iter().filter_map(|(variable, below)| Some(Path::new(&env::var_os(variable)?).join(below)));
    places.find_map(|place| place.canonicalize().ok()).ok_or_else(|| {
        Diagnostic::error("no folder of plugins was found")
            .help("set KUSTOMIZE_PLUGIN_HOME, or use ~/.config/kustomize/plugin")
    })
}
