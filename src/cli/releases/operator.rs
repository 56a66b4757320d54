//! `trel operator`: runs the controller until it is told to stop.

use std::io::IsTerminal;
use std::process::ExitCode;

use tracing_subscriber::EnvFilter;

use crate::operator::{self, Options};
use crate::sandbox::{Size, raise_open_files, temp};
use crate::yaml::{Diagnostic, Result};

/// Run the operator, in a pod or against KUBECONFIG
///
/// It keeps its state in Secrets in its own namespace: the pod's, or that of the current kube context.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel operator
  trel operator --shard blue --metrics-address 0.0.0.0:8080 --log-format json")]
pub struct Args {
    /// The least important messages to log
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "TREL_LOG_LEVEL")]
    log_level: tracing::Level,

    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "TREL_LOG_FORMAT")]
    log_format: LogFormat,

    /// The most that fetched sources and charts may take in the temporary folder. Up to 1Gi of it is the cache
    #[arg(long, value_name = "SIZE", default_value = "3Gi")]
    temp_limit: Size,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // Only trel's own messages: the client library logs the bodies of some replies, and those can be Secrets.
    let filter = EnvFilter::new(format!("trel={}", args.log_level));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    match args.log_format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logger.json().flatten_event(true).with_span_list(false).init(),
    }

    if let Err(error) = raise_open_files() {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }

    // With a heap for each thread, what one thread frees is of no use to the others.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only sets a limit of the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }

    temp::set_limit(args.temp_limit);
    temp::remove_leftovers();

    let runtime =
        tokio::runtime::Runtime::new().map_err(|error| Diagnostic::error(format!("cannot start: {error}")))?;
    let result = runtime.block_on(operator::run(args.options));
    // Whatever is under way was stored before it began, and the next start picks it up.
    runtime.shutdown_background();
    match (result, args.log_format) {
        (Ok(()), _) => Ok(ExitCode::SUCCESS),
        (Err(error), LogFormat::Text) => Err(Diagnostic::error(error)),
        (Err(error), LogFormat::Json) => {
            tracing::error!("{error}");
            Ok(ExitCode::FAILURE)
        }
    }
}
