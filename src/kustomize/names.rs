//! At the end of a build, each field that names an object by an earlier name gets the present one.

use std::collections::HashMap;

use smol_str::SmolStr;

use super::field_spec::FieldSpec;
use super::gvk::Gvk;
use super::resource::{Id, Resource, Resources};
use super::{output, spelling};
use crate::yaml::{Diagnostic, Node, Result, Value};

/// Resources that were renamed or moved, without their content.
struct Targets {
    /// Under each earlier name, once with their present namespace and once with `None`, in the order of their affixes.
    by_name: HashMap<(SmolStr, Option<SmolStr>), Vec<usize>>,
    all: Vec<Resource>,
}

struct Referrer<'a> {
    resource: Resource,
    /// The namespaces that it can name objects in. `None` stands for all, and "" for cluster-scoped objects.
    namespaces: Vec<Option<SmolStr>>,
    /// For a binding, the kind of its role.
    role: Option<Gvk>,
    targets: &'a Targets,
}

fn outline(resource: &Resource) -> Resource {
    Resource { root: Node::new(Value::Null, &resource.root.origin), ..resource.clone() }
}

fn affixes(resource: &Resource) -> (&[SmolStr], &[SmolStr]) {
    (&resource.prefixes, &resource.suffixes)
}

pub fn follow(resources: &mut Resources, mut references: Vec<(Gvk, FieldSpec)>) -> Result<()> {
    let changed = resources.iter().filter(|(_, resource)| !resource.earlier_ids.is_empty());
    let mut targets = Targets { by_name: HashMap::new(), all: changed.map(|(_, one)| outline(one)).collect() };
    targets.all.sort_by(|a, b| affixes(a).cmp(&affixes(b)));
    for (index, target) in targets.all.iter().enumerate() {
        for id in &target.earlier_ids {
            for namespace in [None, Some(target.id.effective_namespace().into())] {
                let indexes = targets.by_name.entry((id.name.clone(), namespace)).or_default();
                indexes.extend((indexes.last() != Some(&index)).then_some(index));
            }
        }
    }
    // Where one field can name several kinds, the first that has the name takes it.
    references.sort_by_cached_key(|(target, _)| output::legacy_rank(target));

    let mut by_kind = HashMap::new();
    resources.edit_all(|resource| {
        let gvk = &resource.id.gvk;
        let fields: &Vec<_> = by_kind
            .entry(gvk.clone())
            .or_insert_with(|| references.iter().filter(|(_, spec)| spec.gvk.selects(gvk)).collect());
        if fields.is_empty() {
            return Ok(());
        }
        let referrer = Referrer::new(resource, &targets)?;
        fields.iter().try_for_each(|(kind, spec)| spec.visit(resource, &mut |field| referrer.update(field, kind, spec)))
    })
}

impl<'a> Referrer<'a> {
    fn new(resource: &Resource, targets: &'a Targets) -> Result<Self> {
        let id = &resource.id;
        let mut namespaces = vec![Some(SmolStr::default()), Some(id.effective_namespace().into())];
        let subjects = resource.root.get("subjects").filter(|_| id.gvk.kind == "RoleBinding");
        for subject in subjects.into_iter().flat_map(|subjects| subjects.items()) {
            match subject.get("namespace").filter(|_| subject.str_at(&["kind"]) == Some("ServiceAccount")) {
                Some(blank) if blank.is_null() => {
                    return Err(Diagnostic::error("a subject's namespace is blank").at(&blank.origin));
                }
                Some(namespace) => namespaces.push(Some(spelling::text(namespace))),
                None => {}
            }
        }
        namespaces.sort();
        namespaces.dedup();
        let role = resource.root.get("roleRef").map(|role| {
            let [group, kind] = ["apiGroup", "kind"].map(|key| role.str_at(&[key]).unwrap_or_default().into());
            Gvk { group, kind, ..Gvk::default() }
        });
        let namespaces = if id.is_cluster_scoped { vec![None] } else { namespaces };
        Ok(Self { resource: outline(resource), namespaces, role, targets })
    }

