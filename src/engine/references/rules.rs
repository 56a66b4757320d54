//! Finds the references that an object holds, by the built-in table and the release's own rules.

use std::collections::{HashMap, HashSet};

use super::shape::pod_specs;
use super::table::{self, Trait};
use crate::engine::spec::ReferenceRule;
use crate::engine::workloads::Workloads;
use crate::k8s::{ObjectId, POD_REFERENCES, split_api_version};
use crate::yaml::{Diagnostic, Node, Origin, Path, Result, Segment};
use crate::ytt::ReferenceType;

#[derive(Default)]
pub struct Rules {
    by_kind: HashMap<String, Vec<Rule>>,
    /// The group and kind, and the path, of each pod's spec that has its rules.
    pods: HashSet<(String, String, Vec<Segment>)>,
}

pub struct Rule {
    from_group: String,
    /// Leads to the name.
    path: Vec<Segment>,
    /// Without a group, the target can be in any.
    group: Option<String>,
    kind: String,
    traits: &'static [Trait],
}

/// One reference in one object.
pub struct Site<'r> {
    pub rule: &'r Rule,
    /// The names of the containers, variables and volumes around it, which unlike indexes survive an insertion.
    pub place: String,
    pub group: Option<String>,
    pub kind: String,
    /// As written, which may be none.
    pub namespace: Option<String>,
    pub name: String,
    pub is_optional: bool,
    pub origin: Origin,
    indexes: Vec<usize>,
}

/// What only looks like a pod may be a pattern, or a part that its controller completes.
const GUESSED: &[Trait] = &[Trait::Loose, Trait::Advisory];

fn split_kind(text: &str) -> (&str, &str) {
    text.split_once('/').unwrap_or(("", text))
}

impl Rules {
    pub fn new(workloads: &Workloads, custom: &[ReferenceRule]) -> Result<Self> {
        let mut rules = Self::default();
        for holder in &workloads.0 {
            let traits: [&[_]; 2] = match holder.is_advisory {
                true => [&[Trait::Advisory], GUESSED],
                false => [&[], &[Trait::Loose]],
            };
            rules.add_pod((&holder.group, &holder.kind), holder.path_to_spec(), traits);
        }
        let scraping = table::ENDPOINTS.iter().flat_map(|(from, list)| {
            table::ENDPOINT_FIELDS.iter().map(move |(field, to)| (*from, format!("{list}.{field}"), *to, &[][..]))
        });
        for (from, path, to, traits) in
            table::ROWS.iter().map(|&(from, path, to, traits)| (from, path.to_owned(), to, traits)).chain(scraping)
        {
            let (group, kind) = split_kind(to);
            let path = path.parse::<Path>()?.0;
            for from in from {
                rules.add(split_kind(from), path.clone(), (Some(group), kind), traits);
            }
        }
        for ReferenceRule { from, to } in custom {
            let path: Path = from.path.parse().map_err(|error: Diagnostic| error.context("references.rules"))?;
            rules.add_either_form((&from.group, &from.kind), path.0, (to.group.as_deref(), &to.kind));
        }
        Ok(rules)
    }

