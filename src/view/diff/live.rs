//! Matches each release that would be applied with the one that is in the cluster.

use std::collections::BTreeMap;

use super::comparison::Comparison;
use super::report::{Placement, Report};
use crate::api::{ReleaseName, TemplateRelease};
use crate::connection::Scoped;
use crate::view::load::{Loaded, Loader, Unit};
use crate::view::target;
use crate::yaml::Result;

/// With `is_one_member`, the other releases of a set are not taken to be leaving it.
pub async fn compare(client: &Scoped, loader: &Loader, is_one_member: bool) -> Result<Vec<Report>> {
    let mut by_namespace = BTreeMap::new();
    if let Loaded::Set(set) = loader.loaded() {
        for release in target::releases_of(client, set).await? {
            if let Some(namespace) = release.spec.target_namespace.clone() {
                by_namespace.insert(namespace, release);
            }
        }
    }
    let reports = loader.each(|unit| {
        let in_set = unit.member.as_ref().and_then(|member| by_namespace.remove(&member.namespace));
        compare_one(client, loader, unit, in_set)
    });
    let mut reports = reports.await?;
    if is_one_member {
        return Ok(reports);
    }
    for (namespace, release) in by_namespace {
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
) -> Result<Report> {
    let release = unit.release.clone();
    let deployed = if unit.member.is_some() { in_set } else { deployed(client, &ReleaseName::of(&release)).await? };
    let report = Comparison::new(client, &release, deployed.as_ref()).await?.with_render(loader, &mut unit).await?;
    let placement = unit.member.map(|member| Placement { namespace: member.namespace, wave: Some(member.wave) });
    Ok(Report { placement, ..report })
}

/// A cluster without trel has no release, and can still be asked what one would do.
async fn deployed(client: &Scoped, name: &ReleaseName) -> Result<Option<TemplateRelease>> {
    match client.get_at(&target::releases().path(&name.namespace, &name.name)?).await {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => Ok(other?),
    }
}
