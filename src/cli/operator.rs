//! `trel operator`: runs the controller until it is told to stop.

use std::io::IsTerminal;
use std::process::ExitCode;

use tracing_subscriber::EnvFilter;

use crate::operator::{self, Options};
use crate::yaml::{Diagnostic, Result};

/// Run the operator, in a pod or against KUBECONFIG
///
/// It keeps its state in Secrets in its own namespace: the pod's, or that of the current kube context.
#[derive(clap::Args)]
pub struct Args {
    /// The least important messages to log
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "TREL_LOG_LEVEL")]
    log_level: tracing::Level,

    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // Only trel's own messages: the client library logs the bodies of some replies, and those can be Secrets.
    let filter = EnvFilter::new(format!("trel={}", args.log_level));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    logger.with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()).init();

    let runtime =
        tokio::runtime::Runtime::new().map_err(|error| Diagnostic::error(format!("cannot start: {error}")))?;
    let result = runtime.block_on(operator::run(args.options));
    // Whatever is under way was stored before it began, and the next start picks it up.
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS).map_err(Diagnostic::error)
}
