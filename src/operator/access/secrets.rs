//! Reads the Secrets of receivers, long after the pass that has asked for it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;

use super::grant::Grant;
use crate::api::Kind;
use crate::connection::{Error, Resource, Scoped};

#[derive(Clone)]
pub struct Secrets {
    own: Scoped,
    namespace: String,
    /// `None` for the operator's own.
    account: Option<(String, Scoped)>,
}

impl<K: Kind> Grant<K> {
    /// Those of the object's namespace, as that ServiceAccount may read them.
    pub fn secrets(&self, service_account: &str) -> Secrets {
        let account = Some((service_account.to_owned(), self.client(service_account)));
        Secrets { own: self.own(), namespace: self.name().namespace.clone(), account }
    }

    /// Those of the operator's namespace. It is only for names that the administrator has given.
    pub fn administrators_secrets(&self) -> Secrets {
        Secrets { namespace: self.own().default_namespace().to_owned(), own: self.own(), account: None }
    }
}

impl Secrets {
    /// The namespace, and the ServiceAccount that reads in it.
    pub fn reader(&self) -> (&str, Option<&str>) {
        (&self.namespace, self.account.as_ref().map(|(name, _)| &**name))
    }

    pub async fn data(&self, name: &str) -> Result<BTreeMap<String, Vec<u8>>, String> {
        let namespace = &self.namespace;
        let unreadable = |error: Error| format!("cannot read Secret {namespace}/{name}: {error}");
        let mut client = &self.own;
        if let Some((account, as_account)) = &self.account {
            // RBAC would honour bindings to a ServiceAccount that is gone.
            let found = self.own.metadata(&Resource::new("v1", "serviceaccounts", true), namespace, account).await;
            found.map_err(unreadable)?.ok_or_else(|| format!("ServiceAccount {namespace}/{account} does not exist"))?;
            client = as_account;
        }
        let path = Resource::new("v1", "secrets", true).path(namespace, name).map_err(unreadable)?;
        let secret: Option<Secret> = client.get_at(&path).await.map_err(unreadable)?;
        let secret = secret.ok_or_else(|| format!("Secret {namespace}/{name} does not exist"))?;
        Ok(secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect())
    }
}