    /// `traits` are those of most fields, and those of pull secrets, which the kubelet can do without.
    fn add_pod(&mut self, from: (&str, &str), spec: Vec<Segment>, traits: [&'static [Trait]; 2]) {
        if !self.pods.insert((from.0.into(), from.1.into(), spec.clone())) {
            return;
        }
        for field in POD_REFERENCES.iter() {
            let path = [&spec[..], &field.holder.0, &[Segment::Key(field.field.into())]].concat();
            let is_pull_secret = matches!(field.holder.0.first(), Some(Segment::Key(key)) if key == "imagePullSecrets");
            self.add(from, path, (Some(field.group), field.kind), traits[usize::from(is_pull_secret)]);
        }
    }

    /// Adds the references of whatever has the shape of a pod in a custom resource.
    pub fn infer(&mut self, root: &Node) {
        let text = |field| root.str_at(&[field]).unwrap_or_default();
        let from = (split_api_version(text("apiVersion")).0, text("kind"));
        for spec in pod_specs(from.0, from.1, root) {
            self.add_pod(from, spec, [GUESSED; 2]);
        }
    }

    /// Adds a reference that a template's `@schema/definition` declares.
    pub fn declare(&mut self, ReferenceType { api_version, kind, path, to }: ReferenceType) {
        self.add_either_form(
            (split_api_version(&api_version).0, &kind),
            path.0,
            (None, to.as_deref().unwrap_or_default()),
        );
    }

    /// A user's path leads to a name, or to a map with a `name` and perhaps a `kind` and a `namespace`.
    fn add_either_form(&mut self, from: (&str, &str), path: Vec<Segment>, to: (Option<&str>, &str)) {
        let is_name_field = path.last() == Some(&Segment::Key("name".into()));
        self.add(from, [&path[..], &[Segment::Key("name".into())]].concat(), to, &[Trait::Typed, Trait::Namespaced]);
        self.add(from, path, to, if is_name_field { &[Trait::Namespaced] } else { &[] });
    }

    fn add(&mut self, from: (&str, &str), path: Vec<Segment>, to: (Option<&str>, &str), traits: &'static [Trait]) {
        let rule = Rule { from_group: from.0.into(), path, group: to.0.map(str::to_owned), kind: to.1.into(), traits };
        let rules = self.by_kind.entry(from.1.into()).or_default();
        match rules.iter().position(|own| own.is_about_the_same(&rule)) {
            Some(_) if rule.has(Trait::Advisory) => {}
            Some(earlier) => {
                rules.remove(earlier);
                rules.push(rule);
            }
            None => rules.push(rule),
        }
    }

    pub fn covers(&self, id: &ObjectId, path: &Path) -> bool {
        self.by_kind.get(&*id.kind).into_iter().flatten().any(|rule| rule.from_group == id.group && rule.path == path.0)
    }

    pub fn sites(&self, id: &ObjectId, root: &Node) -> Vec<Site<'_>> {
        let mut sites = Vec::new();
        for rule in self.by_kind.get(&*id.kind).into_iter().flatten().filter(|rule| rule.from_group == id.group) {
            let has_any =
                |names: &[&str]| names.iter().any(|name| root.at(&["metadata", "annotations", name]).is_some());
            if !rule.traits.iter().any(|own| matches!(own, Trait::Annotated(names) if !has_any(names))) {
                rule.walk(&rule.path, root, root, &mut Vec::new(), &mut sites);
            }
        }
        sites
    }
}

impl Rule {
    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }

    fn is_about_the_same(&self, other: &Self) -> bool {
        (&self.path, &self.from_group, &self.kind) == (&other.path, &other.from_group, &other.kind)
            && self.has(Trait::Makes) == other.has(Trait::Makes)
    }

    /// `holder` is the last map on the way, and `trail` the list items, each with its name.
    fn walk<'r, 'n>(
        &'r self,
        path: &[Segment],
        node: &'n Node,
        holder: &'n Node,
        trail: &mut Vec<(usize, &'n str)>,
        sites: &mut Vec<Site<'r>>,
    ) {
        match path {
            [] => sites.extend(self.site(node, holder, trail)),
            [Segment::Key(key), rest @ ..] => {
                if let Some(child) = node.get(key) {
                    self.walk(rest, child, node, trail, sites);
                }
            }
            [segment, rest @ ..] => {
                for (index, item) in node.items().iter().enumerate().filter(|(index, item)| segment.picks(*index, item))
                {
                    trail.push((index, item.str_at(&["name"]).filter(|_| rest.len() > 1).unwrap_or_default()));
                    self.walk(rest, item, holder, trail, sites);
                    trail.pop();
                }
            }
        }
    }

    fn site(&self, node: &Node, holder: &Node, trail: &[(usize, &str)]) -> Option<Site<'_>> {
        let written = node.as_str().filter(|text| !text.is_empty())?;
        let lists = |wanted| {
            holder
                .get("resources")
                .is_some_and(|resources| resources.items().iter().any(|own| own.as_str() == Some(wanted)))
        };
        if self.traits.iter().any(|own| matches!(own, Trait::For(resources) if !lists(*resources))) {
            return None;
        }
        let beside = |field, needs| holder.str_at(&[field]).filter(|_| self.has(needs));
        let (namespace, name) = match written.split_once('/') {
            _ if self.has(Trait::Host) => split_host(written).map(|(name, namespace, _)| (namespace, name))?,
            Some((namespace, name)) => (Some(namespace), name),
            None => (beside("namespace", Trait::Namespaced).filter(|namespace| !namespace.is_empty()), written),
        };
        let group = ["apiGroup", "group"].into_iter().find_map(|field| beside(field, Trait::Typed));
        let group = group
            .or(beside("apiVersion", Trait::Typed).map(|version| split_api_version(version).0))
            .or(self.group.as_deref());
        Some(Site {
            rule: self,
            place: trail.iter().flat_map(|(_, name)| ["/", name]).collect(),
            group: group.map(str::to_owned),
            kind: Some(beside("kind", Trait::Typed).unwrap_or(&self.kind)).filter(|kind| !kind.is_empty())?.to_owned(),
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
            is_optional: self.has(Trait::Loose)
                || names_an_action(holder)
                || holder.get("optional").and_then(|optional| optional.as_bool()) == Some(true),
            origin: node.origin.clone(),
            indexes: trail.iter().map(|(index, _)| *index).collect(),
        })
    }
}

