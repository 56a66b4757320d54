//! Finds the release or the set in a cluster that a view or a command is about.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::ResourceExt;

use crate::api::set::SET_LABEL;
use crate::api::{Plan, SourceStatus, TemplateRelease, TemplateReleaseSet, TemplateReleaseSpec};
use crate::connection::{self, Resource, Scoped};
use crate::yaml::{Diagnostic, Result};

const RELEASE_NAMES: [&str; 3] = ["release", "trel", "templaterelease"];
const SET_NAMES: [&str; 3] = ["set", "trelset", "templatereleaseset"];

/// A kind as kubectl takes it, without its plural and its group.
fn bare(kind: &str) -> String {
    let kind = kind.to_lowercase();
    let kind = kind.strip_suffix(".trel.dev").unwrap_or(&kind);
    kind.strip_suffix('s').filter(|stem| !stem.is_empty()).unwrap_or(kind).to_owned()
}

#[derive(Clone)]
pub enum Target {
    Release(Box<TemplateRelease>),
    Set(Box<TemplateReleaseSet>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum TargetKind {
    Release,
    Set,
}

impl TargetKind {
    pub fn resource(self) -> Resource {
        if self == Self::Set { sets() } else { releases() }
    }
}

pub(super) fn releases() -> Resource {
    Resource::new("trel.dev/v1alpha1", "templatereleases", true)
}

fn sets() -> Resource {
    Resource::new("trel.dev/v1alpha1", "templatereleasesets", true)
}

/// The releases that a set has made.
pub(super) async fn releases_of(client: &Scoped, set: &TemplateReleaseSet) -> Result<Vec<TemplateRelease>> {
    let selector = format!("{SET_LABEL}={}", set.name_any());
    Ok(client.list_all(&releases(), set.metadata.namespace.as_deref(), &selector).await?)
}

/// The versions that a release runs. Its `status.sources` has the newest that were checked, which it may never run.
pub(super) fn deployed_sources(release: &TemplateRelease) -> &[SourceStatus] {
    let Some(status) = &release.status else { return &[] };
    status.history.first().map_or(&status.sources, |current| &current.sources)
}

impl Target {
    /// `written` is `NAME`, `release/NAME` or `set/NAME`. The namespace defaults to the client's.
    pub async fn find(client: &Scoped, namespace: Option<&str>, written: &str) -> Result<Self> {
        let namespace = namespace.unwrap_or(client.default_namespace());
        let (kind, name) = written.split_once('/').unwrap_or(("", written));
        let target = match bare(kind).as_str() {
            "" => match Self::read(client, TargetKind::Release, namespace, name).await? {
                Some(release) => Some(release),
                // Someone who may read only releases should hear that theirs is missing, not that sets are forbidden.
                None => Self::read(client, TargetKind::Set, namespace, name).await.unwrap_or_default(),
            },
            kind if RELEASE_NAMES.contains(&kind) => Self::read(client, TargetKind::Release, namespace, name).await?,
            kind if SET_NAMES.contains(&kind) => Self::read(client, TargetKind::Set, namespace, name).await?,
            _ => {
                let error = Diagnostic::error(format!("`{kind}` is neither `release` nor `set`"));
                return Err(error.help("give a namespace with -n"));
            }
        };
        if let Some(target) = target {
            return Ok(target);
        }
        let others = Self::list(client, Some(namespace)).await.unwrap_or_default();
        let error = Diagnostic::error(format!("there is no `{written}` in the namespace {namespace}"));
        Err(error.suggest(name, others.iter().map(Self::name)))
    }

    pub async fn get(
        client: &Scoped,
        kind: TargetKind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Self>, connection::Error> {
        let path = kind.resource().path(namespace, name)?;
        Ok(match kind {
            TargetKind::Release => client.get_at(&path).await?.map(Self::Release),
            TargetKind::Set => client.get_at(&path).await?.map(Self::Set),
        })
    }

    /// The same, with advice if the cluster has no such kind.
    async fn read(client: &Scoped, kind: TargetKind, namespace: &str, name: &str) -> Result<Option<Self>> {
        Self::get(client, kind, namespace, name).await.map_err(|error| match error.code() {
            Some(404) => Diagnostic::error(format!("the cluster does not serve {}", kind.resource().plural))
                .help("install trel in it"),
            _ => error.into(),
        })
    }

    /// The releases and then the sets of one namespace, or of all.
    pub(super) async fn list(client: &Scoped, namespace: Option<&str>) -> Result<Vec<Self>> {
        let releases = client.list_all(&releases(), namespace, "").await?;
        let sets = match client.list_all(&sets(), namespace, "").await {
            Err(error) if error.is_forbidden() => Vec::new(),
            other => other?,
        };
        Ok(releases.into_iter().map(Self::Release).chain(sets.into_iter().map(Self::Set)).collect())
    }

    pub async fn refresh(&mut self, client: &Scoped) -> Result<()> {
        let fresh = Self::read(client, self.kind(), self.namespace(), self.name()).await?;
        *self = fresh.ok_or_else(|| Diagnostic::error(format!("the {} was deleted", self.title())))?;
        Ok(())
    }

    /// The set that a release belongs to.
    pub(super) async fn set(&self, client: &Scoped) -> Result<Option<Self>> {
        let Self::Release(release) = self else { return Ok(None) };
        let Some(pin) = &release.spec.pin else { return Ok(None) };
        Self::find(client, Some(self.namespace()), &format!("set/{}", pin.set)).await.map(Some)
    }

    /// Whether the text is `release/NAME` or `set/NAME`.
    pub fn is_named_by(text: &str) -> bool {
        text.split_once('/').is_some_and(|(kind, _)| [RELEASE_NAMES, SET_NAMES].concat().contains(&&*bare(kind)))
    }

    /// Where the API server serves it.
    pub(super) fn path(&self) -> Result<String, connection::Error> {
        self.kind().resource().path(self.namespace(), self.name())
    }

    pub fn kind(&self) -> TargetKind {
        if matches!(self, Self::Set(_)) { TargetKind::Set } else { TargetKind::Release }
    }

    /// For a set, that of its template.
    pub fn spec(&self) -> &TemplateReleaseSpec {
        match self {
            Self::Release(release) => &release.spec,
            Self::Set(set) => &set.spec.blueprint.template.spec,
        }
    }

    /// The newest versions that the operator has checked.
    pub(super) fn checked_sources(&self) -> &[SourceStatus] {
        match self {
            Self::Release(release) => release.status.as_ref().map_or(&[], |status| &status.sources),
            Self::Set(set) => set.status.as_ref().map_or(&[], |status| &status.sources),
        }
    }

    pub fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Release(release) => &release.metadata,
            Self::Set(set) => &set.metadata,
        }
    }

    pub fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    /// `release shop/web`.
    pub fn title(&self) -> String {
        format!("{} {}/{}", if matches!(self, Self::Set(_)) { "set" } else { "release" }, self.namespace(), self.name())
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        let conditions = match self {
            Self::Release(release) => &release.status.as_ref()?.conditions,
            Self::Set(set) => &set.status.as_ref()?.conditions,
        };
        conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// Whether the condition is true of the spec as it is now.
    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|found| found.status == "True") && self.is_observed()
    }

    pub fn is_observed(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.observed_generation == self.meta().generation)
    }

    pub fn is_suspended(&self) -> bool {
        match self {
            Self::Release(release) => release.spec.suspend,
            Self::Set(set) => set.spec.suspend,
        }
    }

    pub fn revision(&self) -> Option<i64> {
        match self {
            Self::Release(release) => release.status.as_ref()?.revision,
            Self::Set(set) => set.status.as_ref()?.revision,
        }
    }

    pub fn wave(&self) -> Option<&str> {
        if let Self::Set(set) = self { set.status.as_ref()?.wave.as_deref() } else { None }
    }

    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Release(release) => release.status.as_ref()?.plan.as_ref(),
            Self::Set(set) => set.status.as_ref()?.plan.as_ref(),
        }
    }

    pub fn handled_reconcile(&self) -> Option<&str> {
        match self {
            Self::Release(release) => release.status.as_ref()?.last_handled_reconcile.as_deref(),
            Self::Set(set) => set.status.as_ref()?.last_handled_reconcile.as_deref(),
        }
    }
}
