//! Asks the operator for something, by a change to a release or a set that is made with the caller's rights.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::target::Target;
use crate::api::{Plan, RevisionStatus, TemplateRelease, TemplateReleaseSet, annotation};
use crate::connection::{self, Scoped};
use crate::yaml::{Diagnostic, Result};

pub enum Request {
    /// With a text that no earlier request had.
    Reconcile(String),
    /// The same.
    Test(String),
    Suspend,
    Resume,
    /// The operator acts on it only while `from` is the current revision.
    Rollback {
        to: i64,
        from: i64,
    },
    /// With the id of the plan that was reviewed.
    Approve(String),
}

impl Request {
    pub async fn send(&self, client: &Scoped, target: &Target) -> Result<()> {
        self.check(target)?;
        // A proxy may not pass the question on, and the request matters more than the name.
        let user = client.user_name().await.ok().flatten();
        Ok(Self::patch(client, target, self.change(user.as_deref()), "").await?)
    }

    /// Whether the API server would take it from the caller. It changes nothing.
    pub async fn dry_run(&self, client: &Scoped, target: &Target) -> Result<(), connection::Error> {
        Self::patch(client, target, self.change(None), "&dryRun=All").await
    }

    /// Fails if the operator would not act on it.
    pub fn check(&self, target: &Target) -> Result<()> {
        match self {
            Self::Suspend | Self::Resume => Ok(()),
            Self::Reconcile(_) | Self::Test(_) => refuse_if_suspended(target),
            Self::Rollback { from, .. } if target.revision().unwrap_or_default() != *from => {
                Err(Diagnostic::error(format!("the {} is no longer at revision {from}", target.title())))
            }
            Self::Rollback { to, .. } => rollback_revision(target, Some(*to)).map(drop),
            Self::Approve(id) => match &waiting_plan(target)?.id {
                waiting if waiting == id => Ok(()),
                waiting => Err(Diagnostic::error(format!("the plan that waits is {waiting}, not {id}"))),
            },
        }
    }

    async fn patch(
        client: &Scoped,
        target: &Target,
        mut change: Value,
        options: &str,
    ) -> Result<(), connection::Error> {
        change["metadata"]["uid"] = json!(target.meta().uid);
        let path = format!("{}?fieldManager=kubectl-trel{options}", target.path()?);
        client.merge_patch::<IgnoredAny>(&path, &change).await.map(drop)
    }

    fn change(&self, user: Option<&str>) -> Value {
        let annotated = |name: &str, value: &str| {
            let asked_by = user.map(|user| format!("{value} {user}"));
            json!({"metadata": {"annotations": {name: value, annotation::ASKED_BY: asked_by}}})
        };
        match self {
            Self::Reconcile(token) => annotated(annotation::RECONCILE, token),
            Self::Test(token) => annotated(annotation::TEST, token),
            Self::Suspend => json!({"spec": {"suspend": true}}),
            Self::Resume => json!({"spec": {"suspend": null}}),
            Self::Rollback { to, from } => annotated(annotation::ROLLBACK, &format!("{to}/{from}")),
            Self::Approve(id) => annotated(annotation::APPROVE, id),
        }
    }
}

/// A suspended one would never answer.
fn refuse_if_suspended(target: &Target) -> Result<()> {
    if target.is_suspended() {
        return Err(Diagnostic::error(format!("the {} is suspended", target.title())).help("run `trel resume` first"));
    }
    Ok(())
}

pub fn waiting_plan(target: &Target) -> Result<&Plan> {
    refuse_if_suspended(target)?;
    target.plan().ok_or_else(|| Diagnostic::error(format!("the {} is not waiting for an approval", target.title())))
}

/// The revision that a rollback returns to: the wanted one, or else the last healthy one that differs.
pub fn rollback_revision(target: &Target, wanted: Option<i64>) -> Result<i64> {
    refuse_if_suspended(target)?;
    let to = match target {
        Target::Release(release) => of_release(release, wanted),
        Target::Set(set) => of_set(set, wanted),
    };
    to.map_err(|error| error.context(target.title()))
}

fn of_release(release: &TemplateRelease, wanted: Option<i64>) -> Result<i64> {
    if let Some(pin) = &release.spec.pin {
        return Err(Diagnostic::error("it belongs to a set").help(format!("roll back set/{}", pin.set)));
    }
    let history = release.status.as_ref().map_or(&[][..], |status| &status.history);
    let Some((current, earlier)) = history.split_first() else {
        return Err(Diagnostic::error("it has no revision yet"));
    };
    let is_wanted = |old: &&RevisionStatus| {
        wanted.map_or(old.outcome == "Healthy" && old.digest != current.digest, |wanted| wanted == old.revision)
    };
    earlier.iter().find(is_wanted).map(|old| old.revision).ok_or_else(|| {
        let error = Diagnostic::error(match wanted {
            Some(wanted) if wanted == current.revision => format!("revision {wanted} is the current one"),
            Some(wanted) => format!("revision {wanted} is not kept"),
            None => "no earlier revision was healthy and differs from the current one".to_owned(),
        });
        error.help("`trel history` lists the revisions")
    })
}

fn of_set(set: &TemplateReleaseSet, wanted: Option<i64>) -> Result<i64> {
    let status = set.status.clone().unwrap_or_default();
    match status.good_revision {
        Some(good) if status.revision != Some(good) && wanted.is_none_or(|wanted| wanted == good) => Ok(good),
        Some(good) if status.revision != Some(good) => {
            Err(Diagnostic::error(format!("it can return only to revision {good}")))
        }
        Some(_) => Err(Diagnostic::error("its latest revision has passed all waves, and no earlier one is kept")
            .help("revert the change, which then goes through the waves")),
        None => Err(Diagnostic::error("no revision has passed all its waves yet")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_default_passes_over_the_revision_that_a_restart_repeats() {
        let history = [(3, "b", "Restart"), (2, "b", "Upgrade"), (1, "a", "Install")].map(|(revision, digest, occasion)| {
            json!({"revision": revision, "digest": digest, "occasion": occasion, "outcome": "Healthy", "created": "2025-01-01T00:00:00Z"})
        });
        let release =
            serde_json::from_value(json!({"metadata": {}, "spec": {"sources": []}, "status": {"history": history}}))
                .unwrap();
        assert_eq!(of_release(&release, None), Ok(1));
        assert_eq!(of_release(&release, Some(2)), Ok(2));
    }
}
