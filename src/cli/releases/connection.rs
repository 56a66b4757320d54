//! kubectl's flags for choosing a cluster, and a connection with the user's own rights.

use std::path::PathBuf;

use tokio::runtime::{Builder, Runtime};

use crate::connection::{Cluster, Scoped, current_context, find_cluster};
use crate::yaml::{Diagnostic, Result};

#[derive(Clone, Default, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The kubeconfig file, instead of KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,

    /// The kube context, instead of the current one
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    context: Option<String>,
}

/// For a command that needs no cluster.
#[derive(clap::Args)]
#[group(skip)]
pub struct Optional {
    /// Read what the file lacks from the cluster: inputs, Namespaces, kinds and what references lead to
    #[arg(long, help_heading = "Cluster")]
    live: bool,

    #[command(flatten)]
    pub args: Args,
}

impl Optional {
    /// Naming a cluster is asking for it.
    pub fn connect(&self) -> Result<Option<Connection>> {
        let is_wanted = self.live || self.args.kubeconfig.is_some() || self.args.context.is_some();
        is_wanted.then(|| self.args.connect()).transpose()
    }
}

pub struct Connection {
    pub client: Scoped,
    runtime: Runtime,
}

pub fn runtime() -> Result<Runtime> {
    start(Builder::new_multi_thread().worker_threads(2).enable_all())
}

fn start(builder: &mut Builder) -> Result<Runtime> {
    builder.build().map_err(|error| Diagnostic::error(format!("cannot start: {error}")))
}

/// Runs work that can do with or without a cluster.
pub fn wait<T>(on: Option<&Connection>, work: impl AsyncFnOnce(Option<&Scoped>) -> Result<T>) -> Result<T> {
    match on {
        Some(on) => on.wait(work(Some(&on.client))),
        None => start(&mut Builder::new_current_thread())?.block_on(work(None)),
    }
}

impl Args {
    pub fn connect(&self) -> Result<Connection> {
        let runtime = runtime()?;
        let client = runtime.block_on(async { Ok::<_, Diagnostic>(Cluster::new(self.config().await?)?.as_self()) })?;
        Ok(Connection { client, runtime })
    }

    /// Another context of the same kubeconfig.
    pub fn in_context(&self, context: &str) -> Self {
        Self { context: Some(context.to_owned()), ..self.clone() }
    }

    /// Empty in a pod, which has no kubeconfig.
    pub fn context_name(&self) -> String {
        self.context.clone().or_else(|| current_context(self.kubeconfig.as_deref())).unwrap_or_default()
    }

    pub async fn config(&self) -> Result<kube::Config> {
        find_cluster(self.kubeconfig.as_deref(), self.context.as_deref()).await.map_err(Diagnostic::error)
    }
}

impl Connection {
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// The one given, or else the kube context's.
    pub fn namespace(&self, given: Option<&str>) -> String {
        given.unwrap_or(self.client.default_namespace()).to_owned()
    }
}