    /// A field holds a name, a map with a name and perhaps a namespace, or a list of those.
    fn update(&self, field: &mut Node, kind: &Gvk, spec: &FieldSpec) -> Result<()> {
        if let Some(items) = field.as_seq_mut() {
            return items.iter_mut().try_for_each(|item| self.update(item, kind, spec));
        }
        let is_map = field.as_map().is_some();
        let Some(name) = (if is_map { field.get("name") } else { Some(&*field) }).filter(|name| !name.is_null()) else {
            return Ok(());
        };
        let namespace = field.get("namespace").map(spelling::text);
        let found = self.find(&spelling::text(name), namespace.as_deref(), kind, spec);
        let Some(Id { name, namespace, .. }) = found.map_err(|error| error.at(&field.origin))? else { return Ok(()) };
        if !is_map {
            field.value = name.clone().into();
            return Ok(());
        }
        let origin = field.origin.clone();
        for (key, text) in [("name", name), ("namespace", namespace)].into_iter().filter(|(_, text)| !text.is_empty()) {
            field.entry(key, &origin).value = text.clone().into();
        }
        Ok(())
    }

    fn find(&self, name: &SmolStr, namespace: Option<&str>, kind: &Gvk, spec: &FieldSpec) -> Result<Option<&'a Id>> {
        let Targets { by_name, all } = self.targets;
        let lists = self.namespaces.iter().filter_map(|namespace| by_name.get(&(name.clone(), namespace.clone())));
        let role = self.role.as_ref().filter(|_| spec.path.ends_with(&["roleRef".into(), "name".into()]));
        let own = &self.resource.id;
        let fits = |target: &&Resource| {
            let was = |kind: &Gvk| target.earlier_ids.iter().any(|id| kind.selects(&id.gvk));
            let is_in_reach = own.is_cluster_scoped
                || target.id.is_cluster_scoped
                || target.id.gvk.kind == "ServiceAccount"
                || target.id.effective_namespace() == own.effective_namespace();
            was(kind) && role.is_none_or(was) && is_in_reach
        };
        let was_there =
            |target: &&Resource| namespace.is_none_or(|there| target.first_id().effective_namespace() == there);

        // One that has exactly the referrer's affixes is found without a look at every other user of the same base.
        let twins = lists.clone().flat_map(|list| {
            let start = list.partition_point(|index| affixes(&all[*index]) < affixes(&self.resource));
            list[start..].iter().map(|index| &all[*index]).take_while(|one| affixes(one) == affixes(&self.resource))
        });
        if let [twin] = twins.filter(fits).filter(was_there).take(2).collect::<Vec<_>>()[..] {
            return Ok(Some(&twin.id));
        }

        let mut found: Vec<_> = lists.flatten().map(|index| &all[*index]).filter(fits).collect();
        if let Some(namespace) = namespace {
            // The namespace is taken as the one that objects were written in, and failing that as their present one.
            if found.iter().any(was_there) {
                found.retain(was_there);
            } else {
                found.retain(|target| target.id.effective_namespace() == namespace);
            }
        }
        // Of several, the one that went through the same overlays as the referrer is meant.
        for may_lack in [true, false] {
            if found.len() > 1 {
                found.retain(|target| {
                    end_alike(&target.prefixes, &self.resource.prefixes, may_lack)
                        && end_alike(&target.suffixes, &self.resource.suffixes, may_lack)
                });
            }
        }
        let Some(first) = found.first() else { return Ok(None) };
        match found.iter().find(|other| other.id.name != first.id.name) {
            None => Ok(Some(&first.id)),
            Some(other) => Err(Diagnostic::error(format!("`{name}` was the name of several objects"))
                .related(&first.root.origin, format!("now {}", first.id))
                .related(&other.root.origin, format!("now {}", other.id))),
        }
    }
}

fn end_alike(a: &[SmolStr], b: &[SmolStr], may_lack: bool) -> bool {
    if a.is_empty() || b.is_empty() { may_lack || a == b } else { a.ends_with(b) || b.ends_with(a) }
}
