//! Masks what a cluster says of a deployed release: its live objects, their Events and their logs.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;

use super::mask::Mask;
use super::old_secrets::{self, all_lines, reads_secrets};
use super::report::to_yaml;
use crate::api::TemplateRelease;
use crate::apply;
use crate::connection::Scoped;
use crate::engine::Secrets;
use crate::k8s::{COPY_ANNOTATIONS, ObjectId};
use crate::view::load::Options;
use crate::view::target::Target;
use crate::view::{away, plan};
use crate::yaml::{Diagnostic, Result};

/// Each costs a request.
const MAX_SECRETS_READ: usize = 32;

/// It holds secrets, so it does not serialize.
#[derive(Clone, Default)]
pub struct Redaction {
    known: Secrets,
    /// Set if the objects may hold other secrets. Only these lines of a value are then known to hold none.
    safe_lines: Option<Arc<HashSet<String>>>,
    /// Why there are secrets that it cannot recognise in free text.
    pub gaps: Vec<String>,
}

impl Redaction {
    /// It renders the release, if a secret can have gone into it.
    pub async fn of(home: &Scoped, release: &TemplateRelease, options: &Options) -> Self {
        let unknown = |error: Diagnostic| Self {
            safe_lines: Some(Arc::default()),
            gaps: vec![format!("the release cannot be rendered with your rights: {error}")],
            ..Self::default()
        };
        let mut redaction = Self::of_inputs(home, release, options).await.unwrap_or_else(unknown);
        if let Err(error) = redaction.add_own_secrets(home, release).await {
            redaction.gaps.push(format!("the release's Secrets cannot be read: {error}"));
        }
        redaction
    }

    async fn of_inputs(home: &Scoped, release: &TemplateRelease, options: &Options) -> Result<Self> {
        let target = Target::Release(release.clone().into());
        let set = target.set(home).await?;
        let targets: Vec<_> = std::iter::once(&target).chain(&set).collect();
        // The change that waits may be the one that drops a Secret from the spec.
        let has_masked_plan = target.plan().is_some_and(|plan| !plan::shows_values(plan));
        if !has_masked_plan && !targets.iter().any(|target| reads_secrets(target)) {
            return Ok(Self::default());
        }
        let rendered = old_secrets::render_deployed(home, release, options).await?;
        let is_certain = old_secrets::are_settled(&targets) || !(rendered.is_sensitive || has_masked_plan);
        let safe_lines = (!is_certain).then(|| Arc::new(all_lines(&rendered)));
        Ok(Self { known: rendered.secrets, safe_lines, gaps: Vec::new() })
    }

    /// A render does not give the passwords that the operator has generated.
    async fn add_own_secrets(&mut self, home: &Scoped, release: &TemplateRelease) -> Result<()> {
        let mut inventory = release.status.iter().flat_map(|status| &status.inventory);
        let Some(kind) = inventory.find(|kind| kind.api_version == "v1" && kind.kind == "Secret") else {
            return Ok(());
        };
        let (client, owner) = (away::client(home, release).await?, away::owner(release, Some(release)));
        for (id, live) in apply::applied_by(&client, &owner, "v1", "Secret", &kind.namespaces).await? {
            self.add_secret(&id, &live.value);
        }
        Ok(())
    }

    /// The same, and the Secrets that this pod or workload refers to.
    pub async fn with_secrets_of(&self, client: &Scoped, id: &ObjectId, object: &Value) -> Self {
        let mut wanted = apply::pod_references(id, object);
        wanted.retain(ObjectId::is_secret);
        wanted.sort();
        wanted.dedup();
        let mut redaction = self.clone();
        if wanted.len() > MAX_SECRETS_READ {
            redaction.gaps.push(format!("only the first {MAX_SECRETS_READ} Secrets of {id} are read"));
            wanted.truncate(MAX_SECRETS_READ);
        }
        let reads: Vec<_> = wanted.iter().map(|secret| client.get("v1", secret)).collect();
        for (secret, read) in wanted.iter().zip(join_all(reads).await) {
            match read {
                Ok(Some(live)) => redaction.add_secret(secret, &live.value),
                Ok(None) => {}
                Err(_) => redaction.gaps.push(format!("you cannot read {secret}")),
            }
        }
        redaction
    }

    fn add_secret(&mut self, id: &ObjectId, secret: &Value) {
        self.known.add_objects(std::iter::once((id, &*secret.to_string())));
    }

    pub fn masker(&self) -> impl Fn(&str) -> String + use<> {
        self.known.masker()
    }

    /// Whether `yaml` hides every value that today's render does not have.
    pub fn hides_unknown_values(&self) -> bool {
        self.safe_lines.is_some()
    }

    pub fn yaml(&self, id: &ObjectId, mut object: Value) -> String {
        if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            annotations.retain(|key, _| !COPY_ANNOTATIONS.contains(&key.as_str()));
        }
        let of_server = ["uid", "resourceVersion", "creationTimestamp"].map(|field| object["metadata"][field].as_str());
        let identity = [&*id.name, &id.namespace].into_iter().chain(of_server.into_iter().flatten());
        let identity = Vec::from_iter(identity.map(str::to_owned));
        let safe_lines = self.safe_lines.as_ref().map(|lines| lines.iter().cloned().chain(identity).collect());
        Mask::new(&self.known, safe_lines).pair(id, Some(&mut object), None);
        to_yaml(Some(object))
    }
}
