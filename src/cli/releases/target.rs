//! The flags that name a release or a set in a cluster.

use super::connection::{self, Connection};
use crate::view::target::Target;
use crate::yaml::Result;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A release or a set. Where both have the name, write release/NAME or set/NAME
    pub name: String,

    /// Its namespace, instead of the kube context's
    #[arg(short, long, value_parser = crate::api::parse_namespace)]
    namespace: Option<String>,

    #[command(flatten)]
    cluster: connection::Args,
}

impl Args {
    pub fn find(&self) -> Result<(Connection, Target)> {
        let on = self.cluster.connect()?;
        let target = on.wait(Target::find(&on.client, self.namespace.as_deref(), &self.name))?;
        Ok((on, target))
    }
}
