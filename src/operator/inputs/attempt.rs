//! One check of the inputs of a release or a set, with the rights of its ServiceAccount.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::held::Allowance;
use super::pushes::{Listener, Pushes};
use super::snapshots::Snapshots;
use crate::api::{ReleaseName, SecretRef, Source, TemplateReleaseSpec};
use crate::apply::Digest;
use crate::connection::{self, Scoped};
use crate::engine::Policies;
use crate::fetch::{Credentials, FLUX_GROUP, Fetcher, Objects, Providers};
use crate::k8s::ObjectId;
use crate::operator::access::{Reads, ServiceAccount, Target};
use crate::operator::report::{Metrics, NotReady};
use crate::operator::runtime::{Stalls, Workers};
use crate::state::Keys;
use crate::sync::{Share, Shares};
use crate::yaml::{self, Diagnostic};

/// What all releases and sets share. None of it has rights in the cluster.
pub struct Tools {
    pub keys: Keys,
    /// The administrator's.
    pub policies: Policies,
    pub fetcher: Fetcher,
    pub providers: Providers,
    /// Covers the program and the administrator's rules, with either of which a render can come out differently.
    pub environment: Digest,
    pub workers: Workers,
    /// For health rules, so that neither they nor renders wait for the other.
    pub rule_workers: Workers,
    pub checks: Checks,
    pub allowance: Allowance,
    /// Only rendering and admitting a revision take one, so drift repair never queues.
    pub turns: Shares,
    pub pushes: Arc<Pushes>,
    pub snapshots: Snapshots,
    pub stalls: Arc<Stalls>,
    pub metrics: Arc<Metrics>,
}

/// How many checks hold their inputs at once, and how many of one namespace.
const CONCURRENT_CHECKS: (usize, usize) = (128, 8);

/// Checks that ask servers have places of their own, so that an outage holds up no other.
pub struct Checks {
    remote: Shares,
    local: Shares,
}

impl Default for Checks {
    fn default() -> Self {
        let [remote, local] = [(); 2].map(|()| Shares::with_limit(CONCURRENT_CHECKS.0, CONCURRENT_CHECKS.1));
        Self { remote, local }
    }
}

impl Checks {
    pub(super) async fn take(&self, namespace: &str, is_remote: bool) -> Share {
        let places = if is_remote { &self.remote } else { &self.local };
        places.take(namespace).await
    }

    pub fn has_backlog(&self, namespace: &str) -> bool {
        self.remote.has_backlog(namespace) || self.local.has_backlog(namespace)
    }

    pub fn waiting(&self) -> usize {
        self.remote.waiting() + self.local.waiting()
    }
}

#[derive(Clone)]
pub struct Attempt {
    pub tools: Arc<Tools>,
    /// Of the release or the set.
    pub name: ReleaseName,
    pub prunes: bool,
    pub rolls_back: bool,
    pub client: Scoped,
    /// The cluster that the objects go to, and the release's name there.
    pub target: Scoped,
    pub owner: ReleaseName,
    /// The connection to it, unless it is the operator's own.
    pub(super) away: Option<Arc<Target>>,
    /// Tells that the check waits behind others of that cluster, and is to give up the place that all share.
    pub(super) is_queued: Arc<Notify>,
    /// Stands for the rights that the release has there, unless it is the operator's own.
    pub(super) rights_away: String,
    pub fetcher: Fetcher,
    pub(super) account: ServiceAccount,
    pub(super) reads: Arc<Reads>,
    /// What the same ServiceAccount has read for others since then is as good as a read of its own.
    pub(super) since: Instant,
    pub(super) listener: Option<Arc<Listener>>,
}

impl Attempt {
    /// Gives the listener the token of the webhook, or none if that cannot be read.
    pub async fn listen(&self, webhook: Option<&SecretRef>) -> Result<(), NotReady> {
        let Some((webhook, listener)) = webhook.zip(self.listener.as_ref()) else { return Ok(()) };
        let namespace = &self.name.namespace;
        let name = &webhook.secret_name;
        let token = self.secret(namespace, name).await.and_then(|secret| {
            let token = secret.and_then(|secret| Some(secret.data?.get("token")?.0.trim_ascii().to_vec()));
            let token = token.filter(|token| !token.is_empty());
            token.ok_or_else(|| Diagnostic::error(format!("there is no Secret {namespace}/{name} with a `token`")))
        });
        listener.set_token(token.as_ref().ok().cloned());
        token.map(drop).map_err(|error| NotReady::source(error.context("spec.webhook")))
    }

    /// Frees the values and the files that were read. A poll needs only what it takes to ask the servers.
    pub fn keep_only_logins(&self, spec: &TemplateReleaseSpec) {
        let webhook = spec.webhook.as_ref().map(|webhook| &*webhook.secret_name);
        let signers = spec.sources.iter().filter_map(|source| Some(&*source.verify.as_ref()?.secret_name));
        let logins: Vec<_> =
            spec.sources.iter().filter_map(Source::secret_name).chain(signers).chain(webhook).collect();
        self.reads.keep_content(|id| id.group == FLUX_GROUP || (id.is_secret() && logins.contains(&&*id.name)));
    }

    async fn read<T: DeserializeOwned>(&self, kind: &str, namespace: &str, name: &str) -> yaml::Result<Option<T>> {
        self.read_with(&self.reads, &self.client, &ObjectId::new("", kind, namespace, name)).await
    }

    /// A ConfigMap or a Secret.
    pub(super) async fn read_with<T: DeserializeOwned>(
        &self,
        reads: &Reads,
        client: &Scoped,
        id: &ObjectId,
    ) -> yaml::Result<Option<T>> {
        let found = reads.get_shared(client, id, self.since).await;
        let found = found.map_err(|error| Diagnostic::error(format!("cannot read {id}: {error}")))?;
        found
            .map(|live| T::deserialize(&live.value).map_err(|_| Diagnostic::error(format!("{id} is malformed"))))
            .transpose()
    }
}

impl Objects for Attempt {
    async fn config_map(&self, namespace: &str, name: &str) -> yaml::Result<Option<ConfigMap>> {
        self.read("ConfigMap", namespace, name).await
    }

    async fn secret(&self, namespace: &str, name: &str) -> yaml::Result<Option<Secret>> {
        self.read("Secret", namespace, name).await
    }

    async fn provided(&self, url: &str, given: Credentials) -> yaml::Result<Credentials> {
        Box::pin(self.tools.providers.complete(&self.fetcher, &self.account, url, given)).await
    }

    async fn flux(&self, kind: &str, namespace: &str, name: &str) -> yaml::Result<Option<serde_json::Value>> {
        let id = ObjectId::new(FLUX_GROUP, kind, namespace, name);
        let read = async {
            let resource = self.client.discovery().resource_in_any_version(FLUX_GROUP, kind).await?;
            self.reads.get(&self.client, &resource.api_version, &id).await
        };
        let found =
            read.await.map_err(|error: connection::Error| Diagnostic::error(format!("cannot read {id}: {error}")))?;
        Ok(found.map(|live| live.value.clone()))
    }
}
