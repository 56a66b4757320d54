//! Converts the resources in some files, with no look at what they render.

use kube::ResourceExt;
use serde_json::json;

use crate::cli::input;
use crate::convert::flux::Alert;
use crate::convert::{self, Tool, group_and_kind};
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Node, Origin, Result};

/// The releases, and the warnings. A resource that cannot be converted stops no other.
pub fn convert(files: &[String]) -> Result<(Vec<Node>, Vec<Diagnostic>)> {
    let mut documents = files.iter().map(|path| input::documents(path)).collect::<Result<Vec<_>>>()?.concat();
    let mut warnings = Vec::new();
    let mut failures = Vec::new();
    for generated in documents.clone().iter().filter_map(|it| convert::applications(it, &documents)).collect::<Vec<_>>()
    {
        match generated {
            Ok((applications, own)) => {
                documents.extend(applications);
                warnings.extend(own);
            }
            Err(error) => failures.push(error),
        }
    }
    let alerts = Alert::all(&Vec::from_iter(documents.iter().map(|document| (id_of(document), document.clone()))));
    let mut ids = Vec::new();
    let mut releases = Vec::new();
    for document in &documents {
        let Some(converted) = convert::release(document, &documents) else { continue };
        let id = id_of(document);
        match converted {
            Ok(mut converted) if converted.stays.is_none() => {
                for alert in alerts.iter().filter(|alert| alert.covers(&id, document)) {
                    let caution = alert.add_to(&mut converted.release.spec.notify, &id.namespace);
                    let all = alert.warnings.iter().cloned().chain(caution);
                    warnings.extend(all.filter(|warning| !warnings.contains(warning)).collect::<Vec<_>>());
                }
                warnings.extend(converted.warnings);
                releases.push(converted.release);
                ids.push(id);
            }
            Ok(converted) => {
                let message = format!("{} {}: {}", id.kind, id.name, converted.stays.unwrap_or_default());
                failures.push(Diagnostic::error(message).at(&document.origin));
            }
            Err(error) => failures.push(error),
        }
    }
    if releases.is_empty() {
        Diagnostic::all(failures)?;
        return Err(Diagnostic::error("the input holds no Kustomization, HelmRelease, Application or App"));
    }
    warnings.extend(failures.into_iter().map(|error| error.into_warning().context("left out")));

    let names = convert::unique_names(&ids);
    for ((release, id), name) in releases.iter_mut().zip(&ids).zip(&names) {
        let warn = |text: String| Diagnostic::warning(format!("{} {}: {text}", id.kind, id.name));
        if *name != id.name {
            let advice = "`trel import --tree` makes one release of a Kustomization that only wraps a HelmRelease";
            warnings.push(warn(format!("another resource has its name, so its release is {name}")).help(advice));
        }
        convert::rename(release, name);
        for needed in &mut release.spec.depends_on {
            let wanted = id.with_name(&needed.name).in_namespace(needed.namespace.as_deref().unwrap_or(&id.namespace));
            if let Some(index) = ids.iter().position(|other| *other == wanted) {
                needed.name.clone_from(&names[index]);
            }
        }
        let account = convert::deployer(&release.name_any());
        let is_named = documents.iter().any(|it| it.str_at(&["spec", "serviceAccountName"]) == Some(&account));
        if let Some(tool) = Tool::of(id).filter(|_| release.spec.service_account() == account && !is_named) {
            let warning =
                warn(format!("{} applied it with its own rights; the release acts as {account}", tool.name()));
            warnings.push(warning.help("`trel rbac` prints that ServiceAccount with the rights it needs"));
        }
    }
    Ok((releases.iter().map(|release| Node::from_json(&json!(release), &Origin::default())).collect(), warnings))
}

fn id_of(document: &Node) -> ObjectId {
    let (group, kind) = group_and_kind(document);
    let text = |field| document.str_at(&["metadata", field]).unwrap_or_default();
    ObjectId::new(group, kind, text("namespace"), text("name"))
}
