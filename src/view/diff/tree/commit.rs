//! Compares the working tree with a commit.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::thread;

use serde_json::Value;

use super::leaving;
use crate::engine::{Object, Secrets};
use crate::fetch;
use crate::k8s::ObjectId;
use crate::view::diff::configs::{ConfigChange, Configs};
use crate::view::diff::groups::Group;
use crate::view::diff::mask::Mask;
use crate::view::diff::pair::{Effect, Pair, Pairs};
use crate::view::diff::report::Report;
use crate::view::diff::{forbidden, restarts};
use crate::view::rights::{Account, Roles};
use crate::view::tree::{Branch, Partial, Session, State, Tree, walk};
use crate::yaml::{Diagnostic, Result};

pub fn compare(session: &Session, base: &str) -> Result<Partial<Vec<Group>>> {
    let commit = session.checkout.commit(base).or_else(|| session.checkout.commit(&format!("origin/{base}")));
    let commit = commit.ok_or_else(|| {
        Diagnostic::error(format!("--base: the checkout has no commit `{base}`"))
            .help("fetch it first, since a job's checkout often has only one commit")
    })?;
    let mut new = walk(session, None, None)?;
    let mut old = walk(session, Some(&commit), Some(&new))?;
    let mut warnings = excuse_unchanged(&mut new, &mut old);
    new.check()?;
    render_changed_charts(&mut new, &mut old);
    new.check()?;
    // What is wrong with the base may be just what the change mends.
    for branch in &old.branches {
        if let State::Failed(error) = &branch.state
            && !new.get(&branch.id).is_some_and(is_failed)
        {
            warnings.push(error.clone().into_warning().context(format_args!("not compared, since at {base}")));
        }
    }

    warnings.extend(unread_changes(session, &commit, &new));

    let (configs, changed_configs) = config_change(&old, &new)?;
    let roles = Roles::among(new.local_objects().map(|(_, object)| object));
    let mut sides = Sides { left: left_objects(&old, &new), old: &old, new: &new, configs, changed_configs, roles };
    let mut pairs: Vec<_> = (0..new.branches.len()).map(|index| sides.pairs(index)).collect();
    let mut gone = BTreeMap::<_, Pairs>::new();
    for (id, holders) in std::mem::take(&mut sides.left) {
        for (index, object) in holders {
            let pair = Pair::leaving(leaving::reason_to_stay(&old, &new, index, id, parse(object)));
            let own = match new.index_of(&old.branches[index].id) {
                Some(index) => &mut pairs[index].0,
                None => gone.entry(index).or_default(),
            };
            own.insert(id.clone(), pair);
        }
    }
    let mut groups = Vec::new();
    let mut shown = Vec::new();
    for (index, (pairs, old_holders)) in pairs.into_iter().enumerate() {
        let branch = &new.branches[index];
        let is_edited = old.get(&branch.id).is_none_or(|old| old.document != branch.document);
        let renders = branch.render().zip(old.get(&branch.id).and_then(Branch::render));
        if !pairs.is_empty() || is_edited || renders.is_some_and(|(new, old)| !Arc::ptr_eq(new, old)) {
            shown.push(index);
        }
        if !pairs.is_empty() {
            let secrets: Vec<_> = old_holders.iter().map(|it| old.secrets(*it)).chain([new.secrets(index)]).collect();
            groups.push(sides.group(branch, pairs, &Secrets::union(&secrets)));
        }
    }
    groups.extend(gone.into_iter().map(|(index, pairs)| sides.group(&old.branches[index], pairs, &old.secrets(index))));
    // Nothing can be said of what is not rendered, whether it has changed or not.
    shown.extend((0..new.branches.len()).filter(|index| matches!(new.branches[*index].state, State::Unsupported(_))));
    let mut partial = new.partial_of(groups, shown);
    partial.warnings.extend(warnings);
    Ok(partial)
}

/// A fork's sources name the original, which is fetched for both sides, so an edit would seem to change nothing.
fn unread_changes(session: &Session, commit: &str, tree: &Tree<'_>) -> Vec<Diagnostic> {
    let mut fetched = BTreeMap::<_, Vec<_>>::new();
    for release in tree.branches.iter().filter_map(|branch| branch.release.as_ref()) {
        for source in &release.reviewed.spec().sources {
            if let Some((git, path)) = source.git.as_ref().zip(source.path.as_ref()) {
                fetched.entry(fetch::without_login(&git.url)).or_default().push(path.as_str());
            }
        }
    }
    fetched.retain(|_, paths| session.checkout.differs_from(commit, paths));
    let warning = |url: String| {
        Diagnostic::warning(format!(
            "{url} is fetched for both sides, and the checkout has changes in a folder that is read from it"
        ))
        .help("if the checkout is of that repository, add its address with `git remote add`")
    };
    fetched.into_keys().map(warning).collect()
}

