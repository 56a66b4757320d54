//! Makes sure that a release's state is about the cluster that its spec leads to now.

use kube::ResourceExt;

use super::ledger::Stored;
use crate::api::{ClusterStatus, Plan, Reason, TemplateRelease, annotation};
use crate::connection::{Error, Identity, Scoped};
use crate::operator::report::{NotReady, Notices};
use crate::state::{Keys, OtherCluster, Purpose, State};

/// How many objects are looked for where the clusters' own identities cannot tell.
const MAX_WITNESSES: usize = 8;

/// The spec leads to another cluster than the one that has the objects.
pub struct Relocation {
    pub plan: Plan,
    pub obstacle: NotReady,
}

pub struct Destination<'a> {
    /// `None` for the operator's own cluster.
    pub identity: Option<&'a Identity>,
    pub client: Scoped,
    /// For a release that has nothing there yet.
    pub hub: &'a str,
}

fn place(identity: Option<&Identity>) -> String {
    identity.map_or("the operator's own cluster".to_owned(), |identity| format!("the cluster at {}", identity.server))
}

/// Whether an object is there with the UID that it had, which no other cluster gives.
async fn has_own_object(state: &State, client: &Scoped) -> Result<bool, Error> {
    let known = state.inventory.iter().filter(|(_, entry)| entry.is_active() && entry.uid.is_some());
    for (id, entry) in known.take(MAX_WITNESSES) {
        match client.get(&entry.api_version, id).await {
            Ok(Some(live)) if entry.uid.as_deref() == Some(live.uid()) => return Ok(true),
            Ok(_) | Err(Error::UnknownKind { .. }) => {}
            Err(error) if error.is_forbidden() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(false)
}

/// Records the destination in the state, unless it is another cluster and nobody has approved that.
pub async fn settle(
    stored: &mut Stored,
    destination: Destination<'_>,
    release: &TemplateRelease,
    (keys, notices): (&Keys, &Notices),
) -> Result<Option<Relocation>, NotReady> {
    let status = release.status.as_ref().filter(|_| stored.is_lost());
    let recorded = stored.state.cluster.clone().or_else(|| {
        let ClusterStatus { server, uid, hub } = status?.cluster.as_deref()?;
        // The status does not have the authority.
        let identity = Identity { server: server.to_string(), ..destination.identity.cloned().unwrap_or_default() };
        Some(Box::new(OtherCluster { identity: Identity { uid: uid.clone(), ..identity }, hub: hub.clone() }))
    });
    let reported = status.and_then(|status| usize::try_from(status.objects?).ok());
    let count = reported.unwrap_or(stored.state.inventory.len());
    let (from, to) = (recorded.as_ref().map(|cluster| &cluster.identity), destination.identity);
    let is_same = match from.zip(to).map(|(from, to)| from.is_same(to)) {
        None => from.is_none() && to.is_none(),
        Some(Some(is_same)) => is_same,
        Some(None) => has_own_object(&stored.state, &destination.client).await?,
    };
    if !is_same && count > 0 {
        let parts = [serde_json::json!(["move", stored.state.release_uid, stored.state.serial, from, to]).to_string()];
        let id = keys.issue(Purpose::Plan, &parts, []).to_string();
        if release.annotations().get(annotation::APPROVE) != Some(&id) {
            return Ok(Some(describe(id, from, to, count, notices)));
        }
        notices.add(Reason::Orphaned, format!("left its objects in {}, to start over in {}", place(from), place(to)));
    }
    if !is_same && !stored.state.revisions.is_empty() {
        stored.start_over();
    }
    let kept = recorded.as_ref().filter(|_| is_same);
    let now = to.map(|to| {
        let uid = to.uid.clone().or_else(|| kept?.identity.uid.clone());
        let hub = kept.map_or(destination.hub, |kept| &kept.hub).to_owned();
        Box::new(OtherCluster { identity: Identity { uid, ..to.clone() }, hub })
    });
    // A state without a revision is stored with its first.
    stored.is_changed |= now != recorded && !stored.state.revisions.is_empty();
    stored.state.cluster = now;
    Ok(None)
}

fn describe(id: String, from: Option<&Identity>, to: Option<&Identity>, count: usize, notices: &Notices) -> Relocation {
    let is_rebuilt = from.zip(to).is_some_and(|(from, to)| from.server == to.server);
    let (from, to) = (place(from), if is_rebuilt { "another cluster at that address".to_owned() } else { place(to) });
    let message = format!(
        "its objects are in {from}, and the release now leads to {to}; to leave them and install it anew, annotate \
         the release with {}={id}",
        annotation::APPROVE
    );
    let objects = if count == 1 { "object" } else { "objects" };
    let summary = notices.mask(&format!("leave {count} {objects} in {from}, and install anew in {to}"));
    Relocation {
        plan: Plan { id, summary, ..Plan::default() },
        obstacle: NotReady::new(Reason::ClusterChanged, message),
    }
}
