//! Matches each release that would be applied with the one that is in the cluster.

use std::collections::BTreeMap;

use super::comparison::{Comparison, render_with_new_key};
use super::forbidden;
use super::report::{Placement, Report};
use crate::api::set::Place;
use crate::api::{ReleaseName, Source, TemplateRelease};
use crate::connection::Scoped;
use crate::engine::{History, Rendered};
use crate::state::Histories;
use crate::view::load::{Loaded, Loader, Unit};
use crate::view::rights::Account;
use crate::view::target;
use crate::yaml::Result;

/// Changes a render before it is compared.
pub type Adjust<'a> = &'a (dyn Fn(&mut Rendered) + Sync);

/// With `is_one_member`, the other releases of a set are not taken to be leaving it.
pub async fn compare(client: &Scoped, loader: &Loader, is_one_member: bool, adjust: Adjust<'_>) -> Result<Vec<Report>> {
    let mut by_place = BTreeMap::new();
    if let Loaded::Set(set) = loader.loaded() {
        for release in target::releases_of(client, set).await? {
            by_place.insert(Place::of(&release), release);
        }
    }
    let reports = loader.each(|unit| {
        let in_set = unit.member.as_ref().and_then(|member| by_place.remove(&member.place));
        compare_one(client, loader, unit, in_set, adjust)
    });
    let mut reports = reports.await?;
    if is_one_member {
        return Ok(reports);
    }
    for (place, release) in by_place {
        let namespace = place.name();
        let report = Comparison::new(client, &release, Some(&release)).await?.with_deletion().await?;
        reports.push(Report { placement: Some(Placement { namespace, wave: None }), ..report });
    }
    Ok(reports)
}

async fn compare_one(
    client: &Scoped,
    loader: &Loader,
    mut unit: Unit,
    in_set: Option<TemplateRelease>,
    adjust: Adjust<'_>,
) -> Result<Report> {
    let release = unit.release.clone();
    let deployed = if unit.member.is_some() { in_set } else { deployed(client, &ReleaseName::of(&release)).await? };
    let mut report = report(client, loader, &mut unit, deployed.as_ref(), adjust).await?;
    let namespace = release.metadata.namespace.as_deref().unwrap_or_default();
    // A folder is no release, and nobody in particular will apply it. In another cluster the dry runs have had its rights.
    if !matches!(loader.loaded(), Loaded::Folder(..)) && release.spec.cluster.is_none() {
        let account = Account { namespace, name: release.spec.service_account() };
        report.forbidden = forbidden::by_cluster(client, &account, &report.changes).await;
    }
    let placement = unit.member.map(|member| Placement { namespace: member.place.name(), wave: Some(member.wave) });
    Ok(Report { placement, ..report })
}

/// As in the operator, a chart gets its next revision only if the current one would come out differently.
async fn report(
    client: &Scoped,
    loader: &Loader,
    unit: &mut Unit,
    deployed: Option<&TemplateRelease>,
    adjust: Adjust<'_>,
) -> Result<Report> {
    let release = unit.release.clone();
    let Histories { current, next } = deployed.map(|deployed| histories(deployed, &release)).unwrap_or_default();
    if let Some(current) = current {
        unit.input.history = History { keeps_random: true, ..current };
        if let Ok(mut rendered) = render_with_new_key(loader, unit).await {
            adjust(&mut rendered);
            let has_charts = rendered.charts.is_some();
            let report = Comparison::new(client, &release, deployed).await?.with_render(loader, unit, rendered).await;
            if !has_charts || report.as_ref().is_ok_and(|report| report.changes.is_empty()) {
                return report;
            }
        }
    }
    unit.input.history = next;
    let mut rendered = render_with_new_key(loader, unit).await?;
    adjust(&mut rendered);
    Comparison::new(client, &release, deployed).await?.with_render(loader, unit, rendered).await
}

/// A source that is new has had no revision, whatever the release has.
fn histories(deployed: &TemplateRelease, release: &TemplateRelease) -> Histories {
    let is_old = |source: &Source| deployed.spec.sources.iter().any(|old| old.name == source.name);
    let status = deployed.status.clone().unwrap_or_default();
    Histories::of_status(&status, release.spec.sources.iter().all(is_old))
}

/// A cluster without trel has no release, and can still be asked what one would do.
async fn deployed(client: &Scoped, name: &ReleaseName) -> Result<Option<TemplateRelease>> {
    match client.get_at(&target::releases().path(&name.namespace, &name.name)?).await {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => Ok(other?),
    }
}