fn is_failed(branch: &Branch) -> bool {
    matches!(branch.state, State::Failed(_))
}

/// A release that reads nothing from the checkout, and is the same on both sides, is no part of the change.
fn excuse_unchanged(new: &mut Tree<'_>, old: &mut Tree<'_>) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for branch in &mut new.branches {
        let (State::Failed(error), Some(index)) = (&branch.state, old.index_of(&branch.id)) else { continue };
        let twin = &mut old.branches[index];
        let is_remote = branch.release.as_ref().is_some_and(|release| release.local.is_empty());
        if is_remote && is_failed(twin) && twin.spec() == branch.spec() {
            warnings.push(error.clone().into_warning().context("unchanged, and not followed"));
            (branch.state, twin.state) = (State::Generator, State::Generator);
        }
    }
    warnings
}

fn render_changed_charts(new: &mut Tree<'_>, old: &mut Tree<'_>) {
    let inputs = |tree: &Tree<'_>| -> HashMap<ObjectId, (usize, String)> {
        let charts = tree.branches.iter().enumerate().filter(|(_, branch)| matches!(branch.state, State::Chart));
        charts.filter_map(|(index, branch)| Some((branch.id.clone(), (index, tree.chart_inputs(index)?)))).collect()
    };
    let (of_new, of_old) = (inputs(new), inputs(old));
    let differing = |own: &HashMap<ObjectId, (usize, String)>,
                     other: &HashMap<ObjectId, (usize, String)>|
     -> HashSet<_> {
        let differs = |(id, (_, text)): &(&ObjectId, &(usize, String))| other.get(*id).is_none_or(|(_, it)| it != text);
        own.iter().filter(differs).map(|(_, (index, _))| *index).collect()
    };
    let (mut due_new, due_old) = (differing(&of_new, &of_old), differing(&of_old, &of_new));
    // The pods of a chart that names a changed ConfigMap or Secret may restart.
    let names: Vec<_> =
        changed_configs(old, new).into_keys().map(|id| (id.namespace.clone(), format!("\"{}\"", id.name))).collect();
    for (id, (index, text)) in &of_new {
        let target = new.branches[*index].spec().and_then(|it| it.target_namespace.as_deref()).unwrap_or(&id.namespace);
        if names.iter().any(|(namespace, name)| namespace == target && text.contains(name)) {
            due_new.insert(*index);
        }
    }
    thread::scope(|scope| {
        scope.spawn(|| old.render_charts(|index| due_old.contains(&index)));
        new.render_charts(|index| due_new.contains(&index));
    });
}

/// Those that both sides have, with their old and their new self.
fn changed_configs<'a>(old: &'a Tree<'_>, new: &'a Tree<'_>) -> BTreeMap<&'a ObjectId, [&'a Object; 2]> {
    let configs = |tree: &'a Tree<'_>| -> HashMap<_, _> {
        let all = tree.local_objects().map(|(_, object)| (&object.id, object));
        all.filter(|(id, _)| id.is_secret() || (id.group.is_empty() && id.kind == "ConfigMap")).collect()
    };
    let before = configs(old);
    let both = configs(new).into_iter().filter_map(|(id, after)| Some((id, [*before.get(id)?, after])));
    both.filter(|(_, [before, after])| before.json != after.json).collect()
}

/// With whether any has changed.
fn config_change(old: &Tree<'_>, new: &Tree<'_>) -> Result<(ConfigChange, bool)> {
    let changed = changed_configs(old, new);
    let side = |index: usize| {
        let mut configs = Configs::default();
        for (id, objects) in &changed {
            configs.add(id, Some(&parse(objects[index])));
        }
        configs
    };
    Ok((ConfigChange::new(&Default::default(), side(0), side(1))?, !changed.is_empty()))
}

/// Whether the other side is known to have what it has for this branch: its objects, or no such resource.
fn is_comparable(tree: &Tree<'_>, index: usize, other: &Tree<'_>) -> bool {
    let nearest = tree.lineage(index).find_map(|branch| other.get(&branch.id));
    nearest.is_some_and(|twin| matches!(twin.state, State::Rendered(_) | State::Generator))
}

