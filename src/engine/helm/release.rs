//! What a chart sees as `.Release`, also where helm has installed it.

use crate::engine::cluster::{Found, HelmRecord};
use crate::engine::context::Context;
use crate::engine::history::HelmRelease;
use crate::engine::object::Draft;
use crate::k8s::HELM_HOOK;
use crate::yaml::{Diagnostic, Node, Origin, Result};

/// How many objects are read to see whether helm's release is still there.
const MAX_PROBES: usize = 5;
/// These often outlast an uninstall.
const LASTING: [&str; 4] = ["CustomResourceDefinition", "Namespace", "PersistentVolumeClaim", "Secret"];

pub fn of(context: &Context<'_>, name: &str) -> Result<HelmRelease> {
    let history = &context.input.history;
    let mut charts = context.charts.borrow_mut();
    if let Some(known) = charts.releases.iter().find(|release| release.name == name) {
        return Ok(known.clone());
    }
    let release = match history.releases.iter().find(|release| release.name == name) {
        Some(told) => told.clone(),
        None => match (history.uncounted, context.cluster.helm_record(&context.input.target_namespace, name)?) {
            (Some(own), HelmRecord::Installed(helms)) => HelmRelease::after(name, own.max(helms)),
            (Some(own), _) => HelmRelease::after(name, own),
            (None, record) => {
                charts.maybe_helms.extend((record != HelmRecord::Absent).then(|| (name.to_owned(), record)));
                HelmRelease { name: name.to_owned(), revision: 1, is_install: true }
            }
        },
    };
    charts.releases.push(release.clone());
    Ok(release)
}

/// Whether the objects turn out to be those of helm's release. They must then be rendered again, as its next upgrade.
///
/// Its record alone does not say so: that stays when trel deletes what it took over.
pub fn take_over(context: &Context<'_>, objects: &[Draft]) -> Result<bool> {
    let maybe_helms = std::mem::take(&mut context.charts.borrow_mut().maybe_helms);
    if maybe_helms.is_empty() {
        return Ok(false);
    }
    let owners = live_owners(context, objects)?;
    let mut taken = Vec::new();
    let mut warnings = Vec::new();
    for (name, record) in maybe_helms {
        match record {
            HelmRecord::Installed(last) if !owners.is_empty() => taken.push(HelmRelease::after(&name, last)),
            HelmRecord::Forbidden if owners.contains(&name) => {
                let message = format!("helm's count of the release {name} cannot be read, so it goes on from 2");
                warnings.push(Diagnostic::warning(message).help("it takes the right to list secrets"));
                taken.push(HelmRelease::after(&name, 1));
            }
            _ => {}
        }
    }
    if taken.is_empty() {
        return Ok(false);
    }
    let mut charts = context.charts.borrow_mut();
    charts.is_takeover = true;
    for release in &mut charts.releases {
        if let Some(upgrade) = taken.iter().find(|upgrade| upgrade.name == release.name) {
            release.clone_from(upgrade);
        }
    }
    context.warnings.replace(warnings);
    Ok(true)
}

/// For some of the objects that exist, the name of helm's release, or "".
fn live_owners(context: &Context<'_>, objects: &[Draft]) -> Result<Vec<String>> {
    let is_hook = |object: &Draft| object.root.at(&["metadata", "annotations", HELM_HOOK]).is_some();
    let mut probes: Vec<_> = objects.iter().filter(|object| !is_hook(object)).collect();
    if probes.iter().any(|object| !LASTING.contains(&&*object.id.kind)) {
        probes.retain(|object| !LASTING.contains(&&*object.id.kind));
    }
    let mut owners = Vec::new();
    for Draft { id, root } in probes.iter().step_by(probes.len().div_ceil(MAX_PROBES).max(1)) {
        if let Found::Present(Some(json)) =
            context.cluster.live(root.str_at(&["apiVersion"]).unwrap_or_default(), id)?
        {
            let live = Node::parse_json(&json, &Origin::default())?;
            let owner = live.str_at(&["metadata", "annotations", "meta.helm.sh/release-name"]);
            owners.push(owner.unwrap_or_default().to_owned());
        }
    }
    Ok(owners)
}
