//! A release's ServiceAccount, as a credential provider is told of it.

use std::collections::BTreeMap;

use http::Method;
use serde_json::{Value, json};

use crate::connection::{Error, Resource, Scoped};
use crate::fetch::Account;
use crate::yaml::{Diagnostic, Result};

/// The shortest that the API server grants.
const TOKEN_SECONDS: u32 = 600;

#[derive(Clone)]
pub struct ServiceAccount {
    /// Has the operator's own rights.
    pub(super) client: Scoped,
    pub(super) namespace: String,
    pub(super) name: String,
}

fn resource() -> Resource {
    Resource::new("v1", "serviceaccounts", true)
}

impl ServiceAccount {
    fn cannot(&self, doing: &str, error: Error) -> Diagnostic {
        Diagnostic::error(format!("cannot {doing} the ServiceAccount {}: {error}", self.name))
    }
}

impl Account for ServiceAccount {
    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn name(&self) -> &str {
        &self.name
    }

    async fn annotations(&self) -> Result<BTreeMap<String, String>> {
        let found = self.client.metadata(&resource(), &self.namespace, &self.name).await;
        Ok(found.map_err(|error| self.cannot("read", error))?.and_then(|meta| meta.annotations).unwrap_or_default())
    }

    async fn token(&self, audience: &str) -> Result<String> {
        let request = json!({"spec": {"audiences": [audience], "expirationSeconds": TOKEN_SECONDS}});
        let ask = async {
            let path = format!("{}/token", resource().path(&self.namespace, &self.name)?);
            self.client.send_json::<Value>(Method::POST, &path, &request).await
        };
        let answer = ask.await.map_err(|error| self.cannot("get a token of", error))?;
        Ok(answer["status"]["token"].as_str().unwrap_or_default().to_owned())
    }
}
