//! The secrets that went into a deployed release, and so may stand on the old side of a diff.
//!
//! They are learned by rendering the release again. That gives today's secrets, and the objects can hold earlier ones:
//! a rotation or an edit may wait for an approval, or have failed.

use std::collections::HashSet;

use serde_json::Value;

use super::pair::Pairs;
use crate::api::{TemplateRelease, ValuesFrom};
use crate::connection::Scoped;
use crate::engine::{Rendered, Secrets};
use crate::view::load::{Loader, Options};
use crate::view::plan;
use crate::view::target::{self, Target};
use crate::yaml::Result;

#[derive(Default)]
pub struct OldSecrets {
    pub known: Secrets,
    /// Set if there may be others. Only these lines of an old value are then known to hold none of them.
    pub safe_lines: Option<HashSet<String>>,
}

impl OldSecrets {
    pub fn unknown() -> Self {
        Self { known: Secrets::default(), safe_lines: Some(HashSet::new()) }
    }

    pub async fn of(client: &Scoped, deployed: &TemplateRelease, pairs: &Pairs) -> Result<Self> {
        let release = Target::Release(deployed.clone().into());
        let set = release.set(client).await?;
        let targets: Vec<_> = std::iter::once(&release).chain(&set).collect();
        let is_settled = are_settled(&targets);
        let is_known_plain = is_settled || release.plan().is_some_and(plan::shows_values);
        if is_known_plain && !targets.iter().any(|target| reads_secrets(target)) {
            return Ok(Self::default());
        }
        let rendered = render_deployed(client, deployed, &Options::default()).await?;

        // The status can lag behind a rotation.
        let is_current = is_settled && has_arrived(&rendered, pairs);
        Ok(Self { safe_lines: (!is_current).then(|| all_lines(&rendered)), known: rendered.secrets })
    }
}

pub fn are_settled(targets: &[&Target]) -> bool {
    targets.iter().all(|target| target.is("Ready") && !target.is_suspended() && target.plan().is_none())
}

/// Today's spec and values, with the sources as they are deployed.
pub async fn render_deployed(client: &Scoped, deployed: &TemplateRelease, options: &Options) -> Result<Rendered> {
    let loader = &Loader::of_live(client, &Target::Release(deployed.clone().into()), options).await?;
    loader.pin_to(target::deployed_sources(deployed));
    let member = loader.pick_member(None).await?;
    loader.one(member, |unit| async move { loader.render(&unit).await }).await
}

pub fn all_lines(rendered: &Rendered) -> HashSet<String> {
    rendered.objects.iter().flat_map(|object| lines(&parse(&object.json))).collect()
}

/// Whether a render of it can hold what came from a Secret or an encrypted file.
pub fn reads_secrets(target: &Target) -> bool {
    let is_secret = |from: &ValuesFrom| from.secret.is_some();
    match target {
        Target::Release(release) => {
            let spec = &release.spec;
            let mut values = spec.values_from.iter().chain(spec.sources.iter().flat_map(|source| &source.values_from));
            // A chart can look one up.
            release.status.as_ref().is_some_and(|status| !status.charts.is_empty())
                || spec.decryption.is_some()
                || values.any(is_secret)
                || spec.pipeline.variables_from().iter().any(|(_, from)| from.secret.is_some())
                || spec.sources.iter().any(|source| source.secret.is_some())
        }
        Target::Set(set) => {
            set.spec.blueprint.selected_values(None).into_iter().flat_map(|(_, it)| &it.values_from).any(is_secret)
        }
    }
}

/// Whether the live objects hold every line in which the render has a secret. A Secret's own data is never shown.
fn has_arrived(rendered: &Rendered, pairs: &Pairs) -> bool {
    let mask = rendered.secrets.masker();
    for object in rendered.objects.iter().filter(|object| !object.id.is_secret()) {
        let Some(live) = pairs.get(&object.id).and_then(|pair| pair.before.as_ref()) else { continue };
        if lines(&parse(&object.json)).difference(&lines(live)).any(|line| mask(line) != *line) {
            return false;
        }
    }
    true
}

fn parse(json: &str) -> Value {
    json.parse().unwrap_or_default()
}

/// The lines of all the strings and numbers in it.
fn lines(object: &Value) -> HashSet<String> {
    let mut lines = HashSet::new();
    let mut pending = vec![object];
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(fields) => pending.extend(fields.values()),
            Value::Array(items) => pending.extend(items),
            Value::String(text) => lines.extend(text.lines().map(str::to_owned)),
            Value::Number(number) => lines.extend([number.to_string()]),
            Value::Null | Value::Bool(_) => {}
        }
    }
    lines
}
