//! When a step renames an object or moves it, the references to it follow, unless the step changed those too.

use std::collections::{HashMap, HashSet};

use super::change::{Change, Circle, Ids};
use super::rules::{Rule, Rules, Site};
use super::table::Trait;
use super::{leftover, made};
use crate::engine::object::fail_with;
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Origin, Result};

/// An object that bore some id before the step.
struct Successor<'a> {
    old: &'a ObjectId,
    new: &'a ObjectId,
    circle: Circle,
    origin: Origin,
    /// It is not in the release, and an object that is makes it.
    is_made: bool,
}

/// Something that bears the name of the object that makes it, and so was renamed with that.
struct RenamedWithMaker {
    /// An index of the documents after the step.
    maker: usize,
    old: ObjectId,
    new: ObjectId,
}

/// A kind, a namespace and a name.
type Key<'a> = (&'a str, &'a str, &'a str);

fn key(id: &ObjectId) -> Key<'_> {
    (&id.kind, &id.namespace, &id.name)
}

#[derive(Default)]
struct Renames<'a> {
    by_old_id: HashMap<Key<'a>, Vec<Successor<'a>>>,
    /// For referrers that have no namespace, and name none.
    by_old_name: HashMap<(&'a str, &'a str), Vec<&'a str>>,
    current: HashSet<Key<'a>>,
}

struct Referrer<'a> {
    id: &'a ObjectId,
    old_namespace: &'a str,
    circle: Circle,
}

pub fn follow(rules: &Rules, change: &mut Change, ids: &[Ids]) -> Result<Vec<Diagnostic>> {
    if !ids.iter().any(|ids| ids.old.is_some() && ids.old != ids.new) {
        return Ok(Vec::new());
    }
    let made = renamed_with_makers(rules, change, ids);
    let renames = Renames::new(change, ids, &made);
    let (mut errors, mut warnings) = (Vec::new(), Vec::new());
    for (index, Ids { old, new }) in ids.iter().enumerate() {
        let Some(id) = new else { continue };
        let document = &change.after[index];
        let referrer =
            Referrer { id, old_namespace: &old.as_ref().unwrap_or(id).namespace, circle: change.circle(document) };
        let earlier = change.before(document).map(|root| rules.sites(id, root)).unwrap_or_default();
        let earlier = Earlier::new(&earlier);
        for site in rules.sites(id, &document.root).iter().filter(|site| !site.rule.has(Trait::Makes)) {
            let written = match earlier.find(site) {
                Was::Kept(written) => written,
                // A reference that the step added was written with one of the two names in mind.
                Was::Added if !renames.exists(&referrer, site) => site,
                Was::Added | Was::Changed => continue,
            };
            match renames.successor(&referrer, site, written) {
                Ok(Some(target)) => update(&mut change.after[index].root, &referrer, site, written, target),
                Ok(None) => {}
                Err(error) if site.rule.has(Trait::Advisory) => warnings.push(error.at(&site.origin).into_warning()),
                Err(error) => errors.push(error.at(&site.origin)),
            }
        }
    }
    fail_with(errors)?;
    warnings.extend(leftover::warnings(rules, change, ids));
    Ok(warnings)
}

fn renamed_with_makers(rules: &Rules, change: &Change, ids: &[Ids]) -> Vec<RenamedWithMaker> {
    let mut renamed = Vec::new();
    for (maker, (document, ids)) in change.after.iter().zip(ids).enumerate() {
        let (Some(old), Some(new), Some(before)) = (&ids.old, &ids.new, change.before(document)) else { continue };
        let made_now = made::namesakes(rules, new, &document.root);
        for old in made::namesakes(rules, old, before) {
            if let Some(new) = made_now.iter().find(|new| new.kind == old.kind) {
                renamed.push(RenamedWithMaker { maker, old, new: new.clone() });
            }
        }
    }
    renamed
}

fn update(
    root: &mut crate::yaml::Node,
    referrer: &Referrer<'_>,
    site: &Site<'_>,
    written: &Site<'_>,
    target: &ObjectId,
) {
    let points_into = site.namespace.as_deref().unwrap_or(&referrer.id.namespace);
    let moves = site.can_cross()
        && site.namespace == written.namespace
        && !target.namespace.is_empty()
        && points_into != target.namespace;
    if moves || site.name != target.name {
        site.rewrite(root, &target.name, moves.then_some(target.namespace.as_str()));
    }
}

enum Was<'s, 'r> {
    /// The step left the name as this earlier site had it.
    Kept(&'s Site<'r>),
    Changed,
    Added,
}