/// The name, the namespace and the rest of a host that is a service's.
fn split_host(host: &str) -> Option<(&str, Option<&str>, &str)> {
    let mut parts = host.splitn(3, '.');
    match (parts.next().filter(|name| !name.contains('*'))?, parts.next(), parts.next()) {
        (name, None, _) => Some((name, None, "")),
        (name, namespace, Some(rest)) if rest.split('.').next() == Some("svc") => Some((name, namespace, rest)),
        _ => None,
    }
}

/// With this port, the backend of an Ingress is an action of an AWS load balancer.
fn names_an_action(backend: &Node) -> bool {
    backend.str_at(&["port", "name"]).or(backend.str_at(&["servicePort"])) == Some("use-annotation")
}

impl Site<'_> {
    /// A loose target may come from elsewhere, but is used once it is there. A right to it is no use of it.
    pub fn is_needed(&self) -> bool {
        let is_right = self.rule.traits.iter().any(|own| matches!(own, Trait::For(_)));
        !is_right && (!self.is_optional || self.rule.has(Trait::Loose))
    }

    /// Whether it can lead out of its object's namespace.
    pub fn can_cross(&self) -> bool {
        self.namespace.is_some() || self.rule.has(Trait::Namespaced)
    }

    /// Points the reference at `name`, and if one is given, at another namespace.
    pub fn rewrite(&self, root: &mut Node, name: &str, namespace: Option<&str>) {
        let Some((last, parents)) = self.rule.path.split_last() else { return };
        let mut indexes = self.indexes.iter();
        let Some(holder) = parents.iter().try_fold(root, |node, segment| step(node, segment, &mut indexes)) else {
            return;
        };
        let Some(node) = step(holder, last, &mut indexes) else { return };
        if let Some((_, Some(old), rest)) = node.as_str().filter(|_| self.rule.has(Trait::Host)).and_then(split_host) {
            node.value = format!("{name}.{}.{rest}", namespace.unwrap_or(old)).into();
            return;
        }
        let is_qualified = node.as_str().is_some_and(|written| written.contains('/'));
        node.value = match namespace.or(self.namespace.as_deref()) {
            Some(namespace) if is_qualified => format!("{namespace}/{name}").into(),
            _ => name.into(),
        };
        if let Some(namespace) = namespace.filter(|_| !is_qualified) {
            holder.entry("namespace", &self.origin).value = namespace.into();
        }
    }
}

fn step<'n>(node: &'n mut Node, segment: &Segment, indexes: &mut std::slice::Iter<'_, usize>) -> Option<&'n mut Node> {
    match segment {
        Segment::Key(key) => node.get_mut(key),
        _ => node.as_seq_mut()?.get_mut(*indexes.next()?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reference_that_kustomize_follows_is_built_in() {
        let rules = Rules::new(&Workloads::new(&[]).unwrap(), &[]).unwrap();
        let mut missing = crate::kustomize::references();
        assert!(missing.len() > 100);
        missing.retain(|(target, field)| {
            // kustomize's path has no lists, and for some fields ends at the map around the name.
            let wanted: Vec<_> = field.path.iter().map(|key| Segment::Key(key.to_string())).collect();
            let with_name = [&wanted[..], &[Segment::Key("name".into())]].concat();
            let covers = |rule: &Rule| {
                let keys: Vec<_> = rule.path.iter().filter(|segment| **segment != Segment::Each).cloned().collect();
                (field.gvk.group.is_empty() || rule.from_group == field.gvk.group)
                    && (keys == wanted || keys == with_name)
                    && (rule.kind == target.kind || rule.has(Trait::Typed))
            };
            !rules.by_kind.get(&*field.gvk.kind).is_some_and(|own| own.iter().any(covers))
        });
        assert_eq!(missing, []);
    }
}