/// Each object with the old branches that no longer render it.
type Left<'a> = BTreeMap<&'a ObjectId, Vec<(usize, &'a Object)>>;

fn left_objects<'a>(old: &'a Tree<'_>, new: &Tree<'_>) -> Left<'a> {
    let mut left = Left::new();
    for index in (0..old.branches.len()).filter(|index| is_comparable(old, *index, new)) {
        let now = new.index_of(&old.branches[index].id).map_or(&[][..], |index| new.objects(index));
        let kept: HashSet<_> = now.iter().map(|object| &object.id).collect();
        for object in old.objects(index).iter().filter(|object| !kept.contains(&object.id)) {
            left.entry(&object.id).or_default().push((index, object));
        }
    }
    left
}

fn parse(object: &Object) -> Value {
    object.json.parse().unwrap_or_default()
}

struct Sides<'a> {
    old: &'a Tree<'a>,
    new: &'a Tree<'a>,
    left: Left<'a>,
    configs: ConfigChange,
    changed_configs: bool,
    roles: Roles,
}

impl<'a> Sides<'a> {
    /// For the objects of a new branch that differ or may restart, with the old branches that they were in.
    fn pairs(&mut self, index: usize) -> (Pairs, BTreeSet<usize>) {
        let branch = &self.new.branches[index];
        let twin = self.old.index_of(&branch.id);
        if is_failed(branch) || self.old.get(&branch.id).is_some_and(is_failed) {
            let note = if is_failed(branch) { "it cannot be rendered" } else { "it cannot be rendered at the base" };
            let pair = Pair::new(Effect::Unknown, None, None).noting(note);
            return (Pairs::from([(branch.shown_id(), pair)]), BTreeSet::new());
        }
        let before = match twin.map(|twin| (twin, &self.old.branches[twin].state)) {
            // It reads the same on both sides.
            Some((_, State::Chart)) => self.new.objects(index),
            _ if !is_comparable(self.new, index, self.old) => return Default::default(),
            Some((twin, _)) => self.old.objects(twin),
            None => &[],
        };
        let before: HashMap<_, _> = before.iter().map(|object| (&object.id, object)).collect();
        let mut holders: BTreeSet<_> = twin.into_iter().collect();
        let mut pairs = Pairs::new();
        for object in self.new.objects(index) {
            let id = &object.id;
            let change = |old: &Object| Pair::new(Effect::Change, Some(parse(old)), Some(parse(object)));
            let may_restart = self.changed_configs && !branch.is_remote() && self.configs.template(id).is_some();
            let pair = match before.get(id) {
                Some(old) if old.json == object.json && !may_restart => continue,
                Some(old) => change(old),
                None => match self.take_moved(id, branch) {
                    Some((holder, old)) => {
                        holders.insert(holder);
                        change(old).noting(format!("it moves here from {}", self.old.branches[holder].id))
                    }
                    None => Pair::new(Effect::Create, None, Some(parse(object))),
                },
            };
            if pair.differs() || restarts::by_config(&self.configs, id, &pair, false).is_some() {
                pairs.insert(id.clone(), pair);
            }
        }
        (pairs, holders)
    }

    /// The old self of an object that is new to this branch, if it has left another in the same cluster.
    fn take_moved(&mut self, id: &ObjectId, branch: &Branch) -> Option<(usize, &'a Object)> {
        let holders = self.left.get_mut(id).filter(|_| !branch.is_remote())?;
        let at = holders.iter().position(|(holder, _)| !self.old.branches[*holder].is_remote())?;
        Some(holders.remove(at))
    }

    fn group(&self, branch: &Branch, pairs: Pairs, secrets: &Secrets) -> Group {
        let checksums = branch.spec().and_then(|spec| spec.pipeline.checksums.clone()).unwrap_or_default();
        let has_checksums =
            !branch.is_foreign() && checksums.enabled != Some(false) && checksums.external != Some(false);
        let mut restarts = restarts::forecast(&self.configs, &pairs);
        for (id, pair) in &pairs {
            if !restarts.iter().any(|restart| restart.workload == *id) {
                restarts.extend(restarts::by_config(&self.configs, id, pair, has_checksums));
            }
        }
        let mut report = Report::new(pairs, restarts, &Mask::new(secrets, None), Vec::new());
        if let Some(spec) = branch.spec().filter(|_| branch.parent.is_some() && !branch.is_remote()) {
            let account = Account { namespace: &branch.id.namespace, name: spec.service_account() };
            report.forbidden = forbidden::by_roles(&self.roles, &account, &report.changes);
        }
        Group::of_branch(&branch.shown_id(), report)
    }
}