/// The references that an object held before the step.
#[derive(Default)]
struct Earlier<'s, 'r> {
    by_name: HashMap<(*const Rule, &'s str), Vec<&'s Site<'r>>>,
    by_place: HashSet<(*const Rule, &'s str)>,
    by_place_and_name: HashMap<(*const Rule, &'s str, &'s str), Vec<&'s Site<'r>>>,
}

impl<'s, 'r> Earlier<'s, 'r> {
    fn new(sites: &'s [Site<'r>]) -> Self {
        let mut earlier = Self::default();
        for site in sites {
            earlier.by_name.entry((site.rule, &site.name)).or_default().push(site);
            earlier.by_place.insert((site.rule, &site.place));
            earlier.by_place_and_name.entry((site.rule, &site.place, &site.name)).or_default().push(site);
        }
        earlier
    }

    fn find(&self, site: &Site<'_>) -> Was<'s, 'r> {
        let rule: *const Rule = site.rule;
        let had_place = self.by_place.contains(&(rule, site.place.as_str()));
        let same_name = match had_place {
            true => self.by_place_and_name.get(&(rule, site.place.as_str(), site.name.as_str())).cloned(),
            false => self.by_name.get(&(rule, site.name.as_str())).cloned(),
        };
        let same_kind = || same_name.iter().flatten().filter(|own| own.kind == site.kind);
        match same_kind().find(|own| own.namespace == site.namespace).or_else(|| same_kind().next()) {
            Some(written) => Was::Kept(written),
            None if had_place => Was::Changed,
            None => Was::Added,
        }
    }
}

impl<'a> Renames<'a> {
    fn new(change: &Change, ids: &'a [Ids], made: &'a [RenamedWithMaker]) -> Self {
        let mut renames = Self::default();
        for (document, Ids { old, new }) in change.after.iter().zip(ids) {
            renames.current.extend(new.as_ref().map(key));
            if let Some((old, new)) = old.as_ref().zip(new.as_ref()).filter(|(old, new)| old.kind == new.kind) {
                let origin = document.root.origin.clone();
                renames.add(Successor { old, new, circle: change.circle(document), origin, is_made: false });
            }
        }
        for RenamedWithMaker { maker, old, new } in made {
            // An object of the release that has or had the name is what a reference means.
            let was_held = renames.by_old_id.get(&key(old)).is_some_and(|all| all.iter().any(|own| !own.is_made));
            if !was_held && !renames.current.contains(&key(old)) {
                let document = &change.after[*maker];
                let origin = document.root.origin.clone();
                renames.add(Successor { old, new, circle: change.circle(document), origin, is_made: true });
            }
        }
        renames
    }

    fn add(&mut self, successor: Successor<'a>) {
        let old = successor.old;
        let successors = self.by_old_id.entry(key(old)).or_default();
        if successors.is_empty() {
            self.by_old_name.entry((&old.kind, &old.name)).or_default().push(&old.namespace);
        }
        successors.push(successor);
    }

    fn exists(&self, referrer: &Referrer<'_>, site: &Site<'_>) -> bool {
        let namespaces = [site.namespace.as_deref().unwrap_or(&referrer.id.namespace), ""];
        namespaces.iter().any(|namespace| self.current.contains(&(&site.kind, namespace, &site.name)))
    }

    /// What became of the object that `written` named before the step.
    fn successor<'s>(
        &'s self,
        referrer: &Referrer<'s>,
        site: &'s Site<'_>,
        written: &'s Site<'_>,
    ) -> Result<Option<&'s ObjectId>> {
        let namespaces = match written.namespace.as_deref().unwrap_or(referrer.old_namespace) {
            "" => self.by_old_name.get(&(&site.kind, &site.name)).cloned().unwrap_or_default(),
            namespace => vec![namespace, ""],
        };
        let found =
            namespaces.into_iter().filter_map(|namespace| self.by_old_id.get(&(&site.kind, namespace, &site.name)));
        let is_in_reach = |id: &ObjectId| {
            site.can_cross()
                || [&id.namespace, &referrer.id.namespace].iter().any(|own| own.is_empty())
                || id.namespace == referrer.id.namespace
        };
        let mut candidates: Vec<_> = found
            .flatten()
            .filter(|own| site.group.as_ref().is_none_or(|group| *group == own.old.group) && is_in_reach(own.new))
            .collect();
        let nearness =
            |own: &Successor<'_>| (own.circle == referrer.circle, own.circle.source == referrer.circle.source);
        let nearest = candidates.iter().map(|own| nearness(own)).max();
        candidates.retain(|own| Some(nearness(own)) == nearest);
        // A hook can share its name with another object.
        candidates.dedup_by_key(|own| own.new);
        // A choice between things that are only made fails no release. The reference is then reported as dangling.
        if candidates.len() > 1 {
            candidates.retain(|own| !own.is_made);
        }
        match candidates[..] {
            [only] => Ok(Some(only.new)),
            [one, other, ..] if candidates.iter().all(|own| own.new.name != site.name) => Err(Diagnostic::error(
                format!("{} refers to {}, a name that several objects had", referrer.id, one.old),
            )
            .related(&one.origin, format!("now {}", one.new))
            .related(&other.origin, format!("now {}", other.new))
            .help("refer to one of them by its new name")),
            _ => Ok(None),
        }
    }
}
