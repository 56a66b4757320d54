//! Comparing a live object with its manifest. It changes nothing.
//!
//! Whoever changes a field takes it from its manager, so drift is a difference in ownership: fields that an apply
//! would win back, and fields that it would remove. Defaults and webhooks' edits have no owner, and never count.

use super::applier::{Applier, Claim, names_dead_version};
use super::fields::FieldSet;
use super::managers::is_person;
use super::manifest::Manifest;
use super::ownership::Ownership;
use super::refusal::{Cause, Refusal};
use crate::connection::Live;
use crate::wording::abridged;
use crate::yaml::Path;

const MAX_NAMED: usize = 8;

pub enum Finding {
    InSync,
    /// The values are right, but the release no longer owns them all, and would not see them change.
    Disowned,
    Drifted(Drift, Claim),
    /// Who has taken the object over: another release, or the manager of a definition.
    Moved(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drift {
    /// None, if the whole object was deleted.
    fields: Vec<String>,
    /// Kubernetes does not record who removes a field or an object.
    managers: Vec<String>,
}

impl Drift {
    pub fn deleted() -> Self {
        Self::default()
    }

    pub fn is_by_hand(&self) -> bool {
        !self.managers.is_empty() && self.managers.iter().all(|manager| is_person(manager))
    }
}

impl std::fmt::Display for Drift {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fields = abridged(&self.fields, MAX_NAMED, ", ");
        match (self.fields.is_empty(), self.managers.is_empty()) {
            (true, _) => f.write_str("deleted"),
            (false, true) => write!(f, "{fields} removed"),
            (false, false) => write!(f, "{fields} changed by {}", self.managers.join(" and ")),
        }
    }
}

impl Applier {
    pub async fn examine(&self, manifest: &Manifest, live: &Live) -> Result<Finding, Refusal> {
        if let Some(owner) = self.other_owner(live).await? {
            return Ok(Finding::Moved(format!("the release {owner}")));
        }
        if let Some(keeper) = self.keeper_of_definition(manifest, live).await? {
            return Ok(Finding::Moved(keeper));
        }
        if manifest.is_created_once() {
            return Ok(if self.is_labelled(live) { Finding::InSync } else { Finding::Disowned });
        }
        let desired = self.desired(manifest, live).await?;
        let ownership = Ownership::new(live, &self.release);
        let owned = ownership.own_fields();
        let by_hand = self.in_the_way(&manifest.id, &desired, live);

        let preview = self.dry_run(manifest, &desired.body).await;
        if preview.as_ref().is_err_and(names_dead_version) {
            return Ok(Finding::Disowned);
        }
        let preview = match preview.map_err(Refusal::from) {
            Ok(preview) => preview,
            // What was added can contradict the render, as a second port of the same name does.
            Err(refusal) if refusal.cause == Cause::Invalid && !by_hand.is_empty() => {
                let fields = by_hand.differing(&live.value, &desired.body);
                return Ok(drifted(&fields, &by_hand, &ownership, Claim::IfAny));
            }
            Err(refusal) => return Err(refusal),
        };
        let after = Ownership::new(&preview, &self.release);
        let wanted = after.own_fields();
        let mut involved = wanted.minus(&owned).outside(&preview.value, &desired.ignored);
        let mut fields = involved.differing(&preview.value, &live.value);

        let mut added = owned.outside(&live.value, &desired.ignored);
        added.add(&by_hand);
        let added = added.minus(&wanted).without_shells(&ownership.all_fields());
        fields.extend(added.differing(&live.value, &desired.body));
        involved.add(&added);

        if involved.is_empty() && by_hand.is_empty() {
            return Ok(Finding::InSync);
        }
        let is_won = self.in_the_way(&manifest.id, &desired, &preview).is_empty()
            && !after.all_fields().minus(&wanted).overlaps(&by_hand)
            && after.other_releases().is_empty();
        Ok(drifted(&fields, &involved, &ownership, if is_won { Claim::Needless } else { Claim::IfAny }))
    }
}

fn drifted(fields: &[Path], involved: &FieldSet, ownership: &Ownership, claim: Claim) -> Finding {
    if fields.is_empty() {
        return Finding::Disowned;
    }
    let fields = fields.iter().map(Path::to_string).collect();
    Finding::Drifted(Drift { fields, managers: ownership.holders_of(involved) }, claim)
}
