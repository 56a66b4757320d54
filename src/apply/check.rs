//! Finding out with dry runs whether an object can be written, and how. It changes nothing.

use super::applier::{Action, Applier, names_dead_version, strategy_patch};
use super::hook::is_from_hook;
use super::managers::manager_of;
use super::manifest::Manifest;
use super::ownership::Ownership;
use super::refusal::{Cause, Refusal};
use super::replacement::stays_headless;
use super::{keep, marks};
use crate::api::ReleaseName;
use crate::connection::Live;
use crate::k8s::runs_to_an_end;

pub struct Checked {
    pub action: Action,
    /// The object as the write would leave it, where a dry run can tell.
    pub preview: Option<Live>,
    /// An object of that name exists, and the release does not manage it.
    pub adopts: bool,
}

impl Checked {
    fn previewed(action: Action, preview: Live) -> Self {
        Self { preview: Some(preview), ..action.into() }
    }
}

impl From<Action> for Checked {
    fn from(action: Action) -> Self {
        Self { action, preview: None, adopts: false }
    }
}

impl Applier {
    /// Finds out whether the object can be written, and how. It changes nothing.
    pub async fn check(&self, manifest: &Manifest, is_new: bool) -> Result<Checked, Refusal> {
        let action = if manifest.must_only_exist() { Action::Provide } else { Action::Create };
        let creation = |result| Checked::previewed(action, result);
        // For an object that turns out not to exist, the dry run is the only request.
        if is_new
            && let Ok(result) = self.dry_run(manifest, &manifest.value()).await
            && result.version().is_empty()
        {
            return Ok(creation(result));
        }
        let Some(live) = self.client.get(&manifest.api_version, &manifest.id).await? else {
            return Ok(creation(self.dry_run(manifest, &manifest.value()).await?));
        };
        if manifest.must_only_exist() {
            return Ok(self.action_for_provided(&live).into());
        }
        let is_foreign = !Ownership::new(&live, &self.release).has_applied();
        let checked = self.check_existing(manifest, live).await?;
        Ok(Checked { adopts: is_foreign || checked.action == Action::TakeOver, ..checked })
    }

    async fn check_existing(&self, manifest: &Manifest, live: Live) -> Result<Checked, Refusal> {
        if self.keeper_of_definition(manifest, &live).await?.is_some() {
            return Ok(Action::Yield.into());
        }
        if let Some(owner) = self.other_owner(&live).await? {
            if !self.may_take(manifest, &live, &owner)? {
                return Ok(Action::Yield.into());
            }
            let checked = self.check_update(manifest, &live).await?;
            return Ok(if checked.action == Action::Replace {
                checked
            } else {
                Checked { action: Action::TakeOver, ..checked }
            });
        }
        if manifest.is_run() && live.annotation(marks::HOOK_RUN) == Some(&manifest.digest.to_string()) {
            return Ok(Checked::previewed(Action::Update, live));
        }
        if self.makes_way(manifest, &live) {
            return self.check_replacement(manifest, &live).await.map(Checked::from);
        }
        if live.is_terminating() {
            return self.check_as_new(manifest, &live).await.map(|()| Action::Merge.into());
        }
        self.check_update(manifest, &live).await
    }

    /// What a hook left makes way for its next run. So does a Job, which cannot change, for a hook of the same name,
    /// and the other way round.
    fn makes_way(&self, manifest: &Manifest, live: &Live) -> bool {
        let is_own_job = runs_to_an_end(&manifest.id) && keep::is_applied_by(live, &self.release);
        let is_in_the_way = if manifest.is_run() {
            is_from_hook(live) || is_own_job
        } else {
            is_own_job && live.annotation(marks::HOOK_RUN).is_some()
        };
        is_in_the_way && keep::reason_to_keep(&manifest.id, live).is_none()
    }

    async fn check_update(&self, manifest: &Manifest, live: &Live) -> Result<Checked, Refusal> {
        if manifest.is_created_once() {
            return Ok(Checked::previewed(Action::Label, live.clone()));
        }
        let ownership = Ownership::new(live, &self.release);
        let desired = self.desired(manifest, live).await?;
        if let Some(refusal) = stays_headless(&manifest.id, &desired.body, live, &ownership) {
            return self.check_recreation(manifest, live, refusal).await.map(Checked::from);
        }
        let needs_preparing = !self.in_the_way(&manifest.id, &desired, live).is_empty()
            || !ownership.other_releases().is_empty()
            || strategy_patch(&manifest.id, &desired.body, live).is_some();
        let merge = if ownership.was_installed_by_helm() { Action::AdoptFromHelm } else { Action::Merge };

        let error = match self.dry_run(manifest, &desired.body).await {
            // What the write clears away first is still there in a dry run, so its result is not the write's.
            Ok(_) if needs_preparing => return Ok(merge.into()),
            Ok(result) => {
                let action = if desired.ignored.is_empty() && ownership.has_applied() { Action::Update } else { merge };
                return Ok(Checked::previewed(action, result));
            }
            Err(error) => error,
        };
        let needs_migration = names_dead_version(&error) && ownership.has_other_versions(&manifest.api_version);
        let mut refusal = Refusal::from(error);
        if self.is_about_a_change(manifest, live, &desired.body, &refusal).await {
            refusal.cause = Cause::Immutable;
        }
        let action = match refusal.cause {
            Cause::Immutable => self.check_recreation(manifest, live, refusal).await,
            // And it may be all that is wrong.
            Cause::Invalid if needs_preparing => self.check_as_new(manifest, live).await.map(|()| merge),
            _ if needs_migration => self.check_as_new(manifest, live).await.map(|()| merge),
            _ => Err(refusal),
        };
        action.map(Checked::from)
    }

    /// Whether `trel.dev/move-to` gives this release another's object (true) or confirms the other's claim (false).
    fn may_take(&self, manifest: &Manifest, live: &Live, owner: &ReleaseName) -> Result<bool, Refusal> {
        let rendered = manifest.directive(marks::MOVE_TO).map(|text| manager_of(&self.release.neighbour(text)));
        let marked = live.annotation(marks::MOVE_TO).map(|text| manager_of(&owner.neighbour(text)));
        let own = Some(manager_of(&self.release));
        let theirs = Some(manager_of(owner));
        // The mark on the object comes first, so that two releases which each name themselves do not take turns.
        if marked == own || (rendered == own && marked != theirs) {
            return Ok(true);
        }
        if rendered == theirs {
            return Ok(false);
        }
        Err(self.owned_by(owner))
    }

    pub(super) fn owned_by(&self, owner: &ReleaseName) -> Refusal {
        let hint = format!("to move it, annotate it with {}: {}", marks::MOVE_TO, self.release);
        Refusal { cause: Cause::Owned(owner.clone()), message: format!("it belongs to the release {owner}; {hint}") }
    }
}
