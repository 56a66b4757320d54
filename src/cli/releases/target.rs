//! The release or the set in a cluster that a command is about.

use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::ResourceExt;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::connection::{self, Connection};
use crate::api::{Plan, SourceStatus, TemplateRelease, TemplateReleaseSet};
use crate::cluster::Resource;
use crate::yaml::{Diagnostic, Result};

const RELEASE_NAMES: [&str; 3] = ["release", "trel", "templaterelease"];
const SET_NAMES: [&str; 3] = ["set", "trelset", "templatereleaseset"];

/// A kind as kubectl takes it, without its plural and its group.
fn bare(kind: &str) -> String {
    let kind = kind.to_lowercase();
    let kind = kind.strip_suffix(".trel.dev").unwrap_or(&kind);
    kind.strip_suffix('s').filter(|stem| !stem.is_empty()).unwrap_or(kind).to_owned()
}

pub const POLL: Duration = Duration::from_millis(200);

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
        let connection = self.cluster.connect()?;
        let target = Target::find(&connection, self.namespace.as_deref(), &self.name)?;
        Ok((connection, target))
    }
}

#[derive(Clone, serde::Serialize)]
#[serde(untagged)]
pub enum Target {
    Release(Box<TemplateRelease>),
    Set(Box<TemplateReleaseSet>),
}

pub fn releases() -> Resource {
    Resource::new("trel.dev/v1alpha1", "templatereleases", true)
}

pub fn sets() -> Resource {
    Resource::new("trel.dev/v1alpha1", "templatereleasesets", true)
}

pub fn get<T: DeserializeOwned>(
    on: &Connection,
    resource: &Resource,
    namespace: &str,
    name: &str,
) -> Result<Option<T>> {
    on.wait(on.client.get_at(&resource.path(namespace, name)?)).map_err(|error| match error.code() {
        Some(404) => {
            Diagnostic::error(format!("the cluster does not serve {}", resource.plural)).help("install trel in it")
        }
        _ => error.into(),
    })
}

impl Target {
    pub fn find(on: &Connection, namespace: Option<&str>, written: &str) -> Result<Self> {
        let (namespace, (kind, name)) = (on.namespace(namespace), written.split_once('/').unwrap_or(("", written)));
        let release = || Ok(get(on, &releases(), &namespace, name)?.map(Self::Release));
        let set = || Ok(get(on, &sets(), &namespace, name)?.map(Self::Set));
        let found: Result<_> = match bare(kind).as_str() {
            // Someone who may read only releases should hear that theirs is missing, not that sets are forbidden.
            "" => release().map(|found| found.or_else(|| set().ok().flatten())),
            kind if RELEASE_NAMES.contains(&kind) => release(),
            kind if SET_NAMES.contains(&kind) => set(),
            _ => {
                let error = Diagnostic::error(format!("`{kind}` is neither `release` nor `set`"));
                return Err(error.help("give a namespace with -n"));
            }
        };
        found?.ok_or_else(|| {
            let others = Self::list(on, Some(&namespace)).unwrap_or_default();
            Diagnostic::error(format!("there is no `{written}` in the namespace {namespace}"))
                .suggest(name, others.iter().map(|other| other.name()))
        })
    }

    /// Whether the text is `release/NAME` or `set/NAME`.
    pub fn is_named_by(text: &str) -> bool {
        text.split_once('/').is_some_and(|(kind, _)| [RELEASE_NAMES, SET_NAMES].concat().contains(&&*bare(kind)))
    }

    /// The set that a release belongs to.
    pub fn set(&self, on: &Connection) -> Result<Option<Self>> {
        let pin = if let Self::Release(release) = self { release.spec.pin.as_ref() } else { None };
        pin.map(|pin| Self::find(on, Some(self.namespace()), &format!("set/{}", pin.set))).transpose()
    }

    /// The versions that are deployed.
    pub fn sources(&self) -> &[SourceStatus] {
        match self {
            Self::Release(release) => release.status.as_ref().map_or(&[], |status| &status.sources),
            Self::Set(set) => set.status.as_ref().map_or(&[], |status| &status.sources),
        }
    }

    /// The releases and then the sets of one namespace, or of all.
    pub fn list(on: &Connection, namespace: Option<&str>) -> Result<Vec<Self>> {
        let found = on.wait(on.client.list_all(&releases(), namespace, ""))?.into_iter().map(Self::Release);
        let sets = match on.wait(on.client.list_all(&sets(), namespace, "")) {
            Err(error) if error.is_forbidden() => Vec::new(),
            other => other?,
        };
        Ok(found.chain(sets.into_iter().map(Self::Set)).collect())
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

    pub fn refresh(&mut self, on: &Connection) -> Result<()> {
        let fresh = match self {
            Self::Release(old) => {
                get(on, &releases(), &old.namespace().unwrap_or_default(), &old.name_any())?.map(Self::Release)
            }
            Self::Set(old) => get(on, &sets(), &old.namespace().unwrap_or_default(), &old.name_any())?.map(Self::Set),
        };
        *self = fresh.ok_or_else(|| Diagnostic::error(format!("the {} was deleted", self.title())))?;
        Ok(())
    }

    pub fn patch(&self, on: &Connection, mut patch: Value) -> Result<()> {
        let resource = if matches!(self, Self::Set(_)) { sets() } else { releases() };
        patch["metadata"]["uid"] = json!(self.meta().uid);
        let path = format!("{}?fieldManager=kubectl-trel", resource.path(self.namespace(), self.name())?);
        on.wait(on.client.merge_patch::<IgnoredAny>(&path, &patch))?;
        Ok(())
    }

    pub fn annotate(&self, on: &Connection, name: &str, value: &str) -> Result<()> {
        self.patch(on, json!({"metadata": {"annotations": {name: value}}}))
    }

    /// A suspended one would never answer.
    pub fn refuse_if_suspended(&self) -> Result<()> {
        let error = || Diagnostic::error(format!("the {} is suspended", self.title())).help("run `trel resume` first");
        if self.is_suspended() { Err(error()) } else { Ok(()) }
    }

    /// Reads it again and again until the operator has acted on a request.
    pub fn until(&mut self, on: &Connection, timeout: Duration, has_acted: impl Fn(&Self) -> bool) -> Result<()> {
        let (start, _spinner) = (Instant::now(), super::style::progress("waiting for the operator", None));
        loop {
            self.refresh(on)?;
            if has_acted(self) {
                return Ok(());
            }
            if start.elapsed() > timeout {
                let waited = humantime::format_duration(timeout);
                let error = Diagnostic::error(format!("the operator has not acted on it within {waited}"));
                return Err(self.condition("Ready").into_iter().fold(error, |error, ready| error.note(&ready.message)));
            }
            std::thread::sleep(POLL);
        }
    }
}

/// For a command that asks the operator for something.
#[derive(clap::Args)]
#[group(skip)]
pub struct Wait {
    /// Whether to wait for the result, and exit 1 if that is a failure
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, default_missing_value = "true")]
    #[arg(require_equals = true, action = clap::ArgAction::Set)]
    pub wait: bool,

    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
}
