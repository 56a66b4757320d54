//! A set's waves, each with its namespaces.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use super::summary::{self, Readiness};
use crate::api::TemplateReleaseSet;
use crate::api::set::{Place, WAVE_LABEL, WaveStatus};
use crate::view::target::Target;

/// How many namespaces of a wave are listed.
const MAX_MEMBERS: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WaveRow {
    /// Counted from 1.
    pub number: usize,
    #[serde(flatten)]
    pub status: WaveStatus,
    /// "namespace" or "cluster".
    #[serde(skip)]
    pub noun: &'static str,
    pub soak_seconds_left: Option<u64>,
    /// Those with trouble first.
    pub members: Vec<MemberRow>,
    /// How many more it has.
    pub omitted: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberRow {
    /// Or the cluster.
    pub namespace: String,
    pub readiness: Readiness,
    pub state: String,
    /// Why its release is not Ready.
    pub message: Option<String>,
    /// Whether it has been given the set's latest revision.
    pub is_updated: bool,
}

pub fn rows(set: &TemplateReleaseSet, releases: &[Target], is_full: bool, now: Timestamp) -> Vec<WaveRow> {
    let Some(status) = &set.status else { return Vec::new() };
    let mut rows = Vec::new();
    for (number, wave) in (1..).zip(&status.waves) {
        let mut members: Vec<_> =
            releases.iter().filter_map(|release| member_row(release, number, status.digest.as_deref())).collect();
        members.sort_by_key(|member| match member.readiness {
            Readiness::Stalled => 0,
            Readiness::Reconciling | Readiness::Drifted => 1,
            Readiness::Ready => 2,
        });
        let omitted = if is_full { 0 } else { members.len().saturating_sub(MAX_MEMBERS) };
        members.truncate(members.len() - omitted);
        let soak_seconds_left =
            wave.soak_until.as_ref().and_then(|end| u64::try_from(end.0.as_second() - now.as_second()).ok());
        rows.push(WaveRow { number, status: wave.clone(), noun: set.spec.noun(), soak_seconds_left, members, omitted });
    }
    rows
}

/// `None` if the release is in another wave.
fn member_row(target: &Target, wave: usize, latest: Option<&str>) -> Option<MemberRow> {
    let Target::Release(release) = target else { return None };
    if release.labels().get(WAVE_LABEL) != Some(&wave.to_string()) {
        return None;
    }
    let unready = target.condition("Ready").filter(|_| target.is_observed() && !target.is("Ready"));
    Some(MemberRow {
        namespace: Place::of(release).name(),
        readiness: Readiness::of(target),
        state: summary::state(target),
        message: unready.map(|ready| ready.message.clone()),
        is_updated: release.spec.pin.as_ref().map(|pin| pin.digest.as_str()) == latest,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::fixtures::{condition, release, set};

    fn member(namespace: &str, wave: &str, digest: &str, reason: &str) -> Target {
        let status = |holds| if holds { "True" } else { "False" };
        let conditions = [
            condition("Ready", status(reason == "Healthy"), reason),
            condition("Stalled", status(reason == "Unhealthy"), reason),
        ];
        let spec = json!({"targetNamespace": namespace, "pin": {"set": "base", "digest": digest, "seal": ""}});
        let patch =
            json!({"metadata": {"labels": {WAVE_LABEL: wave}}, "spec": spec, "status": {"conditions": conditions}});
        Target::Release(release(patch).into())
    }

    fn waves(releases: &[Target], is_full: bool, now: &str) -> Vec<WaveRow> {
        let wave = json!({
            "state": "Soaking", "namespaces": 0, "updated": 0, "ready": 0, "failed": 0, "soakUntil": "2025-01-01T00:01:00Z",
        });
        rows(&set(&json!({"digest": "new", "waves": [wave, wave]})), releases, is_full, now.parse().unwrap())
    }

    #[test]
    fn a_wave_lists_its_own_namespaces_with_trouble_first() {
        let releases = [
            member("a", "1", "old", "Healthy"),
            member("b", "1", "new", "Progressing"),
            member("c", "2", "old", "Healthy"),
            member("d", "1", "new", "Unhealthy"),
        ];
        let waves = waves(&releases, false, "2025-01-01T00:00:00Z");
        let rows: Vec<_> =
            waves[0].members.iter().map(|it| (&*it.namespace, it.message.as_deref(), it.is_updated)).collect();
        assert_eq!(
            rows,
            [("d", Some("it is Unhealthy"), true), ("b", Some("it is Progressing"), true), ("a", None, false)]
        );
        assert_eq!((waves[1].number, waves[1].members.len()), (2, 1));
    }

    #[test]
    fn a_large_wave_is_cut_short() {
        for (count, is_full, expected) in [(10, false, (10, 0)), (13, false, (10, 3)), (13, true, (13, 0))] {
            let waves = waves(&vec![member("a", "1", "new", "Healthy"); count], is_full, "2025-01-01T00:00:00Z");
            assert_eq!((waves[0].members.len(), waves[0].omitted), expected);
        }
    }

    #[test]
    fn a_soak_that_has_ended_has_no_time_left() {
        for (now, expected) in [("2025-01-01T00:00:15Z", Some(45)), ("2025-01-01T00:01:01Z", None)] {
            assert_eq!(waves(&[], false, now)[0].soak_seconds_left, expected);
        }
    }
}
