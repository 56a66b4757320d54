//! Renders a set with no cluster: for each namespace in its file, in the order of its waves.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Beside, runtime};
use crate::api::set::Member;
use crate::api::{self, TemplateReleaseSet};
use crate::engine::{Key, Rendered};
use crate::fetch::{self, Fetcher, Pins, Tenant};
use crate::sandbox::Pool;
use crate::yaml::{Diagnostic, Node, Result};

/// Kubernetes gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub(super) fn render(document: &Node, mut beside: Beside, pool: &Pool) -> Result<Vec<Rendered>> {
    let (args, mut set) = (beside.args, TemplateReleaseSet::from_document(document)?);
    let home = set.metadata.namespace.get_or_insert_with(|| args.namespace.clone()).clone();
    beside.namespace.clone_from(&home);
    let local = args.take_local_sources(&mut set.spec.blueprint.template.spec.sources)?;
    let (blueprint, name) = (&set.spec.blueprint, set.metadata.name.clone().unwrap_or_default());
    let (fetcher, runtime, mut pins) = (Fetcher::personal(), runtime()?, Pins::new());

    let (mut all, mut warned) = (Vec::new(), HashSet::new());
    for Member { namespace, labels, .. } in &members(&set, &beside)? {
        let own =
            blueprint.overrides.as_ref().and_then(|it| beside.document("ConfigMap", namespace, &it.config_map.name));
        let render = async {
            let overrides = own.map(api::from_document).transpose()?;
            let tenant =
                Tenant { blueprint, set_namespace: &home, set_name: &name, namespace, labels: Some(labels), overrides };
            let resolved = fetch::resolve_member(tenant, &beside, &fetcher, &Key::offline(), &pins).await;
            let resolved = resolved.map_err(|(fetch::Error::Source(error) | fetch::Error::Values(error))| error)?;
            // Every namespace gets the versions that the first one got.
            pins.clone_from(&resolved.pins);
            Ok((resolved.files(&fetcher, args.limits, &local).await?, resolved.input))
        };
        let rendered = runtime.block_on(render).and_then(|(files, input)| pool.render(&input, &files, &beside));
        let mut rendered = rendered.map_err(|error| error.context(format_args!("namespace {namespace}")))?;
        rendered.warnings.retain(|warning| warned.insert(warning.to_string()));
        all.push(rendered);
    }
    Ok(all)
}

fn members(set: &TemplateReleaseSet, beside: &Beside) -> Result<Vec<Member>> {
    let mut by_name = BTreeMap::new();
    for document in beside.of_kind("Namespace") {
        let meta = api::from_document::<Namespace>(document)?.metadata;
        by_name.entry(meta.name.clone().unwrap_or_default()).or_insert(meta);
    }
    let is_described = |name| by_name.contains_key(name);
    let target = beside.args.target.as_ref().map(|name| (name, is_described(name)));
    for (name, meta) in &mut by_name {
        meta.labels.get_or_insert_default().insert(NAME_LABEL.to_owned(), name.clone());
    }
    let mut members = set.members(&by_name.into_values().collect::<Vec<ObjectMeta>>());
    let Some((name, is_described)) = target else {
        let none = Diagnostic::error("the set matches no Namespace in its file")
            .help("name one with --for, or add the cluster's with --with <(kubectl get namespaces -o yaml)");
        return if members.is_empty() { Err(none) } else { Ok(members) };
    };
    members.retain(|member| member.namespace == *name);
    match (members.is_empty(), is_described) {
        (false, _) => Ok(members),
        (true, true) => Err(Diagnostic::error(format!("--for: the set does not match the namespace {name}"))),
        (true, false) => {
            let labels = BTreeMap::from([(NAME_LABEL.to_owned(), name.clone())]);
            Ok(vec![Member { namespace: name.clone(), labels, wave: 0 }])
        }
    }
}
