//! Compares the working tree with a cluster, in dry runs.

use std::collections::HashSet;

use super::leaving;
use crate::connection::Scoped;
use crate::convert;
use crate::engine::{Rendered, Secrets};
use crate::k8s::ObjectId;
use crate::view::away;
use crate::view::diff::comparison::{Comparison, render_with_new_key};
use crate::view::diff::groups::Group;
use crate::view::diff::mask::Mask;
use crate::view::diff::pair::{self, Pair, Pairs};
use crate::view::diff::report::Report;
use crate::view::diff::{forbidden, live};
use crate::view::load::{Loader, distinct};
use crate::view::progress::Progress;
use crate::view::rights::Account;
use crate::view::tree::{Branch, Partial, Session, State, Tree, has_placeholder, parallel, walk};
use crate::yaml::{Diagnostic, Result};

pub fn compare(session: &Session, client: &Scoped) -> Result<Partial<Vec<Group>>> {
    let mut tree = walk(session, None, None)?;
    tree.check()?;
    let is_due = |index: &usize| match tree.branches[*index].state {
        State::Rendered(_) => *index > 0 || !tree.applies_itself,
        State::Chart => !session.request.skips_charts,
        _ => false,
    };
    let lacks_login = |index: &usize| {
        let branch = &tree.branches[*index];
        branch.is_remote() && branch.is_foreign() && branch.spec().is_none_or(|spec| spec.cluster.is_none())
    };
    let (remote, due): (Vec<_>, Vec<_>) = (0..tree.branches.len()).filter(is_due).partition(lacks_login);
    let progress = &session.request.options.on_progress;
    let bar = progress.start(due.len());
    let results = parallel(&due, |index| {
        let reports = tree.loader(*index).map(|loader| session.wait(reports(client, &tree, *index, &loader)));
        progress.send(Progress::RenderedOne);
        reports.unwrap_or(Ok(Vec::new()))
    });
    drop(bar);
    let mut groups = Vec::new();
    let left_out =
        |index: usize| format!("{} is not compared, since no Secret for its cluster is known", tree.branches[index].id);
    let mut warnings: Vec<_> = remote.into_iter().map(|index| Diagnostic::warning(left_out(index))).collect();
    for (index, result) in due.into_iter().zip(results) {
        for mut report in result.map_err(|error| tree.fail(index, error)).unwrap_or_default() {
            let branch = &tree.branches[index];
            tree.secrets(index).scrub(&mut report.warnings);
            for mut warning in std::mem::take(&mut report.warnings) {
                branch.localize(&mut warning);
                warnings.push(warning);
            }
            groups.push(Group::of_branch(&branch.shown_id(), report));
        }
    }
    tree.check()?;
    let partial = tree.partial(groups);
    Ok(Partial { warnings: distinct(partial.warnings.into_iter().chain(warnings)), ..partial })
}

async fn reports(client: &Scoped, tree: &Tree<'_>, index: usize, loader: &Loader) -> Result<Vec<Report>> {
    let branch = &tree.branches[index];
    let adjust = Adjustment { secrets: tree.secrets(index) };
    if !branch.is_foreign() {
        return live::compare(client, loader, false, &|rendered| adjust.apply(rendered)).await;
    }
    let mut unit = loader.one(None, async |unit| Ok(unit)).await?;
    let release = unit.release.clone();
    let mut rendered = render_with_new_key(loader, &mut unit).await?;
    let elsewhere = tree.local_objects().filter(|_| !branch.is_remote()).map(|(_, object)| object);
    let wanted: HashSet<_> = rendered.objects.iter().chain(elsewhere).map(|object| object.id.clone()).collect();
    adjust.apply(&mut rendered);
    let comparison = Comparison::new(client, &release, None).await?.of_another_tool();
    let mut report = comparison.with_render(loader, &mut unit, rendered).await?;
    let leaving = leaving(client, &away::client(client, &release).await?, branch, &wanted).await;
    report.changes.extend(Report::new(leaving, Vec::new(), &Mask::new(&Default::default(), None), Vec::new()).changes);
    if let Some(name) = branch.document.str_at(&["spec", "serviceAccountName"]).filter(|_| !branch.is_remote()) {
        let account = Account { namespace: &branch.id.namespace, name };
        report.forbidden = forbidden::by_cluster(client, &account, &report.changes).await;
    }
    Ok(vec![report])
}

/// What the live resource lists as its own, and the tree no longer has. `client` is where the objects are.
async fn leaving(home: &Scoped, client: &Scoped, branch: &Branch, wanted: &HashSet<ObjectId>) -> Pairs {
    let mut pairs = Pairs::new();
    let Some(api_version) = branch.document.str_at(&["apiVersion"]) else { return pairs };
    let Ok(Some(resource)) = home.get(api_version, &branch.id).await else { return pairs };
    let never_prunes = pair::never_prunes(branch.spec().is_none_or(|spec| spec.prune.is_enabled()));
    for id in convert::inventory(&resource.value).into_iter().filter(|id| !wanted.contains(id)) {
        let Ok(served) = client.discovery().resource_in_any_version(&id.group, &id.kind).await else { continue };
        let object = match client.get(&served.api_version, &id).await {
            Ok(None) => continue,
            found => found.ok().flatten().map(|live| live.value).unwrap_or_default(),
        };
        let reason = never_prunes.map(str::to_owned).or_else(|| leaving::own_reason(branch, &id, object));
        pairs.insert(id, Pair::leaving(reason));
    }
    pairs
}

/// What a render in a tree needs before it is compared.
struct Adjustment {
    secrets: Secrets,
}

impl Adjustment {
    fn apply(&self, rendered: &mut Rendered) {
        rendered.secrets = Secrets::union(&[std::mem::take(&mut rendered.secrets), self.secrets.clone()]);
        // Where a placeholder stands, the live object holds a secret that nothing here could mask.
        let (unknown, known): (Vec<_>, _) =
            rendered.objects.drain(..).partition(|object| has_placeholder(&object.json));
        rendered.objects = known;
        for object in unknown {
            let warning = format!("{} is not compared, since it holds a secret that is not known here", object.id);
            rendered.warnings.push(Diagnostic::warning(warning));
            rendered.ignored.push((object.id, String::new()));
        }
    }
}
