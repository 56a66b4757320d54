//! `trel rollback`: asks the operator to return to a stored revision.

use std::process::ExitCode;

use super::request::{self, Wait, report};
use super::status::follow;
use super::target;
use crate::api::{RevisionStatus, TemplateRelease, TemplateReleaseSet, annotation};
use crate::view::target::Target;
use crate::yaml::{Diagnostic, Result};

/// Return a release or a set to an earlier revision
///
/// The stored render is applied again as a new revision, and stays until the inputs change. Meanwhile the release
/// reports RolledBack, since it is not what its spec says. A set can return to the last revision that passed all its
/// waves while a later one has not.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel rollback shop -n shop
  trel rollback shop 4 --wait=false")]
pub struct Args {
    #[command(flatten)]
    target: target::Args,

    /// A number from `trel history`. Defaults to the last healthy revision that differs from the current one
    revision: Option<i64>,

    #[command(flatten)]
    wait: Wait,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (on, mut target) = args.target.find()?;
    request::refuse_if_suspended(&target)?;
    let to = match &target {
        Target::Release(release) => of_release(release, args.revision),
        Target::Set(set) => of_set(set, args.revision),
    };
    let to = to.map_err(|error| error.context(target.title()))?;
    let from = target.revision().unwrap_or_default();
    request::annotate(&on, &target, annotation::ROLLBACK, &format!("{to}/{from}"))?;
    if !args.wait.wait {
        return report(format_args!("asked the {} to return to revision {to}", target.title()));
    }
    let has_reason = |target: &Target, reason| target.condition("Ready").is_some_and(|ready| ready.reason == reason);
    let has_begun = |target: &Target| match target {
        Target::Release(_) => target.revision() > Some(from) || has_reason(target, "RollbackFailed"),
        Target::Set(_) => has_reason(target, "RolledBack"),
    };
    request::until(&on, &mut target, args.wait.timeout, has_begun)?;
    follow(&on, &mut target, args.wait.timeout, |target| target.is("Ready") || has_reason(target, "RolledBack"))?;
    report(format_args!("the {} is back at revision {to}", target.title()))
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
